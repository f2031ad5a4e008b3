"""Recognition rates by phonetic class, as in the paper's Table 3."""

import statistics
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from espnet_dies.phonemes.inventory import CLASS_OF, CLASSES
from espnet_dies.phonemes.network import Labels

type Confusion = NDArray[np.intp]  # Segments by true phoneme (rows) and by answer (columns).
type Rates = dict[str, float]

COLUMNS = (*CLASSES, "overall")


def confusion(labels: Labels, answers: Labels, size: int) -> Confusion:
    return np.bincount(labels * size + answers, minlength=size * size).reshape(size, size)


def rates(matrix: Confusion, phonemes: Sequence[str]) -> Rates:
    """The percentage of each class's segments whose very phoneme was named, and their mean.

    A class without segments is left out of both.
    """
    found = {}
    for name in CLASSES:
        rows = [CLASS_OF[phoneme] == name for phoneme in phonemes]
        if total := matrix[rows].sum():
            found[name] = float(100 * matrix.diagonal()[rows].sum() / total)
    return found | {"overall": statistics.fmean(found.values())}


def baselines(training: Labels, labels: Labels, phonemes: Sequence[str]) -> dict[str, Confusion]:
    """Deaf answers: the commonest training phoneme, or that of the segment's own class."""
    counts = np.bincount(training, minlength=len(phonemes))
    classes = np.array([CLASS_OF[phoneme] for phoneme in phonemes])
    within = ((classes[:, None] == classes) * counts).argmax(1)
    return {
        "majority": confusion(labels, np.full_like(labels, counts.argmax()), len(phonemes)),
        "majority, told the class": confusion(labels, within[labels], len(phonemes)),
    }


def summarise(
    labels: Mapping[str, str], answers: Mapping[str, str], phonemes: Sequence[str]
) -> str:
    """The rates in a line, over the segments whose label the classifier could have given."""
    pairs = [
        (phonemes.index(label), phonemes.index(answers[key]))
        for key, label in labels.items()
        if label in phonemes
    ]
    scope = f"{len(pairs):,} of {len(labels):,} segments have one of the classifier's phonemes"
    if not pairs:
        return scope
    true, given = np.array(pairs).T
    found = rates(confusion(true, given, len(phonemes)), phonemes)
    return f"{scope}: " + ", ".join(f"{name} {rate:.2f} %" for name, rate in found.items())
