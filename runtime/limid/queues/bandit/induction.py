"""Each individual's own Markov decision process, once it pays for what it uses: backward induction, and the flow."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit, Choice, Market, Stage

_LEAST_EXPONENT = -40.0  # below which a weight is nothing, and only slow to compute


class Induction(Struct, frozen=True, eq=False):
    """For each stage, what an individual who knows its state nets from there on."""

    nets: list[Floats]  # [signal, state, move, unit]
    values: list[Floats]  # [signal, state, unit]: of the best move
    policies: list[Floats]  # [signal, state, move, unit], if it was smoothed


def charge(choice: Choice, market: Market, prices: Floats, signals: int) -> Floats:
    """[signal, value, unit]."""
    paid = np.zeros((1, choice.amounts.shape[1], 1))
    for rows, amounts in zip(choice.rows, choice.amounts, strict=True):
        paid = paid + prices[market.places(rows, signals)][:, None] * amounts
    return paid


def solve(arms: Arms, market: Market, prices: Floats, temperature: float = 0.0) -> Induction:
    """Above a temperature of 0, the best move is smoothed by log-sum-exp."""
    solved = Induction([], [], [])
    values = arms.no_values
    for stage in reversed(arms.stages):
        nets = nets_of(stage, market, prices, values)
        if temperature:
            values, policy = softmax(nets, temperature)
            solved.policies.insert(0, policy)
        else:
            values = nets.max(axis=2)
        solved.nets.insert(0, nets)
        solved.values.insert(0, values)
    return solved


def softmax(nets: Floats, temperature: float) -> tuple[Floats, Floats]:
    """The smoothed best of [signal, state, move, unit], and the probability of each move."""
    best = nets.max(axis=2, keepdims=True)
    weights = np.exp(np.maximum((nets - best) / temperature, _LEAST_EXPONENT))
    total = weights.sum(axis=2, keepdims=True)
    return (best + temperature * np.log(total))[:, :, 0], weights / total


def nets_of(stage: Stage, market: Market, prices: Floats, later: Floats) -> Floats:
    """Of each move, given the values of the next stage."""
    nets = stage.back(later)
    nets += stage.reward
    for choice in stage.choices:
        nets -= charge(choice, market, prices, len(nets))[:, None, choice.values]
    return nets


def flow(arms: Arms, policies: list[Floats]) -> Iterator[Floats]:
    """For each stage, the probabilities of [signal, state, move, unit]."""
    reached = np.ones((1, 1, len(arms.members)))
    for stage, policy in zip(arms.stages, policies, strict=True):
        yield (shares := reached[:, :, None] * policy)
        reached = stage.forward(shares)


def sales(arms: Arms, market: Market, policies: list[Floats]) -> Floats:
    """[price]: how much is bought at it, on average."""
    sold = np.zeros(len(market.rows))
    for stage, shares in zip(arms.stages, flow(arms, policies), strict=True):
        moves = shares.sum(axis=1) * arms.members
        for choice in stage.choices:
            for rows, amounts in zip(choice.rows, choice.amounts, strict=True):
                bought = np.einsum("cmu,mu->cu", moves, amounts[choice.values])
                bought = bought.sum(axis=1) if len(rows) == 1 else bought
                np.add.at(sold, market.places(rows, len(moves)).ravel(), bought.ravel())
    return sold


def dual_value(bandit: Bandit, prices: Floats, solved: list[Induction]) -> float:
    """What all there is would fetch, plus what the individuals net."""
    nets = sum(float(each.values[0][0, 0] @ arms.members) for arms, each in zip(bandit.arms, solved, strict=True))
    return float(bandit.constants.sum() + prices @ bandit.market.supply) + nets


def lagrangian_bound(bandit: Bandit, prices: Floats) -> float:
    return dual_value(bandit, prices, [solve(arms, bandit.market, prices) for arms in bandit.arms])


def expected_utilities(bandit: Bandit, policies: list[list[Floats]]) -> Floats:
    """[utility], if each population follows its policies whatever the others do."""
    found = bandit.constants.copy()
    for arms, own in zip(bandit.arms, policies, strict=True):
        for stage, shares in zip(arms.stages, flow(arms, own), strict=True):
            for number, table in stage.utilities.items():
                found[number] += np.einsum("csmu,csmu->u", shares, table) @ arms.members
    return found
