"""Scores to start from, where individuals meet only in limits and in a shared cause that no one sees.

Were that cause known, the index policy would serve. So it is found for a mild, a middling and a harsh draw of the
cause, and their scores are averaged.
"""

from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints, joined, reachable
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.runtime.limid.queues.bandit.solver import prepare_index_policy
from pdecm.runtime.limid.queues.episodes import Episodes, Lots
from pdecm.runtime.limid.queues.goals import Goals
from pdecm.runtime.limid.queues.lines import Orders
from pdecm.runtime.limid.queues.process import Process
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import best_answer
from pdecm.runtime.planner.solver import Refusal, Solver

_LEVELS = (0.5, 0.2, 0.8)  # of the utility of doing nothing


def certainty_equivalents(
    written: Lowering, episodes: Episodes, goals: Goals, idle: Orders, lots: Lots, budget: Budget
) -> list[Orders]:
    """The middling draw's scores, and the average. There are none if the model is not of that kind."""
    process = episodes.process
    queues = process.queues
    if idle.tables or not len(causes := _hidden_causes(process)):
        return []
    sample = episodes.run(process.briefing(idle), lots)[0]
    plain = (each for each in goals.addends if not each.is_measured)
    utilities: Floats = sum((each.amounts(sample).sum(axis=1) for each in plain), np.zeros(len(sample.values)))
    found: list[Orders] = []
    for world in np.argsort(utilities)[(np.array(_LEVELS) * len(utilities)).astype(np.int64)]:
        values = np.full(len(process.columns), -1)
        values[causes] = sample.values[world, sample.columns[causes]]
        own = Assignment(process.lowering.variables, values).on(written.variables)
        known = written.under(Assignment(written.variables, own))
        solvers = [Solver("Lagrangian index policy", prepare_index_policy)]
        solved = attempt(partial(best_answer, solvers, known, budget.aside().child(0.5), np.inf))
        if solved is None or isinstance(solved, Refusal):
            break
        found.append(queues.orders(solved.answer))
        if budget.expired:
            break
    if len(found) < 2:
        return found
    sums = {action: np.sum([np.nan_to_num(each.scores[action]) for each in found], axis=0) for action in idle.scores}
    return [found[0], Orders({action: np.where(own > 0, own / len(found), np.nan) for action, own in sums.items()}, {})]


def _hidden_causes(process: Process) -> Ints:
    """The unknown nodes of PRVs that have no logvar but time, that no action sees, and that none bears on."""
    lowering = process.lowering
    actions = process.queues.families
    clocks = {action.queue.over.domain for action in actions if action.queue and action.queue.over}
    seen = {atom.variable for action in actions for atom in action.given}
    nodes = joined(
        family.nodes
        for each, family in lowering.variables.families.items()
        if each.kind == "prv" and each not in seen and all(x.domain in clocks for x in each.logvars)
    )
    if not len(nodes := nodes[lowering.known[nodes] < 0]):
        return nodes
    is_open = np.bincount(process.open, minlength=process.wiring.count) > 0
    return nodes[~reachable(is_open, *process.wiring.edges())[nodes]]
