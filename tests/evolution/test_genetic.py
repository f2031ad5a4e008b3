import numpy as np
import pytest

from espnet_dies.evolution.genes import Box
from espnet_dies.evolution.genetic import GeneticAlgorithm, roulette_shares


def algorithm(size, population, bits=3, **settings):
    """Its levels are the whole numbers."""
    box = Box(np.zeros(size), np.zeros(size), np.full(size, 2.0**bits - 1))
    return GeneticAlgorithm(box, population, 0, 1, bits=bits, **settings)


def bred(strategy, points, fitness):
    strategy.tell(np.array(points, float), fitness)
    return strategy.ask()


@pytest.mark.parametrize(("gray", "code"), [(False, "101011"), (True, "111010")])
def test_coding_by_hand(gray, code):
    chromosome = algorithm(2, 3, gray=gray).encode(np.array([[5.2, 2.7]]))
    assert "".join(map(str, chromosome[0])) == code


@pytest.mark.parametrize("gray", [False, True])
@pytest.mark.parametrize("bits", [2, 7, 16, 32])
def test_decoding_undoes_coding(gray, bits):
    points = np.random.default_rng(bits).integers(2**bits, size=(20, 5)).astype(float)
    points[0, :2] = 0, 2**bits - 1
    strategy = algorithm(5, 3, bits, gray=gray)
    assert (strategy.decode(strategy.encode(points)) == points).all()


@pytest.mark.parametrize(
    ("fitness", "odds"), [([1, 2, 4], [4, 2, 1]), ([0, 1, 3], [4, 2, 1]), ([-2, 0], [2, 1])]
)
def test_roulette_shares_by_hand(fitness, odds):
    assert roulette_shares(np.array(fitness)) == pytest.approx(np.array(odds) / sum(odds))


def test_parents_are_drawn_by_their_shares():
    children = bred(algorithm(1, 7000, crossover=0, mutation=0), [[0], [1], [2]], [1, 2, 4])
    assert np.bincount(children[:, 0].astype(int)) == pytest.approx([4000, 2000, 1000], rel=0.07)


def test_crossover_cuts_once_anywhere_at_its_rate():
    strategy = algorithm(4, 3000, crossover=0.7, mutation=0, gray=False)
    switches = np.diff(strategy.encode(bred(strategy, [[0] * 4, [7] * 4], [1, 1]))) != 0
    assert switches.sum(1).max() == 1 and switches.any(0).all()
    assert switches.any(1).mean() == pytest.approx(0.7 / 2, abs=0.03)  # Half the couples differ.


def test_mutation_flips_each_bit_at_its_rate():
    strategy = algorithm(4, 3000, mutation=0.1)
    flipped = strategy.encode(bred(strategy, [[0] * 4], [1]))
    assert flipped.mean(0) == pytest.approx([0.1] * 12, abs=0.025)


def test_only_elites_outlive_a_generation():
    strategy = algorithm(1, 4, children=300, elites=2, crossover=0, mutation=0)
    assert len(strategy.ask()) == 4
    bred(strategy, [[0], [1], [2], [3]], [1.3, 1.0, 1.2, 1.1])
    children = bred(strategy, [[7]], [2.0])
    assert len(children) == 300 and set(children[:, 0]) == {1, 3, 7}
