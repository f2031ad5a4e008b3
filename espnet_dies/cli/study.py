"""The subcommand that runs a grid of searches."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from espnet_dies.cli.app import (
    Cmd,
    DryRun,
    Gpus,
    Insecure,
    Overrides,
    Scheduler,
    Train,
    Valid,
    Words,
    Workers,
    app,
)


@app.command()
def study(
    config: Annotated[str, Argument(help="A study config, or a preset such as study_paper.")],
    train: Train,
    valid: Valid,
    exp: Annotated[Path, Option(help="The study's folder. An interrupted study there goes on.")],
    overrides: Overrides = None,
    words: Words = "",
    test: Annotated[list[Path] | None, Option(help="A set to decode at the end.")] = None,
    nj: Workers = None,
    ngpu: Gpus = 0,
    cmd: Cmd = "run.pl",
    scheduler: Scheduler = None,
    insecure: Insecure = False,
    dry_run: DryRun = False,
) -> None:
    """Run a grid of searches, and compare them."""
    from espnet_dies.search.request import split_overrides
    from espnet_dies.search.site import Machines, Site
    from espnet_dies.study.plan import read_study
    from espnet_dies.study.run import estimate_study, run_study

    cells = read_study(config, [*split_overrides(words), *(overrides or ())], train, valid)
    site = Site(train, valid, exp, Machines(nj, ngpu, cmd, scheduler, insecure), test or ())
    if dry_run:
        print(estimate_study(cells, site))
        return
    runs = run_study(cells, site)
    from espnet_dies.report.page import write_report

    print(f"Report: {write_report([run.path for run in runs], exp / 'report')}")
