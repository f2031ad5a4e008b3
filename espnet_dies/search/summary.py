"""A run's state and its best models, as text."""

from collections import Counter
from collections.abc import Mapping

from espnet_dies.evolution.selection import choose_model, pareto_front
from espnet_dies.search.records import Result, points
from espnet_dies.search.run_directory import RunDirectory
from espnet_dies.tables import Table, markdown_table

# Below this many dev characters an error rate says nothing about a model.
MEANINGFUL_CHARACTERS = 100


def shortlist(results: Mapping[str, Result]) -> list[Result]:
    """Generation 0, then the Pareto front from its largest model down."""
    first = [r.id for r in results.values() if r.ok and not r.individual.generation]
    front = [point.id for point in pareto_front(points(results.values()))]
    return [results[name] for name in dict.fromkeys(first + front)]


def front_rows(run: RunDirectory, results: Mapping[str, Result]) -> Table:
    listed = shortlist(results)
    scores = {result.id: run.scores(result.id) for result in listed}
    sets = sorted({name for by_set in scores.values() for name in by_set})
    chosen = choose_model(points(listed), run.manifest()["max_params"])
    rates = [f"{name} {rate}" for name in ("dev", *sets) for rate in ("CER", "WER")]
    rows = [["model", "parameters", *rates, ""]]
    for result in listed:
        outcome, tested = result.outcome, scores[result.id]
        figures = [outcome.dev_cer, outcome.dev_wer]
        figures += [tested.get(name, {}).get(rate) for name in sets for rate in ("cer", "wer")]
        notes: list[str] = [result.individual.kind] if not result.individual.generation else []
        notes += ["chosen"] if chosen and chosen.id == result.id else []
        shown = ["" if figure is None else f"{figure:.2f}" for figure in figures]
        rows.append([result.id, f"{outcome.params:,}", *shown, ", ".join(notes)])
    return rows


def caveats(run: RunDirectory) -> str:
    """What a reader of the results table needs to know."""
    manifest, notes = run.manifest(), []
    if frozen := run.frontend_params():
        notes.append(f"Sizes leave out a frozen front end of {frozen:,} parameters.")
    if manifest.get("lm"):
        notes.append("Test sets are decoded with the language model, and dev without it.")
    if (size := manifest["data"]["valid"]["characters"]) < MEANINGFUL_CHARACTERS:
        notes.append(f"These error rates mean nothing: the dev set has only {size} characters.")
    return " ".join(notes)


def state(run: RunDirectory) -> str:
    manifest, generations = run.manifest(), run.generations()
    last = max((int(name.partition("_")[0]) for name in generations), default=0)
    place = f"generation {last} of {manifest['generations']}"
    if run.is_running():
        return f"running, {place}"
    if manifest.get("finished"):
        return f"finished, {place}"
    return f"interrupted in {place}; run the search's command again to go on"


def summarise(run: RunDirectory) -> str:
    place, results = state(run), run.results()
    counts = Counter(result.outcome.status for result in results.values())
    tally = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    parts = [f"{run.path}: {place}\nIndividuals: {tally or 'none has finished'}"]
    if counts["ok"]:
        parts.append(markdown_table(front_rows(run, results)))
    return "\n\n".join(filter(None, [*parts, caveats(run)]))
