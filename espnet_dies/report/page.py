"""The report: one page that works offline, with figures and tables for a paper beside it."""

import shlex
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from espnet_dies.corpus.scoring import align
from espnet_dies.errors import UserError
from espnet_dies.files import write
from espnet_dies.report import outcome_figures, process_figures
from espnet_dies.report.canvas import STYLE, Picture
from espnet_dies.report.paper_tables import Titled, column, paper_tables
from espnet_dies.report.results_md import kind_of, results_md
from espnet_dies.report.runs import Run, pool_seeds, read_runs
from espnet_dies.search.run_directory import DEV
from espnet_dies.search.summary import caveats, front_rows, state
from espnet_dies.tables import csv_table, latex_table, markdown_table

MOST_MISTAKES = 200
GENERATOR = '<meta name="generator" content="espnet-dies">'
FORMATS = {"md": markdown_table, "csv": csv_table, "tex": latex_table}


def _answer(runs: Sequence[Run]) -> dict[str, Any] | None:
    ranked = [(c.error, c.outcome.params, n) for n, r in enumerate(runs) if (c := r.chosen)]
    if not ranked:
        return None
    run = runs[min(ranked)[2]]
    chosen, initial = column([run], lambda r: r.chosen), column([run], lambda r: r.initial)
    compared = chosen and initial and run.chosen is not run.initial and DEV in chosen.cer
    return {
        "run": run,
        "rates": {name: f"{cer}" for name, cer in chosen.cer.items()} if chosen else {},
        "change": f"{chosen.cer[DEV] - initial.cer[DEV]:+}"
        if compared and chosen and initial
        else None,
        "command": f"espnet-dies export {shlex.quote(str(run.directory.path))} model",
    }


def _mistakes(run: Run) -> dict[str, list[tuple[str, list[tuple[str, str, str]]]]]:
    """By data set, the chosen model's wrong utterances as (kind, reference, hypothesis) words."""
    return {
        name: [
            (
                h.id,
                [
                    (kind_of(*p), p[0] or "", p[1] or "")
                    for p in align(h.reference.split(), h.hypothesis.split())
                ],
            )
            for h in utterances
            if h.reference != h.hypothesis
        ]
        for name, utterances in (run.heard(run.chosen) if run.chosen else {}).items()
    }


def _pictures(runs: Sequence[Run], groups: Mapping[str, Sequence[Run]]) -> list[Picture]:
    if not any(result.ok for run in runs for result in run.results.values()):
        return []
    progress = outcome_figures.best_against_effort(groups)
    if len(runs) > 1:
        return [outcome_figures.fronts_together(groups), progress]
    pictures = [
        outcome_figures.error_against_size(runs[0]),
        progress,
        process_figures.family_tree(runs[0]),
        process_figures.gene_distributions(runs[0]),
        process_figures.learning_curves(runs[0]),
    ]
    return [picture for picture in pictures if picture]


def _failures(runs: Sequence[Run]) -> list[list[str]]:
    return [
        [run.name, result.id, result.outcome.status, result.outcome.cause]
        for run in runs
        for result in run.results.values()
        if not result.ok
    ]


def write_report(paths: Sequence[Path], out: Path, for_paper: bool = True) -> Path:
    """Also writes each run's RESULTS.md. `for_paper` adds the figures as PDF and PNG."""
    runs, page = read_runs(paths), out / "index.html"
    if page.exists() and GENERATOR.encode() not in page.read_bytes()[:500]:
        raise UserError(f"{page}: is not a report of ours; choose another --out")
    groups, answer = pool_seeds(runs), _answer(runs)
    tables = paper_tables(groups) if answer else []
    if answer and len(runs) == 1:
        rows = front_rows(runs[0].directory, runs[0].results)
        tables.insert(0, Titled("front", "The initial individual and the Pareto front", rows))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("espnet_dies.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser finds its own fonts.
        pictures = _pictures(runs, groups)
        text = templates.get_template("page.html").render(
            generator=GENERATOR,
            states={run.name: state(run.directory) for run in runs},
            warning=caveats(runs[0].directory),
            answer=answer,
            pictures=pictures,
            tables=tables,
            failures=_failures(runs),
            mistakes=_mistakes(answer["run"]) if answer else {},
            most=MOST_MISTAKES,
            for_paper=for_paper,
        )
        write(page, text)
        for picture in pictures if for_paper else ():
            for kind in ("pdf", "png"):
                write(out / "figures" / f"{picture.name}.{kind}", picture.render(kind))
    for table in tables:
        for suffix, convert in FORMATS.items():
            write(out / "tables" / f"{table.name}.{suffix}", convert(table.rows).rstrip() + "\n")
    for run in runs:
        write(run.directory.path / "RESULTS.md", results_md(run))
    return page
