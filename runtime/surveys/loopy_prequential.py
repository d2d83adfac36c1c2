"""The chances of a route's visits on a large field, by belief propagation that takes in one visit after another."""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, run_starts
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.ground.belief_propagation import propagate
from pdecm.runtime.approximate.ground.propagation_graph import build_network

_TOLERANCE = 3e-3  # of messages after a visit
_SWEEPS = 30
_LEAN = 3.0
_FORGETTING = 12  # sweeps, within which opposite starts must meet
_SAME = 0.005  # the difference in a chance at which they have met


class LoopyForecaster:
    """The visits are at `nodes`. `starts` has for each how many were made before its round began."""

    def __init__(self, graph: Graph, nodes: Ints, starts: Ints) -> None:
        self._graph = graph
        self._nodes = nodes
        self._rounds = np.split(np.arange(len(nodes)), run_starts(starts)[1:])
        self._width = int(graph.nodes.sizes[nodes].max())
        self._unvisited = propagate(build_network(graph, nodes), tolerance=_TOLERANCE / 10, sweeps=_SWEEPS)

    def forecasts(self, outcomes: Ints) -> tuple[Floats, Floats]:
        """By round and by visit, each [world, visit, outcome], from the outcomes [world, visit]."""
        run = self._unvisited.take(np.zeros(len(outcomes), np.int64))
        by_round, by_visit = np.zeros((2, *outcomes.shape, self._width))
        nodes = np.broadcast_to(self._nodes, outcomes.shape)
        for visits in self._rounds:
            by_round[:, visits] = run.marginals(nodes[:1, visits], self._width)
            for visit in visits[:, None]:
                by_visit[:, visit] = run.marginals(nodes[:1, visit], self._width)
                run.observe(nodes[:, visit], outcomes[:, visit], _TOLERANCE, _SWEEPS)
        return by_round, by_visit

    def is_near_tipping(self) -> bool:
        """Whether messages are slow to forget where they began. On such a field they can be far off."""
        runs = (propagate(self._unvisited.net, None, _SAME / 100, lean, _FORGETTING) for lean in (-_LEAN, _LEAN))
        low, high = (run.marginals(self._nodes[None], self._width) for run in runs)
        return bool(np.abs(high - low).max() > _SAME)

    def worlds(self, rng: np.random.Generator, count: int) -> Ints:
        """The outcomes [world, visit] in some of the model's own worlds."""
        from pdecm.runtime.approximate.ground.mcmc import Chains

        return Chains(self._graph, rng, self._nodes, limits.MAP_WORK).draw(rng, count)[:, self._nodes]
