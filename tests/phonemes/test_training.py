import numpy as np
import pytest
import torch

from espnet_dies.errors import UserError
from espnet_dies.phonemes import config, network
from espnet_dies.phonemes.backprop import backpropagate
from espnet_dies.phonemes.config import METHODS, read_config
from espnet_dies.phonemes.network import Examples, MeanSquaredError, Network
from espnet_dies.phonemes.scoring import baselines, rates
from espnet_dies.phonemes.training import train

SMALL = Network(6, 5, 3)
SEPARABLE = Examples(np.eye(6, dtype=np.float32), np.arange(6) % 3)


def noise(count, shape):
    rng = np.random.default_rng(count)
    inputs = (rng.random((count, shape.inputs)) < 0.3).astype(np.float32)
    return Examples(inputs, rng.integers(shape.outputs, size=count))


def outputs_by_torch(shape, weights, inputs):
    values = torch.tensor(inputs).double()
    for layer in shape.layers(weights):
        values = torch.sigmoid(values @ layer[:, :-1].T + layer[:, -1])
    return values


def test_the_papers_network_has_3006_weights():
    assert Network(64, 36, 18).size == 64 * 36 + 36 + 36 * 18 + 18 == 3006


@pytest.mark.parametrize(("shape", "count"), [(SMALL, 1), (SMALL, 500), (Network(64, 36, 18), 300)])
def test_a_population_scores_as_its_members_do_in_torch(shape, count, monkeypatch):
    monkeypatch.setattr(network, "BLOCK", 1)
    examples, population = (
        noise(count, shape),
        np.random.default_rng(0).normal(size=(4, shape.size)),
    )
    outputs = [
        outputs_by_torch(shape, torch.tensor(w), examples.inputs).numpy() for w in population
    ]
    expected = np.square(outputs - np.eye(shape.outputs)[examples.labels]).mean((1, 2))
    assert MeanSquaredError(shape, examples)(population) == pytest.approx(expected, rel=1e-5)
    assert shape.activations(population[0], examples.inputs) == pytest.approx(outputs[0], abs=1e-5)


def test_an_epoch_takes_autograds_steps():
    examples, start = noise(20, SMALL), np.random.default_rng(0).normal(size=SMALL.size)
    weights = torch.tensor(start, requires_grad=True)
    for n in np.random.default_rng(5).permutation(20):
        miss = (
            outputs_by_torch(SMALL, weights, examples.inputs[n]) - torch.eye(3)[examples.labels[n]]
        )
        weights = weights - 0.7 * torch.autograd.grad(miss.square().sum() / 2, weights)[0]
    ours = next(backpropagate(SMALL, start, examples, 0.7, np.random.default_rng(5)))
    assert ours == pytest.approx(weights.detach().numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "settings", "evaluations"),
    [
        ("bp", {"epochs": 300, "desired_error": 0}, 300),
        ("ga", {"generations": 900, "limit": 6}, 10 + 899),
        ("es", {"generations": 150, "limit": 6, "sigma": 0.3}, 1500),
        ("cma", {"generations": 100, "limit": 6}, 1000),
    ],
)
def test_each_method_learns_and_counts_its_evaluations(name, settings, evaluations):
    curve, _ = train(METHODS[name](method=name, **settings), SMALL, SEPARABLE, 0)
    assert curve[-1].evaluations == evaluations
    assert curve[-1].error < curve[0].error / 3
    outputs = SMALL.activations(curve[-1].weights, SEPARABLE.inputs)
    assert (outputs.argmax(1) == SEPARABLE.labels).all()


def test_back_propagation_stops_at_the_desired_error():
    curve, _ = train(config.Backprop(method="bp", desired_error=0.01), SMALL, SEPARABLE, 0)
    assert curve[-1].evaluations < 1000 and curve[-1].error <= 0.01 < curve[-2].error


def test_rates_and_baselines_by_hand():
    phonemes = ["ah", "uw", "f", "b", "t"]
    matrix = np.diag([6, 0, 1, 0, 9])
    matrix[1, 0], matrix[2, 4], matrix[3, 4] = 2, 3, 9
    expected = {"vowels": 75, "fricatives": 25, "plosives": 50, "overall": 50}
    assert rates(matrix, phonemes) == expected
    deaf = baselines(np.array([0, 1, 1, 2, 4, 4, 4]), np.array([0, 1, 2, 3, 3, 3, 4]), phonemes)
    assert [[*rates(matrix, phonemes).values()] for matrix in deaf.values()] == [
        [0, 0, 25, 25 / 3],
        [50, 100, 25, 175 / 3],
    ]
    assert rates(np.diag([1, 0, 0, 0, 0]), phonemes) == {"vowels": 100, "overall": 100}


def test_the_presets_keep_table_2_and_equal_budgets():
    paper, compared = read_config("paper").methods, read_config("compare").methods
    for name, method in paper.items():
        assert method == compared[name] == METHODS[name](method=name)
    candidates = read_config("tuning").methods.values()
    assert all(method in candidates for name, method in compared.items() if "tuned" in name)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("methods.ga.elitsm=0.5", "methods.ga.elitsm: unknown key; did you mean 'elitism'"),
        ("methods.ga.method=gaa", "did you mean 'ga'"),
        ("methods.ess.sigma=1", "methods.ess: needs a 'method'"),
        ("methods.es.parents=10", "fewer than the population"),
        ("methods.a/b.method=bp", "names a folder"),
        ("methods={}", "is empty"),
        ("codewords=50", "codewords: .* a power of two"),
        ("hidden=256", "angles are limited to 20,000 weights"),
        ("hidden=200 methods.ga.population=1000", "limited to 10,000,000 weights"),
        ("seeds", "key=value"),
    ],
)
def test_config_mistakes(override, message):
    with pytest.raises(UserError, match=message):
        read_config("paper", override.split())
