"""The units that gates tie together, and all the plans of each such cluster as the axes of one array."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, components, row_ids, starts_of
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.hash_index import mixed
from pdecm.runtime.terms.terms import Gates, Terms, sums_of


class Axis(Struct, frozen=True, eq=False):
    """Alike units, whose members all stand on the options of the first. Each *way* is a count for each of those."""

    units: Ints
    options: Ints
    members: int

    @property
    def ways(self) -> Floats:
        """[way, option]"""
        if self.members == 1:
            return np.eye(len(self.options))
        taken = np.arange(self.members + 1.0)
        return np.column_stack([self.members - taken, taken])

    def write(self, way: int, terms: Terms, counts: Ints) -> None:
        if self.members == 1:
            counts[self.options[way]] = 1
            return
        sizes = terms.sizes[self.units]
        taken = np.clip(way - (starts_of(sizes)), 0, sizes)
        counts[terms.starts[self.units]] = sizes - taken
        counts[terms.starts[self.units] + 1] = taken


class Clusters:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._widths = terms.widths
        readers, read = terms.wires()
        left = np.append(readers, np.arange(terms.options))
        labels = components(terms.width, left, np.append(read, terms.starts[terms.unit]))
        self.of_column, firsts = row_ids([labels], terms.width)
        self.count = len(firsts)
        self._kinds, self._leaders = _alike_units(terms, self._widths)
        self._members = np.bincount(self._kinds, terms.sizes)
        self._owners = self.of_column[terms.starts[self._leaders]]
        is_counted = self._members > 1
        ways = np.where(is_counted, self._members + 1, self._widths[self._leaders]).astype(np.float64)
        ways[is_counted & (self._widths[self._leaders] != 2)] = np.inf
        self.log_plans: Floats = np.bincount(self._owners, np.log(ways), self.count).astype(np.float64)

    def axes(self, cluster: int) -> list[Axis]:
        found = []
        for kind in np.flatnonzero(self._owners == cluster):
            leader = self._leaders[kind]
            options = self._terms.starts[leader] + np.arange(self._widths[leader])
            found.append(Axis(np.flatnonzero(self._kinds == kind), options, int(self._members[kind])))
        return found


def _alike_units(terms: Terms, widths: Ints) -> tuple[Ints, Ints]:
    """Each unit's kind, and the first of each kind. Yes-or-no units that the same gates and rows read alike are one."""
    marks = np.zeros(terms.options, np.uint64)
    is_tied = np.zeros(len(widths), bool)

    def mark(forms: Forms, names: Ints, block: int, ties: bool = True) -> None:
        own = forms.only(forms.column < terms.options)
        readers = mixed(mixed(names[own.row].astype(np.uint64)) + np.uint64(block))
        np.add.at(marks, own.column, mixed(readers ^ own.amount.view(np.uint64)))
        is_tied[terms.unit[own.column]] |= ties

    lines = Forms.stack([terms.objective, terms.rows])
    mark(lines, np.arange(len(lines)), 0, ties=False)
    for gates in terms.gates:
        names = np.arange(len(gates.operands))
        if not isinstance(gates, Gates):
            sums = sums_of(gates)
            names[len(sums.shifts) : len(sums.operands)] = len(sums.shifts) + sums.kinds
        mark(gates.operands, names, gates.first)
    is_pair = is_tied & (widths == 2)
    keys = [marks[terms.starts + place * is_pair].view(np.int64) for place in (0, 1)]
    return row_ids([np.where(is_pair, -1, np.arange(len(widths))), *keys], len(widths))


def along(forms: Forms, axis: Axis) -> Floats:
    """[form, way]: what the axis adds to each."""
    own = forms.only((forms.column >= axis.options[0]) & (forms.column <= axis.options[-1]))
    amounts = np.zeros((len(forms), len(axis.options)))
    amounts[own.row, own.column - axis.options[0]] = own.amount
    return amounts if axis.members == 1 else amounts @ axis.ways.T
