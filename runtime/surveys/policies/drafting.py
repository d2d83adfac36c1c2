"""Policies that rate single sites, and leave it to this how those make up trips that keep to the rules."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.process import States
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.standing import by_crew
from pdecm.runtime.surveys.travel import shortened
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

if TYPE_CHECKING:
    from pdecm.runtime.surveys.orienteering.itineraries import Itineraries


class Drafting(ABC):
    """A policy that adds the site of highest merit, for as long as one has a merit above -inf."""

    is_random = False
    keeps_order = False  # if not, each trip is reordered to save travel

    @abstractmethod
    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        """[state, site]. Sites of infinite price are ruled out afterwards."""

    def choose(self, states: States, rng: np.random.Generator) -> Ints:
        return self.complete(UnfinishedBatches(states), rng)

    def complete(self, draft: UnfinishedBatches, rng: np.random.Generator) -> Ints:
        states = draft.states
        batches = self._drafted(draft, rng)
        if not states.standing.owed.any():
            return batches
        from pdecm.runtime.surveys.orienteering.quotas import within_quotas

        replan = partial(self._replan, states, batches)
        return within_quotas(states.standing, states.belief.seen >= 0, states.going, draft.rounds_left, batches, replan)

    def _drafted(self, draft: UnfinishedBatches, rng: np.random.Generator) -> Ints:
        while not draft.is_full:
            prices = draft.prices()
            draft.add(best_sites(self.merits(draft, prices, rng), prices))
        batches = draft.trips()
        if self.keeps_order or not draft.rules.travel or not batches.size:
            return batches
        routes = batches.reshape(len(batches) * draft.rules.crews, -1)
        return shortened(draft.rules, draft.states.standing.last.ravel(), routes).reshape(batches.shape)

    def _replan(self, states: States, batches: Ints, rows: Ints, plans: Itineraries) -> None:
        """Where quotas overrule the batches of these rows, keep as many of their sites as can be."""
        from pdecm.runtime.surveys.orienteering.planning import keep_sites

        keep_sites(batches[rows], plans, states.rules.steps - states.round)


class Orienteering(Drafting):
    """One that knows what each site would gain. Where trips travel, their sites and order are then chosen together."""

    @abstractmethod
    def gains(self, draft: UnfinishedBatches) -> Floats:
        """[state, site]: what adding each site to the batch so far is expected to add, before any cost."""

    def _drafted(self, draft: UnfinishedBatches, rng: np.random.Generator) -> Ints:
        rules = draft.rules
        if not rules.plans_routes or draft.is_full:
            return super()._drafted(draft, rng)
        from pdecm.runtime.surveys.orienteering.itineraries import Itineraries
        from pdecm.runtime.surveys.orienteering.planning import plan_trips

        plans = Itineraries.for_round(draft.standing, draft.taken | ~draft.open[:, None])
        plan_trips(draft, self.gains, plans)
        routes = plans.routes
        crews = np.broadcast_to(np.arange(rules.crews)[:, None], routes.shape).reshape(len(routes), -1)
        sites = np.hstack([draft.batches, routes.reshape(len(routes), -1)])
        return by_crew(sites, np.hstack([draft.crews, crews]), rules.crews, draft.batches.shape[1])

    def _replan(self, states: States, batches: Ints, rows: Ints, plans: Itineraries) -> None:
        from pdecm.runtime.surveys.orienteering.planning import plan_trips

        plan_trips(UnfinishedBatches(states.take(rows)), self.gains, plans)


def best_sites(merits: Floats, prices: Floats) -> Ints:
    merits = np.where(prices < np.inf, merits, -np.inf)
    return np.where(merits.max(axis=1) > -np.inf, merits.argmax(axis=1), NO_SITE)
