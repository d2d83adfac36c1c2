"""Belief propagation on one ground graph, under many draws of its tables."""

from collections.abc import Callable, Iterator

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.runtime.approximate.ground.bethe import Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.ground.bethe_kernels import LANES


class VaryingGraph:
    """`cells` has the place, in one draw's vector of ln weights, of each cell of each factor that varies."""

    def __init__(self, graph: Graph, cells: dict[Factor, Ints], wanted: Ints) -> None:
        self.wiring = Wiring(graph, cells, wanted)

    def lanes(
        self, count: int, logs_of: Callable[[slice], Floats], nodes: Ints = NO_INTS, values: Ints = NO_INTS
    ) -> Iterator[Lanes]:
        """For a few of so many draws at a time, whose ln weights [draw, place] are asked for only then."""
        for first in range(0, count, LANES):
            yield Lanes(self.wiring, logs_of(slice(first, min(first + LANES, count))), nodes, values)
