"""The likelihood of plain params with the uncertain ones integrated out, as in empirical Bayes.

Its ratio at two points is the posterior mean, at the first, of the ratio of the joint densities. So one set of draws
gives a smooth surface nearby. Geyer (1994), "On the convergence of Monte Carlo maximum likelihood calculations".
"""

import math

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.model import Prior
from pdecm.compiler.ir.priors import members_of, with_hyperparams
from pdecm.compiler.ir.walk import params_in
from pdecm.grammar.diagnostics import UsageError
from pdecm.runtime.exact.tape import log_sum
from pdecm.runtime.learning.autodiff.derivatives import Differentiable
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.log_likelihood import CACHED_CELLS, Expansion, Pinned, differenced
from pdecm.runtime.learning.likelihood.relevance import with_evidence
from pdecm.runtime.learning.likelihood.solvers import surfaces_of
from pdecm.runtime.learning.likelihood.sums import Sum
from pdecm.runtime.learning.posteriors import coordinates
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.planner.budget import Budget

_TINY = 1e-300


class MarginalLikelihood:
    draws = EFFECTIVE_DRAWS
    rough_moves = 0

    def __init__(self, lowering: Lowering, plain: Layout, pinned: Pinned, budget: Budget) -> None:
        model = lowering.model
        self._layout = layout = Layout(model.parameters)
        self._names = list(plain.places)
        self._places = [layout.places[name].start for name in self._names]
        self._pinned = pinned
        self._budget = budget
        part = with_evidence(model)
        informed = with_hyperparams(model, params_in(*(each.value for each in part.probs + part.parfactors)))
        moving = (each for each in model.priors if not params_in(*each.arguments).isdisjoint(self._names))
        self._priors = [(1.0, _LogPrior(each, layout)) for each in moving if each.name in informed]
        self._surfaces = surfaces_of(lowering, budget)
        self.noise = math.sqrt(plain.size / self.draws)
        self.mixed = True

    def around(self, point: Floats) -> "_Reweighted":
        values = dict(zip(self._names, point.tolist(), strict=True))
        posterior = posterior_of(self._pinned(values), self._budget)
        found = posterior.draws()
        self.mixed = posterior.converged
        drawn = self._layout.points(found.values | {name: np.full(len(found.weights), values[name]) for name in values})
        likelihood = self._surfaces.around(found.weights @ drawn, self._surfaces.most_worlds)
        moving = [(sign, part) for sign, part in likelihood.parts if part.reads[self._places].any()]
        return _Reweighted(Sum([*moving, *self._priors], 0.0, self._layout.size), drawn, found.weights, self._places)


class _Reweighted:
    """A `Surface`. `joint` has all that depends on the plain params, which are at these `places` of each draw."""

    def __init__(self, joint: Sum, drawn: Floats, weights: Floats, places: list[int]) -> None:
        self._joint = joint
        self._places = places
        logs = joint.at(drawn)
        is_kept = (weights > 0) & np.isfinite(logs)
        self._drawn = drawn[is_kept]
        self._base = np.log(weights[is_kept]) - logs[is_kept]

    def at(self, points: Floats) -> Floats:
        return self.with_gradient(points)[0]

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The model must be valid in every draw."""
        values = np.full(len(points), -np.inf)
        gradient = np.zeros(points.shape)
        for number, point in enumerate(points):
            self._drawn[:, self._places] = point
            logs, slopes = self._joint.with_gradient(self._drawn)
            if np.isfinite(logs).all():
                values[number] = log_sum(logs + self._base)
                gradient[number] = np.exp(logs + self._base - values[number]) @ slopes[:, self._places]
        return values, gradient

    def expansion(self, point: Floats, steps: Floats) -> Expansion:
        return differenced(self.with_gradient, point, steps)


class _LogPrior:
    """A `Summand`, whose gradient is only by what the prior's arguments read."""

    def __init__(self, prior: Prior, layout: Layout) -> None:
        if prior.family in ("uniform", "triangular"):
            message = f"the arguments of a {prior.family} prior cannot be fitted"
            raise UsageError.at(prior.span, message, "give them priors of their own, or use a `beta` or `gamma` prior")
        self._prior = prior
        self._members = members_of(prior)
        self._own = layout.places[prior.name]
        self._arguments = [Differentiable(each, priors.every_value(prior), layout) for each in prior.arguments]
        self.reads = np.any([each.reads for each in self._arguments], axis=0)
        self.work = float(self._own.stop - self._own.start)
        self.batch = max(1, CACHED_CELLS // int(self.work))

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        family = self._prior.family
        values = points[:, self._own]
        at = values if family == "normal" else np.log(values.clip(_TINY))
        at = at - np.log((1 - values).clip(_TINY)) if family == "beta" else at
        found = [each.with_pullback(points) for each in self._arguments]
        arguments = [np.broadcast_to(argument, values.shape) for argument, _ in found]
        if family == "dirichlet":
            at = np.where(arguments[0] == 0, -np.inf, at)
        density = coordinates.mapped(family, at, arguments, np.ones(()), self._members)
        slopes = density.by_arguments(np.zeros(values.shape))
        pulled = (pullback(slope) for (_, pullback), slope in zip(found, slopes, strict=True))
        return density.log_density.sum(1), sum(pulled, np.zeros(points.shape))
