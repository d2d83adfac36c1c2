"""The utility still to come, as a sum of tables, while induction goes back through a batch of units."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.limid.batches import Scope, UnitBatch
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.candidates import past_memory

_ALL = -1
_VARYING = -2
FEW_CANDIDATES = 64  # of each unit, which do not count towards the limit
BYTES_PER_CELL = 32  # a step holds about four floats for each cell of its largest table
# A broken rule costs so much that any chance of it outweighs all utilities. Unlike -inf, it is 0 when it cannot occur.
_BROKEN = -1e280
MAY_BE_BROKEN = -1e100


class WorthTable(Struct, frozen=True, eq=False):
    scope: Scope
    values: Floats  # [candidate if it `varies` and else unit, value of each place...]
    varies: bool = False


class Worth:
    def __init__(self, batch: UnitBatch, rows: int) -> None:
        """Each candidate also holds a number for each of `rows`, which counts towards the limit."""
        self.batch = batch
        self._rows = rows
        self.units = np.arange(len(batch.nodes))  # of each candidate
        self._terms: dict[int, dict[WorthTable, None]] = defaultdict(dict)  # by place, in the order of their making
        for utility in batch.utilities:
            self.add(WorthTable(utility.scope, utility.values))
        for ban in batch.bans:
            self.add(WorthTable(ban.scope, np.where(ban.values < 0, _BROKEN, 0.0)))

    def add(self, term: WorthTable) -> None:
        for key in _keys(term):
            self._terms[key][term] = None

    def on(self, place: int) -> list[WorthTable]:
        return list(self._terms[place])

    def average(self, place: int) -> None:
        """Over a PRV, given its parents. If it has none, terms of different scopes stay apart."""
        parts: dict[frozenset[int], list[WorthTable]] = defaultdict(list)
        for term in self.taken(place):
            parts[frozenset(() if self.batch.parents[place] else term.scope)].append(term)
        for own in parts.values():
            total = self.total(own)
            family = (*self.batch.parents[place], place)
            scope = tuple(sorted({*total.scope, *family} - {place}))
            chances = self.batch.chances[place]
            self.check(len(total.values), scope)
            labels = {each: label for label, each in enumerate((*scope, place), 1)}
            mine, theirs, left = ([0, *map(labels.__getitem__, places)] for places in (total.scope, family, scope))
            chances = chances[self.units] if total.varies and len(chances) > 1 else chances
            operands: list[Any] = [total.values, mine, chances, theirs, left]
            mean = np.einsum(*operands)
            if self.batch.bans:
                mean = np.where(mean < MAY_BE_BROKEN, _BROKEN, mean)  # lest small chances multiply to nothing
            self.add(WorthTable(scope, mean, total.varies))

    def cells_after(self, place: int) -> int:
        """Of the term that averaging over it would leave."""
        scope = {each for term in self.on(place) for each in term.scope}
        return math.prod(self.batch.shape(tuple({*scope, *self.batch.parents[place]} - {place}))) if scope else 0

    def taken(self, place: int = _ALL) -> list[WorthTable]:
        """Remove and return the terms that depend on it."""
        own = self.on(place)
        for term in own:
            for key in _keys(term):
                del self._terms[key][term]
        return own

    def total(self, terms: list[WorthTable], scope: Scope | None = None, varies: bool = False) -> WorthTable:
        scope = tuple(sorted({place for term in terms for place in term.scope})) if scope is None else scope
        varies = varies or any(term.varies for term in terms)
        self.check(count := len(self.units if varies else self.batch.nodes), scope)
        total = np.zeros((count, *self.batch.shape(scope)))
        for term in terms:
            axes = 1 + np.argsort([scope.index(place) for place in term.scope])
            shape = [self.batch.sizes[place] if place in term.scope else 1 for place in scope]
            values = term.values.transpose(0, *axes).reshape(-1, *shape)
            total += values[self.units] if varies and not term.varies else values
        return WorthTable(scope, total, varies)

    def merge(self) -> WorthTable:
        """Make one term of all that tell candidates apart."""
        self.add(total := self.total(self.taken(_VARYING), varies=True))
        return total

    def settle(self) -> None:
        """With one candidate left for each unit, no term tells any apart."""
        for term in self.taken(_VARYING):
            self.add(WorthTable(term.scope, term.values[np.argsort(self.units)]))

    def keep(self, chosen: Ints) -> None:
        for term in self.taken(_VARYING):
            self.add(WorthTable(term.scope, term.values[chosen], varies=True))
        self.units = self.units[chosen]

    def check(self, count: float, scope: Scope) -> None:
        """Before a table for so many candidates is made."""
        cells = math.prod(max(size, 2) for size in self.batch.shape(scope))
        check_candidates(count, len(self.batch.nodes))
        check_cells(count * (cells + self._rows), limits.POLICY_CELLS)
        budget = budget_in_force()
        budget.check()
        if (needed := BYTES_PER_CELL * count * (cells + self._rows)) > budget.memory:
            raise LimitError(past_memory(needed, budget))


def check_candidates(count: float, units: int) -> None:
    if count > limits.POLICY_CANDIDATES + FEW_CANDIDATES * units:
        message = f"over {limits.POLICY_CANDIDATES:,} sequences of tables would have to be compared one by one"
        raise LimitError.at(None, message, "without --exact, a search finds a good plan")


def _keys(term: WorthTable) -> Scope:
    return (*term.scope, _ALL, _VARYING) if term.varies else (*term.scope, _ALL)
