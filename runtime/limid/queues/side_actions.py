"""The actions that do not queue, in a model that has a queue. What they may use is set aside before it is served."""

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.terms import Atom, Facts, Lookup, Variable
from pdecm.compiler.ir.walk import atoms
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.limid.queues.goals import is_estimated
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.planner.budget import Budget

_GAP = 1e-3
_SHARE = 0.1  # of the time that is left


def certain_requires(lowering: Lowering) -> tuple[Require, ...]:
    """Those for every world. No simulation could show that one holds if chance bears on it."""
    found = tuple(require for require in lowering.model.requires if not is_estimated(require))
    for require in found:
        if mention := next((atom for atom in atoms(require.condition) if atom.variable.kind == "prv"), None):
            message = f"beside a queue, a `require` on {mention.variable.name} cannot be kept in every world"
            raise LimitError.at(mention.span, message, "add `with probability 0.99`")
    return found


def best_tables(queues: Queues, gains: dict[Variable, Floats], prices: Floats, budget: Budget) -> dict[Variable, Ints]:
    """Tables that obey the restrictions, with high `gains[node, row, value]` after paying for what they set aside.

    An action that only uses resources is allotted one value by an integer programme, and takes it in the rows where
    that gains. One that a `require` or an `at least` binds takes its value in every row. Raises if there are none.
    """
    lowering = queues.lowering
    model = lowering.model
    requires = certain_requires(lowering)
    bound = {atom.variable for require in requires for atom in atoms(require.condition)}
    bound |= {each.action.variable for each in model.restricts if each.at_least is not None}
    restricted = bound | {each.action.variable for each in model.restricts}
    tables = {action: own.argmax(axis=2) for action, own in gains.items() if action not in restricted}
    values = np.zeros(len(lowering.known), np.int64)
    utilities = []
    may_skip = set()
    for action, family in queues.families.items():
        values[family.nodes] = idle = max(queues.idle[action], 0)
        if action in gains and action in restricted:
            values[family.nodes] = -1
            own = gains[action]
            if action not in bound and not len(queues.uses(family.nodes, np.full(len(own), idle)).row):
                may_skip.add(action)
                own = np.maximum(own, own[:, :, idle, None]) - 1e-9 * np.abs(own)
            costs = queues.restrictions.uses.weighted(prices)
            paid = costs[queues.restrictions.columns[family.nodes, None] + np.arange(own.shape[2])]
            utilities.append(_utility(lowering, action, own.sum(axis=1) - paid))
    if not (utilities or requires) and np.all(queues.room(tables) >= 0):
        return tables
    from pdecm.runtime.decisions.solvers import ON_TABLES, best_plain_plan

    stripped = replace(model, probs=(), parfactors=(), utilities=tuple(utilities), requires=requires)
    linear = lowering.with_model(stripped, given=(*lowering.given, Assignment(lowering.variables, values)))
    own_budget = budget.aside(_GAP).renewed(max(_SHARE * budget.seconds_left, 1.0))
    chosen = best_plain_plan(linear, own_budget, ON_TABLES, None).plan.assignment.values
    for action in (action for action in gains if action not in tables):
        own = gains[action]
        tables[action] = np.repeat(chosen[queues.families[action].nodes, None], own.shape[1], axis=1)
        if action in may_skip:
            idle = max(queues.idle[action], 0)
            pays = np.take_along_axis(own, tables[action][..., None], 2)[..., 0] > own[:, :, idle]
            tables[action] = np.where(pays, tables[action], idle)
    return tables


def _utility(lowering: Lowering, action: Variable, gains: Floats) -> Utility:
    """From [node, value]."""
    rows = lowering.variables.families[action].rows
    node, value = np.nonzero(gains)
    keys = np.column_stack([*(rows.positions[x][node] for x in action.logvars), value])
    domains = *(x.domain for x in action.logvars), action.range
    facts = Facts("", domains, keys, gains[node, value], 0.0, None)
    term = Lookup(facts, (*action.logvars, Atom(action, action.logvars, action.span)), action.span)
    return Utility(action.span, action.logvars, None, action.name, term)
