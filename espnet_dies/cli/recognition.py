"""The subcommands that use an exported model."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from espnet_dies.cli.app import Exported, Overrides, app
from espnet_dies.errors import UserError, examples

Speakers = Annotated[Path, Option(help="The model's training set, with utt2spk.")]
NewExport = Annotated[Path, Argument(help="Receives the new export.")]


@app.command()
def score(
    model: Exported,
    data: Annotated[Path, Option(help="A data directory with transcripts.")],
    adaptation: Annotated[
        Path | None, Option(help="A file from 'adapt', or its folder for each speaker's own.")
    ] = None,
) -> None:
    """Print each hypothesis, then the WER and CER."""
    from espnet_dies.adapt.recordings import speaker_of, wants_features
    from espnet_dies.corpus.data_dir import read_data_dir
    from espnet_dies.corpus.scoring import error_rates
    from espnet_dies.search.exports import read_export

    read_export(model)
    utterances = read_data_dir(data, wants_features(model))
    if adaptation:
        from espnet_dies.adapt.storage import read_adaptations

        for _ in read_adaptations(adaptation, model, set(map(speaker_of, utterances.utterances))):
            pass  # Any fault shows before ESPnet's slow import.
    from espnet_dies.asr.recogniser import Recogniser

    hypotheses = Recogniser(model).recognise(utterances, adaptation)
    for key, text in hypotheses.items():
        print(key, text)
    rates = error_rates(utterances.texts, hypotheses)
    print(f"WER {rates.wer:.2f}\nCER {rates.cer:.2f}")


@app.command()
def transcribe(
    model: Exported,
    audio: list[str],
    adaptation: Annotated[Path | None, Option(help="A speaker's file from 'adapt'.")] = None,
    confidence: Annotated[
        bool, Option("--confidence", help="Add a tab and each word's confidence, from 0 to 1.")
    ] = False,
) -> None:
    """Print each file's path, a tab and its text. Exits with 1 if a file could not be read."""
    from espnet_dies.search.exports import read_export

    read_export(model)
    if adaptation:
        from espnet_dies.adapt.storage import read_adaptation

        read_adaptation(adaptation, model)
    from espnet_dies.asr.recogniser import Recogniser

    recogniser, failed = Recogniser(model, adaptation), False
    results = (recogniser.words_in_files if confidence else recogniser.transcribe_files)(audio)
    for path, result in zip(audio, results, strict=True):
        if isinstance(result, UserError):
            print(f"error: {result}", file=sys.stderr)
            failed = True
        elif isinstance(result, str):
            print(f"{path}\t{result}", flush=True)
        else:
            text = " ".join(word.text for word in result)
            confidences = " ".join(f"{word.confidence:.3f}" for word in result)
            print(f"{path}\t{text}\t{confidences}", flush=True)
    raise typer.Exit(int(failed))


@app.command()
def adapt(
    model: Exported,
    data: Annotated[Path, Option(help="A data directory. It needs no transcripts.")],
    settings: Overrides = None,
    method: Annotated[
        str, Option(help="Such as foldable, vtln, cmllr, mllr, map or cv; see docs/adaptation.md.")
    ] = "default",
    supervised: Annotated[
        bool, Option("--supervised", help="Learn from transcripts; score by cross-validation.")
    ] = False,
    out: Annotated[
        Path | None, Option(help="Receives SPEAKER.npz [default: a folder in exp/adapt].")
    ] = None,
) -> None:
    """Adapt to each speaker, and print the CER before and after."""
    from espnet_dies.adapt.method import read_method

    chosen = read_method(method, settings or ())
    from espnet_dies.adapt import commands
    from espnet_dies.tables import markdown_table

    out = out or commands.default_out(model, data, chosen, supervised)
    outcome = commands.adapt(model, data, out, chosen, supervised)
    table = [["speaker", "utterances", "CER before", "CER after", "file"]]
    for speaker, keys in outcome.utterances.items():
        rates = [f"{cer:.2f}" for cer in outcome.cers(speaker) or ()] or ["-", "-"]
        table.append([speaker, str(len(keys)), *rates, outcome.files[speaker].name])
    print(markdown_table(table))
    if outcome.unadapted:
        print(f"Too little speech to adapt to, so left unchanged: {examples(outcome.unadapted)}")
    print(f"Adaptations and hypotheses are in {out}")
    if overall := outcome.cers():
        print(f"Before adaptation, the CER was {overall[0]:.2f}\nCER {overall[1]:.2f}")


@app.command()
def fold(
    model: Exported,
    adaptation: Annotated[Path, Argument(help="A speaker's file from 'adapt'.")],
    out: NewExport,
) -> None:
    """Fold an adaptation into the weights, for stock ESPnet."""
    from espnet_dies.adapt import commands

    commands.fold(model, adaptation, out)
    print(f"Exported to {out}")


@app.command()
def voices(model: Exported, train: Speakers) -> None:
    """Learn the training speakers' eigenvoices, clusters and mean, for 'adapt' to use."""
    from espnet_dies.adapt import commands
    from espnet_dies.adapt.storage import VOICES

    commands.learn_voices(model, train)
    print(f"Wrote {model / VOICES}")


@app.command()
def sat(
    model: Exported,
    out: NewExport,
    train: Speakers,
    epochs: Annotated[int, Option(min=1, max=10000)] = 8,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Speaker-adaptive training: train a final model on, with each speaker's transform in front."""
    from espnet_dies.adapt import commands

    commands.train_adaptively(model, train, out, epochs, seed)
    print(f"Exported to {out}")
