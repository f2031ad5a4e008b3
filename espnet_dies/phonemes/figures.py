"""Learning curves and confusion matrices, over all the seeds of each method."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from espnet_dies.files import atomic
from espnet_dies.phonemes.inventory import CLASS_OF
from espnet_dies.phonemes.runs import Result
from espnet_dies.report.canvas import COLOURS, GREY, STYLE, panels, plain, scale_axis

DASHES = ("-", "--", ":", "-.")
DPI = 150


def _curves(methods: Mapping[str, Sequence[Result]]) -> Figure:
    figure, both = panels(2, 2, 2.8 + 0.05 * len(methods))
    measures = {"train_mse": "Training MSE", "dev_overall": "Overall on dev (%)"}
    for axes, (key, label) in zip(both, measures.items(), strict=True):
        for n, results in enumerate(methods.values()):
            curves = [np.array([(p["evaluations"], p[key]) for p in r.curve]).T for r in results]
            steps = max((x for x, _ in curves), key=max)  # A seed may stop at the desired error.
            mean = np.mean([np.interp(steps, x, y) for x, y in curves], axis=0)
            colour, dash = COLOURS[n % len(COLOURS)], DASHES[n // len(COLOURS) % len(DASHES)]
            axes.plot(steps, mean, c=colour, ls=dash, lw=1.2, marker="o", ms=3, markevery=[-1])
        axes.set(xlabel="Passes over the training set", ylabel=label, xscale="log")
        axes.xaxis.set(major_formatter=FuncFormatter(plain), minor_locator=NullLocator())
    scale_axis(both[0], "y", [float(value) for value in both[0].dataLim.intervaly])
    figure.legend(both[0].lines, methods, loc="outside lower center", ncols=5)
    return figure


def _confusions(
    methods: Mapping[str, Sequence[Result]], phonemes: Sequence[str], part: str
) -> Figure:
    columns = min(len(methods), 3 if len(phonemes) <= 12 else 2)
    figure, grid = panels(len(methods), columns, min(7 / columns, 5))
    places = range(len(phonemes))
    borders = [n - 0.5 for n in places[1:] if CLASS_OF[phonemes[n]] != CLASS_OF[phonemes[n - 1]]]
    for axes, (name, results) in zip(grid, methods.items(), strict=True):
        counts = np.sum([result.confusions[part] for result in results], axis=0)
        shares = 100 * counts / counts.sum(1, keepdims=True).clip(1)
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for row, column in np.argwhere(shares >= 4.5):
            share = shares[row, column]
            colour = "white" if share > 55 else "black"
            text = axes.text(
                column, row, f"{share:.0f}", ha="center", va="center", size=5.5, c=colour
            )
            text.set_in_layout(False)
        for border in borders:
            axes.axhline(border, color=GREY, lw=0.5)
            axes.axvline(border, color=GREY, lw=0.5)
        axes.set_xticks(places, phonemes, size=6, rotation=90 * ("ax-h" in phonemes))
        axes.set_yticks(places, phonemes, size=6)
        axes.set_title(name)
    figure.supxlabel(f"Answer, in percent of the row's {part} segments", size=9)
    figure.supylabel("Phoneme", size=9)
    return figure


def write_figures(
    exp: Path, methods: Mapping[str, Sequence[Result]], phonemes: Sequence[str], part: str
) -> None:
    with matplotlib.rc_context(STYLE):
        figures = {"curves": _curves(methods), "confusions": _confusions(methods, phonemes, part)}
        for name, figure in figures.items():
            with atomic(exp / f"{name}.png") as stream:
                figure.savefig(stream, format="png", dpi=DPI)
