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
from pdecm.runtime.learning.autodiff.affine import Affine
from pdecm.runtime.learning.derivatives import Differentiable
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.posteriors import coordinates
from pdecm.runtime.learning.posteriors.ancestral_sampling import at_typical, name_of, names_in, waves

_LONGEST_WALK = 1000  # steps, whose matrix is held
_SCALED = "normal", "lognormal"


class Step(Struct, frozen=True, eq=False):
    """`backward` takes the derivative by the points, adds to that of earlier params, and gives the coordinates' own."""

    log_density: Floats  # [point]
    backward: Callable[[Floats], Floats]
    arguments: list[Floats]


class Block:
    """`centring` has a degree for each coordinate. It matters only to a normal prior that reads other params."""

    def __init__(self, prior: Prior, layout: Layout, centring: float) -> None:
        self.places = layout.places[name_of(prior)]
        self._form = form = at_typical(prior)
        scope = priors.every_value(prior)
        self._functions = {
            number: Differentiable(argument, scope, layout)
            for number, argument in enumerate(prior.arguments)
            if names_in([argument])
        }
        self._typical = prior.param.parameter.values.ravel()
        self._is_recursive = name_of(prior) in names_in(prior.arguments)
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
    """A normal prior whose mean is linear in the param's own earlier values, and whose spread is uncertain.

    Its coordinates are the steps, turned into waves of each frequency. The evidence pins the slow ones and leaves
    the fast ones to the prior, so that each can be centred as suits it.
    """

    def __init__(self, prior: Prior, layout: Layout, centring: float) -> None:
        super().__init__(prior, layout, centring)
        self.is_adjustable = True
        self.centring = np.full(self.size, centring)
        units = np.eye(layout.size + 1, layout.size)
        means, spreads = (np.broadcast_to(each.at(units), (len(units), self.size)) for each in self._functions.values())
        self._summing = np.linalg.inv(np.eye(self.size) - (means[self.places] - means[-1]))  # [step, value]
        self._waves = np.empty_like(self._summing)
        kinds = np.unique(spreads, axis=1, return_inverse=True)[1].ravel()
        for kind in range(kinds.max() + 1):  # steps of one spread stay independent when they are turned
            sums = self._summing[kinds == kind]
            self._waves[kinds == kind] = np.linalg.eigh(sums @ sums.T)[1].T @ sums

    def middle(self) -> tuple[Floats, Floats]:
        return np.zeros(self.size), self._form.arguments[1] ** self.centring

    def forward(self, at: Floats, points: Floats) -> Step:
        points[:, self.places] = 0
        (drift, pull_drift), (sd, pull_sd) = (each.with_pullback(points) for each in self._functions.values())
        found = coordinates.normal(at, np.zeros(()), sd, self.centring)
        points[:, self.places] = np.broadcast_to(drift, at.shape) @ self._summing + found.values @ self._waves

        def backward(by_points: Floats) -> Floats:
            direct = by_points[:, self.places]
            slope = direct @ self._waves.T
            by_points += pull_drift(direct @ self._summing.T) + pull_sd(found.by_arguments(slope)[1])
            return found.by_coordinates(slope)

        return Step(found.log_density.sum(1), backward, [np.zeros(()), sd])


def block_of(prior: Prior, layout: Layout, centring: float) -> Block:
    name = name_of(prior)
    read = [names_in([argument]) for argument in prior.arguments]
    if prior.family == "normal" and name in read[0] - read[1] and read[1] and layout.size <= _LONGEST_WALK:
        functions = (Differentiable(argument, priors.every_value(prior), layout) for argument in prior.arguments)
        if all(isinstance(function.expression, Affine) for function in functions):
            return Walk(prior, layout, centring)
    return Block(prior, layout, centring)
