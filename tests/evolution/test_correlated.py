import itertools
import math

import numpy as np
import pytest
from scipy import stats

from espnet_dies.errors import UserError
from espnet_dies.evolution import rotations
from espnet_dies.evolution.correlated import CorrelatedES
from espnet_dies.evolution.genes import Box


def box(size):
    return Box(np.zeros(size), np.full(size, -1e3), np.full(size, 1e3))


def mutated(angles, size, keys, spread):
    angles = angles.copy()
    rotations.inherit(angles, size, np.array(keys, np.uint64), np.float32(spread))
    return angles


def by_eq_6(vector, turns):
    """The product written out: pair by pair in the equation's order, with libm, in float64."""
    pairs = list(itertools.combinations(range(len(vector)), 2))
    angle = dict(zip(sorted(pairs, key=lambda p: (sum(p), p)), turns.tolist(), strict=True))
    z = vector.tolist()
    for i, j in reversed(pairs):
        sine, cosine = math.sin(math.tau * angle[i, j]), math.cos(math.tau * angle[i, j])
        z[i], z[j] = cosine * z[i] - sine * z[j], sine * z[i] + cosine * z[j]
    return z


@pytest.mark.parametrize("size", [2, 3, 8, 37, 200])
def test_a_child_is_turned_by_eq_6_with_the_angles_that_it_hands_down(size):
    rng = np.random.default_rng(size)
    angles = rng.uniform(-0.5, 0.5, size * (size - 1) // 2).astype(np.float32)
    steps, keys = rng.standard_normal((3, size), np.float32), np.array([1, 2, 2**63], np.uint64)
    turned = steps.copy()
    rotations.rotate(turned, angles, keys, np.float32(0.1))
    for before, after, key in zip(steps, turned, keys, strict=True):
        assert after == pytest.approx(by_eq_6(before, mutated(angles, size, [key], 0.1)), abs=1e-4)


def test_the_angles_noise_is_normal_and_independent():
    zeros = np.zeros(600 * 599 // 2, np.float32)
    first, second = (100 * mutated(zeros, 600, [key], 0.01) for key in (7, 8))
    assert stats.kstest(first, "norm").pvalue > 0.01 and np.abs(first).max() > 4
    assert len(np.unique(first)) > 0.99 * len(first)  # No stretch of the stream serves twice.
    for other in (second, np.roll(first, 1), np.roll(first, 32)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.01
        assert abs(np.corrcoef(first**2, other**2)[0, 1]) < 0.01
    assert 100 * mutated(zeros, 600, [7, 8], 0.01) == pytest.approx((first + second) / 2, abs=1e-5)


def test_an_angle_gives_the_covariance_of_eq_5():
    strategy = CorrelatedES(box(2), 50_000, 0, 1, tau=0, tau_common=0, beta=1e-9)
    strategy.sigmas[:], strategy.angles[:] = (3, 1), 0.4 / math.tau
    (first, shared), (_, second) = np.cov(strategy.ask().T)
    assert shared == pytest.approx((first - second) * math.tan(2 * 0.4) / 2, rel=0.03)


def test_the_best_child_replaces_its_parent_with_the_rates_of_eq_3_and_4():
    logs, angles = [], []
    for seed in range(400):
        strategy = CorrelatedES(box(16), 3, seed, 1)
        strategy.tell(points := strategy.ask(), [5, 4, 6])
        assert (strategy.mean == points[1]).all()
        logs.append(np.log(strategy.sigmas))
        angles.append(math.tau * strategy.angles)
    assert np.var(logs, axis=1, ddof=1).mean() == pytest.approx(1 / 8, rel=0.07)
    assert np.mean(logs, axis=1).var() == pytest.approx(1 / 32 + 1 / 8 / 16, rel=0.2)
    assert np.degrees(np.std(angles)) == pytest.approx(5, rel=0.02)


def test_angles_pay_in_a_slanted_valley():
    def least(beta, seed):
        strategy = CorrelatedES(box(2), 15, seed, 1, beta=beta)
        for _ in range(150):
            x, y = (points := strategy.ask()).T
            strategy.tell(points, fitness := (x + y - 9) ** 2 + 1e4 * (x - y) ** 2)
        return fitness.min()

    with_angles, without = (np.median([least(b, s) for s in range(5)]) for b in (0.0873, 0))
    assert with_angles < without / 100


def test_too_many_angles_are_refused():
    with pytest.raises(UserError, match="up to 20,000 genes"):
        CorrelatedES(box(20_001), 3, 0, 1)
    assert CorrelatedES(box(20_001), 3, 0, 1, beta=0).ask().shape == (3, 20_001)
