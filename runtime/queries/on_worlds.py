"""Any query, read off ground worlds that its caller draws."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import grounded, groundings, model_graph
from pdecm.runtime.approximate.simulation import Simulated
from pdecm.runtime.approximate.world_evaluation import Reader, Sample
from pdecm.runtime.exact.answers import Answer, Distributions, Estimate
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.queries.estimated_expressions import drawn_answer

_AT_ONCE = 2_000_000  # groundings times worlds


class WorldQuery:
    """A world has a value for each node of `graph`. Only the `wanted` ones are read."""

    def __init__(self, lowering: Lowering, query: Query) -> None:
        self._query = query
        self._split = lowering.split_for([query])
        terms = query_terms(self._split, query)
        self.rows = self._split.rows(query, *terms)
        self.lowering = grounded(self._split)
        self.graph = model_graph(self.lowering)
        reader = Reader(self.lowering)
        self._reads = [reader.term(term, self.rows) for term in terms]
        self.wanted = reader.nodes[self.lowering.known[reader.nodes] < 0]
        self.groundings = max(reader.groundings, 1)  # that are read in each world

    def read(self, worlds: Ints) -> Floats:
        """[term, row, world]"""
        columns = np.arange(len(self.lowering.known))
        parts = []
        for own in np.array_split(worlds, min(len(worlds) * self.groundings // _AT_ONCE + 1, len(worlds))):
            sample = Sample(own, columns, {})
            parts.append([np.broadcast_to(read(sample), (len(own), len(self.rows))).T for read in self._reads])
        return np.concatenate(parts, axis=-1)

    def answer(self, batches: Sequence[Floats], weights: Floats, estimate: Estimate) -> Answer:
        """From what was `read` in independent batches of worlds. Within one, worlds may be correlated."""
        if not len(self.rows):
            return Answer(self._query, self._split.grounder, self.rows, Distributions.of([], len(self._reads)))
        values = np.concatenate(batches, axis=-1)
        lengths = np.array([batch.shape[-1] for batch in batches])
        shares = np.repeat(weights / lengths, lengths)
        means = np.stack([batch.mean(axis=-1) for batch in batches], axis=-1)
        centre = values @ shares
        spread = np.sum((values - centre[..., None]) ** 2 @ shares)
        error = np.sum((means - centre[..., None]) ** 2 @ weights**2) / (1 - weights @ weights)
        effective = float(min(spread / error if error else np.inf, 1 / (shares @ shares)))
        run = Simulated(list(values), np.log(shares), replace(estimate, stderr=0.5 / effective**0.5), is_drawn=False)
        return replace(drawn_answer(self._query, self._split.grounder, self.rows, [run]), draws=effective)


def check_size(lowering: Lowering) -> float:
    """How many groundings it has. Raises LimitError if worlds of so many cannot be drawn quickly."""
    if (size := groundings(model_graph(lowering))) > limits.SAMPLED_GROUNDINGS:
        raise LimitError.at(
            None, f"it has {size:,.0f} groundings to draw, and the limit is {limits.SAMPLED_GROUNDINGS:,}"
        )
    return size


def settled_value(lowering: Lowering, query: Query) -> float | None:
    """Of a query with one term and no logvars; None unless all that it reads is known."""
    lowering = lowering.split_for([query])
    [term] = query_terms(lowering, query)
    reader = Reader(lowering)
    read = reader.term(term, rows := lowering.rows(query, term))
    if not len(rows) or (lowering.known[reader.nodes] < 0).any():
        return None
    return float(np.ravel(read(Sample(np.zeros((1, 0), np.int64), NO_INTS, {})))[0])
