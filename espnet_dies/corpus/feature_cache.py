"""Rows of float32 per utterance, in one file that workers share through the page cache."""

import os
import weakref
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from espnet_dies.files import atomic, read_json, write_json

type Matrix = NDArray[np.float32]


def cache_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.f32"))


class FeatureCache:
    """Reads rather than maps the file, so resident memory does not follow its size."""

    def __init__(self, stem: Path) -> None:
        index = read_json(stem.with_suffix(".json"))
        self._file = os.open(stem.with_suffix(".f32"), os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self.width: int = index["width"]
        self.lengths = np.array(index["lengths"])
        self._starts = 4 * self.width * np.concatenate([[0], self.lengths.cumsum()])

    @staticmethod
    def exists(stem: Path) -> bool:
        data = stem.with_suffix(".f32")
        if not (data.exists() and stem.with_suffix(".json").exists()):
            return False
        return bool(data.stat().st_size == FeatureCache(stem)._starts[-1])

    @staticmethod
    def write(stems: Sequence[Path], utterances: Iterable[Sequence[Matrix]]) -> None:
        """Fill several caches in one pass: each utterance brings a matrix for each."""
        shapes = []
        with ExitStack() as stack:
            streams = [stack.enter_context(atomic(stem.with_suffix(".f32"))) for stem in stems]
            for matrices in utterances:
                shapes.append([matrix.shape for matrix in matrices])
                for stream, matrix in zip(streams, matrices, strict=True):
                    stream.write(matrix.astype(np.float32, copy=False).tobytes())
        for stem, column in zip(stems, zip(*shapes, strict=True), strict=True):
            index = {"width": column[0][1], "lengths": [rows for rows, _ in column]}
            write_json(stem.with_suffix(".json"), index)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, number: int) -> Matrix:
        matrix = np.empty((self.lengths[number], self.width), np.float32)
        if (
            matrix.size
            and os.preadv(self._file, [matrix.data], self._starts[number]) < matrix.nbytes
        ):
            raise OSError("a file in the run's cache folder was cut short")
        return matrix
