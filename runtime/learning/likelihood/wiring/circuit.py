"""An arithmetic circuit in log space, with the points as its last axis.

It has only the cells of the tape that reach the root with a weight above zero, so a count that is observed among a
million is one cell. What no parameter changes is folded into constants. Darwiche (2003), "A differential approach to
inference in Bayesian networks".
"""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.tape import LazyTable, Tape
from pdecm.runtime.learning.likelihood.wiring.wires import Terms, wires_of

_CHEAP_WIRES = 200_000  # that are quicker than a tape, however little it does
_WIRE_CELLS = 4  # of a tape's work, that take as long as one more wire
_MOST_WIRES = 8_000_000  # in the circuit, or in one step before its zeros are dropped
_LARGEST_TAPE = 50_000_000  # cells
_LOWEST = -1e300
_ONE = 0  # the node whose logarithm is 0. The inputs follow it.


class _TooLarge(Exception):
    pass


class _Step(Struct, frozen=True, eq=False):
    """Some cells of a table, with the constants and the impossible terms taken out of their wires."""

    cells: Ints
    sources: list[tuple[LazyTable, Ints]]  # [factor, term, cell]
    powers: Floats  # [factor of any source, term, cell]
    base: Floats


class _Layer(Struct, frozen=True, eq=False):
    nodes: slice
    sources: Ints  # [factor, term, node]
    powers: Floats | None  # [factor, term, node, 1]
    base: Floats | None  # [term, node, 1]


class Circuit:
    def __init__(self, layers: list[_Layer], size: int, root: int, constant: float) -> None:
        self._layers = layers
        self._root = root
        self._constant = constant
        self._targets: dict[int, list[Ints]] = {}
        self.size = size
        self.widest = max((layer.sources.size for layer in layers), default=1)
        self.work = float(sum(_WIRE_CELLS * layer.sources.size for layer in layers))

    def run(self, inputs: Floats, with_counts: bool) -> tuple[Floats, Floats | None]:
        """ln Z for the inputs [point, cell], and its derivative by each."""
        count, width = inputs.shape
        logs = np.empty((self.size, count))
        logs[_ONE] = 0
        logs[1 : 1 + width] = inputs.T
        shares = [_forward(layer, logs) for layer in self._layers]
        values = logs[self._root] + self._constant
        if not with_counts:
            return values, None
        counts = np.zeros((self.size, count))
        counts[self._root] = 1
        flat = counts.reshape(-1)
        for layer, own, targets in zip(self._layers[::-1], shares[::-1], self._flat_sources(count)[::-1], strict=True):
            passed = counts[layer.nodes] if own is None else own[0] * (counts[layer.nodes] / own[1])
            spread = np.empty((*layer.sources.shape, count))
            spread[...] = passed if layer.powers is None else passed * layer.powers
            np.add.at(flat, targets, spread.reshape(-1))
        return values, counts[1 : 1 + width].T

    def _flat_sources(self, count: int) -> list[Ints]:
        if count not in self._targets:
            points = np.arange(count)
            found = [(layer.sources[..., None] * count + points).ravel() for layer in self._layers]
            self._targets = {**dict(list(self._targets.items())[-3:]), count: found}
        return self._targets[count]


def _forward(layer: _Layer, logs: Floats) -> tuple[Floats, Floats] | None:
    """Fills in its nodes. Returns the weight of each term and of all, where there are several."""
    factors = logs.take(layer.sources, axis=0)
    if layer.powers is not None:
        factors *= layer.powers
    terms = np.add.reduce(factors)
    if layer.base is not None:
        terms += layer.base
    if len(terms) == 1:
        logs[layer.nodes] = terms[0]
        return None
    peak = np.maximum.reduce(terms, initial=_LOWEST)
    terms -= peak
    mass = np.add.reduce(np.exp(terms, out=terms))
    np.add(np.log(mass), peak, out=logs[layer.nodes])
    return terms, np.maximum(mass, 1)


