"""A `cvar` as a term: the mean of the highest worlds of a mixture, by the shared causes, of independent sums."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, spans, starts_of, totals
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.terms.characteristic_function import BATCH_CELLS
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.mixtures import Mixtures
from pdecm.runtime.terms.summands import Summands
from pdecm.runtime.terms.sums import Sums
from pdecm.runtime.terms.tails import Tails


class Cvars(Struct, frozen=True, eq=False, dict=True):
    """Gate g is the column `first + g`: the mean of the highest `1 - parameter[g]` of the worlds of its branches.

    A *branch* is one case of the shared causes, and has a weight, a shift and summands as a tail has. It is *plain* if
    it has no summands, as a scenario is. The operands are the branches' shifts, then their copies, then their weights.
    """

    first: int
    parameter: Floats  # [gate]: its level
    owners: Ints  # [branch]: its gate; they ascend
    weights: Forms  # [branch]
    branches: Tails  # they have no columns; their function is that of the loss, either none or a ramp

    @property
    def kind(self) -> Kind:
        return Kind.TAIL

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.parameter))

    @cached_property
    def operands(self) -> Forms:
        return Forms.stack([self.branches.operands, self.weights])

    @cached_property
    def readers(self) -> Ints:
        """The gate of each operand."""
        return np.append(self.owners[self.branches.readers], self.owners)

    @cached_property
    def have_fixed_weights(self) -> Mask:
        """Whether no plan changes the chances of each one's branches. It is then convex in their values."""
        return ~self.any(self.weights.lengths > 0)

    @cached_property
    def are_plain(self) -> Mask:
        """[branch]"""
        return np.asarray(np.bincount(self.branches.tails, minlength=len(self.owners)) == 0)

    @property
    def _least(self) -> float:
        return 0.0 if self.branches.function is Kind.RAMP else -np.inf

    def any(self, branches: Mask) -> Mask:
        """For each gate, whether it has one of these branches."""
        return np.bincount(self.owners[branches], minlength=len(self.parameter)) > 0

    def are_too_fine(self, upper: Floats) -> Mask:
        return self.any(self.branches.are_too_fine(upper))

    def cells(self, upper: Floats) -> Floats:
        """[gate]: about how many it takes to value it under one plan."""
        sums = self.branches
        log_worlds = sums.at_most(np.log(sums.summands.lengths), upper)
        log_points = np.fmin(np.log1p(sums.widths(upper) / sums.summands.steps), log_worlds)
        factors = 1 + sums.at_most(1 / np.maximum(sums.copies.at(upper), 1), upper)
        return totals(self.owners, np.exp(np.minimum(log_points, np.log(BATCH_CELLS))) * factors, len(self.parameter))

    def mixtures(self, columns: Floats) -> Mixtures:
        branches = self.weights.at(columns), self.branches.shifts.at(columns), self.branches.sums(columns)
        return Mixtures(1 - self.parameter, self._least, self.owners, *branches)

    def outputs(self, columns: Floats) -> Floats:
        return self.mixtures(columns).cvars

    def operands_of(self, gates: Ints) -> tuple[Ints, Ints]:
        """All of theirs, in the order that they have within each gate: the place in `gates`, and the operand."""
        lengths = np.bincount(self.readers)
        place, ranks = spans(starts_of(lengths)[gates], lengths[gates])
        return place, np.argsort(self.readers, kind="stable")[ranks]

    def outputs_of(self, gates: Ints, values: Floats) -> Floats:
        """Of these gates, which may repeat, each with its own values for the operands that `operands_of` lists."""
        place, operands = self.operands_of(gates)
        drawn = self.branches.summands
        is_shift = operands < drawn.count
        is_weight = operands >= len(self.branches.operands)
        is_drawn = ~is_shift & ~is_weight & (values > 0.5)
        chosen = operands[is_drawn] - drawn.count
        names = (place * drawn.count + operands)[is_shift]
        branch = np.searchsorted(names, place[is_drawn] * drawn.count + drawn.sums[chosen])
        owners, outcomes = drawn.outcomes(chosen)
        summands = Summands(len(names), branch, owners, drawn.values[outcomes], drawn.chances[outcomes])
        sums = Sums(summands, values[is_drawn].round())
        branches = place[is_shift], values[is_weight], values[is_shift], sums
        return Mixtures(1 - self.parameter[gates], self._least, *branches).cvars


def batches_of(cells: Floats) -> Iterator[Ints]:
    """Runs of the cases that have so many cells each, to be valued together."""
    runs = (np.cumsum(cells) - cells) // BATCH_CELLS
    for batch in np.split(np.arange(len(cells)), np.flatnonzero(np.diff(runs)) + 1):
        budget_in_force().check()
        yield batch
