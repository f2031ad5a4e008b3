"""What the subcommands share. Each imports what it needs when it runs, so `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Evolve small, accurate ESPnet speech recognisers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Exp = Annotated[Path, Argument(help="A search's run directory.")]
Exported = Annotated[Path, Argument(metavar="MODEL", help="A folder that 'export' wrote.")]
Workers = Annotated[int | None, Option(min=1, max=1024, help="Workers [default: one a core].")]
Gpus = Annotated[int, Option(min=0, help="GPUs, which the workers share.")]
Cmd = Annotated[str, Option(help="A recipe's $train_cmd, such as 'slurm.pl --mem 4G'.")]
Scheduler = Annotated[str | None, Option(help="The address of a Dask scheduler to work on.")]
Insecure = Annotated[bool, Option("--insecure", help="Allow a --scheduler without TLS.")]
Train = Annotated[Path, Option(help="The training set's data directory.")]
Valid = Annotated[Path, Option(help="The dev set's data directory.")]
Overrides = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...")]
Words = Annotated[str, Option("--overrides", help="More KEY=VALUE, in one string.")]
DryRun = Annotated[bool, Option("--dry_run", help="Check, and estimate the cost.")]
