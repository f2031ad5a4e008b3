"""A comparison's RESULTS.md, with its tables as CSV and its figures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean, stdev

from espnet_dies.files import write
from espnet_dies.phonemes.runs import Result
from espnet_dies.phonemes.scoring import COLUMNS, Confusion, baselines, rates
from espnet_dies.phonemes.task import Task
from espnet_dies.tables import Table, csv_table, markdown_table, markdown_text

type ByMethod = Mapping[str, Sequence[Result]]


def _rate_cells(matrices: Sequence[Confusion], phonemes: Sequence[str]) -> list[str]:
    by_seed, cells = [rates(matrix, phonemes) for matrix in matrices], []
    for column in COLUMNS:
        values = [seed[column] for seed in by_seed if column in seed]
        spread = f" ± {stdev(values):.1f}" if len(values) > 1 else ""
        cells.append(f"{fmean(values):.1f}{spread}" if values else "–")
    return cells


def _rates_table(task: Task, methods: ByMethod, part: str) -> str:
    table = [["method", "evaluations", *COLUMNS, "training MSE", "CPU seconds"]]
    deaf = baselines(task.sets["train"].labels, task.sets[part].labels, task.phonemes)
    table += [[name, "", *_rate_cells([m], task.phonemes), "", ""] for name, m in deaf.items()]
    for name, results in methods.items():
        table.append(
            [
                name,
                f"{fmean(result.curve[-1]['evaluations'] for result in results):,.0f}",
                *_rate_cells([result.confusions[part] for result in results], task.phonemes),
                f"{fmean(result.curve[-1]['train_mse'] for result in results):.4f}",
                f"{fmean(result.seconds for result in results):.1f}",
            ]
        )
    return markdown_table(table)


def _counts_table(task: Task) -> Table:
    table = [["segments", *task.phonemes, "all"]]
    for name, examples in task.sets.items():
        counts = [(examples.labels == n).sum() for n in range(len(task.phonemes))]
        table.append([name, *(f"{count:,}" for count in (*counts, sum(counts)))])
    return table


def _write_csv(exp: Path, task: Task, results: Sequence[Result]) -> None:
    scores: list[list[object]] = [
        ["method", "seed", "set", *COLUMNS, "evaluations", "train_mse", "cpu_seconds"]
    ]
    confusions: list[list[object]] = [["method", "seed", "set", "phoneme", *task.phonemes]]
    for result in results:
        last = result.curve[-1]
        costs = last["evaluations"], round(last["train_mse"], 6), round(result.seconds, 2)
        for part, matrix in result.confusions.items():
            key, found = [result.name, result.seed, part], rates(matrix, task.phonemes)
            cells = [round(found[column], 3) if column in found else "" for column in COLUMNS]
            scores.append([*key, *cells, *costs])
            confusions += [[*key, p, *row] for p, row in zip(task.phonemes, matrix, strict=True)]
    write(exp / "results.csv", csv_table(scores))
    write(exp / "confusions.csv", csv_table(confusions))


def write_report(exp: Path, task: Task, results: Sequence[Result]) -> str:
    """Returns the table of the test set, or without one, of the dev set."""
    from espnet_dies.phonemes.figures import write_figures  # matplotlib is slow to import.

    methods, network = defaultdict(list), task.network
    for result in results:
        methods[result.name].append(result)
    parts = [part for part in ("test", "dev") if part in task.sets]
    tables = [f"## Percent correct on {p}\n\n{_rates_table(task, methods, p)}" for p in parts]
    origin = f" Labels: {markdown_text(task.origin)}." if task.origin else ""
    seeds = ", ".join(map(str, sorted({result.seed for result in results})))
    sections = [
        "# Phoneme classification",
        f"A {network.inputs}-{network.hidden}-{network.outputs} MLP of {network.size:,} weights."
        f"{origin}\nRates are means ± standard deviations over the seeds: {seeds}. "
        "Overall is the mean of the classes.",
        markdown_table(_counts_table(task)),
        *tables,
        "![Learning curves](curves.png)",
        f"![Confusion matrices on {parts[0]}](confusions.png)",
    ]
    _write_csv(exp, task, results)
    write_figures(exp, methods, task.phonemes, parts[0])
    write(exp / "RESULTS.md", "\n\n".join(sections) + "\n")
    return tables[0].removeprefix("## ")
