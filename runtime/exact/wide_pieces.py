"""A quick refusal of a very large ground graph: no order of elimination is narrower for it than for a piece of it.

Treewidth never grows when nodes are removed or merged: Robertson and Seymour (1986), "Graph minors. II".
"""

from functools import lru_cache

import numpy as np

from pdecm.common.arrays import Ints, Mask, arrows, distinct
from pdecm.compiler.ir.graph import DERIVED, Graph
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.tape import TooCostly

_PIECE = 5_000  # nodes; a grid of so many is about 50 wide
_HUB = 32  # neighbours, past which a node may be in a clique that is counted, whatever its width
_BRANCHING = 3  # neighbours
_MARGIN = 1_000  # times the work that is allowed, since the best order may be missed
_DEEPEST = 64  # joints from a term of an aggregate to what reads it


def check_a_piece(graph: Graph, is_kept: Mask, work: float) -> None:
    """Raises TooCostly if the nodes around one in the middle are far too wide for this work."""
    sizes = graph.nodes.sizes
    if len(sizes) < crossovers.PIECED_NODES or not graph.is_ground:
        return
    one, other = _ties(graph)
    degrees = np.bincount(one, minlength=len(sizes)) + np.bincount(other, minlength=len(sizes))
    is_plain = (degrees >= _BRANCHING) & (degrees <= _HUB) & ~is_kept
    is_tied = is_plain[one] & is_plain[other]
    if np.count_nonzero(is_plain) < crossovers.PIECED_NODES or not is_tied.any():
        return
    one, other = one[is_tied], other[is_tied]
    centre = int(one[len(one) * 4 // 11])  # off the simple shares, at which the rows of a grid end
    inside = _ball(len(sizes), one, other, centre)
    if inside.any():
        numbers = np.cumsum(inside) - 1
        edges = numbers[np.column_stack([one, other])[inside[one] & inside[other]]]
        if _is_too_wide(edges.tobytes(), sizes[inside].astype(np.int64).tobytes(), _MARGIN * work):
            raise TooCostly(centre, np.inf)


def _ties(graph: Graph) -> tuple[Ints, Ints]:
    """Pairs of PRVs in one statement. An aggregate's partial results are merged into one that reads them."""
    is_derived = graph.nodes.kinds == DERIVED
    weights = [factor.nodes for factor in graph.factors if factor.kind in ("prob", "potential") and factor.nodes.size]
    inputs, readers = arrows(weights + graph.joins)
    is_merged = is_derived[inputs]
    owners = np.arange(len(is_derived))
    owners[inputs[is_merged]] = readers[is_merged]
    for _ in range(_DEEPEST.bit_length()):
        owners = owners[owners]
    one, other = inputs[~is_merged], owners[readers[~is_merged]]
    is_real = ~is_derived[other] & (one != other)
    return one[is_real], other[is_real]


def _ball(count: int, one: Ints, other: Ints, centre: int) -> Mask:
    """The nodes nearest to the centre; or none, if they are fewer at some distance than a plane would have."""
    inside = np.zeros(count, bool)
    inside[centre] = True
    size = 1
    distance = 0
    while size < _PIECE:
        distance += 1
        leaving = np.flatnonzero(inside[one] != inside[other])
        ends = distinct(np.append(one[leaving], other[leaving]))
        if len(fresh := ends[~inside[ends]][: _PIECE - size]) < min(distance, _PIECE - size):
            return np.zeros(count, bool)
        inside[fresh] = True
        size += len(fresh)
    return inside


@lru_cache(maxsize=4)  # a task plans one model with several probes
def _is_too_wide(edges: bytes, sizes: bytes, work: float) -> bool:
    from pdecm.runtime.exact.trees.ordering import has_rough_order, neighbours

    own = np.frombuffer(sizes, np.int64).tolist()
    graph = neighbours(np.frombuffer(edges, np.int64).reshape(-1, 2).tolist(), range(len(own)))
    return not has_rough_order(graph, own, work)
