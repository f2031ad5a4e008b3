"""Each part against a hand calculation or stock ESPnet."""

import math

import numpy as np
import pytest
import soundfile
import torch
from espnet2.bin.asr_inference import Speech2Text

from espnet_dies.adapt.adaptable import Adaptable
from espnet_dies.adapt.adaptation import MATRIX, Adaptation, Knobs
from espnet_dies.adapt.changes import Changes
from espnet_dies.adapt.confidence import SCALE, confident_words
from espnet_dies.adapt.folding import export_adapted
from espnet_dies.adapt.labels import I_SMOOTHING, make_label
from espnet_dies.adapt.method import Method
from espnet_dies.adapt.spectra import Spectra
from espnet_dies.adapt.training_speakers import summarise_voices
from espnet_dies.asr.fast.beam_search import Hypothesis
from espnet_dies.asr.frontend import Frontend, build_frontend
from espnet_dies.files import read_yaml
from espnet_dies.settings import Decoding

FRONTEND = {"frontend": "default", "frontend_conf": {"n_mels": 80}}


@pytest.fixture(scope="module")
def model(exports):
    return Adaptable(exports["rnn"])


def listed(model, shares):
    return [Hypothesis(model.tokens.encode(t), math.log(p) / SCALE) for t, p in shares.items()]


@pytest.mark.parametrize("name", ["rnn", "conformer", "gru"])
def test_stock_decodes_a_folded_adaptation_as_we_apply_it(name, exports, recordings, tmp_path):
    model, samples = Adaptable(exports[name]), soundfile.read(recordings[-1].source.place)[0]
    x = model.frontend(samples := samples.astype(np.float32))
    changes = Changes(model, ["full", "output", "weights"], 1, model.normalise(x), {})
    values = {key: 0.3 * torch.randn_like(value) for key, value in changes.zeros().items()}
    adaptation = Adaptation(Knobs(warp=0.12), changes.offsets(values))
    ((plain,),), ((ours,),) = (model.decode([x], a) for a in (Adaptation(), adaptation))
    export_adapted(exports[name], adaptation, tmp_path, "adapted")
    options = read_yaml(tmp_path / "decode.yaml")
    stock = Speech2Text(tmp_path / "config.yaml", tmp_path / "model.pth", **options)
    stock.asr_model.load_state_dict(torch.load(tmp_path / "model.pth"), strict=True)
    expected = stock(samples)[0][3]
    assert ours.tokens == expected.yseq[1:-1].tolist()
    assert ours.score == pytest.approx(float(expected.score), abs=2e-3)
    assert abs(ours.score - plain.score) > 0.05
    assert model.decode([x], Adaptation()) == [[plain]]  # Applying it left the model as it was.


def test_the_likelihood_of_a_hypothesis_is_its_search_score(model):
    features = [np.random.default_rng(n).normal(0, 3, (n, 12)).astype("f") for n in (60, 140, 90)]
    lists = model.decode(features, Adaptation(), 3, Decoding(beam_size=30, penalty=-1))
    scores = model.score(features, Adaptation(), [[h.tokens for h in found] for found in lists])
    pairs = [
        (float(likelihood), h.score + len(h.tokens) + 1)
        for x, found, likelihoods in zip(features, lists, scores, strict=True)
        for h, likelihood in zip(found, likelihoods, strict=True)
        if 0 < len(h.tokens) < len(x) // 4  # One that runs out of frames has no <eos> scored.
    ]
    assert len(pairs) >= 2
    np.testing.assert_allclose(*zip(*pairs, strict=True), atol=1e-3)


@pytest.mark.parametrize("hertz", [500, 1500, 4000])
def test_the_warp_moves_a_tone_back_to_its_band(hertz):
    frontend, spectra = Frontend(FRONTEND), Spectra.of(build_frontend(FRONTEND))
    tone, raised = (
        frontend(np.sin(2 * np.pi * f * np.arange(8000) / 16000).astype("f")).mean(0)
        for f in (hertz, 1.25 * hertz)
    )
    assert raised.argmax() > tone.argmax() + 2
    assert abs((spectra.warp_matrix(math.log(1.25)) @ raised).argmax() - tone.argmax()) <= 1


