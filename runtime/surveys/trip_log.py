"""Which trip each entry of a survey's log belongs to, where it does not say so itself."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints, Mask, run_starts
from pdecm.runtime.surveys.rules import NO_SITE, Rules

UNMARKED = -1  # in the place of a round or a crew


class Trip(Struct, frozen=True, eq=False):
    round: int
    crew: int
    rows: Ints


def logged_trips(rules: Rules, sites: Ints, skipped: Mask, rounds: Ints, crews: Ints) -> list[Trip]:
    """By round and crew. An entry that lacks either is in the trip before it, if `batch` and the budget allow."""
    log = _Log(rules, sites, skipped)
    starts = run_starts(crews).tolist()
    ends = dict(zip(starts, [*starts[1:], len(sites)], strict=False))  # of each run of one crew's entries
    round_ = crew = 0
    for row, (own_round, own_crew) in enumerate(zip(rounds.tolist(), crews.tolist(), strict=True)):
        if own_crew != UNMARKED and own_round != UNMARKED:
            round_, crew = own_round, own_crew
        elif own_round != UNMARKED:
            crew = crew if own_round == round_ else 0
            round_ = own_round
            crew += crew + 1 < rules.crews and not log.fits(round_, crew, row, row + 1)
        elif own_crew != UNMARKED:
            crew = own_crew
            latest = log.latest.get(crew, int(rounds[:row].max(initial=0)))
            round_ = latest if log.fits(latest, crew, row, ends.get(row, row + 1)) else max(latest + 1, round_)
        elif not log.fits(round_, crew, row, row + 1):
            round_, crew = (round_, crew + 1) if crew + 1 < rules.crews else (round_ + 1, 0)
        log.add(round_, crew, row)
    return [Trip(*key, np.array(rows)) for key, rows in sorted(log.trips.items())]


class _Log:
    def __init__(self, rules: Rules, sites: Ints, skipped: Mask) -> None:
        self._rules = rules
        self._sites = sites
        self._skipped = skipped
        self.trips: dict[tuple[int, int], list[int]] = {}  # the rows of each round and crew
        self.latest: dict[int, int] = {}  # the round of each crew's last entry
        self._origins: dict[tuple[int, int], int] = {}
        self._whereabouts: dict[int, int] = {}

    def add(self, round_: int, crew: int, row: int) -> None:
        self.trips.setdefault((round_, crew), []).append(row)
        self.latest[crew] = round_
        self._origins.setdefault((round_, crew), self._whereabouts.get(crew, NO_SITE))
        if not (self._skipped[row] or self._rules.returns):
            self._whereabouts[crew] = int(self._sites[row])

    def fits(self, round_: int, crew: int, first: int, end: int) -> bool:
        """Whether that trip could go on with these rows. One that has no site yet takes any."""
        rows = np.array(self.trips.get((round_, crew), []), np.int64)
        if not len(rows := rows[~self._skipped[rows]]):
            return True
        more = first + 1 + np.flatnonzero(~self._skipped[first + 1 : end])
        route = self._sites[[*rows, first, *more]]
        rules = self._rules
        return (
            len(route) <= rules.batch and rules.legs(route, self._origins[round_, crew]).sum() <= rules.trip_allowance
        )
