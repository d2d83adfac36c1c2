"""Tails whose amounts have no short lattice, bracketed by rounding every amount up or down onto one.

A ramp and a `cvar` are convex, so they rise with the spread of a part whose mean is held. Stretching a part about its
mean errs far less: Shaked and Shanthikumar (2007), "Stochastic orders", on the convex order.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, totals
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.search.linear.polarity import polarity
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.gates import RISING, Kind
from pdecm.runtime.terms.summands import Summands
from pdecm.runtime.terms.sums import TOO_MANY_VALUES
from pdecm.runtime.terms.terms import Gates, Terms, sums_of, with_sums

UNROUNDED = Refusal.unsuited(f"{TOO_MANY_VALUES}, and cannot be rounded")
_FEW_STRIDES = 20.5  # of a part's own lattice, which is then stretched as a whole
_POINTS = 1 << 16  # at most, of the lattice that is rounded to


def rounded(terms: Terms, is_against: bool) -> Terms | None:
    """Terms that can be valued. None if the rows and the objective push a tail that is too fine both ways.

    If they are rounded against the plan, one that is feasible there is feasible here, and is worth no less here.
    Otherwise it is the other way round.
    """
    blocks = list(terms.gates)
    for place, block in enumerate(blocks):
        if isinstance(block, Gates):
            continue
        tails = sums_of(block)
        is_fine = tails.are_too_fine(terms.upper)
        if not is_fine.any():
            continue
        sides = polarity(terms)[block.columns]
        if isinstance(block, Cvars):
            sides = sides[block.owners]
        if tails.function not in RISING or np.any(is_fine & sides.up & sides.down):
            return None
        steps = _step_above(np.where(is_fine, tails.widths(terms.upper), 1) / _POINTS)
        is_convex = isinstance(block, Cvars) or tails.function is Kind.RAMP
        values = _on_steps(tails.summands, np.where(sides.down == is_against, steps, -steps), is_convex)
        values = np.where(is_fine[tails.tails[tails.owners]], values, tails.values)
        blocks[place] = with_sums(block, replace(tails, values=values))
    return replace(terms, gates=tuple(blocks))


def _step_above(least: Floats) -> Floats:
    """1, 2 or 5 times a power of ten."""
    return np.asarray(np.min([each * 10 ** np.ceil(np.log10(least / each)) for each in (1, 2, 5)], axis=0))


def _on_steps(summands: Summands, steps: Floats, is_convex: bool) -> Floats:
    """Their values, rounded so that the function of each sum rises; or falls, if its step is negative."""
    owners = summands.owners
    steps = steps[summands.sums[owners]]
    gaps = summands.values - summands.modes[owners]
    moved = np.ceil(gaps / steps) * steps
    if not is_convex:
        return np.asarray(summands.modes[owners] + moved)
    each = np.arange(len(summands.sums))
    strides = Summands(len(each), each, owners, summands.values, summands.chances).steps[owners]
    keeps_mean = (summands.most - summands.least)[owners] <= _FEW_STRIDES * strides
    moved = np.where(keeps_mean, np.rint(gaps / strides) * np.ceil(strides / steps) * steps, moved)
    drifts = totals(owners, summands.chances * (moved - gaps), len(summands.sums))
    return np.asarray(summands.modes[owners] - drifts[owners] * keeps_mean + moved)
