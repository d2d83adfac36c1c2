"""ln Z of the hidden nodes, by a tape that is recorded once. Its backward pass gives the derivative by each table."""

import math

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.learning.likelihood.log_likelihood import CACHED_CELLS
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights
from pdecm.runtime.learning.likelihood.wiring.circuit import Circuit, circuit_of

_CIRCUIT_CELLS = 8 * CACHED_CELLS  # each step uses only a part of them


class Recording:
    """The tables that vary are probes of weight one, so the steps rest on none of their zeros or symmetries."""

    def __init__(self, weights: Weights, work: float) -> None:
        self.weights = weights
        graph, self.varying = weights.hidden
        own = {each.factor for each in self.varying}
        factors = tuple(replace(factor, kind="probe") if factor in own else factor for factor in graph.factors)
        self.plan = Elimination(replace(graph, factors=factors), work=work, by_buckets=True)
        self.tape, self.root, probes = self.plan.recording()
        self.probes = [probes[id(each.factor.nodes)] for each in self.varying]

    def log_z(self) -> "ReplayedLogZ | WiredLogZ":
        tables = Tables(self.varying, self.weights.layout.size)
        circuit = circuit_of(self.tape, self.root, dict(zip(self.probes, tables.cells, strict=True)), tables.size)
        return ReplayedLogZ(self, tables) if circuit is None else WiredLogZ(circuit, tables)


class WiredLogZ:
    """For a small tape, whose steps would take longer to begin than to do."""

    def __init__(self, circuit: Circuit, tables: Tables) -> None:
        self._circuit = circuit
        self._tables = tables
        self.reads = tables.reads
        self.work = circuit.work + tables.work
        self.batch = max(1, _CIRCUIT_CELLS // max(circuit.size, circuit.widest))

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self._tables.with_pullback(points)
        values, counts = self._circuit.run(logs, with_gradient)
        values[np.isnan(logs).any(1)] = np.nan
        return values, None if counts is None else pullback(counts)


class ReplayedLogZ:
    batch = 1

    def __init__(self, recording: Recording, tables: Tables) -> None:
        self._tape = recording.tape
        self._root = recording.root
        self._probes = list(zip(recording.probes, tables.cells, strict=True))
        self._tables = tables
        self.reads = tables.reads
        self.work = recording.plan.cost.work + tables.work

    def evaluate(self, points: Floats, with_gradient: bool) -> tuple[Floats, Floats | None]:
        logs, pullback = self._tables.with_pullback(points)
        if np.isnan(logs).any():
            return np.full(1, np.nan), None
        for probe, cells in self._probes:
            probe.weight = logs[0, cells]
            probe.expected = None
        for table in self._tape.tables:
            table.is_done &= not table.is_probed
        value = self._tape.forward() + float(self._root.weight[0])
        if not (with_gradient and math.isfinite(value) and self._probes):
            return np.array([value]), None
        self._tape.backward(self._root)
        counts = sum(self._counts(cells, probe.expected) for probe, cells in self._probes if probe.expected is not None)
        return np.array([value]), pullback(np.broadcast_to(counts, logs.shape))

    def _counts(self, cells: Ints, expected: Floats) -> Floats:
        return np.bincount(cells.ravel(), expected.ravel(), self._tables.size).astype(np.float64)
