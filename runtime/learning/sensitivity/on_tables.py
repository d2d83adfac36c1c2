"""The tables of all plans under a batch of draws, from one elimination in which the draw is one more action.

A draw's best plan is then found on its layer of those tables. What is feasible comes from the model under the whole
posterior. Only the regression's sums outlive a batch, so memory does not grow with the draws.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial, reduce
from operator import add

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering, with_values
from pdecm.compiler.ir.model import Model, Pin
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import Atom, Const, Variable
from pdecm.compiler.ir.walk import has_measure, with_variables
from pdecm.runtime.decisions.choices import Choices
from pdecm.runtime.decisions.formulate import forbidden_by_requires, problem_of, utility_tables
from pdecm.runtime.decisions.optimum import cost_of_optimum, optimum
from pdecm.runtime.decisions.payoffs import UtilityTable, recast_like
from pdecm.runtime.decisions.plan import counts_of, plan_of
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS
from pdecm.runtime.learning.sensitivity.carrying import Chosen, Menus
from pdecm.runtime.learning.sensitivity.findings import Move, Regret
from pdecm.runtime.learning.sensitivity.regression import Design, Smoother
from pdecm.runtime.learning.sensitivity.shares import Share
from pdecm.runtime.learning.sensitivity.stacks import Stack
from pdecm.runtime.learning.sensitivity.study import Curve, Drawn, Study, beyond_rounding
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, in_one_step

_BATCH_CELLS = 5e6  # of the model's tables, over a batch's draws
_BRIEF_CELLS = 5e7  # over all the draws: such work is over before another process has started
_TRIED_DRAWS = 4  # on which the shapes of the tables are found
_SEARCHED_DRAWS = 1_000  # by default, where each takes a search
_SEARCHED_BATCH = 50
_HELD_CELLS = 1e7  # of the sums of the batches that are under way
_LISTED_PLANS = 2_048
_LISTED_CELLS = 2e6
_STEPS = {True: 24, False: 8}  # where plans are listed, and where not


class Tables(Struct, frozen=True, eq=False):
    """What all the batches share."""

    lowering: Lowering  # under the posterior, with rules for the actions that see
    slotted: Model  # the same, whose utilities and chances read the params
    rules: Problem  # what is feasible
    chosen: Chosen
    counts: Ints  # the chosen plan
    listed: Ints | None  # [plan, option]: all the feasible ones, if they are few
    cells: int  # of one draw's stack
    in_batches: bool

    def stack(self, values: dict[str, Floats]) -> Stack:
        if self.in_batches:
            return self._at_once(values)
        count = len(next(iter(values.values())))
        return Stack.piled([self._at_once({name: each[[at]] for name, each in values.items()}) for at in range(count)])

    def _at_once(self, values: dict[str, Floats]) -> Stack:
        batch = _batch(self.lowering, self.slotted, values)
        return _stack(batch, utility_tables(batch, batch.model.utilities, limits.PLAN_WORK), self.rules.choices)

    def regret(self, stack: Stack, layer: int, kept: float, share: Share) -> Regret:
        if self.listed is not None:
            values = stack.values(self.rules.choices, self.listed)[layer]
            counts, best, doubt = self.listed[values.argmax()], values.max(), 0.0
        else:
            found = attempt(lambda: optimum(stack.problem(self.rules, layer), share.search(), kept))
            if found is None or isinstance(found, Refusal):
                return Regret(kept, 0.0, math.inf if found else 0.0)
            counts, best, doubt = found.counts, found.value, 0.0 if found.is_proved else found.bound - found.value
        size = max(abs(kept), abs(best), abs(stack.offsets[layer]))
        return Regret(kept, float(beyond_rounding(best - kept, size)), doubt, partial(self._moves, counts))

    def _moves(self, counts: Ints) -> list[Move]:
        return self.chosen.moves_to(plan_of(self.lowering, self.rules.choices, counts))


class _Batch(Struct, frozen=True, eq=False):
    values: dict[str, Floats]
    weighted: Floats  # [column of the design, draw]


class _Outcome(Struct, frozen=True, eq=False):
    """Of a batch's first draws, as far as the time reached."""

    lost: Floats
    doubt: Floats
    sums: Stack


