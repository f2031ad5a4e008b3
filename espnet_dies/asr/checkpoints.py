"""Files of weights: ours, and those in an ESPnet experiment folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from espnet_dies.errors import UserError
from espnet_dies.files import atomic
from espnet_dies.search.job import CONFIG


def save(path: Path, state: object) -> None:
    with atomic(path) as stream:
        try:
            torch.save(state, stream)
        except RuntimeError as error:  # Torch's clean-up hides a full disk behind one of these.
            raise error.__context__ or error from None


def load(path: Path) -> Any:
    return torch.load(path, map_location="cpu", weights_only=True)


def locate(path: Path, preferred: Sequence[str], remedy: str) -> tuple[Path, Path] | None:
    """The config and weights, if `path` is an experiment folder or a .pth file in one."""
    if path.is_dir():
        found = [file for pattern in preferred for file in sorted(path.glob(pattern))]
        if not found:
            raise UserError(f"{path}: holds none of {', '.join(preferred)}; {remedy}")
        return path / CONFIG, found[0]
    return (path.parent / CONFIG, path) if path.suffix == ".pth" else None
