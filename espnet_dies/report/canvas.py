"""What the figures share: style, axes in plain numbers, and SVG with a tooltip on each point."""

import html
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<>P"
GREY = "#666666"
WIDTH = 7.0  # Inches: a two-column page's text width.

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # A "$" in a tag is a dollar sign.
    "svg.fonttype": "none",
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
}


@dataclass
class Picture:
    name: str
    caption: str
    figure: Figure
    tips: list[tuple[float, float, str]] = field(default_factory=list)  # On the first axes.

    def render(self, kind: str) -> bytes:
        data = io.BytesIO()
        self.figure.savefig(data, format=kind)
        self.figure.set_layout_engine("none")  # Laid out once, for every format.
        return data.getvalue()

    def svg(self) -> str:
        image = self.render("svg").decode()
        scale, height = 72 / self.figure.dpi, 72 * self.figure.get_figheight()
        places = self.figure.axes[0].transData.transform([tip[:2] for tip in self.tips] or [(1, 1)])
        spots = "".join(
            f'<circle class="tip" cx="{x * scale:.1f}" cy="{height - y * scale:.1f}" r="4">'
            f"<title>{html.escape(text)}</title></circle>"
            for (x, y), (_, _, text) in zip(places, self.tips, strict=False)
        )
        return image[image.index("<svg") : image.rindex("</svg>")] + spots + "</svg>"


def panels(count: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    rows = -(-count // columns)
    figure = Figure((WIDTH, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, n + 1) for n in range(count)]


def plain(value: float, _: object = None) -> str:
    for least, unit, suffix in ((1e6, 1e6, " M"), (1e4, 1e3, " k")):
        if abs(value) >= least:
            return f"{value / unit:g}{suffix}"
    return f"{value:g}"


def scale_axis(axes: Axes, side: str, values: Sequence[float], log: bool = True) -> None:
    """Logarithmic if that is wanted and the values span enough to need it."""
    axis: Axis = axes.xaxis if side == "x" else axes.yaxis
    span = max(values) / min(values) if values and min(values) > 0 else 0
    if log and span > 5:
        axes.set(**{f"{side}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if span < 60 else (1, 3)))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(plain))


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
