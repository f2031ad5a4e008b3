"""Kaldi-style data directories: `wav.scp` or `feats.scp`, `text`, `segments` and `utt2spk`."""

import hashlib
import math
import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from espnet_dies.corpus.archives import FRAME_SECONDS, read_features
from espnet_dies.corpus.audio import MAX_UTTERANCE_SECONDS, Source, read_audio, sharing_pipes
from espnet_dies.errors import UserError, counted, examples, refuse
from espnet_dies.files import read_text, user_path, write

CHECK_RATE = 16000
FEATURES = "feats.scp"


@dataclass(frozen=True)
class Utterance:
    id: str
    source: Source
    text: str
    speaker: str | None
    seconds: float
    digest: str  # Of the samples, so it does not depend on where or how they are stored.


@dataclass(frozen=True)
class DataSet:
    """A data directory whose every file has been read and found sound."""

    folder: Path
    utterances: tuple[Utterance, ...]
    width: int | None = None  # Of the features, if it holds those in place of audio.

    def subset(self, count: int) -> "DataSet":
        """Drawn by the ids alone, so it is the same for every seed and holds any smaller one."""
        drawn = sorted(self.texts, key=lambda key: hashlib.sha256(key.encode()).digest())
        kept = set(drawn[:count])
        return replace(self, utterances=tuple(u for u in self.utterances if u.id in kept))

    @property
    def fingerprint(self) -> str:
        rows = "\n".join(f"{u.id} {u.digest} {u.text}" for u in self.utterances)
        return hashlib.sha256(rows.encode()).hexdigest()[:16]

    @property
    def speakers(self) -> set[str]:
        return {u.speaker for u in self.utterances if u.speaker}

    @property
    def texts(self) -> dict[str, str]:
        return {u.id: u.text for u in self.utterances}

    def __str__(self) -> str:
        minutes = sum(u.seconds for u in self.utterances) / 60
        speakers = f", {counted(len(self.speakers), 'speaker')}" if self.speakers else ""
        utterances = counted(len(self.utterances), "utterance")
        return f"{self.folder}: {utterances}, {minutes:.1f} minutes{speakers}"


def write_table(path: Path, rows: Mapping[str, str]) -> None:
    write(path, "".join(f"{key} {rows[key]}\n" for key in sorted(rows)))


def read_table(path: Path, problems: list[str], needs: str | None = None) -> dict[str, str]:
    """Lines of `id value`. `needs` names the value, unless it may be empty."""
    rows: dict[str, str] = {}
    try:
        lines = read_text(path).split("\n")
    except UserError as error:
        problems += error.problems
        return rows
    for number, line in enumerate(lines, 1):
        # Joining files with `cat` leaves their byte-order marks at the starts of lines.
        if fields := line.lstrip("\ufeff").strip().split(maxsplit=1):
            key, value = unicodedata.normalize("NFC", fields[0]), "".join(fields[1:])
            if key in rows:
                problems.append(f"{path}:{number}: '{key}' is listed twice; keep one line")
            elif needs and not value:
                problems.append(f"{path}:{number}: '{key}' has no {needs}; add it after a space")
            rows[key] = value
    if not rows:
        problems.append(f"{path}: is empty; list one utterance a line")
    return rows


def _source(entry: str) -> Source:
    if entry.endswith("|"):
        return Source(entry[:-1].strip(), is_command=True)
    if len(entry) > 1 and entry[0] == entry[-1] and entry[0] in "'\"":
        entry = entry[1:-1]
    return Source(str(user_path(entry).absolute()))


def _segments(path: Path, recordings: dict[str, Source], problems: list[str]) -> dict[str, Source]:
    sources = {}
    for key, value in read_table(path, problems).items():
        try:
            recording, *times = value.split()
            start, end = map(float, times)
            if not (0 <= start < end < math.inf or (0 <= start < math.inf and end == -1)):
                raise ValueError
            sources[key] = replace(recordings[recording], start=start, end=None if end < 0 else end)
        except ValueError:
            problems.append(f"{path}: {key}: '{value}' is not 'recording start end' in seconds")
        except KeyError as error:
            problems.append(f"{path}: {key}: recording {error} is not in wav.scp; add it")
    return sources


def _mismatches(tables: Mapping[Path, Mapping[str, object]]) -> list[str]:
    (listing, listed), *others = tables.items()
    problems = []
    for path, rows in others:
        for has, lacks, missing in (
            (listing, path, listed.keys() - rows.keys()),
            (path, listing, rows.keys() - listed.keys()),
        ):
            if missing and rows and listed:
                problems.append(
                    f"{lacks}: lacks {len(missing)} of the ids in {has.name} "
                    f"({examples(sorted(missing))}); add them, or remove them there"
                )
    return problems


