"""Transcribing with an exported model."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import Adaptation
from espnet_dies.adapt.confidence import CONFIDENCE_LIST, Word, confident_words
from espnet_dies.adapt.recordings import speaker_of
from espnet_dies.adapt.storage import read_adaptation, read_adaptations
from espnet_dies.corpus.audio import Source, split_at_pauses, stream_audio
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError

# Audio is decoded once this many frames have gathered, which bounds memory.
GATHER_FRAMES = 60000
PIECE_SECONDS = (4.0, 30.0)


class Recogniser:
    def __init__(self, folder: Path | str, adaptation: Path | str | None = None) -> None:
        """`adaptation` is a speaker's file from `adapt`."""
        self._model = Adaptable(Path(folder))
        self.decoding, self._adaptation = self._model.decoding, Adaptation()
        if adaptation is not None:
            self._adaptation, _ = read_adaptation(Path(adaptation), Path(folder))
        # A model does badly on audio much longer than any that it was trained on.
        longest = self._model.card["longest_seconds"]
        self._piece = min(max(longest, PIECE_SECONDS[0]), PIECE_SECONDS[1])

    def _words(self, adaptation: Adaptation, features: list[Matrix]) -> list[list[str]]:
        return [t.split() for t in self._model.transcribe(features, adaptation, self.decoding)]

    def _confident_words(self, features: list[Matrix]) -> list[list[Word]]:
        """The words are those of the model's own beam, however narrow that is."""
        model, beam = self._model, max(self.decoding.beam_size, CONFIDENCE_LIST)
        wide = self.decoding.model_copy(update={"beam_size": beam})
        lists = model.decode(features, self._adaptation, CONFIDENCE_LIST, wide)
        if wide == self.decoding:
            texts = [model.tokens.decode(listed[0].tokens) for listed in lists]
        else:
            texts = model.transcribe(features, self._adaptation, self.decoding)
        return [confident_words(*pair, model.tokens) for pair in zip(texts, lists, strict=True)]

    def _pieces(self, path: Path | str) -> Iterator[Matrix]:
        frontend = self._model.frontend
        blocks = stream_audio(Source(str(path)), frontend.rate)
        return map(frontend, split_at_pauses(blocks, frontend.rate, self._piece))

    def transcribe_files(self, paths: Sequence[Path | str]) -> Iterator[str | UserError]:
        found = _run(map(self._pieces, paths), partial(self._words, self._adaptation))
        return (words if isinstance(words, UserError) else " ".join(words) for words in found)

    def transcribe(self, path: Path | str) -> str:
        return _checked(*self.transcribe_files([path]))

    def words_in_files(self, paths: Sequence[Path | str]) -> Iterator[list[Word] | UserError]:
        return _run(map(self._pieces, paths), self._confident_words)

    def words(self, path: Path | str) -> list[Word]:
        """Each word with its confidence."""
        return _checked(*self.words_in_files([path]))

    def recognise(self, data: DataSet, adaptations: Path | None = None) -> dict[str, str]:
        """Each utterance whole, as stock ESPnet decodes it. A folder holds each speaker's file."""
        if adaptations is None:
            return self._recognise(data, self._adaptation)
        speakers, texts = set(map(speaker_of, data.utterances)), dict[str, str]()
        for name, adaptation in read_adaptations(adaptations, self._model.folder, speakers):
            own = tuple(u for u in data.utterances if speaker_of(u) == name)
            texts |= self._recognise(replace(data, utterances=own), adaptation)
        return {key: texts[key] for key in data.texts}

    def _recognise(self, data: DataSet, adaptation: Adaptation) -> dict[str, str]:
        whole = ([features] for features in self._model.frontend.over(data))
        found = map(_checked, _run(whole, partial(self._words, adaptation)))
        return dict(zip(data.texts, map(" ".join, found), strict=True))


def _run[W](
    recordings: Iterable[Iterable[Matrix]], decode: Callable[[list[Matrix]], list[list[W]]]
) -> Iterator[list[W] | UserError]:
    """The words of each recording, or why it could not be read. Batches cross recordings."""
    results: list[list[W] | UserError] = []
    pending: list[tuple[list[W], Matrix]] = []

    def flush() -> None:
        found = decode([features for _, features in pending])
        for (words, _), more in zip(pending, found, strict=True):
            words += more
        pending.clear()

    for pieces in recordings:
        words: list[W] = []
        results.append(words)
        try:
            for features in pieces:
                pending.append((words, features))
                if sum(len(x) for _, x in pending) > GATHER_FRAMES:
                    flush()
                    yield from results[:-1]
                    del results[:-1]
        except UserError as error:
            results[-1] = error
    flush()
    yield from results


def _checked[T](result: T | UserError) -> T:
    if isinstance(result, UserError):
        raise result
    return result
