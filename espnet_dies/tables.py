"""Tables as Markdown, CSV and LaTeX, in which a cell's text stays text. Row 0 is the header."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

type Table = list[list[str]]

LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After a line break, it would open an argument.
    "*": "{*}",
} | {symbol: "\\" + symbol for symbol in "&%$#_{}"}


def markdown_text(text: str) -> str:
    """An underscore inside a word is no mark-up, and reads better bare."""
    return re.sub(
        r"[\\|<*`&~$]|\](?=[(\[])|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split())
    )


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned, so that it reads in a terminal too."""
    cells = [[markdown_text(cell) for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)) + " |"
        for row in cells
    )


def csv_table(rows: Iterable[Iterable[object]]) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula."""

    def guard(cell: object) -> object:
        is_formula = isinstance(cell, str) and re.match(r"\s*[-+=@](?![\d., \[\]+-]*$)", cell)
        return f"'{cell}" if is_formula else cell

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(guard, row) for row in rows)
    return text.getvalue()


def latex_table(rows: Sequence[Sequence[str]]) -> str:
    """Needs the booktabs package."""
    head, *body = (
        " & ".join(cell.translate(str.maketrans(LATEX)) for cell in row) + r" \\" for row in rows
    )
    opening = r"\begin{tabular}{l" + "r" * (len(rows[0]) - 1) + "}"
    lines = [opening, r"\toprule", head, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", ""]
    return "\n".join(lines)
