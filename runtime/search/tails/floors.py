"""Planes below the ramps and `cvar`s that are pushed down, in place of which the terms are a linear programme.

The plane from one plan is loose for the plan that is best under it. So the plane from that one is averaged in, and so
on. This is fictitious play, between the plan and the weighting of the worlds: Robinson (1951), "An iterative method of
solving a game".
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats, totals
from pdecm.runtime.milp.lagrangian_dual import lagrangian_dual
from pdecm.runtime.milp.programme import Programme
from pdecm.runtime.milp.relaxing import Relaxed
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.search.planes import cvar_floors, ramp_floors
from pdecm.runtime.search.tails.kelley import is_wide
from pdecm.runtime.search.tails.rounding import rounded
from pdecm.runtime.search.tails.slopes import split
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.tails import Tails
from pdecm.runtime.terms.terms import Terms

_MOST_ROUNDS = 30
_PATIENCE = 3  # rounds in a row without headway
_HEADWAY = 0.03  # of the gap
_DOUBT = 1e-10  # of the size of the objective's terms


def floored(terms: Terms, counts: Floats, floor: float, budget: Budget) -> Iterator[tuple[Forms, float]]:
    """Forms over the options that are never above the negated objective and the rows, with ever lower bounds.

    The first planes are from these counts. It stops once the bound is near the floor.
    """
    whole = Forms.stack([-terms.objective, terms.rows])
    coarse = rounded(terms, is_against=False)
    average = _planes(coarse, whole, counts) if coarse else whole
    has_planes = average is not whole
    average = over_options(terms, average)
    if not np.isfinite(average.constant[0]):
        return
    best = np.inf
    patience = _PATIENCE
    for number in range(_MOST_ROUNDS):
        if not coarse or not has_planes or budget.expired or (found := _solved(terms, average, budget)) is None:
            break
        bound, counts = found
        patience = _PATIENCE if bound < best - _HEADWAY * (bound - (floor if floor > -np.inf else 0)) else patience - 1
        if bound < best:
            yield average, (best := bound)
        if not patience or best <= floor + budget.gap() * abs(best) or best == -np.inf:
            break
        planes = over_options(terms, _planes(coarse, whole, counts))
        kept = (number + 1) / (number + 2)
        average = average * kept + planes * (1 - kept)
    if best == np.inf:
        yield average, best


def over_options(terms: Terms, forms: Forms) -> Forms:
    """Forms that are never above these."""
    gates = forms.only(forms.column >= terms.options).varying
    least: Floats = terms.least_ends(gates)
    return forms.only(forms.column < terms.options) + totals(gates.row, gates.amount * least, len(forms))


def programme_of(terms: Terms, forms: Forms) -> Programme:
    """The first form is the negated objective, and the others are rows."""
    objective = -forms[np.zeros(1, np.int64)]
    objective += _DOUBT * float(np.abs(objective.amount) @ terms.upper[objective.column])
    is_telling = np.isfinite(forms.constant) & ((forms.lengths > 0) | (forms.constant > 0))
    is_telling[0] = False
    return terms.programme(objective, forms[is_telling])


def _planes(terms: Terms, forms: Forms, counts: Floats) -> Forms:
    columns = np.append(counts.round().clip(0, terms.upper[: terms.options]), np.zeros(terms.width - terms.options))
    for block in reversed(terms.gates):
        read = split(forms, block)[1]
        if not len((read := read.only(read.amount > 0)).row):
            continue
        if isinstance(block, Cvars):
            forms = forms - read + read.replaced(cvar_floors(terms, block, columns)[read.column - block.first])
        elif isinstance(block, Tails) and block.function is Kind.RAMP:
            forms = forms - read + read.replaced(ramp_floors(terms, block, columns)[read.column - block.first])
    return forms


def _solved(terms: Terms, forms: Forms, budget: Budget) -> tuple[float, Floats] | None:
    """The bound of their relaxation, and its counts."""
    programme = programme_of(terms, forms)
    if not len(programme.limits):
        counts = programme.all_taking(programme.best(programme.gains))
        return programme.safely_priced(np.zeros(0))[1], counts.astype(np.float64)
    relaxation = lagrangian_dual(programme, budget) if is_wide(programme) else Relaxed(programme).solve(budget)
    if relaxation is None:
        return None
    if relaxation.counts is None:
        return -np.inf, np.zeros(terms.options)
    return programme.safely_priced(relaxation.prices)[1], relaxation.counts
