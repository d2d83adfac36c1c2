"""Any model, a draw at a time: the planner searches it with the params held at that draw.

Given one param, it searches the model averaged over a few draws in which that param has the value.
"""

import math
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import Atom, Term
from pdecm.compiler.ir.walk import atoms, has_measure, slots, transformed
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.learning.predictive.batches import Batched
from pdecm.runtime.learning.predictive.linearity import Linearity
from pdecm.runtime.learning.predictive.predictive import Predictive
from pdecm.runtime.learning.sensitivity.carrying import Chosen
from pdecm.runtime.learning.sensitivity.findings import Regret
from pdecm.runtime.learning.sensitivity.numbers import Number
from pdecm.runtime.learning.sensitivity.rivals import regret_in
from pdecm.runtime.learning.sensitivity.shares import Share
from pdecm.runtime.learning.sensitivity.study import Curve, Drawn, Study
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step

_DRAWS = 400  # by default
_BATCH = 10
_AVERAGED = 200  # draws of the other params, given one
_STEPS = 4


class Searches(Struct, frozen=True, eq=False):
    predictive: Predictive
    judge: Model | None  # under the whole posterior, if the params bear on what is feasible
    chosen: Chosen

    def lowering(self, draws: Batched, budget: Budget) -> Lowering:
        own = self.predictive.over(draws, budget)
        return own.with_model(_judged_by(own.model, self.judge)) if self.judge else own

    def regret(self, draws: Batched, share: Share) -> Regret:
        return regret_in(self.chosen, partial(best_plan, self.lowering(draws, share.search())), share)


def prepare(study: Study, budget: Budget) -> Prepared[Drawn] | Refusal:
    model = study.predictive.slotted
    affected = Linearity(model).affected
    uncertain = [
        require
        for require in model.requires
        if any(slots(require.condition))
        or (
            (require.probability is not None or has_measure(require.condition))
            and any(atom.variable in affected for atom in atoms(require.condition))
        )
    ]
    searches = Searches(study.predictive, None, Chosen(study.decision))
    if uncertain and any(variable.given for variable in model.variables):
        message = "this depends on the uncertain params, and the rules with `given` are too many to judge it for each"
        return Refusal(Diagnostic(message, uncertain[0].span, "let the actions see fewer PRVs, or pin params with -D"))
    if uncertain:
        predictive = Predictive(study.lowering.regrouped(study.decision.plan.lowering.groups), model.utilities)
        searches = Searches(predictive, study.decision.evaluator.lowering.model, searches.chosen)
    return in_one_step(Cost(0), Guarantee.BOUNDED, partial(_run, study, searches))


def _run(study: Study, searches: Searches, budget: Budget) -> Drawn:
    draws = study.posterior.draws(study.draws or _DRAWS)
    count = len(draws.weights)
    whole = Batched(draws.values, draws.weights, True)
    places = np.array_split(np.arange(count), math.ceil(count / _BATCH))
    lost, doubt = np.full((2, count), np.nan)
    work = partial(_weigh, searches, study.share)
    for place, found in study.share.map("Searching each draw", work, [whole.take(own) for own in places]).items():
        own = places[place][: len(found)]
        lost[own], doubt[own] = found.T
    many = study.posterior.draws()
    every = Batched(many.values, many.weights, True)
    few = every.thinned(_AVERAGED)
    share = study.share
    kept = searches.chosen.worth(searches.lowering(few, share.search()), share.search()) if study.asked else None
    shift = 0.0 if kept is None else study.decision.expected_utility - kept
    curves: list[Curve] = [
        partial(_held, searches, few, each, shift)
        if study.ties.is_alone(each)
        else partial(_near, searches, every, each)
        for each in study.asked
    ]
    return Drawn(draws, lost, doubt, curves, _STEPS)


def _weigh(searches: Searches, share: Share, batch: Batched) -> Floats:
    found = []
    for place in range(len(batch.weights)):
        values = {name: each[place : place + 1] for name, each in batch.values.items()}
        regret = searches.regret(Batched(values, np.ones(1), False), share)
        found.append((regret.lost, regret.doubt) if regret.kept is not None else (0.0, math.inf))
        if share.budget.expired:
            break
    return np.array(found)


def _held(searches: Searches, few: Batched, number: Number, shift: float, share: Share, value: float) -> Regret:
    """The others keep their draws at every value, and `shift` takes out the error of those draws' mean."""
    values = few.values[number.param].copy()
    values.reshape(len(values), -1)[:, number.place] = value
    found = searches.regret(replace(few, values=few.values | {number.param: values}), share)
    return found if found.kept is None else replace(found, kept=found.kept + shift)


def _near(searches: Searches, every: Batched, number: Number, share: Share, value: float) -> Regret:
    """A param that is tied to others is not held, but the draws nearest to the value in rank are taken."""
    drawn = number.drawn(every)
    order = np.argsort(drawn, kind="stable")
    rank = int(np.searchsorted(drawn[order], value))
    reach = max(min(_AVERAGED // 2, rank, len(order) - rank), _BATCH)
    return searches.regret(every.take(order[max(rank - reach, 0) : rank + reach]), share)


def _judged_by(model: Model, judge: Model) -> Model:
    """With the judge's `require`s, which read twins of the PRVs: a twin network (Balke and Pearl 1994)."""
    twins = {each: replace(each) for each in judge.variables if each.kind == "prv"}

    def twinned(term: Term) -> Term:
        return replace(term, variable=twins.get(term.variable, term.variable)) if isinstance(term, Atom) else term

    judge = rewritten(judge, lambda term: transformed(term, twinned))
    seen = [pin for pin in judge.pins if pin.target.variable in twins]
    return replace(
        model,
        variables=(*model.variables, *twins.values()),
        probs=model.probs + judge.probs,
        parfactors=model.parfactors + judge.parfactors,
        pins=(*model.pins, *(replace(pin, target=twinned(pin.target)) for pin in seen)),
        restricts=judge.restricts,
        requires=judge.requires,
    )
