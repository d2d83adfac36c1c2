"""Poisson probabilities. Modest ones are summed here, since importing scipy takes longer than most plans do."""

import math
from functools import cache

import numpy as np

from pdecm.common.arrays import Floats

_LISTED = 2_048  # factorials
_MOST_TERMS = 4_000_000  # of the series of all the tails that are asked for at once


def log_poisson(k: Floats, mean: Floats) -> Floats:
    mean = np.maximum(mean, 0)
    return np.where(k < 0, -np.inf, np.where(k == 0, 0.0, k * np.log(mean)) - mean - _log_factorial(k))


def poisson_tail(k: Floats, mean: Floats, is_upper: bool) -> Floats:
    """The chance of more than k, or else of k at most."""
    k, mean = np.maximum(k, -1), np.maximum(mean, 0)
    is_past_mean = k + 1 > mean
    # The tail that lies away from the mean is summed. After so many terms, the rest is below the rounding of floats.
    terms = 25 + 9 * math.sqrt(np.max(mean, initial=0)) if is_past_mean.any() else np.max(k, initial=0)
    if not (_are_listed(k + 1) and terms * is_past_mean.size <= _MOST_TERMS):
        from scipy import special

        return np.where(k < 0, float(is_upper), (special.gammainc if is_upper else special.gammaincc)(k + 1, mean))
    steps = np.arange(int(terms)).reshape(-1, *[1] * is_past_mean.ndim)
    with np.errstate(all="ignore"):
        ratios = np.where(is_past_mean, mean / (k + 2 + steps), np.maximum(k - steps, 0) / np.maximum(mean, 1))
        outer = np.exp(log_poisson(k + is_past_mean, mean)) * (1 + ratios.cumprod(axis=0).sum(axis=0))
    return np.asarray(np.where(is_past_mean == is_upper, outer, 1 - outer))


def _log_factorial(k: Floats) -> Floats:
    if _are_listed(counts := np.maximum(k, 0)):
        return np.asarray(_log_factorials()[counts.astype(np.int64)])
    from scipy import special

    return np.asarray(special.gammaln(k + 1))


def _are_listed(counts: Floats) -> bool:
    return bool(np.all((counts < _LISTED) & (counts == np.floor(counts))))


@cache
def _log_factorials() -> Floats:
    return np.array([math.lgamma(count + 1) for count in range(_LISTED)])
