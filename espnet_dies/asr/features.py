"""A config's front end, run once over a data set."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from espnet_dies.asr.frontend import Frontend, frontend_key
from espnet_dies.asr.tokens import Tokens
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import FeatureCache, Matrix
from espnet_dies.files import Tree, write


def cached(
    stems: Sequence[Path], compute: Callable[[], Iterable[Sequence[Matrix]]]
) -> list[FeatureCache]:
    """The first worker to need these computes them, and the others wait for it."""
    stems[0].parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stems[0].with_suffix(".lock")):
        if not all(map(FeatureCache.exists, stems)):
            FeatureCache.write(stems, compute())
    return [FeatureCache(stem) for stem in stems]


def cached_features(data: DataSet, config: Tree, cache: Path) -> FeatureCache:
    """Keyed by the samples, the text and the front end's settings."""

    def compute() -> Iterator[list[Matrix]]:
        return ([matrix] for matrix in Frontend(config).over(data))

    return cached([cache / f"features-{data.fingerprint}-{frontend_key(config)}"], compute)[0]


def write_statistics(features: FeatureCache, path: Path) -> None:
    """In the form that `GlobalMVN` reads."""
    sums = np.zeros((2, features.width))
    for number in range(len(features)):
        rows = features[number].astype(np.float64)
        sums += rows.sum(0), np.square(rows).sum(0)
    buffer = io.BytesIO()
    np.savez(buffer, count=features.lengths.sum(), sum=sums[0], sum_square=sums[1])
    write(path, buffer.getvalue())


@dataclass(frozen=True)
class Examples:
    """A data set as one model takes it."""

    data: DataSet
    features: FeatureCache
    tokens: list[list[int]]
    speller: Tokens
    space: list[int]  # What goes between the tokens of two words.

    @classmethod
    def of(cls, data: DataSet, config: Tree, cache: Path) -> "Examples":
        tokens = Tokens(config)
        ids = [tokens.encode(u.text) for u in data.utterances]
        space = tokens.encode("a a")[1:-1] if config["token_type"] == "char" else []
        return cls(data, cached_features(data, config, cache), ids, tokens, space)
