"""How hard to work, and how to report on the way."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec import Struct, structs

from pdecm.runtime.parallel.executors import Executor, OneCore

_USUAL_SECONDS = 2.0  # the time limit up to which an estimate does its usual work


class Progress(Struct, frozen=True):
    activity: str
    done: float | None = None  # the fraction, where it is known
    best: float | None = None
    bound: float | None = None
    method: str | None = None  # the solver that is at work


def unreported(progress: Progress) -> None:
    """The reporter of a caller who does not watch."""


class Options(Struct, frozen=True, kw_only=True):
    exact: bool = False
    seed: int = 0
    time_limit: float | None = None
    gap: float | None = None
    methods: tuple[str, ...] = ()  # a task that has a solver of one of these names uses no other
    memory_limit: float | None = None  # in gigabytes
    policies: tuple[str, ...] = ()
    episodes: int | None = None
    report: Callable[[Progress], None] = unreported
    executor: Executor = OneCore()

    @property
    def effort(self) -> float:
        """How many times its usual work an estimate may do. A time limit may raise it."""
        return max(1.0, (self.time_limit or 0) / _USUAL_SECONDS)

    def __reduce__(self) -> tuple[Callable[[], "Options"], tuple[()]]:
        """A worker gets the same settings, but no terminal and no workers of its own."""
        settings: dict[str, Any] = structs.asdict(self) | {"report": unreported, "executor": OneCore()}
        return partial(Options, **settings), ()
