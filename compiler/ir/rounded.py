"""A continuous distribution, rounded to the nearest integer. Its logarithms hold where floats underflow."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats

_UNDERFLOW = 1e-280
_LEVELS = 60  # of a continued fraction; so far out in a tail, a few would do


class Rounded(Struct, frozen=True):
    log_tails: Callable[..., tuple[Floats, Floats]]  # ln of the chances below and above a point, given the arguments

    def log_probability(self, k: Floats, *arguments: Floats) -> Floats:
        """The difference is taken in the smaller tail, where it does not cancel."""
        before, from_here = self.log_tails(k - 0.5, *arguments)
        up_to_here, after = self.log_tails(k + 0.5, *arguments)
        is_low = up_to_here < from_here
        larger = np.where(is_low, up_to_here, from_here)
        smaller = np.where(is_low, before, after)
        return np.where(np.isneginf(larger), -np.inf, larger + np.log(-np.expm1(np.minimum(smaller - larger, 0))))

    def at_most(self, k: Floats, *arguments: Floats) -> Floats:
        return np.exp(self.log_tails(k + 0.5, *arguments)[0])

    def above(self, k: Floats, *arguments: Floats) -> Floats:
        return np.exp(self.log_tails(k + 0.5, *arguments)[1])


def log_normal_tails(score: Floats) -> tuple[Floats, Floats]:
    from scipy.special import log_ndtr

    smaller = log_ndtr(-np.abs(score))
    larger = np.log1p(-np.exp(smaller))
    return np.where(score < 0, smaller, larger), np.where(score < 0, larger, smaller)


def log_gamma_tails(shape: Floats, x: Floats) -> tuple[Floats, Floats]:
    """For a rate of 1."""
    from scipy.special import gammainc, gammaincc, gammaln

    shape, x = np.broadcast_arrays(shape, x)
    tails = []
    for tail, fraction in (gammainc, _lower_fraction), (gammaincc, _upper_fraction):
        chances = np.asarray(tail(shape, x))
        logs = np.asarray(np.log(chances))
        if (is_far := (chances < _UNDERFLOW) & (x > 0)).any():
            a, at = shape[is_far], x[is_far]
            logs[is_far] = a * np.log(at) - at - gammaln(a) - np.log(fraction(a, at))
        tails.append(logs)
    return tails[0], tails[1]


def _lower_fraction(a: Floats, x: Floats) -> Floats:
    """x^a e^-x over the lower incomplete gamma function: DLMF 8.9.1."""
    rest = np.zeros_like(x)
    for n in range(_LEVELS, 0, -1):
        rest = (a + n - 1) * x / (a + 2 * n - 1 + n * x / (a + 2 * n - rest))
    return a - rest


def _upper_fraction(a: Floats, x: Floats) -> Floats:
    """The same over the upper one: Legendre's continued fraction, the even part of DLMF 8.9.2."""
    rest = np.zeros_like(x)
    for n in range(_LEVELS, 0, -1):
        rest = n * (n - a) / (x + 2 * n + 1 - a - rest)
    return x + 1 - a - rest
