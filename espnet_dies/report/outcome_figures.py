"""What the searches found: error against size, and against effort."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, cycle

from matplotlib.axes import Axes

from espnet_dies.evolution.selection import pareto_front
from espnet_dies.report.canvas import (
    COLOURS,
    GREY,
    MARKERS,
    Picture,
    panels,
    scale_axis,
    whole_numbers,
)
from espnet_dies.report.paper_tables import show
from espnet_dies.report.runs import Run
from espnet_dies.search.progress import describe
from espnet_dies.search.records import Result, points

# Dev CER on AN4 without a language model. The size of ESPnet's model is our estimate.
PUBLISHED = (
    (6e6, 14.9, "<", "DI-ES paper, under 6 M"),
    (27e6, 7.3, "D", "ESPnet Transformer, about 27 M"),
)
PUBLISHED_ANY_SIZE = 11.3


def tooltip(result: Result) -> str:
    one = result.individual
    facts = {"teacher": one.teacher, "parent": one.parent} | one.genes
    return "\n".join(
        [describe(result), *(f"{k}: {show(v)}" for k, v in facts.items() if v is not None)]
    )


def _size_axes(axes: Axes, shown: Sequence[tuple[float, float, str]], run: Run) -> None:
    sizes, errors = [tip[0] for tip in shown], [tip[1] for tip in shown]
    if run.is_an4 and run.metric == "CER":
        for size, error, marker, name in PUBLISHED:
            axes.plot(size, error, marker, color=GREY, mfc="none", label=f"Published: {name}")
            sizes, errors = [*sizes, size], [*errors, error]
        label = "Published: DI-ES paper, any size"
        axes.axhline(PUBLISHED_ANY_SIZE, color=GREY, lw=0.8, ls=":", label=label)
    scale_axis(axes, "x", sizes)
    scale_axis(axes, "y", errors)
    axes.set(xlabel="Parameters", ylabel=f"Dev {run.metric} (%)")
    handles = axes.get_lines()
    labels = [str(line.get_label()) for line in handles]
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=2)


def _draw_front(
    axes: Axes, run: Run, label: str, **style: object
) -> list[tuple[float, float, str]]:
    front = pareto_front(points(run.results.values()))[::-1]
    (line,) = axes.step([p.cost for p in front], [p.error for p in front], where="post", lw=1.2)
    line.set(label=label, **style)
    return [(p.cost, p.error, f"{run.name}\n{tooltip(run.results[p.id])}") for p in front]


def error_against_size(run: Run) -> Picture:
    figure, (axes,) = panels(1, 1, 4.4)
    found = points(run.results.values())
    generations = [run.results[point.id].individual.generation for point in found]
    dots = axes.scatter(
        [point.cost for point in found],
        [point.error for point in found],
        c=generations,
        s=22,
        cmap="viridis",
        vmin=0,
        vmax=max([1, *generations]),
        edgecolors="#333333",
        linewidths=0.3,
        zorder=3,
    )
    whole_numbers(figure.colorbar(dots, label="Generation", aspect=35).ax.yaxis)
    _draw_front(axes, run, "Pareto front", color=COLOURS[1])
    for result, marker, label in (
        (run.initial, "x", "Initial individual"),
        (run.chosen, "o", "Chosen"),
    ):
        if result:
            place = result.outcome.params or 0, result.error or 0
            axes.plot(*place, marker, color="black", mfc="none", ms=10, label=label, zorder=4)
    tips = [(point.cost, point.error, tooltip(run.results[point.id])) for point in found]
    _size_axes(axes, tips, run)
    return Picture("front", "Error against size. Hover over a model for its genes.", figure, tips)


def fronts_together(groups: Mapping[str, Sequence[Run]]) -> Picture:
    figure, (axes,) = panels(1, 1, 4.4)
    tips, runs = [], [run for group in groups.values() for run in group]
    for group, colour, marker in zip(groups.values(), cycle(COLOURS), cycle(MARKERS)):
        for run in group:
            tips += _draw_front(axes, run, run.name, color=colour, marker=marker, markersize=4)
    _size_axes(axes, tips, min(runs, key=lambda run: run.is_an4))
    return Picture(
        "fronts", "Each run's Pareto front. Seeds of one search share a colour.", figure, tips
    )


def best_against_effort(groups: Mapping[str, Sequence[Run]]) -> Picture:
    figure, (by_generation, by_time) = panels(2, 2, 2.6)
    errors: list[float] = []
    for group, colour, marker in zip(groups.values(), cycle(COLOURS), cycle(MARKERS)):
        for run in group:
            results = sorted(run.results.values(), key=lambda result: result.individual.generation)
            budget, best = run.manifest["max_params"], float("inf")
            generations, times = dict[int, float](), dict[float, float]()
            spent = accumulate(result.outcome.seconds / 60 for result in results)
            for result, minutes in zip(results, spent, strict=True):
                for point in points([result]):
                    best = min(best, point.error) if point.cost <= (budget or point.cost) else best
                if best < float("inf"):
                    generations[result.individual.generation] = times[minutes] = best
            by_generation.plot(
                *zip(*generations.items(), strict=True), color=colour, marker=marker, ms=4
            )
            by_time.step(
                list(times),
                list(times.values()),
                where="post",
                color=colour,
                marker=marker,
                ms=4,
                markevery=[-1] if times else None,
            )
            errors += times.values()
    for axes, label in ((by_generation, "Generation"), (by_time, "Workers' time (minutes)")):
        scale_axis(axes, "y", errors)
        axes.set(xlabel=label, ylabel=f"Best dev {run.metric} (%)")
    whole_numbers(by_generation.xaxis)
    by_time.set_xlim(left=0)
    return Picture("progress", "The best model so far, within the size budget.", figure)
