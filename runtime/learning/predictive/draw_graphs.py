"""The ground graph under each draw of the params, cut from one graph that has the draws as a shared cause."""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.compiler.interface import Lowering, with_draws
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.compiler.ir.model import Query
from pdecm.runtime.approximate.graphs import model_graph
from pdecm.runtime.learning.posteriors.posterior import Draws


def under_draws(lowering: Lowering, query: Query, draws: Draws) -> tuple[Lowering, Query]:
    model = with_draws(replace(lowering.model, tasks=(query,)), draws.values, draws.weights)
    [task] = model.tasks
    assert isinstance(task, Query)
    return lowering.with_model(model), task


def draw_node(lowering: Lowering) -> int:
    assert lowering.model.draw is not None
    return lowering.variables.families[lowering.model.draw].first


class DrawnFactors:
    """Factors without the axis of the draws. Those that had one have their `tables` [draw, row, value...]."""

    def __init__(self, factors: Iterable[Factor], node: int) -> None:
        self.factors: list[Factor] = []
        self.tables: dict[Factor, Floats] = {}
        for factor in factors:
            axes = (factor.nodes == node) @ np.arange(1, factor.nodes.shape[1] + 1) - 1
            for axis in distinct(axes).tolist():
                own = factor.take(axes == axis)
                if axis >= 0:
                    tables = np.moveaxis(own.table, 1 + axis, 0)
                    nodes, ranks = (np.delete(each, axis, axis=1) for each in (own.nodes, own.ranks))
                    own = Factor(own.kind, tables[0], nodes, ranks, own.span)
                    self.tables[own] = tables
                self.factors.append(own)


class DrawnGraphs:
    """Of a ground lowering. What weighs the draws alone is left out, since their own weights have taken that in."""

    def __init__(self, lowering: Lowering) -> None:
        graph = model_graph(lowering)
        self.node = node = draw_node(lowering)
        self.count = int(graph.nodes.sizes[node])
        self.weights = DrawnFactors((each for each in graph.factors if (each.nodes != node).any()), node)
        self.shape = replace(graph, factors=tuple(self.weights.factors))

    def at(self, draw: int) -> Graph:
        tables = self.weights.tables
        own = (replace(each, table=tables[each][draw]) if each in tables else each for each in self.shape.factors)
        return replace(self.shape, factors=tuple(own))


def resampled(weights: Floats, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """At most so many draws, and their weights: every heavy one, and a systematic sample of the light ones.

    Fearnhead and Clifford (2003), "On-line inference for hidden Markov models via particle filters".
    """
    kept = np.flatnonzero(weights > 0)
    if len(kept) > most:
        heaviest = np.sort(weights)[::-1]
        steps = np.cumsum(heaviest[::-1])[::-1][:most] / np.arange(most, 0, -1)
        step = steps[np.argmax(heaviest[:most] <= steps)]
        reached = np.floor(np.cumsum(np.minimum(weights / step, 1)) + rng.random())
        kept = np.flatnonzero(np.diff(reached, prepend=0) > 0)
        weights = np.maximum(weights, step)
    return kept, weights[kept] / weights[kept].sum()


def fewer(draws: Draws, most: int, rng: np.random.Generator) -> Draws:
    kept, weights = resampled(draws.weights, most, rng)
    return Draws({name: each[kept] for name, each in draws.values.items()}, weights)
