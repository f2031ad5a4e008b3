"""Evolving the arguments of any function."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from espnet_dies.errors import UserError, suggest
from espnet_dies.evolution.genes import Gene, Genome
from espnet_dies.evolution.strategies import STRATEGIES


@dataclass(frozen=True)
class Evaluation:
    generation: int
    values: dict[str, Any]
    fitness: float


def minimise(
    objective: Callable[[dict[str, Any]], float],
    genes: Mapping[str, Gene],
    *,
    population: int = 15,
    generations: int = 15,
    seed: int = 0,
    strategy: str = "cma",
    sigma: float = math.sqrt(0.3),
    executor: Executor | None = None,
) -> list[Evaluation]:
    """Every evaluation, best first. Generation 0 is the genes' `init` values.

    `objective` takes the values by gene name. NaN or infinity marks a failure, which ranks last.
    """
    if strategy not in STRATEGIES:
        raise UserError(f"strategy: unknown name '{strategy}'; {suggest(strategy, STRATEGIES)}")
    if not genes or population < 3:
        raise UserError("nothing can evolve; give a gene or more, and a population of 3 or more")
    if lacking := [name for name, gene in genes.items() if gene.init is None]:
        raise UserError(f"{', '.join(lacking)}: no value to start from; give each gene an init")
    genome, apply = Genome(genes), executor.map if executor else map
    chooser = STRATEGIES[strategy](genome.box, population, seed, sigma)
    start = genome.express(genome.box.start)
    history = [Evaluation(0, start, float(objective(start)))]
    for number in range(1, generations + 1):
        points = chooser.ask()
        noises = np.random.default_rng([seed, number]).standard_normal(points.shape)
        children = list(map(genome.express, points, noises))
        fitness = [float(value) for value in apply(objective, children)]
        chooser.tell(points, fitness)
        history += map(Evaluation, [number] * len(children), children, fitness)
    return sorted(history, key=lambda e: e.fitness if math.isfinite(e.fitness) else math.inf)
