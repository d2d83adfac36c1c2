"""The chains of one batch of units: their best schedules at some prices, and the worth of any schedule."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask, picked
from pdecm.runtime.limid.candidate_pool import CandidatePool
from pdecm.runtime.limid.ledger import Ledger
from pdecm.runtime.limid.schedules.alpha_vectors import highest_outlooks
from pdecm.runtime.limid.schedules.beam_search import beam_search
from pdecm.runtime.limid.schedules.neighbourhood import best_neighbours
from pdecm.runtime.limid.schedules.point_based import attainable_outlooks
from pdecm.runtime.limid.schedules.stages import Stage, followed
from pdecm.runtime.planner.budget import Budget

Tables = dict[int, Ints]  # for each action, [schedule, 1]

_CHUNK_CELLS = 4_000_000  # of all stages together, for the units that are searched at once


class Breadth(Struct, frozen=True):
    """Of a search, for each unit."""

    vectors: int
    beam: int
    wanted: int  # schedules
    is_proving: bool


class Chains:
    def __init__(self, ledger: Ledger, stages: list[Stage]) -> None:
        self._ledger = ledger
        self._stages = stages
        self._searches = 0
        self.units = len(ledger.rows)
        # For one unit and one alpha-vector:
        self.cells = sum(len(stage.reward) * stage.moves.following.size for stage in stages)
        self.widest = max(len(stage.reward) * stage.moves.following.shape[1] for stage in stages)
        self.has_state = any(len(stage.reward) > 1 for stage in stages)

    def search(
        self, prices: Floats, floors: Floats, usual: Tables | None, breadth: Breadth, budget: Budget
    ) -> tuple[CandidatePool, Floats]:
        """Schedules that net more than their unit's floor, and the most that any other of the unit can net."""
        unlisted = np.full(self.units, np.inf)
        pools = [self._pool(NO_INTS, np.zeros(0), np.zeros((len(self._stages), 0), np.int64))]
        vectors = breadth.vectors if self.has_state else 1
        is_proving = breadth.is_proving or not self.has_state
        widths = [breadth.beam] * (len(self._stages) - 1) + [breadth.wanted]
        held = self._moves(usual) if usual else np.zeros((len(self._stages), self.units), np.int64)
        cells = vectors * max(self.cells, breadth.beam * self.widest)
        for units, stages, costs in self._chunks(np.flatnonzero(floors < np.inf), cells, prices):
            if budget.expired and usual is not None:
                break
            self._searches += 1
            if is_proving:
                guides = highest_outlooks(stages, costs, held[:, units], vectors, budget)
            else:
                guides = attainable_outlooks(stages, costs, held[:, units], vectors, self._searches, budget)
            found = beam_search(stages, costs, guides, floors[units], widths, budget)
            unlisted[units] = found.unlisted if is_proving else np.inf
            pools.append(self._pool(units[found.units], found.gains, found.moves))
        return CandidatePool.joined(pools), unlisted

    def neighbours(self, prices: Floats, usual: Tables, wanted: float, budget: Budget) -> CandidatePool:
        """The best schedules that differ from the usual ones in two stages in a row at most, `wanted` for a unit."""
        held = self._moves(usual)
        cells = self.cells * max(stage.moves.following.shape[1] for stage in self._stages)
        found = []
        for units, stages, costs in self._chunks(np.arange(self.units), cells, prices):
            own, moves = best_neighbours(stages, costs, held[:, units], math.ceil(wanted * len(units)), budget)
            found.append((units[own], moves))
        units, moves = map(np.hstack, zip(*found, strict=True))
        return self._pool(units, self._gains(units, moves), moves)

    def worth(self, units: Ints, tables: Tables) -> Iterator[tuple[int, Floats]]:
        """Terms of what each schedule gains, each with the number of its utility."""
        for stage, beliefs, where in followed(self._stages, units, self._moves(tables)):
            for number, reward in stage.rewards.items():
                yield number, np.einsum("sn,sn->n", picked(reward, where), beliefs)

    def as_candidates(self, tables: Tables) -> CandidatePool | None:
        """One schedule of each unit. None if one of them breaks a rule or a limit of its own."""
        units = np.arange(self.units)
        moves = self._moves(tables)
        if not all(
            picked(stage.moves.allowed, where).all() for stage, _, where in followed(self._stages, units, moves)
        ):
            return None
        pool = self._pool(units, self._gains(units, moves), moves)
        return pool if all(np.array_equal(pool.tables[action], each) for action, each in tables.items()) else None

    def _gains(self, units: Ints, moves: Ints) -> Floats:
        steps = followed(self._stages, units, moves)
        return np.asarray(sum(stage.gains(beliefs, where) for stage, beliefs, where in steps))

    def _chunks(self, units: Ints, cells: int, prices: Floats) -> Iterator[tuple[Ints, list[Stage], list[Floats]]]:
        """As many units at a time as fit, if each takes so many cells: with their stages, and what their moves cost."""
        count = min(math.ceil(len(units) * cells / _CHUNK_CELLS), len(units))
        for chunk in np.array_split(units, count) if count else ():
            stages = [self._priced(stage.of_units(chunk), prices, chunk) for stage in self._stages]
            own = prices[self._ledger.rows[chunk]]
            yield chunk, stages, [self._costs(stage, own, chunk) for stage in stages]

    def _priced(self, stage: Stage, prices: Floats, units: Ints) -> Stage:
        """With the price of its loads taken off its reward."""
        loads = self._ledger.batch.loads
        costs = (prices[loads[number].marks[units]] * load for number, load in stage.loads.items())
        return replace(stage, reward=stage.reward - sum(costs)) if stage.loads else stage

    def _costs(self, stage: Stage, prices: Floats, units: Ints) -> Floats:
        """[memory, move, unit], from prices as [unit, column]."""
        costs = np.zeros((1, 1, len(units)))
        for payer, cells in stage.moves.cells.items():
            columns, amounts = self._ledger.amounts[payer]
            costs = costs + np.einsum("uvc,uc->vu", amounts[units], prices[:, columns])[cells]
        return costs

    def _moves(self, tables: Tables) -> Ints:
        """[stage, schedule]: the move that has these values, or else the first."""
        found = []
        for stage in self._stages:
            moves = stage.moves
            matches: list[Mask] = [tables[action] == moves.values[action] for action in moves.actions]
            found.append(np.logical_and.reduce(matches).argmax(axis=1))
        return np.array(found)

    def _pool(self, units: Ints, gains: Floats, moves: Ints) -> CandidatePool:
        uses = np.zeros((len(units), self._ledger.rows.shape[1]))
        tables: Tables = {}
        memories = np.zeros(len(units), np.int64)
        for stage, own in zip(self._stages, moves, strict=True):
            tables |= {action: stage.moves.values[action][0, own, None] for action in stage.moves.actions}
            for payer, cells in stage.moves.cells.items():
                columns, amounts = self._ledger.amounts[payer]
                uses[:, columns] += amounts[units, picked(cells, (memories, own))]
            memories = stage.moves.following[memories, own]
        if self._ledger.batch.loads:
            gains = np.zeros(len(units))  # those of a search are less the loads' price
            for stage, beliefs, where in followed(self._stages, units, moves):
                gains += stage.gains(beliefs, where)
                for number, load in stage.loads.items():
                    means = np.einsum("sn,sn->n", picked(load, where), beliefs)
                    uses[np.arange(len(units)), self._ledger.load_columns[number][units]] += means
        return CandidatePool(units, gains, uses, tables)
