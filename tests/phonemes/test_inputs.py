import numpy as np
import pytest
import torch
from torchaudio.compliance import kaldi

from espnet_dies.phonemes.codebook import Codebook, train_codebook
from espnet_dies.phonemes.mfcc import between, compute_mfcc


def test_mfccs_are_torchaudios_however_the_audio_is_divided():
    samples = np.random.default_rng(0).normal(0, 0.1, 8000).astype(np.float32)
    expected = kaldi.mfcc(
        torch.tensor(32768 * samples[None]),
        frame_length=25,
        frame_shift=20,
        window_type="hamming",
        num_ceps=13,
        use_energy=True,
    )
    assert expected.shape == (24, 13)
    assert compute_mfcc(np.split(samples, [100, 3333])) == pytest.approx(expected.numpy(), abs=2e-3)


def test_silence_shorter_than_a_window_still_has_a_frame():
    frames = compute_mfcc([np.zeros(90, np.float32)])
    assert frames.shape == (1, 13) and np.isfinite(frames).all()


@pytest.mark.parametrize(
    ("start", "end", "frames"),
    [
        (0, None, [0, 1, 2, 3, 4]),  # Centred at 12.5, 32.5, ... 92.5 ms.
        (0.03, 0.07, [1, 2]),
        (0.0325, 0.0725, [1, 2]),
        (0.045, 0.05, [2]),
        (0, 0.005, [0]),
        (0.11, 0.12, [4]),
    ],
)
def test_a_segment_takes_the_frames_centred_in_it_or_the_nearest(start, end, frames):
    assert between(np.arange(5), start, end).tolist() == frames


def test_lbg_finds_known_clusters_whatever_their_units():
    rng, units = np.random.default_rng(0), np.array([1, 1000])
    centres = np.array([[-9, -8], [-5, -3], [4, 3], [8, 9]])
    frames = (centres.repeat(200, 0) + rng.normal(0, 0.3, (800, 2))) * units
    found = train_codebook(frames.astype(np.float32), 4).codewords / units
    assert found[found[:, 0].argsort()] == pytest.approx(centres, abs=0.1)


def test_lbg_leaves_no_codeword_idle():
    frames = np.random.default_rng(0).exponential(size=(300, 13)).astype(np.float32) ** 3
    assert train_codebook(frames, 64).encode([frames]).sum() == 64


def test_a_segment_sets_the_bit_of_each_frames_nearest_codeword():
    codebook = Codebook(np.float32([[0, 0], [1, 50], [5, 0]]), np.float32([1, 100]))
    segments = [np.float32([[0, 50], [0.1, 0], [4, 0]]), np.float32([[1, 0]])]
    assert codebook.encode(segments).tolist() == [[1, 0, 1], [0, 1, 0]]
