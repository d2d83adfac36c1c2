"""Upper bounds on what the rest of a schedule can net, from the last stage back.

The rest of a schedule nets a linear function of the belief, an *alpha-vector*, and the best rest nets their maximum.
Only a few are kept in each stage. The others are merged into the nearest, by the larger value in each state, which can
only overstate. With one vector, that is as if the state were seen. With enough, only dominated ones are lost.

Smallwood and Sondik (1973), "The optimal control of partially observable Markov processes over a finite horizon". The
merging is that of relaxed decision diagrams: Bergman, Cire, van Hoeve and Hooker (2016), "Discrete optimization with
decision diagrams".
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pdecm.common.arrays import Floats, Ints, picked
from pdecm.runtime.limid.schedules.stages import Stage, followed
from pdecm.runtime.planner.budget import Budget

FORBIDDEN = -1e200  # finite, since a state of probability zero must not make it undefined
_EVEN = 0.2  # of the weight of the states, which is spread over all of them
_LOWEST = -1e30  # that single precision holds
_TINY = 1e-30
_CACHED_CELLS = 60_000  # that are clustered at once
_LEAST_COLUMNS = 32


def highest_outlooks(stages: list[Stage], costs: list[Floats], held: Ints, width: int, budget: Budget) -> list[Floats]:
    """Outlooks that no schedule exceeds. They are closest near the schedules that are `held`, as [stage, unit]."""
    beliefs = [each for _, each, _ in followed(stages, np.arange(held.shape[1]), held)]

    def merged(number: int, outlook: Floats) -> Floats:
        weights = (1 - _EVEN) * beliefs[number] + _EVEN / len(beliefs[number])
        return _merged(rivals_in(outlook), weights, width)

    return outlooks(stages, costs, merged, budget)


def outlooks(
    stages: list[Stage], costs: list[Floats], carried: Callable[[int, Floats], Floats], budget: Budget
) -> list[Floats]:
    """For each stage, [vector, state, memory, move, unit]: what is netted from that move on.

    `costs` are [memory, move, unit]. From a stage's number and outlook, `carried` gives [vector, state, memory, unit].
    """
    units = costs[0].shape[-1]
    vectors = np.zeros((1, 1, 1, units))
    found = []
    for number, stage in reversed(list(enumerate(stages))):
        budget.check()
        moves = stage.moves
        later = vectors[:, :, :, None] if vectors.shape[2] == 1 else vectors.take(moves.following, axis=2)
        outlook = np.empty((len(vectors), len(stage.reward), *moves.following.shape, units))
        np.add(stage.back(later), stage.reward - np.where(moves.allowed, costs[number], -FORBIDDEN), out=outlook)
        found.append(outlook)
        vectors = carried(number, outlook)
    return found[::-1]


def rivals_in(outlook: Floats) -> Floats:
    """[rival, state, memory, unit]: each vector after each move."""
    _, states, memories, _, units = outlook.shape
    return np.moveaxis(outlook, 3, 0).reshape(-1, states, memories, units)


def prospects(outlook: Floats, beliefs: Floats, memories: Ints, units: Ints) -> Floats:
    """[move, schedule]: the highest vector at each schedule's belief."""
    every_move = np.arange(outlook.shape[3])[:, None]
    vectors = picked(outlook, (memories[None], every_move, units[None]))
    return np.asarray(np.einsum("vsmn,sn->vmn", vectors, beliefs).max(axis=0))


def _merged(rivals: Floats, weights: Floats, width: int) -> Floats:
    """From [rival, state, memory, unit]."""
    if width == 1 or rivals.shape[1] == 1:
        return np.asarray(rivals.max(axis=0, keepdims=True))
    if len(rivals) <= width:
        return rivals
    count, states, memories, units = rivals.shape
    weights = np.tile(weights, memories)
    rivals = rivals.reshape(count, states, -1)
    merged = np.full((width, *rivals.shape[1:]), FORBIDDEN)
    step = max(_CACHED_CELLS // (count * states), _LEAST_COLUMNS)
    needed = 1
    for start in range(0, memories * units, step):
        block = np.ascontiguousarray(rivals[..., start : start + step])
        clusters = _clusters(block, weights[:, start : start + step], width)
        cells = np.arange(states)[:, None] * merged.shape[2] + np.arange(start, start + block.shape[2])
        np.maximum.at(merged.reshape(-1), (clusters[:, None] * merged[0].size + cells).ravel(), block.ravel())
        needed = max(needed, int(clusters.max()) + 1)
    return merged[:needed].reshape(needed, states, memories, units)


def _clusters(rivals: Floats, weights: Floats, width: int) -> Ints:
    """[rival, column]: the leader that it harms least. The highest rival leads, and then always the most harmful.

    The harm is how far it raises the leader, but counts for less where that would still lie mostly below the highest.
    Any clusters give a true bound, so single precision will do.
    """
    cells = np.arange(rivals[0].size).reshape(rivals.shape[1:])
    highest = np.einsum("rsc,sc->rc", rivals, weights).argmax(axis=0)
    relative = (rivals - rivals.take(highest * cells.size + cells)) * weights
    relative = np.maximum(relative, _LOWEST, out=relative).astype(np.float32)
    scratch = np.empty_like(relative)
    least_harm = np.maximum(relative, 0, out=scratch).sum(axis=1)
    clusters = np.zeros(least_harm.shape, np.int64)
    for number in range(1, width):
        if not least_harm.any():
            break
        leader = relative.take(least_harm.argmax(axis=0) * cells.size + cells)
        height = leader.sum(axis=0)
        rise = np.maximum(relative, leader, out=scratch).sum(axis=1) - height
        above = rise + leader.clip(min=0).sum(axis=0)
        harm = rise * (above / (above + np.abs(height) + _TINY)) ** 2
        np.putmask(clusters, harm < least_harm, number)
        np.minimum(least_harm, harm, out=least_harm)
    return clusters
