"""From segment directories to what a network sees. Only the training set shapes any of it."""

import hashlib
import logging
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError, counted, examples, refuse
from espnet_dies.phonemes.codebook import Codebook, train_codebook
from espnet_dies.phonemes.config import Comparison
from espnet_dies.phonemes.inventory import CLASS_OF
from espnet_dies.phonemes.network import Examples, Network
from espnet_dies.phonemes.segments import Segments, read_frames, read_segments

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    phonemes: list[str]
    codebook: Codebook
    network: Network
    sets: dict[str, Examples]  # "train", "dev" and perhaps "test".
    origin: str

    @property
    def fingerprint(self) -> str:
        """Of all that a run depends on, which the test set is not."""
        digest = hashlib.sha256(" ".join(self.phonemes).encode())
        for name in ("train", "dev"):
            digest.update(self.sets[name].inputs.tobytes() + self.sets[name].labels.tobytes())
        return digest.hexdigest()[:16]


def _choose_phonemes(train: Segments, least: int) -> list[str]:
    counts = Counter(train.labels.values())
    if len(chosen := [phoneme for phoneme in CLASS_OF if counts[phoneme] >= least]) < 2:
        raise UserError(
            f"{train.folder / 'text'}: fewer than two of {' '.join(CLASS_OF)} have "
            f"{counted(least, 'segment')}; add data, or lower min_segments"
        )
    log.info("Phonemes: %s", " ".join(chosen))
    if others := [f"{label} ({n})" for label, n in counts.most_common() if label not in chosen]:
        log.info("Left out, as rare or not among the 18: %s", examples(others, 30))
    return chosen


def _check_sets(sets: Mapping[str, Segments]) -> None:
    trained, problems = set(sets["train"].sources.values()), []
    for name, segments in sets.items():
        shared = [key for key, source in segments.sources.items() if source in trained]
        if not segments.labels:
            problems.append(f"{segments.folder / 'text'}: has none of the phonemes; add some")
        elif shared and name != "train":
            problems.append(
                f"{segments.folder}: shares {counted(len(shared), 'segment')} with the training "
                f"set ({examples(shared)}); remove them from one"
            )
    refuse(problems)


def _codebook(segments: list[Matrix], size: int, folder: Path, executor: Executor) -> Codebook:
    frames = np.concatenate(segments)
    if (distinct := len(np.unique(frames, axis=0))) < size:
        raise UserError(f"{folder}: has {distinct} distinct frames; add data, or lower codewords")
    # In a worker, whose single thread makes k-means add in one order on every machine.
    return executor.submit(train_codebook, frames, size).result()


def build_task(config: Comparison, folders: Mapping[str, Path], executor: Executor) -> Task:
    listed = {name: read_segments(folder) for name, folder in folders.items()}
    phonemes = _choose_phonemes(listed["train"], config.min_segments)
    _check_sets(kept := {name: segments.only(phonemes) for name, segments in listed.items()})
    frames = dict(
        zip(kept, executor.map(read_frames, [s.sources for s in kept.values()]), strict=True)
    )
    codebook = _codebook(frames["train"], config.codewords, folders["train"], executor)
    sets = {
        name: Examples(
            codebook.encode(frames[name]), np.array([*map(phonemes.index, s.labels.values())])
        )
        for name, s in kept.items()
    }
    network = Network(config.codewords, config.hidden, len(phonemes))
    return Task(phonemes, codebook, network, sets, listed["train"].origin)
