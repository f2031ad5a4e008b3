"""The subcommands of the phoneme classifier."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from espnet_dies.cli.app import Overrides, Workers, app
from espnet_dies.cli.commands import Corpus
from espnet_dies.errors import UserError

phonemes = Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(phonemes, name="phonemes", help="Train a phoneme classifier by evolution.")

CONFIG = "A config, or a preset: compare, paper, tuning or mini."
Methods = Annotated[
    list[str] | None, Option("--method", help="Only this of the config's methods; may be repeated.")
]


@phonemes.command()
def run(
    stage: Annotated[int, Option(min=0, help="The first stage.")] = 1,
    stop_stage: Annotated[
        int, Option("--stop_stage", "--stop-stage", min=0, help="The last stage.")
    ] = 13,
    corpus: Annotated[Corpus | None, Option(help="[default: an4]")] = None,
    an4: Annotated[
        Path | None, Option(envvar="AN4", help="A copy of AN4, or it is fetched.")
    ] = None,
    timit: Annotated[Path | None, Option(help="Use this copy of TIMIT instead.")] = None,
    config: Annotated[str | None, Option(help=f"{CONFIG} [default: compare]")] = None,
    mlp_args: Annotated[
        str, Option("--mlp_args", "--mlp-args", help='Overrides, such as "seeds=[0] hidden=20".')
    ] = "",
    only: Methods = None,
    tag: Annotated[str | None, Option(help="Names the run [default: the config's name].")] = None,
    nj: Workers = None,
) -> None:
    """Run the recipe egs2/an4/mlp1 here.

    Stages 1-5 make phone segments, 11 trains and scores on dev, and 12-13 score on the test set.
    Whatever an earlier stage has left undone is done first.
    """
    from espnet_dies.phonemes.config import read_config
    from espnet_dies.phonemes.recipe import Recipe
    from espnet_dies.search.request import split_overrides

    if timit and corpus:
        raise UserError("--timit and --corpus each name the corpus; give one")
    config = config or ("mini" if corpus == Corpus.mini_an4 else "compare")
    comparison = read_config(config, split_overrides(mlp_args), only or ())
    an4 = None if an4 == Path("downloads") else an4  # As in ESPnet's db.sh.
    recipe = Recipe("timit" if timit else corpus or Corpus.an4, timit or an4, nj)
    recipe.run(comparison, tag or Path(config).stem, stage, stop_stage)


@phonemes.command()
def train(
    config: Annotated[str, Argument(help=CONFIG)],
    train: Annotated[Path, Option(help="A data directory of labelled phone segments.")],
    valid: Annotated[Path, Option(help="Another, on which the best classifier is chosen.")],
    exp: Annotated[Path, Option(help="The run directory. Finished runs there are kept.")],
    overrides: Overrides = None,
    test: Annotated[Path | None, Option(help="A third, which is only scored.")] = None,
    only: Methods = None,
    nj: Workers = None,
) -> None:
    """Train and compare classifiers on your own segments."""
    from espnet_dies.phonemes.comparison import compare
    from espnet_dies.phonemes.config import read_config

    table = compare(read_config(config, overrides or (), only or ()), train, valid, test, exp, nj)
    print(f"\n{table}\n\nResults: {exp / 'RESULTS.md'}")


@phonemes.command()
def classify(
    model: Annotated[Path, Argument(help="A classifier.json, or its folder.")],
    audio: Annotated[list[str] | None, Argument(help="Files of one phone each.")] = None,
    data: Annotated[Path | None, Option(help="Or a data directory; text is optional.")] = None,
) -> None:
    """Print each segment's name, a tab and its phoneme; then the rates, if there are labels."""
    from espnet_dies.corpus.audio import Source
    from espnet_dies.phonemes.classifier import load_classifier
    from espnet_dies.phonemes.scoring import summarise
    from espnet_dies.phonemes.segments import read_frames, read_segments

    if bool(audio) == bool(data):
        raise UserError("give either audio files or --data DIR")
    classifier, labels = load_classifier(model), {}
    sources = {path: Source(path) for path in audio or ()}
    if data:
        segments = read_segments(data, needs_labels=False)
        sources, labels = segments.sources, segments.labels
    answers = dict(zip(sources, classifier.classify(read_frames(sources)), strict=True))
    print("\n".join(f"{key}\t{phoneme}" for key, phoneme in answers.items()), flush=True)
    if labels:
        print(summarise(labels, answers, classifier.phonemes), file=sys.stderr)
