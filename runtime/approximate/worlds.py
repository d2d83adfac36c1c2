"""Monte Carlo: whole worlds, individual by individual, as many as the limits and the time allow."""

from collections.abc import Iterator

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.graphs import GROUNDING_BYTES, GROUNDING_WORK, Core, groundings, renumbered
from pdecm.runtime.approximate.ground.factor_kinds import contradiction
from pdecm.runtime.approximate.ground.forward_sampling import ForwardSampler
from pdecm.runtime.approximate.pacing import paced, stage
from pdecm.runtime.approximate.world_sources import BACKWARD, EDGE_WORK, FORWARD, GIBBS, DrawRequest
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Refusal

FEWEST_DRAWS = 100
MOST_DRAWS = 40_000
DRAW_WORK = 8  # the planner's cells, for one grounding in one draw

_CHUNK = 4_000_000  # values held at a time
_HELD = 100_000_000  # bytes, of the worlds that are drawn forwards together
_FORWARD_GAIN = 16  # groundings that are drawn forwards, for the cost of one in the core
_VALUE_BYTES = 48  # with the arrays that draw and read it
_VALUES_A_NODE = 8  # that cost about as much to weigh as a node costs to draw


def drawing_cost(core: Core, most: float, most_in_core: float) -> Cost | Refusal:
    """Of grounding a model and drawing its worlds, if it has no more groundings than these."""
    weighed = groundings(core.graph)
    following = groundings(core.descendants)
    for size, limit in ((weighed, most_in_core), (weighed + following, most)):
        if size > limit:
            return Refusal(Diagnostic(f"it has {size:,.0f} groundings to draw, and the limit is {limit:,.0f}"))
    size = weighed + following
    each = weighed + following / _FORWARD_GAIN
    draws = max(paced(min(limits.DRAWING_WORK, MOST_DRAWS * each), DRAW_WORK), FEWEST_DRAWS * each)
    memory = GROUNDING_BYTES * size + _VALUE_BYTES * min(_CHUNK, draws) + min(_HELD, MOST_DRAWS * following)
    return Cost(GROUNDING_WORK * size + DRAW_WORK * draws, memory)


class Worlds:
    """Draws of the wanted nodes of a ground graph: first its core, by a source that suits, and then what follows."""

    def __init__(
        self, lowering: Lowering, graph: Graph, wanted: Ints, rng: np.random.Generator, is_last_resort: bool = True
    ) -> None:
        core = Core(graph, wanted)
        self._rng = rng
        numbers = np.cumsum(core.needed) - 1
        self._wanted = numbers[wanted]
        self._core = numbers[core.nodes]
        self._sizes = graph.nodes.sizes[core.needed]
        self._weighed = groundings(core.graph)
        self._following = groundings(core.descendants)
        self._values = values_to_weigh(core) / _VALUES_A_NODE
        if contradiction(core.alone):
            raise impossible_evidence(lowering)
        budget = budget_in_force()
        budget.report("Preparing to draw worlds")
        drawing = DrawRequest(
            core.alone, core.wanted, rng, limits.DRAWING_WORK, paced(limits.MIXING_WORK, EDGE_WORK), is_last_resort
        )
        allowance = budget.renewed(max(budget.seconds_left, stage(budget).seconds))
        solved = first_answer((FORWARD, BACKWARD, GIBBS), drawing, allowance)
        self._source = solved.answer
        self.method = solved.method
        self.converged = self._source.mixed
        if self._source.is_impossible:
            raise impossible_evidence(lowering)
        self._descendants = ForwardSampler(renumbered(core.descendants, core.needed))

    def affordable(self, reading: float = 0) -> int:
        """How many draws to make, if so many groundings are read in each."""
        drawing = self._weighed * self._source.gap + self._following / _FORWARD_GAIN
        cost = max(drawing, self._values, reading, 1)
        return int(np.clip(round(limits.DRAWING_WORK / cost, -2), FEWEST_DRAWS, MOST_DRAWS))

    def chunks(self, count: int, reading: float = 0, fewest: int = FEWEST_DRAWS) -> Iterator[Ints]:
        """[world, wanted node]. Once there are the `fewest`, they end when the time is up."""
        kind = np.min_scalar_type(self._sizes.max(initial=1))
        held = _HELD / kind.itemsize / max(len(self._sizes), 1)
        step = max(4, int(min(_CHUNK / max(len(self._core), self._values, 1), held)))
        read = max(1, int(_CHUNK / max(len(self._wanted), reading, 1)))
        budget = stage(budget_in_force())
        for done in range(0, count, step):
            budget.check()
            if budget.expired and not budget.interrupted and done >= fewest:
                return
            budget.report("Drawing worlds", done / count)
            values = np.zeros((len(self._sizes), min(step, count - done)), kind)
            values[self._core] = self._source.draw(self._rng, values.shape[1]).T
            self._descendants.fill(values, self._rng)
            worlds = values[self._wanted].T
            for first in range(0, len(worlds), read):
                yield np.ascontiguousarray(worlds[first : first + read], np.int64)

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


def values_to_weigh(core: Core) -> float:
    """In each draw of it. Raises LimitError if they are too many."""
    values = float(core.alone.nodes.sizes.sum(dtype=float))
    if values > limits.STEP_CELLS:
        raise LimitError.at(None, f"each draw would weigh {values:,.0f} values", "use coarser ranges")
    return values
