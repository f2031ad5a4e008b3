"""One speaker's difference from the unadapted model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from torch import Tensor

type Offsets = dict[str, Tensor]

# Keys of `Offsets`: x → x + M x + b for the features and for the encoder output, and a prefix.
MATRIX, BIAS, OUTPUT_MATRIX, OUTPUT_BIAS = "matrix", "bias", "output_matrix", "output_bias"
WEIGHT = "model."


class Knobs(NamedTuple):
    """The few values that are searched for, not learnt by gradient. Zero changes nothing."""

    warp: float = 0  # The log of the speaker's formant frequencies over the model's.
    echo: float = 0  # The share of the last frames' power that is taken away.
    floor: float = 0  # Power added to mask the background, as a multiple of it.
    noise: float = 0  # How far down the background is turned, in nats.

    @property
    def cleans(self) -> bool:
        return bool(self.echo or self.floor or self.noise)


@dataclass(frozen=True)
class Adaptation:
    knobs: Knobs = field(default_factory=Knobs)
    offsets: Offsets = field(default_factory=dict)

    @property
    def moves_features(self) -> bool:
        return bool(self.knobs.warp) or BIAS in self.offsets  # A matrix comes with a bias.


def added(terms: Iterable[Offsets]) -> Offsets:
    total: Offsets = {}
    for offsets in terms:
        total |= {k: total[k] + value if k in total else value for k, value in offsets.items()}
    return total


def average(adaptations: Sequence[Adaptation]) -> Adaptation:
    knobs = Knobs(*np.mean([a.knobs for a in adaptations], axis=0).tolist())
    total = added(a.offsets for a in adaptations)
    return Adaptation(knobs, {key: value / len(adaptations) for key, value in total.items()})
