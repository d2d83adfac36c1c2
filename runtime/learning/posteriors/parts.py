"""Split the evidence into parts that share no PRV and no param. Each has a posterior of its own."""

from collections.abc import Collection, Hashable, Iterable
from copy import copy
from functools import cached_property
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering, with_draws
from pdecm.compiler.ir.model import Prior, Statement
from pdecm.compiler.ir.priors import with_hyperparams
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.walk import params_in, variables_in
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.evidence import log_probability
from pdecm.runtime.learning.likelihood.relevance import prvs_among, with_evidence
from pdecm.runtime.learning.likelihood.solvers import FEWEST_WORLDS, surfaces_of
from pdecm.runtime.learning.likelihood.sums import Sum
from pdecm.runtime.learning.likelihood.surfaces import Surfaces
from pdecm.runtime.learning.posteriors.gauss_rules import Rule
from pdecm.runtime.learning.posteriors.posterior import Convergence, Draws, Marginals
from pdecm.runtime.planner.budget import Budget


class Part:
    """Some observations, and the `prob`s and parfactors that bear on them."""

    def __init__(self, whole: Lowering, statements: Collection[Statement], budget: Budget) -> None:
        self._whole = whole
        self._budget = budget
        self.statements = statements
        self.layout = Layout(whole.model.parameters)
        self.mentioned = with_hyperparams(whole.model, _names_of(statements))  # it may turn out to read fewer

    @cached_property
    def lowering(self) -> Lowering:
        model = self._whole.model
        kept = set(self.statements)
        pins = tuple(pin for pin in model.pins if pin in kept or pin.target.variable.kind == "action")
        parfactors = tuple(parfactor for parfactor in model.parfactors if parfactor in kept)
        if (pins, parfactors) == (model.pins, model.parfactors):
            return self._whole
        return self._whole.with_model(replace(model, pins=pins, parfactors=parfactors))

    @cached_property
    def surfaces(self) -> Surfaces:
        return surfaces_of(self.lowering, self._budget)

    @cached_property
    def likelihood(self) -> Sum:
        return self.surfaces.around(self.layout.typical, FEWEST_WORLDS)

    def around(self, point: Floats, worlds: int) -> "Part":
        """With a likelihood that is estimated there."""
        likelihood = self.surfaces.around(point, worlds)
        other = copy(self)
        other.likelihood = likelihood
        return other

    @cached_property
    def read(self) -> set[str]:
        """The params on which the probability of the evidence depends."""
        read = {name for name in self.mentioned if self.likelihood.reads[self.layout.places[name]].any()}
        if not read and self.likelihood.at(self.layout.typical[None])[0] == -np.inf:
            raise impossible_evidence(self.lowering)
        return read

    @cached_property
    def priors(self) -> tuple[Prior, ...]:
        """Of those, and of all that their priors read."""
        informed = with_hyperparams(self._whole.model, self.read)
        return tuple(prior for prior in self._whole.model.priors if prior.name in informed)

    @property
    def names(self) -> list[str]:
        return [prior.name for prior in self.priors]

    @cached_property
    def places(self) -> Ints:
        """Of their values in a point."""
        return np.asarray(np.r_[*(self.layout.places[name] for name in self.names)], np.int64)

    def log_probability_at(self, point: Floats) -> LogZ:
        """By inference, as if the params were pinned there."""
        model = with_draws(self.lowering.model, self.layout.values(point[None]), np.ones(1))
        return log_probability(self.lowering.with_model(model), self._budget)


class PartPosterior(Protocol):
    """What a solver makes of a part."""

    @property
    def convergence(self) -> Convergence | None: ...

    def log_evidence(self) -> LogZ: ...

    def draws_worth(self, count: int) -> int:
        """How many of its draws are worth so many independent ones."""

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        """Just so many, which is a multiple of the number of batches."""

    def marginals(self, name: str) -> Marginals | None: ...

    def rule(self, names: list[str], nodes: int) -> Rule | None:
        """Its nodes are [node, place], for the places of these params in the order of declaration."""


def parts_of(lowering: Lowering, budget: Budget) -> list[Part]:
    model = lowering.model
    observations = [pin for pin in model.pins if pin.target.variable.kind == "prv"]
    if not observations:
        return []
    weighed = with_evidence(model)
    probs = (each for each in weighed.probs if each.child.variable is not model.draw)
    ties = (
        (each, {*prvs_among(model, variables_in(*terms_of(each))), *with_hyperparams(model, _names_of([each]))})
        for each in (*observations, *weighed.parfactors, *probs)
    )
    return [Part(lowering, statements, budget) for statements in components(ties)]


def _names_of(statements: Iterable[Statement]) -> set[str]:
    return params_in(*(term for statement in statements for term in terms_of(statement)))


def components(ties: Iterable[tuple[Statement, Collection[Hashable]]]) -> list[list[Statement]]:
    """Statements that share anything go together."""
    found: list[tuple[list[Statement], set[Hashable]]] = []
    for statement, shared in ties:
        joined = [each for each in found if not each[1].isdisjoint(shared)]
        found = [each for each in found if each[1].isdisjoint(shared)]
        statements = [other for each in joined for other in each[0]]
        found.append(([*statements, statement], set(shared).union(*(each[1] for each in joined))))
    return [statements for statements, _ in found]
