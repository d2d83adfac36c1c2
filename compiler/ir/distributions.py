"""The named distributions on the integers: ln of a value's probability, its derivatives, and the tails.

Each function takes arrays that broadcast. scipy is imported on first use, so other models do not wait for it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Mask
from pdecm.compiler.ir.poisson import log_poisson, poisson_tail
from pdecm.compiler.ir.rounded import Rounded, log_gamma_tails, log_normal_tails

_ROUNDING = 1e-12  # by which a mean or a probability may pass its end
_STEP = 1e-3  # of a finite difference, in deviations


class Family(Struct, frozen=True):
    """All but `is_proper` take a whole number first, and then arguments that are proper."""

    arguments: tuple[str, ...]
    condition: str
    is_proper: Callable[..., Mask]
    log_probability: Callable[..., Floats]
    slopes: Callable[..., tuple[Floats, ...]]  # of `log_probability`, by each argument
    at_most: Callable[..., Floats]
    above: Callable[..., Floats]


def special() -> Any:
    """`scipy.special`, which takes long to load."""
    import scipy.special

    return scipy.special


def five_point_slope(function: Callable[[Floats], Floats], at: Floats, step: Floats) -> Floats:
    near = [function(at + times * step) for times in (-2, -1, 1, 2)]
    return (near[0] - near[3] + 8 * (near[2] - near[1])) / (12 * step)


def _log_binomial(k: Floats, n: Floats, p: Floats) -> Floats:
    p = np.clip(p, 0, 1)
    ways = -np.log1p(n) - special().betaln(k + 1, np.maximum(n - k, 0) + 1)
    logs = ways + _times_log(k, p) + special().xlog1py(n - k, -p)
    return np.where((k < 0) | (k > n), -np.inf, np.minimum(logs, 0))


def _log_negative_binomial(k: Floats, mean: Floats, size: Floats) -> Floats:
    mean = np.maximum(mean, 0)
    ways = np.where(k > 0, -np.log(k) - special().betaln(np.maximum(k, 1), size), 0)
    return np.where(k < 0, -np.inf, ways + _times_log(k, mean / (mean + size)) - size * np.log1p(mean / size))


def _times_log(count: Floats, base: Floats) -> Floats:
    return np.where(count == 0, 0.0, count * np.log(base))


def _over(count: Floats, base: Floats) -> Floats:
    return np.where(count == 0, 0.0, count / base)


def _negative_binomial_slopes(k: Floats, mean: Floats, size: Floats) -> tuple[Floats, ...]:
    digamma = special().digamma
    by_size = digamma(k + size) - digamma(size) - np.log1p(mean / size) + (mean - k) / (mean + size)
    return _over(k, mean) - (k + size) / (mean + size), by_size


def _binomial_above(k: Floats, n: Floats, p: Floats) -> Floats:
    return np.where(k < 0, 1.0, np.where(k >= n, 0.0, special().betainc(k + 1, n - k, np.clip(p, 0, 1))))


def _binomial_at_most(k: Floats, n: Floats, p: Floats) -> Floats:
    return np.where(k < 0, 0.0, np.where(k >= n, 1.0, special().betaincc(k + 1, n - k, np.clip(p, 0, 1))))


def _odds(mean: Floats, size: Floats) -> Floats:
    return np.asarray(np.maximum(mean, 0) / (mean + size))


def _score(x: Floats, mean: Floats, sd: Floats) -> Floats:
    return (x - mean) / sd


def _log_score(x: Floats, mu: Floats, sigma: Floats) -> Floats:
    return _score(np.log(np.maximum(x, 0)), mu, sigma)


def _gaussian(arguments: tuple[str, str], score: Callable[[Floats, Floats, Floats], Floats]) -> Family:
    """That of a number whose `score` is standard normal."""
    rounded = Rounded(lambda x, centre, spread: log_normal_tails(score(x, centre, spread)))

    def slopes(k: Floats, centre: Floats, spread: Floats) -> tuple[Floats, ...]:
        own = rounded.log_probability(k, centre, spread)
        low, high = (np.nan_to_num(score(end, centre, spread), neginf=-1e100) for end in (k - 0.5, k + 0.5))
        at_low, at_high = (np.exp(-z * z / 2 - own) / (spread * np.sqrt(2 * np.pi)) for z in (low, high))
        return at_low - at_high, low * at_low - high * at_high

    condition = f"{arguments[1]} must be more than 0"
    return Family(
        arguments, condition, lambda _, s: s > 0, rounded.log_probability, slopes, rounded.at_most, rounded.above
    )


_GAMMA = Rounded(lambda x, shape, rate: log_gamma_tails(shape, np.maximum(x, 0) * rate))


def _gamma_slopes(k: Floats, shape: Floats, rate: Floats) -> tuple[Floats, ...]:
    """The incomplete gamma function has no closed derivative by its shape, so that is a five-point difference."""
    step = _STEP * np.minimum(shape, np.sqrt(shape))
    own = _GAMMA.log_probability(k, shape, rate)
    ends = (np.maximum(end, 0) * rate for end in (k - 0.5, k + 0.5))
    at_low, at_high = (np.exp(shape * np.log(x) - x - special().gammaln(shape) - own) for x in ends)
    return five_point_slope(lambda near: _GAMMA.log_probability(k, near, rate), shape, step), (at_high - at_low) / rate


FAMILIES = {
    "binomial": Family(
        ("n", "p"),
        "n must be 0 or more, and p from 0 to 1",
        lambda n, p: (n >= 0) & (p >= -_ROUNDING) & (p <= 1 + _ROUNDING),
        _log_binomial,
        lambda k, n, p: (np.zeros(()), _over(k, p) - _over(n - k, 1 - p)),
        _binomial_at_most,
        _binomial_above,
    ),
    "poisson": Family(
        ("mean",),
        "the mean must be 0 or more",
        lambda mean: mean >= -_ROUNDING,
        log_poisson,
        lambda k, mean: (_over(k, mean) - 1,),
        partial(poisson_tail, is_upper=False),
        partial(poisson_tail, is_upper=True),
    ),
    "negative_binomial": Family(
        ("mean", "size"),
        "the mean must be 0 or more, and the size more than 0",
        lambda mean, size: (mean >= -_ROUNDING) & (size > 0),
        _log_negative_binomial,
        _negative_binomial_slopes,
        lambda k, mean, size: np.where(k < 0, 0.0, special().betaincc(k + 1, size, _odds(mean, size))),
        lambda k, mean, size: np.where(k < 0, 1.0, special().betainc(k + 1, size, _odds(mean, size))),
    ),
    "normal": _gaussian(("mean", "sd"), _score),
    "lognormal": _gaussian(("mu", "sigma"), _log_score),
    "gamma": Family(
        ("shape", "rate"),
        "the shape and the rate must be more than 0",
        lambda shape, rate: (shape > 0) & (rate > 0),
        _GAMMA.log_probability,
        _gamma_slopes,
        _GAMMA.at_most,
        _GAMMA.above,
    ),
}


def log_probability(family: str, value: Floats, *arguments: Floats) -> Floats:
    """Of the value itself, whatever the range: -inf if it cannot occur, and NaN if the arguments are not proper."""
    with np.errstate(all="ignore"):
        return _where_proper(family, arguments, FAMILIES[family].log_probability(value, *arguments))


def slopes(family: str, value: Floats, *arguments: Floats) -> tuple[Floats, ...]:
    """The derivatives of `log_probability` by each argument, where it is finite. That by a binomial's n is 0."""
    with np.errstate(all="ignore"):
        return FAMILIES[family].slopes(value, *arguments)


