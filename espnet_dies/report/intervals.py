"""95 % bootstrap intervals on character error rates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from espnet_dies.corpus.scoring import count_errors
from espnet_dies.report.runs import Heard

DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: NDArray[np.float64]

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired: estimates on the same data set draw the same speakers and seeds."""
        return Estimate(self.value - other.value, self.draws - other.draws)

    def percent_of(self, other: "Estimate") -> "Estimate":
        """Paired too. A draw in which `other` is zero says nothing, and is left out."""
        kept = other.draws != 0
        return Estimate(100 * self.value / other.value, 100 * self.draws[kept] / other.draws[kept])

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.percentile(self.draws, [2.5, 97.5])
        return low, high

    def __format__(self, sign: str) -> str:
        low, high = self.interval
        return f"{self.value:{sign}.2f} [{low:{sign}.2f}, {high:{sign}.2f}]"


def estimate_cer(models: Sequence[Sequence[Heard]], seeds: Sequence[int] = (0,)) -> Estimate:
    """The mean over models, one for each of the search `seeds`, that decoded the same utterances.

    Speakers are resampled, or utterances if there are not two known speakers. So are the seeds,
    and alike in all estimates that have the same ones.
    """
    by_speaker = len({heard.speaker for heard in models[0]}) > 1
    units = defaultdict(list)
    for number, heard in enumerate(models[0]):
        units[heard.speaker if by_speaker else heard.id].append(number)
    counts = np.array(
        [[count_errors(h.reference, h.hypothesis) for h in model] for model in models]
    )
    errors = np.array([counts[:, numbers].sum(1) for numbers in units.values()])
    sizes = np.array([sum(len(models[0][n].reference) for n in unit) for unit in units.values()])

    def resample(count: int, *stream: int) -> NDArray[np.int64]:
        return np.random.default_rng(stream).multinomial(count, [1 / count] * count, DRAWS)

    weights, shares = resample(len(units), 0), resample(len(seeds), 1, *sorted(seeds)) / len(seeds)
    by_seed = weights @ errors[:, np.argsort(seeds)]
    draws = 100 * (by_seed * shares).sum(1) / np.maximum(weights @ sizes, 1)
    return Estimate(100 * errors.sum(0).mean() / sizes.sum(), draws)
