"""Whether a survey learns its params under each draw apart, or has them as one shared cause.

A shared cause lets a survey be solved exactly, and values a visit for what it teaches. But it multiplies all the work
of inference by the number of draws, and needs the exact Z of each.
"""

import numpy as np

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.approximate.graphs import model_graph
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.learning.fields.method_names import LEARNING_BELIEF
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import Refusal

_WIDEST_TOTAL = 32  # values of an aggregate that messages pass through


def obstacle_to_learning(lowering: Lowering, budget: Budget) -> Diagnostic | None:
    """`lowering` has only what bears on the task, at one draw."""
    if budget.options.exact or "exact" in budget.options.policies:
        return Diagnostic("an exact policy is asked for", None, "leave out --exact or --policy exact")
    if is_forced(LEARNING_BELIEF, budget):
        return None
    if (numbers := _numbers(lowering)) > limits.FIELD_PARAMS:
        largest = max(lowering.model.parameters, key=lambda each: each.values.size)
        message = f"its {numbers:,} uncertain numbers are past the limit of {limits.FIELD_PARAMS} on learning them"
        return Diagnostic(message, largest.span, "give fewer params priors, or make what varies a PRV")
    graph = model_graph(lowering)
    if graph.gathers or any(len(link.merge.values) > _WIDEST_TOTAL for link in graph.links):
        hint = "let its `prob`s and parfactors read only a few PRVs each, or pin the params with -D"
        return Diagnostic("an aggregate has too many values to pass messages through", None, hint)
    return None


def _numbers(lowering: Lowering) -> int:
    return sum(each.values.size for each in lowering.model.parameters)


def is_large(lowering: Lowering) -> bool:
    """Whether a shared cause would be slow."""
    graph = model_graph(lowering)
    # One number needs only a few values of a Gauss rule, and alike sites are counted.
    if _numbers(lowering) > 1 and graph.is_ground and np.sum(lowering.known < 0) > limits.SHARED_FIELD_PRVS + 1:
        return True
    if sum(len(factor.nodes) for factor in graph.factors) > limits.SHARED_FIELD_CELLS / 2:
        return True
    plan = attempt(lambda: Elimination(graph, work=limits.SHARED_FIELD_CELLS))
    return isinstance(plan, Refusal) or plan.cells > limits.SHARED_FIELD_CELLS
