"""A restless bandit on arrays. Every array ends with the axis of units, and an axis of length one serves for all.

The *signal* is the joint value of the shared causes that matter in a stage, and the *state* that of an individual's own
PRVs. A *move* is a joint value of its actions in that stage.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import LimitError


def check_cells(cells: float) -> None:
    if cells > limits.BANDIT_CELLS:
        message = f"the individuals' own chains need over {limits.BANDIT_CELLS:,} cells"
        raise LimitError.at(None, message, "tell fewer individuals apart, or use fewer states or periods")


def for_all_if_equal(table: Any) -> Any:
    return table[..., :1].copy() if (table == table[..., :1]).all() else table


class Choice(Struct, frozen=True, eq=False):
    """One action of each unit. Its *layers* list the rows of the restrictions that it adds to."""

    action: Variable
    nodes: Ints  # [unit]; -1 where it is fixed or missing
    idle: int
    values: Ints  # [move]
    sights: Ints  # [signal, state, unit]: the row of its table; -1 where it has used up a limit of its own
    rows: Ints  # [layer, unit]
    amounts: Floats  # [layer, value, unit], beyond what the idle value uses

    @property
    def stride(self) -> int:
        """Between moves that differ by one in this action's value."""
        return int(np.argmax(self.values > 0))

    @property
    def sees_state(self) -> bool:
        return bool((np.diff(np.sort(self.sights, axis=1), axis=1).all(axis=(0, 1)) | (self.nodes < 0)).all())


class Stage(Struct, frozen=True, eq=False):
    choices: list[Choice]
    signals: Floats  # [signal, next signal]
    chances: Floats  # [signal, next signal, state, move, next state, unit]
    utilities: dict[int, Floats]  # by their numbers in the model: [signal, state, move, unit]
    reward: Floats  # their sum; -inf for a move that cannot be made

    @property
    def idle_move(self) -> int:
        return int(np.argmin(sum((each.values != each.idle for each in self.choices), np.zeros(1))))

    @property
    def work(self) -> int:
        """Cells, for one unit."""
        return max(len(self.signals), len(self.chances)) * math.prod(self.chances.shape[1:-1])

    def back(self, values: Floats) -> Floats:
        """From [next signal, next state, unit] to its expectation, [signal, state, move, unit]."""
        if self.chances.shape[1] == 1:
            weighed = np.einsum("cd,dtu->ctu", self.signals, values)[:, None]
        else:
            weighed = self.signals[:, :, None, None] * values
        return np.asarray(np.einsum("cdsmtu,cdtu->csmu", self.chances, weighed))

    def forward(self, shares: Floats) -> Floats:
        """From the probabilities of [signal, state, move, unit] to those of [next signal, next state, unit]."""
        reached = np.einsum("cdsmtu,csmu->cdtu", self.chances, shares)
        return np.asarray(np.einsum("cd,cdtu->dtu", self.signals, reached))

    def of_units(self, units: Ints) -> Stage:
        def own(table: Any) -> Any:
            return table if table.shape[-1] == 1 else table.take(units, axis=-1)

        choices = [
            replace(
                each, nodes=each.nodes[units], sights=own(each.sights), rows=own(each.rows), amounts=own(each.amounts)
            )
            for each in self.choices
        ]
        return Stage(choices, self.signals, own(self.chances), {}, own(self.reward))


class Arms(Struct, frozen=True, eq=False):
    """The chains of one population. The first stage has one signal, state and move."""

    members: Floats  # [unit]
    stages: list[Stage]

    @property
    def no_values(self) -> Floats:
        """[signal, state, unit], after the last stage."""
        return np.zeros((self.stages[-1].signals.shape[1], 1, len(self.members)))

    @property
    def is_state_seen(self) -> bool:
        return all(choice.sees_state for stage in self.stages for choice in stage.choices)

    @property
    def is_all_seen(self) -> bool:
        """Whether each stage has one action at most, which sees the signal and the state."""
        return all(
            len(stage.choices) == 1
            and len(each.sights) == len(stage.signals)
            and np.diff(np.sort(each.sights.reshape(-1, each.sights.shape[-1]), axis=0), axis=0).all()
            for stage in self.stages
            for each in stage.choices
        )


class Market(Struct, frozen=True, eq=False):
    """The rows of the restrictions. One that a single stage adds to has a *price* for each signal of that stage."""

    spent: Floats  # [row, without those of alike individuals]: by fixed actions and idle values
    room: Floats  # [row]: what those leave
    is_scarce: Mask  # [row]: whether it may run out, and no counter keeps it
    stages: Ints  # [row]: that stage, or else 0
    firsts: Ints  # [row]: its first price
    rows: Ints  # [price]
    likelihoods: Floats  # [price]: of its signal
    demand: Floats  # [row]: the most that all could add to it
    squares: Floats  # [row]: the same, with each member's amount squared

    @property
    def supply(self) -> Floats:
        """[price]: what there is to sell at it, on average."""
        return self.likelihoods * self.room[self.rows]

    def places(self, rows: Ints, signals: int) -> Ints:
        """[signal, unit]: the price that applies."""
        return self.firsts[rows] + np.arange(signals)[:, None] * (self.stages[rows] > 0)


class Bandit(Struct, frozen=True, eq=False):
    arms: list[Arms]
    market: Market
    constants: Floats  # [utility]: the expected part that is no individual's
    shared: list[Floats]  # [stage][signal, utility]: the same, given the signal
