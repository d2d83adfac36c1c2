"""A batch of units as a Markov decision process of which nothing is observed.

Between two stages, the *state* is the joint value of the live PRVs, and a schedule has a *belief* about it. A stage
takes one move, and then brings in its PRVs one *step* at a time, so no table is larger than one PRV's own. Every array
ends with the axes [memory, move, unit], so that numpy's inner loops run over the units.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, picked
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.limid.batches import Scope, UnitBatch, UnitTable
from pdecm.runtime.limid.schedules.memory import Memory, Moves
from pdecm.runtime.limid.schedules.sweep import Sweep
from pdecm.runtime.limid.schedules.tallies import Tally
from pdecm.runtime.limid.unit_network import UnitNetwork

_RIVALS = 0  # the label of the axis that lists several functions of the state


class Step(Struct, frozen=True, eq=False):
    """From the live PRVs `before` to those `after`. Lists hold the labels of their axes, for `einsum`."""

    table: Floats  # [value of each PRV..., memory, move, unit]
    scope: list[int]
    before: list[int]
    after: list[int]

    def back(self, values: Floats, scope: list[int]) -> Floats:
        """From [rival, value of each of the scope..., memory, move, unit] to its expectation, given those `before`."""
        left = [label for label in self.before if label in self.scope or label in scope]
        operands: list[Any] = [self.table, [*self.scope, ...], values, [_RIVALS, *scope, ...], [_RIVALS, *left, ...]]
        return np.expand_dims(np.einsum(*operands), [1 + at for at, each in enumerate(self.before) if each not in left])

    def forward(self, beliefs: Floats, where: tuple[Ints, Ints, Ints]) -> Floats:
        """From [value of each before..., schedule], where each schedule has this memory, move and unit."""
        operands: list[Any] = [picked(self.table, where), [*self.scope, ...], beliefs, [*self.before, ...]]
        return np.asarray(np.einsum(*operands, [*self.after, ...]))


class Stage(Struct, frozen=True, eq=False):
    moves: Moves  # allowed only if the schedule can then be completed
    steps: list[Step]
    before: list[int]  # the sizes of the live PRVs
    after: list[int]
    rewards: dict[int, Floats]  # for each utility of the model: [state, memory, move, unit]
    reward: Floats  # their sum
    loads: dict[int, Floats]  # likewise, for some of the batch's loads

    def back(self, values: Floats) -> Floats:
        """From [rival, next state, memory, move, unit] to its expectation in each state."""
        values = values.reshape(len(values), *self.after, *values.shape[2:])
        for step in reversed(self.steps):
            values = step.back(values, step.after)
        return _flat(values, self.before)

    def forward(self, beliefs: Floats, where: tuple[Ints, Ints, Ints]) -> Floats:
        """From [state, schedule] to [next state, schedule]."""
        beliefs = beliefs.reshape(*self.before, beliefs.shape[-1])
        for step in self.steps:
            beliefs = step.forward(beliefs, where)
        return beliefs.reshape(math.prod(self.after), beliefs.shape[-1])

    def gains(self, beliefs: Floats, where: tuple[Ints, Ints, Ints]) -> Floats:
        return np.asarray(np.einsum("sn,sn->n", picked(self.reward, where), beliefs))

    def of_units(self, units: Ints) -> Stage:
        def own(table: Any) -> Any:
            return table if table.shape[-1] == 1 else table.take(units, axis=-1)

        moves = replace(self.moves, allowed=own(self.moves.allowed))
        steps = [replace(step, table=own(step.table)) for step in self.steps]
        return replace(
            self,
            moves=moves,
            steps=steps,
            rewards={},
            reward=own(self.reward),
            loads={number: own(load) for number, load in self.loads.items()},
        )


def followed(stages: list[Stage], units: Ints, moves: Ints) -> Iterator[tuple[Stage, Floats, tuple[Ints, Ints, Ints]]]:
    """Each stage, with each schedule's belief before it, and its memory, move and unit."""
    beliefs = np.ones((1, len(units)))
    memories = np.zeros(len(units), np.int64)
    for stage, own in zip(stages, moves, strict=True):
        where = memories, own, units
        yield stage, beliefs, where
        beliefs = stage.forward(beliefs, where)
        memories = stage.moves.following[memories, own]


