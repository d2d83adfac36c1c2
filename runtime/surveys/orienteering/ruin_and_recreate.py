"""Kernels that improve a team's trips: take some sites out, fill up greedily, and keep the result as annealing would.

Schrimpf, Schneider, Stamm-Wilbrandt and Dueck, 2000, "Record breaking optimization results using the ruin and recreate
principle". Sites that are planned near each other share their prizes, as in Goldberg and Richardson, 1987, "Genetic
algorithms with sharing for multimodal function optimization". Distances are worked out as they are needed.
"""

import math
from typing import NamedTuple

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.kernels import kernel, subroutine

_MOST_RUINED = 16  # sites, unless a whole trip is
_POOL = 24  # sites that may fill a gap, and _POOL_FOR_EACH more for each that was taken out
_POOL_FOR_EACH = 4
_SEEDED = 0.3  # share of the steps that force in a site from anywhere
_WHOLE = 1.0  # sites in a step, on average, that go because their whole trip does
_SCATTERED = 0.4  # share of the steps that take out sites anywhere
_FAR = 0.8  # up to this share, the others make room for a seed far from it
_HEAT = 0.15  # at first, in usual prizes
_NOISE = 0.3  # of a site's merit
_NEAR_ENOUGH = 0.97  # of the next best merit, which may be stale too
_ROUNDING = 1e-12
_STRICT = np.True_  # not literals, for each of which numba would compile anew
_LOOSE = np.False_


class Terrain(NamedTuple):
    points: Floats  # [stop, 3]; NaN is at no distance from anywhere
    curvature: float  # 1 over the globe's diameter, or 0
    travel: float
    costs: Floats
    spacing: float
    members: Mask  # [site, quota]
    end: int  # the stop at which trips end


class Terms(NamedTuple):
    """What one state asks. Prizes, and prices times `alpha`, are at most 1."""

    prizes: Floats  # of each site
    kept: Mask  # sites that must stay
    rooms: Ints  # of each trip
    purses: Floats  # likewise
    dues: Ints  # visits that each quota must get
    caps: Floats  # and may get
    purse: float  # of all trips together
    alpha: float
    overlap: float  # the share that sites in one place take in each other's prize
    reach: float  # the distance at which that has fallen to 0


Asked = tuple[Floats, Mask, Ints, Floats, Ints, Floats, Floats]  # `Terms` of many states, the numbers in one array


class Tours(NamedTuple):
    stops: Ints  # [trip, place]: where it begins, its sites, and where it ends
    sizes: Ints  # of each trip, in sites
    legs: Floats  # [trip, place]: the distance to the next stop
    spent: Floats  # on each trip, more than if it had no site
    counts: Ints  # of each quota
    shares: Floats  # of each planned site: what the others take
    planned: Mask


class Scratch(NamedTuple):
    legs: Floats  # these five are for `Tours`
    spent: Floats
    counts: Ints
    shares: Floats
    planned: Mask
    keys: Floats  # of each site: the least are taken out
    pool: Ints  # sites that may be added
    merits: Floats  # of those
    odds: Floats
    now_stops: Ints
    now_sizes: Ints
    best_stops: Ints
    best_sizes: Ints
    stream: Ints  # the state of the random numbers


def scratch(land: Terrain, stops: Ints) -> Scratch:
    """For trips of this shape [trip, place]."""
    sites, quotas = land.members.shape
    pooled = stops.size + sites
    return Scratch(
        legs=np.empty(stops.shape),
        spent=np.empty(len(stops)),
        counts=np.empty(quotas, np.int64),
        shares=np.empty(sites),
        planned=np.empty(sites, bool),
        keys=np.empty(sites),
        pool=np.empty(pooled, np.int64),
        merits=np.empty(pooled),
        odds=np.empty(pooled),
        now_stops=np.empty_like(stops),
        now_sizes=np.empty(len(stops), np.int64),
        best_stops=np.empty_like(stops),
        best_sizes=np.empty(len(stops), np.int64),
        stream=np.empty(1, np.int64),
    )


@subroutine
def _draw(stream: Ints) -> float:
    """From 0 to 1, by the minimal standard generator, so that a plan depends on nothing but its terms."""
    stream[0] = stream[0] * 48271 % 2147483647
    return float(stream[0] / 2147483647)


