"""The fitness that the strategy is told, and the weights that can still matter."""

from collections.abc import Iterable, Sequence

from espnet_dies.evolution.selection import pareto_fitness, pareto_front, weighted_fitness
from espnet_dies.search.breeding import possible_parents, teacher_among
from espnet_dies.search.config import Objective, SearchConfig
from espnet_dies.search.records import Individual, Result, points
from espnet_dies.search.run_directory import INITIAL


def fitness_of(
    objective: Objective, results: Sequence[Result], ancestors: Sequence[Result]
) -> list[float | None]:
    """Children that were stopped come after all that finished, in the order of their trial."""
    found, earlier = (
        points(r, objective.loss_weight, objective.cost) for r in (results, ancestors)
    )
    if objective.selection == "pareto":
        # An outside model was not made at a child's cost, so it sets no bar for one.
        values = pareto_fitness(found, [p for p in earlier if not p.id.startswith("original")])
    else:
        initial = next((point.cost for point in earlier + found if point.id == INITIAL), 1)
        values = [weighted_fitness(p, initial, objective.gamma1, objective.gamma2) for p in found]
    fitness = {point.id: value for point, value in zip(found, values, strict=True)}
    for result in results:
        if result.outcome.status == "stopped":
            fitness[result.id] = max(values, default=0) + 1 + (result.outcome.trial_loss or 0)
    return [fitness.get(result.id) for result in results]


def worth_keeping(
    config: SearchConfig, results: Sequence[Result], planned: Iterable[Individual]
) -> set[str]:
    """A model that has left every front can never return to one, so dropping it is safe."""
    searched = [result for result in results if result.individual.kind != "finalist"]
    evolved = [result for result in searched if result.individual.kind != "original"]
    weight, done = config.objective.loss_weight, {result.id for result in results}
    fronts = (
        points(results),
        points(results, cost=config.objective.cost),
        points(evolved, weight),
        possible_parents(config, searched),
    )
    keep: set[str | None] = {point.id for front in fronts for point in pareto_front(front)}
    keep |= {INITIAL, teacher_among(config, searched)}
    is_relay = bool(config.finish.relay.epochs)  # Then the next finalist may need this one.
    for individual in planned:
        keep.add(individual.teacher)  # `retrain` needs every past teacher.
        if individual.kind == "original" or (individual.kind == "finalist" and is_relay):
            keep.add(individual.id)
        if individual.id not in done:
            keep.add(individual.parent)
    return {name for name in keep if name}
