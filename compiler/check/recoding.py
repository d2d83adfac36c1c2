"""The words of one set as those of another. A word's value is its position, so the same word differs between sets."""

import math

import numpy as np

from pdecm.common.constants import Constants
from pdecm.compiler.ir.terms import Const, Facts, Lookup, Term
from pdecm.grammar.diagnostics import Span


def lies_in(own: Constants, other: Constants) -> bool:
    return own.size <= other.size and bool((own.positions_in(other) >= 0).all())


def stranger(own: Constants, other: Constants) -> str | None:
    """A constant of `own` that `other` lacks."""
    if own.listed is None and other.listed is None:  # either may be vast
        beyond = [end for end in (own.low, own.low + own.size - 1) if not 0 <= end - other.low < other.size]
        return str(beyond[0]) if beyond and own.size else None
    lacking = np.flatnonzero(own.positions_in(other) < 0)
    return own.labels(lacking[:1])[0] if len(lacking) else None


def recoded(term: Term, own: Constants, other: Constants, span: Span) -> Term:
    """A value of `own` as one of `other`. A word that `other` lacks becomes -1, which equals none of its words."""
    if own is other or own.kind == other.kind == "integer":
        return term
    found = own.positions_in(other)
    values = np.where(found < 0, -1.0, other.values(found.clip(0)))
    if np.array_equal(values, own.values()):
        return term
    if isinstance(term, Const):
        return Const(float(values[own.positions(np.array(term.value))]))
    return Lookup(Facts("", (own,), None, values, math.nan, other if (found >= 0).all() else None), (term,), span)
