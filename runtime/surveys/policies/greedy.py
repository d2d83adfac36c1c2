"""Policies that look at most one visit ahead."""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.beliefs import SOFTNESS
from pdecm.runtime.surveys.policies.drafting import Drafting, Orienteering
from pdecm.runtime.surveys.rules import Rules
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

_URGENT = 1e9  # the gain of a site of an opening, which outweighs its cost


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
        points = rules.points if np.isfinite(rules.points).all() else np.arange(rules.count)[:, None]
        for site in rules.closed:
            distances = np.where(self._merits[0] == -np.inf, np.linalg.norm(points - points[site], axis=1), np.inf)
            distances[site] = np.inf
            if distances.min() < np.inf:
                self._merits[0, distances.argmin()] = self._merits[0, site]
                self._merits[0, site] = np.nan
        self._merits[np.isnan(self._merits)] = -np.inf

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        return self._merits


class LookAhead(Orienteering):
    """The site that is expected to gain most, after its cost, for the share of the visits or the budget that it takes.

    Gains are softened the more, the more visits are still to come; `softness` scales that. The sites of an `opening`
    come first: early on there is little to adapt to, and sites that were chosen together cover the field better. The
    belief is not asked while they last, which is for at most `opening_rounds`.
    """

    def __init__(self, softness: float = 1.0, opening: tuple[int, ...] = (), opening_rounds: int = 0) -> None:
        self.opening_rounds = opening_rounds or len(opening)
        self.softness = softness
        self.opening = np.array(opening, np.int64)

    def blend(self, later: Floats, count: int) -> Floats:
        """[state, kind]: the weight of each kind of worth, with so many visits to come among `count` sites."""
        softness = self.softness * np.sqrt(later / count)
        return np.stack([np.interp(softness, SOFTNESS, corner) for corner in np.eye(len(SOFTNESS))], axis=1)

    def gains(self, draft: UnfinishedBatches) -> Floats:
        if draft.states.round >= self.opening_rounds:
            return self._expected(draft)
        urgent = self._urgent(draft)
        opens = urgent.max(axis=1, initial=0) > 0
        return urgent if opens[draft.open].all() else np.where(opens[:, None], urgent, self._expected(draft))

    def _expected(self, draft: UnfinishedBatches) -> Floats:
        """Softening counts on later visits. So where it would end the survey, the plain gains have the last word."""
        gains = _apart(draft)
        weights = self.blend(draft.visits_left() - 1, draft.rules.count)
        softened: Floats = (gains @ weights[..., None])[..., 0]
        if not draft.rules.alpha:
            return softened
        goes_on = (softened - draft.rules.alpha * draft.prices()).max(axis=1) > 0
        return np.where(goes_on[:, None], softened, gains[..., 0])

    def _urgent(self, draft: UnfinishedBatches) -> Floats:
        """The gains of the opening's sites that can be added, the earlier the higher, until as many visits are made."""
        urgent = np.zeros(draft.taken.shape)
        is_due = (draft.prices()[:, self.opening] < np.inf) & (draft.taken.sum(axis=1) < len(self.opening))[:, None]
        urgent[:, self.opening] = is_due * _URGENT * np.linspace(2, 1, len(self.opening))
        return urgent

    def rates(self, draft: UnfinishedBatches, prices: Floats) -> Floats:
        rules = draft.rules
        paid = np.where(prices < np.inf, prices, 0)
        rates: Floats = self.gains(draft) - rules.alpha * paid
        money = np.minimum(rules.allowance - draft.spent, draft.trip_money_left)
        if min(rules.budget, rules.trip_budget) > 0 and (money < np.inf).all():
            rates /= np.maximum(paid / np.maximum(money, 1e-300)[:, None], 1 / draft.places_left)
        return rates

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        rates = self.rates(draft, prices)
        return np.where(rates > 0, rates, -np.inf)


def _apart(draft: UnfinishedBatches) -> Floats:
    """[state, site, kind]: the gains, less what the batch so far will gain anyway.

    Where the params are uncertain, an imagined outcome would lay false trails, so real gains are only discounted.
    """
    belief = draft.states.belief
    if belief.learns:
        return belief.gains() * draft.novelty()[..., None]
    return draft.imagined_belief().gains()
