import random

from espnet_dies.evolution.selection import (
    Point,
    choose_model,
    choose_parent,
    choose_teacher,
    pareto_fitness,
    pareto_front,
    weighted_fitness,
)

BIG, INITIAL, SMALL, TINY = (
    Point(12, 900, "big"),
    Point(16, 800, "initial"),
    Point(11.8, 300, "small"),
    Point(12.2, 100, "tiny"),
)
ALL = [BIG, INITIAL, SMALL, TINY]


def test_eq_12():
    assert weighted_fitness(Point(15, 6e6, ""), 8e6, 1, 1) == 15.75
    assert weighted_fitness(Point(15, 6e6, ""), 8e6, 2, 4) == 33


def test_the_front_is_exactly_the_undominated():
    pick = random.Random(0)
    for _ in range(50):
        pairs = {(pick.randint(0, 9), pick.randint(0, 9)) for _ in range(20)}
        free = {
            p for p in pairs if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in pairs)
        }
        assert {(p.error, p.cost) for p in pareto_front(Point(*p, "") for p in pairs)} == free


def test_pareto_fitness_counts_the_ancestors_front():
    assert pareto_fitness([INITIAL, TINY, BIG], [SMALL]) == [1.5, 0.5, 1]


def test_the_papers_teacher_is_never_smaller_than_the_initial_individual():
    assert choose_teacher(ALL, INITIAL.cost) == BIG
    assert choose_teacher([INITIAL, SMALL], INITIAL.cost) == INITIAL
    assert choose_teacher(ALL) == SMALL


def test_the_parent_is_the_nearest_on_the_front_that_is_large_enough():
    assert [choose_parent(ALL, size) for size in (50, 120, 200, 5000)] == [TINY, TINY, SMALL, SMALL]


def test_the_chosen_model():
    assert choose_model(ALL) == SMALL
    assert choose_model([*ALL, tie := Point(11.8, 299, "z")]) == tie
    assert choose_model(ALL, max_cost=299) == choose_model(ALL, max_degradation=0.5) == TINY
    assert choose_model(ALL, max_cost=99) is None
