"""A limit that an individual has to itself, as a counter in its state. It then needs no price."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.limid.queues.bandit.arms import Arms, Choice, Stage, for_all_if_equal

_MOST_COUNT = 50
_MOST_CELLS = 2e7  # of the chances that a counter leads to


class _Count(Struct, frozen=True, eq=False):
    """In one stage. Its arrays are over [count, move, unit]."""

    allowed: Mask
    following: Ints


def with_tally(arms: Arms, is_kept: Mask, room: Floats) -> Arms | None:
    """For these rows, of which each unit's must follow each other in time. None if they do not, or count too far."""
    if (counts := _counts(arms, is_kept, room)) is None:
        return None
    sizes = [len(each.allowed) for each in counts]
    cells = sum(
        stage.chances[..., 0].size * size * later * max(stage.chances.shape[-1], each.following.shape[-1])
        + len(stage.signals) * stage.reward[0, ..., 0].size * size * len(arms.members)
        for stage, each, size, later in zip(arms.stages, counts, sizes, [*sizes[1:], 1], strict=True)
    )
    return replace(arms, stages=list(map(_counted, arms.stages, counts))) if cells <= _MOST_CELLS else None


def _counts(arms: Arms, is_kept: Mask, room: Floats) -> list[_Count] | None:
    added = [
        [
            (np.where(is_kept[rows] & amounts.any(axis=0), rows, -1), amounts[choice.values] * is_kept[rows])
            for choice in stage.choices
            for rows, amounts in zip(choice.rows, choice.amounts, strict=True)
        ]
        for stage in arms.stages
    ]
    last = np.full(len(room) + 1, -1)  # the last stage of each row
    for number, own in enumerate(added):
        for rows, _ in own:
            last[rows[rows >= 0]] = number
    counts = []
    current = np.full(len(arms.members), -1)
    size = 1
    for number, (stage, own) in enumerate(zip(arms.stages, added, strict=True)):
        for rows, _ in own:
            if np.any((rows >= 0) & (current >= 0) & (rows != current)):
                return None
            current = np.maximum(current, rows)
        step = sum((amounts for _, amounts in own), np.zeros((stage.reward.shape[2], 1)))
        total = np.arange(size)[:, None, None] + step
        allowed = (total <= room[current]) | (step == 0)
        current = np.where(last[current] > number, current, -1)
        following = np.where((total <= room[current]) & (current >= 0), total, 0)
        if following.max() > _MOST_COUNT or np.any(following != np.rint(following)):
            return None
        counts.append(_Count(for_all_if_equal(allowed), for_all_if_equal(following.astype(np.int64))))
        size = int(following.max()) + 1
    return counts


def _counted(stage: Stage, count: _Count) -> Stage:
    size = len(count.allowed)
    steps = count.following[:, :, None] == np.arange(count.following.max() + 1)[:, None]
    chances = np.einsum("cdsmtu,nmvu->cdsnmtvu", stage.chances, steps.astype(np.float64))
    shape = chances.shape
    chances = chances.reshape(*shape[:2], -1, shape[4], shape[5] * shape[6], shape[7])
    reward = np.where(count.allowed, stage.reward[:, :, None], -np.inf)

    def blinded(choice: Choice) -> Choice:
        is_open = count.allowed[:, choice.values != choice.idle].any(axis=1)
        sights = np.where(is_open, choice.sights[:, :, None], -1)
        return replace(choice, sights=sights.reshape(len(sights), -1, sights.shape[-1]))

    utilities = {
        number: each if each.shape[1] == 1 else each.repeat(size, 1) for number, each in stage.utilities.items()
    }
    choices = list(map(blinded, stage.choices))
    return Stage(choices, stage.signals, chances, utilities, reward.reshape(len(reward), -1, *reward.shape[3:]))
