"""Which model leaves a run directory, and what an export folder holds beside ESPnet's files."""

from pathlib import Path

from espnet_dies.errors import UserError, suggest
from espnet_dies.files import Tree, read_json, read_yaml
from espnet_dies.search.job import CARD, DECODING, WEIGHTS
from espnet_dies.search.records import Result, lineage
from espnet_dies.search.run_directory import DEV, RunDirectory
from espnet_dies.settings import Decoding
from espnet_dies.validation import validate

FORMAT = 1


def find_result(run: RunDirectory, name: str) -> Result:
    run.manifest()
    results = run.results()
    if name not in results:
        raise UserError(f"{run.path}: has no individual '{name}'; {suggest(name, results)}")
    if not (result := results[name]).ok:
        raise UserError(f"{name}: has no model, as its status is '{result.outcome.status}'")
    return result


def check_target(out: Path) -> None:
    """Only an earlier export is overwritten."""
    if out.exists() and not (out / CARD).exists() and (out.is_file() or any(out.glob("[!.]*"))):
        raise UserError(f"{out}: holds something other than an export; choose an empty folder")


def describe_export(run: RunDirectory, result: Result) -> tuple[Decoding, Tree]:
    manifest = run.manifest()
    return run.decoding(), {
        "format": FORMAT,
        "id": result.id,
        "scores": {DEV: {"cer": result.outcome.dev_cer, "wer": result.outcome.dev_wer}}
        | run.scores(result.id),
        "data": {
            part: {"name": "/".join(Path(d["path"]).parts[-2:]), "utterances": d["utterances"]}
            for part, d in manifest["data"].items()
        },
        "frontend_params": run.frontend_params(),
        "lm": manifest.get("lm"),
        "genes": result.individual.genes,
        "lineage": [ancestor.id for ancestor in lineage(run.results(), result.id)],
        "longest_seconds": manifest["data"]["train"]["longest_seconds"],
        "versions": manifest["versions"],
    }


def export(run: RunDirectory, result: Result, out: Path) -> None:
    check_target(out)
    if not (run.folder(result.id) / WEIGHTS).exists():
        raise UserError(
            f"{result.id}: its weights were dropped, since a model no larger beats it; "
            f"'espnet-dies retrain {run.path} {result.id} --out {out}' trains it again"
        )
    from espnet_dies.asr.export import export_model

    export_model(run.folder(result.id), out, *describe_export(run, result), run.lm)


def read_export(folder: Path) -> tuple[Decoding, Tree]:
    if not (folder / CARD).is_file():
        raise UserError(f"{folder}: is not an export; make one with 'espnet-dies export EXP OUT'")
    if (card := read_json(folder / CARD)).get("format") != FORMAT:
        raise UserError(f"{folder / CARD}: has format {card.get('format')}; upgrade espnet-dies")
    return validate(Decoding, read_yaml(folder / DECODING), folder / DECODING), card