def prepare(in_batches: bool, study: Study, budget: Budget) -> Prepared[Drawn] | Refusal:
    """A batch would tie all actions together, if the params bear on a cause that they share."""
    if any(has_measure(utility.value) for utility in study.lowering.model.utilities):
        return Refusal.unsuited("a utility is no mean over the draws")
    with budget.in_force():
        tables = _tables(study, in_batches)
    if tables.listed is None:
        cost_of_optimum(tables.rules, budget.aside())  # it raises if no solver is for such tables
    return in_one_step(Cost(0), Guarantee.BOUNDED, partial(_run, study, tables))


def _run(study: Study, tables: Tables, budget: Budget) -> Drawn:
    is_listed = tables.listed is not None
    is_quick = is_listed and tables.in_batches
    draws = study.posterior.draws(study.draws or (EFFECTIVE_DRAWS if is_quick else _SEARCHED_DRAWS))
    count = len(draws.weights)
    design = Design(study.asked, study.predictive.names, draws, study.ties)
    held = design.columns.shape[1] * tables.cells
    study.lowering.grounder.require_memory(
        8 * (4 * held + 2 * design.columns.size), study.lowering.model.priors[0].span
    )
    cells = max(study.predictive.cells, tables.cells, 0 if tables.listed is None else len(tables.listed))
    size = int(np.clip(_BATCH_CELLS // cells, 2, count if is_quick else _SEARCHED_BATCH))
    places = np.array_split(np.arange(count), max(1, min(math.ceil(count / size), count // 2)))
    step = max(2, int(_HELD_CELLS // held))
    lost, doubt = np.full((2, count), np.nan)
    sums: list[Stack] = []
    share = study.share.here() if is_quick and count * cells <= _BRIEF_CELLS else study.share
    rounds = range(0, len(places), step)
    for turn, first in enumerate(rounds):
        batches = [
            _Batch(
                {name: draws.values[name][own] for name in study.predictive.names},
                design.columns[own].T * draws.weights[own],
            )
            for own in places[first : first + step]
        ]
        work = partial(_weigh, tables, share)
        for place, found in share.map("Weighing the draws", work, batches, turn, len(rounds)).items():
            own = places[first + place][: len(found.lost)]
            lost[own], doubt[own] = found.lost, found.doubt
            sums = [reduce(add, sums, found.sums)]
        if share.budget.expired:
            break
    used = ~np.isnan(lost)
    smoothers = [design.smoother(place, used) for place in range(len(study.asked))] if sums else []
    curves: list[Curve] = []
    for number, smoother in zip(study.asked, smoothers, strict=False):
        spline = sums[0].mixed(smoother.coefficients)
        mean = smoother.mean_basis(number.drawn(draws), draws.weights) @ spline.values(
            tables.rules.choices, tables.counts[None]
        )
        curves.append(partial(_given, tables, smoother, spline, study.decision.expected_utility - float(mean[0])))
    return Drawn(draws, lost, doubt, curves, _STEPS[is_listed], is_listed)


def _weigh(tables: Tables, share: Share, batch: _Batch) -> _Outcome:
    stack = tables.stack(batch.values)
    choices = tables.rules.choices
    kept = stack.values(choices, tables.counts[None])[:, 0]
    if tables.listed is not None:
        values = stack.values(choices, tables.listed)
        lost = beyond_rounding(values.max(1) - kept, np.abs(values).max(1))
        return _Outcome(lost, np.zeros(len(lost)), stack.mixed(batch.weighted))
    regrets = []
    for layer, value in enumerate(kept.tolist()):
        found = tables.regret(stack, layer, value, share)
        regrets.append((found.lost, found.doubt))
        if share.budget.expired:
            break
    lost, doubt = np.array(regrets).T
    return _Outcome(lost, doubt, stack.mixed(batch.weighted * (np.arange(len(kept)) < len(lost))))


def _given(tables: Tables, smoother: Smoother, spline: Stack, shift: float, share: Share, value: float) -> Regret:
    """`shift` takes out the error of these draws' mean, which would be in every point of the curve."""
    stack = spline.mixed(smoother.basis(value)[None])
    kept = float(stack.values(tables.rules.choices, tables.counts[None])[0, 0])
    return replace(tables.regret(stack, 0, kept, share), kept=kept + shift)


def _tables(study: Study, in_batches: bool) -> Tables:
    chosen = Chosen(study.decision)
    written = study.judge
    ruled, menus = chosen.ruled(written, lists_all=True)
    slotted = study.predictive.slotted
    following = tuple(prob for prob in ruled.model.probs if prob.child.variable.kind == "action")
    slotted = replace(slotted, probs=slotted.probs + following)
    tried = {name: each[: _TRIED_DRAWS if in_batches else 1] for name, each in study.posterior.draws().values.items()}
    build = partial(_on_groups, written, slotted, menus, tried)
    lowering, (rules, cells) = lifted(ruled, build)
    if lowering.groups is not chosen.plan.lowering.groups:
        lowering, (rules, cells) = lifted(lowering.regrouped(chosen.groups_for(lowering)), build)
    plan = chosen.on(lowering, menus)
    assert plan is not None
    counts = counts_of(plan, rules.choices)
    return Tables(lowering, slotted, rules, chosen, counts, _listed(rules, counts, cells), cells, in_batches)


def _on_groups(
    written: Lowering, slotted: Model, menus: Menus, tried: dict[str, Floats], lowering: Lowering
) -> tuple[Problem, int]:
    restrictions: Restrictions | None = None
    if menus:
        from pdecm.runtime.limid.policy_enumeration import forbidding_tables

        worst = forbidding_tables(written.regrouped(lowering.groups), lowering, limits.PLAN_WORK)
        feasibility, restrictions = worst.tables, worst.restrictions
    else:
        feasibility = forbidden_by_requires(lowering, limits.PLAN_WORK)
    batch = _batch(lowering, slotted, tried)
    tables = utility_tables(batch, batch.model.utilities, limits.PLAN_WORK / _TRIED_DRAWS)
    blanks = [blank for table in tables for blank in _blanks(table, lowering.variables.declared)]
    rules = problem_of(lowering, blanks + feasibility, restrictions=restrictions)
    needed = tuple(each for each in rules.payoffs if each.targets is not None or each.values.any())
    return replace(rules, payoffs=needed), _stack(batch, tables, rules.choices).cells


def _batch(lowering: Lowering, slotted: Model, values: dict[str, Floats]) -> Lowering:
    """With the same nodes, and a last one for the draw."""
    old = slotted.draw
    assert old is not None
    count = len(next(iter(values.values())))
    draw = Variable(old.name, "action", (), Constants("integer", count), None, (), old.span)

    model = replace(slotted, probs=tuple(prob for prob in slotted.probs if prob.child.variable is not old), requires=())
    model = rewritten(model, lambda term: with_variables(with_values([term], values)[0], {old: draw}))
    own = lowering.model
    shared = tuple(prob for prob in own.probs if prob.child.variable is own.draw)
    variables = (*own.variables, draw)
    pins = (*own.pins, *([Pin(old.span, (), None, Atom(draw, (), old.span), Const(0.0))] if count == 1 else ()))
    return lowering.with_model(replace(model, variables=variables, probs=model.probs + shared, pins=pins, draw=None))


def _blanks(table: UtilityTable, draw: int) -> Iterator[UtilityTable]:
    """Over the same actions, worth nothing, and forbidding what it forbids in every draw."""
    for rows in split_rows(list((table.nodes == draw).T), len(table.nodes)):
        is_draw = table.nodes[rows[0]] == draw
        values = np.broadcast_to(table.values, (len(table.nodes), *table.values.shape[1:]))[rows]
        is_possible = np.any(values > -np.inf, axis=tuple(1 + np.flatnonzero(is_draw)))
        own = table.nodes[rows][:, ~is_draw], table.ranks[rows][:, ~is_draw]
        yield UtilityTable(np.where(is_possible, 0.0, -np.inf), *own, table.histograms)


def _stack(batch: Lowering, tables: list[UtilityTable], choices: Choices) -> Stack:
    own, payoffs = recast_like(batch, tables, choices)
    return Stack.of(choices, payoffs, int(own.widths[-1]))


def _listed(rules: Problem, chosen: Ints, cells: int) -> Ints | None:
    choices = rules.choices
    count = float(np.exp(min(np.log(choices.widths).sum(), 99)))
    if np.any(choices.sizes != 1) or count > _LISTED_PLANS + 0.5 or count * cells > _LISTED_CELLS:
        return None
    taken = np.indices(choices.widths.tolist()).reshape(len(choices.widths), -1).T + choices.starts
    plans = np.zeros((len(taken), choices.options), np.int64)
    np.put_along_axis(plans, taken, 1, axis=1)
    return np.array([chosen, *(each for each in plans if rules.at(each)[0] > -np.inf and rules.allows(each))])
