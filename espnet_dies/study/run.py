"""Running a study's searches in turn, on one set of workers and one feature cache."""

import hashlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from espnet_dies.errors import counted
from espnet_dies.search.breeding import initial_individual
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.finish import finish_sizes
from espnet_dies.search.job import CHECKPOINTS, RESULT
from espnet_dies.search.progress import clock
from espnet_dies.search.run_directory import INITIAL, RunDirectory
from espnet_dies.search.schedule import Schedule
from espnet_dies.search.setup import open_experiment
from espnet_dies.search.site import Machines, Site
from espnet_dies.search.start import run_search, scratch_folder
from espnet_dies.search.testing import decode_shortlist
from espnet_dies.study.plan import Cell
from espnet_dies.tables import markdown_table

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _Lent(Machines):
    pool: Executor

    def open(self, workers: int, folder: Path) -> AbstractContextManager[Executor]:
        return nullcontext(self.pool)


@contextmanager
def _sites(cells: Sequence[Cell], site: Site) -> Iterator[Iterator[tuple[Cell, Site]]]:
    workers = site.machines.count(max(cell.request.config.population for cell in cells))

    def place(cell: Cell, machines: Machines) -> tuple[Cell, Site]:
        with (run := RunDirectory(site.exp / "runs" / cell.name)).locked():
            if not run.cache.is_symlink():
                run.cache.symlink_to("../../cache")
        return cell, replace(site, exp=run.path, machines=machines)

    with RunDirectory(site.exp).locked(), site.machines.open(workers, site.exp) as pool:
        (site.exp / "cache").mkdir(exist_ok=True)
        machines = _Lent(workers, site.machines.gpus, pool=pool)
        yield (place(cell, machines) for cell in cells)


def _initial_key(experiment: Experiment, seed: int | None = None) -> str:
    """Equal for searches whose initial individuals are trained alike."""
    config = experiment.config
    job = experiment.job(
        initial_individual(experiment, experiment.blueprint.asr["max_epoch"]), seed
    )
    learning = job.learning.model_dump(exclude=set() if job.teacher else {"teaching"})
    sets = job.train.fingerprint, job.valid.fingerprint
    outside = config.teacher, config.parent, config.nbpe, config.bpemode
    facts = job.config, learning, job.decoding, job.seed, sets, outside
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def link_individual(source: Path, target: Path) -> None:
    """Files are only ever replaced, never changed, so two runs can hold the same ones."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        left_out = shutil.ignore_patterns(CHECKPOINTS, "decode_*", ".*")
        Path(shutil.copytree(source, f"{scratch}/new", False, left_out, os.link)).rename(target)


def _share_initial(trained: dict[str, Path], experiment: Experiment) -> None:
    if experiment.config.time_limit:  # Then the initial individual's time is part of the bargain.
        return
    own = experiment.run.folder(INITIAL)
    source = trained.setdefault(_initial_key(experiment), own)
    if not own.exists() and (source / RESULT).exists():
        link_individual(source, own)


def run_study(cells: Sequence[Cell], site: Site) -> list[RunDirectory]:
    """Start or resume. `site.test_sets` are decoded once every search has finished."""
    runs, share = [], partial(_share_initial, {})
    with _sites(cells, site) as places:
        for number, (cell, place) in enumerate(places, 1):
            log.info("Run %d of %d: %s", number, len(cells), cell.name)
            runs.append(run_search(cell.request, place, prepare=share))
        for run in runs:
            decode_shortlist(run, site.test_sets, place.machines)
    return runs


def estimate_study(cells: Sequence[Cell], site: Site) -> str:
    """Makes every check and times a few batches, in a scratch folder."""
    rows, paces, shared, total = [["run", "individuals", "time"]], dict[str, float](), set(), 0.0
    with scratch_folder(site) as scratch, _sites(cells, scratch) as places:
        for cell, place in places:
            config = cell.request.config
            untimed = replace(cell.request, config=config.model_copy(update={"time_limit": None}))
            with open_experiment(untimed, place) as experiment:
                schedule, key = Schedule(experiment, time.monotonic()), _initial_key(experiment)
                if (model := _initial_key(experiment, seed=0)) not in paces:
                    paces[model] = schedule.time_an_epoch()
            is_shared = key in shared and not config.time_limit
            seconds = paces[model] * (schedule.work - is_shared * schedule.initial_work)
            seconds = min(seconds, config.time_limit or seconds)
            finalists = len(finish_sizes(config)) * bool(
                config.finish.epochs and config.generations
            )
            count = (not is_shared) + config.generations * config.population + finalists
            rows.append([cell.name, f"{count:,}", clock(seconds)])
            shared.add(key)
            total += seconds
    workers = counted(place.machines.workers or 1, "worker")
    return (
        f"{markdown_table(rows)}\n\nTime: about {clock(total)} on {workers}, "
        "if children are as slow as the initial individual"
    )
