"""Ragged batches without padding."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from espnet_dies.asr.fast.simd import Array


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

    def places(self, steps: int) -> torch.Tensor:
        return torch.from_numpy(self.order[self.rank] * steps + self.step)

    def pack(self, padded: torch.Tensor) -> torch.Tensor:
        return padded.flatten(0, 1).index_select(0, self.places(padded.size(1)))

    def unpack(self, rows: torch.Tensor, steps: int) -> torch.Tensor:
        padded = rows.new_zeros(len(self.order) * steps, rows.size(1))
        return padded.index_copy_(0, self.places(steps), rows).view(len(self.order), steps, -1)
