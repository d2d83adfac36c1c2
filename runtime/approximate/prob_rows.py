"""The chances that a `prob` gives in drawn worlds, with no table."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.entries import LIST_TOLERANCE, ROUNDING
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.walk import shape
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.approximate.world_evaluation import Reader, Sample, inputs


class ProbRows:
    def __init__(self, prob: Prob, reader: Reader, rows: Rows) -> None:
        lowering = reader.lowering
        self.prob = prob
        self.rows = rows
        self.nodes = lowering.variables.locate(prob.child, rows)
        self.seen = lowering.known[self.nodes]
        self._range = prob.child.variable.range
        own = [each for each in inputs(prob.value) if shape(each, {}) == shape(prob.child, {})]
        self._read = reader.term(prob.value, rows, dict.fromkeys(map(id, own), self._range.values()[:, None, None]))
        reader.term(prob.child, rows)

    def chances(self, sample: Sample) -> Floats:
        """[value, world, row]."""
        table = self._read(sample)
        shape = (self._range.size, len(sample.values), len(self.nodes))
        table = np.broadcast_to(table, shape)
        if self._range.kind == "truth":
            table = np.stack([1 - table[0], table[-1]])
        if (table < -ROUNDING).any() or (np.abs(table.sum(0) - 1) > LIST_TOLERANCE).any():
            name = self.prob.child.variable.name
            raise ModelError.at(self.prob.span, f"the probabilities of {name} are not all from 0 to 1, with a sum of 1")
        return np.asarray(table.clip(min=0) / table.sum(0))

    def drawn(self, sample: Sample, lots: Floats) -> Ints:
        """[world, row]: the child's value, by inverting its distribution at uniform numbers."""
        if self._range.kind == "truth":
            chances = np.broadcast_to(self._read(sample), (2, *lots.shape))[-1]
            if chances.size and 0 <= chances.min() <= chances.max() <= 1:
                return np.asarray(lots >= 1 - chances, np.int64)
        return np.asarray((lots >= np.cumsum(self.chances(sample), axis=0)[:-1]).sum(0))

    def log_weight(self, sample: Sample) -> Floats:
        if not len(rows := np.flatnonzero(self.seen >= 0)):
            return np.zeros(1)
        return np.asarray(self.rows.counts[rows] @ np.log(self.chances(sample)[self.seen[rows], :, rows]))
