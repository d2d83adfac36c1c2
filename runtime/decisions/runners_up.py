"""What each group of a plan would do otherwise."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, expand, find_rows, run_starts
from pdecm.common.sparse import Sparse
from pdecm.runtime.decisions.choices import Choices
from pdecm.runtime.decisions.plan import holdings
from pdecm.runtime.decisions.problem import Problem


class RunnersUp(Struct, frozen=True, eq=False):
    """For each stretch of the plan: the best other value for one of its members, if all else stays as it is."""

    values: Ints  # -1 if there is no other
    losses: Floats  # negative for a gain, which a row then blocks
    blocked_by: Ints  # a row of the restrictions, or -1


def runners_up_on_tables(problem: Problem, counts: Ints) -> RunnersUp:
    choices = problem.choices
    nodes, joints, _ = holdings(choices, counts)
    stretch, value = expand(choices.ranges[nodes])
    is_other = value != choices.value(nodes, joints)[stretch]
    stretch = stretch[is_other]
    value = value[is_other]
    before, after = switched_options(choices, counts, nodes[stretch], joints[stretch], value)
    gains, uses = problem.around(counts)
    losses = gains[before] - gains[after]
    switches = np.arange(len(before))
    losses[np.abs(losses) <= 1e-13 * np.abs(gains[before])] = 0
    moves = Sparse.of(
        np.tile(switches, 2), np.append(after, before), np.repeat([1.0, -1.0], len(before)), len(before), len(gains)
    )
    touched = np.bincount(moves.column, minlength=len(gains)) > 0
    changes = moves.columns(touched) @ uses.columns(touched).transposed()
    slack = problem.at(counts)[1]
    breaks = changes.amount > (slack + 1e-14 * np.abs(problem.limits))[changes.column]
    blocked_by = np.full(len(before), -1)
    blocked_by[changes.row[breaks][::-1]] = changes.column[breaks][::-1]
    return closest(len(nodes), stretch, value, losses, blocked_by)


def closest(count: int, stretch: Ints, value: Ints, losses: Floats, blocked_by: Ints) -> RunnersUp:
    """For each of `count` stretches, the one of its switches that loses least."""
    order = np.lexsort((losses, stretch))
    best = order[run_starts(stretch[order])]
    best = best[losses[best] < np.inf]
    found = RunnersUp(np.full(count, -1), np.full(count, np.nan), np.full(count, -1))
    at = stretch[best]
    found.values[at], found.losses[at], found.blocked_by[at] = value[best], losses[best], blocked_by[best]
    return found


def switched_options(choices: Choices, counts: Ints, nodes: Ints, joints: Ints, values: Ints) -> tuple[Ints, Ints]:
    """The option of each node's choice, before and after one member who has that joint value takes this value."""
    owners = choices.of_node[nodes]
    others = joints + (values - choices.value(nodes, joints)) * choices.strides[nodes]
    before = choices.starts[owners] + joints
    after = choices.starts[owners] + others
    for choice, cells in choices.histograms.items():
        own = np.flatnonzero(owners == choice)
        start = choices.starts[choice]
        held = int(counts[start : start + len(cells)].argmax())
        steps = np.eye(cells.shape[1], dtype=np.int64)
        wanted = cells[held] - steps[joints[own]] + steps[others[own]]
        before[own], after[own] = start + held, start + find_rows(list(cells.T), list(wanted.T))
    return before, after
