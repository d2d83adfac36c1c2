"""An order of elimination: the best of weighted min-fill, the model's own order, a sweep, and noisy restarts.

Kjærulff (1990), "Triangulation of graphs: algorithms giving small total state space"; Cuthill and McKee (1969),
"Reducing the bandwidth of sparse symmetric matrices"; Kask, Gelfand, Otten and Dechter (2011), "Pushing the power of
stochastic greedy ordering schemes for inference in graphical models".
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial

from pdecm.common.least_first import LeastFirst
from pdecm.runtime.exact.matrix_contraction import MATMUL_GAIN, MATMUL_SIDE
from pdecm.runtime.planner.budget import budget_in_force

Neighbours = dict[int, set[int]]

_MOST_NODES = 20_000  # past which sets of them are too long to keep as bits
_MOST_NEIGHBOURS = 50  # past which no table could be held, and the fill is not worth counting
_TIE_BREAK = 1 / 64  # of an edge of fill, for each neighbour
_SMALL = 64  # cells of the first steps, which every restart shares
_NOISE = 0.3  # of a score
_RESTARTS = 12
_PAIR_WORK = 100  # cells that take as long as a step of the search does for one pair of neighbours
_NODE_WORK = 3_000  # and for one node
_PLAIN_TRIALS = 4  # before the restarts
_MOST_EFFORT = 30_000_000  # past which there are no more of those


def elimination_order(scopes: Iterable[Sequence[int]], sizes: Sequence[int], nodes: Iterable[int]) -> list[int]:
    """Of these nodes, however wide it is. Any other node of a scope stays."""
    graph = neighbours(scopes, nodes)
    found = best_order(graph, sizes, share=0.05) if len(graph) <= _MOST_NODES else None
    return list(_sweep(graph)) if found is None else found.nodes


def neighbours(scopes: Iterable[Sequence[int]], nodes: Iterable[int]) -> Neighbours:
    graph: Neighbours = {node: set() for node in nodes}
    for scope in scopes:
        for node in scope:
            if node in graph:
                graph[node].update(scope)
    for node, around in graph.items():
        around.discard(node)
    return graph


class Order:
    """A graph while its nodes are eliminated, and what that has cost. Each set of neighbours is also kept as bits."""

    def __init__(self, graph: Neighbours, sizes: Sequence[int], round_work: float) -> None:
        self.nodes: list[int] = []
        self.cost = 0.0
        self.widest = 1.0  # the cells of the largest result
        self.effort = 0.0  # of the search itself
        self.left = {node: set(around) for node, around in graph.items()}
        self._round_work = round_work
        self._round_of: dict[int, int] = {}  # the earliest in which each node can go
        self._rounds = 0
        self._sizes = {node: float(sizes[node]) for node in set(graph).union(*graph.values())}
        # A node has a bit for each doubling of its size, so that counting bits weighs the nodes.
        self._widths = {node: max(1, round(math.log2(size))) for node, size in self._sizes.items()}
        self._own: dict[int, int] = {}
        place = 0
        for node, width in self._widths.items():
            self._own[node] = ((1 << width) - 1) << place
            place += width
        self._bits = {node: sum(map(self._own.__getitem__, around), self._own[node]) for node, around in graph.items()}

    def branched(self) -> Order:
        other = copy(self)
        other.nodes = list(self.nodes)
        other.left = {node: set(around) for node, around in self.left.items()}
        other._round_of = dict(self._round_of)
        other._bits = dict(self._bits)
        other.effort = 0.0
        return other

    def rounds(self) -> list[list[int]]:
        """Sets of nodes that can each go in one step."""
        sets: list[list[int]] = [[] for _ in range(self._rounds)]
        for node in self.nodes:
            sets[self._round_of.get(node, 0)].append(node)
        return sets

    def weight(self, node: int) -> float:
        """The cells of the table that its elimination leaves."""
        return math.prod(map(self._sizes.__getitem__, self.left[node]))

    def fill(self, node: int) -> float:
        """The edges that its elimination adds, each weighed by both its ends."""
        around = self.left[node]
        bits = self._bits
        own = bits[node]
        if len(around) > _MOST_NEIGHBOURS:
            return float(own.bit_count() ** 2)
        self.effort += _PAIR_WORK * len(around)
        widths = self._widths
        total = own.bit_count()
        fill = sum([widths[other] * (total - (own & bits[other]).bit_count()) for other in around if other in bits])
        return fill + total * _TIE_BREAK

    def eliminate(self, node: int) -> None:
        cells = self.weight(node)
        size = self._sizes[node]
        self.cost += cells * (size if size < MATMUL_SIDE else MATMUL_SIDE + size / MATMUL_GAIN)
        self.widest = max(self.widest, cells)
        self.effort += _NODE_WORK
        self.nodes.append(node)
        after = self._round_of.get(node, 0) + 1
        if after > self._rounds:
            self._rounds = after
            self.cost += self._round_work
        around = self.left.pop(node)
        bits = self._bits.pop(node)
        for other in around:
            if (theirs := self.left.get(other)) is not None:
                theirs |= around
                theirs.discard(other)
                theirs.discard(node)
                self._bits[other] = (self._bits[other] | bits) ^ self._own[node]
                if self._round_of.get(other, 0) < after:
                    self._round_of[other] = after


def best_order(
    graph: Neighbours,
    sizes: Sequence[int],
    limit: float = math.inf,
    most_cells: float = math.inf,
    round_work: float = 0.0,
    share: float = 0.5,
) -> Order | None:
    """None if all that are tried cost more than `limit`, or make a table of more than `most_cells`.

    The search goes on until it has taken that `share` of the best order's cost.
    """
    start = Order(graph, sizes, round_work)
    best: Order | None = None
    effort = 0.0
    for tried, (order, nodes) in enumerate(_trials(start), 1):
        if _follow(order, nodes, limit if best is None else best.cost, most_cells):
            best = order
        effort += order.effort
        if best is not None and effort > share * (best.cost - round_work * len(graph)):
            break
        if tried >= _PLAIN_TRIALS and (best is None or effort > _MOST_EFFORT):
            break
    return best


def has_rough_order(graph: Neighbours, sizes: Sequence[int], limit: float) -> bool:
    """Whether a sweep or the smallest tables first stay within the limit, which is quicker to tell than by fill."""
    if _follow(Order(graph, sizes, 0), _sweep(graph), limit, math.inf):
        return True
    order = Order(graph, sizes, 0)
    return _follow(order, _greedy(order, order.weight), limit, math.inf)


def _trials(start: Order) -> Iterator[tuple[Order, Iterable[int]]]:
    """Each is an order that is begun, and the nodes with which to go on."""
    order = start.branched()
    yield order, _greedy(order, order.fill)
    yield start.branched(), list(start.left)
    yield start.branched(), _sweep(start.left)
    core = start.branched()
    for node in order.nodes:
        if core.weight(node) > _SMALL:
            break
        core.eliminate(node)
    order = core.branched()
    yield order, _greedy(order, order.weight)
    noise = random.Random(0)
    for _ in range(_RESTARTS):
        order = core.branched()
        yield order, _greedy(order, partial(_noisy_fill, order, noise))


def _noisy_fill(order: Order, noise: random.Random, node: int) -> float:
    return order.fill(node) * (1 + _NOISE * noise.random())


def _follow(order: Order, nodes: Iterable[int], limit: float, most_cells: float) -> bool:
    budget = budget_in_force()
    for node in nodes:
        budget.check()
        order.eliminate(node)
        if order.cost >= limit or order.widest > most_cells:
            return False
    return True


def _greedy(order: Order, score: Callable[[int], float]) -> Iterator[int]:
    """Always the node of least score. The caller eliminates each before it asks for the next."""
    queue = LeastFirst(order.left, score)
    for node in queue:
        around = order.left[node]
        yield node
        queue.rescore(around & order.left.keys())


def _sweep(graph: Neighbours) -> Iterator[int]:
    """Each connected part breadth first from a far end, which suits grids and long strips."""
    seen: set[int] = set()
    for start in graph:
        if start not in seen:
            order = _breadth_first(graph, _breadth_first(graph, start)[-1])
            seen.update(order)
            yield from order


def _breadth_first(graph: Neighbours, start: int) -> list[int]:
    order = [start]
    seen = {start}
    for node in order:
        fresh = sorted(other for other in graph[node] - seen if other in graph)
        seen.update(fresh)
        order.extend(fresh)
    return order
