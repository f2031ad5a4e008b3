"""Training an individual again: along its lineage, or from scratch."""

import logging
import shutil
from dataclasses import replace
from pathlib import Path

from espnet_dies.errors import UserError
from espnet_dies.search import exports, tasks
from espnet_dies.search.job import CHECKPOINTS, Outcome
from espnet_dies.search.progress import describe
from espnet_dies.search.records import Result, lineage
from espnet_dies.search.run_directory import DEV, RunDirectory
from espnet_dies.search.setup import reopen_experiment

log = logging.getLogger(__name__)


def retrain(
    exp: Path,
    name: str,
    out: Path,
    seed: int | None = None,
    from_scratch: bool = False,
    train: Path | None = None,
    valid: Path | None = None,
    gpus: int = 0,
) -> Outcome:
    """Teachers outside the lineage are used as the search left them. Resumes like a search."""
    run = RunDirectory(exp)
    if (wanted := exports.find_result(run, name)).individual.kind == "original":
        raise UserError(f"{name}: was trained elsewhere; choose one of its descendants")
    exports.check_target(out)
    line = [r for r in lineage(run.results(), name) if r.individual.kind != "original"]
    steps = [result.individual.model_copy(update={"trial": None}) for result in line]
    if from_scratch:
        values = wanted.individual.values | {"max_epoch": sum(r.outcome.epochs for r in line)}
        steps = [steps[-1].model_copy(update={"teacher": None, "parent": None, "values": values})]
    with reopen_experiment(run, train, valid, gpus) as experiment:
        seed = experiment.config.seed if seed is None else seed
        work = exp / "retrain" / f"{'scratch' if from_scratch else 'lineage'}-seed{seed}"
        again = {step.id: work / step.id for step in steps}
        for step in steps:
            job = experiment.job(step, seed)
            job = replace(
                job,
                folder=again[step.id],
                teacher=again.get(step.teacher or "", job.teacher),
                parent=again.get(step.parent or "", job.parent),
                aligner=job.aligner and again.get(job.aligner.name, job.aligner),
            )
            outcome = experiment.executor.submit(tasks.evaluate, job).result()
            if not (result := Result(step, outcome, wanted.metric)).ok:
                raise UserError(f"{describe(result)}; try another --seed")
            shutil.rmtree(job.folder / CHECKPOINTS, ignore_errors=True)
            log.info("%s", describe(result))
        decoding, card = exports.describe_export(run, result)
        card |= {"lineage": list(again), "retrained_with_seed": seed}
        card["scores"] = {DEV: card["scores"][DEV]}  # The test rates were the original's.
        experiment.executor.submit(
            tasks.export_model, job.folder, out, decoding, card, run.lm
        ).result()
    return result.outcome