@subroutine
def _distance(land: Terrain, here: int, there: int) -> float:
    x = land.points[here, 0] - land.points[there, 0]
    y = land.points[here, 1] - land.points[there, 1]
    z = land.points[here, 2] - land.points[there, 2]
    square = x * x + y * y + z * z
    chord = math.sqrt(square) if square > 0 else 0.0
    sine = chord * land.curvature
    if sine < 0.002:
        return float(chord * (1 + sine * sine * (1 / 6 + sine * sine * 0.075)))  # the series of the arcsine
    return math.asin(min(sine, 1.0)) / land.curvature


@subroutine
def _share(terms: Terms, distance: float) -> float:
    return terms.overlap * (1 - distance / terms.reach) ** 2 if distance < terms.reach else 0.0


@subroutine
def _duty(tours: Tours) -> float:
    """The reward for a site that must stay or is due, which outweighs all prizes and prices."""
    return 4.0 * tours.stops.size


@subroutine
def _tally(land: Terrain, terms: Terms, tours: Tours) -> float:
    """Bring all up to date with the stops, and say what they are worth."""
    stops = tours.stops
    worth = 0.0
    for quota in range(len(tours.counts)):
        tours.counts[quota] = 0
    for trip in range(len(stops)):
        size = tours.sizes[trip]
        stops[trip, size + 1] = land.end
        way = -_distance(land, stops[trip, 0], land.end)
        spent = 0.0
        for place in range(size + 1):
            tours.legs[trip, place] = _distance(land, stops[trip, place], stops[trip, place + 1])
            way += tours.legs[trip, place]
        for place in range(1, size + 1):
            site = stops[trip, place]
            spent += land.costs[site]
            tours.planned[site] = True
            tours.shares[site] = 0.0
            for quota in range(len(tours.counts)):
                tours.counts[quota] += land.members[site, quota]
            for earlier in range(trip + 1 if terms.overlap > 0 and not terms.kept[site] else 0):
                for other in stops[earlier, 1 : place if earlier == trip else tours.sizes[earlier] + 1]:
                    share = 0.0 if terms.kept[other] else _share(terms, _distance(land, site, other))
                    tours.shares[site] += share
                    tours.shares[other] += share
        tours.spent[trip] = spent + land.travel * way
        worth -= terms.alpha * tours.spent[trip]
    duties = 0
    for trip in range(len(stops)):
        for site in stops[trip, 1 : tours.sizes[trip] + 1]:
            duties += terms.kept[site]
            worth += terms.prizes[site] / (1 + tours.shares[site])
    for quota in range(len(tours.counts)):
        duties += min(tours.counts[quota], terms.dues[quota])
    return worth + duties * _duty(tours)


@subroutine
def _offer(land: Terrain, terms: Terms, tours: Tours, site: int, is_strict: np.bool) -> tuple[float, float, int, int]:
    """What a site adds, its price, and the trip (-1 if none fits) and the place after which it is cheapest."""
    gain = terms.kept[site] * _duty(tours)
    for quota in range(len(tours.counts)):
        if land.members[site, quota]:
            if is_strict and tours.counts[quota] >= terms.caps[quota]:
                return 0.0, 0.0, -1, 0
            gain += (tours.counts[quota] < terms.dues[quota]) * _duty(tours)
    left = terms.purse
    for spent in tours.spent:
        left -= spent
    has_room = False
    for trip in range(len(tours.sizes)):
        money = min(left, terms.purses[trip] - tours.spent[trip])
        has_room |= tours.sizes[trip] < terms.rooms[trip] and land.costs[site] <= money
    if is_strict and not has_room:
        return 0.0, 0.0, -1, 0
    least = math.inf
    best_trip = -1
    best_place = 0
    shares = 0.0
    for trip in range(len(tours.sizes)):
        size = tours.sizes[trip]
        before = _distance(land, site, tours.stops[trip, 0])
        detour = math.inf
        after = 0
        for place in range(size + 1):
            other = tours.stops[trip, place + 1]
            distance = _distance(land, site, other)
            if before + distance - tours.legs[trip, place] < detour:
                detour = before + distance - tours.legs[trip, place]
                after = place
            before = distance
            if is_strict and 0 < distance < land.spacing and place < size:
                return 0.0, 0.0, -1, 0
            if distance < terms.reach and place < size and not (terms.kept[site] or terms.kept[other]):
                share = _share(terms, distance)
                shares += share
                gain -= terms.prizes[other] * share / (1 + tours.shares[other]) / (1 + tours.shares[other] + share)
        price = land.costs[site] + land.travel * detour
        fits = size < terms.rooms[trip] and price <= min(left, terms.purses[trip] - tours.spent[trip])
        if price < least and (fits or not is_strict):
            least = price
            best_trip = trip
            best_place = after
    return gain + terms.prizes[site] / (1 + shares) - terms.alpha * least, least, best_trip, best_place


