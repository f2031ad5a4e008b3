"""The ways into a search: run it, prepare it, or describe it."""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from espnet_dies.corpus.feature_cache import cache_bytes
from espnet_dies.errors import counted
from espnet_dies.files import write_json
from espnet_dies.logs import logging_to
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.loop import Search
from espnet_dies.search.progress import Display, clock
from espnet_dies.search.request import Request
from espnet_dies.search.run_directory import RunDirectory
from espnet_dies.search.schedule import Schedule
from espnet_dies.search.setup import open_experiment
from espnet_dies.search.site import Site
from espnet_dies.tables import markdown_table

# Weights, two optimiser moments, the checkpoint being replaced, and the best epoch.
CHECKPOINT_COPIES = 7
TYPICAL_FRONT = 10

log = logging.getLogger(__name__)


def run_search(
    request: Request,
    site: Site,
    cache_only: bool = False,
    prepare: Callable[[Experiment], None] | None = None,
) -> RunDirectory:
    """Start or resume. `prepare` is called once everything is checked."""
    started = time.monotonic()
    with open_experiment(request, site) as experiment, logging_to(site.exp / "search.log"):
        run = experiment.run
        log.info("%s\n%s", experiment.train, experiment.valid)
        if experiment.config.subset:
            log.info("Until the finish, only a subset of %s", experiment.searched)
        if prepare:
            prepare(experiment)
        if not cache_only:
            with Display(experiment.config) as display:
                Search(experiment, Schedule(experiment, started), display).evolve()
            write_json(run.manifest_file, run.manifest() | {"finished": True})
    return run


def _describe(experiment: Experiment, exp: Path) -> str:
    config, genome = experiment.config, experiment.blueprint.genome
    rows = [["gene", "path", "start", "values"]]
    for name, gene in genome.genes.items():
        span = f"{gene.range[0]:g} to {gene.range[1]:g}, {gene.scale}" if gene.range else ""
        rows.append([name, ", ".join(gene.paths), str(gene.init), span or str(gene.choices)])
    size = experiment.size_of(genome.express(genome.box.start))
    frozen = experiment.run.frontend_params()
    seconds = Schedule(experiment, time.monotonic()).estimate()
    copies = experiment.workers * CHECKPOINT_COPIES + config.generations + TYPICAL_FRONT
    disk = 2 * cache_bytes(experiment.run.cache) + 4 * size * copies
    free = shutil.disk_usage(next(p for p in (exp, *exp.absolute().parents) if p.exists())).free
    return "\n".join(
        [
            markdown_table(rows),
            f"\nTraining: {experiment.searched}\nDev: {experiment.valid}",
            f"Initial individual: {size:,} parameters"
            + (f", and {frozen:,} in its frozen front end" if frozen else ""),
            f"Individuals: 1 + {config.generations} generations of {config.population}",
            f"Time: about {clock(min(seconds, config.time_limit or seconds))} "
            f"on {counted(experiment.workers, 'worker')}, "
            "if children are as slow as the initial individual",
            f"Disk: about {disk / 1e6:,.0f} MB, with {free / 1e6:,.0f} MB free",
        ]
    )


@contextmanager
def scratch_folder(site: Site) -> Iterator[Site]:
    """The site with a temporary run directory, which a cluster's nodes can see too."""
    shared = Path.cwd() if site.machines.cluster() else None
    with tempfile.TemporaryDirectory(prefix=".dry_run", dir=shared) as scratch:
        yield replace(site, exp=Path(scratch))


def dry_run(request: Request, site: Site) -> str:
    """Makes every check and times a few batches, in a scratch folder."""
    with scratch_folder(site) as scratch, open_experiment(request, scratch) as experiment:
        return _describe(experiment, site.exp)
