"""Minibatches from the feature cache, sized by ESPnet's samplers."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from espnet2.samplers.build_batch_sampler import build_batch_sampler
from torch.nn.utils.rnn import pad_sequence

from espnet_dies.asr.features import Examples
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.files import Tree
from espnet_dies.inputs import sample_rate

ORDERED_BATCH = 32
FOLD_SAMPLES, FOLD_FRAMES, FOLD_TOKENS = 80000, 800, 150  # asr.sh's


@dataclass(frozen=True)
class Batch:
    """Longest first, as stock's RNN encoders need. `numbers` index the data set."""

    numbers: list[int]
    speech: torch.Tensor
    speech_lengths: torch.Tensor
    text: torch.Tensor
    text_lengths: torch.Tensor

    @property
    def tensors(self) -> tuple[torch.Tensor, ...]:
        return self.speech, self.speech_lengths, self.text, self.text_lengths

    def to(self, device: str) -> "Batch":
        return Batch(self.numbers, *(t.to(device, non_blocking=True) for t in self.tensors))


def pad(matrices: Sequence[Matrix]) -> tuple[torch.Tensor, torch.Tensor]:
    padded = pad_sequence([torch.from_numpy(matrix) for matrix in matrices], batch_first=True)
    return padded, torch.tensor([len(matrix) for matrix in matrices])


def make_batch(
    examples: Examples,
    numbers: Iterable[int],
    draw: Callable[[int], tuple[Matrix, list[int]]] | None = None,
) -> Batch:
    """`draw` gives the features and tokens that stand in for an utterance."""
    items = [
        (n, *(draw(n) if draw else (examples.features[n], examples.tokens[n]))) for n in numbers
    ]
    items.sort(key=lambda item: -len(item[1]))
    texts = [torch.tensor(text, dtype=torch.long) for _, _, text in items]
    return Batch(
        [n for n, _, _ in items],
        *pad([x for _, x, _ in items]),
        pad_sequence(texts, batch_first=True, padding_value=-1),
        torch.tensor([len(text) for text in texts]),
    )


def in_order(examples: Examples) -> Iterator[tuple[Batch, list[int]]]:
    """The whole set in batches, each with its rows in the set's own order."""
    count = len(examples.features)
    for start in range(0, count, ORDERED_BATCH):
        batch = make_batch(examples, range(start, min(start + ORDERED_BATCH, count)))
        yield batch, np.argsort(batch.numbers).tolist()


def stock_batches(examples: Examples, config: Tree) -> list[list[int]]:
    """The batches that `asr_train` would form."""
    if width := examples.data.width:
        fold, speech = FOLD_FRAMES, [f"{frames},{width}" for frames in examples.features.lengths]
    else:
        rate = sample_rate(config)
        fold, speech = (
            FOLD_SAMPLES,
            [str(round(u.seconds * rate)) for u in examples.data.utterances],
        )
    shapes = (
        speech,
        [f"{max(len(text), 1)},{len(config['token_list'])}" for text in examples.tokens],
    )
    with tempfile.TemporaryDirectory() as scratch:
        paths = [Path(scratch, name) for name in ("speech", "text")]
        for path, rows in zip(paths, shapes, strict=True):
            path.write_text("".join(f"{n} {shape}\n" for n, shape in enumerate(rows)))
        sampler = build_batch_sampler(
            type=config["batch_type"],
            batch_size=config["batch_size"],
            batch_bins=config["batch_bins"],
            shape_files=[str(path) for path in paths],
            fold_lengths=config["fold_length"] or (fold, FOLD_TOKENS),
            sort_batch="ascending",
        )
        return [[int(key) for key in batch] for batch in sampler]


def shuffled(
    batches: list[list[int]], examples: Examples, noise: float, rng: np.random.Generator
) -> list[list[int]]:
    """An epoch's order. With `noise` on the log lengths, utterances change batch as well."""
    if noise:
        lengths = np.log(examples.features.lengths)
        order = np.argsort(lengths + noise * rng.standard_normal(len(lengths)))
        ends = np.cumsum([len(batch) for batch in batches])[:-1]
        batches = [part.tolist() for part in np.split(order, ends)]
    return [batches[i] for i in rng.permutation(len(batches))]


def by_length(lengths: Sequence[int], frames: int) -> list[list[int]]:
    """Batches for inference: longest first, each of up to `frames` frames with its padding."""
    batches: list[list[int]] = []
    for n in sorted(range(len(lengths)), key=lambda n: -lengths[n]):
        if not batches or (len(batches[-1]) + 1) * lengths[batches[-1][0]] > frames:
            batches.append([])
        batches[-1].append(n)
    return batches
