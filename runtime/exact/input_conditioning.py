"""Input conditioning: a network that follows from a few random inputs is evaluated at all their joint values.

The inputs are then a cutset (Pearl 1986, "Fusion, propagation, and structuring in belief networks") that leaves nothing
to sum, however tangled the rest is. A truth value takes one bit for each world, as in parallel-pattern simulation of
circuits (Waicukauski and others 1985, "Fault simulation for structured VLSI"), so one operation serves 64 worlds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, arrows, depths
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.structure.certainty import is_certain

Bits = NDArray[np.uint64]  # one for each world, or a single word where they all agree
_Circuit = Callable[[Sequence[Bits]], Bits]

_ALL = ~np.zeros(1, np.uint64)
_MOST_OPERANDS = 8  # of a function that is worked out on bits
_MOST_WORLDS = 1 << 18  # at a time
_HELD_BYTES = 200e6
_SHOWS = 1e-4  # of a total: a smaller part is added up on its own, and not found by subtraction

# The planner's cells:
_BIT_WORK = 0.003  # for one world in one operation on bits
_INDEX_WORK = 0.5  # for one world and one axis of a table that is looked up
_WEIGHT_WORK = 2.0  # for one world's weight
_CALL_WORK = 500


class _Function(Struct, frozen=True, eq=False):
    """A node's value, or a ln weight, as a table over other nodes."""

    operands: list[int]
    table: NDArray[Any]
    circuit: _Circuit | None = None  # for the value 1, or for a weight that is not 0
    operations: int = 0

    def work(self, worlds: float) -> float:
        if self.circuit:
            return (self.operations + 1) * (_BIT_WORK * worlds + _CALL_WORK)
        return (len(self.operands) + 1) * (_INDEX_WORK * worlds + _CALL_WORK)


class _Worlds:
    """The values of nodes in some worlds, as bits, as positions or as both."""

    def __init__(self, count: int, bits: Mapping[int, Bits], positions: Mapping[int, NDArray[np.integer]]) -> None:
        self.count = count
        self._bits = dict(bits)
        self._positions = dict(positions)

    def bits(self, node: int) -> Bits:
        if node not in self._bits:
            self._bits[node] = _packed(self._positions[node])
        return self._bits[node]

    def positions(self, node: int) -> NDArray[Any]:
        return self._positions[node] if node in self._positions else self.unpacked(self._bits[node])

    def unpacked(self, bits: Bits) -> NDArray[Any]:
        is_constant = len(bits) == 1 and self.count > 64
        return np.unpackbits(bits.view(np.uint8), count=1 if is_constant else self.count)

    def cells(self, nodes: Sequence[int], sizes: Sequence[int]) -> Ints:
        """Each world's place in a table over these nodes."""
        cells = np.zeros(1, np.int64)
        for node, size in zip(nodes, sizes, strict=True):
            cells = cells * size + self.positions(node)
        return cells

    def looked_up(self, function: _Function) -> NDArray[Any]:
        return function.table.ravel().take(self.cells(function.operands, function.table.shape))

    def define(self, node: int, function: _Function) -> None:
        if function.circuit:
            self._bits[node] = function.circuit([self.bits(operand) for operand in function.operands])
        else:
            self._positions[node] = self.looked_up(function)

    def forget(self, nodes: Sequence[int]) -> None:
        for node in nodes:
            self._bits.pop(node, None)
            self._positions.pop(node, None)


