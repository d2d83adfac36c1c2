"""The mean of each of a unit's tables under many candidates at once, by carrying their state's distribution forwards.

Those distributions are a policy's occupancy measure: Puterman (1994), "Markov Decision Processes", section 6.9.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from graphlib import TopologicalSorter
from typing import Any

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.limid.batches import Scope, UnitBatch, UnitTable
from pdecm.runtime.limid.candidate_pool import CandidatePool
from pdecm.runtime.limid.ledger import Ledger
from pdecm.runtime.limid.unit_network import UnitNetwork
from pdecm.runtime.planner.budget import budget_in_force

_FEW_CELLS = 1_000_000  # of one candidate's product; a larger one is worth handing to BLAS


class Occupancy:
    """Arrays end with the axis of the units or the candidates, so that numpy's inner loops run over that."""

    def __init__(self, network: UnitNetwork, ledger: Ledger) -> None:
        self.batch = batch = ledger.batch
        self._ledger = ledger
        self._columns = dict(zip(batch.loads, ledger.load_columns, strict=True))
        self._steps = list(_in_order(batch))
        scopes = [each.scope if isinstance(each, UnitTable) else batch.parents[each] for each in self._steps]
        self._last_steps = {place: step for step, scope in enumerate(scopes) for place in scope}
        self._settled = tuple(place for place in self._last_steps if place not in batch.parents)
        self._start = _last(network.beliefs(batch, [self._settled], {})[0]) if self._settled else np.ones(1)
        self._tables: dict[UnitTable | int, Floats] = {place: _last(each) for place, each in batch.chances.items()}
        self._tables |= {each: _last(each.values) for each in (*batch.utilities, *batch.loads)}

    def weighed(self, pool: CandidatePool) -> CandidatePool:
        """With what each candidate gains before any price, and with its loads among its uses."""
        return self._weighed(pool, self._means(pool.units, pool.tables))

    def of_all(self, tables: dict[int, Ints]) -> CandidatePool:
        """One candidate for each unit, from [unit, row] tables, of which one may serve all."""
        units = np.arange(len(self.batch.nodes))
        uses = np.zeros(self._ledger.rows.shape)
        for action, table in tables.items():
            columns, amounts = self._ledger.amounts[action]
            if len(columns):
                uses[:, columns] += amounts[units[:, None], table].max(axis=1)
        whole = {action: np.broadcast_to(table, (len(units), table.shape[1])) for action, table in tables.items()}
        return self._weighed(CandidatePool(units, np.zeros(len(units)), uses, whole), self._means(None, tables))

    def worth(self, pool: CandidatePool) -> Iterator[tuple[int, Floats]]:
        """Terms of what each candidate gains, each with the number of its utility."""
        means = self._means(pool.units, pool.tables)
        return ((int(table.marks[0]), each) for table, each in means if table not in self._columns)

    def _weighed(self, pool: CandidatePool, means: Iterator[tuple[UnitTable, Floats]]) -> CandidatePool:
        gains = np.zeros(len(pool.units))
        uses = pool.uses.copy()
        for table, each in means:
            if table in self._columns:
                uses[np.arange(len(gains)), self._columns[table][pool.units]] += each
            else:
                gains += each
        return CandidatePool(pool.units, gains, uses, pool.tables)

    def _means(self, units: Ints | None, tables: dict[int, Ints]) -> Iterator[tuple[UnitTable, Floats]]:
        """For candidates of these units, or else for one of each."""
        batch = self.batch
        count = len(batch.nodes if units is None else units)

        def own(table: Floats) -> Floats:
            return table if units is None or table.shape[-1] == 1 else table.take(units, axis=-1)

        live = self._settled
        joint = own(self._start)
        for number, step in enumerate(self._steps if count else ()):
            budget_in_force().check()
            if isinstance(step, UnitTable):
                yield step, _contracted(joint, live, own(self._tables[step]), step.scope, ())
                continue
            family = (*batch.parents[step], step)
            if step in batch.sights:
                takes = tables[step].T[:, None] == np.arange(batch.sizes[step])[:, None]
                chances = takes.reshape(*batch.shape(family), -1).astype(np.float64)
            else:
                chances = own(self._tables[step])
            after = tuple(place for place in (*live, step) if self._last_steps[place] > number)
            check_cells(count * math.prod(max(size, 2) for size in batch.shape(after)), limits.POLICY_CELLS)
            joint = _contracted(joint, live, chances, family, after)
            live = after


def _last(table: Floats) -> Floats:
    return np.ascontiguousarray(np.moveaxis(table, 0, -1))


def _contracted(joint: Floats, live: Scope, table: Floats, scope: Scope, kept: Scope) -> Floats:
    labels = {place: label for label, place in enumerate(dict.fromkeys((*live, *scope)))}
    mine, theirs, left = ([*map(labels.__getitem__, places), ...] for places in (live, scope, kept))
    operands: list[Any] = [joint, mine, table, theirs, left]
    sizes = dict(zip((*live, *scope), (*joint.shape[:-1], *table.shape[:-1]), strict=True))
    return np.asarray(np.einsum(*operands, optimize=math.prod(sizes.values()) > _FEW_CELLS))


def _in_order(batch: UnitBatch) -> Iterator[UnitTable | int]:
    """The earliest tables first, each after those of its places and their ancestors that are still to come."""
    depths: dict[int, int] = {}
    for place in TopologicalSorter(batch.parents).static_order():
        depths[place] = 1 + max(map(depths.__getitem__, batch.parents.get(place, ())), default=0)
    done = set(range(len(batch.sizes))).difference(batch.parents)
    for table in sorted((*batch.utilities, *batch.loads), key=lambda each: max(depths.get(at, 0) for at in each.scope)):
        pending = list(table.scope)
        while pending:
            if pending[-1] in done:
                pending.pop()
            elif missing := [parent for parent in batch.parents[pending[-1]] if parent not in done]:
                pending += sorted(missing, key=depths.__getitem__)
            else:
                done.add(pending[-1])
                yield pending.pop()
        yield table
