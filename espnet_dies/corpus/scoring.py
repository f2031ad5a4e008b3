"""Error counts as `sclite` makes them, which is how ESPnet's recipes score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

# sclite's costs. They can give more errors than the plain edit distance.
SUBSTITUTION, GAP = 4, 3

type Pair = tuple[str | None, str | None]


def align(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Pair]:
    """Pairs of (reference, hypothesis) tokens; None marks an insertion or a deletion."""
    heard = np.array(list(hypothesis), dtype=object)
    gaps = GAP * np.arange(len(hypothesis) + 1)
    costs = [gaps]
    for token in reference:
        row = costs[-1] + GAP
        row[1:] = np.minimum(row[1:], costs[-1][:-1] + SUBSTITUTION * (heard != token))
        costs.append(np.minimum.accumulate(row - gaps) + gaps)
    pairs: list[Pair] = []
    i, j = len(reference), len(hypothesis)
    while i or j:
        swap = SUBSTITUTION if i and j and reference[i - 1] != hypothesis[j - 1] else 0
        if i and j and costs[i][j] == costs[i - 1][j - 1] + swap:
            i, j = i - 1, j - 1
            pairs.append((reference[i], hypothesis[j]))
        elif j and costs[i][j] == costs[i][j - 1] + GAP:
            j -= 1
            pairs.append((None, hypothesis[j]))
        else:
            i -= 1
            pairs.append((reference[i], None))
    return pairs[::-1]


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    return 0 if reference == hypothesis else sum(a != b for a, b in align(reference, hypothesis))


@dataclass(frozen=True)
class ErrorRates:
    """In percent. The spaces between words count as characters."""

    cer: float
    wer: float


def error_rates(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> ErrorRates:
    words = [(text.split(), hypotheses[key].split()) for key, text in references.items()]
    characters = [(" ".join(said), " ".join(heard)) for said, heard in words]

    def rate(pairs: Sequence[tuple[Sequence[str], Sequence[str]]]) -> float:
        return 100 * sum(count_errors(*pair) for pair in pairs) / sum(len(r) for r, _ in pairs)

    return ErrorRates(rate(characters), rate(words))