class InputConditioning:
    """For a ground graph. Each of `scopes` is some nodes whose joint distribution is wanted."""

    def __init__(self, graph: Graph, inputs: Ints, scopes: Sequence[Sequence[int]], maximises: bool = False) -> None:
        self._scopes = scopes
        self._sizes: list[int] = graph.nodes.sizes.tolist()
        self._definitions, self._weights = _functions(graph)
        held = sum(0.125 if size == 2 else 8 for size in map(self._sizes.__getitem__, self._definitions))
        most = min(_MOST_WORLDS, _HELD_BYTES / (held + 8 * len(inputs) + 1))
        split = int(np.searchsorted(np.cumsum(np.log(graph.nodes.sizes[inputs])), np.log(most) + 1e-9))
        self._inner: list[int] = inputs[: max(split, 1)].tolist()  # which vary within one batch of worlds
        self._outer: list[int] = inputs[len(self._inner) :].tolist()
        self._count = math.prod(self._shape(self._inner))

        batches = math.prod(map(float, self._shape(self._outer)))
        fixed = set(self._inner), set(self._outer)
        varying = [each for each in self._weights if not any(own.issuperset(each.operands) for own in fixed)]
        cells = [math.prod(self._shape(scope)) for scope in scopes]
        work = sum(each.work(self._count) for each in (*self._definitions.values(), *varying))
        if not maximises:
            work += sum(_INDEX_WORK * self._count * (2 * len(scope) - 1.5) + _CALL_WORK for scope in scopes)
            work += sum(cells)
        memory = self._count * (held + 8 * len(inputs) + 48) + 24 * sum(cells)
        self.cost = Cost(batches * (work + _WEIGHT_WORK * self._count), memory)

    def joints(self) -> tuple[float, list[Floats]]:
        """ln Z, and the distribution of each scope."""
        peak = -math.inf
        total = 0.0
        sums = [np.zeros(math.prod(self._shape(scope))) for scope in self._scopes]
        for worlds, logs in self._batches():
            if (highest := float(logs.max())) == -math.inf:
                continue
            if highest > peak:
                scale = math.exp(peak - highest)
                peak, total, sums = highest, total * scale, [own * scale for own in sums]
            weights = np.exp(logs - peak)
            total += (own_total := float(weights.sum()))
            for own, scope in zip(sums, self._scopes, strict=True):
                own += self._tally(worlds, scope, weights, own_total)
        if not total:
            return -math.inf, []
        shapes = map(self._shape, self._scopes)
        return peak + math.log(total), [own.reshape(shape) / total for own, shape in zip(sums, shapes, strict=True)]

    def best_world(self) -> tuple[float, float, list[int]]:
        """ln Z, the highest ln weight of a world, and the values there of the scopes' nodes."""
        log_z = best = -math.inf
        values = [0 for scope in self._scopes for _ in scope]
        for worlds, logs in self._batches():
            if (highest := float(logs[at := int(logs.argmax())])) > -math.inf:
                log_z = float(np.logaddexp(log_z, highest + np.log(np.exp(logs - highest).sum())))
            if highest > best:
                best = highest
                values = [int(worlds.positions(node).take(at, mode="clip")) for scope in self._scopes for node in scope]
        return log_z, best, values

    def best_cell(self) -> tuple[float, float, list[int]]:
        """The same for the one scope, with all else summed out."""
        log_z, tables = self.joints()
        if not tables:
            return log_z, log_z, []
        cell = np.unravel_index(tables[0].argmax(), tables[0].shape)
        return log_z, log_z + math.log(tables[0][cell]), list(map(int, cell))

    @cached_property
    def _wanted(self) -> set[int]:
        return {node for scope in self._scopes for node in scope}

    def _shape(self, nodes: Sequence[int]) -> list[int]:
        return [self._sizes[node] for node in nodes]

    def _tally(self, worlds: _Worlds, scope: Sequence[int], weights: Floats, total: float) -> Floats:
        shape = self._shape(scope)
        if shape == [2] and len(truths := worlds.positions(scope[0])) > 1:
            share = float(weights @ truths)
            return np.array([total - share if total - share > _SHOWS * total else weights @ (truths == 0), share])
        cells = worlds.cells(scope, shape)
        return np.asarray(np.bincount(cells, weights if len(cells) > 1 else [total], math.prod(shape)), np.float64)

    def _batches(self) -> Iterator[tuple[_Worlds, Floats]]:
        """Some worlds, and the ln weight of each."""
        grid = np.indices(self._shape(self._inner), np.int32).reshape(len(self._inner), self._count)
        positions = dict(zip(self._inner, grid, strict=True))
        bits = {node: _packed(own) for node, own in positions.items() if self._sizes[node] == 2}
        inner = _Worlds(self._count, bits, positions)
        is_shared = [positions.keys() >= set(each.operands) for each in self._weights]
        shared = sum(map(inner.looked_up, itertools.compress(self._weights, is_shared)), np.zeros(self._count))
        others = [each for each, is_done in zip(self._weights, is_shared, strict=True) if not is_done]
        last_read = {operand: node for node, each in self._definitions.items() for operand in each.operands}
        done: dict[int, list[int]] = {node: [] for node in self._definitions}
        for operand in last_read.keys() - self._wanted - {node for each in others for node in each.operands}:
            done[last_read[operand]].append(operand)

        budget = budget_in_force()
        batches = math.prod(self._shape(self._outer))
        for number, values in enumerate(np.ndindex(*self._shape(self._outer))):
            budget.check()
            budget.report("Evaluating the inputs' joint values", number / batches)
            outer = {node: np.array([value]) for node, value in zip(self._outer, values, strict=True)}
            worlds = _Worlds(self._count, bits, positions | outer)
            for node, function in self._definitions.items():
                worlds.define(node, function)
                worlds.forget(done[node])
            soft = sorted((worlds.looked_up(each) for each in others if not each.circuit), key=len)
            hard = (each.circuit([*map(worlds.bits, each.operands)]) for each in others if each.circuit)
            is_possible = worlds.unpacked(reduce(np.bitwise_and, hard, _ALL))
            yield worlds, np.where(is_possible, shared + sum(soft), -np.inf)


