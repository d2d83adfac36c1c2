"""Each family of priors on the whole real line: the values at given coordinates, and the density of those.

A normal prior may be centred by any degree from 0 to 1: Gorinova, Moore and Hoffman (2020), "Automatic
reparameterisation of probabilistic programs". Arrays are [point, value].
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.distributions import special
from pdecm.runtime.learning.posteriors.closed_forms import ClosedForm, log_softmax, totals

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
_LOGISTIC_SPREAD = 1.8
_WIDEST = 3.0  # of the logarithms, or log odds, at which a search begins


class Mapped(Struct, frozen=True, eq=False):
    """Given another function's derivative by the values, the last two differentiate its sum with the log density."""

    values: Floats
    log_density: Floats
    by_coordinates: Callable[[Floats], Floats]
    by_arguments: Callable[[Floats], Sequence[Floats]]


def mapped(family: str, at: Floats, arguments: Sequence[Floats], centring: Floats, members: Ints | None) -> Mapped:
    if members is not None:
        return _dirichlet(at, arguments[0], members)
    if family in ("normal", "lognormal"):
        found = normal(at, arguments[0], arguments[1], centring)
        return found if family == "normal" else _exponential(found)
    functions: dict[str, Callable[..., Mapped]] = {
        "gamma": _gamma,
        "beta": _beta,
        "uniform": _uniform,
        "triangular": _triangular,
    }
    return functions[family](at, *arguments)


def middle(form: ClosedForm, centring: Floats) -> tuple[Floats, Floats]:
    """Roughly, the centre and the spread of each coordinate under the prior."""
    first = form.arguments[0]
    match form.family, form.arguments:
        case "normal" | "lognormal", [mean, sd]:
            return centring * mean, sd**centring
        case "gamma", [shape, rate]:
            return np.log(shape / rate), np.minimum(_log_gamma_spread(shape), _WIDEST)
        case "beta", [a, b]:
            return np.log(a / b), np.minimum(np.hypot(_log_gamma_spread(a), _log_gamma_spread(b)), _WIDEST)
        case "dirichlet", [weights] if form.members is not None:
            greatest = np.empty(len(weights))
            greatest[form.members] = weights[form.members].max(1, keepdims=True)
            return np.log(weights / greatest), np.minimum(math.sqrt(2) * _log_gamma_spread(weights), _WIDEST)
    return np.zeros(len(first)), np.full(len(first), _LOGISTIC_SPREAD)


def normal(at: Floats, mean: Floats, sd: Floats, centring: Floats) -> Mapped:
    """At a centring of 1 the coordinate is the value, and at 0 it is the standard score."""
    log_width = centring * np.log(sd)
    width = np.exp(log_width)
    scale = sd / width
    score = (at - centring * mean) / width

    def by_arguments(slope: Floats) -> tuple[Floats, Floats]:
        by_mean = slope * (1 - centring * scale) + centring * score / width
        return by_mean, slope * (1 - centring) * score + centring * (score**2 - 1) / sd

    log_density = -(score**2) / 2 - (log_width + LOG_ROOT_TWO_PI)
    return Mapped(mean + sd * score, log_density, lambda slope: slope * scale - score / width, by_arguments)


def _exponential(inner: Mapped) -> Mapped:
    values = np.exp(inner.values)
    return Mapped(
        values,
        inner.log_density,
        lambda slope: inner.by_coordinates(slope * values),
        lambda slope: inner.by_arguments(slope * values),
    )


def _gamma(at: Floats, shape: Floats, rate: Floats) -> Mapped:
    values = np.exp(at)
    logs = at + np.log(rate)
    return Mapped(
        values,
        shape * logs - rate * values - _log_gamma(shape),
        lambda slope: shape + (slope - rate) * values,
        lambda slope: (logs - special().digamma(shape), shape / rate - values),
    )


def _beta(at: Floats, a: Floats, b: Floats) -> Mapped:
    up, down = _log_sigmoids(at)
    values = np.exp(up)

    def by_arguments(slope: Floats) -> tuple[Floats, Floats]:
        digamma = special().digamma
        return up - digamma(a) + digamma(a + b), down - digamma(b) + digamma(a + b)

    log_density = a * up + b * down + (_log_gamma(a + b) - _log_gamma(a) - _log_gamma(b))
    return Mapped(values, log_density, lambda slope: (a + slope * values) * np.exp(down) - b * values, by_arguments)


def _uniform(at: Floats, low: Floats, high: Floats) -> Mapped:
    up, down = _log_sigmoids(at)
    share = np.exp(up)
    rest = np.exp(down)
    return Mapped(
        low + (high - low) * share,
        np.where(low < high, up + down, np.nan),
        lambda slope: slope * (high - low) * share * rest + rest - share,
        lambda slope: (slope * rest, slope * share),
    )


def _triangular(at: Floats, low: Floats, mode: Floats, high: Floats) -> Mapped:
    """The coordinate is the log odds of the value's rank."""
    up, down = _log_sigmoids(at)
    share = np.exp(up)
    rest = np.exp(down)
    width = high - low
    is_rising = (share * width < mode - low) | (mode == high)
    side = np.where(is_rising, mode - low, high - mode)
    from_end = np.sqrt(np.where(is_rising, share, rest) * width * side)

    def by_arguments(slope: Floats) -> tuple[Floats, ...]:
        by_far_end = slope * from_end / (2 * width)
        by_mode = slope * from_end / (2 * side)
        by_near_end = slope - by_far_end - by_mode
        return np.where(is_rising, by_near_end, by_far_end), by_mode, np.where(is_rising, by_far_end, by_near_end)

    return Mapped(
        np.where(is_rising, low + from_end, high - from_end),
        np.where((low <= mode) & (mode <= high), up + down, np.nan),
        lambda slope: slope * from_end * np.where(is_rising, rest, share) / 2 + rest - share,
        by_arguments,
    )


def _dirichlet(at: Floats, weights: Floats, members: Ints) -> Mapped:
    """The coordinates are log ratios: 0 for one outcome of each distribution, and -inf for one of weight 0."""
    is_possible = np.isfinite(at)
    logs = np.where(is_possible, log_softmax(at, members), 0)
    values = np.exp(logs) * is_possible
    whole = totals(weights + 0.0, members)
    safe = np.where(weights == 0, 1, weights)

    def by_coordinates(slope: Floats) -> Floats:
        pulled = weights + np.where(is_possible, slope * values, 0)
        return np.asarray(pulled - values * totals(pulled, members))

    log_density = weights * logs - _log_gamma(safe) + _log_gamma(whole) / members.shape[1]
    digamma = special().digamma
    return Mapped(
        values, log_density, by_coordinates, lambda _: ((logs - digamma(safe) + digamma(whole)) * is_possible,)
    )


def _log_sigmoids(at: Floats) -> tuple[Floats, Floats]:
    shared = np.log1p(np.exp(-np.abs(at)))
    return np.minimum(at, 0) - shared, np.minimum(-at, 0) - shared


def _log_gamma_spread(shape: Floats) -> Floats:
    return np.asarray(np.sqrt(1 + shape) / shape)


def _log_gamma(values: Floats) -> Floats:
    """NaN where a prior's argument is not proper."""
    return np.where(values > 0, special().gammaln(values), np.nan)
