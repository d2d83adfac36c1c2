"""Cost a task's solvers, and put them in the order in which to run them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.planner.budget import Budget, Interrupted
from pdecm.runtime.planner.solver import (
    WORK_PER_SECOND,
    Answer,
    Bound,
    Cost,
    Guarantee,
    Prepared,
    Problem,
    Refusal,
    Solver,
)
from pdecm.runtime.planner.trace import Considered, Trace, Verdict

T = TypeVar("T")


class Candidate(Struct, Generic[Answer], frozen=True):
    method: str
    prepared: Prepared[Answer]
    is_last: bool  # no other is left to turn to
    is_baseline: bool = False
    is_postponed: bool = False  # neither it nor any that is left fits the time


class Candidates(Generic[Problem, Answer]):
    """The solvers that accept a problem: in the list's order those that take `patience` seconds at most, and then
    the others, the cheapest first. Each is prepared only when its turn comes, so an easy problem pays for one."""

    def __init__(
        self,
        solvers: Sequence[Solver[Problem, Answer]],
        problem: Problem,
        budget: Budget,
        patience: float,
        by_turns: bool = False,
    ) -> None:
        wanted = set(map(spelling, budget.options.methods))
        forced = [each for each in solvers if wanted and wanted.intersection(map(spelling, (each.name, *each.nested)))]
        self._solvers = [each for each in solvers if not forced or each.is_baseline or each in forced]
        self._baselines = {each.name for each in solvers if each.is_baseline and len(self._solvers) > 1}
        self._unreached = iter(self._solvers)
        self.is_forced = bool(forced)
        # Among solvers that take turns, one that proves nothing alone still shortens the proof.
        self._needs_proof = budget.options.exact and (self.is_forced or not by_turns)
        self._by_turns = by_turns
        self._problem = problem
        self._budget = budget
        self._patience = patience
        self._entries: dict[str, Considered] = {}
        self._postponed: list[tuple[str, Prepared[Answer]]] = []

    def __iter__(self) -> Iterator[Candidate[Answer]]:
        postponed = self._postponed
        for solver in self._unreached:
            if (prepared := self._prepare(solver)) is None:
                continue
            if solver.name in self._baselines:
                yield Candidate(solver.name, prepared, is_last=False, is_baseline=True)
            elif prepared.cost.seconds > self._patience:
                self.refuse(solver.name, _too_slow(prepared.cost), "in reserve")
                postponed.append((solver.name, prepared))
            else:
                yield Candidate(solver.name, prepared, is_last=solver is self._solvers[-1] and not postponed)
        postponed.sort(key=lambda each: each[1].cost.work)
        while postponed:
            yield Candidate(*postponed.pop(0), is_last=not postponed, is_postponed=True)

    def baselines_left(self) -> Iterator[Candidate[Answer]]:
        """Those whose turn has not come."""
        for solver in self._unreached:
            if solver.name in self._baselines and (prepared := self._prepare(solver)) is not None:
                yield Candidate(solver.name, prepared, is_last=False, is_baseline=True)

    def postpone(self, candidate: Candidate[Answer], seconds: float) -> None:
        """It was stopped, and is now taken to need so long. If its turn comes again, it begins anew."""
        solver = next(each for each in self._solvers if each.name == candidate.method)

        def run(budget: Budget, incumbent: Answer | None) -> Iterator[Answer | Bound]:
            if isinstance(prepared := solver.prepare(self._problem, budget), Refusal):
                raise LimitError(prepared.cause)
            return prepared.run(budget, incumbent)

        cost = Cost(seconds * WORK_PER_SECOND, candidate.prepared.cost.memory)
        self._postponed.append((solver.name, Prepared(cost, candidate.prepared.guarantee, run)))

    def mark(self, method: str, verdict: Verdict) -> None:
        self._entries[method] = replace(self._entries[method], verdict=verdict, refusal=None)

    def refuse(self, method: str, refusal: Refusal, verdict: Verdict = "declines") -> None:
        entry = self._entries.get(method, Considered(method, verdict))
        self._entries[method] = replace(entry, verdict=verdict, refusal=refusal)

    def trace(self) -> Trace:
        return Trace(tuple(self._entries.values()))

    def failure(self) -> BaseException:
        """What to raise when no solver has an answer."""
        if self._budget.interrupted:
            return Interrupted()
        entries = (entry for entry in self._entries.values() if entry.method not in self._baselines)
        refusals = {entry.method: entry.refusal for entry in entries if entry.refusal}
        if not refusals:
            return LimitError.at(None, "no method found an answer, though there may be one")
        named = (name for name in refusals if is_forced(name, self._budget))  # and not one that it is reached through
        unsuited = next(named, next(iter(refusals)))
        method = next((name for name, refusal in refusals.items() if refusal.is_past_limit), unsuited)
        cause = refusals[method].cause
        if self.is_forced:
            hint = "leave out --method, or see `pdecm explain` for the methods that suit"
            return LimitError(replace(cause, message=f"{method} declines: {cause.message}", hint=hint))
        return LimitError(cause)

    def _prepare(self, solver: Solver[Problem, Answer]) -> Prepared[Answer] | None:
        # Turns are too short, and too many, to be announced.
        own = self._budget if self._by_turns else self._budget.handed_to(solver.name, "Preparing")
        with own.in_force():
            prepared = attempt(lambda: solver.prepare(self._problem, self._budget))
        if isinstance(prepared, Refusal):
            self.refuse(solver.name, prepared)
            return None
        self._entries[solver.name] = Considered(
            solver.name, "in reserve", prepared.cost, prepared.guarantee, nested=solver.nested
        )
        if solver.name in self._baselines:
            return prepared
        if self._needs_proof and prepared.guarantee is not Guarantee.EXACT:
            self.refuse(solver.name, Refusal.unsuited("it proves nothing, and --exact asks for a proof"))
            return None
        if prepared.cost.memory > self._budget.memory:
            self.refuse(solver.name, Refusal(past_memory(prepared.cost.memory, self._budget)))
            return None
        return prepared


def attempt(work: Callable[[], T]) -> T | Refusal:
    """The result of work that one can do without, or the limit that it met. To try another way, list two solvers."""
    try:
        return work()
    except LimitError as error:
        return Refusal.of(error)


def past_memory(needed: float, budget: Budget) -> Diagnostic:
    message = f"it needs {needed / 1e9:.3g} GB of memory, and the limit is {budget.memory / 1e9:g} GB"
    return Diagnostic(message, None, "allow more with --memory-limit, or make the model smaller")


def is_forced(method: str, budget: Budget) -> bool:
    """Whether --method names it, so that it should run even where another would be cheaper."""
    return spelling(method) in map(spelling, budget.options.methods)


@cache
def spelling(method: str) -> str:
    """A name as --method matches it: `Gibbs sampling` is also `gibbs-sampling`."""
    return " ".join(method.casefold().replace("-", " ").replace("_", " ").split())


def _too_slow(cost: Cost) -> Refusal:
    message = f"it would take about {cost.seconds:.2g} s"
    return Refusal(Diagnostic(message, None, "allow more time with --time-limit"))


def not_exactly(reason: str, budget: Budget) -> Refusal:
    """For an exact method that declines. That is what stands in the way only where an estimate will not do."""
    hint = "--exact refuses estimates; leave it out to get one" if budget.options.exact else None
    return Refusal(Diagnostic(reason, None, hint), is_past_limit=budget.options.exact)
