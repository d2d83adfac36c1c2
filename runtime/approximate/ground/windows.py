"""The part of a wide field that bears on a few nodes, so that chains spend their sweeps there.

The nodes around a window are held: in one chain at their first values, in one at their last, and in the others at
random. A marginal is a mean over all such surroundings, so where the chains agree, nothing further away matters. For
ties that attract, the first two are bounds. Weitz 2006, "Counting independent sets up to the tree threshold", calls
this spatial mixing.
"""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from scipy.sparse import coo_array, csgraph

from pdecm.common.arrays import Floats, Ints, Mask, arrows, joined
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.graphs import Core, renumbered
from pdecm.runtime.approximate.ground.averages import Averages, average_to, errors_of
from pdecm.runtime.approximate.ground.starting_worlds import CHAINS

_SMALLEST = 256  # nodes
_NODES_AROUND = 16  # each one that is read, at first
_WIDEST = 0.4  # of the core
_TRIAL = 1 / 12  # of the work, to see whether a window may do
_APART = 4  # times the variance between chains that their own batches would explain


class Window(Struct, frozen=True, eq=False):
    """`graph` has its own numbers for the nodes. The errors of `found` cover what the window leaves out."""

    graph: Graph
    wanted: Ints
    size: int  # nodes inside
    found: Averages


def window_around(core: Core, precision: float, rng: np.random.Generator, work: float) -> Window | None:
    """The first of ever wider ones whose surroundings make no difference, or None if that takes most of the core."""
    if not core.may_have_window:
        return None
    distances = _distances(core)
    ordered = np.sort(distances[core.nodes])
    size = max(_SMALLEST, _NODES_AROUND * len(core.read))
    is_promising = False
    while size < _WIDEST * len(ordered):
        inside = np.isfinite(distances) & (distances <= ordered[size])
        size = max(size, int(inside.sum()))
        if size >= _WIDEST * len(ordered):
            break
        graph, places, held = _cut(core, inside)
        found = average_to(precision, graph, places, rng, work if is_promising else _TRIAL * work, held)
        is_enough = found.mixed and (_differ_by_chance(found.batches) or errors_of(found).max() <= precision)
        if is_enough and is_promising:
            return Window(graph, places, int(inside.sum()), found)
        is_promising = is_enough
        size *= 2
    return None


def _distances(core: Core) -> Floats:
    count = len(core.nodes)
    ends = arrows([factor.nodes for factor in core.graph.factors if factor.nodes.size])
    ties = coo_array((np.ones(len(ends[0])), ends), shape=(count, count))
    return np.asarray(csgraph.dijkstra(ties, directed=False, indices=core.read, unweighted=True, min_only=True))


def _cut(core: Core, inside: Mask) -> tuple[Graph, Ints, Ints]:
    """The weights on these nodes, and the core's descendants; and in that graph the wanted nodes, and those to hold."""
    touching = [factor.take(inside[factor.nodes].sum(axis=1) > 0) for factor in core.graph.factors]
    factors = [replace(factor, kind="potential") for factor in touching if len(factor.nodes)]
    kept = inside | (core.needed & ~core.nodes)
    kept[joined(factor.nodes for factor in factors)] = True
    graph = replace(core.descendants, factors=(*factors, *core.descendants.factors))
    return renumbered(graph, kept), np.cumsum(kept)[core.wanted] - 1, np.flatnonzero((core.nodes & ~inside)[kept])


def _differ_by_chance(batches: Floats) -> bool:
    chains = batches.reshape(CHAINS, len(batches) // CHAINS, -1)
    between = chains.mean(axis=1).var(axis=0, ddof=1).sum()
    return bool(between <= _APART * chains.var(axis=1, ddof=1).mean(axis=0).sum() / chains.shape[1])
