"""The families of priors: their arguments, which of those are proper, and a typical value."""

import math
from collections.abc import Iterable

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.evaluate import Scope
from pdecm.compiler.ir.model import Model, Prior
from pdecm.compiler.ir.walk import params_in

ARGUMENTS = {
    "normal": ("mean", "sd"),
    "lognormal": ("mu", "sigma"),
    "gamma": ("shape", "rate"),
    "beta": ("a", "b"),
    "uniform": ("lo", "hi"),
    "triangular": ("lo", "mode", "hi"),
    "dirichlet": ("weight",),
}
CONDITIONS = {
    "normal": "sd must be more than 0",
    "lognormal": "sigma must be more than 0",
    "gamma": "the shape and the rate must be more than 0",
    "beta": "a and b must be more than 0",
    "uniform": "lo must be less than hi",
    "triangular": "lo must be less than hi, and the mode must be from lo to hi",
    "dirichlet": "no weight may be negative, and each distribution needs one that is more than 0",
}
_OFF_CENTRE = 1e-6  # of the spread: a model may divide by a centre of 0, or multiply a vague one by large data


def shape_of(prior: Prior) -> tuple[int, ...]:
    return tuple(logvar.domain.size for logvar in prior.logvars)


def members_of(prior: Prior) -> Ints | None:
    """The places in a Dirichlet param's array, as [distribution, outcome]."""
    if prior.simplex is None:
        return None
    shape = shape_of(prior)
    places = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), prior.logvars.index(prior.simplex), -1)
    return places.reshape(-1, prior.simplex.domain.size)


def every_value(prior: Prior) -> Scope:
    """A row for each of the param's values, in the order of its array, at the first draw."""
    shape = shape_of(prior)
    positions = np.indices(shape).reshape(len(shape), math.prod(shape))
    return Scope(dict(zip(prior.logvars, positions, strict=True)), lambda draw: np.zeros(1))


def is_proper(prior: Prior, arguments: list[Floats]) -> Mask:
    """For each value, given each argument's."""
    match prior.family, arguments:
        case "normal" | "lognormal", [_, spread]:
            return spread > 0
        case "uniform", [low, high]:
            return low < high
        case "triangular", [low, mode, high]:
            return (low < high) & (low <= mode) & (mode <= high)
        case "dirichlet", [weights]:
            return np.asarray((weights >= 0) & (_totals(prior, weights) != 0))
    return np.asarray(np.greater(arguments, 0).all(axis=0))


def typical(prior: Prior, arguments: list[Floats]) -> Floats:
    """A value near the middle, at which the model is compiled and checked."""
    match prior.family, arguments:
        case "normal", [mean, sd]:
            return mean + _OFF_CENTRE * sd
        case "lognormal", [mu, sigma]:
            return np.exp(mu + _OFF_CENTRE * sigma)
        case "gamma", [shape, rate]:
            return shape / rate
        case "beta", [a, b]:
            return a / (a + b)
        case "dirichlet", [weights]:
            return weights / _totals(prior, weights)
    return np.asarray(np.mean(arguments, axis=0) + _OFF_CENTRE * (arguments[-1] - arguments[0]))


def _totals(prior: Prior, weights: Floats) -> Floats:
    """For each value, that of the weights in its distribution."""
    table = weights.reshape(shape_of(prior))
    totals = table.sum(prior.logvars.index(prior.simplex), keepdims=True)
    return np.broadcast_to(totals, table.shape).ravel()


def with_hyperparams(model: Model, names: Iterable[str]) -> set[str]:
    """These params, and all that their priors rest on."""
    found = set(names)
    for prior in reversed(model.priors):
        if prior.name in found:
            found |= params_in(*prior.arguments)
    return found
