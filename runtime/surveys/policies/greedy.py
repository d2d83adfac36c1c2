"""Policies that look at most one visit ahead."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs import SOFTNESS
from pdecm.runtime.surveys.policies.drafting import Drafting, UnfinishedBatches
from pdecm.runtime.surveys.rules import Rules


class Random(Drafting):
    is_random = True

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        return rng.random(prices.shape)


class MostUncertain(Drafting):
    """BP-max: the site whose likeliest outcome is least likely."""

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        return np.asarray(-draft.imagined_belief().chances(np.arange(draft.rules.count)[None]).max(axis=-1))


class Follow(Drafting):
    """Visit a list of sites in order, leaving out those that cannot be paid for.

    One that is closed gives way to the nearest site outside the list, on the map or else in the order of the sites.
    """

    keeps_order = True

    def __init__(self, design: Ints, rules: Rules) -> None:
        self._merits = np.full((1, rules.count), -np.inf)
        self._merits[0, design] = -np.arange(len(design))
        points = rules.places if np.isfinite(rules.places).all() else np.arange(rules.count)[:, None]
        for site in rules.closed:
            distances = np.where(self._merits[0] == -np.inf, np.linalg.norm(points - points[site], axis=1), np.inf)
            distances[site] = np.inf
            if distances.min() < np.inf:
                self._merits[0, distances.argmin()] = self._merits[0, site]
                self._merits[0, site] = np.nan
        self._merits[np.isnan(self._merits)] = -np.inf

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        return self._merits


class LookAhead(Drafting):
    """The site that is expected to gain most, after its cost, for the share of the visits or the budget that it takes.

    Gains are softened the more, the more visits are still to come; `softness` scales that. The sites of an `opening`
    come first: early on there is little to adapt to, and sites that were chosen together cover the field better.
    """

    def __init__(self, softness: float = 1.0, opening: tuple[int, ...] = ()) -> None:
        self.softness = softness
        self.opening = np.array(opening, np.int64)

    def blend(self, later: Floats, count: int) -> Floats:
        """[state, kind]: the weight of each kind of worth, with so many visits to come among `count` sites."""
        softness = self.softness * np.sqrt(later / count)
        return np.stack([np.interp(softness, SOFTNESS, corner) for corner in np.eye(len(SOFTNESS))], axis=1)

    def gains(self, draft: UnfinishedBatches) -> Floats:
        """[state, site]: what adding each site to the batch so far is expected to add, before any cost."""
        weights = self.blend(draft.visits_left() - 1, draft.rules.count)
        return np.asarray((draft.imagined_belief().gains() @ weights[..., None])[..., 0])

    def rates(self, draft: UnfinishedBatches, prices: Floats) -> Floats:
        rules = draft.rules
        paid = np.where(prices < np.inf, prices, 0)
        rates: Floats = self.gains(draft) - rules.alpha * paid
        if 0 < rules.budget < np.inf:
            remaining = np.maximum(rules.allowance - draft.spent, 1e-300)[:, None]
            rates /= np.maximum(paid / remaining, 1 / draft.places_left)
        if draft.number < len(self.opening):
            due = prices[:, self.opening] < np.inf
            rates[due.any(axis=1), self.opening[due.argmax(axis=1)][due.any(axis=1)]] = np.inf
        return rates

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        rates = self.rates(draft, prices)
        return np.where(rates > 0, rates, -np.inf)
