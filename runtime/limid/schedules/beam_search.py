"""Beam search for the schedules of many units at once, guided and bounded by what the rest of a schedule can net.

A beginning is dropped if it cannot pass its unit's floor, or if the beam is full of better ones. The most that any
dropped beginning could have netted bounds all the schedules that are not found.

Ow and Morton (1988), "Filtered beam search in scheduling".
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, expand, picked
from pdecm.runtime.limid.schedules.alpha_vectors import FORBIDDEN, prospects
from pdecm.runtime.limid.schedules.stages import Stage
from pdecm.runtime.planner.budget import Budget


class Schedules(Struct, frozen=True, eq=False):
    units: Ints
    gains: Floats
    moves: Ints  # [stage, schedule]
    unlisted: Floats  # [unit]: no other schedule nets more


def beam_search(
    stages: list[Stage], costs: list[Floats], outlooks: list[Floats], floors: Floats, widths: list[int], budget: Budget
) -> Schedules:
    """`widths` has how many beginnings of one unit are kept in each stage."""
    units = np.arange(len(floors))
    memories = np.zeros(len(units), np.int64)
    beliefs = np.ones((1, len(units)))
    gains = np.zeros(len(units))
    paid = np.zeros(len(units))
    unlisted = np.full(len(units), -np.inf)
    floors = np.maximum(floors, FORBIDDEN / 2)
    steps = []
    for stage, cost, outlook, width in zip(stages, costs, outlooks, widths, strict=True):
        budget.check()
        hopes = prospects(outlook, beliefs, memories, units) + (gains - paid)
        origins, moves = np.nonzero((hopes > floors[units]).T)
        kept = _highest(units[origins], hopes[moves, origins], width)
        origins = origins[kept]
        moves = moves[kept]
        hopes[moves, origins] = -np.inf
        np.maximum.at(unlisted, units, hopes.max(axis=0))

        steps.append((origins, moves))
        where = memories[origins], moves, units[origins]
        beliefs = beliefs.take(origins, axis=1)
        gains = gains[origins] + stage.gains(beliefs, where)
        paid = paid[origins] + picked(cost, where)
        beliefs = stage.forward(beliefs, where)
        memories = stage.moves.following[where[:2]]
        units = where[2]
    unlisted[unlisted <= FORBIDDEN / 2] = -np.inf
    return Schedules(units, gains, _traced(steps), unlisted)


def _highest(units: Ints, hopes: Floats, width: int) -> Ints:
    """So many of each unit, in their order. `units` ascend."""
    is_kept = np.bincount(units)[units] <= width
    crowded = np.flatnonzero(~is_kept)
    order = np.argsort(-hopes[crowded])
    order = order[np.argsort(units[crowded[order]].astype(np.min_scalar_type(units.max(initial=0))), kind="stable")]
    is_kept[crowded[order[expand(np.bincount(units[crowded]))[1] < width]]] = True
    return np.flatnonzero(is_kept)


def _traced(steps: list[tuple[Ints, Ints]]) -> Ints:
    at = np.arange(len(steps[-1][0]))
    found = np.empty((len(steps), len(at)), np.int64)
    for number, (origins, moves) in reversed(list(enumerate(steps))):
        found[number] = moves[at]
        at = origins[at]
    return found
