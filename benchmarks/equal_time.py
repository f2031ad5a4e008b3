"""python -m benchmarks.equal_time --data DIR --exp DIR [ARM ...] [--report CSV]

The default search, its ablations and its rivals, each on one core for the same time. Start
the command once for each idle core: it takes the runs that are neither finished nor under way.
"""

import argparse
import shutil
from collections.abc import Collection
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.fronts import individuals, tables
from benchmarks.rivals import RIVALS, run_rival
from espnet_dies.files import write, write_json
from espnet_dies.report.runs import read_runs
from espnet_dies.search.experiment import Experiment
from espnet_dies.search.request import read_request
from espnet_dies.search.run_directory import INITIAL, RunDirectory
from espnet_dies.search.site import Machines, Site
from espnet_dies.search.start import run_search
from espnet_dies.search.testing import decode_shortlist
from espnet_dies.study.run import link_individual
from espnet_dies.tables import csv_table, markdown_table

ARMS = {
    "default": [],
    "taught-finish": ["finish.values.teaching.mu=0.2"],
    "no-inheritance": ["inherit.weights=false"],
    # These three have a generation even where the default would leave it out.
    "with-children": ["min_epochs.child=1"],
    "no-teaching": ["min_epochs.child=1", "mode=cma"],
    "random": ["min_epochs.child=1", "strategy=random"],
    **{name: overrides for name, (_, overrides) in RIVALS.items()},
    "half-time": [],
}


def _is_finished(run: RunDirectory) -> bool:
    return run.manifest_file.exists() and run.manifest()["finished"]


def _borrow_initial(arms: Collection[str], experiment: Experiment) -> None:
    """It is the same in these arms, so one trains it and the rest are charged its time."""
    run = experiment.run
    for arm in arms:
        other = RunDirectory(run.path.with_name(f"{arm}-seed{experiment.config.seed}"))
        if initial := other.results().get(INITIAL):
            link_individual(other.folder(INITIAL), run.folder(INITIAL))
            write_json(run.path / "clock.json", {"seconds": initial.outcome.seconds})
            return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arms", nargs="*", help=f"any of {', '.join(ARMS)}; all by default")
    parser.add_argument("--data", type=Path, required=True, help="AN4, as run.sh prepares it")
    parser.add_argument("--exp", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=15, help="for each run")
    parser.add_argument("--report", type=Path, help="decode the test set, and write this CSV file")
    options = parser.parse_args()
    if unknown := set(options.arms) - set(ARMS):
        parser.error(f"unknown arm {unknown.pop()}")
    folders: dict[str, list[Path]] = {}
    for seed, arm in product(options.seeds, options.arms or ARMS):
        run = RunDirectory(options.exp / f"{arm}-seed{seed}")
        folders.setdefault(arm, []).append(run.path)
        if not (_is_finished(run) or run.is_running()):
            shutil.rmtree(run.path, ignore_errors=True)  # A resumed run would start up twice.
            limit = f"time_limit={options.minutes * (30 if arm == 'half-time' else 60):g}s"
            request = read_request("search", [limit, *ARMS[arm], f"seed={seed}"])
            sets = options.data / "train_nodev", options.data / "train_dev"
            site = Site(*sets, run.path, Machines(1))
            if arm in RIVALS:
                run_rival(arm, request, site, partial(_borrow_initial, RIVALS))
            else:  # A search may cut its initial individual short, and more so in half the time.
                alike = [] if arm == "half-time" else sorted(ARMS.keys() - {*RIVALS, "half-time"})
                run_search(request, site, prepare=partial(_borrow_initial, alike))
    if options.report:
        groups = {arm: read_runs(paths) for arm, paths in folders.items()}
        for ended in (run for runs in groups.values() for run in runs if run.chosen):
            decode_shortlist(ended.directory, [options.data / "test"], Machines())
        write(options.report, csv_table(individuals(groups)))
        print("\n\n".join(map(markdown_table, tables(groups))))


if __name__ == "__main__":
    main()
