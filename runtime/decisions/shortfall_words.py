"""Shortfalls, in the figures that the model's statements have."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply
from pdecm.compiler.ir.walk import is_static
from pdecm.runtime.decisions.shortfall import MOST_NAMED, Shortfall, Shortfalls

_DIGITS = 10  # which hides rounding, and the margin that stands for a strict comparison
_STRICT_MARGIN = 1e-8


def in_words(found: Shortfalls, lowering: Lowering, restrictions: Restrictions) -> str:
    parts = [_sentence(each, lowering, restrictions) for each in found.named]
    if found.more:
        parts.append(f"and {found.more:,} more {'falls' if found.more == 1 else 'fall'} short")
    return ("in the closest plan found, " if found.is_of_one_plan else "") + "; ".join(parts)


def whom(rows: Rows) -> str:
    """` for X = 2`, ` for (X = 2, Y = ann) and (X = 3, Y = bob)`, ` for the 90 like X = 11`, or nothing."""
    if not rows.positions:
        return ""
    shown = rows.take(np.arange(min(len(rows), MOST_NAMED)))
    columns = [[f"{x.name} = {label}" for label in x.domain.labels(at)] for x, at in shown.positions.items()]
    names = [", ".join(each) for each in zip(*columns, strict=True)]
    if len(columns) > 1 and len(rows) > 1:
        names = [f"({name})" for name in names]
    names = [name if n == 1 else f"the {n:,.0f} like {name}" for name, n in zip(names, shown.counts, strict=True)]
    return " for " + _listed(names, rows.counts[len(shown) :].sum())


def figure(number: float) -> str:
    return f"{float(f'{number:.{_DIGITS}g}') + 0:,.15g}"


def _listed(names: Sequence[str], more: float) -> str:
    *others, last = [*names, f"{more:,.0f} more"] if more else names
    return f"{', '.join(others)} and {last}" if others else last


def _sentence(shortfall: Shortfall, lowering: Lowering, restrictions: Restrictions) -> str:
    block = shortfall.block
    amount = shortfall.amount
    rows = block.groundings.take(shortfall.rows - block.first)
    if block.kind == "resource":
        names = _listed(restrictions.names(shortfall.rows[:MOST_NAMED]), max(len(rows) - MOST_NAMED, 0))
        available = restrictions.limits[shortfall.rows].sum()
        if len(rows) == 1:
            return f"{names} needs {figure(available + amount)} and has {figure(available)}"
        return f"{names} together need {figure(available + amount)} and have {figure(available)}"
    line = block.statement.span.place
    place = whom(rows) + (" together" if rows.counts.sum() > 1 else "")
    if (stated := _stated(shortfall, rows, lowering, restrictions)) is None:
        return f"{line} is missed{place}" + (f" by {figure(amount)}" if amount > _STRICT_MARGIN else "")
    comparison, limits = stated
    limit = float(limits.sum())
    if len(rows) == 1 and (members := rows.counts[0]) > 1 and amount % members == 0:
        limit /= members
        amount /= members
        place = whom(rows).replace(" for ", " for each of ", 1)
    if len(comparison) == 1:
        amount = round(amount, -int(np.log10(_STRICT_MARGIN)))
    if comparison[0] == ">":
        wanted = f"{'more than ' if comparison == '>' else ''}{figure(limit)}"
        return f"{line} needs {wanted}{place} and can have {figure(limit - amount)}"
    allowed = f"{'less than ' if comparison == '<' else ''}{figure(limit)}"
    return f"{line} allows {allowed}{place} and needs {figure(limit + amount)}"


def _stated(
    shortfall: Shortfall, rows: Rows, lowering: Lowering, restrictions: Restrictions
) -> tuple[str, Floats] | None:
    """How the rows' totals must compare with what figures, if the statement is as plain as that."""
    block = shortfall.block
    require = block.statement
    if not isinstance(require, Require):
        limits = restrictions.limits[shortfall.rows]
        return ("<=", limits) if block.kind == "at most" else (">=", -limits)
    condition = require.condition
    if not isinstance(condition, Apply) or condition.op not in ("<", "<=", ">", ">=", "=="):
        return None
    comparison: str = condition.op
    if comparison == "==":
        siblings = [each.first for each in restrictions.blocks if each.statement is require]
        if len(siblings) != len(both := ("<=", ">=")):
            return None
        comparison = both[siblings.index(block.first)]
    left, right = condition.operands
    if is_static(right):
        return comparison, lowering.grounder.evaluate(right, rows)
    if is_static(left):
        return comparison.translate(str.maketrans("<>", "><")), lowering.grounder.evaluate(left, rows)
    return None
