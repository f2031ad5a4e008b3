"""Augmentation of cached log-mel features, for what ESPnet's SpecAug does not cover.

Its masks are zeros set before normalisation, which are loud in the log domain. These are filled
with the utterance's mean, and their number follows its length.
"""

import numpy as np

from espnet_dies.asr.fast.simd import kernel
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.settings import Augment

TIME_MASK_FRAMES = 5
BAND_MASKS = 2


@kernel
def _resample(x: Matrix, frames: int, bands: Matrix) -> Matrix:
    """Linear interpolation to `frames` rows, and at the fractional columns `bands`."""
    out, row = np.empty((frames, len(bands)), np.float32), np.empty(len(bands) + 1, np.float32)
    low = bands.astype(np.int32)
    above = (bands - low).astype(np.float32)
    for t in range(frames):
        position = t * (len(x) - 1) / max(frames - 1, 1)
        first = int(position)
        second, share = min(first + 1, len(x) - 1), np.float32(position - first)
        for f in range(len(bands)):
            row[f] = x[first, f] + share * (x[second, f] - x[first, f])
        row[-1] = row[-2]
        for f in range(len(bands)):
            out[t, f] = row[low[f]] + above[f] * (row[low[f] + 1] - row[low[f]])
    return out


def augment(x: Matrix, settings: Augment, rng: np.random.Generator) -> Matrix:
    """May change `x` in place."""
    width = x.shape[1]
    if settings.stretch or settings.warp:
        stretch, warp = rng.uniform(-1, 1, 2) * (settings.stretch, settings.warp)
        bands = np.minimum(np.arange(width) * (1 + warp), width - 1).astype(np.float32)
        x = _resample(x, max(round(len(x) * (1 + stretch)), min(len(x), 16)), bands)
    if settings.time_mask or settings.band_mask:
        mean = x.mean(0)
        for size in rng.integers(int(settings.band_mask * width) + 1, size=BAND_MASKS):
            start = rng.integers(width - size + 1)
            x[:, start : start + size] = mean[start : start + size]
        count = rng.poisson(2 * settings.time_mask * len(x) / TIME_MASK_FRAMES)
        for start, size in rng.integers((len(x), TIME_MASK_FRAMES + 1), size=(count, 2)):
            x[start : start + size] = mean
    return x
