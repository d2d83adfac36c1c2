"""The time of an analysis, shared among many small searches on any number of cores."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from pdecm.runtime.parallel.executors import MapInterrupted
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

T = TypeVar("T")
R = TypeVar("R")


class Share:
    """A part of the time. Unlike a budget it can go to a worker, whose clock starts when it arrives."""

    def __init__(self, budget: Budget, search_seconds: float) -> None:
        self.budget = budget
        self._search_seconds = search_seconds

    def __reduce__(self) -> tuple[Callable[[Options, float, float], "Share"], tuple[Options, float, float]]:
        return _arrived, (self.budget.options, self.budget.seconds_left, self._search_seconds)

    def search(self) -> Budget:
        """For one plan."""
        return self.budget.aside(self.budget.options.gap).with_time_limit(self._search_seconds)

    def map(
        self,
        activity: str,
        function: Callable[[T], R],
        items: Sequence[T],
        part: int = 0,
        of: int = 1,
        in_full: bool = False,
    ) -> dict[int, R]:
        """The results by their places, as far as the time and Ctrl-C allow. The first item is always begun.

        If it is `in_full`, all are begun but for Ctrl-C, and must heed the time themselves.
        """
        budget = self.budget
        begun = part > 0

        def advance(done: float) -> None:
            nonlocal begun
            begun = True
            budget.report(activity, (part + done) / of)

        def has_ended() -> bool:
            return budget.interrupted or (begun and not in_full and budget.expired)

        budget.report(activity, part / of)
        try:
            return dict(enumerate(budget.options.executor.map(function, items, advance, has_ended)))
        except MapInterrupted as stop:
            if not has_ended():
                budget.interrupt()
            return stop.finished


def _arrived(options: Options, seconds: float, search_seconds: float) -> Share:
    return Share(Budget(options).renewed(seconds), search_seconds)
