"""What draws say of a distribution. Values are [draw, number], and weights are [draw] and sum to 1."""

import numpy as np

from pdecm.common.arrays import Floats, Ints

STANDARD_ERRORS = 3  # by which an estimated `require` must hold, or an estimated gain be clear of 0
UNSEEN_DRAWS = 2  # the standard error, in draws, of how often a value comes up that never did


def effective_count(weights: Floats) -> float:
    """How many draws of equal weight these are worth, whatever their sum: Kish (1965), "Survey sampling"."""
    return float(weights.sum() ** 2 / (weights @ weights))


def systematic_sample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """So many draws, in order, each about as often as its share of the weights says: Kitagawa (1996)."""
    reached = np.cumsum(weights)
    return np.searchsorted(reached[:-1] / reached[-1], (np.arange(count) + rng.random()) / count, side="right")


def deviations(values: Floats, weights: Floats) -> Floats:
    return np.asarray(np.sqrt(weights @ (values - weights @ values) ** 2))


def quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """[level, number]. The levels are [level], or else [level, number]."""
    order = np.argsort(values.T, axis=1)
    reached = weights[order].cumsum(1)
    ranks = np.stack([(reached < np.reshape(level, (-1, 1))).sum(1) for level in levels], 1).clip(max=len(weights) - 1)
    return np.take_along_axis(values.T, np.take_along_axis(order, ranks, 1), 1).T
