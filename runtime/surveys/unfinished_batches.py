"""Batches that are put together one site at a time."""

from copy import copy

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.process import States
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.standing import by_crew

_OVERLAP = 2.0  # the share of its gain that a site loses, for each unit of its slope on a site of the batch
_LEAST_MOVE = 0.02  # of a site's own chances, below which the others' moves are mostly rounding
_LEAST_NOVELTY = 0.05


class UnfinishedBatches:
    """One for each state. `batches` has its sites in the order in which they were added, whatever their `crews`."""

    def __init__(self, states: States) -> None:
        self.states = states
        self.rules = states.rules
        self.batches = np.full((len(states), self.rules.room(states.begun)), NO_SITE)
        self.crews = np.zeros(self.batches.shape, np.int64)
        self.place = 0
        self.open = states.going
        self.taken = states.belief.seen >= 0
        self.standing = states.standing
        self._belief = states.belief
        self._imagined = 0
        self._novelty = np.ones((1, 1))

    def copy(self) -> "UnfinishedBatches":
        other = copy(self)
        other.batches = self.batches.copy()
        other.crews = self.crews.copy()
        other.taken = self.taken.copy()
        other._belief = self.states.belief
        other._imagined = 0
        other._novelty = np.ones((1, 1))
        return other

    @property
    def spent(self) -> Floats:
        return self.standing.spent

    @property
    def is_full(self) -> bool:
        return self.place == self.batches.shape[1] or not self.open.any()

    @property
    def number(self) -> int:
        """How many places came before this one, in this round and earlier ones."""
        return self.states.round * self.rules.round_size + self.states.begun + self.place

    @property
    def places_left(self) -> int:
        return min(self.rules.steps * self.rules.round_size - self.number, self.rules.count)

    @property
    def rounds_left(self) -> int:
        """This one included."""
        return self.rules.steps - self.states.round

    @property
    def trip_money_left(self) -> Floats:
        """What the budgets of this round's trips and of all later ones add up to."""
        trips = max(self.rounds_left, 1) * self.rules.crews
        return np.asarray(trips * self.rules.trip_budget - self.standing.used.sum(axis=1))

    def visits_left(self) -> Floats:
        """About how many more each state will make, this one included."""
        rules = self.rules
        made = self.taken.sum(axis=1)
        unpaid = self.place + self.states.begun - self.standing.filled.sum(axis=1)  # those that are only imagined
        unpaid = np.where(self.open, unpaid, 0)
        usual = (self.spent + rules.costs.mean()) / (made - unpaid + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            affordable = np.minimum(rules.allowance - self.spent, self.trip_money_left) / usual - unpaid
        return np.asarray(np.fmin(np.minimum(rules.count - made, self.places_left), affordable).clip(1))

    def prices(self) -> Floats:
        """[state, site]: the cost of adding each site, or infinity if it cannot be added."""
        barred = self.taken | ~self.open[:, None]
        return self.standing.prices(barred | self._unowed(barred) if self.rules.quotas else barred)

    def imagined_belief(self) -> Belief:
        """The belief if each site of the batch so far shows its likeliest outcome. It keeps the batch's sites apart."""
        for sites in self.batches.T[self._imagined : self.place]:
            self._observe_likeliest(sites)
        return self._belief

    def novelty(self) -> Floats:
        """[state, site]: how much of what each site would show is left untold by the batch so far, from 0 to 1.

        Each site of the batch takes away in proportion to how far its outcome moves the other's chances. Ask for either
        this or `imagined_belief`.
        """
        every = np.arange(self.rules.count)[None]
        rows = np.arange(len(self.batches))
        for sites in self.batches.T[self._imagined : self.place]:
            before = self._belief.chances(every)
            self._observe_likeliest(sites)
            moves = np.abs(self._belief.chances(every) - before).sum(axis=2)
            slopes = moves / moves[rows, sites, None].clip(min=_LEAST_MOVE)
            self._novelty = self._novelty * (1 - _OVERLAP * slopes).clip(min=_LEAST_NOVELTY)
        return self._novelty

    def add(self, sites: Ints) -> None:
        """Each goes to the end of the trip in which it costs least. NO_SITE closes a batch."""
        sites = np.where(self.open, sites, NO_SITE)
        self.crews[:, self.place] = crews = self.standing.crews_for(sites)
        self.standing = self.standing.after(sites, crews)
        self.imagine(sites)

    def imagine(self, sites: Ints) -> None:
        """As `add`, but for the belief alone: they join no trip, and are not paid for."""
        self.open = self.open & (sites != NO_SITE)
        rows = np.flatnonzero(self.open)
        self.batches[rows, self.place] = sites[rows]
        self.taken[rows, sites[rows]] = True
        self.place += 1

    def trips(self) -> Ints:
        """The batches as a policy gives them."""
        return by_crew(self.batches, self.crews, self.rules.crews, self.batches.shape[1])

    def _observe_likeliest(self, sites: Ints) -> None:
        if not self._imagined:
            self._belief = self._belief.take(np.arange(len(sites)))
        self._belief.observe(sites, self._belief.chances(sites.clip(0)[:, None])[:, 0].argmax(axis=-1))
        self._imagined += 1

    def _unowed(self, barred: Mask) -> Mask:
        """Where the quotas need every place that is left, the sites that none of them is owed."""
        owed = self.standing.owed
        is_owed = (owed > 0) @ self.rules.members.T
        is_urgent = (owed.sum(axis=1) >= self.places_left) & np.any(is_owed & ~barred, axis=1)
        return np.asarray(is_urgent[:, None] & ~is_owed)
