"""Monte Carlo: whole worlds, individual by individual, as many as the limits and the time allow."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Ints
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.graphs import GROUNDING_BYTES, GROUNDING_WORK, Core, groundings, renumbered
from pdecm.runtime.approximate.ground.factor_kinds import contradiction
from pdecm.runtime.approximate.ground.forward_sampling import ForwardSampler
from pdecm.runtime.approximate.pacing import paced, stage
from pdecm.runtime.approximate.world_sources import BACKWARD, EDGE_WORK, FORWARD, GIBBS, DrawRequest, mixing_report
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.budget import budget_in_force
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Refusal

if TYPE_CHECKING:
    from pdecm.runtime.approximate.ground.windows import Window

PRECISE = 0.004  # a standard error at which chains stop
FEWEST_DRAWS = 100
MOST_DRAWS = 40_000
DRAW_WORK = 8  # the planner's cells, for one grounding in one draw

_CHAIN_SHARE = 8  # times the work of drawing, since chains stop once they are precise
_USUAL_WINDOW = 5_000  # groundings
_CHUNK = 4_000_000  # values held at a time
_HELD = 100_000_000  # bytes, of the worlds that are drawn forwards together
_FEWEST_ABREAST = 25  # of those; with fewer, finding each node costs more than drawing it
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
    each = (min(weighed, _USUAL_WINDOW) if core.may_have_window else weighed) + following / _FORWARD_GAIN
    draws = max(paced(min(limits.DRAWING_WORK, MOST_DRAWS * each), DRAW_WORK), FEWEST_DRAWS * each)
    memory = GROUNDING_BYTES * size + _VALUE_BYTES * min(_CHUNK, draws) + min(_HELD, MOST_DRAWS * following)
    return Cost(GROUNDING_WORK * size + DRAW_WORK * draws, memory)


class Worlds:
    """Draws of the wanted nodes of a ground graph: first its core, by a source that suits, and then what follows."""

    def __init__(self, lowering: Lowering, core: Core, rng: np.random.Generator, is_last_resort: bool = True) -> None:
        check_core(lowering, core)
        budget = budget_in_force()
        budget.report("Preparing to draw worlds")
        self._window = _window(core, rng)
        core = Core(self._window.graph, self._window.wanted) if self._window else core
        self._rng = rng
        numbers = np.cumsum(core.needed) - 1
        self._wanted = numbers[core.wanted]
        self._core = numbers[core.nodes]
        self._sizes = core.graph.nodes.sizes[core.needed]
        self._weighed = groundings(core.graph)
        self._following = groundings(core.descendants)
        self._values = core.alone.nodes.sizes.sum(dtype=float) / _VALUES_A_NODE
        read = np.cumsum(core.nodes)[core.read] - 1
        mixing_work = paced(limits.MIXING_WORK, EDGE_WORK)
        drawing = DrawRequest(core.alone, read, rng, limits.DRAWING_WORK, mixing_work, is_last_resort)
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
        held = max(_HELD / kind.itemsize / max(len(self._sizes), 1), _FEWEST_ABREAST)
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
        source = self._source
        if source.correlation is None:
            report = f"{count:,} independent draws"
        else:
            report = f"{count:,} draws, {source.gap} sweeps apart, from {mixing_report(source.mixed, source.is_stuck)}"
        if window := self._window:
            from pdecm.runtime.approximate.ground.averages import errors_of

            report += f", on the {window.size:,} nearest variables"
            stderr = math.hypot(stderr, errors_of(window.found).max())
        return Estimate(self.method, source.mixed, report, stderr)


def chain_work() -> float:
    """The edges that chains may visit for the averages of one estimate."""
    return paced(_CHAIN_SHARE * limits.DRAWING_WORK, EDGE_WORK)


def check_core(lowering: Lowering, core: Core) -> None:
    """Raises an error if it is seen to have no world, or is too large to draw."""
    if (values := core.alone.nodes.sizes.sum(dtype=float)) > limits.STEP_CELLS:
        raise LimitError.at(None, f"each draw would weigh {values:,.0f} values", "use coarser ranges")
    if contradiction(core.alone):
        raise impossible_evidence(lowering)


def _window(core: Core, rng: np.random.Generator) -> Window | None:
    if not core.may_have_window:
        return None
    from pdecm.runtime.approximate.ground.windows import window_around  # which loads numba

    return window_around(core, PRECISE, rng, chain_work())