def read_listing(
    folder: Path, problems: list[str], features: bool = False, transcribed: bool = True
) -> tuple[Path, dict[str, Source], dict[str, str], dict[str, str]]:
    """The file that lists the utterances, and their sources, texts and speakers."""
    listing = folder / "wav.scp"
    if features or (not listing.exists() and (folder / FEATURES).exists()):
        listing = folder / FEATURES
    if not folder.is_dir():
        problems.append(f"{folder}: no such folder; give a data directory with wav.scp and text")
        return listing, {}, {}, {}
    if listing.name == FEATURES:
        sources = {k: Source(v) for k, v in read_table(listing, problems, "archive entry").items()}
    else:
        sources = {k: _source(v) for k, v in read_table(listing, problems, "audio file").items()}
    if listing.name != FEATURES and (folder / "segments").exists():
        listing = folder / "segments"
        sources = _segments(listing, sources, problems)
    has_text = transcribed or ((folder / "text").exists() and (folder / "text").stat().st_size)
    texts, speakers = read_table(folder / "text", problems) if has_text else {}, {}
    if not transcribed:
        texts = dict.fromkeys(sources, "") | texts
    if (folder / "utt2spk").exists():
        speakers = read_table(folder / "utt2spk", problems, "speaker")
    if transcribed and texts and not any(texts.values()):
        problems.append(f"{folder / 'text'}: has ids but no words; write 'id transcript'")
    problems += _mismatches(
        {listing: sources, folder / "text": texts, folder / "utt2spk": speakers}
    )
    return listing, sources, texts, speakers


def _measure(source: Source, is_features: bool) -> tuple[float, str, int | None]:
    """Seconds, digest and feature width."""
    if not is_features:
        samples = read_audio(source, CHECK_RATE)
        return len(samples) / CHECK_RATE, hashlib.sha256(samples.data).hexdigest(), None
    matrix = read_features(source.place)
    if (seconds := len(matrix) * FRAME_SECONDS) > MAX_UTTERANCE_SECONDS:
        most = round(MAX_UTTERANCE_SECONDS / FRAME_SECONDS)
        raise UserError(f"{source.place}: an utterance may have {most:,} frames; divide it")
    return seconds, hashlib.sha256(matrix.tobytes()).hexdigest(), matrix.shape[1]


def read_data_dir(folder: Path, features: bool = False, transcribed: bool = True) -> DataSet:
    """Reads all the audio too, and reports every problem at once.

    `feats.scp` is read in place of `wav.scp` if `features` are wanted, or if there is no other.
    Unless it must be `transcribed`, an utterance that `text` lacks has an empty one.
    """
    problems: list[str] = []
    listing, sources, texts, speakers = read_listing(folder, problems, features, transcribed)
    recordings, utterances, faults = defaultdict(list), {}, dict[str, UserError]()
    widths: dict[str, int | None] = {}
    for key, source in sources.items():
        recordings[source.place].append(key)

    def listen(keys: list[str]) -> None:
        try:
            for key, source in zip(
                keys, sharing_pipes(map(sources.__getitem__, keys)), strict=True
            ):
                try:
                    seconds, digest, widths[key] = _measure(source, listing.name == FEATURES)
                except UserError as error:
                    faults[key] = error
                    continue
                text = " ".join(unicodedata.normalize("NFC", texts.get(key, "")).split())
                speaker = speakers.get(key)
                utterances[key] = Utterance(key, sources[key], text, speaker, seconds, digest)
        except UserError as error:  # The recording's command failed.
            faults[keys[0]] = error

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(listen, recordings.values()))
    problems += [f"{listing}: {key}: {faults[key]}" for key in sorted(faults)]
    if len(by_width := {widths[key]: key for key in sorted(widths)}) > 1:
        found = ", ".join(f"{key} has {width}" for width, key in by_width.items())
        problems.append(f"{listing}: the features differ in width ({found}); dump them again")
    refuse(problems)
    return DataSet(folder, tuple(utterances[key] for key in sorted(utterances)), *by_width)


def shared_utterances(first: DataSet, second: DataSet) -> list[str]:
    """The ids in `second` whose audio is also in `first`, under whatever name."""
    digests = {u.digest for u in first.utterances}
    return [u.id for u in second.utterances if u.digest in digests]
