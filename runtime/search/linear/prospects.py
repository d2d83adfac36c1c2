"""When the linearisation runs: before the local search if a proof is likely, and otherwise after it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import is_forced
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.search.linear.arcs import CURVES
from pdecm.runtime.search.linear.capacities import are_hired
from pdecm.runtime.search.linear.dependencies import options_below
from pdecm.runtime.search.linear.linearisation import linearisation
from pdecm.runtime.search.linear.parts import parts_of
from pdecm.runtime.search.linear.polarity import are_convex
from pdecm.runtime.terms.actions import LONG_RANGE
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Gates, Terms

_FOR_EACH_ENTRY = Cost(work=40, memory=200)
_FOR_EACH_OPERAND = Cost(work=1_000, memory=1_000)  # each is a row or more, for the simplex method
_MOST_CASES = 256  # of the counts that a tail depends on, since it is learnt one case at a time
_FEW_SUMMANDS = 400  # of a `cvar` that is learnt plane by plane
_FEW_OPTIONS = 100  # any relaxation of so few is soon closed
_FEW_CURVES = 8  # in one part
_SWITCHES = (Kind.CONJUNCTION, Kind.PRODUCT, Kind.STEP)
_FEW_SWITCHES = 4  # for each option
_TRIAL_SHARE = 0.15  # of the time, after the first bound, when a wide gap ends the first try
_TRIAL_SECONDS = 1.0  # at most
_WIDE_GAP = 0.03
_FAIR_GAP = 0.06  # which may be due to a poor first plan, so the try goes on for
_GRACE = 1.5  # trials more


def prepare(name: str, is_first: bool, terms: Terms, budget: Budget) -> Prepared[Solution] | Refusal:
    run = partial(linearisation, terms)
    if (terms.gates or are_hired(terms).any()) and not is_forced(name, budget):
        if _has_long_tails(terms):
            return Refusal.unsuited("a tail depends on too many actions to be learnt plan by plan")
        if is_first and not budget.options.exact:
            if terms.options > _FEW_OPTIONS and _is_loose(terms):
                return Refusal.unsuited("a quick proof is unlikely, so a local search goes first")
            run = partial(_on_trial, terms)
    operands = [gates.operands for gates in terms.gates if not isinstance(gates, Tails)]
    entries = sum(len(forms.row) for forms in [terms.rows, *operands])
    count = sum(map(len, operands))
    work = entries * _FOR_EACH_ENTRY.work + count * _FOR_EACH_OPERAND.work
    memory = entries * _FOR_EACH_ENTRY.memory + count * _FOR_EACH_OPERAND.memory
    return Prepared(Cost(work, memory), Guarantee.EXACT, run)


def _has_long_tails(terms: Terms) -> bool:
    for gates in terms.gates:
        if not isinstance(gates, Gates):
            owners, options = options_below(terms, np.arange(gates.columns.start, gates.columns.stop))
            log_cases = np.bincount(owners, np.log1p(terms.upper[options]), len(gates.parameter))
            is_long = log_cases > np.log(_MOST_CASES + 1)
            if isinstance(gates, Cvars):
                summands = np.bincount(gates.owners[gates.branches.tails], minlength=len(is_long))
                is_long &= ~are_convex(terms, gates) | (summands > _FEW_SUMMANDS)
            if is_long.any():
                return True
    return False


def _is_loose(terms: Terms) -> bool:
    if _count(terms, _SWITCHES) > _FEW_SWITCHES * terms.options:
        return True
    has_curves = _coarse_curves(terms) > _FEW_CURVES
    return has_curves and any(_coarse_curves(part.terms) > _FEW_CURVES for part in parts_of(terms))


def _coarse_curves(terms: Terms) -> int:
    """Those that read more than long integers, whose fractions gain so little that tangents soon close the gap."""
    is_fine = (terms.upper > LONG_RANGE) & (np.arange(terms.width) < terms.options)
    operands = (gates.operands for gates in terms.gates if gates.kind in CURVES)
    return sum(int(forms.any(~is_fine[forms.column]).sum()) for forms in operands)


def _count(terms: Terms, kinds: tuple[Kind, ...]) -> int:
    return sum(gates.columns.stop - gates.first for gates in terms.gates if gates.kind in kinds)


def _on_trial(terms: Terms, budget: Budget, incumbent: Solution | None) -> Iterator[Solution | Bound]:
    """Raises LimitError if the relaxation turns out to be far above the best plan, or soon gives no plan."""
    began = time.monotonic()
    trial = min(_TRIAL_SHARE * budget.seconds_left, _TRIAL_SECONDS)
    due = np.inf
    value = incumbent.value if incumbent else -np.inf
    bound = np.inf
    has_failed = False

    def fails() -> bool:
        nonlocal has_failed
        grace = _GRACE * trial * (bound - value < _FAIR_GAP * abs(value))
        is_wide = value == -np.inf or _WIDE_GAP * abs(value) < bound - value < np.inf
        has_failed |= is_wide and time.monotonic() > due + grace
        return has_failed

    for step in linearisation(terms, budget.until(fails), incumbent):
        yield step
        if isinstance(step, Bound):
            bound = step.value
            now = time.monotonic()
            due = min(due, now + max(trial, now - began))  # a large relaxation also needs longer for its first plans
        else:
            value = step.value
    if has_failed:
        raise LimitError.at(None, "its bound stayed far from the best plan, so a local search went on from there")
