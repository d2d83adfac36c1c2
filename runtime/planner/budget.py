"""What a piece of work may spend: the options, a deadline and memory. Ctrl-C brings every deadline forward to now."""

from __future__ import annotations

import math
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy

from msgspec import structs

from pdecm.common import limits
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.planner.options import Options, Progress, unreported

PROVED_GAP = 1e-9  # what `optimal` means
_GRACE_SECONDS = 0.5  # past its deadline, in which a method can hand in what it has


class OutOfTime(LimitError):
    """A method was stopped between two of its steps."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C came before a piece of work had any answer. A search around that work still hands in its own."""


class _CtrlC:
    """One for a run, shared by all its budgets."""

    pressed_at = math.inf


class Budget:
    """The clock starts when it is made. Only a run makes one: all work within the run derives its own from that."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.seconds = math.inf if options.time_limit is None else options.time_limit  # that it began with
        self._deadline = time.monotonic() + self.seconds
        self._enforced_deadline = math.inf
        self._ctrl_c = _CtrlC()
        self._ends: tuple[Callable[[], bool], ...] = ()
        self.may_stall = False  # a search that makes no headway should end before its deadline
        self.effort = 1.0  # the share of the usual counted work that an estimate, or an exact ln Z, may take
        self._method: str | None = None
        self._phase = [Progress("Working")]  # the last report, which derived budgets share
        self.warnings: list[Diagnostic] = []  # about the model, that only solving it has shown; shared too

    def __copy__(self) -> Budget:
        """Each point of a sweep derives dozens, and the default goes by way of pickling's protocol."""
        other = object.__new__(Budget)
        other.__dict__.update(self.__dict__)
        return other

    @property
    def memory(self) -> float:
        """The bytes that one method may hold."""
        return limits.working_bytes(self.options.memory_limit)

    @property
    def interrupted(self) -> bool:
        return self._ctrl_c.pressed_at < math.inf

    @property
    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else max(0.0, self._deadline - time.monotonic())

    @property
    def expired(self) -> bool:
        """A search asks this between its steps, and then ends with its best answer."""
        return self.seconds_left == 0 or any(has_come() for has_come in self._ends)

    def interrupt(self) -> None:
        """Note a Ctrl-C, so that what is left of the run's work ends at once."""
        self._ctrl_c.pressed_at = min(self._ctrl_c.pressed_at, time.monotonic())

    def check(self) -> None:
        """For work that has no answer until it ends: raises OutOfTime once the planner has no more use for it."""
        if time.monotonic() > min(self._enforced_deadline, self._ctrl_c.pressed_at) + _GRACE_SECONDS:
            raise OutOfTime.at(None, "the time ran out", "allow more time with --time-limit")

    def empty_handed(self) -> BaseException:
        """What to raise when a search has to stop before it has any plan."""
        if self.interrupted:
            return Interrupted()
        within = f" in {self.seconds:.2g} s" if self.expired else ""
        message = f"the search found no plan that obeys the restrictions{within}, though there may be one"
        hint = "allow more time with --time-limit" if self.expired else "loosen a `require`, or `fix` some actions"
        return LimitError.at(None, message, hint)

    def gap(self, default: float = PROVED_GAP) -> float:
        """The relative gap at which a step of a search is no longer worth taking."""
        if self.options.gap is not None:
            return self.options.gap
        return PROVED_GAP if self.options.exact else default

    def report(
        self, activity: str, done: float | None = None, best: float | None = None, bound: float | None = None
    ) -> None:
        self._phase[0] = Progress(activity, done, best, bound, self._method)
        self.options.report(self._phase[0])

    def warn(self, warnings: Iterable[Diagnostic]) -> None:
        """Each is told once in a run."""
        self.warnings += [each for each in dict.fromkeys(warnings) if each not in self.warnings]

    def handed_to(self, method: str, activity: str = "Solving") -> Budget:
        """For a solver that begins now, whose name its reports then bear."""
        other = copy(self)
        other._method = method
        other.report(activity)
        return other

    def report_interlude(self, activity: str | None) -> None:
        """For what holds up any phase, such as compiling. None goes back to the phase."""
        self.options.report(Progress(activity) if activity else self._phase[0])

    def child(self, share: float = 1.0, at_most: float = math.inf) -> Budget:
        """For a part of the work: this share of the time that is left, and at most so many seconds."""
        return self.renewed(min(share * self.seconds_left, at_most))

    def renewed(self, seconds: float) -> Budget:
        """With a clock of its own. What stops this budget's work still stops that one's."""
        other = copy(self)
        other.seconds = seconds
        other._deadline = time.monotonic() + seconds
        return other

    def for_search(self) -> Budget:
        """The whole of --time-limit, or of its default, from now. If no flag says when to stop, it may stall."""
        options = self.options
        other = self.renewed(limits.SEARCH_SECONDS if options.time_limit is None else options.time_limit)
        other.may_stall = options.time_limit is None and options.gap is None and not options.exact
        return other

    def until(self, has_come: Callable[[], bool]) -> Budget:
        """It is also `expired` once this says so, and so are those derived from it."""
        other = copy(self)
        other._ends = (*self._ends, has_come)
        other.may_stall = False
        return other

    def with_time_limit(self, seconds: float | None) -> Budget:
        """As if that were --time-limit: for one of several searches that have to share it. None is no limit."""
        other = self.renewed(math.inf if seconds is None else seconds)
        other.options = structs.replace(self.options, time_limit=seconds)
        return other

    def aside(self, gap: float | None = None) -> Budget:
        """For a side question, such as what one more unit is worth: the flags about the answer itself do not apply."""
        other = copy(self)
        other.options = structs.replace(self.options, exact=False, gap=gap, methods=(), report=unreported)
        other._phase = list(self._phase)
        return other

    def with_effort(self, effort: float) -> Budget:
        """For a figure that the user did not ask for, and so should not wait for."""
        other = copy(self)
        other.effort = effort
        return other

    def inexact(self) -> Budget:
        """For a task to which --exact does not apply."""
        other = copy(self)
        other.options = structs.replace(self.options, exact=False)
        return other

    def enforced(self) -> Budget:
        """For a method that the planner can do without, so that `check` ends it at the deadline."""
        other = copy(self)
        other._enforced_deadline = min(self._enforced_deadline, self._deadline)
        return other

    @contextmanager
    def in_force(self) -> Iterator[None]:
        token = _IN_FORCE.set(self)
        try:
            yield
        finally:
            _IN_FORCE.reset(token)

    @contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Make the first Ctrl-C end a search at its next check, so that its best answer is kept."""

        def note(*_: object) -> None:
            self.interrupt()
            signal.signal(signal.SIGINT, signal.default_int_handler)

        ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler and not self.interrupted
        try:
            if ours:
                signal.signal(signal.SIGINT, note)
        except ValueError:  # only the main thread hears signals
            ours = False
        try:
            yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)


_IN_FORCE: ContextVar[Budget] = ContextVar("budget")
_UNLIMITED = Budget(Options())


def budget_in_force() -> Budget:
    """That of the running solver, for the few places that every method passes through, such as the tape."""
    return _IN_FORCE.get(_UNLIMITED)
