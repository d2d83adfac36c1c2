"""Whether a survey learns its params under each draw apart, or has them as one shared cause.

A shared cause lets a survey be solved exactly, and values a visit for what it teaches. But it multiplies all the work
of inference by the number of draws, and needs the exact Z of each.
"""

import numpy as np

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.approximate.graphs import model_graph
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import Refusal

BELIEF = "learning belief"
_WIDEST_TOTAL = 32  # values of an aggregate that messages pass through


def learns_apart(lowering: Lowering, task: Sampling, budget: Budget) -> bool:
    """`lowering` has only what bears on the task, at one draw."""
    if task.criterion == "meu" or budget.options.exact or "exact" in budget.options.policies:
        return False
    if is_forced(BELIEF, budget):
        return True
    if (numbers := sum(each.values.size for each in lowering.model.parameters)) > limits.FIELD_PARAMS:
        return False
    graph = model_graph(lowering)
    if graph.gathers or any(len(link.merge.values) > _WIDEST_TOTAL for link in graph.links):
        return False
    # One number needs only a few values of a Gauss rule, and alike sites are counted.
    if numbers > 1 and graph.is_ground and np.sum(lowering.known < 0) > limits.SHARED_FIELD_PRVS + 1:
        return True
    if sum(len(factor.nodes) for factor in graph.factors) > limits.SHARED_FIELD_CELLS / 2:
        return True
    plan = attempt(lambda: Elimination(graph, work=limits.SHARED_FIELD_CELLS))
    return isinstance(plan, Refusal) or plan.cells > limits.SHARED_FIELD_CELLS
