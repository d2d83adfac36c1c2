"""What a survey may do and what it pays. Nothing here knows what the sites reveal."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.globe import in_space
from pdecm.grammar.diagnostics import Span

NO_SITE = -1


class Quota(Struct, frozen=True, eq=False):
    members: Mask  # of each site
    least: int
    most: float
    span: Span | None = None


class Rules(Struct, frozen=True, eq=False, kw_only=True, dict=True):
    costs: Floats  # of each site
    places: Floats  # [site, 2], as written; NaN for a site with no `at`
    steps: int
    batch: int = 1
    budget: float = math.inf
    alpha: float = 0.0
    travel: float = 0.0
    start: tuple[float, float] | None = None  # without one, the first visit costs no travel
    closed: tuple[int, ...] = ()  # sites that cannot be reached
    is_on_globe: bool = False  # places are then longitude and latitude, and distances are in metres
    returns: bool = False  # whether each trip ends at the start
    crews: int = 1  # trips in a round
    trip_budget: float = math.inf
    spacing: float = 0.0
    quotas: tuple[Quota, ...] = ()

    def among(self, chosen: Mask, **changes: object) -> "Rules":
        """For only these sites. `changes` speak of all of them."""
        rules = structs.replace(self, **changes)
        quotas = tuple(structs.replace(quota, members=quota.members[chosen]) for quota in rules.quotas)
        return structs.replace(rules, costs=rules.costs[chosen], places=rules.places[chosen], quotas=quotas)

    @property
    def count(self) -> int:
        return len(self.costs)

    @cached_property
    def points(self) -> Floats:
        """[site, axis]: Cartesian, in the units of distance."""
        return in_space(self.places) if self.is_on_globe else self.places

    @property
    def allowance(self) -> float:
        """The budget, with room for float rounding: three of 0.1 fit in 0.3."""
        return self.budget + 1e-12 * abs(self.budget)

    @cached_property
    def depth(self) -> int:
        """The most sites that any history can hold."""
        affordable = int(np.sum(np.cumsum(np.sort(self.costs)) <= self.allowance))
        return min(self.steps * self.batch, affordable)

    @property
    def rounds(self) -> int:
        """The most rounds that any history can use, since each visits a site."""
        return min(self.steps, self.depth)

    def room(self, begun: int = 0) -> int:
        """The places left in a batch of which some are taken."""
        return min(self.batch - begun, self.depth)

    def prices(self, last: Ints, sites: Ints) -> Floats:
        """The cost of visiting `sites` straight after `last`; the two broadcast."""
        if not self.travel:
            return np.broadcast_to(self.costs[sites], np.broadcast_shapes(last.shape, sites.shape))
        origins = np.vstack([self.places, self.start or (np.nan, np.nan)])
        way = self.places[sites] - origins[last]
        return np.asarray(self.costs[sites] + self.travel * np.nan_to_num(np.hypot(way[..., 0], way[..., 1])))

    def legs(self, route: Ints) -> Floats:
        """The cost of each visit of a route from the start."""
        return self.prices(np.append(NO_SITE, route)[:-1], route)
