import math

import numpy as np

from espnet_dies.evolution.budget import Sizer
from espnet_dies.evolution.genes import Gene, Genome

GENOME = Genome(
    {
        "units": Gene(init=320, range=(32, 1024), scale="log", type="int"),
        "width": Gene(init=64, range=(10, 250), scale="log", type="int", step=8, spread=0.5),
        "kernel": Gene(init=15, range=(2, 32), type="odd"),
        "layers": Gene(init=1, range=(1, 4), type="int"),
        "weight": Gene(init=0.3, range=(0.01, 0.99), scale="logit"),
        "kind": Gene(init="gru", type="choice", choices=["lstm", "gru"]),
    }
)


def test_the_origin_is_the_initial_individual():
    assert GENOME.express(GENOME.box.start) == {n: g.init for n, g in GENOME.genes.items()}


def test_scales():
    assert GENOME.genes["units"].value(math.log(2)) == 640
    assert GENOME.genes["width"].value(2 * math.log(2)) == 128
    assert GENOME.genes["weight"].value(math.log(7 / 3)) == 0.5


def test_every_sample_is_a_legal_value():
    rng = np.random.default_rng(0)
    for vector in GENOME.box.fold(rng.normal(0, 5, (500, 6))):
        values = GENOME.express(vector, rng.standard_normal(6))
        assert values["width"] % 8 == 0 and values["kernel"] % 2 == 1
        assert values.pop("kind") in ("lstm", "gru")
        for name, value in values.items():
            assert GENOME.genes[name].range[0] <= value <= GENOME.genes[name].range[1]


def test_an_integer_at_its_bound_can_leave_however_narrow_the_distribution():
    draws = np.random.default_rng(0).standard_normal(1000)
    assert 20 < sum(GENOME.genes["layers"].value(0, draw) == 2 for draw in draws) < 100


def test_a_budget_scales_widths_first_and_leaves_other_genes_alone():
    sizer = Sizer(GENOME, lambda v: v["units"] * v["width"] * v["layers"])
    deep = np.array([0, 0, 0, 5, 1, 0.0])
    assert sizer.shrink(deep, 10**6) is deep
    for budget in (5000, 300_000):
        fitted = sizer.fill(deep, budget)
        assert 0.7 * budget < sizer.size(fitted) <= budget and (fitted[2:] == deep[2:]).all()
    assert GENOME.express(sizer.shrink(deep, 600))["layers"] == 1
