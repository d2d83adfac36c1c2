"""The families of priors in closed form: their moments, quantiles, draws and Gauss rules."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.model import Prior
from pdecm.compiler.ir.walk import params_in
from pdecm.runtime.learning.posteriors import gauss_rules
from pdecm.runtime.learning.posteriors.gauss_rules import Rule
from pdecm.runtime.learning.posteriors.posterior import BATCHES

_MOST_STRATIFIED = 1_000_000  # numbers; inverting a distribution takes fifty times as long as drawing from it
_UNDERFLOW = 1e-200


class ClosedForm(Struct, frozen=True, eq=False):
    """Some values of a param, which are independent but for those of one Dirichlet distribution."""

    family: str
    arguments: tuple[Floats, ...]  # [value], or for draws also [draw, value]
    members: Ints | None = None  # of a Dirichlet: [distribution, outcome]

    @property
    def size(self) -> int:
        return int(self.arguments[0].shape[-1])

    def mean(self) -> Floats:
        match self.family, self.arguments:
            case "normal", [mean, _]:
                return mean
            case "lognormal", [mu, sigma]:
                return np.exp(mu + sigma**2 / 2)
            case "gamma", [shape, rate]:
                return shape / rate
            case "beta", [a, b]:
                return a / (a + b)
            case "dirichlet", _:
                return self._apart().mean()
        return np.asarray(np.mean(self.arguments, axis=0))

    def deviation(self) -> Floats:
        match self.family, self.arguments:
            case "normal", [_, sd]:
                return sd
            case "lognormal", [_, sigma]:
                return np.asarray(self.mean() * np.sqrt(np.expm1(sigma**2)))
            case "gamma", [shape, rate]:
                return np.asarray(np.sqrt(shape) / rate)
            case "beta", [a, b]:
                return np.asarray(np.sqrt(a * b / (a + b + 1)) / (a + b))
            case "uniform", [low, high]:
                return np.asarray((high - low) / np.sqrt(12))
            case "triangular", [low, mode, high]:
                return np.asarray(np.sqrt((high - low) ** 2 + (mode - low) ** 2 + (high - mode) ** 2) / 6)
        return self._apart().deviation()

    def quantiles(self, levels: Floats) -> Floats:
        return self._apart()._inverse(levels[:, None])

    def take(self, places: Ints) -> ClosedForm:
        apart = self._apart()
        return ClosedForm(apart.family, tuple(argument[places] for argument in apart.arguments))

    def normal_scores(self, values: Floats) -> Floats:
        """The standard normal numbers of the same ranks. NaN for a value that is rounded to an end of its range."""
        if self.family in ("normal", "lognormal"):
            centre, spread = self.arguments
            with np.errstate(divide="ignore"):
                return np.asarray(((values if self.family == "normal" else np.log(values)) - centre) / spread)
        from scipy import special

        apart = self._apart()
        is_rounded = (values < _UNDERFLOW) | ((values >= 1 - np.finfo(float).eps) & (apart.family == "beta"))
        return np.where(
            is_rounded & (apart.family in ("beta", "gamma")), np.nan, special.ndtri(apart._cumulative(values))
        )

    def draws(self, count: int, rng: np.random.Generator, is_stratified: bool = False) -> Floats:
        """[draw, value]. Where they are stratified, each batch is a Latin hypercube."""
        shape = count, self.size
        if not is_stratified or count * shape[1] > _MOST_STRATIFIED:
            return self._independent(shape, rng)
        levels = latin_hypercubes(*shape, rng)
        if self.members is None:
            return self._inverse(levels)
        from scipy import special

        [weights] = self.arguments
        with np.errstate(all="ignore"):
            gammas = special.gammaincinv(weights, levels)
            near_zero = (np.log(levels) + special.gammaln(weights + 1)) / weights
            return softmax(np.where(gammas > _UNDERFLOW, np.log(gammas), near_zero), self.members)

    def rule(self, nodes: int) -> Rule:
        """For the joint distribution of independent values, or of one Dirichlet distribution with two outcomes."""
        if self.members is not None:
            if not self.deviation().all():
                return self.mean()[None], np.ones(1)
            at, weights = gauss_rules.jacobi(nodes, *self.arguments[0])
            return np.column_stack([at, 1 - at]), weights
        rules = [_rule(self.family, row, nodes) for row in np.transpose(self.arguments).tolist()]
        return gauss_rules.product([(at[:, None], weights) for at, weights in rules])

    def _apart(self) -> ClosedForm:
        """Each value of a Dirichlet has a beta distribution."""
        if self.members is None:
            return self
        [weights] = self.arguments
        return ClosedForm("beta", (weights, totals(weights, self.members) - weights))

    def _independent(self, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
        match self.family, self.arguments:
            case "normal", [mean, sd]:
                return rng.normal(mean, sd, shape)
            case "lognormal", [mu, sigma]:
                return rng.lognormal(mu, sigma, shape)
            case "gamma", [a, rate]:
                return rng.gamma(a, 1 / rate, shape)
            case "beta", [a, b]:
                return rng.beta(a, b, shape)
            case "dirichlet", [weights] if self.members is not None:
                with np.errstate(divide="ignore"):  # in logarithms, since a small weight's gamma draw underflows
                    logs = np.log(rng.gamma(weights + 1, 1, shape)) - rng.exponential(1, shape) / weights
                return softmax(logs, self.members)
        return self._inverse(rng.random(shape))

    def _inverse(self, levels: Floats) -> Floats:
        match self.family, self.arguments:
            case "uniform", [low, high]:
                return low + (high - low) * levels
            case "triangular", [low, mode, high]:
                rising = low + np.sqrt(levels * (high - low) * (mode - low))
                return np.where(rising < mode, rising, high - np.sqrt((1 - levels) * (high - low) * (high - mode)))
        from scipy import special

        first, second = self.arguments
        if self.family == "gamma":
            return np.asarray(special.gammaincinv(first, levels) / second)
        if self.family == "beta":
            return np.where(first * second > 0, special.betaincinv(first, second, levels), self.mean())
        normal = first + second * special.ndtri(levels)
        return np.asarray(normal if self.family == "normal" else np.exp(normal))

    def _cumulative(self, values: Floats) -> Floats:
        from scipy import special

        match self.family, self.arguments:
            case "gamma", [shape, rate]:
                return np.asarray(special.gammainc(shape, rate * values))
            case "beta", [a, b]:
                return np.asarray(special.betainc(a, b, values))
            case "triangular", [low, mode, high]:
                with np.errstate(all="ignore"):
                    rising = (values - low) ** 2 / ((high - low) * (mode - low))
                    return np.where(values < mode, rising, 1 - (high - values) ** 2 / ((high - low) * (high - mode)))
        low, high = self.arguments
        return (values - low) / (high - low)


def closed_form(prior: Prior) -> ClosedForm | None:
    """None if it reads an uncertain param."""
    return None if params_in(*prior.arguments) else at_typical(prior)


def at_typical(prior: Prior) -> ClosedForm:
    """Given typical values of the params that it reads."""
    scope = priors.every_value(prior)
    size = prior.param.parameter.values[0].size
    arguments = tuple(np.broadcast_to(compute(argument, scope), size) for argument in prior.arguments)
    return ClosedForm(prior.family, arguments, priors.members_of(prior))


def latin_hypercubes(count: int, width: int, rng: np.random.Generator) -> Floats:
    """[draw, number], between 0 and 1. In each batch, each number falls once in each of as many equal strata."""
    length = count // BATCHES
    strata = rng.permuted(np.broadcast_to(np.arange(length)[:, None], (BATCHES, length, width)), axis=1)
    levels = (strata + rng.random(strata.shape)).reshape(count, width) / length
    return np.asarray(levels.clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg))


def totals(values: Floats, members: Ints) -> Floats:
    """For each of [..., value], the sum over its distribution."""
    spread = np.empty_like(values, order="C")
    spread[..., members] = values[..., members].sum(-1, keepdims=True)
    return spread


def log_softmax(logs: Floats, members: Ints) -> Floats:
    grouped = logs[..., members]
    grouped -= grouped.max(-1, keepdims=True)
    shares = np.empty_like(logs)
    shares[..., members] = grouped - np.log(np.exp(grouped).sum(-1, keepdims=True))
    return shares


def softmax(logs: Floats, members: Ints) -> Floats:
    return np.exp(log_softmax(logs, members))


def _rule(family: str, arguments: list[float], count: int) -> Rule:
    match family, arguments:
        case "normal" | "lognormal", [centre, spread]:
            nodes, weights = gauss_rules.hermite(count)
            nodes = centre + spread * nodes
            return nodes if family == "normal" else np.exp(nodes), weights
        case "gamma", [shape, rate]:
            nodes, weights = gauss_rules.laguerre(count, shape)
            return nodes / rate, weights
        case "beta", [a, b]:
            return gauss_rules.jacobi(count, a, b)
        case "uniform", [low, high]:
            nodes, weights = gauss_rules.jacobi(count, 1, 1)
            return low + (high - low) * nodes, weights
    low, mode, high = arguments
    nodes, weights = gauss_rules.jacobi(count, 2, 1)
    sides = np.append(low + (mode - low) * nodes, high - (high - mode) * nodes)
    return gauss_rules.condensed(sides, np.append((mode - low) * weights, (high - mode) * weights), count)