def test_cleaning_lowers_noise_and_echo_and_keeps_the_speech():
    spectra, power = Spectra(tuple(range(10)), 0.014), np.ones((100, 10), "f")
    power[40:50] = 1e4
    cleaned = spectra.clean(np.log(power), Knobs(noise=3.6))
    assert cleaned[:30].max() < -2.5 and cleaned[42:48] == pytest.approx(math.log(1e4), abs=0.01)
    power[50:60] += 1e4 * 0.6 ** np.arange(1, 11)[:, None]
    change = spectra.clean(np.log(power), Knobs(echo=0.7)) - np.log(power)
    assert change[52:58].max() < -1.5 and change[40:42].min() > -0.01


def test_a_transform_has_its_shape_and_smoothing_spreads_it(model):
    inputs = torch.randn(50, 12)

    def matrix(part, smoothing):
        changes = Changes(model, [part], smoothing, inputs, {})
        torch.manual_seed(0)
        return changes.offsets({k: torch.randn_like(v) for k, v in changes.zeros().items()})[MATRIX]

    assert torch.equal(matrix("diagonal", 2) != 0, torch.eye(12).bool())
    assert torch.equal(matrix("block", 2) != 0, torch.block_diag(*torch.ones(4, 3, 3)).bool())
    rough, smooth = (matrix("diagonal", bands).diag() for bands in (0, 2))
    assert smooth.diff().norm() / smooth.norm() < 0.5 * rough.diff().norm() / rough.norm()


def test_labels_and_criteria_by_hand(model):
    found = [listed(model, {"ONE TEN": 0.6, "ONE TIN": 0.3, "NO TIN": 0.1})]
    scores = torch.tensor([0.2, 0.1, 0.1]).log()

    def loss(reference=None, **settings):
        label = make_label(model, method := Method(**settings), found, reference)
        return float(label.loss(scores[: len(label.sequences)], method))

    one_best = -math.log(0.2)
    assert loss(confidence=0) == pytest.approx(one_best)
    assert loss(confidence=2) == pytest.approx(0.36 * one_best)
    assert loss(confidence=0, nbest=2) == pytest.approx(-(2 * math.log(0.2) + math.log(0.1)) / 3)
    smoothing = I_SMOOTHING * one_best
    assert loss(confidence=0, criterion="mmi") == pytest.approx(smoothing - math.log(0.5))
    assert loss(confidence=0, criterion="mwe") == pytest.approx(smoothing + 0.25 * 1 + 0.25 * 2)
    boosted = loss(confidence=0, criterion="mmi", margin=math.log(2))
    assert boosted == pytest.approx(smoothing - math.log(0.2 / (0.2 + 0.2 + 0.4)))
    taught = make_label(model, Method(criterion="mmi"), found, model.tokens.encode("NO TIN"))
    assert taught.belief.tolist() == [1, 0, 0] and taught.errors.tolist() == [0, 2, 1]


def test_a_words_confidence_is_the_share_that_agrees(model):
    found = listed(model, {"ONE TEN SIT": 0.5, "ONE TIN SIT": 0.3, "TEN SIT": 0.2})
    words = confident_words("ONE TEN SIT", found, model.tokens)
    assert [word.confidence for word in words] == pytest.approx([0.8, 0.7, 1])
    assert confident_words("", listed(model, {"": 1}), model.tokens) == []


def test_voices_find_the_direction_in_which_speakers_differ():
    direction, sides = torch.randn(3, 4), torch.tensor([-3.0, -1, 1, 3]).repeat(5)
    transforms = 1 + sides[:, None, None] * direction + 0.01 * torch.randn(20, 3, 4)
    voices = summarise_voices(transforms)
    assert torch.allclose(voices["voices"][0], torch.ones(3, 4), atol=0.02)
    assert torch.allclose(voices["voices"][1].abs(), 5**0.5 * direction.abs(), atol=0.02)
    places = ((voices["clusters"] - 1) * direction).sum((1, 2)) / direction.square().sum()
    assert sorted(places.tolist()) == pytest.approx([-3, -1, 1, 3], abs=0.02)