def probability(family: str, value: Floats, low: Floats, high: Floats, *arguments: Floats) -> Floats:
    """Of a value of the range `low..high`, whose ends take what lies beyond them."""
    own = FAMILIES[family]
    chances = np.exp(own.log_probability(value, *arguments))
    if np.any(value == low):
        chances = np.where(value == low, 1.0 if low == high else own.at_most(low, *arguments), chances)
    if low < high and np.any(value == high):
        chances = np.where(value == high, own.above(high - 1, *arguments), chances)
    return _where_proper(family, arguments, chances)


def outside(family: str, low: Floats, high: Floats, *arguments: Floats) -> Floats:
    """The probability that lies beyond the ends of `low..high`."""
    own = FAMILIES[family]
    return _where_proper(family, arguments, own.at_most(low - 1, *arguments) + own.above(high, *arguments))


def _where_proper(family: str, arguments: tuple[Floats, ...], values: Floats) -> Floats:
    is_proper = FAMILIES[family].is_proper(*arguments) & ~np.isnan(sum(arguments))
    return np.asarray(values) if np.all(is_proper) else np.where(is_proper, values, np.nan)


def log_softmax(chosen: Floats, *scores: Floats) -> Floats:
    """`chosen` is the score of the value. The derivative by it is 1, and by each of the scores minus its softmax."""
    every = np.array(np.broadcast_arrays(*scores))
    top = every.max(axis=0)
    return np.asarray(chosen - top - np.log(np.exp(every - top).sum(axis=0)))
