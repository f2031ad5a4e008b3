"""The paper's settings at the paper's size. It needs no corpus: python -m benchmarks.phonemes"""

import time

import numpy as np

from benchmarks.isolation import isolated
from espnet_dies.phonemes.config import Backprop, Evolution, read_config
from espnet_dies.phonemes.network import Examples, Network
from espnet_dies.phonemes.training import train
from espnet_dies.tables import Table, markdown_table

NETWORK = Network(64, 36, 18)
SEGMENTS, FRAMES = 31_514, 5  # The paper's training set; and a phone of 100 ms.
TARGETS = {"ga": "30", "es": "600"}


def timed(method: Backprop | Evolution) -> tuple[int, float, float]:
    """Random inputs hardly ever repeat, so they cost more to score than speech does."""
    rng = np.random.default_rng(0)
    inputs = np.zeros((SEGMENTS, NETWORK.inputs), np.float32)
    np.put_along_axis(inputs, rng.integers(NETWORK.inputs, size=(SEGMENTS, FRAMES)), 1, axis=1)
    examples = Examples(inputs, rng.integers(NETWORK.outputs, size=SEGMENTS))
    started = time.perf_counter()
    curve, seconds = train(method, NETWORK, examples, 0)
    return curve[-1].evaluations, time.perf_counter() - started, seconds


def paper_size() -> Table:
    table = [["method", "evaluations", "seconds", "CPU seconds", "target", "peak GiB"]]
    for name, method in read_config("paper").methods.items():
        (evaluations, wall, cpu), peak = isolated(timed, method)
        times = f"{wall:.1f}", f"{cpu:.1f}", TARGETS.get(name, "")
        table.append([name, f"{evaluations:,}", *times, f"{peak:.2f}"])
    return table


if __name__ == "__main__":
    from benchmarks import phonemes  # The measuring process cannot import `__main__`'s functions.

    print(markdown_table(phonemes.paper_size()))
