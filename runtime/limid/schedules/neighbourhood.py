"""Schedules that differ from a given one in one stage, or in two in a row: an action added, dropped or put off.

Such a change touches few rows, so an integer programme can mend each row nearly on its own. One pass back and one pass
forward along the given schedule value them all.
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints, picked
from pdecm.runtime.limid.schedules.alpha_vectors import FORBIDDEN, outlooks, prospects
from pdecm.runtime.limid.schedules.stages import Stage, followed
from pdecm.runtime.planner.budget import Budget


def best_neighbours(
    stages: list[Stage], costs: list[Floats], held: Ints, wanted: int, budget: Budget
) -> tuple[Ints, Ints]:
    """About so many that lose least against the `held` moves, which are [stage, unit]: their units, and their moves."""
    units = np.arange(held.shape[1])

    def keeping_to_it(number: int, outlook: Floats) -> Floats:
        return np.take_along_axis(outlook, held[number].reshape(1, 1, 1, 1, -1), axis=3)[:, :, :, 0]

    ahead = [*outlooks(stages, costs, keeping_to_it, budget), np.zeros((1, 1, 1, 1, 1))]
    each_stage = wanted // len(stages) + 1  # or else late stages, being discounted, would crowd out the others
    changes = []
    for number, (stage, beliefs, (memories, own, _)) in enumerate(followed(stages, units, held)):
        usual = prospects(ahead[number], beliefs, memories, units)[own, units]
        is_other = np.arange(stage.moves.following.shape[1])[:, None] != own
        first, unit = np.nonzero(is_other & picked(stage.moves.allowed, (memories[None], *np.indices(is_other.shape))))
        where = memories[unit], first, unit
        beliefs = beliefs.take(unit, axis=1)
        nets = prospects(ahead[number + 1], stage.forward(beliefs, where), stage.moves.following[where[:2]], unit)
        losses = usual[unit] - (nets + stage.gains(beliefs, where) - picked(costs[number], where))
        second, at = np.unravel_index(_least(losses.ravel(), each_stage), losses.shape)
        changes.append((unit[at], np.full(len(at), number), first[at], second))
    unit, numbers, first, second = map(np.concatenate, zip(*changes, strict=True))
    moves = np.vstack([held[:, unit], np.zeros(len(unit), np.int64)])
    moves[numbers, np.arange(len(unit))] = first
    moves[numbers + 1, np.arange(len(unit))] = second
    return unit, moves[:-1]


def _least(losses: Floats, count: int) -> Ints:
    chosen = np.argpartition(losses, count)[:count] if count < len(losses) else np.arange(len(losses))
    return chosen[losses[chosen] < -FORBIDDEN / 2]
