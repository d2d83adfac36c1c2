"""Which way the objective and the rows push each gate, from the top of the circuit down.

A gate that is only pushed up needs only `output <= function`, and the other way round. This is the half reification of
Feydy, Somogyi and Stuckey (2011), "Half reification and flattening".
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Mask
from pdecm.runtime.search.linear.extents import Extents
from pdecm.runtime.search.linear.formulation import Sides
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.terms import Gates, Terms


def polarity(terms: Terms) -> Sides:
    """For every column."""
    sides = Sides(np.zeros(terms.width, bool), np.zeros(terms.width, bool))

    def push(forms: Forms, up: Mask, down: Mask) -> None:
        entries = Sides(up, down)[forms.row].swapped(forms.amount < 0)
        sides.up[forms.column[entries.up]] = True
        sides.down[forms.column[entries.down]] = True

    push(terms.objective, np.ones(1, bool), np.zeros(1, bool))
    push(terms.rows, np.zeros(len(terms.rows), bool), np.ones(len(terms.rows), bool))
    extents = Extents(terms)
    for gates in reversed(terms.gates):
        own = sides[gates.columns]
        if isinstance(gates, Gates):
            own = own[gates.readers]
            may_rise, may_fall = _directions(gates, extents)
            push(gates.operands, own.up & may_rise | own.down & may_fall, own.down & may_rise | own.up & may_fall)
        elif isinstance(gates, Cvars):
            own = own[gates.owners]
            push(gates.branches.shifts, own.up, own.down)
            push(gates.weights, own.either, own.either)
        else:
            push(gates.shifts, own.either, own.either)
    return sides


def are_convex(terms: Terms, cvars: Cvars) -> Mask:
    """Whether planes below each are all that its relaxation needs: its weights are fixed, and nothing pushes it up."""
    return cvars.have_fixed_weights & ~polarity(terms).up[cvars.columns]


def _directions(gates: Gates, extents: Extents) -> tuple[Mask, Mask]:
    """Whether a gate may rise as each operand does, and whether it may fall."""
    always = np.ones(len(gates.operands), bool)
    match gates.kind:
        case Kind.CONJUNCTION:
            return ~always, always
        case Kind.PRODUCT:
            lower, upper = extents.bounds(gates.operands)
            partners = np.arange(len(lower)) ^ 1
            return upper[partners] > 0, lower[partners] < 0
        case Kind.POWER:
            lower, upper = extents.bounds(gates.operands)
            is_even = gates.parameter % 2 == 0
            grows = ~is_even | (upper > 0)
            shrinks = is_even & (lower < 0)
            return np.where(gates.parameter > 0, grows, shrinks), np.where(gates.parameter > 0, shrinks, grows)
    return always, ~always
