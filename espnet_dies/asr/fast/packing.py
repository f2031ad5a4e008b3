"""Ragged batches without padding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from espnet_dies.asr.fast.simd import Array


def take(rows: torch.Tensor, index: Array) -> torch.Tensor:
    """`rows[index]`, then filler rows up to one of a few sizes.

    oneDNN compiles a kernel for every shape that it meets, which can cost more than the product.
    """
    step = max(128, 1 << max(len(index).bit_length() - 4, 0))
    filled = np.concatenate([index, np.zeros(-len(index) % step, index.dtype)])
    return rows.index_select(0, torch.from_numpy(filled))


@dataclass(frozen=True)
class Packing:
    """Rows in time order, longest sequence first: step `t` is `offsets[t] : offsets[t + 1]`."""

    offsets: Array
    order: Array
    step: Array
    rank: Array

    @classmethod
    def of(cls, lengths: Array, order: Array | None = None) -> Self:
        order = np.argsort(-lengths, kind="stable") if order is None else order
        alive = np.arange(lengths.max())[:, None] < lengths[order]
        step, rank = np.nonzero(alive)
        return cls(np.concatenate([[0], alive.sum(1).cumsum()]), order, step, rank)

    def _places(self, steps: int) -> Array:
        places: Array = self.order[self.rank] * steps + self.step
        return places

    def pack(self, padded: torch.Tensor) -> torch.Tensor:
        return take(padded.flatten(0, 1), self._places(padded.size(1)))

    def unpack(self, rows: torch.Tensor, steps: int) -> torch.Tensor:
        places = torch.from_numpy(self._places(steps))
        padded = rows.new_zeros(len(self.order) * steps, rows.size(1), dtype=torch.float32)
        padded.index_copy_(0, places, rows[: len(places)].float())
        return padded.view(len(self.order), steps, -1)
