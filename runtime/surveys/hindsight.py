"""What each policy's plan would have earned on a field whose truth is known."""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import NO_INTS, Ints
from pdecm.compiler.interface import Assignment
from pdecm.compiler.ir.groups import Groups
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.structure.graph_structure import Structure
from pdecm.runtime.surveys.budgets import counted, stop_if_interrupted
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.criteria.meu import check_possible
from pdecm.runtime.surveys.exchangeable.census import knowing
from pdecm.runtime.surveys.replay import check_covered, site_outcomes
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.walks import ReplayedWalk, walks


class PlanReplay(Struct, frozen=True, eq=False):
    walk: ReplayedWalk
    cost: float
    conclusion: Conclusion
    utility: float  # that its plan is expected to earn, given the truth

    @property
    def decision(self) -> Decision:
        assert self.conclusion.decision
        return self.conclusion.decision


class Hindsight(Struct, frozen=True, eq=False):
    results: list[PlanReplay]
    at_once: float  # the same for the plan that is made with no visit
    drawn: int  # sites whose outcomes the truth did not give
    outcomes: Ints  # of all sites


def replay_plans(survey: Survey, truth: Ints, budget: Budget) -> Hindsight:
    """`truth` has a value or -1 for each declared node. What it says of PRVs that the plan bears on is not used."""
    sites = survey.layout.sites
    is_usable = Structure(survey.lowering.graph()).defined_without_actions(sites)[: len(truth)]
    is_usable[sites] = True
    drawn = int(np.sum(truth[sites] < 0))
    truth = np.where(is_usable & (survey.lowering.known < 0), truth, -1)
    if not survey.learns:
        check_possible(knowing(survey, np.flatnonzero(truth >= 0), truth[truth >= 0]))
    truth[sites] = outcomes = site_outcomes(survey, truth, budget)
    earned = _earning_on_field(survey, truth, budget) if survey.learns else partial(_earned, survey, truth, budget)

    def decide(route: Ints) -> tuple[Conclusion, float]:
        conclusion = criterion_of(survey.task).conclude(survey, route, outcomes[route], budget)
        assert conclusion.decision
        return conclusion, earned(conclusion.decision)

    at_once = decide(NO_INTS)[1]
    results = []
    for walk in walks(survey, outcomes, budget):
        cost = float(survey.rules.walked(walk.trips).sum())
        results.append(PlanReplay(walk, cost, *decide(walk.route)))
    return Hindsight(results, at_once, drawn, outcomes)


def _earning_on_field(survey: Survey, truth: Ints, budget: Budget) -> Callable[[Decision], float]:
    """The truth must settle the field. Params in the utilities are averaged as all the sites together leave them."""
    field = criterion_of(survey.task).uncertain_field(survey, budget)
    ground = survey.ground
    targets = field.for_plans.targets
    values = Assignment(survey.lowering.variables, truth).on(ground.lowering.variables)
    check_covered(ground, values, targets, "it must cover all of the field that the utilities read")
    draws = field.after(np.arange(survey.rules.count), truth[survey.layout.sites]).resampled()[0]
    return partial(field.earned, values, draws)


def _earned(survey: Survey, truth: Ints, budget: Budget, decision: Decision) -> float:
    """With every action known and no restriction left to judge, the best plan is this one."""
    plan = decision.plan
    known = knowing(survey, np.flatnonzero(truth >= 0), truth[truth >= 0])
    partitions = {}
    for domain, cut in plan.assignment.variables.grounder.groups.partitions.items():
        starts = cut.cuts_with(known.groups[domain].starts)
        partitions[domain] = cut.refine(starts, [known.groups[domain].group_of(starts)])
    model = structs.replace(plan.lowering.model, requires=(), restricts=())
    under = plan.lowering.with_model(model, Groups(partitions), (plan.assignment,))
    values = np.full(len(under.known), -1)
    named = {variable.name: variable for variable in known.model.variables}
    for variable, family in under.variables.families.items():
        if (same := named.get(variable.name)) and same.kind == "prv":
            positions = [family.rows.positions[x] for x in variable.logvars]
            values[family.nodes] = known.known[known.variables.find(same, positions, len(family.rows))]
    fixed = best_plan(under.under(Assignment(under.variables, values)), counted(budget).aside())
    stop_if_interrupted(budget)
    return fixed.expected_utility
