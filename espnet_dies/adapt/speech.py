"""Utterances as adaptation sees them. Unless it is supervised, they carry no transcript."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.recordings import speaker_of
from espnet_dies.asr.batches import by_length
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import Matrix

BATCH_FRAMES = 7000  # With padding.


@dataclass(frozen=True, eq=False)
class Speech:
    id: str
    speaker: str
    digest: str  # Equal for copies of one recording.
    seconds: float
    features: Matrix
    reference: list[int] | None = None


def hear(
    model: Adaptable, data: DataSet, references: Mapping[str, str] | None = None
) -> list[Speech]:
    taught = {key: model.tokens.encode(text) for key, text in (references or {}).items()}
    model.tokens.check_coverage((references or {}).values(), data.folder)
    return [
        Speech(u.id, speaker_of(u), u.digest, u.seconds, x, taught.get(u.id))
        for u, x in zip(data.utterances, model.frontend.over(data), strict=True)
    ]


def by_speaker(speech: Iterable[Speech]) -> dict[str, list[Speech]]:
    speakers = defaultdict(list)
    for s in speech:
        speakers[s.speaker].append(s)
    return dict(sorted(speakers.items()))


def batches(speech: Sequence[Speech]) -> list[list[Speech]]:
    lengths = [len(s.features) for s in speech]
    return [[speech[n] for n in batch] for batch in by_length(lengths, BATCH_FRAMES)]


def sample(speech: Sequence[Speech], frames: int) -> list[Speech]:
    """About this many frames at most, drawn by the audio alone."""
    drawn = sorted(speech, key=lambda s: s.digest)
    return drawn[: 1 + np.cumsum([len(s.features) for s in drawn]).searchsorted(frames)]
