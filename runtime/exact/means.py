"""The mean of a sum is the sum of its pieces' means, however they depend on each other."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Probe
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.runtime.exact.answers import Answer, Distributions
from pdecm.runtime.exact.evidence import possible
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.planner.shattering import lifted


class Means:
    """Of a query's one number, in each of its groundings. They take one pass."""

    def __init__(self, lowering: Lowering, query: Query) -> None:
        self._query = query
        self._asked = lowering.split_for([query])
        (self._term,) = query_terms(lowering, query)
        self._rows = self._asked.rows(query, self._term)
        self.lowering, (self.plan, self._probes) = lifted(self._asked, self._planned)

    def values(self) -> Floats:
        outcome = possible(self.plan.run(), self.lowering)
        means = np.zeros(len(self._rows))
        for probe, counts, origin in self._probes:
            values = probe.values[0] * (outcome.posterior(probe.factor) if probe.factor.nodes.size else 1)
            means += np.bincount(origin, counts * values.reshape(len(values), -1).sum(1), len(means))
        return means

    def answer(self) -> Answer:
        return Answer(self._query, self._asked.grounder, self._rows, Distributions.sure([self.values()]))

    def _planned(self, lowering: Lowering) -> tuple[Elimination, list[tuple[Probe, Floats, Ints]]]:
        probes = []
        asked = Rows(self._rows.positions, np.ones(len(self._rows)))
        for piece in pieces(self._term):
            spread, origin = lowering.spread(piece, asked)
            own = lowering.probes([piece.term], spread, self._query.span)
            probes += [(probe, spread.counts[probe.rows], origin[probe.rows]) for probe in own]
        return Elimination(lowering.graph(probe.factor for probe, _, _ in probes)), probes
