"""A model's hidden nodes as one ground graph, whose tables are functions of the params."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.compiler.interface import Lowering, without_slots_in_totals
from pdecm.runtime.approximate.ground.bethe import Lanes
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.learning.fields.varying_graph import VaryingGraph
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.tables import Tables
from pdecm.runtime.learning.likelihood.weights import Weights

MOST_UNSETTLED = 0.1  # the weight of the draws whose messages never came to rest
_LANE_BYTES = 8 * 3  # for each row: one number in each of the starts that are held at once


class VaryingField:
    """The lowering's graph is ground. Only the `wanted` nodes may be observed, or asked for."""

    def __init__(self, lowering: Lowering, wanted: Ints) -> None:
        self._wanted = wanted
        self._width = int(lowering.variables.nodes.sizes[wanted].max(initial=1))
        self.layout = Layout(lowering.model.parameters)
        model = without_slots_in_totals(lowering.model)
        is_same = (model.probs, model.parfactors) == (lowering.model.probs, lowering.model.parfactors)
        graph, varying = Weights(lowering if is_same else lowering.with_model(model), model, self.layout).graph(wanted)
        self._tables = Tables(varying, self.layout.size)
        cells = {each.factor: own for each, own in zip(varying, self._tables.cells, strict=True)}
        self._graph = VaryingGraph(graph, cells, wanted)
        wiring = self._graph.wiring
        lowering.grounder.require_memory(_LANE_BYTES * LANES * wiring.rows, lowering.model.parameters[0].span)
        self.read = {name for name, places in self.layout.places.items() if self._tables.reads[places].any()}
        self.work = wiring.work + self._tables.work  # of one sweep under one draw

    def chances(self, points: Floats, weights: Floats) -> tuple[Floats, bool]:
        """[point, wanted node, value], and whether the messages settled under nearly all of the points' weight."""
        runs = [(lanes.marginals(self._wanted, self._width), lanes.restless) for lanes in self.lanes(points)]
        unsettled = weights @ np.concatenate([restless for _, restless in runs])
        return np.concatenate([chances for chances, _ in runs]), bool(unsettled <= MOST_UNSETTLED)

    def lanes(self, points: Floats, nodes: Ints = NO_INTS, values: Ints = NO_INTS) -> Iterator[Lanes]:
        """For a few of the points at a time."""

        def logs_of(draws: slice) -> Floats:
            with np.errstate(all="ignore"):
                return self._tables.with_pullback(points[draws])[0]

        return self._graph.lanes(len(points), logs_of, nodes, values)
