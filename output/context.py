"""What the tasks of one run share."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pdecm.compiler.interface import Lowering
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

if TYPE_CHECKING:
    from pdecm.runtime.decisions.formulate import PlanEvaluator
    from pdecm.runtime.learning.posteriors.posterior import LazyPosterior, Posterior

T = TypeVar("T")


class Context:
    def __init__(
        self,
        lowering: Lowering,
        options: Options,
        evaluator: "PlanEvaluator | None" = None,
        budget: Budget | None = None,
    ) -> None:
        self.lowering = lowering
        self.model = lowering.model
        self.options = options
        self.budget = budget or Budget(options)
        self.posterior = lazy_posterior(lowering, self.budget)
        self.evaluator = evaluator  # the decision problem, if it is posed already
        self._done: dict[Callable[[Context], Any], Any] = {}

    def has_done(self, work: Callable[["Context"], Any]) -> bool:
        return work in self._done

    def once(self, work: Callable[["Context"], T]) -> T:
        """`work(self)`, done for the first task that needs it."""
        if work not in self._done:
            self._done[work] = work(self)
        return cast(T, self._done[work])


def lazy_posterior(lowering: Lowering, budget: Budget) -> "LazyPosterior":
    """Of the uncertain params. Nothing of it is loaded until it is asked for."""

    @cache
    def posterior() -> "Posterior":
        from pdecm.runtime.learning.posteriors.solvers import posterior_of

        return posterior_of(lowering, budget)

    return posterior