def circuit_of(tape: Tape, root: LazyTable, inputs: Mapping[LazyTable, Ints], width: int) -> Circuit | None:
    """`inputs` has the place, among so many, of each cell of each probe. None if the tape itself is quicker."""
    work = sum(table.work for table in tape.tables)
    if work > _LARGEST_TAPE and root.is_probed:
        return None
    tape.forward()  # with probes of weight one, which shows the zeros that hold at every point
    constant = math.fsum(table.constant for table in tape.tables if not table.is_probed)
    if not root.is_probed or root.weight[0] == -np.inf:
        return Circuit([], 1 + width, _ONE, constant + float(root.weight[0]))
    try:
        steps = _steps(tape, root, min(_MOST_WIRES, _CHEAP_WIRES + work / _WIRE_CELLS))
    except _TooLarge:
        return None
    nodes = {table: 1 + cells.ravel() for table, cells in inputs.items()}
    layers = []
    size = 1 + width
    for table, step in reversed(steps.items()):
        nodes[table] = np.zeros(table.cells, np.int64)
        sources = np.concatenate(
            [nodes[source][cells] if source in nodes else 0 * cells for source, cells in step.sources]
        )
        sources, powers = _packed(np.where(step.powers == 0, _ONE, sources), step.powers)
        base = step.base[..., None] if step.base.any() else None
        if powers is None and base is None and sources.size == len(step.cells):  # it only moves cells
            nodes[table][step.cells] = sources.ravel()
        else:
            layers.append(_Layer(slice(size, size + len(step.cells)), sources, powers, base))
            nodes[table][step.cells] = size + np.arange(len(step.cells))
            size += len(step.cells)
    return Circuit(layers, size, int(nodes[root][0]), constant)


def _packed(sources: Ints, powers: Floats) -> tuple[Ints, Floats | None]:
    """Without the factors that only pad; and no powers if all are 1."""
    is_real = powers != 0
    order = np.argsort(~is_real, axis=0, kind="stable")[: max(1, int(is_real.sum(0).max()))]
    is_plain = (powers[is_real] == 1).all()
    return np.take_along_axis(sources, order, 0), None if is_plain else np.take_along_axis(powers, order, 0)[..., None]


def _steps(tape: Tape, root: LazyTable, room: float) -> dict[LazyTable, _Step]:
    """From the root back, so that each table knows which of its cells are read."""

    def allow(wires: float) -> None:
        if wires > _MOST_WIRES:
            raise _TooLarge

    wanted = {root: np.ones(1, bool)}
    steps = {}
    for table in reversed(tape.tables):
        if table in wanted and len(cells := np.flatnonzero(wanted.pop(table))):
            steps[table] = step = _simplified(cells, wires_of(table, cells, allow))
            if (room := room - step.powers.size) < 0:
                raise _TooLarge
            start = 0
            for source, read in step.sources:
                is_real = step.powers[start : start + len(read)] != 0
                wanted.setdefault(source, np.zeros(source.cells, bool))[read[is_real]] = True
                start += len(read)
    return steps


def _simplified(cells: Ints, terms: Terms) -> _Step:
    shape = np.broadcast_shapes((1, len(cells)), *(wires.cells.shape[-2:] for wires in terms.wires))
    base = np.zeros(shape) + terms.base
    probed = []
    for wires in terms.wires:
        read = np.broadcast_to(wires.cells, np.broadcast_shapes(wires.cells.shape, (1, *shape)))
        powers = np.broadcast_to(wires.powers, read.shape)
        logs = np.where(powers == 0, 0.0, wires.table.weight.reshape(-1)[read])
        if wires.table.is_probed:
            base[np.isneginf(logs).any(0)] = -np.inf
            probed.append((wires.table, read, powers))
        else:
            base += (logs * powers).sum(0)
    is_possible = base > -np.inf
    kept = np.argsort(~is_possible, axis=0, kind="stable")[None, : max(1, int(is_possible.sum(0).max()))]
    base = np.take_along_axis(base, kept[0], 0)
    sources = [(table, np.take_along_axis(read, kept, 1)) for table, read, _ in probed]
    powers = np.concatenate([np.take_along_axis(each, kept, 1) for _, _, each in probed])
    return _Step(cells, sources, powers * (base > -np.inf), base)
