"""Sites are seen before any action is taken, so no plan may change their distribution."""

import numpy as np

from pdecm.common.arrays import Ints, distinct
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.structure.graph_structure import Structure
from pdecm.runtime.surveys.exact import ONCE, log_joint
from pdecm.runtime.surveys.value_of_information.linear_utility import keeps_weights

_CELLS = 1 << 22  # plans times outcomes, that are compared one by one
_ROUNDING = 1e-12


def check_passive(lowering: Lowering, task: Sampling) -> None:
    """By the graph alone if that shows it, and otherwise by the numbers."""
    lowering = lowering.split_for(task.sites)
    named = [lowering.named(part) for part in task.sites]
    graph = lowering.graph()
    nodes = distinct(np.concatenate(named))
    nodes = nodes[lowering.known[nodes] < 0]
    suspects = nodes[Structure(graph).possibly_affected[nodes]]
    if not len(suspects) or keeps_weights(graph, nodes, task.span):
        return
    moves = _moves(lowering, nodes)
    if moves is False:
        return
    variable = lowering.variables.variable_of(int(suspects[0]))
    span = next(sites.span for sites in task.sites if sites.target.variable is variable)
    message = (
        f"the plan {'changes' if moves else 'bears on'} the chances of {variable.name}, which is seen before any action"
    )
    hint = "sample what is so beforehand, `fix` the action, or let a later action see the result with `given`"
    raise ModelError.at(span, message, hint)


def _moves(lowering: Lowering, sites: Ints) -> bool | None:
    """Whether two plans give the sites different joint distributions. None if they are too many to compare."""
    table = lowering.variables.nodes
    actions = np.flatnonzero(lowering.open_actions)
    nodes = np.append(actions, sites)
    if np.any(plated := table.plates[nodes] >= 0):
        plates = table.plates[nodes][plated]
        if table.group_sizes[plates].max() > np.log2(_CELLS):
            return None
        finer = lowering.regrouped(lowering.groups.shatter(plates))
        parents = Assignment(lowering.variables, np.arange(len(lowering.known))).on(finer.variables)
        return _moves(finer, np.flatnonzero(np.isin(parents, sites)))
    if np.log2(table.sizes[nodes]).sum() > np.log2(_CELLS):
        return None
    if isinstance(found := attempt(lambda: log_joint(lowering, nodes, ONCE)), Refusal):
        return None
    logs = found[0].reshape(int(table.sizes[actions].prod()), -1)
    logs = logs[logs.max(axis=1) > -np.inf]
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    chances = weights / weights.sum(axis=1, keepdims=True)
    return bool(np.any(np.abs(chances - chances[:1]) > _ROUNDING))
