"""`solve meu` without `given`: its solvers, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.decisions import optimum
from pdecm.runtime.decisions.doing_nothing import prepare_doing_nothing
from pdecm.runtime.decisions.entanglement import passes_on_effects
from pdecm.runtime.decisions.formulate import PlanEvaluator, formulate, plan_work
from pdecm.runtime.decisions.on_terms import prepare_on_terms
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.task import Found, OnTerms, PlanTask
from pdecm.runtime.exact.answers import Estimate, combined
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import PROVED_GAP, Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import QUICK_SECONDS, best_answer, forecast
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal, Solver
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.search import solvers as over_terms

if TYPE_CHECKING:
    from pdecm.runtime.terms.measure_limits import Standing

_BUCKETS = "bucket elimination"
_ON_SAMPLES = "sample average approximation"
_TABLES_OF_ESTIMATES = "integer programme on estimates"
_TRUST_REGION = "trust-region search"
_SEARCHED = "the plans have been searched as a sum of terms, which is quicker"
_SIMULATED = "its plans are simulated"
_LARGE_GROUP = 50  # members, whom a simulation would have to tell apart
_FIRST_PLANS = 5  # that a local search weighs before it gains anything
_SHARE_BEFORE_A_PROOF = 0.25  # of the time, for a local search that a costly exact method is to follow
_SHARE_BEFORE_JUDGING = 0.9  # for a search on estimates, whose plan is then weighed afresh


class Decision(Struct, frozen=True, eq=False, kw_only=True):
    plan: Plan
    expected_utility: float
    bound: float | None
    is_optimal: bool
    slack: Floats  # in each row of the restrictions
    evaluator: PlanEvaluator
    solution: Solution | None  # of the evaluator's problem; None after a local search
    seconds_left: float
    interrupted: bool
    budget: Budget  # of the search; its reasons may take the `seconds_left`
    method: str = ""
    has_stalled: bool = False
    doing_nothing: float | None = None  # its EU, if the search has weighed it
    prices: Floats | None = None  # as in `Found`
    by_utility: dict[str, float] | None = None
    on_terms: OnTerms | None = None
    standings: tuple[Standing, ...] = ()
    simulation: Estimate | None = None
    over_draws: Estimate | None = None  # of uncertain params; all else here speaks of those draws
    margins: dict[Span, float] = {}  # by which some `require`s were made stricter, so as to hold beyond those draws

    @property
    def estimate(self) -> Estimate | None:
        """How the expected utility was found, if it is not exact."""
        estimator = self.evaluator.estimator
        own = (
            replace(estimator.estimate, stderr=estimator.stderr)
            if estimator and estimator.estimate
            else self.simulation
        )
        return combined([self.over_draws, own]) if self.over_draws and own else self.over_draws or own


def best_plain_plan(
    lowering: Lowering, budget: Budget, solvers: Sequence[Solver[PlanTask, Found]], evaluator: PlanEvaluator | None
) -> Decision:
    decision = search(lowering, budget, solvers, evaluator)
    if decision is None:
        from pdecm.runtime.decisions.conflict import infeasible

        raise infeasible(lowering, budget, _plan_and_bound)
    if decision.evaluator.estimator is None:
        return decision
    budget.report("Estimating the plan's worth")  # afresh, since an estimate that chose a plan flatters it
    [value] = decision.evaluator.expected(decision.plan, decision.plan.lowering.model.utilities)
    return replace(decision, expected_utility=value)


def _plan_and_bound(lowering: Lowering, budget: Budget) -> tuple[Plan, float] | None:
    found = search(lowering, budget, WEIGHING_EXACTLY)
    return None if found is None else (found.plan, np.inf if found.bound is None else found.bound)


def forecast_plain_plan(lowering: Lowering, budget: Budget, solvers: Sequence[Solver[PlanTask, Found]]) -> Trace:
    task = PlanTask(lowering, budget)
    return forecast(_in_order(solvers, task), task, budget, is_search=True, patience=optimum.patience(budget))


def search(
    lowering: Lowering,
    budget: Budget,
    solvers: Sequence[Solver[PlanTask, Found]],
    evaluator: PlanEvaluator | None = None,
) -> Decision | None:
    """None if no plan is feasible."""
    task = PlanTask(lowering, budget, evaluator)
    if (solved := best_answer(_in_order(solvers, task), task, budget, optimum.patience(budget))) is None:
        return None
    found = solved.answer
    bound = solved.bound if np.isfinite(solved.bound) and found.evaluator.estimator is None else None
    value = sum(found.by_utility.values()) if found.estimate and found.by_utility else found.value
    doing_nothing = found.doing_nothing if found.estimate else task.doing_nothing
    return Decision(
        plan=found.plan,
        expected_utility=value,
        bound=None if bound is None else max(bound, value),
        is_optimal=bound is not None and not found.estimate and bound - found.value <= PROVED_GAP * abs(found.value),
        slack=found.slack,
        evaluator=found.evaluator,
        solution=found.solution and replace(found.solution, bound=solved.bound),
        seconds_left=budget.seconds_left,
        interrupted=budget.interrupted,
        budget=budget,
        method=solved.method,
        has_stalled=solved.has_stalled,
        doing_nothing=doing_nothing if found.evaluator.estimator is None else None,
        prices=found.prices,
        by_utility=found.by_utility,
        on_terms=found.on_terms,
        standings=found.standings,
        simulation=found.estimate,
    )


def _in_order(solvers: Sequence[Solver[PlanTask, Found]], task: PlanTask) -> Sequence[Solver[PlanTask, Found]]:
    if not task.is_for_terms:
        return solvers
    last = max((place for place, solver in enumerate(solvers) if solver in ON_TERMS), default=-1)
    return [*(solver for solver in solvers[: last + 1] if solver not in ON_TABLES), *ON_TABLES, *solvers[last + 1 :]]


def _on_tables(solver: Solver[optimum.Goal, Solution], task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if task.is_past_tables:
        return Refusal.unsuited(_SEARCHED)
    posed = task.posed
    if isinstance(posed, Cost):
        return Refusal.unsuited(f"the tables of all plans are not at hand, and take {_BUCKETS}")
    if isinstance(posed, Refusal):
        return posed
    if isinstance(prepared := solver.prepare(task.goal, budget), Refusal):
        return prepared

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found | Bound]:
        budget.report("Searching for the best plan", best=incumbent.value if incumbent else None)
        return _as_plans(posed, prepared.run(budget, None))

    return Prepared(prepared.cost, prepared.guarantee, run)


def _as_plans(evaluator: PlanEvaluator, steps: Iterator[Solution | Bound]) -> Iterator[Found | Bound]:
    return (each if isinstance(each, Bound) else Found.solving(evaluator, each) for each in steps)


def _prepare_buckets(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    """Sum out all but the actions (Dechter, "Bucket elimination: a unifying framework for reasoning", 1999)."""
    if task.is_past_tables:
        return Refusal.unsuited(_SEARCHED)
    if isinstance(task.posed, Refusal):
        return task.posed
    if isinstance(task.posed, PlanEvaluator) and not is_forced(_BUCKETS, budget):
        return Refusal.unsuited("the tables of all plans are at hand")

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found | Bound]:
        budget.report("Weighing all coupled plans", best=incumbent.value if incumbent else None)
        lowering, problem = formulate(task.lowering, plan_work(budget))
        return _as_plans(PlanEvaluator(lowering, problem), optimum.proof_of(optimum.optimum(problem, budget)))

    return Prepared(task.posed if isinstance(task.posed, Cost) else Cost(0), Guarantee.EXACT, run)


def _prepare_relaxation(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if task.is_past_tables:
        return Refusal.unsuited(_SEARCHED)
    from pdecm.runtime.decisions.relaxation import prepare_relaxation

    return prepare_relaxation(task, budget)


def _prepare_on_samples(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if not is_forced(_ON_SAMPLES, budget):
        if task.has_plan_on_terms or not isinstance(task.lowered, Refusal):
            return Refusal.unsuited("it is a sum of terms, which are weighed exactly")
        if task.lowering.groups.sizes.max(initial=0) > _LARGE_GROUP and task.is_quick_to_weigh:
            return Refusal.unsuited("inference weighs alike individuals together")
    from pdecm.runtime.decisions.on_samples import prepare_on_samples

    return prepare_on_samples(task, budget)


def _prepare_trust_region(may_estimate: bool, task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if task.has_plan_on_terms and not is_forced(_TRUST_REGION, budget):
        return Refusal.unsuited(_SEARCHED)
    if task.has_simulated_plan and not is_forced(_TRUST_REGION, budget):
        options = len(task.rules[1].gains) if task.is_quick_to_weigh else np.inf
        if isinstance(task.one_plan, Refusal) or options * task.one_plan.seconds > QUICK_SECONDS:
            return Refusal.unsuited(_SIMULATED)
    from pdecm.runtime.decisions.local_search import by_trust_region, on_estimates

    if isinstance(one_plan := task.one_plan, Cost):
        share = _SHARE_BEFORE_A_PROOF if _is_a_proof_in_reach(task, budget) else 1.0
        cost = Cost(_FIRST_PLANS * one_plan.work, one_plan.memory)
        return Prepared(cost, Guarantee.HEURISTIC, partial(by_trust_region, task), share)
    if not may_estimate or not (task.needs_estimates or is_forced(_TRUST_REGION, budget)):
        return one_plan
    cost = Cost(limits.PROPAGATION_WORK)
    return Prepared(cost, Guarantee.HEURISTIC, partial(on_estimates, task), _SHARE_BEFORE_JUDGING)


def _is_a_proof_in_reach(task: PlanTask, budget: Budget) -> bool:
    """Whether an exact method was put off for its cost, and would still fit after a local search."""
    cost = task.posed
    if isinstance(cost, PlanEvaluator):
        cost = attempt(lambda: optimum.cost_of_optimum(task.goal.problem, budget.aside()))
    room = (1 - _SHARE_BEFORE_A_PROOF) * budget.seconds_left
    return isinstance(cost, Cost) and optimum.patience(budget) < cost.seconds <= room


def _prepare_tables_of_estimates(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found]:
        budget.report("Estimating each action's worth")
        lowering, problem = formulate(task.lowering, limits.PLAN_WORK, task.estimator)
        if (found := optimum.optimum(problem, budget)) is not None:
            yield Found.solving(PlanEvaluator(lowering, problem, task.estimator), found)

    if not is_forced(_TABLES_OF_ESTIMATES, budget):
        if task.has_plan_on_terms:
            return Refusal.unsuited(_SEARCHED)
        if not task.needs_estimates:
            return Refusal.unsuited("exact inference can weigh the plans")
        if passes_on_effects(task.lowering.model) and task.is_valued_by_simulation:
            return Refusal.unsuited(_SIMULATED)
    return Prepared(Cost(limits.MAP_WORK), Guarantee.HEURISTIC, run, share=1.0)


ON_TABLES = tuple(Solver(solver.name, partial(_on_tables, solver)) for solver in optimum.SOLVERS)
ON_TERMS = tuple(Solver(solver.name, partial(prepare_on_terms, solver)) for solver in over_terms.SOLVERS)
_BEFORE_SEARCHES: tuple[Solver[PlanTask, Found], ...] = (
    *ON_TABLES,  # where tables are at hand, doing nothing can be looked up at any time, and a proof makes that needless
    Solver("doing nothing", prepare_doing_nothing, is_baseline=True),
    *ON_TERMS,
    Solver(_BUCKETS, _prepare_buckets, nested=tuple(solver.name for solver in optimum.SOLVERS)),
    Solver("relaxation", _prepare_relaxation),
)
WEIGHING_EXACTLY = (*_BEFORE_SEARCHES, Solver(_TRUST_REGION, partial(_prepare_trust_region, False)))
SOLVERS = (
    *_BEFORE_SEARCHES,
    Solver(_TABLES_OF_ESTIMATES, _prepare_tables_of_estimates),
    Solver(_ON_SAMPLES, _prepare_on_samples),
    Solver(_TRUST_REGION, partial(_prepare_trust_region, True)),
)