def stages_of(network: UnitNetwork, batch: UnitBatch, sweep: Sweep, tallies: list[Tally]) -> list[Stage]:
    """Raises LimitError if they are too large."""
    stages = list(_Builder(network, batch, sweep, tallies).stages())
    is_alive: Mask = np.ones((1, 1), bool)  # [memory, unit]
    for number in reversed(range(len(stages))):
        moves = stages[number].moves
        allowed = moves.allowed & is_alive[moves.following]
        allowed = allowed[..., :1] if (allowed == allowed[..., :1]).all() else allowed
        stages[number] = replace(stages[number], moves=replace(moves, allowed=allowed))
        is_alive = np.asarray(allowed.any(axis=1))
    return stages


def _flat(values: Floats, sizes: list[int]) -> Floats:
    """With one axis for the state, in place of one for each PRV, which may have had length one."""
    whole = np.broadcast_to(values, (len(values), *sizes, *values.shape[-3:]))
    return whole.reshape(len(values), math.prod(sizes), *values.shape[-3:])


class _Builder:
    """A place's *turn* is its position in the sweep, in which each stage's actions come first."""

    def __init__(self, network: UnitNetwork, batch: UnitBatch, sweep: Sweep, tallies: list[Tally]) -> None:
        self._batch = batch
        self._memory = Memory(batch, tallies)
        self._groups: list[list[int]] = []
        for group in sweep.groups:
            if not self._groups or any(place in batch.sights for place in group):
                self._groups.append([])
            self._groups[-1] += sorted(group, key=lambda place: place not in batch.sights)
        settled = tuple(place for place in range(len(batch.sizes)) if place not in batch.parents)
        order = [*settled, *(place for group in self._groups for place in group)]
        self._turns = {place: turn for turn, place in enumerate(order)}
        self._last_turns = dict(self._turns)  # at which each is needed
        self._tables: dict[int, list[tuple[int, Floats]]] = defaultdict(list)  # with its values first, and their turns
        for scope, values in (
            *(((*batch.parents[place], place), table) for place, table in batch.chances.items()),
            *((table.scope, table.values) for table in (*batch.utilities, *batch.bans, *batch.charges, *batch.loads)),
        ):
            turn = self._turns[self._last(scope)]
            for axis, place in enumerate(scope, 1):
                self._last_turns[place] = max(self._last_turns[place], turn)
                self._tables[place].append((turn, values.swapaxes(0, axis)))
        self._utilities = self._by_last([*batch.utilities, *batch.loads])
        self._loads = {load: number for number, load in enumerate(batch.loads)}
        self._bans = self._by_last(batch.bans)
        self._payers: dict[int, list[int]] = defaultdict(list)
        for payer, (scope, _) in batch.payers().items():
            self._payers[self._last(scope)].append(payer)
        self._live = settled
        # While no action bears on the live PRVs, all schedules have one belief: [value of each..., unit].
        self._common: Floats | None = np.ones(1)
        if settled:
            self._common = np.moveaxis(network.beliefs(batch, [settled], {})[0], 0, -1)
        self._cells = 0

    def stages(self) -> Iterator[Stage]:
        batch = self._batch
        remembered: Scope = ()
        for group in self._groups:
            actions = tuple(place for place in group if place in batch.sights)
            remembered = self._still_live((*remembered, *actions), group[-1])
            bans = [ban for action in actions for ban in self._bans[action]]
            payers = [payer for action in actions for payer in self._payers[action]]
            live = {action: self._worth_remembering(action, group[-1]) for action in remembered}
            yield self._stage(self._memory.advance(actions, bans, payers, live), group[len(actions) :])

    def _worth_remembering(self, action: int, reached: int) -> Ints:
        """For each of its values, the first that no later table tells apart from it."""
        later = [table for turn, table in self._tables[action] if turn > self._turns[reached]]
        firsts: dict[bytes, int] = {}
        slices = (b"".join(table[value].tobytes() for table in later) for value in range(self._batch.sizes[action]))
        return np.array([firsts.setdefault(each, value) for value, each in enumerate(slices)])

    def _stage(self, moves: Moves, prvs: list[int]) -> Stage:
        batch = self._batch
        common = self._common
        before = self._live if common is None else ()
        parts: list[tuple[Scope, Floats, Sequence[UnitTable]]] = []  # each step's PRVs, table and utilities
        own = [utility for action in moves.actions for utility in self._utilities[action]]
        if common is None:
            parts.append(((), np.ones((1, 1, 1)), own))
        else:
            parts.append((self._live, common[..., None, None, :], own))
        for place in prvs:
            parts.append(
                (*moves.laid_out((*batch.parents[place], place), batch.chances[place]), self._utilities[place])
            )

        steps: list[Step] = []
        rewards: dict[int, Floats] = {}
        loads: dict[int, Floats] = {}
        live = before
        for (scope, table, utilities), last in zip(parts, (moves.actions[-1], *prvs), strict=True):
            reached = tuple(dict.fromkeys((*live, *scope)))
            after = self._still_live(reached, last)
            self._check(moves, reached)
            labels = {place: label for label, place in enumerate(reached, _RIVALS + 1)}
            step = Step(
                np.ascontiguousarray(table), *([labels[each] for each in places] for places in (scope, live, after))
            )
            for utility in utilities:
                held, number = (
                    (loads, self._loads[utility]) if utility in self._loads else (rewards, int(utility.marks[0]))
                )
                places, values = moves.laid_out(utility.scope, utility.values)
                values = step.back(values[None], [labels[place] for place in places])
                for earlier in reversed(steps):
                    values = earlier.back(values, earlier.after)
                held[number] = held.get(number, 0) + _flat(values, batch.shape(before))[0]
            if scope or after != live:
                steps.append(step)
            live = after

        total = np.zeros((math.prod(batch.shape(before)), 1, 1, 1)) + sum(rewards.values())
        self._cells += total.size + sum(
            each.size for each in (*rewards.values(), *loads.values(), *(step.table for step in steps))
        )
        check_cells(self._cells, limits.SCHEDULE_CELLS)
        stage = Stage(moves, steps, batch.shape(before), batch.shape(live), rewards, total, loads)
        self._live = live
        self._common = None
        if common is None or any(batch.is_affected[place] for place in live):
            return stage
        return self._with_common_belief(stage)

    def _with_common_belief(self, stage: Stage) -> Stage:
        """The stage hands on no state, and the next begins by drawing the live PRVs."""
        units = np.arange(max((step.table.shape[-1] for step in stage.steps), default=1))
        first = np.zeros(len(units), np.int64)
        self._common = stage.forward(np.ones((1, len(units))), (first, first, units)).reshape(*stage.after, len(units))
        return replace(stage, steps=[], after=[])

    def _check(self, moves: Moves, reached: Scope) -> None:
        cells = moves.following.size * math.prod(max(size, 2) for size in self._batch.shape(reached))
        check_cells(cells, limits.SCHEDULE_WIDTH)
        check_cells(cells * len(self._batch.nodes), 4 * limits.SCHEDULE_CELLS)

    def _last(self, scope: Scope) -> int:
        return max(scope, key=self._turns.__getitem__)

    def _by_last(self, tables: Iterable[UnitTable]) -> dict[int, list[UnitTable]]:
        found: dict[int, list[UnitTable]] = defaultdict(list)
        for table in tables:
            found[self._last(table.scope)].append(table)
        return found

    def _still_live(self, places: Scope, reached: int) -> Scope:
        return tuple(place for place in places if self._last_turns[place] > self._turns[reached])
