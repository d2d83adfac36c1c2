"""Forward sampling: each child is drawn after its parents, which is exact where nothing weighs the worlds.

Henrion 1988, "Propagating uncertainty in Bayesian networks by probabilistic logic sampling".
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Graph, Link
from pdecm.runtime.approximate.ground.factor_kinds import families
from pdecm.runtime.planner.budget import budget_in_force


def descend(descendants: Graph, worlds: Ints, rng: np.random.Generator) -> Ints:
    """Draw each node whose parents are drawn, a generation at a time."""
    waiting = np.zeros(worlds.shape[1], bool)
    for family in families(descendants):
        waiting[family.nodes[:, -1]] = True
    while waiting.any():
        budget_in_force().check()
        for family in families(descendants):
            rows = np.flatnonzero(waiting[family.nodes[:, -1]] & ~waiting[family.nodes[:, :-1]].any(axis=1))
            if not len(rows):
                continue
            *parents, children = family.nodes[rows].T
            given = tuple(worlds[:, nodes] for nodes in parents)
            if isinstance(family, Link):
                worlds[:, children] = family.merge.outcomes()[given]
            else:
                cells = (rows % len(family.table), *given)
                is_sparse = len(worlds) * len(rows) < family.table[..., 0].size  # most of the table is not read
                bounds = _running(family.table[cells]) if is_sparse else _running(family.table)[cells]
                draws = rng.random((len(worlds), len(rows), 1)) * bounds[..., -1:]
                worlds[:, children] = np.sum(draws >= bounds, axis=-1)
            waiting[children] = False
    return worlds


def _running(logs: Floats) -> Floats:
    return np.cumsum(np.exp(logs), axis=-1)
