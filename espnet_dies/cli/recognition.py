"""The subcommands that use an exported model."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from espnet_dies.cli.app import Exported, app
from espnet_dies.errors import UserError


@app.command()
def score(
    model: Exported,
    data: Annotated[Path, Option(help="A data directory with transcripts.")],
) -> None:
    """Print each hypothesis, then the WER and CER."""
    from espnet_dies.corpus.data_dir import read_data_dir
    from espnet_dies.corpus.scoring import error_rates
    from espnet_dies.search.exports import read_export

    read_export(model)
    utterances = read_data_dir(data)
    from espnet_dies.asr.recogniser import Recogniser

    hypotheses = Recogniser(model).recognise(utterances)
    for key, text in hypotheses.items():
        print(key, text)
    rates = error_rates(utterances.texts, hypotheses)
    print(f"WER {rates.wer:.2f}\nCER {rates.cer:.2f}")


@app.command()
def transcribe(model: Exported, audio: list[str]) -> None:
    """Print each file's path, a tab and its text. Exits with 1 if a file could not be read."""
    from espnet_dies.search.exports import read_export

    read_export(model)
    from espnet_dies.asr.recogniser import Recogniser

    failed = False
    for path, result in zip(audio, Recogniser(model).transcribe_files(audio), strict=True):
        if isinstance(result, UserError):
            print(f"error: {result}", file=sys.stderr)
            failed = True
        else:
            print(f"{path}\t{result}", flush=True)
    raise typer.Exit(int(failed))
