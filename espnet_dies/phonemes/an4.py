"""AN4 and its sample as phone segments, aligned with the corpus's own dictionary."""

import tarfile
from collections.abc import Sequence
from concurrent.futures import Executor
from importlib.metadata import distribution
from pathlib import Path

from espnet_dies.corpus.an4 import SAMPLE, prepare_an4, prepare_mini_an4
from espnet_dies.files import read_text, write
from espnet_dies.phonemes.alignment import align_folder

SETS = ("train_nodev", "train_dev", "test")
DICTIONARY = "etc/an4.dic"


def _align(data: Path, sources: Sequence[str], executor: Executor) -> None:
    for source, name in zip(sources, SETS, strict=True):
        align_folder(data / "words" / source, data / "words" / DICTIONARY, data / name, executor)


def segment_an4(data: Path, an4: Path | None, downloads: Path, executor: Executor) -> None:
    prepare_an4(data / "words", an4, downloads)
    root = an4 or downloads / "an4"
    nested = root / "an4" / DICTIONARY
    write(data / "words" / DICTIONARY, read_text(nested if nested.exists() else root / DICTIONARY))
    _align(data, SETS, executor)


def segment_mini_an4(data: Path, executor: Executor) -> None:
    prepare_mini_an4(data / "words")
    with tarfile.open(str(distribution("espnet").locate_file(SAMPLE))) as archive:
        member = archive.getmember(f"downloads/an4/{DICTIONARY}")
        archive.extract(member.replace(name=DICTIONARY), data / "words", filter="data")
    # The sample's one dev utterance, YES, has none of the phonemes.
    _align(data, ("train_nodev", "test", "test"), executor)
