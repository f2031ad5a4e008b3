"""Each fast module is held to stock's outputs and gradients, over random shapes and lengths."""

import copy
import os
import random
import subprocess
import sys

import pytest
import torch
from espnet2.asr.decoder.rnn_decoder import RNNDecoder
from espnet2.asr.encoder.rnn_encoder import RNNEncoder

from espnet_dies.asr.fast.decoder import FastRNNDecoder
from espnet_dies.asr.fast.encoder import FastRNNEncoder

PRECISIONS = pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 2e-4), (True, 6e-2)])


def assert_same(stock, fast_type, x, others, bfloat16, tolerance):
    assert fast_type.replaces(stock)
    fast = copy.deepcopy(stock)
    fast.__class__ = fast_type
    results = []
    for module in (stock, fast):
        given = x.clone().requires_grad_()
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16 and module is fast):
            out, lengths = module(given, *others)[:2]
        (out * torch.randn(out.shape, generator=torch.Generator().manual_seed(1))).sum().backward()
        gradients = {name: weight.grad for name, weight in module.named_parameters()}
        results.append({"out": out, "lengths": lengths.float(), "input": given.grad, **gradients})
    for name, expected in results[0].items():
        error = (results[1][name] - expected).norm()
        assert error <= tolerance * (expected.norm() + 0.05), name


@PRECISIONS
@pytest.mark.parametrize("seed", range(12))
def test_encoder(seed, bfloat16, tolerance):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    stock = RNNEncoder(
        input_size=(bands := pick.randint(3, 40)),
        bidirectional=pick.random() < 0.8,
        num_layers=pick.randint(1, 4),
        hidden_size=pick.choice([5, 16, 33, 48, 70]),
        output_size=pick.randint(4, 50),
        subsample=pick.choice([(2, 2, 1, 1), (1, 2), None]),
    )
    lengths = torch.randint(1, 50, (pick.randint(1, 19),)).sort(descending=True).values
    x = torch.randn(len(lengths), lengths[0], bands)
    assert_same(stock, FastRNNEncoder, x, [lengths], bfloat16, tolerance)


@PRECISIONS
@pytest.mark.parametrize("seed", range(12))
def test_decoder(seed, bfloat16, tolerance):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    stock = RNNDecoder(
        vocab_size=11,
        encoder_output_size=(width := pick.randint(4, 50)),
        num_layers=pick.randint(1, 3),
        hidden_size=pick.choice([5, 16, 33, 48]),
        context_residual=pick.random() < 0.5,
        att_conf={
            "adim": pick.randint(3, 50),
            "aconv_chans": pick.choice([1, 4, 10, 19]),
            "aconv_filts": pick.choice([1, 5, 100]),
        },
    )
    batch = pick.randint(1, 19)
    frames, lengths = torch.randint(1, 40, (batch,)), torch.randint(1, 12, (batch,))
    x = 3 * torch.randn(batch, frames.max(), width)
    tokens = torch.randint(11, (batch, lengths.max()))
    assert_same(stock, FastRNNDecoder, x, [frames, tokens, lengths], bfloat16, tolerance)


def test_decoder_gradient_with_dropout_matches_finite_differences():
    torch.manual_seed(0)
    decoder = FastRNNDecoder(7, 6, hidden_size=9, dropout=0.4, att_conf={"adim": 5})
    x, tokens = 3 * torch.randn(3, 8, 6), torch.randint(7, (3, 6))
    weight = decoder.decoder[0].weight_hh
    decoder.att_list[0].mlp_dec.weight.data *= 20
    direction = torch.randn_like(weight)

    def loss(shift):
        torch.manual_seed(1)
        weight.data += shift * direction
        return decoder(x, torch.tensor([8, 5, 7]), tokens, torch.tensor([4, 6, 2]))[0].sum()

    loss(0).backward()
    slope = (loss(1e-2) - loss(-2e-2)).item() / 2e-2
    assert (weight.grad * direction).sum().item() == pytest.approx(slope, rel=5e-3)


def test_a_cpu_without_avx512_gets_the_same_results_and_float32():
    generic = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    check = (
        "import pytest, sys; from espnet_dies.asr.fast import simd\n"
        "assert not simd.FAST_BFLOAT16 and simd.LANES == 8\n"
        "sys.exit(pytest.main([sys.argv[1], '-q', '-k', 'False']))"
    )
    subprocess.run([sys.executable, "-c", check, __file__], env=generic, check=True)
