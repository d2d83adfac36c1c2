"""The best world of nodes with two values that are tied in pairs, as a minimum cut.

Every tie must attract, once the values of some nodes are swapped. Greig, Porteous and Seheult (1989), "Exact maximum a
posteriori estimation for binary images"; Kolmogorov and Zabih (2004), "What energy functions can be minimized via graph
cuts?". SciPy's maximum flow takes whole numbers of 32 bits, so capacities are rounded down, and what that leaves of
them is cut again at a finer scale: Gabow (1985), "Scaling algorithms for network problems".
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, components, row_ids, totals
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.most_probable.weights import Found, log_weight, table_count
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal

_LARGEST = 2.0**29  # capacity; an edge and its reverse together stay within 32 bits
_NEGLIGIBLE = 1e-10  # of an ln weight
_ROUNDING = 2.0**-50  # of a table's largest cost: a tie that is weaker comes of rounding
_TABLE_WORK = 1_000
_TABLE_BYTES = 400


class _Ties(Struct, frozen=True, eq=False):
    """Costs, which are ln weights negated. Each row and each column of a pair's table has a 0."""

    own: Floats  # [node, value]
    pairs: Ints  # [pair, 2]
    costs: Floats  # [pair, value, value]
    ignored: float  # the most that the ties which are left out add up to


def prepare(graph: Graph) -> Prepared[Found] | Refusal:
    shapes = [[size for size in factor.table.shape[1:] if size > 1] for factor in graph.factors]
    if graph.links or any(shape not in ([], [2], [2, 2]) for shape in shapes):
        return Refusal.unsuited("not every table is on one or two PRVs with two values")
    ties = _ties(graph)
    if (is_swapped := _swaps(ties)) is None:
        return Refusal.unsuited("its ties conflict: some loop has an odd number that repel")

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found]:
        budget.report("Finding a minimum cut")
        if np.isinf(ties.own).all(1).any():
            yield Found(bound=-math.inf)
            return
        is_beyond, gap = _minimum_cut(len(is_swapped), *_edges(ties, is_swapped), budget)
        values = ((is_beyond ^ is_swapped) & (graph.nodes.sizes > 1)).astype(np.int64)
        yield Found(values, -math.inf if gap == math.inf else log_weight(graph, values) + gap + ties.ignored)

    return Prepared(Cost(_TABLE_WORK, _TABLE_BYTES).times(table_count(graph)), Guarantee.EXACT, run)


def _ties(graph: Graph) -> _Ties:
    count = len(graph.nodes.sizes)
    rows = [np.zeros((0, 2), np.int64)]
    tables = [np.zeros((0, 2, 2))]
    for factor in graph.factors:
        axes = [axis for axis, size in enumerate(factor.table.shape[1:]) if size > 1]
        if axes:  # a table on one node is one on that node twice
            rows.append(factor.nodes[:, [axes[0], axes[-1]]])
            tables.append(np.broadcast_to(-factor.table.reshape(-1, 2, len(axes)), (len(factor.nodes), 2, 2)))
    pairs = np.concatenate(rows)
    costs = np.concatenate(tables)
    is_single = pairs[:, 0] == pairs[:, 1]
    own = _summed(pairs[is_single, 0], costs[is_single].diagonal(0, 1, 2), count)
    costs = np.where((pairs[:, 0] > pairs[:, 1])[:, None, None], costs.swapaxes(1, 2), costs)[~is_single]
    pairs = np.sort(pairs[~is_single], axis=1)
    numbers, firsts = row_ids(list(pairs.T), len(pairs))
    pairs = pairs[firsts]
    costs = _summed(numbers, costs.reshape(-1, 4), len(pairs)).reshape(-1, 2, 2)
    largest = np.where(np.isinf(costs), 0, np.abs(costs)).max((1, 2))
    for side in (0, 1):
        least = costs.min(2 - side, keepdims=True)
        own += _summed(pairs[:, side], least.reshape(-1, 2), count)
        # A value that cannot occur leaves the table on the other node alone.
        is_barred = np.isinf(least)
        costs = np.where(is_barred, 0.0, costs - np.where(is_barred, 0, least))
        costs = np.where(is_barred, np.flip(costs, 1 + side), costs)
    strengths = costs.sum((1, 2))
    is_tie = strengths > _ROUNDING * largest
    return _Ties(own, pairs[is_tie], costs[is_tie], float(strengths[~is_tie].sum()))


