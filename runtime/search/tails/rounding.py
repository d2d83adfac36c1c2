"""Tails whose amounts have no short lattice, bracketed by rounding every amount up or down onto one."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.runtime.search.linear.polarity import polarity
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.gates import RISING
from pdecm.runtime.terms.terms import Gates, Terms, sums_of, with_sums

_POINTS = 1 << 17  # at most, of the lattice that is rounded to


def rounded(terms: Terms, is_against: bool) -> Terms | None:
    """Terms that can be valued, and in which each plan is worth the same. None if there are none.

    If they are rounded against the plan, one that is feasible there is feasible here, and otherwise vice versa.
    No utility reads a tail that is too fine. The rows must push it one way only.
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
        summands = tails.summands
        own = tails.tails[tails.owners]
        steps = 10 ** np.ceil(np.log10(np.where(is_fine, tails.widths(terms.upper), 1) / _POINTS))
        steps = (np.where(sides.down == is_against, 1, -1) * steps)[own]
        modes = summands.modes[tails.owners]
        values = np.where(is_fine[own], modes + np.ceil((tails.values - modes) / steps) * steps, tails.values)
        blocks[place] = with_sums(block, replace(tails, values=values))
    return replace(terms, gates=tuple(blocks))
