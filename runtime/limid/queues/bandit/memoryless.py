"""Where an action sees less than the state, the values of a policy that sees as little.

Values that assume the state will be known think nothing of a test, and too little of a fault that will be missed. So
the policy, the beliefs that it leads to and the prices are improved in turn, as the temperature falls.

Jaakkola, Singh and Jordan (1995), "Reinforcement learning algorithm for partially observable Markov decision problems".
The prices move by resilient steps: Riedmiller and Braun (1993), "A direct adaptive method for faster backpropagation".
"""

from __future__ import annotations

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit, Market, Stage
from pdecm.runtime.limid.queues.bandit.indices import Outlook, advantages, means_by_row
from pdecm.runtime.limid.queues.bandit.induction import flow, nets_of, sales, softmax
from pdecm.runtime.limid.queues.bandit.prices import PriceSearch
from pdecm.runtime.planner.budget import Budget

_TEMPERATURES = np.geomspace(0.3, 0.02, 40)  # of what is at stake in a typical move
_AT_SET_PRICES = 10  # every so many of those are gone through again by all, with the sample's prices
_KEPT = 0.5  # of the last policy
_FIRST_STEP = 0.05  # of a fair price
_LONGEST_STEP = 0.3
_GROWTH = 1.2
_SHRINKAGE = 0.6


def memoryless_outlooks(bandit: Bandit, search: PriceSearch, budget: Budget) -> tuple[list[Outlook], Floats]:
    """With their prices."""
    market = bandit.market
    prices = search.prices
    steps = np.full(len(prices), _FIRST_STEP)
    signs = np.zeros(len(prices))
    outlooks = list(map(_undecided, search.sample.arms))
    for temperature in search.stake * _TEMPERATURES:
        budget.check()
        outlooks = _improved(search.sample, outlooks, prices, temperature)
        sold = sum(sales(arms, market, each.policies) for arms, each in zip(search.sample.arms, outlooks, strict=True))
        before, signs = signs, np.sign(sold - market.supply) * market.is_scarce[market.rows]
        steps = np.minimum(steps * np.where(signs * before < 0, _SHRINKAGE, _GROWTH), _LONGEST_STEP)
        prices = (prices + signs * steps * search.fair_prices).clip(0)
    if search.is_sampled:
        outlooks = list(map(_undecided, bandit.arms))
        for temperature in search.stake * _TEMPERATURES[::-_AT_SET_PRICES][::-1]:
            budget.check()
            outlooks = _improved(bandit, outlooks, prices, temperature)
    return outlooks, prices


def _undecided(arms: Arms) -> Outlook:
    policies = [softmax(np.where(stage.reward > -np.inf, 0.0, -np.inf), 1.0)[1] for stage in arms.stages]
    return Outlook([], policies, [shares.sum(axis=2) for shares in flow(arms, policies)])


def _improved(bandit: Bandit, outlooks: list[Outlook], prices: Floats, temperature: float) -> list[Outlook]:
    return [_swept(*each, bandit.market, prices, temperature) for each in zip(bandit.arms, outlooks, strict=True)]


def _swept(arms: Arms, outlook: Outlook, market: Market, prices: Floats, temperature: float) -> Outlook:
    nets: list[Floats] = []
    policies: list[Floats] = []
    values = arms.no_values
    for stage, last, likelihoods in reversed(
        list(zip(arms.stages, outlook.policies, outlook.likelihoods, strict=True))
    ):
        nets.append(nets_of(stage, market, prices, values))
        policies.append(_KEPT * last + (1 - _KEPT) * _response(stage, nets[-1], last, likelihoods, temperature))
        values = (policies[-1] * np.where(nets[-1] > -np.inf, nets[-1], 0)).sum(axis=2)
    return Outlook(nets[::-1], policies[::-1], [shares.sum(axis=2) for shares in flow(arms, policies[::-1])])


def _response(stage: Stage, nets: Floats, last: Floats, likelihoods: Floats, temperature: float) -> Floats:
    """It may vary with a signal that it does not see, as the end of the queue does."""
    scores = np.where(nets > -np.inf, 0.0, -np.inf)
    for choice in stage.choices:
        rows = np.arange(len(nets))[:, None, None] * (choice.sights.max() + 2) + choice.sights + 1
        means = means_by_row(rows, int(rows.max()) + 1, advantages(choice, nets, last), likelihoods)
        means[:, choice.idle] = 0
        scores += means[rows[:, :, None], choice.values[:, None], np.arange(nets.shape[-1])]
    return softmax(scores, temperature)[1]
