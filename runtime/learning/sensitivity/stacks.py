"""The utilities of one decision problem under many draws. They are linear in its tables, so they can be mixed."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.runtime.decisions.choices import Choices
from pdecm.runtime.decisions.payoffs import Payoff
from pdecm.runtime.decisions.problem import Problem


class Layered(Struct, frozen=True, eq=False):
    values: Floats  # [layer, row, option of each choice...]
    choices: Ints  # [row, axis]

    @property
    def key(self) -> Hashable:
        return self.choices.tobytes(), self.values.shape[1:]


class Stack(Struct, frozen=True, eq=False):
    """Each *layer* is a draw, or a weighted sum of draws."""

    offsets: Floats  # [layer]
    gains: Floats  # [layer, option]
    payoffs: tuple[Layered, ...]  # over two choices or more

    @staticmethod
    def of(choices: Choices, payoffs: Iterable[Payoff], layers: int) -> Stack:
        """The payoffs have one choice more than these: the draw. What they forbid is left to the problem."""
        draw = len(choices.widths)
        offsets = np.zeros(layers)
        gains = np.zeros((choices.options, layers))
        joint = []
        for payoff in payoffs:
            for rows in split_rows(list((payoff.choices == draw).T), len(payoff.choices)):
                is_draw = payoff.choices[rows[0]] == draw
                values = payoff.values if len(rows) == len(payoff.values) else payoff.values[rows]
                values = np.moveaxis(values, 1 + is_draw.argmax(), -1) if is_draw.any() else values[..., None]
                values = np.where(values > -np.inf, values, 0)
                own = payoff.choices[rows][:, ~is_draw]
                if own.shape[1] == 0:
                    offsets += values.sum(0)
                elif own.shape[1] == 1:
                    _add_rows(gains, choices.starts[own] + np.arange(values.shape[1]), values)
                else:
                    joint.append(
                        Layered(np.moveaxis(np.broadcast_to(values, (*values.shape[:-1], layers)), -1, 0), own)
                    )
        return Stack(offsets, gains.T, _merged(joint))

    @staticmethod
    def piled(stacks: Sequence[Stack]) -> Stack:
        """Of stacks with one layer each."""
        layers: dict[Hashable, Layered] = {}
        for place, stack in enumerate(stacks):
            for payoff in stack.payoffs:
                if payoff.key not in layers:
                    layers[payoff.key] = replace(payoff, values=np.zeros((len(stacks), *payoff.values.shape[1:])))
                layers[payoff.key].values[place] = payoff.values[0]
        offsets = np.concatenate([each.offsets for each in stacks])
        return Stack(offsets, np.vstack([each.gains for each in stacks]), tuple(layers.values()))

    @property
    def cells(self) -> int:
        """Of one layer."""
        return 1 + len(self.gains.T) + sum(each.values.size // len(self.offsets) for each in self.payoffs)

    def mixed(self, weights: Floats) -> Stack:
        """With a layer for each row of the weights."""
        payoffs = tuple(replace(each, values=np.tensordot(weights, each.values, 1)) for each in self.payoffs)
        return Stack(weights @ self.offsets, weights @ self.gains, payoffs)

    def __add__(self, other: Stack) -> Stack:
        return Stack(self.offsets + other.offsets, self.gains + other.gains, _merged(self.payoffs + other.payoffs))

    def values(self, choices: Choices, plans: Ints) -> Floats:
        """[layer, plan], of [plan, option]."""
        found = self.offsets[:, None] + self.gains @ plans.T.astype(np.float64)
        for payoff in self.payoffs:
            taken = np.ones((len(plans), len(payoff.choices), 1))
            for own, width in zip(payoff.choices.T, payoff.values.shape[2:], strict=True):
                counts = plans[:, choices.starts[own, None] + np.arange(width)]
                taken = (taken[..., None] * counts[:, :, None]).reshape(len(plans), len(own), -1)
            found += payoff.values.reshape(len(found), -1) @ taken.reshape(len(plans), -1).T
        return found

    def problem(self, rules: Problem, layer: int) -> Problem:
        """`rules` says what is feasible, and gains nothing."""
        payoffs = tuple(Payoff(each.values[layer], each.choices, None) for each in self.payoffs)
        gains = rules.gains + self.gains[layer]
        return replace(rules, offset=float(self.offsets[layer]), gains=gains, payoffs=rules.payoffs + payoffs)


def _add_rows(totals: Floats, rows: Ints, values: Floats) -> None:
    if len(np.unique(rows[:, 0])) == len(rows):
        totals[rows] += values
    else:
        np.add.at(totals, rows, values)


def _merged(payoffs: Iterable[Layered]) -> tuple[Layered, ...]:
    found: dict[Hashable, Layered] = {}
    for payoff in payoffs:
        key = payoff.key
        found[key] = replace(payoff, values=found[key].values + payoff.values) if key in found else payoff
    return tuple(found.values())
