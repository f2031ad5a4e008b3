"""New utterances spliced from short runs of words.

On a small corpus a model learns whole transcripts by heart. Spliced ones make it listen.
"""

from collections import Counter

import numpy as np

from espnet_dies.asr.features import Examples
from espnet_dies.corpus.feature_cache import FeatureCache, Matrix

LONGEST_RUN = 3
# Runs start more often at rare words: the chance goes as the count to minus this power.
RARITY = 0.4
# The last run overshoots, so stopping here keeps the utterance's length on average.
FILL = 0.85


class Splicer:
    def __init__(self, examples: Examples, cuts: FeatureCache) -> None:
        self._examples, self._cuts = examples, cuts
        self._word_counts = np.maximum(cuts.lengths - 1, 0).cumsum()
        aligned = zip(examples.data.utterances, cuts.lengths, strict=True)
        words = [word for u, count in aligned if count for word in u.text.split()]
        counts = Counter(words)
        self._chances = np.cumsum([counts[word] ** -RARITY for word in words])

    def __call__(self, number: int, rng: np.random.Generator) -> tuple[Matrix, list[int]]:
        """Features and tokens to stand in for an utterance, with its length and mean spectrum."""
        examples, host = self._examples, self._examples.features[number]
        if not self._word_counts[-1]:
            return host, examples.tokens[number]
        pieces, words = list[Matrix](), list[str]()
        while sum(map(len, pieces)) < FILL * len(host):
            word = self._chances.searchsorted(rng.random() * self._chances[-1])
            donor = int(self._word_counts.searchsorted(word, side="right"))
            x = examples.features[donor]
            cuts = (self._cuts[donor][:, 0] * len(x)).round().astype(int)
            first = word - self._word_counts[donor] + len(cuts) - 1
            last = min(first + 1 + rng.integers(LONGEST_RUN), len(cuts) - 1)
            pieces.append(x[cuts[first] : cuts[last]] - x.mean(0))
            words += examples.data.utterances[donor].text.split()[first:last]
        return np.concatenate(pieces) + host.mean(0), examples.speller.encode(" ".join(words))
