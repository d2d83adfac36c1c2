"""The lines that a row on a `cvar` had at the last few plans.

A `cvar` is nearly the highest of several planes, such as one for each kind of crisis. A plan that heeds only the
latest would swing from one crisis to another. A line that is above the row at the latest plan is lowered to it, as for
functions that are not quite convex in Kiwiel (1985), "Methods of descent for nondifferentiable optimization".
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.terms import Terms

_ROUNDS_KEPT = 4


class Bundle:
    def __init__(self, terms: Terms, rows: Forms) -> None:
        is_cvar = np.zeros(terms.width, bool)
        for gates in terms.gates:
            is_cvar[gates.columns] = isinstance(gates, Cvars)
        self._bundled = np.flatnonzero(rows.any(is_cvar[rows.column] & (rows.amount > 0)))
        self._lines = Forms.stack([])
        self._rows = NO_INTS

    def forget(self) -> bool:
        """Returns whether it had lines from before the latest."""
        had_more = len(self._rows) > len(self._bundled)
        self._lines, self._rows = Forms.stack([]), NO_INTS
        return had_more

    def with_latest(self, lines: Forms, columns: Floats, margins: Floats) -> Forms:
        """One line for each row, which is exact at these columns, and the earlier ones; all with their margins."""
        kept = self._lines - np.maximum(self._lines.at(columns) - lines.at(columns)[self._rows], 0)
        found = Forms.stack([lines + margins, kept + margins[self._rows]])
        latest = np.arange(min(len(kept) + len(self._bundled), _ROUNDS_KEPT * len(self._bundled)))
        self._lines = Forms.stack([lines[self._bundled], kept])[latest]
        self._rows = np.append(self._bundled, self._rows)[latest]
        return found
