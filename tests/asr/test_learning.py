"""Muon, augmentation and splicing."""

import numpy as np
import pytest
import torch

from espnet_dies.asr.augment import augment
from espnet_dies.asr.features import Examples
from espnet_dies.asr.model import read_config
from espnet_dies.asr.muon import Muon
from espnet_dies.asr.splicing import Splicer
from espnet_dies.asr.word_cuts import word_cuts
from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.settings import Augment


def test_muon_takes_torchs_own_steps():
    torch.manual_seed(0)
    ours, theirs = (
        torch.nn.Sequential(torch.nn.Linear(20, 48), torch.nn.Linear(48, 20)) for _ in "ab"
    )
    theirs.load_state_dict(ours.state_dict())
    before, options = ours[0].weight.detach().clone(), {"lr": 0.01, "weight_decay": 0.1}
    optimisers = [
        Muon(ours, torch.float32, **options),
        torch.optim.Muon([m.weight for m in theirs], adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([m.bias for m in theirs], **options),
    ]
    for _ in range(4):
        for a, b in zip(ours.parameters(), theirs.parameters(), strict=True):
            a.grad = (gradient := torch.randn_like(a)).clone()
            b.grad = gradient
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(ours[1].bias, theirs[1].bias)
    assert (ours[0].weight - theirs[0].weight).norm() < 0.05 * (theirs[0].weight - before).norm()


@pytest.mark.parametrize("seed", range(5))
def test_stretch_and_warp_resample_a_plane_exactly(seed):
    plane = np.add.outer(np.linspace(0, 100, 50), np.arange(20)).astype(np.float32)
    out = augment(plane.copy(), Augment(stretch=0.2, warp=0.1), np.random.default_rng(seed))
    step = out[0, 1]
    assert 40 <= len(out) <= 60 and 0.9 <= step <= 1.1
    expected = np.add.outer(np.linspace(0, 100, len(out)), np.minimum(step * np.arange(20), 19))
    assert out == pytest.approx(expected, abs=1e-3)


def test_time_masks_cover_their_share_with_the_mean():
    x = np.random.default_rng(0).normal(-9, 1, (20000, 4)).astype(np.float32)
    out = augment(x.copy(), Augment(time_mask=0.1), np.random.default_rng(0))
    masked = (out != x).all(1)
    assert masked.mean() == pytest.approx(0.1, abs=0.02) and (out[masked] == x.mean(0)).all()


def test_real_speech_is_cut_in_its_quiet_frames_and_spliced_whole(learnt, an4, tmp_path):
    data = read_data_dir(an4 / "train_dev")
    examples, cuts = (
        Examples.of(data, read_config(learnt), tmp_path),
        word_cuts(learnt, data, tmp_path),
    )
    assert cuts.lengths.tolist() == [len(u.text.split()) + 1 for u in data.utterances]
    quieter = []
    for n in range(len(cuts)):
        loudness = np.exp(examples.features[n]).sum(1)
        inner = (cuts[n][1:-1, 0] * len(loudness)).round().astype(int)
        quieter += [loudness[t] < loudness[max(t - 5, 0) : t + 6].mean() for t in inner]
    assert np.mean(quieter) > 0.75

    splicer, rng = Splicer(examples, cuts), np.random.default_rng(0)
    spliced = [splicer(n, rng) for n in range(len(cuts))]
    texts = [examples.speller.decode(tokens) for _, tokens in spliced]
    assert len(set(texts) - set(data.texts.values())) > 70
    pace = sum(len(x) for x, _ in spliced) / sum(len(text.split()) for text in texts)
    assert pace == pytest.approx(examples.features.lengths.sum() / 591, rel=0.15)
