"""One param's share of the coordinates in which a posterior is explored."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.model import Prior
from pdecm.compiler.ir.walk import params_in
from pdecm.runtime.learning.autodiff.derivatives import Differentiable
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.posteriors import coordinates
from pdecm.runtime.learning.posteriors.ancestral_sampling import waves
from pdecm.runtime.learning.posteriors.closed_forms import at_typical

_LONGEST_WALK = 1000  # steps, whose matrix is held
_NUDGE = 2.0**-10
_EXPLOSIVE = 1e6  # effect of one step on a later value
_SCALED = "normal", "lognormal"


class Step(Struct, frozen=True, eq=False):
    """`backward` takes the derivative by the points, adds to that of earlier params, and gives the coordinates' own."""

    log_density: Floats  # [point]
    backward: Callable[[Floats], Floats]
    arguments: list[Floats]


class Block:
    """`centring` has a degree for each coordinate. It matters only to a normal prior that reads other params."""

    def __init__(self, prior: Prior, layout: Layout, centring: float) -> None:
        self.places = layout.places[prior.name]
        self._form = form = at_typical(prior)
        scope = priors.every_value(prior)
        self._functions = {
            number: Differentiable(argument, scope, layout)
            for number, argument in enumerate(prior.arguments)
            if params_in(argument)
        }
        self._typical = prior.param.parameter.values.ravel()
        self._is_recursive = prior.name in params_in(*prior.arguments)
        self.is_adjustable = prior.family in _SCALED and bool(self._functions) and not self._is_recursive
        degree = centring if self.is_adjustable else self._is_recursive
        self.centring = np.full(len(self._typical), float(degree))
        is_bounded = prior.family in ("uniform", "triangular")  # so that a value depends on the arguments
        self._rounds = len(list(waves(prior))) if self._is_recursive and is_bounded else int(self._is_recursive)
        self._free = np.arange(len(self._typical))
        if form.members is not None:
            is_free = form.arguments[0] > 0
            self._fixed = np.where(is_free, 0, -np.inf)
            is_free[form.members[np.arange(len(form.members)), form.arguments[0][form.members].argmax(1)]] = False
            self._free = np.flatnonzero(is_free)
        self.size = len(self._free)

    def middle(self) -> tuple[Floats, Floats]:
        with np.errstate(divide="ignore"):
            centre, spread = coordinates.middle(self._form, self.centring)
        return centre[self._free], spread[self._free]

    def forward(self, at: Floats, points: Floats) -> Step:
        """It writes its values into `points`, which have those of the earlier params."""
        form = self._form
        if form.members is not None:
            free = at
            at = np.tile(self._fixed, (len(at), 1))
            at[:, self._free] = free
        arguments = list(form.arguments)
        pullbacks = {}
        for number in range(self._rounds + 1):  # each settles one more step of a prior that reads its own param
            if number or not self._is_recursive:
                for place, function in self._functions.items():
                    arguments[place], pullbacks[place] = function.with_pullback(points)
            found = coordinates.mapped(form.family, at, arguments, self.centring, form.members)
            points[:, self.places] = found.values

        def pulled(slope: Floats) -> Floats:
            slopes = found.by_arguments(slope)
            return np.asarray(sum(pullback(slopes[place]) for place, pullback in pullbacks.items()))

        def backward(by_points: Floats) -> Floats:
            slope = direct = by_points[:, self.places].copy()
            for _ in range(self._rounds):
                slope = direct + pulled(slope)[:, self.places]
            if pullbacks:
                by_points += pulled(slope)
            own = found.by_coordinates(slope)
            return own if form.members is None else own[:, self._free]

        return Step(found.log_density.sum(1), backward, arguments)

    def recentred(self, at: Floats, step: Step, slope: Floats, weights: Floats) -> tuple[Self, Floats]:
        """Centred by the evidence's share in each value's precision; and the same points in those coordinates."""
        mean, sd = step.arguments
        width = sd**self.centring
        precision = np.maximum(weights @ (slope * width) ** 2, 1)  # in units of the prior's
        other = copy(self)
        other.centring = np.interp(1 - 1 / precision, [0.2, 0.9], [0, 1])  # a small share is mostly noise
        return other, other.centring * mean + sd**other.centring * (at - self.centring * mean) / width


class Walk(Block):
    """A normal prior whose mean reads the param's own earlier values, as in a random walk or an autoregression.

    Its coordinates are the steps, turned into waves of each frequency. The evidence pins the slow ones and leaves
    the fast ones to the prior, so that each can be centred as suits it. The waves are those of the typical values.
    """

    def __init__(self, prior: Prior, layout: Layout, centring: float) -> None:
        super().__init__(prior, layout, centring)
        self.is_adjustable = True
        self.centring = np.full(self.size, centring)
        self._mean, self._sd = (Differentiable(each, priors.every_value(prior), layout) for each in prior.arguments)
        nudged = np.tile(layout.typical, (self.size + 1, 1))
        nudged[:, self.places] += _NUDGE * np.eye(self.size + 1, self.size)
        means = np.broadcast_to(self._mean.at(nudged), (self.size + 1, self.size))
        self._summing = np.linalg.inv(np.eye(self.size) - (means[:-1] - means[-1]) / _NUDGE)  # [step, value]
        self.is_stable = bool(np.abs(self._summing).max() < _EXPLOSIVE)
        anywhere = layout.typical * (1 + _NUDGE * np.random.default_rng(0).random((2, layout.size)))
        kinds = np.unique(np.broadcast_to(self._sd.at(anywhere), (2, self.size)), axis=1, return_inverse=True)[
            1
        ].ravel()
        self._waves = self._summing.copy()
        for kind in np.flatnonzero(self.is_stable & (np.bincount(kinds) > 1)).tolist():
            sums = self._summing[kinds == kind]  # steps of one spread stay independent when they are turned
            self._waves[kinds == kind] = np.linalg.eigh(sums @ sums.T)[1].T @ sums

    def middle(self) -> tuple[Floats, Floats]:
        return np.zeros(self.size), self._form.arguments[1] ** self.centring

    def forward(self, at: Floats, points: Floats) -> Step:
        drift, pull_drift = self._mean.with_pullback(points)  # they still have its typical values
        sd, pull_sd = self._sd.with_pullback(points)
        scale = np.exp((1 - self.centring) * np.log(sd))
        values = self._typical + (drift - self._typical) @ self._summing + (at * scale) @ self._waves
        points[:, self.places] = values
        mean, pull_mean = self._mean.with_pullback(points)
        score = (values - mean) / sd

        def backward(by_points: Floats) -> Floats:
            by_points += pull_mean(score / sd)
            by_values = by_points[:, self.places] - score / sd
            slope = by_values @ self._waves.T * scale
            by_sd = (score**2 - self.centring + (1 - self.centring) * slope * at) / sd
            by_points += pull_drift(by_values @ self._summing.T) + pull_sd(by_sd)
            return np.asarray(slope)

        log_density = -(score**2) / 2 - self.centring * np.log(sd) - coordinates.LOG_ROOT_TWO_PI
        return Step(log_density.sum(1), backward, [np.zeros(()), sd])


def block_of(prior: Prior, layout: Layout, centring: float) -> Block:
    is_walk = prior.family == "normal" and [prior.name in params_in(each) for each in prior.arguments] == [1, 0]
    if (
        is_walk
        and prior.param.parameter.values.size <= _LONGEST_WALK
        and (walk := Walk(prior, layout, centring)).is_stable
    ):
        return walk
    return Block(prior, layout, centring)
