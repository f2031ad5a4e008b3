"""What searches found and when: the best model of each size, hypervolume and time to a CER."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from statistics import mean
from typing import Any

from benchmarks.rivals import SIZES
from espnet_dies.evolution.selection import Point, pareto_front
from espnet_dies.files import read_json
from espnet_dies.report.paper_tables import column
from espnet_dies.report.runs import Run
from espnet_dies.search.records import Result, points
from espnet_dies.tables import Table

type Groups = Mapping[str, Sequence[Run]]

SMALLEST, LARGEST, WORST_CER = 100_000, 1_000_000, 20
TARGETS = (6, 5, 4)


def hypervolume(found: Iterable[Point]) -> float:
    """The percentage of a box of log size by CER that the points dominate."""
    area, edge = 0.0, float(LARGEST)
    for point in pareto_front(p for p in found if p.cost <= LARGEST and p.error < WORST_CER):
        size = max(point.cost, SMALLEST)
        area, edge = area + (WORST_CER - point.error) * math.log(edge / size), size
    return 100 * area / (WORST_CER * math.log(LARGEST / SMALLEST))


def total_seconds(run: Run) -> float:
    return float(read_json(run.directory.path / "clock.json")["seconds"])


def timeline(run: Run) -> list[tuple[float, Result]]:
    """When one worker ended each individual. Start-up and planning all count before the first."""
    order = sorted(
        run.results.values(), key=lambda r: (r.individual.generation, -(r.outcome.params or 0))
    )
    seconds = [result.outcome.seconds for result in order]
    ends = list(accumulate(seconds, initial=total_seconds(run) - sum(seconds)))
    return list(zip(ends[1:], order, strict=True))


def seconds_to(run: Run, cer: float, size: int) -> float | None:
    for seconds, result in timeline(run):
        if any(point.error <= cer and point.cost <= size for point in points([result])):
            return seconds
    return None


def individuals(groups: Groups) -> list[list[Any]]:
    facts = ("status", "params", "epochs", "dev_cer", "dev_loss")
    rows: list[list[Any]] = [["run", "id", "parent", "teacher", "ended", *facts, "test_cer"]]
    for run in (run for runs in groups.values() for run in runs):
        for seconds, result in timeline(run):
            test = run.directory.scores(result.id).get("test", {}).get("cer")
            kin = result.id, result.individual.parent, result.individual.teacher
            values = [round(seconds), *(getattr(result.outcome, fact) for fact in facts), test]
            shown = (round(v, 4) if isinstance(v, float) else v for v in values)
            rows.append([run.name, *kin, *shown])
    return rows


def _spread(values: Sequence[float], digits: int = 2) -> str:
    return f"{mean(values):.{digits}f} ({min(values):.{digits}f}–{max(values):.{digits}f})"


def _best_under(groups: Groups, size: int) -> Table:
    columns = {name: column(runs, lambda run: run.best(size)) for name, runs in groups.items()}
    first, sets = next(iter(columns.values())), ("dev", "test")
    rows = [
        [f"Under {size:,}", "Dev loss", "Dev CER", "Less the first", "Test CER", "Less the first"]
    ]
    for name, ours in columns.items():
        if ours is None or first is None:
            rows.append([name, "none", "", "", "", ""])
            continue
        tested = (
            run.directory.scores(m.id) for run, m in zip(groups[name], ours.models, strict=True)
        )
        rates = [m.outcome.dev_cer or 0 for m in ours.models], [s["test"]["cer"] for s in tested]
        rows.append([name, f"{mean(m.outcome.dev_loss or 0 for m in ours.models):.3f}"])
        for data, values in zip(sets, rates, strict=True):
            change = "" if ours is first else f"{ours.cer[data] - first.cer[data]:+}"
            rows[-1] += [_spread(values), change]
    return rows


def _times(groups: Groups) -> Table:
    """Optuna's final result is that of its run with the same seed."""

    def cell(runs: Sequence[Run], rates: Sequence[float], size: int) -> str:
        times = (seconds_to(run, cer, size) for run, cer in zip(runs, rates, strict=True))
        return ", ".join("never" if t is None else f"{t / 60:.1f}" for t in times)

    seeds = len(next(iter(groups.values())))
    goals = {f"Minutes to {cer}": ([float(cer)] * seeds, LARGEST) for cer in TARGETS}
    for size in SIZES if "optuna" in groups else ():
        finals = (run.best(size) for run in groups["optuna"])
        rates = [best.error or 0 if best else math.inf for best in finals]
        goals[f"To Optuna's under {size:,}"] = rates, size
    rows = [["", "Minutes", "Models", "Hypervolume", *goals]]
    for name, runs in groups.items():
        rows.append(
            [
                name,
                f"{mean(map(total_seconds, runs)) / 60:.1f}",
                f"{mean(len(run.results) for run in runs):.0f}",
                _spread([hypervolume(points(run.results.values())) for run in runs], 1),
                *(cell(runs, *goal) for goal in goals.values()),
            ]
        )
    return rows


def tables(groups: Groups) -> list[Table]:
    return [*(_best_under(groups, size) for size in SIZES), _times(groups)]
