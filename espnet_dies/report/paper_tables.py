"""The paper's Tables II to V, with a column for each search and its seeds pooled."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from espnet_dies.report.intervals import Estimate, estimate_cer
from espnet_dies.report.runs import Run
from espnet_dies.search.records import Result
from espnet_dies.tables import Table

SMALL_SHARE = 0.74  # The paper's 6 M parameters, as a share of its initial model.
NONE = "none"

type Pick = Callable[[Run], Result | None]


@dataclass(frozen=True)
class Titled:
    name: str
    title: str
    rows: Table


@dataclass(frozen=True)
class Column:
    models: list[Result]
    cer: dict[str, Estimate]


def _initial(run: Run) -> Result | None:
    return run.initial


def _best(run: Run) -> Result | None:
    return run.best(None)


def _small(run: Run) -> Result | None:
    return run.best(SMALL_SHARE * (run.initial.outcome.params or 0)) if run.initial else None


def column(runs: Sequence[Run], pick: Pick) -> Column | None:
    """None unless every seed has such a model: leaving some out would flatter the rest."""
    models = [model for run in runs if (model := pick(run))]
    if len(models) < len(runs):
        return None
    heard = [run.heard(model) for run, model in zip(runs, models, strict=True)]
    cer = {}
    for name, first in heard[0].items():
        sets = [one.get(name, []) for one in heard]
        if all([h.reference for h in other] == [h.reference for h in first] for other in sets):
            cer[name] = estimate_cer(sets, [run.seed for run in runs])
    return Column(models, cer)


def _error_table(
    columns: Mapping[str, Column | None], initials: Mapping[str, Column | None]
) -> Table:
    def row(label: str, cell: Callable[[str, Column], str]) -> list[str]:
        return [label, *(cell(name, c) if c else NONE for name, c in columns.items())]

    def rows_for(data: str) -> Table:
        def change(ours: Column, other: Column | None) -> str:
            known = other and other is not ours and data in ours.cer and data in other.cer
            return f"{ours.cer[data] - other.cer[data]:+}" if known and other else ""

        first = next(iter(columns))
        found = [
            row(f"{data} CER", lambda _, c: f"{c.cer[data]}" if data in c.cer else "not decoded"),
            row(f"{data} CER less the initial model's", lambda name, c: change(c, initials[name])),
            row(f"{data} CER less {first}'s", lambda _, c: change(c, columns[first])),
        ]
        return [cells for cells in found if set(cells[1:]) - {"", NONE}]

    rows = [
        ["", *columns],
        row("model", lambda _, c: ", ".join(model.id for model in c.models)),
        row("parameters", lambda _, c: f"{mean(m.outcome.params or 0 for m in c.models):,.0f}"),
    ]
    sets = dict.fromkeys(data for c in columns.values() if c for data in c.cer)
    return rows + [cells for data in sets for cells in rows_for(data)]


def show(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _gene_table(initial: Column | None, columns: Mapping[str, Column | None]) -> Table:
    def cell(c: Column | None, gene: str) -> str:
        values = (
            [m.individual.genes[gene] for m in c.models if gene in m.individual.genes] if c else []
        )
        if values and all(isinstance(value, int | float) for value in values):
            return show(median(values))
        return ", ".join(dict.fromkeys(map(show, values)))

    every = [initial, *columns.values()]
    genes = dict.fromkeys(g for c in every if c for m in c.models for g in m.individual.genes)
    return [["gene", "initial", *columns], *([g, *(cell(c, g) for c in every)] for g in genes)]


def paper_tables(groups: Mapping[str, Sequence[Run]]) -> list[Titled]:
    initial, best, small = (
        {name: column(runs, pick) for name, runs in groups.items()}
        for pick in (_initial, _best, _small)
    )
    limit = f"under {SMALL_SHARE:.0%} of the initial size"
    tuned = {
        f"{name}, {kind}": c[name]
        for name in groups
        for kind, c in (("best", best), ("small", small))
    }
    return [
        Titled("table2", "Table II. The initial model", _error_table(initial, initial)),
        Titled("table3", "Table III. The best model on dev", _error_table(best, initial)),
        Titled("table4", f"Table IV. The best model on dev {limit}", _error_table(small, initial)),
        Titled("table5", "Table V. Their genes", _gene_table(next(iter(initial.values())), tuned)),
    ]