@subroutine
def _insert(land: Terrain, terms: Terms, tours: Tours, site: int, price: float, trip: int, after: int) -> None:
    stops = tours.stops
    tours.shares[site] = 0.0
    for each in range(len(stops) if terms.overlap > 0 and not terms.kept[site] else 0):
        for other in stops[each, 1 : tours.sizes[each] + 1]:
            share = 0.0 if terms.kept[other] else _share(terms, _distance(land, site, other))
            tours.shares[site] += share
            tours.shares[other] += share
    for place in range(tours.sizes[trip] + 1, after, -1):
        stops[trip, place + 1] = stops[trip, place]
        tours.legs[trip, place + 1] = tours.legs[trip, place]
    stops[trip, after + 1] = site
    tours.legs[trip, after] = _distance(land, stops[trip, after], site)
    tours.legs[trip, after + 1] = _distance(land, site, stops[trip, after + 2])
    tours.sizes[trip] += 1
    tours.spent[trip] += price
    tours.planned[site] = True
    for quota in range(len(tours.counts)):
        tours.counts[quota] += land.members[site, quota]


@subroutine
def _fill(land: Terrain, terms: Terms, tours: Tours, room: Scratch, count: int, thrift: float, noise: float) -> None:
    """Add the pool's site of most gain over 1 + thrift x price, while one pays. A merit is renewed when it leads."""
    pool = room.pool[:count]
    merits = room.merits
    odds = room.odds
    for at in range(count):
        merits[at] = math.inf
        odds[at] = 1 + noise * _draw(room.stream)
    unknown = 0  # no merit before this one is infinite
    while True:
        while unknown < len(pool) and merits[unknown] < math.inf:
            unknown += 1
        at = unknown
        second = 0.0
        if at == len(pool):
            at = 0
            for other in range(1, len(pool)):
                second = max(second, min(merits[other], merits[at]))
                at = other if merits[other] > merits[at] else at
            if not (len(pool) and merits[at] > 0):
                return
        site = pool[at]
        merits[at] = -1.0
        if tours.planned[site]:
            continue
        gain, price, trip, after = _offer(land, terms, tours, site, _STRICT)
        if trip < 0:
            continue
        merit = odds[at] * max(gain, 0.0) / (1 + thrift * max(price, 0.0))
        if unknown < len(pool) or merit < _NEAR_ENOUGH * second or merit == 0:
            merits[at] = merit
            continue
        _insert(land, terms, tours, site, price, trip, after)
        near = (tours.legs[trip, after] + tours.legs[trip, after + 1]) / 3
        for other in range(len(pool)):  # these may be on the way now
            if merits[other] >= 0 and _distance(land, site, pool[other]) < near:
                merits[other] = math.inf
        unknown = 0


