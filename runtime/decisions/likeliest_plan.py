"""For whom a `require` fails, where it has no rows: it is made the utility, under the rest of a conflict."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Term
from pdecm.compiler.ir.walk import has_measure
from pdecm.runtime.decisions.expectations import exactly
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.shortfall import MOST_NAMED
from pdecm.runtime.decisions.shortfall_words import figure, whom
from pdecm.runtime.planner.budget import PROVED_GAP, Budget
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.terms.measure_limits import measure_limits
from pdecm.runtime.terms.risks import allowed_failure

BestPlan = Callable[[Lowering, Budget], tuple[Plan, float] | None]  # with a bound on its value; None if infeasible
_ROUNDING = 1e-12
_FIGURE_GAP = 1e-4
_DIGITS = 6  # of a probability's distance from 1


def failures(lowering: Lowering, require: Require, best_plan: BestPlan, budget: Budget) -> str | None:
    """None if there is no more to say than that it cannot hold."""
    if has_measure(require.condition):
        return _least_excess(lowering, require, best_plan, budget)
    if (found := best_plan(_aiming_at(require.condition, lowering, require), budget)) is None:
        return None
    plan, bound = found
    held, (rows, chances) = lifted(plan.lowering.under(plan.assignment), _chances)
    wanted = 1 - allowed_failure(held, require, rows)
    if not len(failing := np.flatnonzero(chances < wanted - _ROUNDING)):
        return None
    line = require.span.place
    is_proved = bound <= chances @ rows.counts * (1 + PROVED_GAP) + _ROUNDING
    opening = "at best, " if is_proved and rows.counts.sum() == 1 else "in the closest plan found, "
    if require.probability is None and not chances[failing].any():
        return f"{opening}{line} fails{whom(rows.take(failing))}" if rows.positions else None
    named = [
        f"probability {_chance(chances[row])}{whom(rows.take(np.array([row])))} and needs {figure(wanted[row])}"
        for row in failing[:MOST_NAMED].tolist()
    ]
    if more := rows.counts[failing[MOST_NAMED:]].sum():
        named.append(f"and {more:,.0f} more {'falls' if more == 1 else 'fall'} short")
    return f"{opening}{line} holds with " + "; ".join(named)


def _aiming_at(value: Term, lowering: Lowering, require: Require) -> Lowering:
    """With that utility in the place of the `require`."""
    model = lowering.model
    aim = Utility(require.span, require.logvars, require.where, "", value)
    others = tuple(each for each in model.requires if each is not require)
    return lowering.with_model(replace(model, requires=others, utilities=(aim,)))


def _least_excess(lowering: Lowering, require: Require, best_plan: BestPlan, budget: Budget) -> str | None:
    """Of a limit on `expected` or `cvar`, added up over its groundings."""
    if not (limits := measure_limits(lowering, require)) or not (limit := limits[0]).is_as_stated:
        return None
    aim = Apply("neg", (limit.excess,), require.span)
    found = best_plan(_aiming_at(aim, lowering, require), budget.aside(_FIGURE_GAP))
    if found is None or not found[1] < 0:
        return None
    in_all = " in all" if limit.groundings.counts.sum() > 1 else ""
    return f"{require.span.place} is missed by at least {figure(-found[1])}{in_all}"


def _chances(held: Lowering) -> tuple[Rows, Floats]:
    """The groundings of the one utility, which is a condition, and the probability of each."""
    [aim] = held.model.utilities
    rows = held.rows(aim, aim.value)
    probes = list(held.probes([aim.value], rows, aim.span))
    factors = [probe.factor for probe in probes]
    chances = np.zeros(len(rows))
    for probe, posterior in zip(probes, exactly(held.graph(factors), factors)[1], strict=True):
        chances[probe.rows] = (posterior * (probe.values[0] != 0)).reshape(len(probe.rows), -1).sum(axis=1)
    return rows, chances


def _chance(chance: float) -> str:
    """With the digits that tell it from 1."""
    return figure(1 - float(f"{1 - chance:.{_DIGITS}g}"))
