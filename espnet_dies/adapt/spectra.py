"""What is done to log-mel features as spectra: warping them, and removing echo and noise."""

import math
from dataclasses import dataclass
from typing import Any, Self

import librosa
import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.signal import lfilter

from espnet_dies.adapt.adaptation import Knobs
from espnet_dies.corpus.feature_cache import Matrix

QUIET_SHARE = 0.2  # Of an utterance's frames, taken as its background.
ECHO_DELAY, ECHO_DECAY, ECHO_LEFT = 0.028, 0.027, 0.15  # Seconds; seconds; share of the power.
NOISE_SECONDS, NOISE_BANDS = 0.01, 1 / 32  # How far the gain is smoothed; a share of the bands.
SYLLABLE_SECONDS, SPEECH_RISE = 0.03, 0.7  # Speech lifts the level by over 0.7 nats, or 3 dB.


@dataclass(frozen=True)
class Spectra:
    centres: tuple[float, ...]  # Of the bands, in Hz.
    hop: float  # In seconds.

    @classmethod
    def of(cls, frontend: Any) -> Self | None:
        """None unless the front end is ESPnet's default one."""
        if not hasattr(frontend, "logmel"):
            return None
        mel = frontend.logmel.mel_options
        edges = librosa.mel_frequencies(
            mel["n_mels"] + 2, fmin=mel["fmin"], fmax=mel["fmax"], htk=mel["htk"]
        )
        return cls(tuple(edges[1:-1].tolist()), frontend.hop_length / mel["sr"])

    def warp_matrix(self, warp: float) -> Matrix:
        """Each band reads the spectrum at e^warp times its frequency, or at the nearer edge."""
        wanted = math.exp(warp) * np.array(self.centres)
        columns = [np.interp(wanted, self.centres, band) for band in np.eye(len(wanted))]
        return np.stack(columns, axis=1).astype(np.float32)

    def clean(self, x: Matrix, knobs: Knobs) -> Matrix:
        """Echo and noise add to the power, so no affine map of its logarithm removes them."""
        if not knobs.cleans:
            return x
        power = np.exp(x.astype(np.float64))
        if knobs.echo:
            decay = math.exp(-self.hop / ECHO_DECAY)
            taps = [0.0] * max(round(ECHO_DELAY / self.hop), 1) + [1 - decay]
            late = lfilter(taps, [1, -decay], power, axis=0)
            power = np.maximum(power - knobs.echo * late, ECHO_LEFT * power)
        level = x.mean(1)
        background = power[level <= np.quantile(level, QUIET_SHARE)].mean(0)
        least = math.exp(-knobs.noise)
        if knobs.noise:  # A Wiener gain, from the smoothed ratio of signal to background.
            spread = NOISE_SECONDS / self.hop, NOISE_BANDS * x.shape[1]
            ratio = gaussian_filter(power / background, spread)
            power *= np.maximum(1 - 1 / ratio, least)
        cleaned: Matrix = np.log(power + (knobs.floor + 1 - least) * least * background)
        return cleaned.astype(np.float32)

    def is_steady(self, x: Matrix) -> bool:
        """Silence, hiss or hum: nothing that rises and falls as speech does."""
        level = gaussian_filter1d(x.mean(1), SYLLABLE_SECONDS / self.hop)
        return bool(np.ptp(level) < SPEECH_RISE)
