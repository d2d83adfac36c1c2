"""Trips that are being planned for a batch of states, and the limits within which the search may change them."""

from typing import Self

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.globe import EARTH_RADIUS
from pdecm.runtime.surveys.orienteering.ruin_and_recreate import Asked, Scratch, Terrain, appraise, improve, scratch
from pdecm.runtime.surveys.rules import NO_SITE, Rules
from pdecm.runtime.surveys.standing import Standing

_LISTED = 150  # sites that one search may choose from, and _LISTED_FOR_EACH more for each place of the trips
_LISTED_FOR_EACH = 6
_MOST_LISTED = 2000
_THRIFT = 1e-6  # of the greatest prize, for the dearest site: so that of two equal plans the cheaper wins


class Itineraries(Struct, frozen=True, eq=False):
    """Arrays have one row for each state, and are changed in place."""

    rules: Rules
    land: Terrain
    stops: Ints  # [state, trip, place]: where each begins, then its sites
    sizes: Ints  # [state, trip]
    rooms: Ints  # [state, trip]
    purses: Floats  # [state, trip]
    purse: Floats
    dues: Ints  # [state, quota]
    caps: Floats  # [state, quota]
    kept: Mask  # [state, site]
    allowed: Mask  # [state, site]
    overlaps: Floats  # [state, 2]: the share that sites in one place take in each other's prize, and its reach

    @classmethod
    def empty(cls, standing: Standing, taken: Mask, origins: Ints, rooms: Ints, purses: Floats) -> Self:
        """Trips with these origins, places and budgets [state, trip], on top of what stands."""
        rules = standing.rules
        stops = np.full((*rooms.shape, int(rooms.max(initial=0)) + 2), NO_SITE)
        stops[..., 0] = np.where(origins < 0, origins - 1, origins)  # the terrain has one more stop
        purse = rules.allowance - standing.spent
        allowed = ~(taken | standing.barred())
        return cls(
            rules,
            _terrain(rules),
            stops,
            np.zeros(rooms.shape, np.int64),
            np.array(rooms, np.int64, order="C"),
            np.array(purses, float, order="C"),
            purse,
            np.zeros_like(standing.counts),
            standing.spare,
            np.zeros(taken.shape, bool),
            allowed,
            np.zeros((len(taken), 2)),
        )

    @classmethod
    def for_round(cls, standing: Standing, taken: Mask) -> Self:
        """The rest of each crew's trip."""
        rules = standing.rules
        rooms = (rules.batch - standing.filled).clip(0, rules.room(int(standing.filled[0].sum())) // rules.crews)
        plans = cls.empty(standing, taken, standing.last, rooms, rules.trip_allowance - standing.used)
        plans.allowed[:] = standing.prices(taken) < np.inf  # no detour is cheaper than going there at once
        return plans

    def take(self, rows: Ints) -> "Itineraries":
        return Itineraries(self.rules, self.land, *(array[rows] for array in structs.astuple(self)[2:]))

    def put(self, rows: Ints, plans: "Itineraries") -> None:
        for mine, theirs in zip(structs.astuple(self)[2:], structs.astuple(plans)[2:], strict=True):
            mine[rows] = theirs

    @property
    def routes(self) -> Ints:
        """[state, trip, place], filled up with NO_SITE."""
        sites = self.stops[..., 1:-1]
        return np.where(np.arange(sites.shape[-1]) < self.sizes[..., None], sites, NO_SITE)

    @property
    def prices(self) -> Floats:
        """[state, trip, place]"""
        before = self.stops[..., :-2]
        routes = self.routes
        return np.where(routes != NO_SITE, self.rules.prices(np.where(before < NO_SITE, before + 1, before), routes), 0)

    @property
    def costs(self) -> Floats:
        return np.asarray(self.prices.sum(axis=(1, 2)))

    def follow(self, routes: Ints) -> None:
        """Begin from these, which keep to the limits."""
        width = min(routes.shape[-1], self.stops.shape[-1] - 2)
        self.stops[..., 1 : width + 1] = routes[..., :width]
        self.sizes[:] = np.sum(routes != NO_SITE, axis=-1)

    def search(self, prizes: Floats, effort: float, seed: int) -> Floats:
        """Improve the trips, and say what they are worth. For `effort`, see `improve`; `seed` is above 0."""
        rules = self.rules
        prizes = np.where(self.allowed & ~self.kept, prizes, 0)
        dearest = rules.dearest or 1.0
        scale = np.abs(prizes).max(axis=1, initial=0) + rules.alpha * dearest
        scale[scale == 0] = 1
        numbers = np.column_stack([self.purse, rules.alpha / scale + _THRIFT / dearest, self.overlaps])
        asked = (prizes / scale[:, None], self.kept, self.rooms, self.purses, self.dues, self.caps, numbers)
        is_due = (self.dues > 0) @ rules.members.T
        room = scratch(self.land, self.stops[0])
        listed = self._listed(
            asked, room, self.allowed & ~self.kept & ((prizes > rules.alpha * rules.costs) | is_due), seed
        )
        worths = np.empty(len(scale))
        improve(self.land, asked, self.stops, self.sizes, room, listed, effort, seed, worths)
        return np.asarray(worths * scale)

    def _listed(self, asked: Asked, room: Scratch, wanted: Mask, seed: int) -> Ints:
        """[state, place], filled up with -1. Of too many, half suit the trips as they are, and half lie anywhere."""
        count = min(_LISTED + _LISTED_FOR_EACH * self.stops[0].size, _MOST_LISTED)
        if self.rules.count <= count:
            listed = np.argsort(~wanted, axis=1, kind="stable")
        else:
            merits = np.where(wanted, 0.0, -np.inf)
            appraise(self.land, asked, self.stops, self.sizes, room, merits)
            near = np.argpartition(-merits, count // 2, axis=1)[:, : count // 2]
            lots = np.random.default_rng(seed).random(self.rules.count) + 1
            merits = np.where(wanted, (asked[0] + _THRIFT) * lots, -np.inf)
            np.put_along_axis(merits, near, np.where(np.take_along_axis(wanted, near, axis=1), np.inf, -np.inf), axis=1)
            listed = np.argpartition(-merits, count, axis=1)[:, :count]
            listed = np.take_along_axis(listed, np.argsort(~np.take_along_axis(wanted, listed, 1), 1, stable=True), 1)
        return np.where(np.take_along_axis(wanted, listed, axis=1), listed, -1)


def _terrain(rules: Rules) -> Terrain:
    """After the stops of the rules comes one that is nowhere, at which trips end that do not return."""
    points = np.pad(rules.stops, [(0, 1), (0, 3 - rules.stops.shape[1])])
    points[-1] = np.nan
    curvature = rules.is_on_globe / (2 * EARTH_RADIUS)
    costs = np.ascontiguousarray(rules.costs, float)
    end = NO_SITE - rules.returns
    return Terrain(points, curvature, float(rules.travel), costs, float(rules.least_distance), rules.members, end)
