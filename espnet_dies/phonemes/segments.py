"""Data directories in which each utterance is one phone, and its `text` is the phoneme."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from espnet_dies.corpus.audio import OVERSHOOT, Source
from espnet_dies.corpus.data_dir import read_listing, write_table
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError, refuse
from espnet_dies.files import read_text, write
from espnet_dies.phonemes import mfcc
from espnet_dies.phonemes.inventory import CLASS_OF

ORIGIN = "origin"  # A sentence on where the labels came from, which the report repeats.


@dataclass(frozen=True)
class Phone:
    label: str
    start: float
    end: float


@dataclass(frozen=True)
class Recording:
    id: str
    audio: str
    speaker: str
    phones: Sequence[Phone]


@dataclass(frozen=True)
class Segments:
    folder: Path
    sources: dict[str, Source]
    labels: dict[str, str]  # Empty without a `text` file.
    origin: str

    def only(self, phonemes: Sequence[str]) -> "Segments":
        labels = {key: label for key, label in self.labels.items() if label in phonemes}
        return replace(self, sources={key: self.sources[key] for key in labels}, labels=labels)


def write_segments(folder: Path, recordings: Sequence[Recording], origin: str) -> None:
    """Keeps the phones of the inventory. `wav.scp` comes last, so it marks a whole folder."""
    (folder / "wav.scp").unlink(missing_ok=True)
    found = {
        f"{recording.id}-{number:03}": (recording, phone)
        for recording in recordings
        for number, phone in enumerate(recording.phones)
        if phone.label in CLASS_OF
    }
    write(folder / ORIGIN, f"{origin}\n")
    write_table(folder / "text", {key: phone.label for key, (_, phone) in found.items()})
    write_table(folder / "utt2spk", {key: r.speaker for key, (r, _) in found.items()})
    spans = {key: f"{r.id} {p.start:.4f} {p.end:.4f}" for key, (r, p) in found.items()}
    write_table(folder / "segments", spans)
    write_table(folder / "wav.scp", {r.id: r.audio for r, _ in found.values()})


def read_segments(folder: Path, needs_labels: bool = True) -> Segments:
    problems, text = list[str](), folder / "text"
    labelled = needs_labels or text.exists()
    _, sources, texts, _ = read_listing(folder, problems, transcribed=labelled)
    texts = texts if labelled else {}
    refuse(problems)
    refuse(
        [
            f"{text}: {key}: '{label:.40}' is not one phoneme; give each segment a single label"
            for key, label in texts.items()
            if len(label.split()) != 1
        ]
    )
    # Aligners that use CMUdict write AH0 or AH1, with the stress.
    labels = {key: re.sub("[012]$", "", texts[key].lower()) for key in sorted(texts)}
    origin = read_text(folder / ORIGIN).strip() if (folder / ORIGIN).exists() else ""
    return Segments(folder, dict(sorted(sources.items())), labels, origin)


def read_frames(sources: Mapping[str, Source]) -> list[Matrix]:
    """Each segment's MFCCs, in order. A recording is read once, however many segments it has."""
    by_recording, frames, problems = defaultdict(list), {}, list[str]()
    for key, source in sources.items():
        by_recording[replace(source, start=0, end=None)].append(key)
    for recording, keys in by_recording.items():
        try:
            whole = mfcc.read_mfcc(recording)
        except UserError as error:
            problems += error.problems
            continue
        seconds = len(whole) * mfcc.SHIFT + mfcc.WINDOW
        for key in keys:
            start, end = sources[key].start, sources[key].end
            if start > seconds or (end or 0) > seconds + OVERSHOOT:
                problems.append(
                    f"{recording.place}: ends at {seconds:.1f} s, before segment {key} does; "
                    "give its times in seconds"
                )
            frames[key] = mfcc.between(whole, start, end).copy()
    refuse(problems)
    return [frames[key] for key in sources]
