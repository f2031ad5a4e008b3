import random

import pytest
import torch
from support import tiny_config

from espnet_dies.asr.batches import Batch, make_batch
from espnet_dies.asr.features import Examples
from espnet_dies.asr.inherit import inherit
from espnet_dies.asr.model import accelerate, build_stock, lecun_init, load_stock, read_config
from espnet_dies.asr.teacher import outputs
from espnet_dies.corpus.data_dir import read_data_dir
from espnet_dies.trees import with_values

WIDTHS = {
    "encoder_conf.hidden_size": 10,
    "encoder_conf.output_size": 9,
    "decoder_conf.hidden_size": 8,
    "decoder_conf.att_conf.adim": 7,
    "decoder_conf.att_conf.aconv_chans": 3,
    "decoder_conf.att_conf.aconv_filts": 4,
}


def model(values):
    built = accelerate(build_stock(tiny_config(**values)))
    lecun_init(built)
    return built


def logits(network):
    speech = torch.randn(2, 40, 12, generator=torch.Generator().manual_seed(0))
    text = torch.tensor([[2, 3, 4], [5, 6, 7]])
    lesson = outputs(network, speech, torch.tensor([40, 40]), text, torch.tensor([3, 3]))
    return network.ctc.ctc_lo(lesson.encoded).detach(), lesson.decoder


def child_of(parent, values):
    inherit(child := model(values), parent)
    return child


@pytest.mark.parametrize("seed", range(6))
def test_widening_keeps_the_function(seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    kind = pick.choice(["lstm", "gru"])
    shared = {
        "encoder_conf.rnn_type": kind,
        "decoder_conf.rnn_type": kind,
        "decoder_conf.num_layers": pick.randint(1, 2),
        "decoder_conf.context_residual": pick.random() < 0.5,
    }
    parent = model(shared)
    wide = child_of(parent, shared | {k: n + pick.randint(0, 9) for k, n in WIDTHS.items()})
    torch.testing.assert_close(logits(wide), logits(parent), atol=1e-5, rtol=1e-4)


def test_narrowing_keeps_strong_units_wherever_they_are():
    parent = model({})
    parent.decoder.att_list[0].gvec.weight.data[0, :3] = 0
    stack = parent.encoder.enc[0]
    for layer, (forward, backward) in enumerate([(0, 4), (7, 1), (3, 9)]):
        getattr(stack, f"bt{layer}").weight.data[:, [forward, 10 + backward]] = 0
        getattr(stack, f"birnn{layer}").weight_hh_l0.data[:, forward] = 0
        getattr(stack, f"birnn{layer}").weight_hh_l0_reverse.data[:, backward] = 0
    child = child_of(parent, {"decoder_conf.att_conf.adim": 4, "encoder_conf.hidden_size": 9})
    torch.testing.assert_close(logits(child), logits(parent))


@pytest.mark.parametrize(
    "deeper",
    [
        {"encoder_conf.num_layers": 4},
        {"encoder_conf.num_layers": 5},
        {"decoder_conf.num_layers": 3},
    ],
)
def test_added_layers_nearly_keep_the_function(deeper):
    torch.manual_seed(0)
    parent = model({})
    for ours, theirs in zip(logits(child_of(parent, deeper)), logits(parent), strict=True):
        assert (ours - theirs).norm() < 0.1 * theirs.norm()


@pytest.mark.parametrize(("before", "after"), [(3, 1), (3, 2), (1, 3), (2, 1)])
def test_any_depth_inherits_the_first_layer(before, after):
    parent = model({"encoder_conf.num_layers": before})
    child = child_of(parent, {"encoder_conf.num_layers": after})
    first = "encoder.enc.0.birnn0.weight_hh_l0"
    assert torch.equal(child.get_parameter(first), parent.get_parameter(first))


def test_a_conformer_grows_wider_inside_and_deeper():
    def conformer(units, blocks):
        sizes = {
            "output_size": 8,
            "attention_heads": 2,
            "linear_units": units,
            "num_blocks": blocks,
        }
        return {"encoder": "conformer", "encoder_conf": sizes}

    parent = model(conformer(12, 2))
    for module in parent.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.reset_parameters()
    child = child_of(parent, conformer(20, 3))
    torch.testing.assert_close(logits(child), logits(parent), atol=1e-4, rtol=1e-3)


def test_refitting_loses_nothing_where_the_dropped_units_repeat_the_kept_ones():
    def transformer(units):
        sizes = {"output_size": 8, "attention_heads": 2, "linear_units": units, "num_blocks": 1}
        return {"encoder": "transformer", "encoder_conf": sizes}

    parent = accelerate(build_stock(tiny_config(**transformer(8))), fast=False)
    lecun_init(parent)
    inner = parent.encoder.encoders[0].feed_forward.w_1
    inner.weight.data[:4] = 0.3 * inner.weight.data[4:]  # ReLU keeps the proportion.
    text, counts = torch.tensor([[2, 3]] * 8), torch.tensor([2] * 8)
    speech = [Batch([], torch.randn(8, 90, 12), torch.tensor([90] * 8), text, counts)]

    def distance(speech):
        inherit(child := model(transformer(4)), parent, speech)
        return (logits(child)[0] - logits(parent)[0]).norm()

    assert distance(speech) < 0.05 * distance(())


def test_refitting_keeps_a_narrowed_recogniser_closer_to_its_parent(learnt, an4, tmp_path):
    config = read_config(learnt)
    parent = accelerate(load_stock(config, learnt / "model.pth"), fast=False)
    examples = Examples.of(read_data_dir(an4 / "train_dev"), config, tmp_path)
    narrow = {f"{part}_size": 32 for part in ("encoder_conf.hidden", "encoder_conf.output")}

    def loss(speech):
        inherit(child := accelerate(build_stock(with_values(config, narrow))), parent, speech)
        return child.eval()(*make_batch(examples, range(50, 100)).tensors)[0].item()

    whole = parent(*make_batch(examples, range(50, 100)).tensors)[0].item()
    assert loss([make_batch(examples, range(50))]) - whole < 0.5 * (loss(()) - whole)
