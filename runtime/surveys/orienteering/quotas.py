"""Keep an `at least` within reach.

A *reserve* is a list of trips that would pay what the quotas are still owed. A batch stands if one is found for the
rounds after it. If not, the round is planned around the reserve that was there before it.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.surveys.orienteering.itineraries import Itineraries
from pdecm.runtime.surveys.refusals import out_of_reach
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.visit_sequences import MOST_SITES, VisitSequences, enumerate_sequences

_EFFORTS = (0.0, 4.0, 4.0)  # steps for each site, in each search for a reserve
_LAST_EFFORTS = (*_EFFORTS, *[30.0] * 6)  # where there is no other batch to fall back on
_ENUMERATED = 1e8  # work, to go through every way of going on
_AT_A_GLANCE = 1e6

Planner = Callable[[Ints, Itineraries], None]  # improves the plans of these rows


class Reserve(Struct, frozen=True, eq=False):
    now: Ints  # [state, crew, place]: the trips of this round
    later: Ints  # [state, place]: the sites of the others
    later_cost: Floats
    is_enough: Mask


def within_quotas(standing: Standing, taken: Mask, going: Mask, rounds: int, batches: Ints, plan: Planner) -> Ints:
    """The batches, or others in their place. `rounds` are left, this one included."""
    rows = np.flatnonzero(going & standing.owed.any(axis=1))
    rows = rows[~_may_go(standing.take(rows), taken[rows], rounds, batches[rows])]
    if not len(rows):
        return batches
    standing = standing.take(rows)
    taken = taken[rows]
    reserve = _find_reserve(standing, taken, rounds, _LAST_EFFORTS)
    plans = _around(reserve, standing, taken)
    plan(rows, plans)
    planned = _laid_out(plans.routes, batches.shape[1])
    is_unsafe = reserve.is_enough & ~_may_go(standing, taken, rounds, planned)
    planned[is_unsafe] = _laid_out(reserve.now, batches.shape[1])[is_unsafe]
    known: dict[bytes, Ints | None] = {}
    for row in np.flatnonzero(~reserve.is_enough):
        own = standing.take(np.array([row]))
        key = taken[row].tobytes() + own.last.tobytes() + own.spent.tobytes()
        if key not in known:
            known[key] = _first_move(own, taken[row], rounds, batches.shape[1])
        if (move := known[key]) is not None:
            planned[row] = move
    batches = batches.copy()
    batches[rows] = planned
    return batches


def is_within_reach(standing: Standing, taken: Mask, rounds: int) -> bool | None:
    """Whether the only state can meet its quotas. None if no way is found, and none is ruled out."""
    if sequences := _every_way(standing, taken, rounds, _AT_A_GLANCE)[0]:  # which needs no kernel to be compiled
        return sequences.meets_quotas
    if standing.rules.depth and _find_reserve(standing, taken[None], rounds, _LAST_EFFORTS).is_enough[0]:
        return True
    sequences = _every_way(standing, taken, rounds)[0]
    return sequences.meets_quotas if sequences else None


def check_within_reach(rules: Rules) -> None:
    """Of a survey that has not begun."""
    if not (verdict := is_within_reach(Standing.start(rules), np.zeros(rules.count, bool), rules.steps)):
        raise out_of_reach(rules, is_proved=verdict is not None)


def _laid_out(routes: Ints, width: int) -> Ints:
    """Routes [state, crew, place] as batches."""
    states, crews, _ = routes.shape
    batches = np.full((states, crews, width // crews), NO_SITE)
    batches[..., : routes.shape[2]] = routes[..., : width // crews]
    return batches.reshape(states, width)


def _find_reserve(standing: Standing, taken: Mask, rounds: int, efforts: tuple[float, ...] = _EFFORTS) -> Reserve:
    """Where none is enough, it pays as much as it can."""
    rules = standing.rules
    owed = standing.owed
    most = int(min(sum(quota.least for quota in rules.quotas), rules.count))
    rooms = (rules.batch - standing.filled).clip(0, rules.trip_room) * (rounds > 0)
    purses = rules.trip_allowance - standing.used
    later = min(max(rounds - 1, 0), most)
    goes_on = bool(rules.travel and not rules.returns)
    if goes_on:  # one long way for each crew, to be cut into trips
        purses = purses + later * rules.trip_allowance if later else purses
        plans = Itineraries.empty(
            standing, taken, standing.last, (rooms + later * rules.trip_room).clip(0, most), purses
        )
    else:
        added = [(0, 0), (0, min(later * rules.crews, most))]
        origins = np.pad(standing.last, added, constant_values=NO_SITE)
        rooms = np.pad(rooms, added, constant_values=rules.trip_room).clip(0, most)
        plans = Itineraries.empty(
            standing, taken, origins, rooms, np.pad(purses, added, constant_values=rules.trip_allowance)
        )
    plans.dues[:] = owed
    rows = np.arange(len(taken))
    for seed, effort in enumerate(efforts, 1):
        some = plans.take(rows)
        some.search(np.zeros(some.kept.shape), -effort, seed)
        plans.put(rows, some)
        is_short = np.any(_counts(standing, some.routes) < some.dues, axis=1)
        has_room = some.dues.max(axis=1) <= some.rooms.sum(axis=1)
        if not len(rows := rows[is_short & has_room]):
            break
    now, rest, costs = _cut(standing, plans, rounds) if goes_on else _dealt(standing, plans)
    return Reserve(now, rest, costs, np.all(_counts(standing, now) + _counts(standing, rest) >= owed, axis=1))


def _first_move(standing: Standing, taken: Mask, rounds: int, width: int) -> Ints | None:
    """A batch after which the only state can meet its quotas, if there is one and the sites are few enough to tell."""
    sequences, sites = _every_way(standing, taken, rounds)
    if not (sequences and sequences.meets_quotas):
        return None
    batch = np.append(sites, NO_SITE)[sequences.moves[0].batches[-1]]
    return np.asarray(_laid_out(batch.reshape(1, standing.rules.crews, -1), width)[0])


def _every_way(
    standing: Standing, taken: Mask, rounds: int, work: float = _ENUMERATED
) -> tuple[VisitSequences | None, Ints]:
    """Among the sites that could help, which are given too."""
    rules = standing.rules
    is_open = ~(taken | standing.barred()[0])
    if rules.returns or not rules.travel or rules.trip_budget == np.inf:  # or else any may be a night's stop on the way
        is_open &= rules.members @ (standing.owed[0] > 0)
    sites = np.flatnonzero(is_open)
    if len(sites) > MOST_SITES:
        return None, sites
    return enumerate_sequences(rules.among(is_open, **standing.rest(rounds)), 1, work), sites


def _may_go(standing: Standing, taken: Mask, rounds: int, batches: Ints) -> Mask:
    """Whether the quotas are met after these batches, or can be. An empty one stops, unless its round was begun."""
    after = standing.after_round(batches)
    may_go = np.asarray(~after.owed.any(axis=1))
    rows = np.flatnonzero(~may_go & (np.any(batches != NO_SITE, axis=1) | standing.filled.any(axis=1)))
    if len(rows) and rounds > 1:
        may_go[rows] = _find_reserve(after.take(rows), _with_sites(taken[rows], batches[rows]), rounds - 1).is_enough
    return may_go


def _around(reserve: Reserve, standing: Standing, taken: Mask) -> Itineraries:
    """Plans for this round that leave the later trips of the reserve possible, and pay what those do not."""
    after = standing
    for sites in reserve.later.T[np.any(reserve.later != NO_SITE, axis=0)]:
        after = after.after(sites, 0)
    held = structs.replace(
        standing, spent=standing.spent + reserve.later_cost, counts=after.counts, crowded=after.crowded
    )
    plans = Itineraries.for_round(held, _with_sites(taken, reserve.later))
    plans.dues[:] = held.owed
    plans.follow(reserve.now)
    return plans


def _with_sites(taken: Mask, sites: Ints) -> Mask:
    taken = taken.copy()
    taken[np.nonzero(sites != NO_SITE)[0], sites[sites != NO_SITE]] = True
    return taken


def _counts(standing: Standing, routes: Ints) -> Ints:
    """[state, quota]"""
    sites = routes.reshape(len(routes), -1)
    return np.asarray(np.sum(standing.rules.members[sites] & (sites != NO_SITE)[..., None], axis=1))


def _dealt(standing: Standing, plans: Itineraries) -> tuple[Ints, Ints, Floats]:
    """Of trips that could be made in any order, the longest come first, unless the round was begun."""
    crews = standing.rules.crews
    routes = plans.routes
    prices = plans.prices
    if not standing.filled.any():
        order = np.argsort(-plans.sizes, axis=1, kind="stable")[..., None]
        routes = np.take_along_axis(routes, order, axis=1)
        prices = np.take_along_axis(prices, order, axis=1)
    return routes[:, :crews], routes[:, crews:].reshape(len(routes), -1), prices[:, crews:].sum(axis=(1, 2))


def _cut(standing: Standing, plans: Itineraries, rounds: int) -> tuple[Ints, Ints, Floats]:
    """Each round takes as much of a crew's way as it can. What is then left over is lost."""
    rules = standing.rules
    routes = plans.routes
    prices = plans.prices
    used = standing.used
    filled = standing.filled
    current = np.zeros(used.shape, np.int64)
    when = np.zeros(routes.shape, np.int64)
    for place in range(routes.shape[2]):
        price = prices[..., place]
        is_next = (filled >= rules.batch) | (used + price > rules.trip_allowance)
        used = np.where(is_next, 0, used) + price
        filled = np.where(is_next, 0, filled) + 1
        when[..., place] = current = np.where(price > rules.trip_allowance, rounds, current + is_next)
    is_later = (when > 0) & (when < rounds)
    later = np.where(is_later, routes, NO_SITE).reshape(len(routes), -1)
    return np.where(when == 0, routes, NO_SITE), later, np.sum(prices * is_later, axis=(1, 2))
