"""The finalists: one for each size, trained for longer after the last generation."""

import math
from collections.abc import Sequence

import numpy as np

from espnet_dies.evolution.selection import choose_model
from espnet_dies.search.breeding import parent_among, teacher_among
from espnet_dies.search.config import SearchConfig
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.records import Individual, Result, points


def finish_sizes(config: SearchConfig) -> list[int | None]:
    """Largest first. None stands for the best model as it is."""
    budget = config.max_params
    sizes = {min(size, budget or size) for size in config.finish.sizes}
    return [*sorted(sizes, reverse=True)] or [None]


def _name(last: int, place: int) -> str:
    return f"g{last:02}-final{place}"


def places_left(config: SearchConfig, last: int, done: Sequence[Result]) -> range:
    """The places in `finish_sizes` after those done. A finish may have left out the first."""
    places, names = range(len(finish_sizes(config))), {result.id for result in done}
    return places[max((k + 1 for k in places if _name(last, k) in names), default=0) :]


def finalist(
    experiment: Experiment,
    last: int,
    place: int,
    ancestors: Sequence[Result],
    epochs: int,
    before: str | None,
    is_relay: bool,
) -> Individual:
    """The best chromosome within its size, widened to use it. In a relay it follows `before`."""
    config, sizer, genome = experiment.config, experiment.sizer, experiment.blueprint.genome
    size = finish_sizes(config)[place]
    evolved = {r.id: r for r in ancestors if r.individual.kind != "original"}
    found = points(evolved.values(), config.objective.loss_weight)
    best = choose_model(found, size or config.max_params) or min(found, key=lambda p: p.cost)
    model = evolved[best.id].individual
    vector, genes = np.array(model.vector), model.genes
    if budget := size or (config.max_params if best.cost > (config.max_params or 0) else None):
        noise = np.array(model.noise) if model.noise else None
        vector = sizer.fill(vector, budget, noise)
        if sizer.size(vector, noise) > budget:  # The initial chromosome is known to fit.
            noise, vector = None, sizer.fill(genome.box.start, budget)
        genes = genome.express(vector, noise)
    values = {
        "max_epoch": epochs,
        "patience": None,
        "best_model_criterion": [["train", "loss", "min"]],
        "keep_nbest_models": min(config.finish.average, math.ceil(epochs / 10)),
    } | config.finish.values
    values |= config.finish.relay.values if is_relay and place else {}
    teacher = teacher_among(config, ancestors) if values.get("teaching.mu") != 0 else None
    parent = parent_among(config, ancestors, budget) if budget else best.id
    return Individual(
        id=_name(last, place),
        generation=last + 1,
        kind="finalist",
        vector=vector.tolist(),
        genes={n: values.get(genome.genes[n].paths[0], value) for n, value in genes.items()},
        values=values,
        teacher=teacher and (before or teacher),
        parent=before if before and config.inherit.weights else parent,
    )
