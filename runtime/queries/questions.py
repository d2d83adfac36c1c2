"""The problems that the solvers of this package are given, and their plans for lifted variable elimination."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from msgspec import Struct

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query, Selection, Solve
from pdecm.compiler.ir.terms import Aggregate, Term, Variable
from pdecm.compiler.ir.walk import subterms
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Answer
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.marginals import JointQuery, Marginals, asked_mean, query_terms, single_atom
from pdecm.runtime.exact.means import Means
from pdecm.runtime.planner.budget import Budget, budget_in_force
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Cost, Refusal
from pdecm.runtime.queries.earlier import Earlier

T = TypeVar("T")
ExactPlan = Marginals | JointQuery | Means

_LEAST_PLANNING_SECONDS = 4.0  # an estimate has to lower and plan much of the same, so giving up early gains nothing

# By the effort and the memory allowed. Several solvers ask, and a search for an order takes longest when it fails.
_NO_PLAN_FOR_Z: WeakKeyDictionary[Lowering, dict[object, Refusal]] = WeakKeyDictionary()


class Question:
    """Queries for one PRV each, which share a pass; or one other query."""

    def __init__(self, lowering: Lowering, queries: Sequence[Query], earlier: Earlier | None = None) -> None:
        self.lowering = lowering
        self.queries = queries
        self.earlier = earlier or Earlier()
        self.is_marginal = single_atom(queries[0]) is not None
        self.is_slow_to_plan = False
        self._plan: ExactPlan | Refusal | None = None
        self._shared: dict[Callable[[Question], Any], Any] = {}

    @cached_property
    def term(self) -> Term | None:
        """If it asks for one expression, once."""
        query = self.queries[0]
        if self.is_marginal or query.logvars or query.where or len(query.targets) > 1 or asked_mean(query):
            return None
        return query_terms(self.lowering, query)[0]

    def plan(self, budget: Budget) -> ExactPlan | Refusal:
        if self._plan is None:
            own = _for_planning(budget)
            with own.in_force():
                self._plan = attempt(self.planned_anew)
            self.is_slow_to_plan = own.expired and isinstance(self._plan, Refusal)
        return self._plan

    def inverted(self, answers: list[Answer]) -> list[Answer]:
        """Those of its exact plan, as answers to its own queries."""
        return answers

    def forget_plan(self) -> None:
        """A plan holds its tables once it has run."""
        self._plan = None
        self.is_slow_to_plan = False

    def once(self, work: Callable[["Question"], T]) -> T:
        """`work(self)`, done for the first solver that needs it."""
        if work not in self._shared:
            self._shared[work] = work(self)
        return cast(T, self._shared[work])

    def planned_anew(self) -> ExactPlan | Refusal:
        if self.is_marginal:
            return Marginals(self.lowering, self.queries)
        (query,) = self.queries
        if asked_mean(query):
            return Means(self.lowering, query)
        parts = (part for term in query_terms(self.lowering, query) for part in subterms(term))
        if any(isinstance(part, Aggregate) and part.function == "sum" for part in parts):
            from pdecm.runtime.approximate.sums.fineness import too_fine

            if refusal := too_fine(self.lowering, query):
                return refusal
        return JointQuery(self.lowering, query)


class Likeliest(Struct, frozen=True, eq=False):
    """`solve map`. With no targets, it is about all PRVs."""

    lowering: Lowering
    targets: Sequence[Selection]
    factored: Lowering | None = None  # the same model, with trials for its small noisy gates too

    @staticmethod
    def of(lowering: Lowering, solve: Solve) -> "Likeliest":
        return Likeliest(lowering.with_few_trials(), solve.targets, lowering)

    @property
    def variables(self) -> list[Variable]:
        return [target.target.variable for target in self.targets]


def questions(lowering: Lowering, queries: Sequence[Query]) -> list[Question]:
    singles = [query for query in queries if single_atom(query)]
    earlier = Earlier()
    others = [Question(lowering, [query], earlier) for query in queries if not single_atom(query)]
    return [Question(lowering, singles), *others] if singles else others


def planned(plan: Callable[[], T], budget: Budget) -> T | Refusal:
    with _for_planning(budget).in_force():
        return attempt(plan)


def _for_planning(budget: Budget) -> Budget:
    """Planning takes time too. It is given up in the end, unless the flags allow no estimate."""
    if budget.options.exact or budget.options.methods:
        return budget.renewed(math.inf)
    return budget.renewed(max(budget.seconds_left, _LEAST_PLANNING_SECONDS)).enforced()


def runs_of(plan: ExactPlan) -> list[tuple[Lowering, Elimination]]:
    return [run[:2] for run in plan.runs] if isinstance(plan, JointQuery) else [(plan.lowering, plan.plan)]


def cost_of(plan: ExactPlan) -> Cost:
    costs = [elimination.cost for _, elimination in runs_of(plan)]
    return Cost(sum(cost.work for cost in costs), sum(cost.memory for cost in costs))


def summing_out(lowering: Lowering) -> tuple[Lowering, Elimination]:
    """The plan for ln Z."""
    work = budget_in_force().effort * limits.EXACT_WORK
    return lifted(lowering, lambda each: Elimination(each.graph(), work=work))


def plan_for_log_z(lowering: Lowering, budget: Budget) -> tuple[Lowering, Elimination] | Refusal:
    settings = budget.effort, budget.memory, budget.options.exact
    if refusal := _NO_PLAN_FOR_Z.get(lowering, {}).get(settings):
        return refusal
    own = _for_planning(budget)
    with own.in_force():
        found = attempt(lambda: summing_out(lowering))
    if isinstance(found, Refusal) and not (own.expired or budget.expired):  # with more time there may be one
        _NO_PLAN_FOR_Z.setdefault(lowering, {})[settings] = found
    return found


def obstacle(lowering: Lowering, budget: Budget) -> Diagnostic | None:
    """Why it has no plan for ln Z."""
    found = plan_for_log_z(lowering, budget)
    return found.cause if isinstance(found, Refusal) else None
