"""A tail: the mean of a function of a sum of independent parts, whose distributions the plan chooses."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, row_ids, totals
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind, function_value
from pdecm.runtime.terms.hash_index import mixed
from pdecm.runtime.terms.summands import Summands
from pdecm.runtime.terms.sums import Sums


class Tails(Struct, frozen=True, eq=False, dict=True):
    """Tail t is the column `first + t`: the mean of the function of its shift plus all the copies of its summands.

    A summand has as many independent copies as its form in `copies` says: a constant, or a multiple of one option's
    count. It is worth `values[i]` with the chance `chances[i]`, for each outcome i that it owns.
    """

    function: Kind
    first: int
    parameter: Floats  # [tail]
    shifts: Forms  # [tail]
    tails: Ints  # [summand], ascending
    copies: Forms  # [summand]
    units: Ints  # [summand]: that of its option, or -1
    owners: Ints  # [outcome]: its summand; they ascend
    values: Floats  # [outcome]
    chances: Floats  # [outcome]

    @property
    def kind(self) -> Kind:
        return Kind.TAIL

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.shifts))

    @cached_property
    def operands(self) -> Forms:
        return Forms.stack([self.shifts, self.copies])

    @property
    def readers(self) -> Ints:
        """The tail of each operand."""
        return np.append(np.arange(len(self.shifts)), self.tails)

    @cached_property
    def summands(self) -> Summands:
        return Summands(len(self.shifts), self.tails, self.owners, self.values, self.chances)

    @cached_property
    def means(self) -> Forms:
        """Of each tail's sum, with its shift."""
        return self.shifts + (self.copies * self.summands.means).summed(self.tails, len(self.shifts))

    @cached_property
    def variances(self) -> Forms:
        return (self.copies * self.summands.variances).summed(self.tails, len(self.shifts))

    def are_too_fine(self, upper: Floats) -> Mask:
        """Whether each sum may have too many values to be exact, given the most that each column can be."""
        has_many_worlds = self.at_most(np.log(self.summands.lengths), upper) > np.log(limits.TAIL_VALUES)
        return np.asarray(has_many_worlds & ~(self.widths(upper) / self.summands.steps <= limits.TAIL_POINTS / 2))

    def widths(self, upper: Floats) -> Floats:
        """The most that each sum's window can span."""
        summands = self.summands
        radii = summands.radii(self.at_most(summands.variances, upper))
        return np.minimum(2 * radii, self.at_most(summands.most - summands.least, upper))

    def at_most(self, each: Floats, upper: Floats) -> Floats:
        """[tail]: the total over its copies of a size for each summand, if each unit takes its heaviest option."""
        options, units, tails = self._by_option
        heaviest = np.zeros(len(tails))
        np.maximum.at(heaviest, units, totals(options, each * self.copies.at(upper), len(units)))
        return totals(tails, heaviest, len(self.shifts))

    @cached_property
    def _by_option(self) -> tuple[Ints, Ints, Ints]:
        """Each summand's option, each such option's unit and each such unit's tail, numbered apart in each tail."""
        options, firsts = row_ids([self.tails, self._options], len(self.tails))
        units, leaders = row_ids([self.tails[firsts], self.units[firsts]], len(firsts))
        return options, units, self.tails[firsts[leaders]]

    @property
    def _options(self) -> Ints:
        options = np.full(len(self.tails), -1)
        options[self.copies.row] = self.copies.column
        return options

    @cached_property
    def kinds(self) -> Ints:
        """[summand]: a number that it shares with those of its tail that have the same distribution."""
        marks = np.zeros(len(self.tails), np.uint64)
        np.add.at(marks, self.owners, mixed(mixed((self.values + 0.0).view(np.uint64)) ^ self.chances.view(np.uint64)))
        return row_ids([self.tails, marks.view(np.int64)], len(marks))[0]

    def merged(self) -> Tails:
        """With one summand for those of a kind that the same option brings."""
        same, firsts = row_ids([self.kinds, self._options], len(self.tails))
        is_kept = firsts[same[self.owners]] == self.owners
        outcomes = same[self.owners[is_kept]], self.values[is_kept], self.chances[is_kept]
        summands = self.tails[firsts], self.copies.summed(same, len(firsts)), self.units[firsts]
        return Tails(self.function, self.first, self.parameter, self.shifts, *summands, *outcomes)

    def heights(self, tails: Ints, points: Floats) -> Floats:
        """The function of each of these tails, at its points [tail, point]."""
        return function_value(self.function, points, self.parameter[tails, None])

    def sums(self, columns: Floats) -> Sums:
        """Without their shifts."""
        return Sums(self.summands, self.copies.at(columns).round())

    def outputs(self, columns: Floats) -> Floats:
        return self.sums(columns).means(self.heights, self.shifts.at(columns))
