"""Knapsacks that are hard to prove, and several that share a budget, against dynamic programming and plain HiGHS."""

import numpy as np
import pytest
from decisions.test_integer_programmes import best, by_plain_highs, campaign, programme_of
from support import quick_or_long

GAINS = {
    "uncorrelated": lambda weights, rng: rng.permutation(weights),
    "strongly correlated": lambda weights, rng: weights + 10,
    "inversely": lambda weights, rng: weights - 10,
    "almost strongly": lambda weights, rng: weights + rng.uniform(9.8, 10.2, len(weights)),
    "subset sum": lambda weights, rng: weights,
}


def knapsack(gains, weights, room):
    none = np.zeros(len(gains))
    amounts = [np.column_stack([none, weights]).ravel()]
    return programme_of([1] * len(gains), 2, np.column_stack([none, gains]).ravel(), amounts, [room])


@pytest.mark.parametrize("kind", GAINS)
def test_whole_weights_agree_with_dynamic_programming(kind):
    rng = np.random.default_rng(1)
    weights = rng.integers(1_100, 10_000, 1_200)
    gains = GAINS[kind](weights / 100, rng)
    most = np.zeros(100_003)
    for gain, weight in zip(gains, weights, strict=True):
        most[weight:] = np.maximum(most[weight:], most[:-weight] + gain)
    found = best(knapsack(gains, weights, len(most) - 1), methods=("Lagrangian core search",))
    assert found.is_proved
    assert found.value == pytest.approx(most[-1], rel=1e-9)


def test_real_weights_that_are_strongly_correlated_fill_the_room():
    weights = np.random.default_rng(2).uniform(1, 100, 10_000)
    room = 0.4 * weights.sum()
    most_items = np.searchsorted(np.cumsum(np.sort(weights)), room)
    found = best(knapsack(weights + 10, weights, room))
    assert found.is_proved
    assert found.value == pytest.approx(room + 10 * most_items, rel=1e-9)


@pytest.mark.parametrize("seed", range(quick_or_long(2, 4)))
def test_knapsacks_that_share_a_budget_have_a_true_bound(seed):
    programme = campaign(700, 4, seed, whole=True)
    most = by_plain_highs(programme)
    found = best(programme, methods=("Lagrangian core search",), gap=2e-4)
    assert programme.allows(found.counts)
    assert (1 - 1e-3) * most <= found.value <= most + 1e-6 <= found.bound + 2e-6
