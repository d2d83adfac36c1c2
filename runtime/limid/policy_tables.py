"""The tables of a plan, with the chance of each row."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.ancestry import without_barren
from pdecm.compiler.ir.graph import Probe
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.exact import lifted_elimination
from pdecm.runtime.limid.rules import row_seen, rules_of
from pdecm.runtime.limid.solvers import Policy
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.terms.sights import seen_nodes


class Tables(Struct, frozen=True, eq=False):
    """One action's. Each row of `rows` is a node, whose members all follow one table."""

    action: Variable
    rows: Rows
    exists: Mask  # [node, `given` term]
    values: Ints  # [node, row]: a position in the action's range; -1 in a row that cannot occur
    chances: Floats | None  # [node, row]


def plain_part(policy: Policy) -> Plan:
    """The plan of the actions that see nothing, on the model as written."""
    plan = policy.plan
    written = policy.evaluator.lowering
    own = plan.nodes < written.variables.declared
    return Plan(written, plan.nodes[own], plan.values[own], plan.counts[own])


def unconditional_part(policy: Policy) -> Plan:
    """The same, with the ground actions none of whose `given` terms exists."""
    plan = policy.plan
    written = policy.evaluator.lowering
    nodes = plan.nodes.copy()
    values = plan.values.copy()
    families = plan.lowering.variables.families
    for action, rule in rules_of(plan.lowering).items():
        is_blind = np.zeros(plan.lowering.variables.declared, bool)
        is_blind[families[rule].nodes] = np.all(seen_nodes(written, action) < 0, axis=1)
        own = is_blind[plan.nodes]
        nodes[own] += families[action].first - families[rule].first
        values[own] = policy.menus[action][values[own], 0]
    order = np.argsort(nodes, kind="stable")[: np.count_nonzero(nodes < written.variables.declared)]
    return Plan(written, nodes[order], values[order], plan.counts[order])


def tables_of(policy: Policy) -> tuple[Lowering, list[Tables]]:
    """And the model as written, on the groups whose nodes they are for."""
    rules = rules_of(policy.plan.lowering)

    def planned(lowering: Lowering) -> tuple[lifted_elimination.Elimination, dict[Variable, list[Probe]]]:
        families = lowering.variables.families
        probes = {a: list(lowering.probes([row_seen(a)], families[a].rows, a.span)) for a in rules}
        return lifted_elimination.Elimination(
            lowering.graph(probe.factor for each in probes.values() for probe in each if probe.factor.nodes.size)
        ), probes

    assignment = policy.plan.assignment
    ruled = policy.plan.lowering
    seen = ruled.with_model(
        _as_far_as_seen(ruled.model), assignment.variables.grounder.groups, (*ruled.given, assignment)
    )
    lowering, (plan, probes) = lifted(seen, planned)
    outcome = plan.run()
    families = lowering.variables.families
    found = []
    for action, rule in rules.items():
        values = policy.menus[action][lowering.known[families[rule].nodes]]
        chances = np.zeros(values.shape)
        for probe in probes[action]:
            posterior = outcome.posterior(probe.factor) if probe.factor.nodes.size else np.ones(len(probe.rows))
            rows = np.broadcast_to(probe.values[0], posterior.shape).reshape(len(posterior), -1).astype(np.int64)
            chances[probe.rows[:, None], rows] = posterior.reshape(rows.shape)
        exists = seen_nodes(lowering, action) >= 0
        found.append(Tables(action, families[action].rows, exists, np.where(chances > 0, values, -1), chances))
    return policy.evaluator.lowering.regrouped(lowering.groups), found


def _as_far_as_seen(model: Model) -> Model:
    """Without the `prob`s that bear neither on what actions see nor on the weights of worlds. Some have vast tables."""
    return without_barren(model, (atom.variable for variable in model.variables for atom in variable.given))
