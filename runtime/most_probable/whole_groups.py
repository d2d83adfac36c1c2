"""The search on groups: it looks among the worlds in which each group takes one value."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, split_rows
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import DERIVED, Factor, Graph
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.approximate.annealing import annealed, annealing_cost
from pdecm.runtime.approximate.graphs import groundings, halved, model_graph
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.most_probable.weights import collapsed, levelled, log_weight
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Guarantee, Prepared, Solver, in_one_step


def on_groups(lowering: Lowering, budget: Budget) -> Iterator[tuple[Lowering, Ints, float, str]]:
    """On the model's groups, and then on their halves: values, their ln weight less the ceiling, and a report."""
    for coarse in dict.fromkeys([lowering, halved(lowering)]):
        graph = collapsed(levelled(model_graph(coarse))[0])
        solved = first_answer(_ON_GROUPS, (graph, lowering.model.variables[0].span), budget.aside())
        which = "the most probable world" if solved.method == _ON_GROUPS[0].name else "a probable world"
        report = f"{which} of those in which whole groups take one value"
        yield coarse, solved.answer, log_weight(graph, solved.answer), report


def _by_elimination(problem: tuple[Graph, Span], budget: Budget) -> Prepared[Ints]:
    graph, span = problem
    sizes = graph.nodes.sizes
    declared = np.flatnonzero(graph.nodes.kinds != DERIVED)
    alike = [declared[rows, None] for rows in split_rows([sizes[declared]], len(declared))]
    probes = [
        Factor("probe", np.zeros((1, sizes[n[0, 0]])), n, np.zeros((len(n), 1, 0), np.int64), span) for n in alike
    ]
    probed = replace(graph, factors=(*graph.factors, *probes))
    plan = Elimination(probed, maximise=graph.nodes.kinds != DERIVED, work=limits.DRAWING_WORK)

    def best(budget: Budget) -> Ints:
        outcome = plan.run()
        values = np.zeros(len(sizes), np.int64)
        for probe in probes:
            values[probe.nodes[:, 0]] = outcome.posterior(probe).argmax(1)
        return values

    return in_one_step(plan.cost, Guarantee.EXACT, best)


def _by_annealing(problem: tuple[Graph, Span], budget: Budget) -> Prepared[Ints]:
    return in_one_step(annealing_cost(groundings(problem[0])), Guarantee.HEURISTIC, partial(annealed, problem[0]))


_ON_GROUPS = (Solver("variable elimination", _by_elimination), Solver("simulated annealing", _by_annealing))
