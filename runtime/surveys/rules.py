"""What a survey may do and what it pays. Nothing here knows what the sites reveal."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.globe import arcs, in_space
from pdecm.grammar.diagnostics import Span

NO_SITE = -1  # as a place, it is the start
_ROUNDING = 1e-12  # of a sum of costs: three of 0.1 fit in 0.3
_SPACING_ROUNDING = 1e-9
_DISTANCES_AT_ONCE = 1 << 20

Trips = tuple[tuple[int, ...], ...]  # the sites of each, in order


def sites_of(trips: Trips) -> list[int]:
    """Trip after trip."""
    return [site for trip in trips for site in trip]


class Quota(Struct, frozen=True, eq=False):
    members: Mask  # of each site
    least: int
    most: float
    span: Span | None = None


class Outset(Struct, frozen=True):
    """How the first round finds a crew, in the rest of a survey that is under way."""

    place: tuple[float, float] | None
    filled: int  # places of its trip that are taken
    used: float  # of its trip's budget


class Rules(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    costs: Floats  # of each site
    places: Floats  # [site, 2], as written; NaN for a site with no `at`
    steps: int
    batch: int = 1  # of one trip
    budget: float = math.inf
    alpha: float = 0.0
    travel: float = 0.0
    start: tuple[float, float] | None = None  # without one, the first visit costs no travel
    closed: tuple[int, ...] = ()  # sites that cannot be reached
    is_on_globe: bool = False  # places are then longitude and latitude, and distances are in metres
    returns: bool = False  # whether each trip ends at the start; if not, a crew goes on from where it is
    crews: int = 1  # trips in a round
    trip_budget: float = math.inf
    spacing: float = 0.0
    quotas: tuple[Quota, ...] = ()
    outsets: tuple[Outset, ...] = ()  # of each crew

    def among(self, chosen: Mask, **changes: object) -> "Rules":
        """For only these sites. `changes` speak of all of them."""
        rules = structs.replace(self, **changes)
        quotas = tuple(structs.replace(quota, members=quota.members[chosen]) for quota in rules.quotas)
        return structs.replace(rules, costs=rules.costs[chosen], places=rules.places[chosen], quotas=quotas)

    def pooled(self) -> "Rules":
        """With one crew that does the work of all, where it cannot matter which of them visits a site."""
        if self.crews == 1 or self.travel or self.trip_budget < math.inf:
            return self
        outset = Outset(None, sum(min(outset.filled, self.batch) for outset in self.outsets), 0.0)
        return structs.replace(self, crews=1, batch=self.round_size, outsets=(outset,))

    @property
    def count(self) -> int:
        return len(self.costs)

    @property
    def has_trips(self) -> bool:
        """Whether it matters where one trip ends and the next begins."""
        return self.returns or self.crews > 1 or self.trip_budget < math.inf

    @property
    def has_field_rules(self) -> bool:
        """Whether rules can cut a round short, so that rounds cannot be counted from the number of visits."""
        return self.has_trips or self.spacing > 0 or bool(self.quotas)

    @property
    def plans_routes(self) -> bool:
        """Whether a trip's sites and their order are worth choosing together."""
        return self.has_trips and self.travel > 0

    @cached_property
    def points(self) -> Floats:
        """[site, axis]: Cartesian, in the units of distance."""
        return self.stops[: self.count]

    @cached_property
    def stops(self) -> Floats:
        """The points of the sites and, counting back from the end, of the start and of each crew's outset."""
        others = [*(outset.place for outset in reversed(self.outsets)), self.start]
        places = np.vstack([self.places, *(place or (np.nan, np.nan) for place in others)])
        return in_space(places) if self.is_on_globe else places

    @cached_property
    def members(self) -> Mask:
        """[site, quota]"""
        return np.array([quota.members for quota in self.quotas], bool).reshape(len(self.quotas), self.count).T.copy()

    @cached_property
    def dearest(self) -> float:
        """No price is higher."""
        across = 2 * self.distances(np.array(0), np.arange(len(self.stops))).max()
        return float(self.costs.max(initial=0) + 2 * self.travel * across)

    @cached_property
    def is_out_of_range(self) -> Mask:
        """Of each site, whether no trip can pay for it."""
        least = self.prices(np.array(NO_SITE), np.arange(self.count)) if self.returns else self.costs
        return np.asarray(least > self.trip_allowance)

    @property
    def allowance(self) -> float:
        """The budget, with room for float rounding."""
        return self.budget + _ROUNDING * abs(self.budget)

    @property
    def trip_allowance(self) -> float:
        return self.trip_budget * (1 + _ROUNDING)

    @property
    def least_distance(self) -> float:
        """The spacing, with room for float rounding."""
        return self.spacing * (1 - _SPACING_ROUNDING)

    @property
    def round_size(self) -> int:
        return self.crews * self.batch

    @cached_property
    def trip_room(self) -> int:
        """The most sites that a trip can hold."""
        return min(self.batch, self._affordable(min(self.allowance, self.trip_allowance)))

    @cached_property
    def depth(self) -> int:
        """The most sites that any history can hold."""
        return min(self.steps * self.crews * self.trip_room, self._affordable(self.allowance))

    @property
    def usual_round(self) -> float:
        """About how many sites a round visits, if it goes from neighbour to neighbour."""
        price = float(self.costs.mean()) + (self.dearest - self.costs.max()) / 4 / math.sqrt(self.count)
        return float(min(self.room(), self.crews * self.trip_budget / price if price else math.inf))

    @property
    def rounds(self) -> int:
        """The most rounds that any history can use, since each visits a site, unless it was begun."""
        is_begun = self.has_field_rules and any(outset.filled for outset in self.outsets)
        return min(self.steps, self.depth + is_begun)

    def room(self, begun: int = 0) -> int:
        """The places of a round's batch, of which each crew has as many. Those that are `begun` may be left out."""
        return self.crews * min(self.batch - begun * (self.crews == 1), self.trip_room, self.depth)

    def distances(self, here: Ints, there: Ints) -> Floats:
        """The two broadcast. From a start that is not given, it is 0."""
        way = self.stops[there] - self.stops[here]
        if self.is_on_globe:
            return np.nan_to_num(arcs(np.sqrt(np.einsum("...i,...i", way, way))))
        return np.asarray(np.nan_to_num(np.hypot(way[..., 0], way[..., 1])))

    def way_back(self, last: Ints) -> Floats:
        """The cost of ending a trip there."""
        return self._ways_back[last]

    def prices(self, last: Ints, sites: Ints) -> Floats:
        """What a trip costs more if it goes on to `sites` after `last`, the way back included. The two broadcast."""
        if not self.travel:
            return np.broadcast_to(self.costs[sites], np.broadcast_shapes(last.shape, sites.shape))
        prices = np.asarray(self.costs[sites] + self.travel * self.distances(last, sites))
        return prices + (self.way_back(sites) - self.way_back(last)) if self.returns else prices

    def legs(self, route: Sequence[int] | Ints, last: int = NO_SITE) -> Floats:
        """The price of each visit of one trip."""
        stops = np.array([last, *route], np.int64)
        return self.prices(stops[:-1], stops[1:])

    def walked(self, trips: Trips) -> Floats:
        """The price of each visit of a whole survey, which has one trip for each crew in each round."""
        lasts = [NO_SITE] * self.crews
        prices = [np.zeros(0)]
        for number, trip in enumerate(trips):
            prices.append(self.legs(trip, lasts[number % self.crews]))
            if trip and not self.returns:
                lasts[number % self.crews] = trip[-1]
        return np.concatenate(prices)

    def trips_in(self, batch: Ints) -> Trips:
        """Each crew's, from a round's batch."""
        return tuple(tuple(own[own != NO_SITE].tolist()) for own in np.split(batch, self.crews))

    def batch_of(self, trips: Trips) -> Ints:
        """The other way round."""
        room = self.room() // self.crews
        return np.array([(*trip, *[NO_SITE] * (room - len(trip))) for trip in trips], np.int64).ravel()

    def crowded_by(self, sites: Ints) -> Mask:
        """[site given, site]: whether `spacing` forbids to visit both."""
        crowded = np.zeros((len(sites), self.count), bool)
        step = max(_DISTANCES_AT_ONCE // max(self.count, 1), 1)
        for first in range(0, len(sites), step):
            distances = self.distances(sites[first : first + step, None], np.arange(self.count))
            crowded[first : first + step] = (distances > 0) & (distances < self.least_distance)
        return crowded

    @cached_property
    def _ways_back(self) -> Floats:
        return self.returns * self.travel * self.distances(np.arange(len(self.stops)), np.array(NO_SITE))

    def _affordable(self, allowance: float) -> int:
        return int(np.sum(np.cumsum(np.sort(self.costs)) <= allowance))
