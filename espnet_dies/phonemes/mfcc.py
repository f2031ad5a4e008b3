"""The log energy and 12 MFCCs of 25 ms Hamming windows every 20 ms, as Kaldi computes them."""

import math
from collections.abc import Iterable

import kaldi_native_fbank as kaldi
import numpy as np

from espnet_dies.corpus.audio import Samples, Source, stream_audio
from espnet_dies.corpus.feature_cache import Matrix
from espnet_dies.errors import UserError

RATE = 16000
WINDOW, SHIFT = 0.025, 0.02
WIDTH = 13


def compute_mfcc(blocks: Iterable[Samples]) -> Matrix:
    """A row per frame, from consecutive blocks of 16 kHz samples within ±1."""
    options = kaldi.MfccOptions()
    options.num_ceps, options.use_energy = WIDTH, True
    options.frame_opts.samp_freq, options.frame_opts.dither = RATE, 0
    options.frame_opts.window_type = "hamming"
    options.frame_opts.frame_length_ms = 1000 * WINDOW
    options.frame_opts.frame_shift_ms = 1000 * SHIFT
    extractor, length = kaldi.OnlineMfcc(options), 0
    for block in blocks:
        extractor.accept_waveform(RATE, (block * 32768).tolist())  # Kaldi's scale is 16-bit.
        length += len(block)
    if (missing := round(WINDOW * RATE) - length) > 0:  # A burst cut out alone can be this short.
        extractor.accept_waveform(RATE, [0.0] * missing)
    return np.array([extractor.get_frame(n) for n in range(extractor.num_frames_ready)])


def read_mfcc(source: Source) -> Matrix:
    if not np.isfinite(frames := compute_mfcc(stream_audio(source, RATE))).all():
        raise UserError(f"{source.place}: its samples are far beyond ±1; scale them")
    return frames


def between(frames: Matrix, start: float, end: float | None) -> Matrix:
    """The frames centred within the span, or else the one nearest to its middle."""
    if end is None:
        end = max(start, len(frames) * SHIFT + WINDOW)
    low, high = (round((time - WINDOW / 2) / SHIFT, 6) for time in (start, end))
    if len(inside := frames[max(math.ceil(low), 0) : max(math.ceil(high), 0)]):
        return inside
    nearest = min(max(round((low + high) / 2), 0), len(frames) - 1)
    return frames[nearest : nearest + 1]
