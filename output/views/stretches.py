"""A plan, action by action."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.output.blocks import ROWS
from pdecm.runtime.decisions.plan import Plan

_LONG_RANGE = 10_000  # values


class ActionStretches(Struct, frozen=True, eq=False):
    """One action's stretches of a plan."""

    action: Variable
    stretches: slice
    rows: Rows
    values: Ints
    counts: Ints

    def totals(self) -> dict[str, int]:
        """How many take each value that any takes, from the last value to the first."""
        values, codes = self.taken()
        totals = np.zeros(len(values), np.int64)
        np.add.at(totals, codes, self.counts)
        held = np.flatnonzero(totals)[::-1]
        return dict(zip(self.action.range.labels(values[held]), totals[held].tolist(), strict=True))

    def taken(self) -> tuple[Ints, Ints]:
        """The action's values, or of a long range those that are taken; and each stretch's place among them."""
        if self.action.range.size <= _LONG_RANGE:
            return np.arange(self.action.range.size), self.values
        return np.unique(self.values, return_inverse=True)

    def spans(self, to: str) -> dict[str, int]:
        """As `totals`, but many integers are added up as one span, beside the lowest."""
        totals = self.totals()
        if len(totals) <= ROWS or self.action.range.kind != "integer" or not self.action.range.is_consecutive:
            return totals
        highest, *_, second, lowest = totals
        return {f"{second}{to}{highest}": sum(totals.values()) - totals[lowest], lowest: totals[lowest]}


def parts(plan: Plan) -> Iterator[ActionStretches]:
    for variable, family in plan.lowering.variables.families.items():
        own = slice(*np.searchsorted(plan.nodes, [family.first, family.first + len(family.rows)]))
        if variable.kind == "action" and (own.stop > own.start or not (variable.given or variable.queue)):
            yield ActionStretches(
                variable, own, family.rows.take(plan.nodes[own] - family.first), plan.values[own], plan.counts[own]
            )
