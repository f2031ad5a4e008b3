"""`RESULTS.md`, laid out as in ESPnet's recipes."""

from collections import Counter
from collections.abc import Callable, Sequence

from espnet_dies.corpus.scoring import align
from espnet_dies.report.runs import Heard, Run
from espnet_dies.search.summary import caveats, front_rows
from espnet_dies.tables import markdown_table, markdown_text

HEADER = ["dataset", "Snt", "Wrd", "Corr", "Sub", "Del", "Ins", "Err", "S.Err"]
UNITS: dict[str, Callable[[str], Sequence[str]]] = {"WER": str.split, "CER": list}


def kind_of(said: str | None, heard: str | None) -> str:
    return "Corr" if said == heard else "Ins" if said is None else "Del" if heard is None else "Sub"


def _row(
    name: str, utterances: Sequence[Heard], split: Callable[[str], Sequence[str]]
) -> list[str]:
    pairs = (p for h in utterances for p in align(split(h.reference), split(h.hypothesis)))
    counts = Counter(kind_of(*pair) for pair in pairs)
    tokens = counts.total() - counts["Ins"]
    counts["Err"] = counts.total() - counts["Corr"]
    wrong = sum(h.reference != h.hypothesis for h in utterances) / len(utterances)
    rates = [counts[kind] / tokens for kind in HEADER[3:8]] + [wrong]
    return [name, str(len(utterances)), str(tokens), *(f"{100 * rate:.1f}" for rate in rates)]


def results_md(run: Run) -> str:
    versions = [f"- {name} version: `{v}`" for name, v in run.manifest["versions"].items()]
    parts = ["# RESULTS", "## Environments", "\n".join(versions), caveats(run.directory)]
    if chosen := run.chosen:
        parts.append(f"## {markdown_text(run.name)}: {chosen.id}")
        for metric, split in UNITS.items():
            rows = [_row(name, heard, split) for name, heard in run.heard(chosen).items()]
            parts += [f"### {metric}", markdown_table([HEADER, *rows])]
        parts += ["## Pareto front", markdown_table(front_rows(run.directory, run.results))]
    return "\n\n".join(filter(None, parts)) + "\n"
