"""Solve the integer programme that has the slopes of the terms at a plan, and take the slopes again at its solution.

Each programme starts from the exact levels of the rows, so the plans close in on the true limits as Newton's method
does. A row that they keep breaking gets a margin. Where the objective is curved, move limits shrink whenever a move
turns back: Griffith and Stewart (1961), "A nonlinear programming technique for the optimization of continuous
processing systems".
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct, joined
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.search.tails.bundle import Bundle
from pdecm.runtime.search.tails.move_limits import MoveLimits, typical
from pdecm.runtime.search.tails.programmes import good_plan
from pdecm.runtime.search.tails.quantiles import linearised
from pdecm.runtime.search.tails.rounding import UNROUNDED, rounded
from pdecm.runtime.search.tails.slopes import Slopes
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Gates, Terms

_FOR_EACH_ENTRY = Cost(work=200, memory=300)
_MOST_ROUNDS = 60
_FREE_ROUNDS = 3  # before any row gets a margin
_HURRIED_ROUNDS = 10  # with time for fewer, and no plan yet, a margin is as wide as its row's excess
_PATIENCE = 10  # feasible rounds that gain nothing
_MET_AGAIN = 4  # of those, for one that only meets the best value again
_SAME_VALUE = 2e-5  # of the value
_LEAST_MARGIN = 0.02  # of what one move adds to a row
_MOST_HUB_VALUES = 64
_GROWTH = 1.5  # of a margin, when its row is broken again
_DECAY = 0.8
_FEW_SIZES = 4  # options of a unit
_GRADUAL_ROUNDS = 20
_SHED = 0.4  # of what a row comes to, in one of those rounds


def prepare(terms: Terms, budget: Budget) -> Prepared[Solution] | Refusal:
    if (coarse := rounded(terms, is_against=True)) is None:
        return UNROUNDED
    entries = terms.width + sum(len(gates.operands.row) for gates in terms.gates)
    cost = _FOR_EACH_ENTRY.times(entries)
    return Prepared(cost, Guarantee.HEURISTIC, partial(_for_each_hub_value, coarse), share=0.8)


def _for_each_hub_value(terms: Terms, budget: Budget, incumbent: Solution | None) -> Iterator[Solution]:
    """An action that switches between tails has no telling slope, so each of its values is tried."""
    cases = list(product(*_hub_options(terms)))
    for number, options in enumerate(cases):
        rows = Forms.stack([terms.rows, Forms.columns(np.array(options, np.int64)).complement])
        for found in _from_each_start(replace(terms, rows=rows), budget.child(1 / (len(cases) - number)), incumbent):
            incumbent = replace(found, prices=found.prices[: len(terms.rows)])
            yield incumbent


def _hub_options(terms: Terms) -> list[list[int]]:
    """Of each unit with one member that multiplies a tail or weighs its branches, if they have few joint values."""
    reads_tail = np.zeros(terms.width, bool)
    hubs = []
    for gates in terms.gates:
        if isinstance(gates, Cvars):
            weights = gates.weights
            hubs.append(terms.unit[weights.column[weights.column < terms.options]])
        if not isinstance(gates, Gates):
            reads_tail[gates.columns] = True
            continue
        operands = gates.operands
        is_tail = operands.any(reads_tail[operands.column])
        reads_tail[gates.first + gates.readers[is_tail]] = True
        if gates.kind is Kind.PRODUCT:
            factors = operands.column[is_tail[operands.row ^ 1]]
            hubs.append(terms.unit[factors[factors < terms.options]])
    units = distinct(joined(hubs))
    units = units[terms.sizes[units] == 1]
    if np.log(np.bincount(terms.unit)[units]).sum() > np.log(_MOST_HUB_VALUES + 0.5):
        return []
    return [np.flatnonzero(terms.unit == unit).tolist() for unit in units]


def _from_each_start(terms: Terms, budget: Budget, incumbent: Solution | None) -> Iterator[Solution]:
    """From the best plan if no gate mattered. A chance in the objective may be flat there, so also from the far end."""
    linear_rows = terms.rows[~terms.read_gates(terms.rows)]
    is_linear = terms.objective.column < terms.options
    if (first := good_plan(terms.programme(terms.objective.only(is_linear), linear_rows), budget)) is None:
        return
    starts = [first]
    if not is_linear.all() and any(isinstance(each, Tails) and each.function is Kind.STEP for each in terms.gates):
        gains = Slopes(terms, terms.columns(first)).by_options(terms.objective.only(~is_linear))
        if (far := good_plan(terms.programme(gains * (1 / typical(gains)), linear_rows), budget)) is not None:
            starts.append(far)
    best = incumbent.value if incumbent else -np.inf
    for counts in starts:
        for found in _rounds(terms, counts, budget):
            if found.value > best:
                best = found.value
                yield found


def _sizes_risks(terms: Terms) -> bool:
    """Whether plans choose how large the parts of a `cvar` are.

    Its limit is then approached by degrees. One leap may end at a plan so small that its tail holds every loss, and
    there no slope shows what spreading the risk would gain.
    """
    units = joined(gates.branches.units for gates in terms.gates if isinstance(gates, Cvars))
    return bool(np.any(terms.widths[units[units >= 0]] > _FEW_SIZES))


def _rounds(terms: Terms, counts: Ints, budget: Budget) -> Iterator[Solution]:
    """The feasible plans on the way."""
    is_curved = terms.read_gates(terms.rows)
    curved = terms.rows[is_curved]
    linear = terms.rows[~is_curved]
    limits = MoveLimits(terms)
    bundle = Bundle(terms, curved)
    gradual_rounds = _GRADUAL_ROUNDS if _sizes_risks(terms) else 0
    margins = np.zeros(len(curved))
    best = -np.inf
    patience = _PATIENCE
    last: Floats | None = None  # the columns of the round before, if it was feasible
    began = time.monotonic()
    for number in range(_MOST_ROUNDS):
        columns = terms.columns(counts)
        value = terms.value(columns)
        is_broken = terms.excess(columns)[is_curved] > 0
        if not is_broken.any():
            yield terms.solution(counts, value)
            gain = (value - best) / (abs(value) or 1)
            patience = _PATIENCE if gain > _SAME_VALUE else patience - (_MET_AGAIN if gain > -_SAME_VALUE else 1)
            best = max(best, value)
            if last is not None and value < terms.value(last) and limits.shrink():
                columns = last
                counts = columns[: terms.options].astype(np.int64)
        if budget.expired or patience <= 0:
            return
        last = None if is_broken.any() else columns
        slopes = Slopes(terms, columns)
        uses, levels = linearised(curved, slopes, columns)
        if not is_broken.any():
            margins *= _DECAY
        elif number and best == -np.inf and _HURRIED_ROUNDS * (time.monotonic() - began) > number * budget.seconds_left:
            margins += np.maximum(levels, _LEAST_MARGIN * typical(uses)) * is_broken
        elif number >= _FREE_ROUNDS:
            added = np.clip(levels, _LEAST_MARGIN * typical(uses), typical(uses))
            margins = np.where(is_broken, _GROWTH * margins + added, margins)
        left = (1 - _SHED) * levels + _SHED * curved.constant
        is_far = (left > 0) & (curved.constant < 0) & (number < gradual_rounds)
        margins[is_far] = 0
        lines = bundle.with_latest(uses + (levels - uses.at(columns)), columns, margins - left * is_far)
        rows = Forms.stack([linear, lines, limits.rows(slopes, columns)])
        gains = slopes.by_options(terms.objective)
        gains += terms.value(columns) - gains.at(columns)
        found = good_plan(terms.programme(gains, rows), budget)
        if found is None:  # the lines are wrong so far away: go where they are broken least
            relief = -(uses * (is_broken / typical(uses))).summed(np.zeros(len(uses), np.int64), 1)
            found = good_plan(terms.programme(relief, linear), budget)
            if found is None or np.array_equal(found, counts):
                return
            if number < gradual_rounds:
                halved = (uses - uses.at((counts + found) / 2))[is_broken]
                nearer = good_plan(terms.programme(gains, Forms.stack([linear, halved])), budget)
                found = found if nearer is None or np.array_equal(nearer, counts) else nearer
        if np.array_equal(found, counts) and not is_broken.any() and not margins.any() and not bundle.forget():
            return  # with an old line, which may cut off better plans, it goes on
        limits.learn(found - counts)
        counts = found
