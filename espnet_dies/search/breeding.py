"""Who is in each generation: genes within the budget, teacher, parent and early trial."""

import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from espnet_dies.evolution.genes import Vector
from espnet_dies.evolution.selection import Point, choose_parent, choose_teacher
from espnet_dies.search.config import SearchConfig, originals
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.job import Trial
from espnet_dies.search.records import Individual, Result, points
from espnet_dies.search.run_directory import INITIAL

# An early trial needs this many earlier children to compare with.
TRIAL_WITNESSES = 3


def teacher_among(config: SearchConfig, ancestors: Sequence[Result]) -> str | None:
    if config.mode == "cma":
        return None
    found = points(ancestors, config.objective.loss_weight)
    if config.teacher_rule == "paper":
        smallest = next((point.cost for point in found if point.id == INITIAL), 0)
    else:
        smallest = 0
    teacher = choose_teacher(found, smallest)
    return teacher.id if teacher else None


def possible_parents(config: SearchConfig, ancestors: Sequence[Result]) -> list[Point]:
    """A model given only as a teacher may be of another family."""
    kin = [
        result
        for result in ancestors
        if result.individual.kind != "original" or (config.parent and result.id == "original")
    ]
    return points(kin, config.objective.loss_weight)


def parent_among(config: SearchConfig, ancestors: Sequence[Result], size: int) -> str | None:
    if not config.inherit.weights:
        return "original" if config.parent else None
    parent = choose_parent(possible_parents(config, ancestors), size)
    return parent.id if parent else None


def _trial(config: SearchConfig, ancestors: Sequence[Result], size: int, epochs: int) -> Any:
    """Hopeless means well behind the earlier children that were no larger, at the same epoch.

    Only earlier generations count, so the verdict does not depend on which sibling ends first.
    """
    if not 0 < (epoch := round(config.early_stop.after * epochs)) < epochs:
        return None
    losses = [
        result.outcome.trial_loss
        for result in ancestors
        if result.outcome.trial_loss is not None and (result.outcome.params or 0) <= size
    ]
    if len(losses) < TRIAL_WITNESSES:
        return Trial(epoch=epoch)
    return Trial(epoch=epoch, limit=config.early_stop.margin * statistics.median(losses))


def starting_point(experiment: Experiment) -> Vector:
    start = experiment.blueprint.genome.box.start
    budget = experiment.config.max_params
    return experiment.sizer.shrink(start, budget) if budget else start


def first_generation(experiment: Experiment, epochs: int) -> list[Individual]:
    given = [Individual(id=n, generation=0, kind="original") for n in originals(experiment.config)]
    return [*given, initial_individual(experiment, epochs)]


def initial_individual(experiment: Experiment, epochs: int) -> Individual:
    """Over the budget, it is still trained whole as the first teacher, unless there is one."""
    config, genome = experiment.config, experiment.blueprint.genome
    given = list(originals(config))
    vector = starting_point(experiment) if given else genome.box.start
    return Individual(
        id=INITIAL,
        generation=0,
        kind="initial",
        vector=vector.tolist(),
        genes=genome.express(vector),
        values=_epochs(experiment, epochs),
        teacher=given[-1] if given and config.mode != "cma" else None,
        parent="original" if config.parent else None,
    )


def _epochs(experiment: Experiment, epochs: int) -> dict[str, int]:
    """Nothing where the config's own number stands, since a gene may set it."""
    return {} if epochs == experiment.blueprint.asr["max_epoch"] else {"max_epoch": epochs}


def children(
    experiment: Experiment, number: int, vectors: Vector, ancestors: Sequence[Result], epochs: int
) -> list[Individual]:
    config, sizer = experiment.config, experiment.sizer
    teacher, individuals = teacher_among(config, ancestors), []
    noises = np.random.default_rng([config.seed, number]).standard_normal(vectors.shape)
    for k, (sample, noise) in enumerate(zip(vectors, noises, strict=True)):
        vector = sizer.shrink(sample, config.max_params, noise)
        if config.max_params and sizer.size(vector, noise) > config.max_params:
            noise, vector = 0 * noise, starting_point(experiment)
        size = sizer.size(vector, noise)
        individuals.append(
            Individual(
                id=f"g{number:02}-{k:02}",
                generation=number,
                kind="child",
                vector=vector.tolist(),
                noise=noise.tolist(),
                genes=experiment.blueprint.genome.express(vector, noise),
                values=_epochs(experiment, epochs),
                teacher=teacher,
                parent=parent_among(config, ancestors, size),
                trial=_trial(config, ancestors, size, epochs),
            )
        )
    return individuals
