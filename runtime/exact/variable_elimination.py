"""Variable elimination on single nodes: multiply the factors on a node, and sum or maximise it out.

Each step takes a whole independent set, as one array operation. An aggregate is a tree of links, each of which is
eliminated by convolution of its inputs, or by substitution of them for its result. A network too irregular or too
wide for such rounds goes by contraction trees (trees/). Zhang and Poole (1994), "A simple
approach to Bayesian network computations".
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask, components, distinct, joined, split_rows
from pdecm.compiler.ir.graph import Link
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.buckets import MAX, SUM, Bucket, TableRows, buckets, merged, without_repeats
from pdecm.runtime.exact.contraction import Reduce
from pdecm.runtime.exact.tape import Given, LazyTable, Tape, TooCostly, step_cells
from pdecm.runtime.exact.transforms import Scatter, Take
from pdecm.runtime.planner.budget import budget_in_force

_SMALL = np.log(256.0)  # ln cells of a result that is never worth avoiding
_NEAR = np.log(3.0)  # steps this close in ln cells to the cheapest are taken with it
_MANY = 500  # nodes, past which rounds that each take only a few would be slow
_CUT = 8  # one node in so many is a candidate for cutting a band
_FEW_CHEAP = 1 / 64  # of the nodes that are left
_ROUND_CELLS = 6  # of the arrays that a round holds for each node, and each pair of neighbours
_ROUND_WORK = 20_000  # cells that take as long as the bookkeeping of one round
_FIRST_LOOK = 0.01  # of an order's cost, for a search that only tells rounds from trees
_FEW_ROWS = 4  # of a block, that gain little by being one array
_SMALL_LINK = 4_096  # cells of its table
_EPSILON = 1e-9


class Vertices(Struct, frozen=True, eq=False):
    """What the eliminator knows of each node."""

    sizes: Ints
    roles: Ints
    free: Mask  # whether it may be eliminated here
    names: Ints  # its number in the graph


class Eliminator:
    """Eliminates all that is free, and leaves `blocks` and `links` on the rest.

    `numbers` are the tables that have no axis left, each with the node that went last in each row.
    """

    def __init__(self, tape: Tape, blocks: Sequence[TableRows], links: Sequence[Link], vertices: Vertices) -> None:
        self.tape = tape
        self.blocks = list(blocks)
        self.links = list(links)
        self.vertices = vertices
        self.numbers: list[tuple[LazyTable, Ints]] = []
        self.eliminated: list[Bucket] = []
        self._log_sizes = np.log(vertices.sizes)

    def run(self, rule: str, only_cheap: bool = False, in_trees: bool = False) -> None:
        """Cheap steps make no table larger than those that they replace. Trees leave no buckets in `eliminated`."""
        self._rule = rule
        self._in_trees = in_trees
        while self._round(only_cheap):
            budget_in_force().check()

    def _round(self, only_cheap: bool) -> bool:
        if self._in_trees and is_irregular(self.blocks, self.links) and self._contract():
            return True
        self.blocks = merged(self.tape, self.blocks, lazily=True)
        count = len(self._log_sizes)
        edges = sum(each.nodes.size * (each.nodes.shape[1] - 1) for each in self.blocks)
        edges += sum(2 * link.nodes.size for link in self.links)
        self.tape.reserve(scratch=_ROUND_CELLS * (count + edges))
        roles = self.vertices.roles
        widest = np.full(count, -1.0)
        linked = np.zeros(count, np.int64)
        for block in self.blocks:
            widest[block.nodes] = np.maximum(widest[block.nodes], self._log_sizes[block.nodes[0]].sum())
        for link in self.links:
            np.add.at(linked, link.nodes.ravel(), 1)
        usable = self.vertices.free & ((widest >= 0) | (linked > 0))
        if not usable.any():
            return False
        sources, targets = self._edges(usable)
        if (roles == MAX).any():
            usable[sources[(roles[sources] == MAX) & (roles[targets] == SUM)]] = False
        results = np.bincount(sources, self._log_sizes[targets], count).astype(np.float64)
        eligible = usable & (linked == 0)
        is_covered = results + self._log_sizes <= widest + _EPSILON
        is_thin = (np.bincount(sources, minlength=count) <= 2) & (results <= np.maximum(widest, _SMALL) + _EPSILON)
        if self.links:
            is_thin |= self._feeds_one_term(linked) & (results <= widest + _EPSILON)
            is_thin &= ~self._would_tangle(linked, sources, targets)
        cheap = eligible & (is_covered | is_thin)
        left = int(eligible.sum())
        if not self.links and self._peels(eligible & is_covered, cheap & ~is_covered, results, count + edges):
            self._eliminate(independent(eligible & is_covered, sources, targets))
            return True
        # A long band offers only its two ends as cheap. Cutting it in many places at once takes log n rounds instead.
        threshold = np.partition(results[eligible], left // _CUT)[left // _CUT] if left > _MANY else np.inf
        is_band = cheap.sum() < left * _FEW_CHEAP and not self.links
        is_band &= threshold <= _SMALL or left > crossovers.SEARCHED_NODES
        if cheap.any() and not is_band:
            self._eliminate(independent(cheap, sources, targets))
            return True
        if only_cheap:
            return False
        if self.links:
            apart = eligible & ~self._would_tangle(linked, sources, targets)
            rival = results[apart].min(initial=np.inf)
            may_tabulate = self._in_trees and usable.sum() <= crossovers.SEARCHED_NODES and _are_small(self.links)
            most = math.log1p(crossovers.TABULATED_STEP) if may_tabulate else np.inf
            if self._advance_links(usable, linked, sources, targets, min(rival, most)):
                return True
            if rival > most:
                self._tabulate_links()
                return True
            eligible = apart if apart.any() else eligible
        if not eligible.any():
            return False
        least = results[eligible].min()
        # A tree can slice a table that is too large for one step, and prune one that is too large for any.
        may_shrink = self._in_trees and not (self.links or is_band)
        if not (may_shrink and (least <= math.log1p(self.tape.work_left) or self._has_zeros())):
            self._check(least, int(np.where(eligible, results, np.inf).argmin()))
        if self.links or is_band:
            chosen = eligible & (results <= (threshold + _EPSILON if is_band else least + _NEAR))
            self._eliminate(independent(chosen, sources, targets, results))
            return True
        self._eliminate_in_order(eligible, results)
        return True

    def _eliminate_in_order(self, eligible: Mask, results: Floats) -> None:
        """In rounds, unless those would take longer than trees take to begin."""
        from pdecm.runtime.exact.trees.ordering import best_order, neighbours
        from pdecm.runtime.exact.trees.search import reach

        nodes = np.flatnonzero(eligible).tolist()
        rows = (block.nodes[eligible[block.nodes].any(1)].tolist() for block in self.blocks)
        graph = neighbours(itertools.chain.from_iterable(rows), nodes)
        sizes = self.vertices.sizes.tolist()
        limit = self.tape.work_left + _ROUND_WORK * len(nodes)
        if self._in_trees:
            order = best_order(graph, sizes, reach(limit), round_work=_ROUND_WORK, share=_FIRST_LOOK)
            most = min(limit, self.tape.cells_left, crossovers.TREE_NODE_WORK * len(nodes))
            is_dear = order is not None and order.cost > most
            if (is_dear or (order is None and self._has_zeros())) and self._contract():
                return
        else:
            order = best_order(graph, sizes, limit, step_cells(), _ROUND_WORK)
        if order is None:
            raise TooCostly(self.vertices.names[np.where(eligible, results, -1).argmax()], np.inf)
        for chosen in order.rounds():
            self._eliminate(np.array(chosen))
            self.blocks = merged(self.tape, self.blocks, lazily=True)

    def _has_zeros(self) -> bool:
        """Pruning may then bring within reach what no order does."""
        weights = (self.tape.peek(block.table) for block in self.blocks)
        return any(each is not None and each.min() == -np.inf for each in weights)

    def _contract(self) -> bool:
        """All the nodes that are summed, or once those are gone all that are maximised. Whether there were any."""
        from pdecm.runtime.exact.trees.tree_elimination import connected_rows, contracted

        self._tabulate_links()
        roles = self.vertices.roles
        degrees = np.bincount(joined(block.nodes for block in self.blocks), minlength=len(roles))
        chosen = self.vertices.free & (degrees > 0) & (roles == roles[degrees > 0].min(initial=MAX))
        networks, self.blocks = connected_rows(self.blocks, chosen)
        everywhere = set(np.flatnonzero(chosen).tolist())
        sizes = self.vertices.sizes.tolist()
        for rows in networks:
            own = everywhere.intersection(itertools.chain.from_iterable(scope for _, _, scope in rows))
            nodes = np.array(sorted(own))
            nodes = nodes[np.argsort(-degrees[nodes], kind="stable")]  # the first is named, and blamed
            reduce = self._reduce(nodes[0])
            self._begin(f"{reduce}-out by a contraction tree", nodes)
            block = contracted(self.tape, rows, own, sizes, reduce)
            if block.nodes.size:
                self.blocks.append(block)
            else:
                self.numbers.append((block.table, nodes[:1]))
        return bool(networks)

    def _tabulate_links(self) -> None:
        from pdecm.runtime.exact.trees.network import link_table

        for link in self.links:
            table = Given(len(link.nodes), link_table(link)[None])
            self.blocks += without_repeats(self.tape, TableRows.of(table, link.nodes))
        self.links = []

    def _peels(self, ends: Mask, inner: Mask, results: Floats, round_size: int) -> bool:
        """Whether chains are better taken from their ends, a vector at a time, than halved by products of matrices."""
        if not ends.any() or not inner.any():
            return False
        rounds = inner.sum() / ends.sum()
        halving = np.exp(results[inner] + self._log_sizes[inner]).sum()
        return bool(halving > rounds * (crossovers.ROUND_WORK + _ROUND_CELLS * round_size))

    def _feeds_one_term(self, linked: Ints) -> Mask:
        """The nodes that are in one table with their causes and in another with a term, which can take their place."""
        rows = sum(np.bincount(block.nodes.ravel(), minlength=len(linked)) for block in self.blocks)
        is_fed = np.zeros(len(linked), bool)
        for nodes in (block.nodes for block in self.blocks if block.nodes.shape[1] == 2):
            is_fed[nodes[linked[nodes[:, ::-1]] > 0]] = True
        return np.asarray(is_fed & (rows == 2))

    def _would_tangle(self, linked: Ints, sources: Ints, targets: Ints) -> Mask:
        """The nodes whose elimination would put two partial results of one aggregate in one table."""
        nodes = np.concatenate([link.nodes for link in self.links])
        tree = components(len(linked), nodes[:, :2].ravel(), np.repeat(nodes[:, 2], 2))
        codes = np.sort((sources * len(linked) + tree[targets])[linked[targets] > 0])
        return np.bincount(codes[1:][codes[1:] == codes[:-1]] // len(linked), minlength=len(linked)) > 0

    def _edges(self, usable: Mask) -> tuple[Ints, Ints]:
        """The distinct pairs of a usable node and a neighbour."""
        count = len(usable)
        codes = [np.zeros(0, np.int64)]
        for block in self.blocks:
            first, second = np.nonzero(~np.eye(block.nodes.shape[1], dtype=bool))
            sources = block.nodes[:, first]
            codes.append((sources * count + block.nodes[:, second])[usable[sources]])
        return np.divmod(distinct(np.concatenate(codes)), count)

    def _eliminate(self, nodes: Ints) -> None:
        roles = self.vertices.roles[nodes]
        for alike in split_rows([roles], len(nodes)):
            reduce = self._reduce(nodes[alike[0]])
            self._begin(f"{self._rule} {reduce}-out", nodes[alike])
            budget_in_force().check()
            found, self.blocks = buckets(self.blocks, nodes[alike, None], 1, self.vertices.sizes)
            self.eliminated += found
            for bucket in found:
                table = bucket.contracted(self.tape, reduce)
                if len(bucket.sizes) == 1:
                    self.numbers.append((table, bucket.nodes[:, 0]))
                else:
                    self.blocks.append(TableRows.of(table, bucket.nodes[:, 1:]))

    def _advance_links(self, usable: Mask, linked: Ints, sources: Ints, targets: Ints, rival: float) -> bool:
        """Combine links' inputs into their result, or put them in its place, if either beats the rival step."""
        nodes = np.concatenate([link.nodes for link in self.links])
        alone = usable & (linked == 1)
        is_result = np.zeros(len(usable), bool)
        is_result[nodes[:, 2]] = True
        ready = (alone & ~is_result)[nodes[:, :2]].all(1) & (np.diff(self.vertices.roles[nodes[:, :2]])[:, 0] == 0)
        ready &= self.vertices.roles[nodes[:, 0]] <= self.vertices.roles[nodes[:, 2]]
        options = []
        for possible, gone, made in (
            (ready, [0, 1], [2]),
            ((self.vertices.free & (linked == 1))[nodes[:, 2]], [2], [0, 1]),
        ):
            owner = np.full(len(usable), -1)
            owner[nodes[possible][:, gone]] = np.flatnonzero(possible)[:, None]
            outward = (owner[sources] >= 0) & (owner[sources] != owner[targets])
            made_codes = np.flatnonzero(possible)[:, None] * len(usable) + nodes[possible][:, made]
            codes = np.append(owner[sources[outward]] * len(usable) + targets[outward], made_codes)
            rows, around = np.divmod(distinct(codes), len(usable))
            costs = np.where(possible, np.bincount(rows, self._log_sizes[around], len(nodes)), np.inf)
            if made == [2]:  # a result that is already a neighbour of its inputs meets them in one table
                met = distinct(owner[sources[outward]][targets[outward] == nodes[owner[sources[outward]], 2]])
                costs[met] += self._log_sizes[nodes[met, :2]].sum(1)
            options.append((costs, rows[owner[around] >= 0], owner[around][owner[around] >= 0]))
        lowest = [float(costs.min()) for costs, _, _ in options]
        combine = lowest[0] <= max(lowest[1], _SMALL)
        costs, rows, others = options[0 if combine else 1]
        least = float(costs.min())
        if least == np.inf or least > rival + _EPSILON:
            return False
        self._check(least, int(nodes[costs.argmin(), 2]))
        chosen = np.zeros(len(nodes), bool)
        chosen[independent(costs <= least + _NEAR, np.append(rows, others), np.append(others, rows))] = True
        links = self.links
        self.links = []
        for link, own in zip(links, np.split(chosen, np.cumsum([len(each.nodes) for each in links])[:-1]), strict=True):
            if own.any():
                (self._combine if combine else self._substitute)(replace(link, nodes=link.nodes[own]))
            if not own.all():
                self.links.append(replace(link, nodes=link.nodes[~own]))
        return True

    def _combine(self, link: Link) -> None:
        self._begin("convolution", link.nodes[:, 2])
        for alike in split_rows([self.vertices.roles[link.nodes[:, 0]]], len(link.nodes)):
            nodes = link.nodes[alike]
            found, self.blocks = buckets(self.blocks, nodes, 2, self.vertices.sizes)
            for bucket in found:
                table = self._combined(bucket, link, self._reduce(nodes[0, 0]))
                self.blocks.append(TableRows.of(table, bucket.nodes[:, [*range(3, len(bucket.sizes)), 2]]))

    def _combined(self, bucket: Bucket, link: Link, reduce: Reduce) -> LazyTable:
        from pdecm.runtime.exact.convolution.partial_sums import combined, is_convolved

        context = list(range(3, len(bucket.sizes)))
        merge = link.merge
        sides = [[operand for operand in bucket.operands if axis in operand.axes] for axis in (0, 1, 2)]
        if sides[2]:  # the result is already among their neighbours, so only its own value is possible
            self.tape.reserve(scratch=4 * math.prod(bucket.sizes[:2]))
            index = np.ravel_multi_index((*np.indices(bucket.sizes[:2]), merge.outcomes()), bucket.sizes[:3])
            both: LazyTable = self.tape.add(Take(bucket.product(self.tape, [*context, 0, 1, 2]), len(context), index))
        elif is_convolved(merge) and len(sides[0]) + len(sides[1]) == len(bucket.operands):
            used = [{axis for operand in side for axis in operand.axes} for side in sides]
            left, right = (
                bucket.product(
                    self.tape, [*(axis if axis in used[side] else -1 for axis in context), side], sides[side]
                )
                for side in (0, 1)
            )
            return combined(self.tape, left, right, merge, reduce)
        else:
            both = bucket.product(self.tape, [*context, 0, 1])
        return self.tape.add(Scatter(both, merge.outcomes(), len(merge.values), reduce))

    def _substitute(self, link: Link) -> None:
        self._begin("substitution", link.nodes[:, 2])
        self.tape.reserve(scratch=3 * len(link.merge.left) * len(link.merge.right))
        found, self.blocks = buckets(self.blocks, link.nodes[:, [2, 0, 1]], 1, self.vertices.sizes)
        self.blocks += [substituted(self.tape, bucket, link.merge.outcomes()) for bucket in found]

    def _reduce(self, node: int) -> Reduce:
        return "sum" if self.vertices.roles[node] == SUM else "max"

    def _begin(self, rule: str, nodes: Ints) -> None:
        self.tape.begin(rule, self.vertices.names[nodes[0]], len(nodes))

    def _check(self, log_cells: float, node: int) -> None:
        if log_cells > np.log(step_cells()):
            raise TooCostly(self.vertices.names[node], np.exp(min(log_cells, 700)))


