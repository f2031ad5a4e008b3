import random
from argparse import Namespace

import numpy as np
import pytest
import torch
from espnet2.bin.asr_inference import Speech2Text
from espnet2.tasks.lm import LMTask
from support import tiny_config

from espnet_dies.asr.checkpoints import save
from espnet_dies.asr.decoding import decode, decode_nbest, fit_decoding
from espnet_dies.asr.model import build_stock, lecun_init, load_model
from espnet_dies.files import write_yaml
from espnet_dies.settings import Decoding


def assert_stocks_hypotheses(config, settings, folder, lm=None):
    model = build_stock(config)
    lecun_init(model)
    for weight in model.parameters():
        weight.data *= 2.5  # Decisive outputs, so that near ties are rare.
    write_yaml(folder / "config.yaml", config)
    save(folder / "model.pth", model.state_dict())
    options = {}
    if lm:
        lm |= {"token_list": config["token_list"], "init": None, "model": "lm", "model_conf": {}}
        write_yaml(folder / "lm.yaml", lm)
        save(folder / "lm.pth", LMTask.build_model(Namespace(**lm)).state_dict())
        options = {"lm_train_config": folder / "lm.yaml", "lm_file": folder / "lm.pth"}
    ours = load_model(folder)
    options |= fit_decoding(settings, ours).model_dump()
    stock = Speech2Text(folder / "config.yaml", folder / "model.pth", nbest=4, **options)
    stock.asr_model.frontend = None
    features = [torch.randn(frames, 12).numpy() for frames in (90, 17, 55, 56, 30, 16)]
    expected = [stock(np.array(x)) for x in features]
    found = decode(ours, features, settings)
    assert [[t for t in ids if t] for ids in found] == [best[0][2] for best in expected]
    for listed, stocks in zip(decode_nbest(ours, features, settings, 4), expected, strict=True):
        possible = [h for *_, h in stocks if h.score > -1e6]  # The rest are ruled out by CTC.
        listed = [h for h in listed if h.score > -1e6]
        assert [h.tokens for h in listed] == [h.yseq[1:-1].tolist() for h in possible]
        np.testing.assert_allclose([h.score for h in listed], [h.score for h in possible], 1e-4)


@pytest.mark.parametrize("seed", range(16))
def test_the_batched_search_gives_stocks_hypotheses(seed, tmp_path):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    values = {
        "decoder_conf.num_layers": pick.randint(1, 2),
        "decoder_conf.context_residual": pick.random() < 0.5,
        "model_conf.ctc_weight": [0.5, 0.5, 0.0, 1.0][seed % 4],
    }
    settings = Decoding(
        beam_size=pick.choice([1, 3, 8, 12]),
        ctc_weight=pick.choice([0.3, 0.5, 0.9]),
        penalty=pick.choice([0, 0, 0.4, -0.2]),
    )
    assert_stocks_hypotheses(tiny_config(**values), settings, tmp_path)


SIZES = {"attention_heads": 2, "linear_units": 8}
LANGUAGE_MODELS = [
    None,
    {"lm": "seq_rnn", "lm_conf": {"unit": 6}},
    {"lm": "transformer", "lm_conf": {"embed_unit": 4, "att_unit": 4, "unit": 6, "layer": 2}},
]


def transformer(**decoder):
    encoder = SIZES | {"output_size": 8, "num_blocks": 1}
    parts = {"encoder_conf": encoder, "decoder_conf": SIZES | decoder}
    return tiny_config(encoder="transformer", decoder="transformer", **parts)


@pytest.mark.parametrize("seed", range(12))
def test_transformer_decoders_and_language_models_give_stocks_hypotheses(seed, tmp_path):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    config = transformer(num_blocks=pick.randint(1, 3), qk_norm=pick.random() < 0.3)
    settings = Decoding(
        beam_size=pick.choice([1, 3, 5, 12]),
        ctc_weight=pick.choice([0, 0.3, 0.5, 0.9, 1]),
        penalty=pick.choice([0, 0.4]),
        lm_weight=0.6,
    )
    config = tiny_config() if seed > 8 else config
    assert_stocks_hypotheses(config, settings, tmp_path, LANGUAGE_MODELS[seed % 3])


def test_other_decoders_take_stocks_search(tmp_path):
    config, settings = (
        transformer(num_blocks=1, concat_after=True),
        Decoding(beam_size=3, lm_weight=1),
    )
    assert_stocks_hypotheses(config, settings, tmp_path, LANGUAGE_MODELS[1])
