"""What the solvers for a model with `given` share, each part made once."""

from __future__ import annotations

from functools import cached_property

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.walk import has_measure
from pdecm.runtime.decisions.coupling import has_chains
from pdecm.runtime.decisions.task import PlanTask
from pdecm.runtime.limid.bookings import Bookings, bookings_of, is_a_ban
from pdecm.runtime.limid.rules import (
    has_long_range,
    observing,
    require_few_cells,
    require_listable,
)
from pdecm.runtime.limid.strategy import Strategy
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Prepared, Refusal


class Limid:
    """A limited-memory influence diagram: a model with `given`, and what its solvers share."""

    def __init__(self, lowering: Lowering, budget: Budget) -> None:
        self.task = PlanTask(lowering, budget)  # which has it as terms
        self.written = self.task.lowering
        self.doing_nothing: float | None = None  # its EU, once it has been weighed
        self.is_priced = False  # column generation has mixed its tables, and left out none
        self.is_searched = False  # a solver over terms has found a plan
        for action in observing(lowering.model):
            require_few_cells(action, 1)  # refuses tables that no method could hold

    @cached_property
    def is_for_terms(self) -> bool:
        """Whether terms go before the methods that list tables, or book the most that a table uses."""
        if self.limits_means and not has_chains(self.written.model):
            return isinstance(self.by_units, Refusal)
        if isinstance(bookings := self.bookings, Bookings) and bookings.is_exact:
            return False
        return self.task.is_for_terms or any(map(has_long_range, observing(self.written.model)))

    @property
    def limits_means(self) -> bool:
        return any(has_measure(each.condition) for each in self.written.model.requires)

    @cached_property
    def by_units(self) -> Prepared[Strategy] | Refusal:
        """Individual policy enumeration."""
        if not self.limits_means:
            return Refusal.unsuited("no `require` limits a mean, so backward induction does the same with less")
        from pdecm.runtime.limid import unit_enumeration

        return bookings if isinstance(bookings := self.bookings, Refusal) else unit_enumeration.prepare(bookings)

    @cached_property
    def bookings(self) -> Bookings | Refusal:
        return attempt(self._bookings)

    def _bookings(self) -> Bookings | Refusal:
        require_listable(self.written)
        restrictions = self.written.restrictions
        if restrictions.summands or not all(
            is_a_ban(each) or has_measure(each.condition) for each in restrictions.uncertain
        ):
            return Refusal.unsuited(
                "it takes no `require` with a probability, or on a total that is not of single actions"
            )
        return bookings_of(self.written)