def is_irregular(blocks: Sequence[TableRows], links: Sequence[Link]) -> bool:
    """Whether the rows are in so many blocks that steps on whole arrays would gain nothing."""
    if len(blocks) < crossovers.IRREGULAR_BLOCKS:
        return False
    rows = sum([len(block.rows) for block in blocks]) + sum(len(link.nodes) for link in links)
    return rows <= _FEW_ROWS * min(len(blocks), crossovers.SEARCHED_NODES) and _are_small(links)


def _are_small(links: Sequence[Link]) -> bool:
    merges = (link.merge for link in links)
    return all(len(merge.left) * len(merge.right) * len(merge.values) <= _SMALL_LINK for merge in merges)


def substituted(tape: Tape, bucket: Bucket, outcomes: Ints) -> TableRows:
    """The bucket's product, where its first anchor is a function of the others: `outcomes[their values]`."""
    inputs = list(dict.fromkeys(bucket.anchor_axes[1:]))
    used = {axis for operand in bucket.operands for axis in operand.axes}
    context = list(range(1 + len(inputs), len(bucket.sizes)))
    present = [axis for axis in inputs if axis in used]
    grid = dict(zip(inputs, np.indices([bucket.sizes[axis] for axis in inputs], sparse=True), strict=True))
    value = outcomes[tuple(grid[axis] for axis in bucket.anchor_axes[1:])]
    index = np.ravel_multi_index((value, *(grid[a] for a in present)), [bucket.sizes[a] for a in (0, *present)])
    table = tape.add(Take(bucket.product(tape, [*context, 0, *present]), len(context), np.asarray(index)))
    return TableRows.of(table, bucket.nodes[:, context + inputs])


def independent(candidates: Mask, sources: Ints, targets: Ints, costs: Floats | None = None) -> Ints:
    """Many candidates of which no two are neighbours: the cheaper, then every other one along a chain, then by lot."""
    chosen = np.flatnonzero(candidates)
    place = np.arange(len(chosen))
    priority = np.zeros(len(candidates), np.int64)
    priority[chosen] = (place % 2 << 32) + place * 2654435761 % 2**32
    if costs is not None:
        priority[chosen] += np.round(costs[chosen] * 16).astype(np.int64) << 33
    beaten = candidates[sources] & candidates[targets] & (priority[targets] < priority[sources])
    candidates = candidates.copy()
    candidates[sources[beaten]] = False
    return np.flatnonzero(candidates)
