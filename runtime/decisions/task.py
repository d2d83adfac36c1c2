"""What the solvers of `solve meu` share: the problem, in the forms that they need, each made once."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.graph import ACTION
from pdecm.compiler.ir.means import plain_utilities
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.decisions.entanglement import is_wide_chain, ties_many_actions
from pdecm.runtime.decisions.formulate import PlanEvaluator, posed_if_quick, rules_of, with_rows_of_their_own
from pdecm.runtime.decisions.optimum import Goal
from pdecm.runtime.decisions.plan import Plan, plan_of
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import QUICK_SECONDS
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Cost, Refusal

if TYPE_CHECKING:
    from pdecm.runtime.decisions.estimator import Estimator
    from pdecm.runtime.simulation.problem import Simulated
    from pdecm.runtime.terms.lowering import Lowered
    from pdecm.runtime.terms.measure_limits import Standing

_LOWERING_WORK = 1e6  # of the model under one plan
_WORK_PER_NODE = 200
_COST_OF_REQUIRES = 20  # times that of the utilities, as a guess: a total's distribution costs more than its mean

_WIDE_CHAIN = Refusal.unsuited("a state moves by a large matrix, which is better kept as a table")
_WIDE_TAIL = 60  # summands whose copies the plan chooses


class OnTerms(Struct, frozen=True, eq=False):
    """A plan, as the solvers over terms have it."""

    lowered: Lowered
    solution: Solution

    @property
    def value(self) -> float:
        return self.solution.value


class Found(Struct, frozen=True, eq=False):
    """A feasible plan."""

    plan: Plan
    value: float
    slack: Floats  # in each row of the restrictions
    evaluator: PlanEvaluator
    solution: Solution | None = None  # of the evaluator's problem, if it has one
    prices: Floats | None = None  # [row], from a solver that has them without such a problem
    by_utility: dict[str, float] | None = None  # likewise, what each utility comes to
    on_terms: OnTerms | None = None
    estimate: Estimate | None = None  # if `by_utility` is not exact; `value` is then a little below its sum
    doing_nothing: float | None = None  # its EU on the same worlds; -inf if it is not feasible
    standings: tuple[Standing, ...] = ()  # unless `on_terms` tells them

    @property
    def is_best_on_estimates(self) -> bool:
        """Then a search on rougher ones would only follow their errors."""
        return self.solution is not None and self.evaluator.estimator is not None

    @staticmethod
    def solving(evaluator: PlanEvaluator, solution: Solution) -> Found:
        problem = evaluator.problem
        assert problem is not None
        plan = plan_of(evaluator.lowering, problem.choices, solution.counts)
        return Found(plan, solution.value, problem.at(solution.counts)[1], evaluator, solution)


class PlanTask:
    """`evaluator` is the lowering's, if that is at hand."""

    def __init__(self, lowering: Lowering, budget: Budget, evaluator: PlanEvaluator | None = None) -> None:
        self.lowering = evaluator.lowering if evaluator else with_rows_of_their_own(lowering)
        self._budget = budget
        self._evaluator = evaluator
        self.doing_nothing: float | None = None  # its exact EU, once known; -inf may say that it is not feasible
        self.bound_on_terms = np.inf
        self.has_simulated_plan = False
        self.has_plan_on_terms = False
        self.reckless: Ints | None = None  # as counts of the rules: the best plan but for the chance constraints
        self.infeasible: list[Ints] = []  # likewise: plans that a solver has weighed in vain
        self.relaxed: Problem | None = None  # all but the chance constraints, if a solver has tabulated that

    @cached_property
    def posed(self) -> PlanEvaluator | Cost | Refusal:
        """With the tables of all plans if those are quick to make; or else what they cost, or why there are none."""
        if self._evaluator and self._evaluator.problem:
            return self._evaluator
        return attempt(lambda: posed_if_quick(self.lowering, self._budget))

    @cached_property
    def lowered(self) -> Lowered | Refusal:
        """As a sum of terms."""
        from pdecm.runtime.terms.lowering import lower_to_terms

        self._budget.report("Weighing the actions")
        if is_wide_chain(self.lowering):
            return _WIDE_CHAIN
        lowered = attempt(lambda: lower_to_terms(self.lowering))
        if isinstance(lowered, Refusal) or not lowered.terms.too_fine_in_utilities():
            return lowered
        from pdecm.runtime.search.tails.rounding import UNROUNDED, rounded

        return lowered if rounded(lowered.terms, is_against=True) else UNROUNDED

    @property
    def is_past_tables(self) -> bool:
        """Whether terms gave a plan, and showed that one tail ties too many choices for tables to be worth sizing."""
        if not self.has_plan_on_terms or isinstance(lowered := self.lowered, Refusal):
            return False
        return lowered.terms.widest_tail > _WIDE_TAIL

    @cached_property
    def simulated(self) -> Simulated | Refusal:
        from pdecm.runtime.simulation.problem import lower_to_simulation

        if is_wide_chain(self.lowering):
            return _WIDE_CHAIN
        return attempt(lambda: lower_to_simulation(self.lowering))

    @cached_property
    def is_valued_by_simulation(self) -> bool:
        """Whether nothing better says what a plan is worth."""
        if self.is_quick_to_weigh:
            return False
        return isinstance(self.lowered, Refusal) and not isinstance(self.simulated, Refusal)

    @property
    def is_quick_to_weigh(self) -> bool:
        """For exact inference, under one plan."""
        most = QUICK_SECONDS / (_COST_OF_REQUIRES if self.lowering.restrictions.uncertain else 1)
        return isinstance(self.one_plan, Cost) and self.one_plan.seconds <= most

    @property
    def needs_estimates(self) -> bool:
        """Whether neither tables, nor inference under one plan, nor terms can say what a plan is worth."""
        if isinstance(self.posed, PlanEvaluator) or isinstance(self.one_plan, Cost):
            return False
        return isinstance(self.lowered, Refusal)

    @property
    def why_estimated(self) -> Diagnostic:
        return self.one_plan.cause if isinstance(self.one_plan, Refusal) else _too_slow(self.one_plan)

    @cached_property
    def is_for_terms(self) -> bool:
        """Whether terms go before tables, which would be too large here, or slow to make."""
        return self._evaluator is None and ties_many_actions(self.lowering)

    @cached_property
    def goal(self) -> Goal:
        assert isinstance(self.posed, PlanEvaluator)
        assert self.posed.problem is not None
        return Goal(self.posed.problem.settled())

    @cached_property
    def rules(self) -> tuple[Lowering, Problem]:
        return lifted(self.lowering, rules_of)

    @cached_property
    def one_plan(self) -> Cost | Refusal:
        """What exact inference takes to weigh one plan, or why it cannot."""
        variables = self.lowering.variables
        acting = np.where(variables.nodes.kinds == ACTION, variables.nodes.sizes - 1, -1)[: variables.declared]

        def cost(each: Lowering) -> Cost:
            inference = Elimination(each.graph(each.utility_factors(plain_utilities(each.model.utilities)))).cost
            return Cost(inference.work + _LOWERING_WORK + _WORK_PER_NODE * variables.declared, inference.memory)

        with self._budget.in_force():
            found = attempt(lambda: lifted(self.lowering.under(Assignment(variables, acting)), cost)[1])
        limit = self._budget.options.time_limit
        if isinstance(found, Cost) and limit is not None and found.seconds > max(limit, 1):
            return Refusal(replace(_too_slow(found), hint="allow more time with --time-limit"))
        return found

    @cached_property
    def estimator(self) -> Estimator:
        from pdecm.runtime.decisions.estimator import Estimator

        cause = self.one_plan.cause if isinstance(self.one_plan, Refusal) else Diagnostic("--method asks for it")
        return Estimator(cause, self._budget.options.seed)


def _too_slow(one_plan: Cost) -> Diagnostic:
    return Diagnostic(f"exact inference would take about {one_plan.seconds:.2g} s for each plan")
