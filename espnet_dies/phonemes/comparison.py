"""Training every method with every seed. A rerun does only what is missing."""

import logging
from collections.abc import Sequence
from concurrent.futures import Executor, as_completed
from pathlib import Path

from espnet_dies.claims import claimed
from espnet_dies.errors import UserError, refuse
from espnet_dies.phonemes.classifier import CLASSIFIER
from espnet_dies.phonemes.config import Comparison
from espnet_dies.phonemes.report import write_report
from espnet_dies.phonemes.runs import Result, Run
from espnet_dies.phonemes.scoring import rates
from espnet_dies.phonemes.task import build_task
from espnet_dies.search.machine import default_workers
from espnet_dies.search.pool import WorkerPool

LOCK = ".phonemes"

log = logging.getLogger(__name__)


def workers(count: int | None) -> Executor:
    return WorkerPool(count or default_workers(), warm=False)


def _dev_rate(result: Result) -> float:
    return rates(result.confusions["dev"], result.classifier.phonemes)["overall"]


def _train_missing(runs: Sequence[Run], executor: Executor) -> None:
    missing, problems = [], dict[str, str]()
    for run in runs:
        try:
            missing += [] if run.is_done() else [run]
        except UserError as error:
            problems.setdefault(run.name, str(error))
    refuse([*problems.values()])
    futures = {executor.submit(run.train): run for run in missing}
    for done, future in enumerate(as_completed(futures), len(runs) - len(missing) + 1):
        future.result()
        result = futures[future].score()
        log.info(
            "[%d/%d] %s, seed %d: training MSE %.4f, dev %.1f %%, %.1f s",
            *(done, len(runs), result.name, result.seed, result.curve[-1]["train_mse"]),
            *(_dev_rate(result), result.seconds),
        )


def compare(
    config: Comparison,
    train: Path,
    valid: Path,
    test: Path | None,
    exp: Path,
    nj: int | None = None,
) -> str:
    """Fills `exp`, and returns the table of rates: on the test set, or else on dev."""
    folders = {"train": train, "dev": valid} | ({"test": test} if test else {})
    with claimed(exp / LOCK, "phoneme runs"):
        with workers(nj) as executor:
            task = build_task(config, folders, executor)
            runs = [
                Run(exp, name, method, seed, task)
                for name, method in config.methods.items()
                for seed in config.seeds
            ]
            _train_missing(runs, executor)
        results = [run.score() for run in runs]
        best = max(results, key=_dev_rate)
        best.classifier.save(exp / CLASSIFIER)
        log.info("Best on dev: %s, seed %d, in %s", best.name, best.seed, exp / CLASSIFIER)
        return write_report(exp, task, results)
