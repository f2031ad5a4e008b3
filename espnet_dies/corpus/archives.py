"""Entries of Kaldi archives, such as `feats.1.ark:17`, which hold features or audio."""

import re
import warnings
from typing import Any

import numpy as np

from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError

FRAME_SECONDS = 0.01  # Kaldi's default. It serves only limits and estimates.
SHORTEST_FRAMES = 16  # Convolutional encoders need that many.


def is_entry(place: str) -> bool:
    return bool(re.search(r"\.ark:\d+$", place))


def read_entry(place: str) -> Any:
    import kaldiio

    try:
        with warnings.catch_warnings(action="ignore"):
            return kaldiio.load_mat(place)
    except OSError as error:
        raise UserError(f"{place}: {error.strerror or error}; check the path") from None
    except Exception:  # kaldiio meets a damaged archive with assertions and struct errors.
        raise UserError(f"{place}: no whole Kaldi object is there; dump the set again") from None


def read_features(place: str) -> Matrix:
    matrix = read_entry(place)
    if not (isinstance(matrix, np.ndarray) and matrix.ndim == 2 and matrix.size):
        raise UserError(f"{place}: is no matrix of features; list audio in wav.scp")
    if not np.isfinite(matrix).all():
        raise UserError(f"{place}: holds NaN or infinite values; dump it again or leave it out")
    missing = max(0, SHORTEST_FRAMES - len(matrix))
    return np.pad(matrix.astype(np.float32), ((0, missing), (0, 0)), mode="edge")
