"""Lower bounds on ln Z that hold whatever was drawn: the mass of distinct worlds, and mean field.

Jordan, Ghahramani, Jaakkola and Saul 1999, "An introduction to variational methods for graphical models".
"""

import math
from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats, Ints, distinct, split_rows
from pdecm.runtime.approximate.mini_buckets.elimination import WeightedMiniBuckets
from pdecm.runtime.approximate.mini_buckets.networks import colours
from pdecm.runtime.exact.trees.network import Network
from pdecm.runtime.planner.budget import Budget

_SWEEPS = 10
_STEP_WORK = 10_000  # the planner's cells, for one block of tables
_ROUNDING = 1e-12  # of the terms of a sum


def mass_of_distinct(log_masses: Floats, tables: WeightedMiniBuckets) -> float:
    """Of drawn worlds. Those of different mass differ, and the others count once."""
    rounding = 8 * float(np.finfo(tables.dtype).eps) * (tables.log_z - log_masses)
    return float(np.logaddexp.reduce(distinct(log_masses - rounding))) - tables.slack


def mean_field(network: Network, nodes: Sequence[int], world: Ints, work: float, budget: Budget) -> float:
    """From a possible world, which has the values of `nodes`. Those that share no table are updated together.

    A node only takes up values that are possible with all that its neighbours have, so no zero is ever met.
    """
    sizes = np.array(network.sizes)
    starts = np.cumsum(sizes) - sizes
    chances = np.zeros(sizes.sum())
    chances[starts[list(nodes)] + world] = 1
    shapes: dict[tuple[int, ...], list[int]] = {}
    for number, table in enumerate(network.tables):
        shapes.setdefault(table.shape, []).append(number)
    blocks = [_Block(network, numbers, starts) for numbers in shapes.values()]
    painted = colours(network, nodes)
    steps: list[list[tuple[_Block, int, Ints]]] = [[] for _ in range(painted.max(initial=-1) + 1)]
    for block in blocks:
        for axis, own in enumerate(painted[block.nodes].T):
            for rows in split_rows([own], len(own)):
                steps[own[rows[0]]].append((block, axis, rows))
    sweep_work = sum(_STEP_WORK + len(rows) * block.logs[0].size for step in steps for block, _, rows in step)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for _ in range(min(_SWEEPS, int(work / max(sweep_work, 1)))):
        if budget.expired:
            break
        for colour, step in enumerate(steps):
            logs = np.zeros(len(chances))
            for block, axis, rows in step:
                np.add.at(logs, block.cells[axis][rows], block.mean(chances, rows, axis))
            own = np.flatnonzero(painted[owners] == colour)
            chances[own] = _normalised(logs[own], owners[own])
    held = chances[chances > 0]
    terms = np.concatenate([-held * np.log(held), *(block.mean(chances, slice(None), None) for block in blocks)])
    return math.fsum(terms) - _ROUNDING * float(np.abs(terms).sum())


class _Block:
    """Tables of one shape."""

    def __init__(self, network: Network, numbers: list[int], starts: Ints) -> None:
        logs = np.stack([network.tables[number] for number in numbers])
        self.nodes = np.array([network.scopes[number] for number in numbers], np.int64)
        self.cells = [
            starts[own, None] + np.arange(size) for own, size in zip(self.nodes.T, logs.shape[1:], strict=True)
        ]
        self._zeros = logs == -np.inf
        self.logs = np.where(self._zeros, 0, logs)

    def mean(self, chances: Floats, rows: Ints | slice, kept: int | None) -> Floats:
        """Over every axis but one."""
        logs = self.logs[rows]
        zeros = self._zeros[rows]
        summed = tuple(1 + axis for axis in range(len(self.cells)) if axis != kept)
        for axis in summed:
            own = chances[self.cells[axis - 1][rows]]
            own = np.expand_dims(own, [other for other in range(1, logs.ndim) if other != axis])
            logs = logs * own
            zeros = zeros & (own > 0)
        return np.where(zeros.any(summed), -np.inf, logs.sum(summed))


def _normalised(logs: Floats, owners: Ints) -> Floats:
    firsts, places = np.unique(owners, return_index=True, return_inverse=True)[1:]
    weights = np.exp(logs - np.maximum.reduceat(logs, firsts)[places])
    return np.asarray(weights / np.add.reduceat(weights, firsts)[places])