def _summed(owners: Ints, rows: Floats, count: int) -> Floats:
    return np.column_stack([totals(owners, column, count) for column in rows.T])


def _swaps(ties: _Ties) -> Mask | None:
    """The nodes whose values must be swapped for every tie to attract, if any will do (Harary's balance)."""
    repels = ties.costs[:, 0, 0] + ties.costs[:, 1, 1] > 0
    count = len(ties.own)
    if not repels.any():
        return np.zeros(count, bool)
    first = 2 * ties.pairs[:, 0]
    second = 2 * ties.pairs[:, 1] + repels
    camps = components(2 * count, np.append(first, first + 1), np.append(second, second ^ 1)).reshape(count, 2)
    return None if (camps[:, 0] == camps[:, 1]).any() else np.asarray(camps[:, 0] > camps[:, 1])


def _edges(ties: _Ties, is_swapped: Mask) -> tuple[Ints, Ints, Floats]:
    """Tails, heads and capacities. The source and the sink follow the nodes, and the sink's side is the value 1."""
    count = len(is_swapped)
    nodes = np.arange(count)
    swap = is_swapped.astype(np.int64)
    lean = ties.own[nodes, 1 - swap] - ties.own[nodes, swap]
    first, second = ties.pairs.T
    each = np.arange(len(first))
    forth = ties.costs[each, swap[first], 1 - swap[second]]
    back = ties.costs[each, 1 - swap[first], swap[second]]
    tails = np.concatenate([np.where(lean > 0, count, nodes), first, second])
    heads = np.concatenate([np.where(lean > 0, nodes, count + 1), second, first])
    return tails, heads, np.concatenate([np.abs(lean), forth, back])


def _minimum_cut(count: int, tails: Ints, heads: Ints, capacities: Floats, budget: Budget) -> tuple[Mask, float]:
    """The nodes on the sink's side, and how much less another cut may be; inf if every cut is infinite."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    source = count
    sink = count + 1
    shape = (count + 2, count + 2)

    def reached(start: int, is_open: Mask) -> Mask:
        """From the source, or towards the sink."""
        ends = (tails[is_open], heads[is_open]) if start == source else (heads[is_open], tails[is_open])
        seen = np.zeros(count + 2, bool)
        seen[breadth_first_order(csr_array((np.ones(len(ends[0])), ends), shape), start, True, False)] = True
        return seen

    is_beyond = reached(sink, np.isinf(capacities))
    if is_beyond[source]:
        return is_beyond[:count], math.inf
    merged = np.arange(count + 2)  # the source or the sink, for a node whose side is settled
    gap = float(capacities[np.isfinite(capacities)].sum())
    while gap > _NEGLIGIBLE:
        budget.check()
        useful = (tails != heads) & (tails != sink) & (heads != source) & (capacities > 0)
        left = csr_array((capacities[useful], np.array([tails[useful], heads[useful]], np.int32)), shape)
        if not left.nnz:
            return np.asarray(merged == sink)[:count], 0.0
        most = min(float(left.data.max()), 2 * gap)  # no least cut has an edge of more
        scale = 2.0 ** math.floor(math.log2(_LARGEST / most))
        whole = left.copy()
        whole.data = (np.minimum(left.data, most) * scale).astype(np.int32)
        rest = (left - maximum_flow(whole, source, sink).flow / scale).tocoo()
        tails, heads, capacities = rest.row.astype(np.int64), rest.col.astype(np.int64), rest.data
        is_beyond = reached(sink, capacities * scale >= 1)
        gap = float(capacities[~is_beyond[tails] & is_beyond[heads]].sum())
        is_beyond = is_beyond[merged]
        settled = np.arange(count + 2)
        for end in (source, sink):
            settled[reached(end, capacities > gap)] = end
        merged, tails, heads = settled[merged], settled[tails], settled[heads]
    return is_beyond[:count], gap
