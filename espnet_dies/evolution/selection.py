"""Who is fittest, who teaches and who is inherited from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# A parent this much smaller than its child still counts as large enough.
PARENT_SLACK = 0.8


@dataclass(frozen=True, order=True)
class Point:
    """Ordered best first: by error, then by cost."""

    error: float
    cost: float
    id: str


def weighted_fitness(point: Point, initial_cost: float, gamma1: float, gamma2: float) -> float:
    return gamma1 * point.error + gamma2 * point.cost / initial_cost  # Eq. 12


def pareto_front(points: Iterable[Point]) -> list[Point]:
    """The points that no other beats on both counts, most accurate first."""
    front: list[Point] = []
    for point in sorted(points):
        if not front or point.cost < front[-1].cost:
            front.append(point)
    return front


def pareto_fitness(points: Sequence[Point], ancestors: Iterable[Point]) -> list[float]:
    """Each point's layer among its siblings and the ancestors' front; error orders a layer."""
    left, fitness, layer = {*points, *pareto_front(ancestors)}, dict[Point, float](), 0
    while left:
        front = pareto_front(left)
        fitness |= {point: layer + place / len(front) for place, point in enumerate(front)}
        left, layer = left - set(front), layer + 1
    return [fitness[point] for point in points]


def choose_teacher(ancestors: Iterable[Point], smallest: float = 0) -> Point | None:
    """Section IV-B: the most accurate ancestor that is not smaller than `smallest`."""
    return min((point for point in ancestors if point.cost >= smallest), default=None)


def choose_parent(ancestors: Iterable[Point], size: float) -> Point | None:
    """The smallest ancestor on the front that the child need hardly outgrow, or else the best."""
    front = pareto_front(ancestors)
    large = [point for point in front if point.cost >= PARENT_SLACK * size]
    return large[-1] if large else next(iter(front), None)


def choose_model(
    points: Iterable[Point], max_cost: float | None = None, max_degradation: float = 0
) -> Point | None:
    """The cheapest point within the budget that is within `max_degradation` of the best there."""
    front = pareto_front(p for p in points if max_cost is None or p.cost <= max_cost)
    near = [point for point in front if point.error <= front[0].error + max_degradation]
    return near[-1] if near else None
