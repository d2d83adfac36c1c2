"""The best world as an integer programme, which HiGHS solves once the nodes that are cheap to eliminate are gone.

There is a whole column for each value of each node, and a column for each entry of a table that is not zero. The
entries with a value add up to that value's column: the local polytope. Hurley and others (2016), "Multi-language
evaluation of exact solvers in graphical model discrete optimization", call this the tuple encoding.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, expand, joined, run_starts, starts_of
from pdecm.common.sparse import Sparse
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.trees.network import Network, ground_network
from pdecm.runtime.exact.trees.pruning import Scope, narrowed
from pdecm.runtime.milp import highs, highs_hosting
from pdecm.runtime.milp.highs import LinearProgramme, Style
from pdecm.runtime.milp.scaling import scaled
from pdecm.runtime.most_probable.linear_sums import Sum, without_sums
from pdecm.runtime.most_probable.max_out import NODE_WORK, MaxOut
from pdecm.runtime.most_probable.weights import Found, in_ranges, network_obstacle, table_count
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal

_SMALL_CELLS = 1_024  # of a table that is worth making, to be rid of a node
_GROWTH = 2  # of the columns, that is worth it likewise
_DOUBT = 1e-6  # of an ln weight: what HiGHS's tolerances should be able to hide at most
_GAP = 1e-8
_LARGEST_GAIN = 1e8  # once scaled; past it, rounding errors reach the tolerances
_TABLE_BYTES = 2_000
_SHARE = 0.6  # of a time limit, so that other methods can follow if it proves nothing


def prepare(graph: Graph) -> Prepared[Found] | Refusal:
    rest, sums = without_sums(graph) if table_count(graph) <= limits.SEARCHED_TABLES else (graph, [])
    if obstacle := network_obstacle(rest):
        return obstacle

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found]:
        budget.report("Solving an integer programme")
        network, tops = _with_runs_merged(ground_network(rest), sums)
        left = MaxOut(network)
        in_sums = {node for each in sums for node in (each.root, *(leaf for leaf, _ in each.leaves))}
        left.eliminate_greedily(lambda node: left.growth(node, _SMALL_CELLS) <= _GROWTH, in_sums)
        left.absorb()
        programme = _Programme(left, sorted(in_sums.union(*left.tables)))
        for each in sums:
            programme.add_sum(each, network, tops[each.root])
        own = budget.child(at_most=budget.options.time_limit or limits.MAP_SECONDS)
        places, bound, is_cut_short = programme.solve(own)
        yield Found(None if places is None else in_ranges(network, left.completed(places)), bound)
        if is_cut_short:
            message = f"HiGHS proved no world the most probable in {own.seconds:.2g} s"
            raise LimitError.at(None, message, "allow more time with --time-limit")

    return Prepared(Cost(NODE_WORK, _TABLE_BYTES).times(table_count(rest)), Guarantee.EXACT, run, _SHARE)


def _with_runs_merged(network: Network, sums: Sequence[Sum]) -> tuple[Network, dict[int, Ints]]:
    """Of neighbouring totals that no table tells apart, the first stands for all. Also gives each run's last."""
    leaves = {leaf for each in sums for leaf, _ in each.leaves}
    kept = {each.root: network.values.get(each.root, np.arange(len(each.amounts))) for each in sums}
    is_apart = {root: (np.diff(values) > 1) | (root in leaves) for root, values in kept.items()}
    for scope, table in zip(network.scopes, network.tables, strict=True):
        for node in is_apart.keys() & set(scope):
            rows = np.moveaxis(table, scope.index(node), 0).reshape(network.sizes[node], -1)
            is_apart[node] |= (rows[1:] != rows[:-1]).any(1)
    firsts = {root: np.flatnonzero(np.append(True, apart)) for root, apart in is_apart.items()}
    merged = Network(
        [len(firsts[node]) if node in firsts else size for node, size in enumerate(network.sizes)],
        network.scopes,
        [narrowed(table, scope, firsts) for scope, table in zip(network.scopes, network.tables, strict=True)],
        network.values | {root: kept[root][own] for root, own in firsts.items()},
    )
    return merged, {root: kept[root][np.append(apart, True)] for root, apart in is_apart.items()}


