"""The subcommands that run a search and deal with its results."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from espnet_dies.cli.app import (
    Cmd,
    DryRun,
    Exp,
    Exported,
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
from espnet_dies.errors import UserError


class Corpus(StrEnum):
    an4 = "an4"
    mini_an4 = "mini_an4"


@app.command()
def prepare(
    corpus: Corpus,
    data: Annotated[Path, Argument(help="Receives train_nodev, train_dev and test.")],
    an4: Annotated[Path | None, Option(envvar="AN4", help="A copy of AN4, SPHERE or WAV.")] = None,
    downloads: Annotated[Path, Option(help="Where AN4 is kept without --an4.")] = Path("downloads"),
) -> None:
    """Write Kaldi-style data directories."""
    from espnet_dies.corpus.an4 import prepare_an4, prepare_mini_an4

    if corpus == Corpus.an4:
        prepare_an4(data, an4, downloads)
    else:
        prepare_mini_an4(data)
    print(f"Wrote {data}/train_nodev, train_dev and test")


@app.command()
def init(
    asr_config: Annotated[str, Argument(help="An ESPnet training config.")],
    out: Annotated[Path | None, Option(help="A new file [default: standard output].")] = None,
) -> None:
    """Write a commented search config for a training config."""
    from espnet_dies.search.template import search_template

    text = search_template(asr_config, out)
    print(f"Wrote {out}" if out else text.rstrip())


@app.command()
def search(
    config: Annotated[str, Argument(help="A search config, or a preset such as search_paper.")],
    train: Train,
    valid: Valid,
    exp: Annotated[Path, Option(help="The run directory. An interrupted search there goes on.")],
    overrides: Overrides = None,
    words: Words = "",
    nj: Workers = None,
    ngpu: Gpus = 0,
    cmd: Cmd = "run.pl",
    scheduler: Scheduler = None,
    insecure: Insecure = False,
    check: Annotated[list[Path] | None, Option(help="A test set to check at the start.")] = None,
    dry_run: DryRun = False,
    cache_only: Annotated[bool, Option("--cache_only", help="Stop before training.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Leave out the closing table.")] = False,
) -> None:
    """Evolve models."""
    from espnet_dies.search import start
    from espnet_dies.search.request import split_overrides
    from espnet_dies.search.setup import check_request
    from espnet_dies.search.site import Machines, Site
    from espnet_dies.search.summary import summarise

    request = check_request(config, [*split_overrides(words), *(overrides or ())], train, valid)
    site = Site(train, valid, exp, Machines(nj, ngpu, cmd, scheduler, insecure), check or ())
    if dry_run:
        print(start.dry_run(request, site))
        return
    run = start.run_search(request, site, cache_only)
    if not (quiet or cache_only):
        print(f"\n{summarise(run)}")


@app.command()
def status(exp: Exp) -> None:
    """Show how far a search is, with its initial individual and Pareto front."""
    from espnet_dies.search.run_directory import RunDirectory
    from espnet_dies.search.summary import summarise

    print(summarise(RunDirectory(exp)))


@app.command()
def report(
    exps: Annotated[list[Path], Argument(metavar="EXP...", help="One run, or several to compare.")],
    out: Annotated[Path, Option(help="Receives index.html, figures/ and tables/.")],
    page_only: Annotated[
        bool, Option("--page_only", help="Leave out the PDF and PNG files.")
    ] = False,
) -> None:
    """Write an HTML report, figures and tables for a paper, and each run's RESULTS.md."""
    from espnet_dies.report.page import write_report

    print(f"Report: {write_report(exps, out, not page_only)}")


@app.command()
def decode(
    exp: Exp,
    data: Annotated[list[Path] | None, Option(help="A test set; may be repeated.")] = None,
    nj: Workers = None,
    cmd: Cmd = "run.pl",
    scheduler: Scheduler = None,
    insecure: Insecure = False,
) -> None:
    """Score the front on test sets, for 'status' to show, and export EXP/chosen."""
    from espnet_dies.search.run_directory import RunDirectory
    from espnet_dies.search.site import Machines
    from espnet_dies.search.testing import decode_shortlist

    decode_shortlist(RunDirectory(exp), data or (), Machines(nj, 0, cmd, scheduler, insecure))


@app.command()
def export(
    exp: Exp,
    out: Annotated[Path, Argument(help="Receives config.yaml and model.pth.")],
    max_params: Annotated[
        str | None, Option("--max_params", help="Such as 300k [default: the search's budget].")
    ] = None,
    max_degradation: Annotated[
        float,
        Option("--max_degradation", min=0, help="Dev CER points to give up for a smaller model."),
    ] = 0,
    name: Annotated[str | None, Option("--id", help="This individual instead.")] = None,
) -> None:
    """Write the chosen model for stock ESPnet."""
    from espnet_dies.search import exports
    from espnet_dies.search.config import parse_count
    from espnet_dies.search.progress import describe
    from espnet_dies.search.run_directory import RunDirectory

    run, budget = RunDirectory(exp), parse_count(max_params)
    if name and (max_params or max_degradation):
        raise UserError("--id names a model outright; drop --max_params and --max_degradation")
    if budget is not None and not (str(budget).isdecimal() and int(budget)):
        raise UserError(f"--max_params {max_params}: write a count, such as 300000 or 300k")
    limit = int(budget) if budget else None
    result = exports.find_result(run, name) if name else run.choose(limit, max_degradation)
    exports.export(run, result, out)
    print(f"{out}: {describe(result)}")


@app.command()
def pack(model: Exported, archive: Annotated[Path, Argument(help="The .zip to write.")]) -> None:
    """Pack an export in ESPnet's format. Nothing is uploaded."""
    from espnet_dies.search.exports import read_export

    read_export(model)
    if archive.suffix != ".zip":
        raise UserError(f"{archive}: ESPnet knows a packed model by its name; end it in .zip")
    from espnet_dies.asr.packing import pack_model

    pack_model(model, archive)
    print(f"Packed model: {archive}")


@app.command()
def retrain(
    exp: Exp,
    name: Annotated[str, Argument(metavar="ID", help="An id from results.csv.")],
    out: Annotated[Path | None, Option(help="The export [default: EXP/retrain/ID].")] = None,
    seed: Annotated[int | None, Option(min=0, help="[default: the search's]")] = None,
    from_scratch: Annotated[
        bool, Option("--from_scratch", help="No parent or teacher, and the lineage's epochs.")
    ] = False,
    train: Annotated[Path | None, Option(help="Where the training set has moved.")] = None,
    valid: Annotated[Path | None, Option(help="Where the dev set has moved.")] = None,
    ngpu: Gpus = 0,
) -> None:
    """Train an individual again, ancestor by ancestor, and export it."""
    from espnet_dies.search.retrain import retrain

    out = out or exp / "retrain" / name
    outcome = retrain(exp, name, out, seed, from_scratch, train, valid, ngpu)
    print(f"Exported to {out}\nCER {outcome.dev_cer:.2f}")


@app.command("install-recipe")
def install_recipe(espnet_root: Path) -> None:
    """Add egs2/an4/dies1 to an ESPnet checkout."""
    from espnet_dies.recipe.install import install_recipe

    folder, kept = install_recipe(espnet_root)
    for path in kept:
        print(f"Kept {path}, which differs from this version's; delete it to get the new one")
    print(f"Run ./run.sh --stage 10 in {folder}")
