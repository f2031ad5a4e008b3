"""How likely each word of the best hypothesis is to be right, by the N-best list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from espnet_dies.asr.fast.beam_search import Hypothesis
from espnet_dies.asr.tokens import Tokens
from espnet_dies.corpus.scoring import align

CONFIDENCE_LIST = 20
SCALE = 0.75  # Flattens the scores, which are overconfident.
UNLISTED = 3  # What a full list leaves out is taken to weigh this many times its last hypothesis.


class Word(NamedTuple):
    text: str
    confidence: float


def posteriors(listed: Sequence[Hypothesis]) -> NDArray[np.float64]:
    scores = SCALE * np.array([hypothesis.score for hypothesis in listed])
    odds: NDArray[np.float64] = np.exp(scores - scores.max())
    return odds / odds.sum()


def matched(words: Sequence[str], others: Sequence[str]) -> list[bool]:
    """For each of `words`, whether it aligns with the same word in `others`."""
    return [word == other for other, word in align(others, words) if word is not None]


def confident_words(text: str, listed: Sequence[Hypothesis], tokens: Tokens) -> list[Word]:
    """A word's confidence is the posterior of all the hypotheses that agree on it."""
    words, shares = text.split(), posteriors(listed)
    agreement = shares @ np.array([matched(words, tokens.decode(h.tokens).split()) for h in listed])
    agreement /= 1 + UNLISTED * shares[-1] * (len(listed) == CONFIDENCE_LIST)
    return [Word(*pair) for pair in zip(words, agreement.tolist(), strict=True)]
