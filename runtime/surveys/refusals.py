"""Why a survey's methods decline."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from pdecm.common import limits
from pdecm.grammar.diagnostics import InfeasibleError, LimitError, Span
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Answer, Prepared, Refusal
from pdecm.runtime.surveys.rules import Rules

QUICK = 0.15  # the share of the limits on exact work that is spent without being asked for


class _MayLearn(Protocol):
    @property
    def learns(self) -> bool: ...


Problem = TypeVar("Problem", bound=_MayLearn)
Prepare = Callable[[Problem, Budget], Prepared[Answer] | Refusal]


def with_known_params(prepare: Prepare[Problem, Answer]) -> Prepare[Problem, Answer]:
    """For a method that reads the model's tables, which in a survey that `learns` stand at typical values only."""
    reason = "the model is too large to have its uncertain params as a shared cause"
    return lambda problem, budget: Refusal.unsuited(reason) if problem.learns else prepare(problem, budget)


def with_params_to_learn(prepare: Prepare[Problem, Answer]) -> Prepare[Problem, Answer]:
    reason = "no uncertain param is left to learn"
    return lambda problem, budget: prepare(problem, budget) if problem.learns else Refusal.unsuited(reason)


def fits(cells: float, work: float, share: float) -> bool:
    """Whether so many cells held, and so many visited, are within this share of the limits."""
    return cells <= share * limits.SURVEY_CELLS and work <= share * limits.SURVEY_WORK


def too_large(rules: Rules, span: Span | None = None) -> LimitError:
    sizes = f"{rules.count:,} sites and {rules.depth:,} visits"
    message = f"an exact policy for {sizes} is past the limit of {limits.SURVEY_CELLS:,} cells, or that on work"
    return LimitError.at(span, message, "use fewer sites or steps, or try `--policy lookahead`")


def too_coupled(span: Span) -> LimitError:
    message = "this survey has too many states, for a decision that must be solved afresh in each"
    hint = "use fewer sites or steps, or do without `given`, `require` on PRVs, and utilities that tie many actions"
    return LimitError.at(span, message, hint)


def unproved_plan() -> LimitError:
    return LimitError.at(None, "the best plan for some outcome of the survey could not be proved in time")


def unsuited(reason: str) -> LimitError:
    """For a method that finds, deep in its preparation, that the model is not of its kind."""
    return LimitError.at(None, reason)


def out_of_reach(rules: Rules, is_proved: bool) -> InfeasibleError:
    first, *others = (quota.span for quota in rules.quotas if quota.least)
    what = "these quotas" if others else "this quota"
    message = f"no survey can meet {what}" if is_proved else f"no survey was found that meets {what}"
    hint = "lower an `at least`, or loosen the rounds, budgets, `spacing` or an `at most`. Observed sites do not count"
    return InfeasibleError.at(first, f"{message} within the other rules", hint, tuple(filter(None, others)))