@subroutine
def _two_opt(land: Terrain, stops: Ints, legs: Floats, size: int) -> None:
    saved = land.travel > 0
    while saved:
        saved = False
        for first in range(1, size):
            for last in range(first + 1, size + 1):
                old = (legs[first - 1] + legs[last]) * (1 - _ROUNDING)
                to = _distance(land, stops[first - 1], stops[last])
                if to < old and to + _distance(land, stops[first], stops[last + 1]) < old:
                    for step in range((last - first + 1) // 2):
                        stops[first + step], stops[last - step] = stops[last - step], stops[first + step]
                    for place in range(first - 1, last + 1):
                        legs[place] = _distance(land, stops[place], stops[place + 1])
                    saved = True


@subroutine
def _take_out(tours: Tours, keys: Floats) -> int:
    """The site of least key."""
    trip = 0
    place = 0
    for each in range(len(tours.sizes)):
        for at in range(1, tours.sizes[each] + 1):
            if not place or keys[tours.stops[each, at]] < keys[tours.stops[trip, place]]:
                trip = each
                place = at
    site = int(tours.stops[trip, place])
    for at in range(place, tours.sizes[trip] + 1):
        tours.stops[trip, at] = tours.stops[trip, at + 1]
    tours.sizes[trip] -= 1
    tours.planned[site] = False
    return site


@subroutine
def _copy(stops: Ints, sizes: Ints, to_stops: Ints, to_sizes: Ints) -> None:
    for trip in range(len(sizes)):
        to_sizes[trip] = sizes[trip]
        for place in range(sizes[trip] + 2):
            to_stops[trip, place] = stops[trip, place]


@subroutine
def _ruin(land: Terrain, terms: Terms, tours: Tours, listed: Ints, pool: Ints, keys: Floats, stream: Ints) -> int:
    """Take some sites out, and perhaps force one in. Returns how many sites it put in the pool."""
    total = 0
    for size in tours.sizes:
        total += size
    centre = listed[int(_draw(stream) * len(listed))]
    is_seeded = (_draw(stream) < _SEEDED or not total) and not tours.planned[centre]
    chosen = int(_draw(stream) * len(tours.sizes))
    if tours.sizes[chosen] and not is_seeded:
        centre = tours.stops[chosen, 1 + int(_draw(stream) * tours.sizes[chosen])]
    way = _draw(stream)
    is_whole = way < _WHOLE / max(tours.sizes[chosen], _MOST_RUINED)
    wanted = tours.sizes[chosen] if is_whole else 1 + int(_draw(stream) * min(total, _MOST_RUINED))
    for trip in range(len(tours.sizes)):
        for site in tours.stops[trip, 1 : tours.sizes[trip] + 1]:
            if is_whole:
                keys[site] = _draw(stream) + (trip != chosen)
            elif way < _SCATTERED or not land.travel:  # anywhere, but rather those that may go
                keys[site] = _draw(stream) * (1 + 3 * terms.kept[site])
            else:  # near the centre, or far from a seed
                keys[site] = _distance(land, site, centre) * (-1 if is_seeded and way < _FAR else 1)
    count = 0
    while True:
        while count < min(wanted, total):
            pool[count] = _take_out(tours, keys)
            count += 1
        _tally(land, terms, tours)
        if not is_seeded:
            break
        _, price, trip, after = _offer(land, terms, tours, centre, _STRICT)
        if trip >= 0:
            _insert(land, terms, tours, centre, price, trip, after)
        if trip >= 0 or count == total:
            break
        wanted = 2 * count + 1
    extra = min(_POOL + _POOL_FOR_EACH * count, len(listed))
    rivals = 1 + int(_draw(stream) ** 2 * len(listed) / extra)  # for each place in the pool: the nearest wins
    for at in range(extra):
        pool[count + at] = listed[at]
        near = pool[int(_draw(stream) * count)] if count and not (is_seeded and at % 2) else centre
        least = math.inf
        for _ in range(rivals if extra < len(listed) else 0):
            site = listed[int(_draw(stream) * len(listed))]
            if _distance(land, site, near) < least:
                least = _distance(land, site, near)
                pool[count + at] = site
    return count + extra


@subroutine
def _thrift(terms: Terms) -> float:
    """The places that a unit of money is worth, if both are to run out together."""
    places = 0
    money = 0.0
    for trip in range(len(terms.rooms)):
        places += terms.rooms[trip]
        money += max(terms.purses[trip], 0.0) if terms.rooms[trip] else 0.0
    return places / max(min(money, terms.purse), 1e-100)


@subroutine
def _search(land: Terrain, terms: Terms, tours: Tours, room: Scratch, listed: Ints, effort: float) -> float:
    stops = tours.stops
    sizes = tours.sizes
    pool = room.pool
    keys = room.keys
    stream = room.stream
    is_hasty = effort < 0
    free = 2
    for trip in range(len(sizes)):
        for site in stops[trip, 1 : sizes[trip] + 1]:
            free += not terms.kept[site]
    steps = int(abs(effort) * free)
    now = best = -math.inf
    usual = 0.0
    for step in range(-1, steps + 2):
        is_whole = step == 0 or step > steps  # the first and the last fill from the whole list
        count = 0
        if step == 0:  # without the sites that no longer pay
            for trip in range(len(sizes)):
                for site in stops[trip, 1 : sizes[trip] + 1]:
                    keys[site] = math.inf if terms.kept[site] else terms.prizes[site] - terms.alpha * land.costs[site]
                    count += keys[site] <= 0
            for at in range(count):
                pool[at] = _take_out(tours, keys)
        if is_whole:
            _tally(land, terms, tours)
            for site in listed:
                pool[count] = site
                count += 1
        elif step > 0:
            count = _ruin(land, terms, tours, listed, pool, keys, stream)
        thrift = _thrift(terms) * (1.0 if is_whole else 10 ** (3 * _draw(stream) - 1.5))
        _fill(land, terms, tours, room, count, thrift, 0.0 if is_whole else _NOISE * _draw(stream))
        for trip in range(len(sizes) if step >= 0 else 0):
            _two_opt(land, stops[trip], tours.legs[trip], sizes[trip])
        worth = _tally(land, terms, tours)
        if worth > best + _ROUNDING:
            best = worth
            _copy(stops, sizes, room.best_stops, room.best_sizes)
        if worth >= now + _HEAT * usual * max(1 - 1.3 * step / (steps + 1), 0.0) * math.log(_draw(stream)):
            now = worth
            _copy(stops, sizes, room.now_stops, room.now_sizes)
        is_met = True
        for quota in range(len(terms.dues)):
            is_met &= tours.counts[quota] >= terms.dues[quota]
        free = 0
        prizes = 0.0
        for trip in range(len(sizes)):
            for site in stops[trip, 1 : sizes[trip] + 1]:
                tours.planned[site] = False
                free += not terms.kept[site]
                prizes += terms.prizes[site]
        usual = prizes / max(free, 1)
        if step >= steps or (is_hasty and is_met):
            _copy(room.best_stops, room.best_sizes, stops, sizes)
        else:
            _copy(room.now_stops, room.now_sizes, stops, sizes)
        for trip in range(len(sizes)):
            for site in stops[trip, 1 : sizes[trip] + 1]:
                tours.planned[site] = True
        if (is_hasty and is_met) or not len(listed):
            break
    return best


@kernel
def _state(asked: Asked, stops: Ints, sizes: Ints, room: Scratch, row: int) -> tuple[Terms, Tours]:
    prizes, kept, rooms, purses, dues, caps, numbers = asked
    purse, alpha, overlap, reach = numbers[row, 0], numbers[row, 1], numbers[row, 2], numbers[row, 3]
    terms = Terms(prizes[row], kept[row], rooms[row], purses[row], dues[row], caps[row], purse, alpha, overlap, reach)
    for site in range(len(room.planned)):
        room.planned[site] = False
    return terms, Tours(stops[row], sizes[row], room.legs, room.spent, room.counts, room.shares, room.planned)


@kernel
def improve(
    land: Terrain,
    asked: Asked,
    stops: Ints,
    sizes: Ints,
    room: Scratch,
    listed: Ints,
    effort: float,
    seed: int,
    out: Floats,
) -> None:
    """For each state, search among its `listed` sites, which -1 ends. `out` gets what its trips are then worth.

    It takes `effort` steps for each site that is planned and free to go. If that is negative, it ends once the dues are
    met.
    """
    for row in range(len(stops)):
        terms, tours = _state(asked, stops, sizes, room, row)
        count = 0
        while count < listed.shape[1] and listed[row, count] >= 0:
            count += 1
        room.stream[0] = seed
        out[row] = _search(land, terms, tours, room, listed[row][:count], effort)


@kernel
def appraise(land: Terrain, asked: Asked, stops: Ints, sizes: Ints, room: Scratch, out: Floats) -> None:
    """`out` [state, site] gets each site's merit, were there room for it, unless it holds -inf."""
    for row in range(len(stops)):
        terms, tours = _state(asked, stops, sizes, room, row)
        _tally(land, terms, tours)
        thrift = _thrift(terms)
        for site in range(out.shape[1]):
            if out[row, site] > -math.inf:
                gain, price, _, _ = _offer(land, terms, tours, site, _LOOSE)
                out[row, site] = gain / (1 + thrift * max(price, 0.0))
