"""How the visits so far stand against the rules, and what the rules still allow. No outcome bears on that."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.surveys.rules import NO_SITE, Outset, Rules, Trips


class Standing(Struct, frozen=True, eq=False):
    """Arrays have one row for each state. A trip's costs always include its way back from where it is."""

    rules: Rules
    spent: Floats
    last: Ints  # [state, crew]: where each is
    used: Floats  # [state, crew]: the cost of this round's trip
    filled: Ints  # [state, crew]: its places that are taken
    counts: Ints  # [state, quota]: visits
    crowded: Mask  # [state, site]: too near a visited place; with no `spacing`, it has no columns

    @classmethod
    def start(cls, rules: Rules) -> Self:
        outsets = rules.outsets or (Outset(None, 0, 0.0),) * rules.crews
        return cls(
            rules,
            np.zeros(1),
            np.array([[NO_SITE - 1 - crew if outset.place else NO_SITE for crew, outset in enumerate(outsets)]]),
            np.array([[outset.used for outset in outsets]]),
            np.array([[outset.filled for outset in outsets]]),
            np.zeros((1, len(rules.quotas)), np.int64),
            np.zeros((1, rules.count if rules.spacing else 0), bool),
        )

    def __len__(self) -> int:
        return len(self.spent)

    def take(self, rows: Ints) -> "Standing":
        return Standing(self.rules, *(array[rows] for array in structs.astuple(self)[1:]))

    @property
    def owed(self) -> Ints:
        """[state, quota]: the visits that an `at least` still asks for."""
        return (np.array([quota.least for quota in self.rules.quotas], np.int64) - self.counts).clip(0)

    @property
    def spare(self) -> Floats:
        """[state, quota]: those that an `at most` still allows."""
        return np.asarray(np.maximum(np.array([quota.most for quota in self.rules.quotas], float) - self.counts, 0))

    def barred(self) -> Mask:
        """[state, site]: closed, too near a visited place, or in a quota that is full."""
        rules = self.rules
        barred = self.crowded.copy() if rules.spacing else np.zeros((len(self), rules.count), bool)
        barred[:, list(rules.closed)] = True
        for quota, spare in zip(rules.quotas, self.spare.T, strict=True):
            barred[spare == 0] |= quota.members
        return barred

    def offers(self, crew: int, sites: Ints) -> Floats:
        """[state, place]: the price of each of `sites` [state or 1, place] to this crew, if it has room and money."""
        rules = self.rules
        prices = rules.prices(self.last[:, crew, None], sites)
        fits = self.filled[:, crew, None] < rules.batch
        if rules.budget < np.inf:
            fits = fits & (self.spent[:, None] + prices <= rules.allowance)
        if rules.trip_budget < np.inf:
            fits = fits & (self.used[:, crew, None] + prices <= rules.trip_allowance)
        return np.where(fits, prices, np.inf)

    def prices(self, taken: Mask) -> Floats:
        """[state, site]: to the crew for which each is cheapest, or infinity if none may add it."""
        sites = np.arange(self.rules.count)[None]
        prices = self.offers(0, sites)
        for crew in range(1, self.rules.crews):
            np.minimum(prices, self.offers(crew, sites), out=prices)
        prices[taken | self.barred()] = np.inf
        return prices

    def crews_for(self, sites: Ints) -> Ints:
        """To which each state's site is cheapest."""
        if self.rules.crews == 1:
            return np.zeros(len(sites), np.int64)
        offers = [self.offers(crew, sites[:, None]) for crew in range(self.rules.crews)]
        return np.asarray(np.hstack(offers).argmin(axis=1))

    def after(self, sites: Ints, crews: Ints | int) -> "Standing":
        """With one more visit in each state whose site is not NO_SITE, whether or not the rules allow it."""
        rules = self.rules
        visits = sites != NO_SITE
        goes = visits[:, None] & (np.arange(rules.crews) == np.reshape(crews, (-1, 1)))
        prices = np.where(visits, rules.prices(self.last[np.arange(len(sites)), crews], sites), 0)
        crowded = self.crowded
        if rules.spacing:
            places, which = np.unique(sites, return_inverse=True)
            crowded = crowded | (rules.crowded_by(places)[which] & visits[:, None])
        return Standing(
            rules,
            self.spent + prices,
            np.where(goes, sites[:, None], self.last),
            self.used + goes * prices[:, None],
            self.filled + goes,
            self.counts + (rules.members[sites] & visits[:, None]),
            crowded,
        )

    def after_trip(self, route: Ints, crew: int) -> "Standing":
        """The same for many visits of the only state. A crew that the rules do not have goes from the start."""
        rules = self.rules
        if not len(route):
            return self
        goes = np.arange(rules.crews)[None] == crew
        cost = rules.legs(route, self.last[0, crew] if crew < rules.crews else NO_SITE).sum()
        return Standing(
            rules,
            self.spent + cost,
            np.where(goes, route[-1], self.last),
            self.used + goes * cost,
            self.filled + goes * len(route),
            self.counts + rules.members[route].sum(axis=0),
            self.crowded | rules.crowded_by(route).any(axis=0) if rules.spacing else self.crowded,
        )

    def dealt(self, batch: Sequence[int], crews: Sequence[int] = ()) -> Trips:
        """The trips of the only state. Without `crews`, each site goes to the first that has room."""
        if not crews:
            rooms = np.clip(self.rules.batch - self.filled[0], 0, len(batch))
            crews = np.repeat(np.arange(self.rules.crews), rooms).tolist()
        pairs = list(zip(batch, crews, strict=False))
        return tuple(tuple(site for site, own in pairs if own == crew) for crew in range(self.rules.crews))

    def after_round(self, batches: Ints) -> "Standing":
        """`batches` is [state, place], where each crew in turn has an equal share of the places."""
        standing = self
        for place in np.flatnonzero(np.any(batches != NO_SITE, axis=0)).tolist():
            standing = standing.after(batches[:, place], place * self.rules.crews // batches.shape[1])
        return standing.next_round()

    def next_round(self) -> "Standing":
        last = np.full_like(self.last, NO_SITE) if self.rules.returns else self.last
        return structs.replace(self, last=last, used=np.zeros_like(self.used), filled=np.zeros_like(self.filled))

    def rest(self, rounds: int) -> dict[str, object]:
        """The changes to the rules that leave what remains to the only state, in so many rounds."""
        rules = self.rules
        places = [None if last == NO_SITE else tuple(rules.places[last].tolist()) for last in self.last[0]]
        limits = zip(rules.quotas, self.owed[0].tolist(), self.spare[0].tolist(), strict=True)
        return {
            "steps": rounds,
            "budget": max(rules.allowance - float(self.spent[0]), 0),
            "closed": (),
            "quotas": tuple(structs.replace(quota, least=least, most=most) for quota, least, most in limits),
            "outsets": tuple(map(Outset, places, self.filled[0].tolist(), self.used[0].tolist())),
        }


def by_crew(sites: Ints, crews: Ints, count: int, width: int) -> Ints:
    """The batches [state, place] in which these `crews`, of so many, visit these `sites`, in this order."""
    batches = np.full((len(sites), width), NO_SITE)
    for crew in range(count):
        own = (crews == crew) & (sites != NO_SITE)
        batches[np.nonzero(own)[0], crew * width // count + np.cumsum(own, axis=1)[own] - 1] = sites[own]
    return batches
