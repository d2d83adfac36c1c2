"""What each ground PRV and action is in the circuit, and so what a table over them is."""

import numpy as np

from pdecm.common.arrays import Floats, Ints, expand, starts_of
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.expectation import Expectation
from pdecm.runtime.terms.form_store import FormStore, FormTable
from pdecm.runtime.terms.forms import CANCELLED, Forms, by_first


class Quantities:
    """A node is defined as a number, or by whether it takes each of its values. Either gives the other."""

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self.expectation = Expectation(algebra)
        self.lowering = algebra.circuit.lowering
        self.numeric: set[Variable] = set()  # whose values are too many to tabulate
        self._numbers = FormTable()
        self._indicators = FormStore()
        self._first = np.full(self.lowering.variables.declared, -1)

    def define_numbers(self, nodes: Ints, numbers: Forms) -> None:
        self._numbers[nodes] = numbers

    def define_indicators(self, nodes: Ints, indicators: Forms) -> None:
        """For each value of each node in turn."""
        sizes = self.lowering.variables.nodes.sizes[nodes]
        self._first[nodes] = self._indicators.add(indicators)[starts_of(sizes)]

    def numbers(self, variable: Variable, nodes: Ints) -> Forms:
        def from_indicators(own: Ints) -> Forms:
            values = variable.range.values()
            counted = np.flatnonzero(values)
            self.algebra.circuit.require_room(len(own) * len(counted))
            node, place = expand(np.full(len(own), len(counted)))
            parts = self._indicators[self._first[own][node] + counted[place]] * values[counted[place]]
            return parts.summed(node, len(own))

        known = self.lowering.known
        cases = [
            (known[nodes] >= 0, lambda own: Forms.constants(variable.range.values(known[own]))),
            (self._numbers.has(nodes), self._numbers.__getitem__),
        ]
        return by_first(cases, from_indicators, nodes)

    def indicators(self, nodes: Ints, positions: Ints) -> Forms:
        """Whether each node takes the value at that position of its range."""

        def from_numbers(own: Ints, at: Ints) -> Forms:
            values = np.zeros(len(own))
            for variable, places, _ in self.lowering.variables.among(own):
                values[places] = variable.range.values(at[places])
            return self.algebra.is_zero(self._numbers[own] - values)

        known = self.lowering.known
        cases = [
            ((known[nodes] >= 0) | (positions < 0), lambda own, at: Forms.constants((known[own] == at) & (at >= 0))),
            (self._numbers.has(nodes), from_numbers),
        ]
        return by_first(cases, lambda own, at: self._indicators[self._first[own] + at], nodes, positions)

    def tabulated(self, table: Floats, nodes: Ints) -> Forms:
        """Each row of a table, [row, value of each node...], as a polynomial. One row of the table may serve all."""
        gross = np.abs(table)
        for axis in range(1, table.ndim):
            table, gross = _from_base(table, gross, axis)
        is_kept = np.abs(table) > CANCELLED * gross
        self.algebra.circuit.require_room(np.count_nonzero(is_kept) * len(nodes) / len(table) * table.ndim)
        row, *places = np.nonzero(np.broadcast_to(is_kept, (len(nodes), *table.shape[1:])))
        monomials = Forms.constants(np.ones(len(row)))
        for axis, place in enumerate(places):
            position = place if table.shape[1 + axis] == 2 else place - 1
            used = np.flatnonzero(place)
            factors = self.indicators(nodes[row[used], axis], position[used]).summed(used, len(row))
            monomials = self.algebra.product(monomials, factors + (place == 0).astype(np.float64))
        return (monomials * table[(row if len(table) > 1 else 0 * row, *places)]).summed(row, len(nodes))


def _from_base(table: Floats, gross: Floats, axis: int) -> tuple[Floats, Floats]:
    """Along one axis: a base, and then what each value adds to it. The base is what most values share, or else 0."""
    size = table.shape[axis]
    if size <= 2:
        base, base_gross = (each.take([0], axis) for each in (table, gross))
        table, gross = (each.take(range(1, size), axis) for each in (table, gross))
    else:
        middle = np.partition(table, size // 2, axis).take([size // 2], axis)
        base = np.where((table == middle).sum(axis, keepdims=True) > size / 2, middle, 0)
        base_gross = np.abs(base)
    return np.concatenate([base, table - base], axis), np.concatenate([base_gross, gross + base_gross], axis)