class _Programme:
    """The columns of the nodes' values come first."""

    def __init__(self, left: MaxOut, nodes: list[int]) -> None:
        self._nodes = np.array(nodes, np.int64)
        self._sizes = np.array(left.sizes, np.int64)
        self._firsts = np.zeros(len(self._sizes), np.int64)
        self._firsts[nodes] = starts_of(self._sizes[nodes])
        self._owners = expand(self._sizes[nodes])[0]
        self._width = len(self._owners)
        self._constant = left.constant
        self._gains = [np.zeros(self._width)]
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._limits: list[Floats] = []
        self._height = 0
        self._add_rows(self._owners, np.arange(self._width), np.ones(self._width), np.ones(len(nodes)))
        alike: dict[tuple[int, ...], list[Scope]] = {}
        for scope, table in left.tables.items():
            alike.setdefault(table.shape, []).append(scope)
        for scopes in alike.values():
            self._add_tables(np.array(scopes), np.stack([left.tables[scope] for scope in scopes]))
        self._equations = self._height

    def add_sum(self, total: Sum, network: Network, tops: Ints) -> None:
        """Two rows: the leaves come to no more than the last total of the root's run, and no less than its first."""
        nodes = [*(leaf for leaf, _ in total.leaves), total.root]
        amounts = [narrowed(own, (leaf,), network.values) for leaf, own in total.leaves]
        columns = joined(self._firsts[node] + np.arange(self._sizes[node]) for node in nodes)
        most = np.append(total.amounts[:-1], sum(own.max() for own in amounts))
        for sign, ends in ((1, most[tops]), (-1, total.amounts[network.values[total.root]])):
            row = sign * np.concatenate([*amounts, -ends])
            self._add_rows(np.zeros_like(columns), columns, row, np.zeros(1))

    def solve(self, budget: Budget) -> tuple[Ints | None, float, bool]:
        """Each node's value, a bound that allows for what the tolerances can hide, and whether time ran out."""
        places = np.zeros(len(self._sizes), np.int64)
        if not self._width or self._constant == -math.inf:
            return places, self._constant, False
        if self._width > limits.MAP_COLUMNS:
            raise LimitError.at(None, f"it has {self._width:,} columns, and the limit is {limits.MAP_COLUMNS:,}")
        gains = np.concatenate(self._gains)
        is_allowed = gains > -np.inf
        gains[~is_allowed] = 0
        hidden = highs.DUAL_TOLERANCE * self._width + highs.PRUNING_TOLERANCE
        scale = 2.0 ** math.floor(math.log2(min(hidden / _DOUBT * 2, _LARGEST_GAIN / max(np.abs(gains).max(), 1))))
        rows, columns, amounts = map(np.concatenate, zip(*self._entries, strict=True))
        posed = LinearProgramme(
            scale * gains,
            np.zeros(self._width),
            is_allowed.astype(np.float64),
            Sparse.of(rows, columns, amounts, self._height, self._width),
            np.concatenate(self._limits),
            np.arange(self._height) < self._equations,
        )
        whole = np.arange(self._width) < len(self._owners)
        posed = scaled(posed, np.ones(self._width)).posed
        claim = highs_hosting.mixed(posed, whole, None, _GAP * scale, Style(), budget, lambda news: None)
        bound = self._constant + (claim.bound + hidden) / scale
        if claim.x is None:
            return None, bound, claim.is_cut_short
        chosen = np.lexsort((-claim.x[whole], self._owners))[run_starts(self._owners)]
        places[self._nodes] = chosen - self._firsts[self._nodes]
        return places, bound, claim.is_cut_short

    def _add_tables(self, scopes: Ints, tables: Floats) -> None:
        peaks = tables.max(tuple(range(1, tables.ndim)), keepdims=True)
        self._constant += float(peaks.sum())
        tables = tables - np.where(peaks > -np.inf, peaks, 0)
        if tables.ndim == 2:
            self._gains[0][self._firsts[scopes] + np.arange(tables.shape[1])] = tables
            return
        owners, *values = cells = np.nonzero(tables > -np.inf)
        self._gains.append(tables[cells])
        columns = self._width + np.arange(len(owners))
        self._width += len(owners)
        for nodes, own, size in zip(scopes.T, values, tables.shape[1:], strict=True):
            marginals = (self._firsts[nodes, None] + np.arange(size)).ravel()
            rows = np.append(owners * size + own, np.arange(len(marginals)))
            amounts = np.append(np.ones(len(owners)), np.full(len(marginals), -1.0))
            self._add_rows(rows, np.append(columns, marginals), amounts, np.zeros(len(marginals)))

    def _add_rows(self, rows: Ints, columns: Ints, amounts: Floats, bounds: Floats) -> None:
        self._entries.append((self._height + rows, columns, amounts))
        self._limits.append(bounds)
        self._height += len(bounds)
