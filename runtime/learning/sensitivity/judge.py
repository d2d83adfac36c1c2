"""The model that says which plans are feasible. That is judged once, under the posterior, and not in each draw."""

import math

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model, Require
from pdecm.compiler.ir.walk import atoms, slots
from pdecm.runtime.decisions.formulate import with_rows_of_their_own
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import Posterior
from pdecm.runtime.learning.predictive.linearity import Linearity
from pdecm.runtime.learning.predictive.task_model import Predictive, is_limit
from pdecm.runtime.planner.budget import Budget

_MOST_NODES = 500


def uncertain_requires(model: Model) -> list[Require]:
    """Not those that must hold in every world: they depend only on which worlds are possible."""
    affected = Linearity(model).affected

    def is_uncertain(require: Require) -> bool:
        is_affected = any(atom.variable in affected for atom in atoms(require.condition))
        return any(slots(require.condition)) or (is_limit(require) and is_affected)

    return list(filter(is_uncertain, model.requires))


def judge_for(
    lowering: Lowering, whole: Predictive, posterior: Posterior, decision: Decision, budget: Budget
) -> Lowering:
    """The one that the plan was chosen in; but in the place of thousands of draws, a Gauss rule if one serves.

    The chance of a total over n members turns within 1 / sqrt(n) of a param's range, so the nodes must be closer.
    """
    groups = decision.plan.lowering.groups
    chosen_in = decision.evaluator.lowering.regrouped(groups)
    if decision.over_draws is None or not whole.is_mixed:
        return chosen_in
    own = Predictive(lowering, uncertain_requires(lowering.model))
    families = lowering.variables.families
    members = sum(families[each].rows.counts.sum() for each in own.slotted.variables if each.kind == "prv")
    nodes = 8 + 4 * math.isqrt(int(members))
    if not own.names:
        values, weights = {}, np.ones(1)
    elif (
        nodes <= _MOST_NODES
        and own.is_smooth
        and (rule := posterior.rule(own.names, nodes))
        and len(rule.weights) <= _MOST_NODES
    ):
        values, weights = rule.values, rule.weights
    else:
        return chosen_in
    others = {name: each[:1].repeat(len(weights), 0) for name, each in posterior.draws().values.items()}
    judge = whole.over(Batched(others | values, weights, False), budget.aside()).regrouped(groups)
    return judge if any(each.given for each in judge.model.variables) else with_rows_of_their_own(judge)
