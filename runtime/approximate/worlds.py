"""Monte Carlo: whole worlds, individual by individual, as many as the limits and the time allow."""

from collections.abc import Iterator

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.graphs import GROUNDING_BYTES, GROUNDING_WORK, groundings
from pdecm.runtime.approximate.ground.factor_kinds import contradiction
from pdecm.runtime.approximate.pacing import paced, stage
from pdecm.runtime.approximate.world_sources import EDGE_WORK, SOLVERS, DrawRequest
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Refusal
from pdecm.runtime.structure.graph_structure import Structure

FEWEST_DRAWS = 100
MOST_DRAWS = 40_000
DRAW_WORK = 8  # the planner's cells, for one grounding in one draw

_CHUNK = 4_000_000  # values held at a time
_VALUE_BYTES = 48  # with the arrays that draw and read it
_VALUES_A_NODE = 8  # that cost about as much to weigh as a node costs to draw


def drawing_cost(size: float, most: float) -> Cost | Refusal:
    """Of grounding a model of this size, and drawing its worlds."""
    if size > most:
        return Refusal(Diagnostic(f"it has {size:,.0f} groundings to draw, and the limit is {most:,}"))
    draws = max(paced(min(limits.DRAWING_WORK, MOST_DRAWS * size), DRAW_WORK), FEWEST_DRAWS * size)
    return Cost(GROUNDING_WORK * size + DRAW_WORK * draws, GROUNDING_BYTES * size + _VALUE_BYTES * min(_CHUNK, draws))


class Worlds:
    """Draws of a ground graph, in which the wanted nodes have their joint distribution."""

    def __init__(
        self,
        lowering: Lowering,
        graph: Graph,
        wanted: Ints,
        rng: np.random.Generator,
        eliminate: bool = True,
        is_last_resort: bool = True,
    ) -> None:
        """Without `eliminate`, for what elimination has just declined, backward sampling is not tried."""
        graph = Structure.of_weights(graph).pruned(wanted)
        self._rng = rng
        self._nodes = len(graph.nodes.sizes)
        self._size = groundings(graph)
        values = graph.nodes.sizes.sum(dtype=float)
        if values > limits.STEP_CELLS:
            raise LimitError.at(None, f"each draw would weigh {values:,.0f} values", "use coarser ranges")
        self._values = values / _VALUES_A_NODE
        if contradiction(graph):
            raise impossible_evidence(lowering)
        budget = budget_in_force()
        budget.report("Preparing to draw worlds")
        drawing = DrawRequest(
            graph, wanted, rng, limits.DRAWING_WORK, paced(limits.MIXING_WORK, EDGE_WORK), is_last_resort
        )
        allowance = budget.renewed(max(budget.seconds_left, stage(budget).seconds))
        solved = first_answer(SOLVERS if eliminate else SOLVERS[1:], drawing, allowance)
        self._source = solved.answer
        self.method = solved.method
        self.converged = self._source.mixed
        if self._source.is_impossible:
            raise impossible_evidence(lowering)

    def affordable(self, reading: float = 0) -> int:
        """How many draws to make, if so many groundings are read in each."""
        cost = max(self._size * self._source.gap, self._values, reading, 1)
        return int(np.clip(round(limits.DRAWING_WORK / cost, -2), FEWEST_DRAWS, MOST_DRAWS))

    def chunks(self, count: int, reading: float = 0, fewest: int = FEWEST_DRAWS) -> Iterator[Ints]:
        """[world, node]. Once there are the `fewest`, they end when the time is up."""
        step = max(4, int(_CHUNK / max(self._nodes, self._values, reading, 1)))
        budget = stage(budget_in_force())
        for done in range(0, count, step):
            budget.check()
            if budget.expired and not budget.interrupted and done >= fewest:
                return
            budget.report("Drawing worlds", done / count)
            yield self._source.draw(self._rng, min(step, count - done))

    def estimate(self, count: int, stderr: float) -> Estimate:
        gap = self._source.gap
        if self._source.correlation is None:
            report = f"{count:,} independent draws"
        elif self.converged:
            report = f"{count:,} draws, {gap} sweeps apart, from chains that started far apart and came to agree"
        else:
            report = (
                f"chains that started far apart did not mix, so there may be several modes; "
                f"{count:,} draws, {gap} sweeps apart, with a correlation of up to {self._source.correlation:.2g}"
            )
        return Estimate(self.method, self.converged, report, stderr)
