"""Criterion meu: the survey is worth the expected utility of the best plan, given what it has seen.

What that adds to deciding at once is the expected value of sample information (Raiffa and Schlaifer, 1961, "Applied
statistical decision theory").
"""

from __future__ import annotations

import hashlib
import math
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints, distinct
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Guarantee, Prepared, Refusal, in_one_step
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score
from pdecm.runtime.surveys.budgets import for_last_plan, for_proof, stop_if_interrupted
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria.criterion import Criterion, Payoffs
from pdecm.runtime.surveys.exchangeable.census import knowing, lift
from pdecm.runtime.surveys.exchangeable.planned import planned
from pdecm.runtime.surveys.exchangeable.valuers import Valuer
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.layers import Layers
from pdecm.runtime.surveys.refusals import too_large, unproved_plan, unsuited
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.value_of_information.linear_utility import LinearUtility, ground_utility, linear_utilities
from pdecm.runtime.surveys.value_of_information.outcome_tables import OutcomeTables, outcomes_cost
from pdecm.runtime.surveys.value_of_information.passive import check_passive

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs.choices import ActionChoices
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

_WIDEST_TOTAL = 16  # values of an aggregate, past which its messages cost more than solving each state does


class Meu(Criterion):
    measure = "expected utility"
    ends_in_plan = True

    def solve(self, lowering: Lowering) -> float:
        budget = for_proof()
        try:
            decision = best_plan(lowering, budget)
        except InfeasibleError:
            return -math.inf
        stop_if_interrupted(budget)
        if not decision.is_optimal:
            raise unproved_plan()
        return decision.expected_utility

    def value(self, belief: PropagatedBelief) -> Floats:
        return np.repeat(_choices(belief).relaxed(belief.target_marginals())[:, None], len(SOFTNESS), axis=1)

    def gains(self, belief: PropagatedBelief) -> Floats:
        return belief.probed()

    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score:
        """What the plan earns in the world itself. Its control variate is what the targets' surprises add to that."""
        choices = _choices(belief)
        targets = belief.field.targets
        slopes = belief.slopes
        marginals = belief.target_marginals()
        values, plans = choices.plans(choices.option_gains(marginals))
        options = plans[owners]
        earned = choices.earned(options, worlds)
        places = np.searchsorted(targets, np.repeat(np.arange(len(slopes.first) - 1), np.diff(slopes.first)))
        control = np.zeros(len(worlds))
        for value in range(marginals.shape[2] if len(targets) else 0):
            surprises = belief.surprises(worlds, owners, np.full((len(worlds), len(targets)), value))
            worth = slopes.table[np.arange(len(places)), value, options[:, slopes.choices]]
            control += np.sum(surprises[:, places] * worth, axis=1)
        return Score(earned - control, control[:, None], values[owners])

    def conclude(self, survey: Survey, sites: Ints, outcomes: Ints, budget: Budget, effort: float = 1.0) -> Conclusion:
        if survey.learns:
            return self.uncertain_field(survey, budget).best_plan(sites, outcomes, budget)
        lowering = knowing(survey, survey.layout.sites[sites], outcomes)
        try:
            decision = best_plan(lowering, for_last_plan(budget))
        except InfeasibleError:
            check_possible(lowering)
            raise
        stop_if_interrupted(budget)
        return Conclusion(NO_INTS, np.zeros((0, 1)), None, decision=decision)

    def check_model(self, lowering: Lowering) -> None:
        check_passive(lowering, self.task)

    def check(self, survey: Survey) -> None:
        if survey.learns:  # only where no action bears on the field
            if refusal := survey.shared(self.check_propagates):
                message = f"no policy can survey so large a field for this decision: {refusal.cause.message}"
                hint = "let each utility read the actions of one site, and limit them by resources; or use `solve meu`"
                raise LimitError.at(self.task.span, message, hint)
        elif isinstance(survey.shared(self.mixture), Refusal):  # there is one only where no plan changes any site
            self.check_model(survey.origin)

    def digest(self, survey: Survey) -> str:
        lowering = survey.ground.lowering
        digest = hashlib.sha256()
        rows = lowering.restrictions
        factors = [*lowering.utility_factors(), *rows.forbidden, *(summand.factor for summand in rows.summands)]
        arrays = [lowering.known, rows.limits, rows.uses.row, rows.uses.column, rows.uses.amount]
        for array in arrays + [array for factor in factors for array in (factor.table, factor.nodes)]:
            digest.update(repr(array.shape).encode() + array.tobytes())
        digest.update(repr((rows.uncertain, [variable.given for variable in lowering.model.variables])).encode())
        return digest.hexdigest()

    def mixture(self, survey: Survey) -> Valuer:
        lifted = lift(survey)
        return planned(lifted, linear_utilities(lifted.lowering, lifted.nodes, self.task.span, branching=True))

    def joint_tables(self, survey: Survey, share: float) -> Prepared[Layers] | Refusal:
        depth = survey.rules.depth
        if isinstance(utility := survey.shared(ground_utility), Refusal):
            return utility
        if (cost := outcomes_cost(survey, utility, share, depth)) is None:
            raise too_large(survey.rules, self.task.span)
        return in_one_step(cost, Guarantee.EXACT, lambda budget: OutcomeTables.of(survey, utility, share).layers(depth))

    def check_propagates(self, survey: Survey) -> None:
        if any(len(link.merge.values) > _WIDEST_TOTAL for link in _utility(survey).graph.links):
            raise unsuited("an aggregate has too many values to pass messages through")

    def propagated_field(self, survey: Survey) -> Field:
        utility = _utility(survey)
        return Field(utility.graph, survey.ground.layout.sites, distinct(utility.nodes)).pruned()

    def propagated(self, survey: Survey) -> PropagatedBelief:
        from pdecm.runtime.surveys.beliefs.choices import ActionChoices
        from pdecm.runtime.surveys.beliefs.probes import CHOICES
        from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

        field = self.propagated_field(survey)
        return PropagatedBelief(field, self, CHOICES, ActionChoices(field, _utility(survey)))

    def payoffs(self, belief: PropagatedBelief, truths: Ints) -> Payoffs:
        choices = _choices(belief)
        gains = choices.option_gains(super().payoffs(belief, truths)[0].astype(float))
        is_open = np.isfinite(gains).all(axis=0)
        return np.where(is_open, gains, 0), lambda means: choices.plans(np.where(is_open, means, -np.inf))[1]


def check_possible(lowering: Lowering) -> None:
    """Blame the outcomes that were entered, if they can be shown to be impossible."""
    if attempt(lambda: exact.log_z_of_all_plans(lowering).outcome.log_z) == -np.inf:
        raise exact.impossible(lowering)


def _utility(survey: Survey) -> LinearUtility:
    if isinstance(utility := survey.shared(ground_utility), Refusal):
        raise LimitError(utility.cause)
    return utility


def _choices(belief: PropagatedBelief) -> ActionChoices:
    assert belief.choices
    return belief.choices
