"""Strategies that minimise a black box by ask and tell.

A strategy is a pure function of its seed and of what it has been told, so a search resumes by
replaying its generations.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from espnet_dies.evolution.correlated import CorrelatedES
from espnet_dies.evolution.genes import Box, Vector
from espnet_dies.evolution.genetic import GeneticAlgorithm


class Strategy(Protocol):
    def ask(self) -> Vector:
        """A row per individual, inside the box. Call it once before each `tell`."""

    def tell(self, points: Vector, fitness: Sequence[float]) -> None:
        """The points as evaluated. Lower is better; NaN or infinity marks a failure."""


class CMAES:
    """pycma. With `plain`, as near to Eq. 9–10 as it goes: no step size, path or active update.

    With `diagonal` it learns variances only, in time and memory linear in the number of genes.
    """

    def __init__(
        self,
        box: Box,
        population: int,
        seed: int,
        sigma: float,
        plain: bool = False,
        diagonal: bool = False,
    ) -> None:
        with warnings.catch_warnings(action="ignore"):
            import cma  # Slow to import, and `status` has no use for it.

        self._box, self._rng = box, np.random.default_rng(seed)
        options: dict[str, Any] = {
            "popsize": population,
            "seed": math.nan,  # Any other value reseeds NumPy's global generator.
            "randn": lambda *shape: self._rng.standard_normal(shape),
            "CMA_mirrors": 0,
            "CMA_diagonal": diagonal,
            "signals_filename": "",
            "verb_log": 0,
            "verbose": -9,
        }
        if plain:
            ranks = np.arange(1, population + 1)
            weights = np.maximum(0, math.log(population / 2 + 1) - np.log(ranks))  # Eq. 10
            options |= {
                "AdaptSigma": False,
                "CMA_rankone": 0,
                "CMA_active": False,
                "CMA_recombination_weights": list(weights / weights.sum()),
            }
        self._cma = cma.CMAEvolutionStrategy(box.start, sigma, options)

    def ask(self) -> Vector:
        self._asked = np.array(self._cma.ask())
        return self._box.fold(self._asked)

    def tell(self, points: Vector, fitness: Sequence[float]) -> None:
        # pycma would put a NaN in the middle of the field, and follow a generation of failures.
        values = np.where(np.isfinite(fitness), fitness, np.inf)
        if np.isfinite(values).any():
            ranks = values.argsort(kind="stable").argsort()
            # pycma searches all of space. A point that was moved after folding moves there too.
            moved = (points - self._box.fold(self._asked)) * self._box.slope(self._asked)
            self._cma.tell(list(self._asked + moved), ranks.astype(float).tolist())


class RandomSearch:
    """The baseline: CMA-ES's first distribution, never updated."""

    def __init__(self, box: Box, population: int, seed: int, sigma: float) -> None:
        self._box, self._population, self._sigma = box, population, sigma
        self._rng = np.random.default_rng(seed)

    def ask(self) -> Vector:
        shape = (self._population, len(self._box.start))
        return self._box.fold(self._rng.normal(self._box.start, self._sigma, shape))

    def tell(self, points: Vector, fitness: Sequence[float]) -> None:
        pass


STRATEGIES: dict[str, Callable[[Box, int, int, float], Strategy]] = {
    "cma": CMAES,
    "ga": GeneticAlgorithm,
    "es": CorrelatedES,
    "random": RandomSearch,
}
