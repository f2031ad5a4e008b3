"""Adaptation from folders and files. All that can be checked is, before ESPnet is imported."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from espnet_dies.adapt.method import Method
from espnet_dies.adapt.recordings import read_recordings, wants_features
from espnet_dies.adapt.storage import read_adaptation, read_voices, speaker_file, write_adaptation
from espnet_dies.corpus.data_dir import DataSet, read_data_dir, write_table
from espnet_dies.corpus.scoring import error_rates
from espnet_dies.errors import UserError
from espnet_dies.search.exports import check_target, read_export
from espnet_dies.tables import markdown_text

HYPOTHESES = "hyp"


@dataclass(frozen=True)
class Outcome:
    """Each speaker's file and utterances, and the text of each utterance."""

    files: dict[str, Path]
    utterances: dict[str, list[str]]
    unadapted: list[str]  # Speakers with too little speech, whose files change nothing.
    references: dict[str, str]
    before: dict[str, str]
    after: dict[str, str]

    def cers(self, speaker: str | None = None) -> tuple[float, float] | None:
        """Before and after, for one speaker or all, over the utterances that have references."""
        keys = self.before if speaker is None else self.utterances[speaker]
        known = {key: self.references[key] for key in keys if key in self.references}
        if not any(known.values()):
            return None
        return error_rates(known, self.before).cer, error_rates(known, self.after).cer


def default_out(model: Path, data: Path, method: Method, supervised: bool) -> Path:
    """Only the same command writes to the same folder."""
    model, data = model.resolve(), data.resolve()
    mark = hashlib.sha256(repr((str(model), str(data), method, supervised)).encode()).hexdigest()
    return Path("exp/adapt", f"{data.name}-{mark[:6]}")


def adapt(
    model: Path, data: Path, out: Path, method: Method | None = None, supervised: bool = False
) -> Outcome:
    """Writes each speaker's adaptation to `out`, and the adapted hypotheses to `out/hyp`."""
    method = method or Method()
    read_export(model)
    recordings, references = read_recordings(data, wants_features(model))
    if supervised and not any(references.values()):
        raise UserError(f"{data / 'text'}: --supervised needs transcripts; add them, or drop it")
    if {"voices", "clusters"} & set(method.change):
        read_voices(model)
    if out.is_file():
        raise UserError(f"{out}: is a file; give --out a folder")
    out.mkdir(parents=True, exist_ok=True)
    from espnet_dies.adapt.adaptable import Adaptable
    from espnet_dies.adapt.speakers import adapt_speakers
    from espnet_dies.adapt.speech import hear

    adaptable, outcome = Adaptable(model), Outcome({}, {}, [], references, {}, {})
    speech = hear(adaptable, recordings, references if supervised else None)
    for result in adapt_speakers(adaptable, speech, method):
        name = result.speaker
        facts = {"speaker": name, "supervised": supervised, "method": method.model_dump()}
        outcome.files[name], outcome.utterances[name] = speaker_file(out, name), list(result.after)
        write_adaptation(outcome.files[name], model, result.adaptation, facts)
        outcome.unadapted.extend([] if result.adapted else [name])
        outcome.before.update(result.before)
        outcome.after.update(result.after)
    write_table(out / HYPOTHESES, outcome.after)
    return outcome


def _check_new_export(model: Path, out: Path) -> None:
    read_export(model)
    check_target(out)
    if out.exists() and out.samefile(model):
        raise UserError(f"{out}: is the model itself, which would be lost; choose another folder")


def fold(model: Path, file: Path, out: Path) -> None:
    _check_new_export(model, out)
    adaptation, facts = read_adaptation(file, model)
    if adaptation.knobs.cleans:
        raise UserError(
            f"{file}: removes echo or noise, which no weights can do; give it to "
            "'transcribe --adaptation', or adapt again with --method foldable"
        )
    from espnet_dies.adapt.folding import export_adapted

    export_adapted(model, adaptation, out, f"adapted to {markdown_text(facts['speaker'])}")


def _read_training_speakers(model: Path, folder: Path) -> DataSet:
    if len((train := read_data_dir(folder, wants_features(model))).speakers) < 2:
        raise UserError(f"{folder / 'utt2spk'}: must name two speakers or more; list 'id speaker'")
    return train


def learn_voices(model: Path, train: Path) -> None:
    read_export(model)
    data = _read_training_speakers(model, train)
    from espnet_dies.adapt import training_speakers

    training_speakers.learn_voices(model, data)


def train_adaptively(model: Path, train: Path, out: Path, epochs: int, seed: int) -> None:
    _check_new_export(model, out)
    data = _read_training_speakers(model, train)
    from espnet_dies.adapt import training_speakers

    training_speakers.train_adaptively(model, data, out, epochs, seed)
