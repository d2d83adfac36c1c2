"""Single PRVs, and totals of them, by belief propagation under each draw of the params."""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.common.sample_statistics import deviations, effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import grounded
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.exact.marginals import Asked
from pdecm.runtime.learning.fields.varying_graph import VaryingGraph
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.predictive.draw_graphs import DrawnGraphs, resampled, under_draws
from pdecm.runtime.learning.predictive.totals import Total

_TILTED_DRAWS = 6  # under which a total's variance is measured
_MOST_UNSETTLED = 0.3  # of the runs, each of which has many draws. One draw near a tipping point settles slowly.


def marginals_by_propagation(lowering: Lowering, query: Query, draws: Draws) -> Answer:
    lowering, query = under_draws(lowering, query, draws)
    asked = Asked.of(lowering, query)
    if not len(nodes := distinct(asked.nodes[lowering.known[asked.nodes] < 0])):
        return asked.answer(None, None)
    ground = grounded(lowering)
    wanted = np.zeros(len(nodes), np.int64)
    for variable, own, positions in lowering.variables.among(nodes):
        wanted[own] = ground.variables.find(variable, positions, len(own))
    chances = np.concatenate(list(_chances(DrawnGraphs(ground), wanted, asked.atom.variable.range.size)))
    error = deviations(chances.reshape(len(chances), -1), draws.weights).max() / effective_count(draws.weights) ** 0.5
    answer = asked.answer(nodes, np.tensordot(draws.weights, chances, 1))
    return replace(answer, estimate=Estimate("", True, "the chances of each PRV", float(error)))


def total_by_propagation(lowering: Lowering, query: Query, draws: Draws, rng: np.random.Generator) -> Answer:
    total = Total(*under_draws(lowering, query, draws))
    graphs = DrawnGraphs(total.ground)
    tilted, weights = resampled(draws.weights, _TILTED_DRAWS, rng)
    inflation = total.inflation(((draw, graphs.at(draw)) for draw in tilted.tolist()), weights)
    return total.answer(_chances(graphs, total.nodes, total.width), draws.weights, inflation, rng)


def _chances(graphs: DrawnGraphs, wanted: Ints, width: int) -> Iterator[Floats]:
    """[draw, wanted node, value], for a few draws at a time."""
    cells = {}
    end = 0
    for factor in graphs.weights.tables:
        cells[factor] = np.arange(end, end := end + factor.table.size).reshape(factor.table.shape)

    def logs_of(draws: slice) -> Floats:
        count = draws.stop - draws.start
        tables = (each[draws].reshape(count, -1) for each in graphs.weights.tables.values())
        return np.hstack([np.zeros((count, 0)), *tables])

    unsettled = 0
    for run in VaryingGraph(graphs.shape, cells, wanted).lanes(graphs.count, logs_of):
        unsettled += not run.settled
        if unsettled > _MOST_UNSETTLED * graphs.count / LANES:
            raise LimitError.at(None, "its messages did not settle")
        yield run.marginals(wanted, width)