def _functions(graph: Graph) -> tuple[dict[int, _Function], list[_Function]]:
    """The definitions, each after those that it reads; and the weights."""
    definitions: dict[int, _Function] = {}
    weights: list[_Function] = []
    for factor in (factor for factor in graph.factors if factor.kind != "probe"):
        tables = np.broadcast_to(factor.table, (len(factor.nodes), *factor.table.shape[1:]))
        for nodes, table, follows in zip(factor.nodes.tolist(), tables, is_certain(factor), strict=True):
            if follows:
                values = np.asarray(table.argmax(-1))
                definitions[nodes[-1]] = _function(nodes[:-1], values, values if table.shape[-1] == 2 else None)
            else:
                is_hard = ((table == 0) | np.isneginf(table)).all()
                weights.append(_function(nodes, np.asarray(table), np.asarray(table == 0) if is_hard else None))
    for link in graph.links:
        values = link.merge.outcomes()
        truths = values if len(link.merge.values) == 2 else None
        definitions.update((nodes[2], _function(nodes[:2], values, truths)) for nodes in link.nodes.tolist())
    generations = depths(len(graph.nodes.sizes), *arrows(graph.definitions))
    return {node: definitions[node] for node in sorted(definitions, key=generations.item)}, weights


def _function(operands: list[int], table: NDArray[Any], truths: NDArray[Any] | None) -> _Function:
    if truths is None or truths.shape != (2,) * len(operands) or len(operands) > _MOST_OPERANDS:
        return _Function(operands, table)
    return _Function(operands, table, *_circuit(truths.astype(bool).tobytes(), 0))


@cache
def _circuit(truths: bytes, axis: int) -> tuple[_Circuit, int]:
    """Shannon's expansion of a truth table over the operands from `axis` on, and its number of operations."""
    if not any(truths) or all(truths):
        constant = _ALL if truths[0] else ~_ALL
        return lambda operands: constant, 0
    low, high = truths[: len(truths) // 2], truths[len(truths) // 2 :]
    if low == high:
        return _circuit(low, axis + 1)
    if all(high) and not any(low):
        return lambda operands: operands[axis], 0
    (if_not, low_count), (if_so, high_count) = _circuit(low, axis + 1), _circuit(high, axis + 1)
    if not any(low):
        return lambda operands: operands[axis] & if_so(operands), high_count + 1
    if all(high):
        return lambda operands: operands[axis] | if_not(operands), low_count + 1
    count = low_count + high_count + 4
    return lambda operands: operands[axis] & if_so(operands) | ~operands[axis] & if_not(operands), count


def _packed(truths: NDArray[Any]) -> Bits:
    if len(truths) == 1:
        return _ALL if truths[0] else ~_ALL
    packed = np.packbits(truths)
    return np.concatenate([packed, np.zeros(-len(packed) % 8, np.uint8)]).view(np.uint64)
