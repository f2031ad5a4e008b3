"""Where the words of each training utterance begin and end, by an ancestor's CTC alignment."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch

from espnet_dies.asr.batches import in_order
from espnet_dies.asr.features import Examples, cached
from espnet_dies.asr.model import Model, digest, evaluating, load_model, read_config
from espnet_dies.asr.teaching import encoder_output
from espnet_dies.corpus.data_dir import DataSet
from espnet_dies.corpus.feature_cache import FeatureCache, Matrix

# CTC may emit a word's first token a little before the word starts.
LATE_FRAMES = 2
NOWHERE = np.zeros((0, 1), np.float32)


def _cuts(model: Model, encoded: torch.Tensor, examples: Examples, number: int) -> Matrix:
    """The quietest frame between each two words, with the two ends; none if that fails."""
    ids, x = examples.tokens[number], examples.features[number]
    words = examples.data.utterances[number].text.split()
    sizes = np.array([len(examples.speller.encode(word)) for word in words], int)
    gap = len(examples.space)
    starts = np.cumsum(sizes + gap) - sizes - gap
    needed = len(ids) + sum(a == b for a, b in pairwise(ids))
    if not words or starts[-1] + sizes[-1] != len(ids) or needed > len(encoded) or not all(sizes):
        return NOWHERE
    lengths = torch.tensor([len(encoded)]), torch.tensor([len(ids)])
    path = model.ctc.forced_align(encoded[None], lengths[0], torch.tensor([ids]), lengths[1])[0][0]
    is_onset = (path != 0) & (path.diff(prepend=torch.zeros(1)) != 0)
    onsets = is_onset.nonzero()[:, 0].numpy() * len(x) // len(path)
    loudness = np.convolve(np.log(np.exp(x.astype(np.float64)).sum(1)), np.ones(3), "same")
    cuts = [0]
    for start in starts[1:]:
        low = max(onsets[start - gap - 1], cuts[-1]) + 1
        if low >= len(x):
            return NOWHERE
        cuts.append(low + int(np.argmin(loudness[low : max(onsets[start] + LATE_FRAMES, low + 1)])))
    return np.array([[cut / len(x)] for cut in (*cuts, len(x))], np.float32)


def word_cuts(aligner: Path, data: DataSet, cache: Path) -> FeatureCache:
    """For each utterance, a column of cuts as shares of its length."""

    def align() -> Iterator[list[Matrix]]:
        model, examples = load_model(aligner), Examples.of(data, read_config(aligner), cache)
        for batch, rows in in_order(examples):
            with evaluating(model):
                encoded, frames = encoder_output(model.encode(batch.speech, batch.speech_lengths))
                found = [
                    _cuts(model, encoded[row, : frames[row]], examples, batch.numbers[row])
                    if model.ctc is not None
                    else NOWHERE
                    for row in rows
                ]
            yield from ([cuts] for cuts in found)

    return cached([cache / f"cuts-{digest(aligner)}-{data.fingerprint}"], align)[0]
