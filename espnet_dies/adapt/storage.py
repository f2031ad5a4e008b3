"""Adaptations and voices as NumPy archives, each tied to the model that it was made for."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from espnet_dies.adapt.adaptation import Adaptation, Knobs
from espnet_dies.errors import UserError
from espnet_dies.files import Tree, digest, write
from espnet_dies.search.job import WEIGHTS

FORMAT = 1
FACTS, KNOBS = "facts", "knobs"
VOICES = "voices.npz"
LONGEST_NAME = 48  # Characters of up to four bytes, well within a file name's 255.


def _model_digest(model: Path) -> str:
    return digest(model / WEIGHTS, 64)


def _write(path: Path, kind: str, model: Path, arrays: Mapping[str, Tensor], facts: Tree) -> None:
    facts = {"format": FORMAT, "kind": kind, "model": _model_digest(model)} | facts
    content: dict[str, Any] = {key: tensor.numpy() for key, tensor in arrays.items()}
    np.savez_compressed(buffer := io.BytesIO(), **content, facts=json.dumps(facts))
    write(path, buffer.getvalue())


def _read(path: Path, kind: str, model: Path, command: str) -> tuple[dict[str, Tensor], Tree]:
    remedy = f"make it with 'espnet-dies {command}'"
    try:
        with np.lib.npyio.NpzFile(path.open("rb"), own_fid=True) as archive:
            facts = dict(json.loads(str(archive[FACTS])))
            arrays = {key: torch.tensor(archive[key]) for key in archive if key != FACTS}
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; {remedy}") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError):
        raise UserError(f"{path}: is damaged, or holds no {kind}; {remedy}") from None
    if facts.get("format") != FORMAT:
        raise UserError(f"{path}: has format {facts.get('format')}; upgrade espnet-dies")
    if facts.get("kind") != kind:
        raise UserError(f"{path}: holds no {kind}; {remedy}")
    if facts.get("model") != _model_digest(model):
        raise UserError(f"{path}: was made for another model than {model}; {remedy}")
    return arrays, facts


def speaker_file(folder: Path, speaker: str) -> Path:
    """A name that is not safe as it stands is made so, with a hash to keep it apart."""
    safe = re.sub(r"^-|[^\w-]", "_", speaker)[:LONGEST_NAME]
    suffix = "" if safe == speaker else "." + hashlib.sha256(speaker.encode()).hexdigest()[:8]
    return folder / f"{safe}{suffix}.npz"


def write_adaptation(path: Path, model: Path, adaptation: Adaptation, facts: Tree) -> None:
    knobs = {KNOBS: adaptation.knobs._asdict()}
    _write(path, "adaptation", model, adaptation.offsets, facts | knobs)


def read_adaptation(path: Path, model: Path) -> tuple[Adaptation, Tree]:
    if path.is_dir():
        raise UserError(f"{path}: is a folder; name one speaker's .npz file in it")
    offsets, facts = _read(path, "adaptation", model, f"adapt {model} --data DIR")
    return Adaptation(Knobs(**facts[KNOBS]), offsets), facts


def read_adaptations(
    path: Path, model: Path, speakers: Iterable[str]
) -> Iterator[tuple[str, Adaptation]]:
    """Each speaker's own from a folder, or one file for them all."""
    for name in sorted(speakers):
        yield name, read_adaptation(speaker_file(path, name) if path.is_dir() else path, model)[0]


def write_voices(model: Path, voices: Mapping[str, Tensor], speakers: int) -> None:
    _write(model / VOICES, "voices", model, voices, {"speakers": speakers})


def read_voices(model: Path) -> dict[str, Tensor]:
    return _read(model / VOICES, "voices", model, f"voices {model} --train DIR")[0]
