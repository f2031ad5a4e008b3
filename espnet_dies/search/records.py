"""What the run directory records about each individual."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from espnet_dies.evolution.selection import Point
from espnet_dies.search.job import Outcome, Trial
from espnet_dies.settings import Metric, Settings

COLUMNS = (
    *("id", "generation", "status", "params", "dev_cer"),
    *("fitness", "teacher", "parent", "seconds"),
)
LAST_COLUMNS = ("epochs", "total_epochs", "dev_wer", "dev_loss", "decode_seconds", "cause")


class Individual(Settings):
    """All that is decided before training. `values` are config paths set beside the genes."""

    id: str
    generation: int
    kind: Literal["original", "initial", "child", "finalist"]
    vector: list[float] = []
    noise: list[float] = []  # What dithered its whole numbers.
    genes: dict[str, Any] = {}
    values: dict[str, Any] = {}
    teacher: str | None = None
    parent: str | None = None
    trial: Trial | None = None


class Generation(Settings):
    """`fitness` is what the strategy was told, with None for a failure."""

    individuals: list[Individual]
    fitness: list[float | None] | None = None


@dataclass(frozen=True)
class Result:
    individual: Individual
    outcome: Outcome
    metric: Metric = "cer"

    @property
    def error(self) -> float | None:
        """The dev error rate that the search goes by."""
        return self.outcome.dev_cer if self.metric == "cer" else self.outcome.dev_wer

    @property
    def id(self) -> str:
        return self.individual.id

    @property
    def ok(self) -> bool:
        return self.outcome.status == "ok"


def points(results: Iterable[Result], loss_weight: float = 0, cost: str = "params") -> list[Point]:
    """The finished models, by dev error (smoothed with the dev loss, if weighted) and cost."""
    return [
        Point(
            result.error + loss_weight * (result.outcome.dev_loss or 0),
            (result.outcome.params or 0) if cost == "params" else result.outcome.decode_seconds,
            result.id,
        )
        for result in results
        if result.ok and result.error is not None
    ]


def lineage(results: Mapping[str, Result], name: str) -> list[Result]:
    """An individual's parents, oldest first, and itself."""
    line = [results[name]]
    while (parent := line[-1].individual.parent) and parent in results:  # An original may lag.
        line.append(results[parent])
    return line[::-1]


def results_rows(
    results: Mapping[str, Result], generations: Iterable[Generation], genes: Sequence[str]
) -> list[list[Any]]:
    fitness = {
        individual.id: value
        for generation in generations
        for individual, value in zip(generation.individuals, generation.fitness or (), strict=False)
    }
    header = [*COLUMNS, *genes, *LAST_COLUMNS]
    rows: list[list[Any]] = [header]
    for result in results.values():
        row = vars(result.individual) | vars(result.outcome) | result.individual.genes
        row["fitness"] = fitness.get(result.id)
        row["total_epochs"] = sum(r.outcome.epochs for r in lineage(results, result.id))
        rows.append([row.get(column) for column in header])
    return rows
