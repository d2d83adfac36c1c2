"""Which parts of a sum are independent, and conditioning on what ties the others.

One variable, the *pivot*, is taken at a time: this is recursive conditioning (Darwiche, 2001).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, components, row_ids, run_starts, totals
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.substitution import given

T = TypeVar("T")

_AS_SHARED = 0.25  # of the pivot's dependants: a variable with as many will have to be conditioned on too
_COPIED_COLUMNS = 5e6  # that conditioning on several variables may take
_IN_PAIRS = 4  # times as many for two, such as a forecast and a demand, whose columns are mostly their own values


class Dependence(Struct, frozen=True, eq=False):
    """How the items of each row depend on each other. Item `items[i]` depends on the random `variables[i]`."""

    rows: Ints  # [item], ascending
    parts: Ints  # [item]: the same for those that depend on each other, and numbered from 0
    items: Ints
    variables: Ints

    @staticmethod
    def of(circuit: Circuit, rows: Ints, owners: Ints, columns: Ints) -> Dependence:
        """Item `owners[i]` reads `columns[i]`."""
        items, below = circuit.below(owners, columns, circuit.is_random)
        is_drawn = circuit.kind[below] == Kind.OUTCOME
        items = items[is_drawn]
        variables = below[is_drawn]
        same, firsts = row_ids([rows[items], variables], len(items))
        parts = row_ids([components(len(rows), items, items[firsts[same]])], len(rows))[0]
        return Dependence(rows, parts, items, variables)

    @staticmethod
    def of_operands(circuit: Circuit, gates: Ints) -> Dependence:
        operands, rows = circuit.operands(gates)
        return Dependence.of(circuit, rows, operands.row, operands.column)


class Parts:
    """Sums, each as its `rest`, which is not random, and as random parts that do not depend on each other.

    A part on a plate is one member's, and stands for as many `copies` as there are members.
    """

    def __init__(self, circuit: Circuit, sums: Forms) -> None:
        self.circuit = circuit
        is_random = circuit.is_random[sums.column]
        self.rest = sums.only(~is_random)
        random = sums.only(is_random)
        is_pool = circuit.kind[random.column] == Kind.POOL
        columns = random.column.copy()
        columns[is_pool] = circuit.operand(columns[is_pool]).column
        self.dependence = dependence = Dependence.of(circuit, random.row, np.arange(len(columns)), columns)
        firsts = row_ids([dependence.parts], len(columns))[1]
        self.rows = random.row[firsts]
        self.forms = Forms.of(dependence.parts, columns, random.amount, np.zeros(len(firsts)))
        self.plates = np.full(len(firsts), -1)
        self.plates[dependence.parts[is_pool]] = circuit.plate[columns[is_pool]]
        self.copies: Floats = np.append(circuit.lowering.groups.sizes, 1.0)[self.plates]
        self.counts = totals(self.rows, self.copies, len(sums))
        self.is_of_a_member = sums.any(circuit.plate[sums.column] >= 0)

        part = dependence.parts[dependence.items]
        is_shared = (self.plates[part] >= 0) & (circuit.plate[dependence.variables] != self.plates[part])
        is_shared |= (self.plates[part] >= 0) & ~is_pool[dependence.items]
        self._is_tied = np.bincount(self.rows[part[is_shared]], minlength=len(sums)) > 0
        once = row_ids([part, dependence.variables], len(part))[1]
        log_sizes = np.log(circuit.size[dependence.variables[once]]) * self.copies[part[once]]
        self.log_worlds = totals(self.rows[part[once]], log_sizes, len(sums))

    @staticmethod
    def of_gates(circuit: Circuit, gates: Ints) -> Parts:
        """Of the sum of each one's operands."""
        operands, owners = circuit.operands(gates)
        return Parts(circuit, operands.summed(owners, len(gates)))

    def are_apart(self) -> Mask:
        """Whether each sum falls into smaller ones, of which none depends on another or on a copy of itself."""
        return ~self._is_tied & ((self.counts > 1) | (self.rest.lengths > 0))

    def pooled(self, algebra: Algebra, forms: Forms) -> Forms:
        """A form for each part, summed over its copies."""
        own = self.circuit.plate[forms.column]
        kept = np.full(len(forms), -1)
        np.maximum.at(kept, forms.row, np.where(self.plates[forms.row] < 0, own, -1))
        return algebra.pooled(forms, self.copies, kept)


class Conditioning:
    def __init__(self, algebra: Algebra, most: int | None = None) -> None:
        self._algebra = algebra
        self._most = most or limits.TERM_SCENARIOS
        self._scenarios = 1  # of the pivots that are being conditioned on
        self._depth = 0  # how many those are

    def branches(
        self, gates: Ints | Forms, dependence: Dependence, inner: Callable[[Forms], T]
    ) -> tuple[T, Forms, Ints]:
        """For each value that each row's pivot can take: `inner` of the row given that, its chance, and the row."""
        circuit = self._algebra.circuit
        forms = gates if isinstance(gates, Forms) else Forms.columns(gates)
        pivots = _pivots(circuit, dependence, len(forms), self._most)
        literals, owners = circuit.literals(pivots)
        chances = circuit.chance(literals)
        is_of_all = (circuit.plate[pivots] >= 0) & forms.any(circuit.is_pooled[forms.column])
        if is_of_all.any() or circuit.is_random[chances.column].any():
            circuit.ground(circuit.plate[dependence.variables])
        can_occur = (chances.lengths > 0) | (chances.constant > 0)
        outer = self._scenarios
        self._scenarios *= max(2, int(np.bincount(owners[can_occur]).max()))
        if self._depth and self._scenarios > (limits.CVAR_SCENARIOS if self._depth == 1 else self._most):
            raise _too_tied()
        self._depth += 1
        found = inner(given(self._algebra, forms, owners[can_occur], literals[can_occur]))
        self._depth -= 1
        self._scenarios = outer
        return found, chances[can_occur], owners[can_occur]


def _pivots(circuit: Circuit, dependence: Dependence, count: int, most_scenarios: int) -> Ints:
    """For each row, the variable that most items depend on, and the earliest of those, whose chances are not random."""
    rows = dependence.rows[dependence.items]
    same, firsts = row_ids([rows, dependence.variables], len(rows))
    shares = np.bincount(same).astype(np.float64)
    rows = rows[firsts]
    variables = dependence.variables[firsts]
    # What alike members share comes before what is each one's own.
    order = np.lexsort((circuit.level[variables], -shares, circuit.plate[variables] >= 0, rows))
    best = order[run_starts(rows[order])]

    most = shares[best][rows]
    is_next = (shares >= np.maximum(np.minimum(most, 2), _AS_SHARED * most)) & (circuit.plate[variables] < 0)
    scenarios = np.exp(np.minimum(totals(rows[is_next], np.log(circuit.size[variables[is_next]]), count), 99))
    pivots = np.bincount(rows[is_next], minlength=count)
    allowed = np.where(pivots == 2, limits.CVAR_SCENARIOS, most_scenarios)
    copied = scenarios * totals(rows, shares, count) / np.where(pivots == 2, _IN_PAIRS, 1)
    if np.any((scenarios > allowed + 0.5)[pivots > 1]) or copied[pivots > 1].sum() > _COPIED_COLUMNS:
        raise _too_tied()
    return variables[best]


def _too_tied() -> LimitError:
    message = "it ties too many PRVs together to be a sum of terms"
    return LimitError.at(None, message, "make the model smaller, or its dependencies fewer")
