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
from pdecm.compiler.ir.statements import with_swapped
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS
from pdecm.runtime.learning.predictive.task_model import Predictive
from pdecm.runtime.learning.sensitivity.carrying import Chosen, Menus
from pdecm.runtime.learning.sensitivity.findings import Regret
from pdecm.runtime.learning.sensitivity.judge import uncertain_requires
from pdecm.runtime.learning.sensitivity.numbers import Number
from pdecm.runtime.learning.sensitivity.rivals import regret_beside
from pdecm.runtime.learning.sensitivity.shares import Share
from pdecm.runtime.learning.sensitivity.study import Curve, Drawn, Study
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step

_DRAWS = 400  # by default
_BATCH = 10
_AVERAGED = 200  # draws of the other params, given one
_STEPS = 4


class Searches(Struct, frozen=True, eq=False):
    predictive: Predictive
    chosen: Chosen
    judge: Model | None = None  # under the whole posterior, if the params bear on what is feasible
    menus: Menus = {}  # of the judge's rules
    lists_all: bool = True  # whether every feasible plan is open to the search

    def regret(self, draws: Batched, share: Share) -> Regret:
        budget = share.search()
        written = self.predictive.over(draws, budget)
        searched = _with_rules(written, self.menus)
        searched = searched.with_model(_judged_by(searched.model, self.judge)) if self.judge else written
        found = attempt(lambda: best_plan(searched, budget))
        kept = self.chosen.worth(written, share.search())
        if isinstance(found, Refusal) or kept is None:
            return Regret(kept, 0.0, math.inf)
        regret = regret_beside(found, kept, self.chosen)
        return regret if self.lists_all else replace(regret, doubt=math.inf)


def prepare(study: Study, budget: Budget) -> Prepared[Drawn]:
    model = study.lowering.model
    searches = Searches(study.predictive, Chosen(study.decision))
    if uncertain_requires(model):
        written = study.judge
        predictive = Predictive(study.lowering.regrouped(written.groups), model.utilities)
        menus = searches.chosen.ruled(written, lists_all=True)[1]
        searches = Searches(
            predictive, searches.chosen, _with_rules(written, menus).model, menus, _books_exactly(written, budget)
        )
    return in_one_step(Cost(0), Guarantee.BOUNDED, partial(_run, study, searches))


def _with_rules(written: Lowering, menus: Menus) -> Lowering:
    """As a model of plain actions, since the twins of an action that sees must follow the same table."""
    if not menus:
        return written
    from pdecm.runtime.limid.rules import as_plain

    return as_plain(written, menus)


def _books_exactly(written: Lowering, budget: Budget) -> bool:
    """A limit is booked for whatever a rule may do, which is too strict only if what is seen can rule that out."""
    if not any(each.action.variable.given for each in written.model.restricts):
        return True
    from pdecm.runtime.limid.diagram import Limid

    bookings = Limid(written.with_model(replace(written.model, requires=())), budget.aside()).bookings
    return not isinstance(bookings, Refusal) and bookings.is_exact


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
    every, few = (Batched(e.values, e.weights, True) for e in map(study.posterior.draws, (EFFECTIVE_DRAWS, _AVERAGED)))
    few = few.thinned(_AVERAGED)
    share = study.share
    kept = searches.chosen.worth(searches.predictive.over(few, share.search()), share.search()) if study.asked else None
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
        found.append((regret.lost, regret.doubt))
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
    """A param that is tied to others is not held. The draws are those next in rank whose mean is nearest the value."""
    order = np.argsort(drawn := number.drawn(every), kind="stable")
    rank = int(np.searchsorted(drawn[order], value))
    count = max(min(_AVERAGED, 2 * rank, 2 * (len(order) - rank)), _BATCH)
    means = np.convolve(drawn[order], np.full(count, 1 / count), "valid")
    first = int(np.abs(means - value).argmin())
    return searches.regret(every.take(order[first : first + count]), share)


def _judged_by(model: Model, judge: Model) -> Model:
    """With the judge's `require`s, which read twins of the PRVs: a twin network (Balke and Pearl 1994)."""
    own = {each.name: each for each in model.variables if each.kind == "action"}
    twins = {each: replace(each) for each in judge.variables if each.kind == "prv"}
    same = twins | {each: own[each.name] for each in judge.variables if each.kind == "action"}
    judge = with_swapped(judge, same)
    return replace(
        model,
        variables=(*model.variables, *twins.values()),
        probs=model.probs + judge.probs,
        parfactors=model.parfactors + judge.parfactors,
        pins=(*model.pins, *(pin for pin in judge.pins if pin.target.variable.kind == "prv")),
        restricts=judge.restricts,
        requires=judge.requires,
    )
