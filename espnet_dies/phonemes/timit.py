"""A user's copy of TIMIT, with its own phone labels: either letter case, SPHERE or WAV."""

import re
from collections.abc import Iterator
from pathlib import Path

from espnet_dies.errors import UserError, refuse
from espnet_dies.files import read_text
from espnet_dies.phonemes.segments import Phone, Recording, write_segments

LABEL_RATE = 16000  # A .PHN file counts the original's samples, even if the audio was resampled.
# Some copies keep the SPHERE file as SA1.WAV, beside a converted SA1.WAV.wav.
AUDIO = (".wav", ".sph", ".wav.wav")
DEV_EVERY = 10
ORIGIN = "TIMIT's own, distributed by the Linguistic Data Consortium"
REMEDY = "give --timit the folder that holds TRAIN and TEST"


def _entries(folder: Path) -> dict[str, Path]:
    """By lower-case name, without hidden files such as macOS's ._SA1.PHN."""
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return {path.name.lower(): path for path in paths if not path.name.startswith(".")}


def _find_root(folder: Path) -> Path:
    """Archives unpack to timit/TIMIT, data/lisa/data/timit/raw/TIMIT and the like."""
    level = [folder]
    for _ in range(8):
        if roots := [path for path in level if {"train", "test"} <= _entries(path).keys()]:
            if len({root.resolve() for root in roots}) > 1:
                raise UserError(f"{roots[0]} and {roots[1]} may both be TIMIT; {REMEDY}")
            return roots[0]
        level = [entry for path in level for entry in _entries(path).values() if entry.is_dir()]
        if len(level) > 1000:
            break
    raise UserError(f"{folder}: no TIMIT there; {REMEDY}")


def _read_phones(path: Path) -> list[Phone]:
    phones = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        match = re.fullmatch(r"(\d+)\s+(\d+)\s+(\S+)", line.strip())
        if match and int(match[1]) <= int(match[2]):
            start, end = int(match[1]) / LABEL_RATE, int(match[2]) / LABEL_RATE
            phones += [Phone(match[3].lower(), start, end)] if start < end else []
        elif line.strip():
            raise UserError(f"{path}:{number}: expected 'start end phone', in samples")
    if not phones:
        raise UserError(f"{path}: is empty; copy it again")
    return phones


def _read_speaker(folder: Path, problems: list[str]) -> Iterator[Recording]:
    files, speaker = _entries(folder), folder.name.lower()
    for stem in sorted({n.partition(".")[0] for n in files if n.endswith((".phn", *AUDIO))}):
        audio = next((files[stem + end] for end in AUDIO if stem + end in files), None)
        try:
            if audio is None or f"{stem}.phn" not in files:
                raise UserError(f"{folder}: {stem} needs both a .PHN and a .WAV; copy it again")
            phones = _read_phones(files[f"{stem}.phn"])
            yield Recording(f"{speaker}-{stem}", str(audio.absolute()), speaker, phones)
        except UserError as error:
            problems += error.problems


def _read_part(part: Path) -> list[Recording]:
    problems: list[str] = []
    recordings = [
        recording
        for region in _entries(part).values()
        for speaker in _entries(region).values()
        for recording in _read_speaker(speaker, problems)
    ]
    refuse(problems)
    if not recordings:
        raise UserError(f"{part}: has no files such as DR1/FCJF0/SA1.PHN; {REMEDY}")
    return recordings


def prepare_timit(timit: Path, data: Path) -> None:
    """TIMIT has no dev set, so every tenth training speaker is held out."""
    parts = _entries(_find_root(timit))
    train, test = _read_part(parts["train"]), _read_part(parts["test"])
    if len(speakers := sorted({recording.speaker for recording in train})) < 2:
        raise UserError(f"{parts['train']}: has one speaker, and the dev set needs another")
    held = set(speakers[::DEV_EVERY])
    write_segments(data / "train_nodev", [r for r in train if r.speaker not in held], ORIGIN)
    write_segments(data / "train_dev", [r for r in train if r.speaker in held], ORIGIN)
    write_segments(data / "test", test, ORIGIN)
