"""How one search went: who descends from whom, where the genes moved, and what was learnt."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from espnet_dies.files import read_json
from espnet_dies.report.canvas import COLOURS, GREY, Picture, panels, scale_axis, whole_numbers
from espnet_dies.report.outcome_figures import tooltip
from espnet_dies.report.runs import Run
from espnet_dies.search.job import CURVE
from espnet_dies.search.records import Result, lineage

MOST_GENES = 24
TERMS = {
    "loss_ctc": "CTC",
    "loss_att": "Attention",
    "loss_enc": "Teacher: encoder",
    "loss_dec": "Teacher: decoder",
    "loss_ts_ctc": "Teacher: CTC",
}


def _by_generation(run: Run) -> dict[int, list[Result]]:
    generations = defaultdict(list)
    for result in run.results.values():
        generations[result.individual.generation].append(result)
    return dict(sorted(generations.items()))


def family_tree(run: Run) -> Picture:
    figure, (axes,) = panels(1, 1, 3.4)
    places: dict[str, tuple[int, int]] = {}
    for number, results in _by_generation(run).items():
        ranked = sorted(results, key=lambda r: (not r.ok, r.error or 0))
        places |= {result.id: (number, rank) for rank, result in enumerate(ranked, 1)}
    line = {result.id for result in lineage(run.results, run.chosen.id)} if run.chosen else set()
    taught = [n for n in places if run.results[n].individual.values.get("teaching.mu") != 0]
    for role, among, label, colour, style, width in (
        ("teacher", taught, "Taught", COLOURS[4], ":", 0.9),
        ("parent", places, "Passed on its weights", COLOURS[0], "-", 0.6),
        ("parent", line, "The chosen model's lineage", COLOURS[0], "-", 2.2),
    ):
        edges = [
            (places[source], places[name])
            for name in among
            if (source := getattr(run.results[name].individual, role)) in places
        ]
        if edges:
            lines = LineCollection(edges, colors=colour, linestyles=style, linewidths=width)
            lines.set_label(label)
            axes.add_collection(lines)
    for is_ok, marker, label in ((True, "o", "Finished"), (False, "x", "Stopped or failed")):
        if chosen := [place for name, place in places.items() if run.results[name].ok == is_ok]:
            axes.plot(*zip(*chosen, strict=True), marker, color="#333333", ms=3.5, label=label)
    axes.set(xlabel="Generation", ylabel=f"Rank by dev {run.metric}")
    axes.invert_yaxis()
    whole_numbers(axes.xaxis)
    whole_numbers(axes.yaxis)
    figure.legend(loc="outside lower center", ncols=3)
    tips = [(float(x), float(y), tooltip(run.results[name])) for name, (x, y) in places.items()]
    return Picture("family", "Who taught whom, and who inherited from whom.", figure, tips)


def gene_distributions(run: Run) -> Picture | None:
    sampled = {
        number: [r.individual.genes for r in results if r.individual.kind in ("initial", "child")]
        for number, results in _by_generation(run).items()
    }
    sampled = {number: genes for number, genes in sampled.items() if genes}
    if len(sampled) < 2:
        return None
    names = list(next(iter(sampled.values()))[0])
    figure, grid = panels(min(len(names), MOST_GENES), 4, 1.45)
    for axes, name in zip(grid, names, strict=False):
        gene = run.manifest["search"]["genes"].get(name, {"scale": "log", "choices": []})
        number: Any = gene["choices"].index if gene["choices"] else float
        values = [[number(genes[name]) for genes in generation] for generation in sampled.values()]
        levels = np.array([np.percentile(row, [0, 25, 50, 75, 100]) for row in values]).T
        for low, high, alpha in ((0, 4, 0.15), (1, 3, 0.3)):
            axes.fill_between(
                list(sampled), levels[low], levels[high], color=COLOURS[0], alpha=alpha, lw=0
            )
        axes.plot(list(sampled), levels[2], color=COLOURS[0])
        axes.set_title(name)
        scale_axis(axes, "y", [levels.min(), levels.max()], gene["scale"] == "log")
        if gene["choices"]:
            axes.set_yticks(range(len(gene["choices"])), map(str, gene["choices"]))
        whole_numbers(axes.xaxis)
    figure.supxlabel("Generation", size="medium")
    caption = "Each gene's median, quartiles and range, in its own units."
    more = f" The first {MOST_GENES} are shown; results.csv has all." * (len(names) > MOST_GENES)
    return Picture("genes", caption + more, figure)


def learning_curves(run: Run) -> Picture | None:
    line = lineage(run.results, run.chosen.id) if run.chosen else []
    paths = [run.directory.folder(result.id) / CURVE for result in line]
    curves = [read_json(path) for path in paths if path.exists()]
    epochs = [epoch for curve in curves for epoch in curve]
    if not (terms := [term for term in TERMS if any(term in epoch["train"] for epoch in epochs)]):
        return None
    figure, grid = panels(len(terms), min(len(terms), 3), 2.0)
    for axes, term in zip(grid, terms, strict=True):
        seen = []
        for phase, label, colour in (
            ("train", "Training", COLOURS[0]),
            ("valid", "Dev", COLOURS[1]),
        ):
            values = [epoch[phase].get(term, np.nan) for epoch in epochs]
            axes.plot(
                range(1, len(values) + 1), values, ".-", color=colour, lw=1, ms=1.5, label=label
            )
            seen += [value for value in values if np.isfinite(value)]
        for end in np.cumsum([len(curve) for curve in curves[:-1]]):
            axes.axvline(end + 0.5, color=GREY, lw=0.4, ls=":")
        axes.set(title=TERMS[term], xlabel="Epoch")
        scale_axis(axes, "y", seen)
        whole_numbers(axes.xaxis)
    grid[0].legend()
    caption = "Losses per utterance along the chosen model's lineage. A dotted line starts a child."
    return Picture("learning", caption, figure)
