"""Where a real survey stands, from its visits in the order that they were written down."""

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Ints, Mask
from pdecm.grammar.diagnostics import UsageError
from pdecm.runtime.surveys.rules import Rules, Trips
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.trip_log import UNMARKED, Trip, logged_trips

PENDING = -1  # in the place of an outcome: still to be visited
SKIP = -2  # likewise: could not be reached


class Marks(Struct, frozen=True, eq=False):
    """What is written beside each entry of its trip. Both count from 0, and may be UNMARKED."""

    rounds: Ints
    crews: Ints
    is_over: bool = False  # whether all crews are said to be back, whatever is still open

    @classmethod
    def none(cls, count: int) -> "Marks":
        return cls(np.full(count, UNMARKED), np.full(count, UNMARKED))

    def take(self, rows: Ints) -> "Marks":
        return Marks(self.rounds[rows], self.crews[rows], self.is_over)


class History(Struct, frozen=True, eq=False):
    visited: Ints
    outcomes: Ints
    starts: Ints  # for each visit, how many were made before its round
    awaited: Trips  # for each crew, the rest of a trip that is under way
    skipped: Ints
    rounds: int  # that are over
    mark: int  # of the round that is open, or else of the next
    waiting: bool  # whether the open round has no place to fill
    before: Standing  # after the visits
    standing: Standing  # and after those that are awaited too; a trip that may not grow has no place left
    crews: Ints | None = None  # for each visit, where there are field rules

    @property
    def pending(self) -> Ints:
        return np.array(sum(self.awaited, ()), np.int64)

    @property
    def route(self) -> Ints:
        return np.append(self.visited, self.pending)

    @property
    def open_sites(self) -> Mask:
        """Those that may still be added, if the rounds and budgets allow."""
        is_open: Mask = ~self.standing.barred()[0]
        is_open[self.route] = False
        return is_open

    @property
    def begun(self) -> int:
        """The places of the open round that are not to be filled."""
        return int(self.standing.filled.sum())


def read_history(rules: Rules, sites: Ints, outcomes: Ints, marks: Marks | None = None) -> History:
    """Each site counts once, by its best entry: an outcome, else a skip. Visits are facts, whatever rule they break."""
    marks = marks or Marks.none(len(sites))
    if marks.is_over:
        check_rounds_may_end(rules)
    rank = np.select([outcomes >= 0, outcomes == SKIP], [0, 1], 2)
    order = np.lexsort((-marks.rounds * (rank == 2), rank, sites))
    kept = np.sort(order[np.diff(sites[order], prepend=-1) != 0])
    if rules.has_field_rules:
        return _by_trips(rules, sites[kept], outcomes[kept], marks.take(kept))
    return _by_count(rules, sites[kept], outcomes[kept])


def check_rounds_may_end(rules: Rules) -> None:
    if not rules.has_field_rules:
        message = "only a survey with `and back`, a budget per round, crews, quotas or spacing can end a round early"
        raise UsageError.at(None, message, "this one counts its rounds by their visits")


def history_of(rules: Rules, trips: Trips, outcomes: Ints) -> History:
    """After these whole rounds, on a field whose sites show these outcomes."""
    sites = np.array(sum(trips, ()), np.int64)
    rounds, crews = np.divmod(np.repeat(np.arange(len(trips)), list(map(len, trips))), rules.crews)
    return read_history(rules, sites, outcomes[sites], Marks(rounds, crews))


