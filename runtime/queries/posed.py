"""A problem put to a list of solvers, whose estimates say why they are not exact."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.exact.answers import ASKED_FOR, Answer, LogZ, World
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import Choice
from pdecm.runtime.planner.refusals import past_estimates
from pdecm.runtime.planner.solver import Cost, Guarantee, IllConditioned, Problem, Refusal, Solver

Found = TypeVar("Found", Answer, LogZ, World)

EXACT = "lifted variable elimination"
COMPONENTS = "independent components"

_LEAST_SECONDS = 1.0  # so that a cheap query stays exact after a search that has used all the time


def allowance(budget: Budget) -> Budget:
    """For one query, or for those that share a pass."""
    return budget.renewed(max(budget.seconds_left, _LEAST_SECONDS))


class PosedQuery(Generic[Found]):
    """It is costed at once, and answered on demand."""

    def __init__(self, solvers: Sequence[Solver[Problem, list[Found]]], problem: Problem, budget: Budget) -> None:
        self._choice: Choice[Any, list[Found]] = Choice(solvers, problem, budget, persists=True)
        self._budget = budget
        candidate = self._choice.candidate
        self.cost = candidate.prepared.cost if candidate else Cost(0)
        self.is_exact = candidate is None or candidate.prepared.guarantee is Guarantee.EXACT

    def check(self) -> None:
        """Raises LimitError if every solver declines."""
        if self._choice.candidate is None:
            self.answer(self._budget)

    def answer(self, budget: Budget) -> list[Found]:
        solved = attempt(lambda: self._choice.answer(budget))
        if isinstance(solved, Refusal):
            raise IllConditioned(solved.cause) if solved.is_final else self._failure(solved.cause)
        cause = self._cause() or ASKED_FOR
        return [because(each, cause) for each in solved.answer]

    def _cause(self) -> Diagnostic | None:
        """Of the part that a task needs, if that is known, since the whole may be hard for another reason."""
        refusals = {entry.method: entry.refusal for entry in self._choice.trace.entries}
        exact = (refusals.get(method) for method in (COMPONENTS, EXACT))
        return next((refusal.cause for refusal in exact if refusal and refusal.is_past_limit), None)

    def _failure(self, first: Diagnostic) -> LimitError:
        if (cause := self._cause()) is None or self._budget.options.methods:
            return LimitError(first)
        if self._budget.options.exact:
            return LimitError(cause)
        entries = (entry for entry in self._choice.trace.entries if entry.method not in (EXACT, COMPONENTS))
        limits = [(entry.cost is None, entry.refusal) for entry in entries if entry.refusal]
        limits.sort(key=lambda pair: pair[0])  # a method that was tried knows more than one that declined
        return past_estimates(cause, next((each.cause for _, each in limits if each.is_past_limit), cause))


def because(found: Found, cause: Diagnostic) -> Found:
    """A cause that a part of the model has given already stands."""
    if found.estimate is None or found.estimate.cause is not ASKED_FOR:
        return found
    return replace(found, estimate=replace(found.estimate, cause=cause))
