"""Least-squares dynamic programming: Q-values that are linear in features of the marginals, fitted backwards.

A visit is worth its own expected gain, less its cost, plus what the visits after it will add. Only that last part is
learned, with one weight vector for each visit of the survey. Taking the first from the belief, and not from the drawn
outcome, removes most of the noise. It chooses among the few sites that a look-ahead rates best, in use as in training,
since a linear fit says nothing of sites unlike those that it saw.

Bonneau, Peyrard and Sabbadin, 2013, "Reinforcement learning based design of sampling policies under cost constraints in
Markov random fields".
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.policies.drafting import Drafting
from pdecm.runtime.surveys.policies.greedy import LookAhead
from pdecm.runtime.surveys.process import play
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

_CANDIDATES = 8
_ITERATIONS = 2
_PROSPECT = 0.7  # the first guess at that feature's weight: later visits gain less than the best does now
_INERTIA = 30.0  # how many episodes' worth of trust each visit's weights put in those of the next


class _Offers(Struct, frozen=True, eq=False):
    """The candidates of each state."""

    sites: Ints
    nets: Floats  # the gain less the cost; -inf where there are too few candidates
    features: Floats  # [state, candidate, feature] of the state that it leads to: a constant, the prospect, the others

    def values(self, weights: Floats) -> Floats:
        return np.asarray(self.nets + np.maximum(self.features @ weights, 0))

    def merits(self, values: Floats, count: int) -> Floats:
        merits = np.full((len(values), count), -np.inf)
        np.put_along_axis(merits, self.sites, values, axis=1)
        return merits


class Linear(Drafting):
    def __init__(self, weights: Floats) -> None:
        self.weights = weights  # [visit, feature]

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        offers = _offers(draft, prices)
        values = offers.values(self.due(draft))
        return offers.merits(np.where(values > 0, values, -np.inf), draft.rules.count)

    def due(self, draft: UnfinishedBatches) -> Floats:
        return np.asarray(self.weights[min(draft.taken.sum(axis=1).max(), len(self.weights) - 1)])


class _Explorer(Drafting):
    """Leans to what a policy likes, or at first to the look-ahead's order, and never stops while it can go on."""

    is_random = True

    def __init__(self, guide: Linear | None) -> None:
        self._guide = guide
        self.steps: list[tuple[_Offers, Ints]] = []  # with the candidate that was taken, or -1

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        offers = _offers(draft, prices)
        ranks = np.arange(offers.sites.shape[1])
        if self._guide:
            ranks = np.argsort(np.argsort(-offers.values(self._guide.due(draft)), axis=1), axis=1)
        odds = np.where(offers.nets > -np.inf, rng.random(offers.sites.shape) ** (1 + ranks), -np.inf)
        self.steps.append((offers, np.where(odds.max(axis=1) > -np.inf, odds.argmax(axis=1), -1)))
        return offers.merits(odds, draft.rules.count)


def learn_weights(setting: Setting, episodes: int, rng: np.random.Generator, report: Callable[[float], None]) -> Linear:
    policy = None
    chunks = -(-episodes // (_ITERATIONS * max(setting.at_once // 4, 1)))
    for iteration in range(_ITERATIONS):
        runs = []
        for chunk in range(chunks):
            explorer = _Explorer(policy)
            states, nature = setting.begin(explorer, setting.worlds.draw(rng, 1 + episodes // (_ITERATIONS * chunks)))
            play(states, explorer, nature, rng)
            runs.append(explorer.steps)
            report((iteration + (chunk + 1) / chunks) / _ITERATIONS)
        weights = np.zeros((setting.rules.depth, runs[0][0][0].features.shape[-1]))
        weights[:, 1] = _PROSPECT
        for visit in reversed(range(min(max(map(len, runs)), len(weights)) - 1)):
            steps = [(*run[visit], run[visit + 1][0]) for run in runs if len(run) > visit + 1]
            weights[visit] = _fit(steps, weights[visit + 1])
        policy = Linear(weights)
    assert policy
    return policy


def _fit(steps: list[tuple[_Offers, Ints, _Offers]], later: Floats) -> Floats:
    """Ridge regression towards the next visit's weights. No feature's scale is taken to be far below that of a gain."""
    features = np.concatenate([offers.features[taken >= 0, taken[taken >= 0]] for offers, taken, _ in steps])
    targets = np.concatenate([after.values(later).max(axis=1).clip(0)[taken >= 0] for _, taken, after in steps])
    if not len(targets):
        return later
    means = features.mean(axis=0)
    misses = targets - features @ later
    scales = np.maximum(features.std(axis=0), 0.3 * abs(means[2]) + 1e-300)
    scaled = (features - means) / scales
    change = np.linalg.solve(scaled.T @ scaled + _INERTIA * np.eye(len(later)), scaled.T @ misses) / scales
    change[0] = misses.mean() - means[1:] @ change[1:]
    return np.asarray(later + change)


def _offers(draft: UnfinishedBatches, prices: Floats) -> _Offers:
    rules = draft.rules
    belief = draft.imagined_belief()
    rows = np.arange(len(prices))[:, None]
    rates = np.where(prices < np.inf, LookAhead().rates(draft, prices), -np.inf)
    sites = np.argsort(-rates, axis=1, kind="stable")[:, :_CANDIDATES]
    allowed = prices[rows, sites] < np.inf
    prices = np.where(allowed, prices[rows, sites], 0)
    gains = belief.gains()[rows, sites] * allowed[..., None]
    nets = gains[..., 0] - rules.alpha * prices
    worth = belief.worth()[:, None] + gains

    # The prospect is what the places and the money that are left would gain at the best rate now on offer.
    with np.errstate(divide="ignore", invalid="ignore"):
        visits = np.fmin(draft.places_left - 1, (rules.allowance - draft.spent[:, None] - prices) / prices[:, :1])
    prospect = visits.clip(0) * nets[:, :1].clip(0)
    doubt = (1 - belief.chances(sites).max(axis=-1)) * gains[:, :1, 0] * allowed
    plain = np.stack([np.ones(nets.shape), prospect, gains[..., 0], doubt, worth[..., 0]], axis=-1)
    unwon = [part[..., 1:] - part[..., :1] for part in (worth, gains)]  # what softening adds
    return _Offers(sites, np.where(allowed, nets, -np.inf), np.concatenate([plain, *unwon], axis=-1))
