"""A (μ, λ) evolution strategy whose step sizes and rotation angles evolve with the genes.

Equation numbers are those of the phoneme paper (docs/strategies.md).
"""

import math
from collections.abc import Sequence

import numpy as np

from espnet_dies.errors import UserError
from espnet_dies.evolution.genes import Box, Vector

BETA = 0.0873  # Five degrees.
MAX_GENES = 20_000  # Their angles take 0.75 GiB.
# A share of the gene's range. Smaller steps would be slow subnormals as they are rotated.
LEAST_STEP = 1e-15


class CorrelatedES:
    """`population` is λ. `parents` is μ, by default a quarter of that.

    Several parents breed as their mean, in genes, step sizes and angles alike. `tau` scales the
    rate at which single step sizes adapt, `tau_common` the rate of all together, and `beta` is
    the angles' rate in radians; with 0 there are no angles.
    """

    def __init__(
        self,
        box: Box,
        population: int,
        seed: int,
        sigma: float,
        *,
        parents: int | None = None,
        tau: float = 1,
        tau_common: float = 1,
        beta: float = BETA,
    ) -> None:
        size = len(box.start)
        if beta and size > MAX_GENES:
            raise UserError(
                f"a correlated mutation takes up to {MAX_GENES:,} genes, not {size:,}; "
                "evolve fewer, or set beta to 0"
            )
        self._box, self._population = box, population
        self._parents = max(1, population // 4) if parents is None else parents
        self._tau = tau / math.sqrt(2 * math.sqrt(size))  # Eq. 4
        self._tau_common = tau_common / math.sqrt(2 * size)
        self._spread = np.float32(beta / math.tau)
        self._rng = np.random.default_rng(seed)
        self.mean: Vector = box.start
        self.sigmas: Vector = np.full(size, float(sigma))
        self.angles = np.zeros(size * (size - 1) // 2 if beta else 0, np.float32)

    def ask(self) -> Vector:
        rng, shape = self._rng, (self._population, len(self.mean))
        common = self._tau_common * rng.standard_normal((self._population, 1))
        sigmas = self.sigmas * np.exp(common + self._tau * rng.standard_normal(shape))  # Eq. 3
        # Between the walls, a longer step lands no differently, so nothing would select it down.
        width = self._box.high - self._box.low
        self._child_sigmas = sigmas.clip(LEAST_STEP * width, width)
        self._keys = rng.integers(2**64, size=self._population, dtype=np.uint64)
        steps = (self._child_sigmas * rng.standard_normal(shape)).astype(np.float32)
        if len(self.angles):
            from espnet_dies.evolution import rotations  # numba is slow to import.

            rotations.rotate(steps, self.angles, self._keys, self._spread)
        return self._box.fold(self.mean + steps)

    def tell(self, points: Vector, fitness: Sequence[float]) -> None:
        alive = np.flatnonzero(np.isfinite(fitness))
        best = alive[np.array(fitness)[alive].argsort(kind="stable")][: self._parents]
        if not len(best):
            return
        self.mean, self.sigmas = points[best].mean(0), self._child_sigmas[best].mean(0)
        if len(self.angles):
            from espnet_dies.evolution import rotations

            rotations.inherit(self.angles, len(self.mean), self._keys[best], self._spread)
