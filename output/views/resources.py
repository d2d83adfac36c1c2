"""What a plan uses of each resource, and the resource graph."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.model import Resource
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.output.blocks import PAGE_ROWS, ROWS, Bars, Block, Figure, Line, Table
from pdecm.output.digits import apart, as_typed
from pdecm.output.labels import NOTATION, Wording, in_series, worded_line, worded_table
from pdecm.output.tables import Columns
from pdecm.output.vocabulary import with_details
from pdecm.runtime.decisions.plan import Plan

_MOST_NAMED = 3  # groundings of one resource, in a sentence


class Usage:
    """Each ground resource: its row of the restrictions, what the plan uses of it, and what is available."""

    def __init__(self, plan: Plan, slack: Floats | None = None) -> None:
        """`slack` is what each row has left, where the plan alone does not say."""
        self._model = plan.lowering.model
        self.restrictions: Restrictions = plan.lowering.restrictions
        self.rows = self.restrictions.of_kind("resource")
        self.available = self.restrictions.limits[self.rows]
        used = plan.used(self.restrictions)[self.rows]
        used = used if slack is None else self.available - slack[self.rows]
        for block in self.restrictions.blocks:
            if isinstance(resource := block.statement, Resource) and resource.spent is not None:
                used[block.rows] = _spent(plan, resource, resource.spent, block.groundings)
        self.used = np.minimum(_as_decimals(used), self.available)

    def names(self, first: int | None = None, words: Wording = NOTATION) -> list[str]:
        return words.limits(self.restrictions, self.rows[:first])

    def records(self) -> list[dict[str, Any]]:
        columns = self.names(), self.used.tolist(), self.available.tolist()
        return [{"name": name, "used": used, "available": limit} for name, used, limit in zip(*columns, strict=True)]

    def summary(self) -> dict[str, float]:
        if len(self.rows) > 4:
            return {}
        return {f"{name} used": used for name, used in zip(self.names(), self.used.tolist(), strict=True)}

    def blocks(self, notes: Callable[[Ints], Columns] = lambda rows: {}) -> Iterator[Block]:
        """`notes` gives more columns, for the rows that are shown."""

        def table(words: Wording) -> Table:
            most = PAGE_ROWS if words.on_page else ROWS
            used, available = zip(*map(_beside, self.used[:most].tolist(), self.available[:most].tolist()), strict=True)
            columns: Columns = {"resource": self.names(most, words), "used": used, "available": available}
            return Table("", {**columns, **notes(self.rows[:most])}, len(self.rows) - len(used))

        if len(self.rows):
            yield worded_table(self._model, table)
            names = self.names(ROWS, Wording(self._model, on_page=True))
            yield Bars("Resources used", names, self.used[:ROWS], self.available[:ROWS])

    def binding_lines(self, binds: Mask, is_worthless: Mask) -> Iterator[Line]:
        """Which resources hold the plan back. Both masks are over all rows of the restrictions."""
        if not len(self.rows):
            return
        holding, idle = binds & ~is_worthless, binds & is_worthless

        def holding_back(words: Wording) -> Line:
            names = self._named(holding, words)
            opening = "The resource that binds" if len(names) == 1 else "The resources that bind"
            meaning = f", and so hold{'s' * (len(names) == 1)} the plan back" if words.on_page else ""
            return Line(f"{opening}{meaning}: {in_series(names)}.")

        def used_up(words: Wording) -> Line:
            return Line(f"Used up, though one more would add nothing: {in_series(self._named(idle, words))}.")

        if holding[self.rows].any():
            yield worded_line(self._model, holding_back)
        if idle[self.rows].any():
            yield worded_line(self._model, used_up)
        if not binds[self.rows].any():
            yield Line("No resource binds: none is used up.")

    def _named(self, chosen: Mask, words: Wording) -> list[str]:
        names = []
        for block in self.restrictions.blocks:
            rows = block.first + np.flatnonzero(chosen[block.rows])
            if block.kind == "resource" and len(rows):
                is_few = len(rows) <= _MOST_NAMED
                places = words.places(block, rows) if is_few else [f"{len(rows):,} of {len(block.groundings):,}"]
                several = len(block.groundings.positions) > 1
                names.append(with_details(words.limit(block), [("; " if several else ", ").join(places)]))
        return names


def _beside(used: float, available: float) -> list[Figure]:
    """What is nearly used up must not look used up."""
    [limit] = as_typed([available])
    if used == available:
        return [limit, limit]
    both = apart([used, available])
    return both if both[0].text == limit.text else [both[0], limit]


def _spent(plan: Plan, resource: Resource, spent: Term, rows: Rows) -> Floats:
    held = plan.lowering.under(plan.assignment)
    used = np.zeros(len(rows))
    for probe in held.probes([spent], rows, resource.span):
        used[probe.rows] = probe.values[0].reshape(len(probe.values[0]))
    return used


def _as_decimals(sums: Floats) -> Floats:
    """Without the float error that makes three of 0.1 more than 0.3."""
    rounded = np.round(sums, 9)
    return np.where(np.abs(rounded - sums) <= 1e-14 * np.abs(sums), rounded, sums)
