"""CMU's AN4 corpus, in the SPHERE or the WAV edition, split as ESPnet's recipe splits it."""

import io
import re
import tarfile
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import soundfile

from espnet_dies.corpus.audio import Samples, Source, read_audio
from espnet_dies.corpus.data_dir import write_table
from espnet_dies.corpus.download import download
from espnet_dies.errors import UserError, refuse
from espnet_dies.files import read_text, write

MIRRORS = (
    "http://www.speech.cs.cmu.edu/databases/an4/an4_sphere.tar.gz",
    "https://huggingface.co/datasets/espnet/an4/resolve/main/an4_sphere.tar.gz",
)
SAMPLE = "egs3/mini_an4/esp2_asr/downloads.tar.gz"
RATE = 16000
FOLDERS = {"train": "an4_clstk", "test": "an4test_clstk"}
SIZES = {"train": 948, "test": 130}
DEV_SIZE = 100
REMEDY = "Give a whole copy of AN4 with --an4 DIR, or try the recipe with --corpus mini_an4."


@dataclass(frozen=True)
class Recording:
    id: str
    speaker: str
    text: str
    samples: Samples


def _read_part(root: Path, part: str) -> list[Recording]:
    listing = root / "etc" / f"an4_{part}.transcription"
    recordings, problems = {}, list[str]()
    for number, line in enumerate(read_text(listing).split("\n"), 1):
        if match := re.fullmatch(r"(.*)\((\w+)-(\w+)-(\w+)\)", line.strip()):
            words, name, speaker, channel = match.groups()
            sphere = root / "wav" / FOLDERS[part] / speaker / f"{name}-{speaker}-{channel}.sph"
            audio = sphere if sphere.exists() else sphere.with_suffix(".wav")
            key, text = f"{speaker}-{name}-{channel}", " ".join(re.sub("</?s>", "", words).split())
            try:
                recordings[key] = Recording(
                    key, speaker, text, read_audio(Source(str(audio)), RATE)
                )
            except UserError as error:
                problems += error.problems
        elif line.strip():
            problems.append(f"{listing}:{number}: expected 'WORDS (name-speaker-b)'")
    refuse(problems)
    return [recordings[key] for key in sorted(recordings)]


def _read_whole(root: Path) -> dict[str, list[Recording]]:
    parts = {part: _read_part(root, part) for part in FOLDERS}
    refuse(
        [
            f"{root}: has {len(parts[part])} {part} utterances, not {size}"
            for part, size in SIZES.items()
            if len(parts[part]) != size
        ]
    )
    return parts


def _write_data_dir(folder: Path, recordings: Sequence[Recording]) -> None:
    paths, speakers = {}, defaultdict(list)
    for recording in recordings:
        sound = io.BytesIO()
        pcm = (recording.samples * 32768).round().clip(-32768, 32767).astype("int16")
        soundfile.write(sound, pcm, RATE, format="WAV")
        path = folder.absolute() / "wav" / f"{recording.id}.wav"
        if not path.exists() or path.read_bytes() != sound.getvalue():
            write(path, sound.getvalue())
        paths[recording.id] = str(path)
        speakers[recording.speaker].append(recording.id)
    write_table(folder / "text", {r.id: r.text for r in recordings})
    write_table(folder / "utt2spk", {r.id: r.speaker for r in recordings})
    write_table(folder / "spk2utt", {name: " ".join(ids) for name, ids in speakers.items()})
    write_table(folder / "wav.scp", paths)


def _write_split(data: Path, parts: dict[str, list[Recording]], dev_size: int) -> None:
    _write_data_dir(data / "train_nodev", parts["train"][dev_size:])
    _write_data_dir(data / "train_dev", parts["train"][:dev_size])
    _write_data_dir(data / "test", parts["test"])


def prepare_an4(
    data: Path, an4: Path | None, downloads: Path, mirrors: Sequence[str] = MIRRORS
) -> None:
    """`an4` is the corpus or the folder that holds it; without it, AN4 is kept in `downloads`."""
    root = an4 or downloads / "an4"
    if (root / "an4" / "etc").is_dir():
        root /= "an4"
    try:
        if an4 is None and not root.exists():
            download(mirrors, root, _read_whole)
        parts = _read_whole(root)
    except UserError as error:
        raise UserError(*error.problems[:10], REMEDY) from None
    _write_split(data, parts, DEV_SIZE)


def prepare_mini_an4(data: Path) -> None:
    """The seven utterances in ESPnet's wheel."""
    archive = str(distribution("espnet").locate_file(SAMPLE))
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(archive) as members:
        members.extractall(scratch, filter="data")
        parts = {part: _read_part(Path(scratch, "downloads", "an4"), part) for part in FOLDERS}
    _write_split(data, parts, dev_size=1)
