import numpy as np
import pytest

from benchmarks.fronts import hypervolume
from espnet_dies.evolution.selection import Point


def test_hypervolume_is_the_mean_gain_over_log_budgets():
    rng = np.random.default_rng(0)
    budgets = np.geomspace(1e5, 1e6, 4001)
    for count in (0, 1, 5, 40):
        errors, sizes = rng.uniform(0, 30, count), 10 ** rng.uniform(4.5, 6.3, count)
        best = [errors[sizes <= budget].min(initial=20) for budget in budgets]
        found = [Point(error, size, "") for error, size in zip(errors, sizes, strict=True)]
        assert hypervolume(found) == pytest.approx(100 - 5 * np.mean(best), abs=0.1)
