"""The time of an analysis, shared among many small searches on any number of cores."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.parallel.executors import MapInterrupted, OneCore
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Refusal

T = TypeVar("T")
R = TypeVar("R")


class Share:
    """A part of the time. Unlike a budget it can go to a worker, whose clock starts when it arrives."""

    def __init__(self, budget: Budget, search_seconds: float) -> None:
        self.budget = budget
        self._search_seconds = search_seconds

    def __reduce__(self) -> tuple[Callable[[Options, float, float], "Share"], tuple[Options, float, float]]:
        return _arrived, (self.budget.options, self.budget.seconds_left, self._search_seconds)

    def here(self) -> "Share":
        """For work that is to stay in this process."""
        budget = copy(self.budget)
        budget.options = replace(budget.options, executor=OneCore())
        return Share(budget, self._search_seconds)

    def search(self) -> Budget:
        """For one plan."""
        return self.budget.aside(self.budget.options.gap).with_time_limit(self._search_seconds)

    def map(
        self, activity: str, function: Callable[[T], R], items: Sequence[T], part: int = 0, of: int = 1
    ) -> dict[int, R]:
        """The results by their places, as far as the time and Ctrl-C allow. However late, one item is begun."""
        budget = self.budget
        begun = part > 0

        def advance(done: float) -> None:
            nonlocal begun
            begun = True
            budget.report(activity, (part + done) / of)

        def has_ended() -> bool:
            return budget.interrupted or (begun and budget.expired)

        budget.report(activity, part / of)
        try:
            work = partial(_unless_stopped, self, function)
            done = dict(enumerate(budget.options.executor.map(work, items, advance, has_ended)))
        except MapInterrupted as stop:
            if not has_ended():
                budget.interrupt()
            done = stop.finished
        return {place: each for place, each in done.items() if each is not None}


def _unless_stopped(share: Share, function: Callable[[T], R], item: T) -> R | None:
    """After Ctrl-C a step fails for lack of time, which must not lose the other items."""
    found = attempt(partial(function, item))
    if isinstance(found, Refusal) and not share.budget.interrupted:
        raise LimitError(found.cause)
    return None if isinstance(found, Refusal) else found


def _arrived(options: Options, seconds: float, search_seconds: float) -> Share:
    return Share(Budget(options).renewed(seconds), search_seconds)
