"""The contract that every strategy keeps, and what is particular to CMA-ES."""

import functools
import math

import numpy as np
import pytest

from espnet_dies.evolution.genes import Box
from espnet_dies.evolution.strategies import CMAES, STRATEGIES

KINDS = STRATEGIES | {
    "plain": functools.partial(CMAES, plain=True),
    "diagonal": functools.partial(CMAES, diagonal=True),
}
LEARNERS = {name: kind for name, kind in KINDS.items() if name != "random"}
every_strategy = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def box(size):
    return Box(np.zeros(size), np.full(size, -2.0), np.full(size, 3.0))


def sphere(x):
    return float(np.square(x - 1.5).sum())


def rosenbrock(x):
    return float((100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum())


def minimise(strategy, function, generations):
    asked = []
    for _ in range(generations):
        asked.append(strategy.ask())
        strategy.tell(asked[-1], [function(x) for x in asked[-1]])
    return np.array(asked)


@every_strategy
@pytest.mark.parametrize(("size", "population"), [(1, 3), (1, 6), (5, 3), (13, 15)])
def test_samples_stay_in_the_box(kind, size, population):
    asked = minimise(kind(box(size), population, 0, 4.0), lambda x: -x.sum(), 20)
    assert asked.shape == (20, population, size)
    assert asked.min() >= -2 and asked.max() <= 3


@every_strategy
@pytest.mark.parametrize("size", [4, 301])  # From 300 on, pycma adapts its step in another way.
def test_the_seed_alone_decides(kind, size):
    def run(seed, global_seed):
        np.random.seed(global_seed)
        return minimise(kind(box(size), 6, seed, 0.5), sphere, 5)

    assert (run(0, 1) == run(0, 2)).all()
    assert (run(0, 1) != run(1, 1)).any()


@every_strategy
def test_replay_from_stored_numbers_resumes_exactly(kind):
    whole = minimise(kind(box(4), 6, 3, 0.5), sphere, 6)
    resumed = kind(box(4), 6, 3, 0.5)
    for points in whole[:4].tolist():
        resumed.ask()
        resumed.tell(np.array(points), [sphere(np.array(x)) for x in points])
    assert (minimise(resumed, sphere, 2) == whole[4:]).all()


@every_strategy
def test_a_failure_ranks_last(kind):
    def run(failure):
        return minimise(kind(box(3), 8, 0, 0.5), lambda x: failure if x[0] > 1 else sphere(x), 8)

    assert (run(math.nan) == run(1e9)).all() and (run(math.inf) == run(1e9)).all()


@every_strategy
@pytest.mark.parametrize("earlier", [0, 1])
def test_a_generation_of_failures_moves_nothing(kind, earlier):
    told, untold = kind(box(3), 6, 0, 0.5), kind(box(3), 6, 0, 0.5)
    for strategy in (told, untold):
        minimise(strategy, sphere, earlier)
    told.tell(told.ask(), [math.inf] * 6)
    untold.ask()
    assert (told.ask() == untold.ask()).all()


@every_strategy
@pytest.mark.parametrize(("function", "least"), [(sphere, 0), (rosenbrock, 0), (np.sum, -4)])
def test_the_best_sample_nears_a_known_minimum(kind, function, least):
    asked = minimise(kind(box(2), 200, 1, 1.5), function, 40)
    assert min(map(function, asked.reshape(-1, 2))) == pytest.approx(least, abs=0.1)


@pytest.mark.parametrize("kind", LEARNERS.values(), ids=LEARNERS)
@pytest.mark.parametrize(("function", "optimum"), [(sphere, 1.5), (lambda x: -x.sum(), 3)])
def test_learning_finds_an_optimum_that_random_search_cannot(kind, function, optimum):
    def miss(kind):
        asked = minimise(kind(box(5), 15, 1, 0.55), function, 150)
        return np.abs(min(asked.reshape(-1, 5), key=function) - optimum).max()

    assert miss(kind) < 0.05 and miss(STRATEGIES["random"]) > 0.5


@pytest.mark.parametrize("kind", LEARNERS.values(), ids=LEARNERS)
def test_points_moved_before_evaluation_are_what_is_learnt(kind):
    def run(shift):
        strategy = kind(box(4), 12, 0, 0.2)
        points = strategy.ask() + shift
        strategy.tell(points, list(range(12)))
        return np.median(strategy.ask())

    assert run(0.5) > run(0) + 0.2


@pytest.mark.parametrize(
    ("function", "optimum", "generations"),
    [(sphere, 1.5, 80), (rosenbrock, 1, 250), (lambda x: -x.sum(), 3, 120)],
)
def test_cma_finds_the_optimum(function, optimum, generations):
    asked = minimise(CMAES(box(5), 15, 1, 0.55), function, generations)
    assert asked[-1].mean(0) == pytest.approx([optimum] * 5, abs=0.02)


def test_the_plain_update_moves_the_mean_by_eq_9_and_10():
    strategy = CMAES(Box(np.zeros(3), np.full(3, -99), np.full(3, 99)), 6, 0, 0.5, plain=True)
    points = strategy.ask()
    strategy.tell(points, [1, 2, 3, 4, 5, 6])
    weights = np.log(4 / np.array([1, 2, 3]))
    assert strategy._cma.mean == pytest.approx(weights @ points[:3] / weights.sum())
    assert strategy._cma.sigma == 0.5
    assert minimise(strategy, sphere, 150)[-1].mean(0) == pytest.approx([1.5] * 3, abs=0.1)
