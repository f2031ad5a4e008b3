"""Vector quantisation: a segment has a bit per codeword, set if a frame is nearest to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.vq import vq

from espnet_dies.corpus.feature_cache import Matrix

SPLIT = 0.01  # In standard deviations.


@dataclass(frozen=True)
class Codebook:
    """Distances are measured in `scale`s, so that no coefficient outweighs the others."""

    codewords: Matrix
    scale: Matrix

    def encode(self, segments: Sequence[Matrix]) -> Matrix:
        nearest, _ = vq(np.concatenate(segments) / self.scale, self.codewords / self.scale)
        inputs = np.zeros((len(segments), len(self.codewords)), np.float32)
        inputs[np.repeat(np.arange(len(segments)), list(map(len, segments))), nearest] = 1
        return inputs


def train_codebook(frames: Matrix, size: int) -> Codebook:
    """Linde, Buzo and Gray: split each codeword in two and run k-means, until there are `size`."""
    from sklearn.cluster import KMeans  # Slow to import, and classifying has no use for it.

    scale = frames.std(0, dtype=np.float64).clip(1e-3)
    points = frames / scale
    codewords = points.mean(0, keepdims=True)
    while len(codewords) < size:
        halves = np.concatenate([codewords - SPLIT, codewords + SPLIT])
        codewords = KMeans(len(halves), init=halves, n_init=1).fit(points).cluster_centers_
    return Codebook((codewords * scale).astype(np.float32), scale.astype(np.float32))
