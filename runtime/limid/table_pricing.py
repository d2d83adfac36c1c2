"""Backward induction as the source of a master problem's candidates: all of them at once, or a few at each price."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import NO_INTS, Floats, Mask
from pdecm.compiler.ir.operators import at_most
from pdecm.runtime.decisions.choices import Choices
from pdecm.runtime.decisions.optimum import optimum
from pdecm.runtime.decisions.plan import Plan
from pdecm.runtime.decisions.problem import Problem
from pdecm.runtime.limid.assembly import assembled
from pdecm.runtime.limid.backward_induction import Guess, Induction
from pdecm.runtime.limid.bookings import Bookings
from pdecm.runtime.limid.candidate_pool import CandidatePool
from pdecm.runtime.limid.master_problem import MasterProblem
from pdecm.runtime.limid.pricing import Inquiry, Quote
from pdecm.runtime.limid.strategy import Posed, Strategy
from pdecm.runtime.limid.utility_to_go import check_candidates
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Bound, Refusal

_BREADTH = 200  # candidates of one unit that a round carries
_CARRIED = 10_000  # and of all units


def best_of_every_candidate(bookings: Bookings, budget: Budget) -> Strategy | None:
    """Each unit has a best candidate for every use. None if no mix fits. Raises LimitError past the limits."""
    pools: list[CandidatePool] = []
    for number in range(len(bookings.ledgers)):
        pools.append(_induced(bookings, number))
        check_candidates(sum(len(pool.gains) for pool in pools), int(bookings.firsts[number + 1]))
    return best_mix(bookings, pools, budget)


def best_mix(bookings: Bookings, pools: list[CandidatePool], budget: Budget) -> Strategy | None:
    """Of these candidates of each batch. None if no mix fits."""
    master = MasterProblem(bookings)
    master.add(pools)
    if not master.is_complete:
        return None
    programme = master.programme(options := master.options())
    members = programme.sizes
    widths = programme.widths
    choices = Choices(NO_INTS, NO_INTS, NO_INTS, members, widths, {}, members, widths, programme.starts)
    problem = Problem(choices, programme.offset, programme.gains, (), programme.uses, programme.limits)
    if (solution := optimum(problem, budget)) is None:
        return None
    posed = Posed(problem, np.arange(len(problem.limits)))
    return replace(assembled(bookings, master.mix(options, solution)), solution=solution, posed=posed)


def can_weigh(bookings: Bookings, plan: Plan) -> bool:
    return plan.lowering is bookings.written and not any(batch.bans for batch in bookings.network.batches)


def worth_of(bookings: Bookings, plan: Plan) -> float:
    """Of a plan in which alike individuals do the same whatever they see; -inf if it is not feasible."""
    values = plan.assignment.values
    limits = bookings.accounts.limits
    used = np.zeros(len(bookings.accounts.caps) + 1)
    worth = sum(bookings.offsets)
    for occupancy, ledger in zip(bookings.occupancies, bookings.ledgers, strict=True):
        batch = ledger.batch
        rows = {action: math.prod(batch.shape(batch.parents[action])) for action in batch.sights}
        pool = occupancy.of_all({at: values[batch.nodes[:, [at] * count]] for at, count in rows.items()})
        if np.any(pool.uses > ledger.caps):
            return -np.inf
        used += np.bincount(ledger.rows.ravel(), (pool.uses * batch.members[:, None]).ravel(), len(used))
        worth += float(pool.gains @ batch.members)
    return worth if at_most(used[: len(limits)], limits).all() else -np.inf


def breadth_for(bookings: Bookings) -> int:
    return min(_BREADTH, max(_CARRIED // bookings.network.units, 2))


def generate_tables(bookings: Bookings, budget: Budget, breadth: int | None = None) -> Iterator[Strategy | Bound]:
    """Nothing, if no plan is found whose bookings fit."""
    from pdecm.runtime.limid.column_generation import ColumnGeneration

    pricing = TablePricing(bookings, breadth or breadth_for(bookings))
    for found in ColumnGeneration(bookings, pricing, budget).run():
        yield (
            found if isinstance(found, Bound) else replace(assembled(bookings, found), is_stationary=bookings.is_exact)
        )


class TablePricing:
    """Improves every table in turn, given the usual others. While it can, it also proves each unit's best tables."""

    def __init__(self, bookings: Bookings, breadth: int) -> None:
        self._bookings = bookings
        self._breadth = breadth
        self._can_prove = bookings.is_exact

    @property
    def enforced(self) -> Mask:
        return self._bookings.accounts.caps < np.inf

    def most_effort(self, budget: Budget) -> None:
        return None

    def quote(self, inquiry: Inquiry, budget: Budget) -> Quote:
        bookings = self._bookings
        prices = inquiry.prices
        numbers = range(len(bookings.ledgers))
        usual = [pool.tables for pool in inquiry.usual] if inquiry.usual else [{} for _ in numbers]
        good = [self._induced(number, prices, Guess(usual[number], self._breadth)) for number in numbers]
        if self._can_prove:
            best = attempt(lambda: [self._induced(number, prices) for number in numbers])
            if not isinstance(best, Refusal):
                return Quote(list(map(CandidatePool.joined, zip(good, best, strict=True))), self._highest(best, prices))
            self._can_prove = False
        return Quote(good, np.full(len(bookings.members), np.inf))

    def neighbours(
        self, usual: list[CandidatePool], prices: Floats, wanted: int, budget: Budget
    ) -> list[CandidatePool]:
        """A quote already has many."""
        return [pool.take(NO_INTS) for pool in usual]

    def _induced(self, number: int, prices: Floats, guess: Guess | None = None) -> CandidatePool:
        pool = _induced(self._bookings, number, prices, guess)
        return (
            self._bookings.occupancies[number].weighed(pool) if self._bookings.network.batches[number].loads else pool
        )

    def _highest(self, pools: list[CandidatePool], prices: Floats) -> Floats:
        master = MasterProblem(self._bookings)
        master.add(pools)
        return master.highest(master.nets(prices))


def _induced(
    bookings: Bookings, number: int, prices: Floats | None = None, guess: Guess | None = None
) -> CandidatePool:
    return Induction(bookings.network, bookings.network.batches[number], bookings.ledgers[number], prices, guess).run()