def _by_count(rules: Rules, sites: Ints, outcomes: Ints) -> History:
    """Visits fill rounds of `batch` in order.

    A last round that is not full is over unless one of its sites is skipped or pending. More pending sites than one
    batch are a blank form, not a batch.
    """
    route = np.append(sites[outcomes >= 0], sites[outcomes == PENDING])
    fits = len(route) <= rules.steps * rules.batch and rules.legs(route).sum() <= rules.allowance
    if np.sum(outcomes == PENDING) > rules.batch or not fits:
        sites = sites[outcomes != PENDING]
        outcomes = outcomes[outcomes != PENDING]
    visited, pending, skipped = (sites[mask] for mask in (outcomes >= 0, outcomes == PENDING, outcomes == SKIP))

    placed = np.cumsum(outcomes != SKIP)
    rounds, begun = divmod(len(visited) + len(pending), rules.batch)
    has_gap = bool(np.any((outcomes == SKIP) & (placed >= rounds * rules.batch)))
    if len(pending) and not begun:
        rounds = rounds - 1
        begun = rules.batch
        has_gap = False
    elif begun and not has_gap and not len(pending):
        rounds = rounds + 1
        begun = 0
    before = _start(rules, skipped).after_trip(visited, 0)
    standing = structs.replace(before.after_trip(pending, 0), filled=np.array([[begun]]))
    waiting = bool(len(pending)) and not has_gap
    awaited = (tuple(pending.tolist()),)
    starts = np.arange(len(visited)) // rules.batch * rules.batch
    return History(
        visited, outcomes[outcomes >= 0], starts, awaited, skipped, rounds, rounds, waiting, before, standing
    )


def _by_trips(rules: Rules, sites: Ints, outcomes: Ints, marks: Marks) -> History:
    """Only the last round can be open: while a trip has a site that is awaited, or a skip and a place to fill."""
    trips = _without_blank_form(rules, sites, outcomes, marks)
    last = max((trip.round for trip in trips if (outcomes[trip.rows] != SKIP).any()), default=-1)
    made = {trip.round for trip in trips if (outcomes[trip.rows] >= 0).any()}
    before = _start(rules, sites[outcomes == SKIP])
    order = np.array([row for trip in trips for row in trip.rows if outcomes[row] >= 0], np.int64)
    rounds = [trip.round for trip in trips for row in trip.rows if outcomes[row] >= 0]
    for earlier, trip in zip([*trips[:1], *trips], trips, strict=False):
        before = before.next_round() if earlier.round < trip.round <= last else before
        before = before.after_trip(sites[trip.rows][outcomes[trip.rows] >= 0], trip.crew)

    standing = before
    awaited: list[list[int]] = [[] for _ in range(rules.crews)]
    may_grow = np.zeros(rules.crews, bool)
    current = [trip for trip in trips if trip.round == last and trip.crew < rules.crews and not marks.is_over]
    for trip in current if len(made - {last}) < rules.steps else ():
        for site in sites[trip.rows][outcomes[trip.rows] == PENDING]:
            if standing.offers(trip.crew, site[None, None]) < np.inf and not standing.barred()[0, site]:
                standing = standing.after(site[None], trip.crew)
                awaited[trip.crew].append(int(site))
        may_grow[trip.crew] = (outcomes[trip.rows] == SKIP).any() and standing.filled[0, trip.crew] < rules.batch
    if is_open := any(awaited) or (may_grow.any() and last in made):
        standing = structs.replace(standing, filled=np.where(may_grow, standing.filled, rules.batch))
    else:
        before = standing = before.next_round()
    return History(
        sites[order],
        outcomes[order],
        np.searchsorted(rounds, rounds),
        tuple(map(tuple, awaited)),
        sites[outcomes == SKIP],
        len(made - {last} if is_open else made),
        last if is_open else max(made, default=-1) + 1,
        bool(is_open and not may_grow.any()),
        before,
        standing,
        np.array([trip.crew for trip in trips for row in trip.rows if outcomes[row] >= 0], np.int64),
    )


def _without_blank_form(rules: Rules, sites: Ints, outcomes: Ints, marks: Marks) -> list[Trip]:
    """Pending sites with no round are a batch only if they fit in one."""

    def trips_of(rows: Ints) -> list[Trip]:
        found = logged_trips(rules, sites[rows], outcomes[rows] == SKIP, marks.rounds[rows], marks.crews[rows])
        return [structs.replace(trip, rows=rows[trip.rows]) for trip in found]

    is_blank = (outcomes == PENDING) & (marks.rounds == UNMARKED)
    if is_blank.sum() <= rules.round_size:
        trips = trips_of(np.arange(len(sites)))
        if all(trip.round == trips[-1].round for trip in trips if is_blank[trip.rows].any()):
            return trips
    return trips_of(np.flatnonzero(~is_blank))


def _start(rules: Rules, skipped: Ints) -> Standing:
    return Standing.start(structs.replace(rules, closed=tuple(skipped.tolist())) if len(skipped) else rules)
