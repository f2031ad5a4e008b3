"""No speech here: evolve a short low-pass filter, trading its error against its length."""

import numpy as np
from scipy import signal

from espnet_dies.api import Gene, minimise

GENES = {
    "taps": Gene(init=15, range=(5, 201), scale="log", type="odd"),
    "cutoff": Gene(init=0.5, range=(0.05, 0.95)),
    "window": Gene(init="boxcar", type="choice", choices=["boxcar", "hamming", "blackman"]),
}


def cost(values):
    """The worst departure from a gain of 1 below 0.2 and of 0 above 0.3, plus a price a tap."""
    taps = signal.firwin(values["taps"], values["cutoff"], window=values["window"])
    frequency, response = signal.freqz(taps, fs=2)
    counts = (frequency < 0.2) | (frequency > 0.3)
    return np.abs(np.abs(response) - (frequency < 0.25))[counts].max() + 0.001 * values["taps"]


if __name__ == "__main__":
    best = minimise(cost, GENES, population=12, generations=25, seed=0)[0]
    print(f"Cost {best.fitness:.3f} in generation {best.generation}: {best.values}")
