"""Transcribing with an exported model."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from espnet_dies.asr.decoding import decode
from espnet_dies.asr.features import Frontend
from espnet_dies.asr.model import load_model, read_config
from espnet_dies.asr.tokens import Tokens
from espnet_dies.corpus.audio import Samples, Source, read_audio, split_at_pauses, stream_audio
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError
from espnet_dies.search.exports import read_export

# Audio is decoded once this many frames have gathered, which bounds memory.
GATHER_FRAMES = 60000
PIECE_SECONDS = (4.0, 30.0)


class Recogniser:
    def __init__(self, folder: Path | str) -> None:
        self.decoding, card = read_export(Path(folder))
        config = read_config(Path(folder))
        self._model = load_model(Path(folder))
        self._frontend, self._tokens = Frontend(config), Tokens(config)
        # A model does badly on audio much longer than any that it was trained on.
        self._piece = min(max(card["longest_seconds"], PIECE_SECONDS[0]), PIECE_SECONDS[1])

    def _run(self, recordings: Iterable[Iterable[Samples]]) -> Iterator[str | UserError]:
        """The text of each recording, or why it could not be read. Batches cross recordings."""
        results: list[list[str] | UserError] = []
        pending: list[tuple[list[str], Matrix]] = []

        def flush() -> None:
            found = decode(self._model, [features for _, features in pending], self.decoding)
            for (texts, _), ids in zip(pending, found, strict=True):
                texts.append(self._tokens.decode(ids))
            pending.clear()

        def release(count: int) -> Iterator[str | UserError]:
            for result in results[:count]:
                yield result if isinstance(result, UserError) else " ".join(filter(None, result))
            del results[:count]

        for pieces in recordings:
            results.append(texts := list[str]())
            try:
                for samples in pieces:
                    pending.append((texts, self._frontend(samples)))
                    if sum(len(features) for _, features in pending) > GATHER_FRAMES:
                        flush()
                        yield from release(len(results) - 1)
            except UserError as error:
                results[-1] = error
        flush()
        yield from release(len(results))

    def transcribe_files(self, paths: Sequence[Path | str]) -> Iterator[str | UserError]:
        rate = self._frontend.rate
        streams = (stream_audio(Source(str(path)), rate) for path in paths)
        return self._run(split_at_pauses(blocks, rate, self._piece) for blocks in streams)

    def transcribe(self, path: Path | str) -> str:
        return _text(*self.transcribe_files([path]))

    def recognise(self, data: DataSet) -> dict[str, str]:
        """Each utterance whole, as stock ESPnet decodes it."""
        audio = ([read_audio(u.source, self._frontend.rate)] for u in data.utterances)
        return dict(zip(data.texts, map(_text, self._run(audio)), strict=True))


def _text(result: str | UserError) -> str:
    if isinstance(result, UserError):
        raise result
    return result
