"""Scores from the prices: what a value gains over the next best, for what it uses.

That is the LP-index of Gast, Gaujal and Yan (2023), "Linear program-based policies for restless bandits", after Whittle
(1988), "Restless bandits: activity allocation in a changing world". Where an action sees less than the state, the
gains are averaged over the states that it cannot tell apart.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.limid.queues.bandit.arms import Bandit, Choice, Market
from pdecm.runtime.limid.queues.bandit.induction import charge
from pdecm.runtime.limid.queues.scores import ScoreTable
from pdecm.runtime.limid.queues.serving import turns
from pdecm.runtime.terms.sights import sight

_UNLIKELY = 1e-12  # the least weight of a state, so that a row which was not foreseen still has a score
_LEAST_PRICE = 1e-3  # of a fair one, so that what is free is still shared out by how much each takes
_ROUNDING = 1e-12  # of a value: a smaller gain is none


class Ranking(Struct, frozen=True, eq=False):
    """One stage's scores. No two are equal, so only alike members tie."""

    scores: list[list[Floats]]  # [population][choice]: [unit, row, value], NaN for none
    order: Ints  # the candidates from the first to the last, as places in all those arrays end to end


class Outlook(Struct, frozen=True, eq=False):
    """What one population's scores are made from, for each stage. Arrays of length one serve where all is seen."""

    nets: list[Floats]  # [signal, state, move, unit]
    policies: list[Floats]  # likewise
    likelihoods: list[Floats]  # [signal, state, unit]


def rankings(bandit: Bandit, outlooks: list[Outlook], prices: Floats, fair_prices: Floats) -> list[Ranking]:
    market = bandit.market
    tariffs = (
        prices * (market.stages > 0)[market.rows],
        prices + _LEAST_PRICE * fair_prices * market.is_scarce[market.rows],
    )
    return [
        _ranked(
            [
                [_scores(choice, outlook, number, market, tariffs) for choice in arms.stages[number].choices]
                for arms, outlook in zip(bandit.arms, outlooks, strict=True)
            ]
        )
        for number in range(len(bandit.arms[0].stages))
    ]


def score_tables(bandit: Bandit, ranked: list[Ranking]) -> dict[Variable, ScoreTable]:
    parts: dict[Variable, list[tuple[Ints, Floats]]] = {}
    for number, ranking in enumerate(ranked):
        for arms, own in zip(bandit.arms, ranking.scores, strict=True):
            for choice, scores in zip(arms.stages[number].choices, own, strict=True):
                is_open = choice.nodes >= 0
                chosen = slice(None) if is_open.all() else is_open
                parts.setdefault(choice.action, []).append((choice.nodes[chosen], scores[chosen]))
    tables = {}
    for action, own_parts in parts.items():
        is_listed = np.bincount(np.concatenate([nodes for nodes, _ in own_parts])) > 0
        places = np.cumsum(is_listed) - 1
        table = np.empty((places[-1] + 1, *own_parts[0][1].shape[1:]))
        for nodes, scores in own_parts:
            table[places[nodes]] = scores
        tables[action] = ScoreTable(np.flatnonzero(is_listed), table)
    return tables


def rankings_of(bandit: Bandit, scores: Callable[[Variable, Ints], Floats]) -> list[Ranking]:
    """From the scores of any nodes, as [node, row, value]. Units that tie are taken in their order."""

    def of(choice: Choice) -> Floats:
        first = choice.nodes.max()
        own = scores(choice.action, np.where(choice.nodes < 0, first, choice.nodes))
        return np.where(choice.nodes[:, None, None] < 0, np.nan, own)

    stages = zip(*(arms.stages for arms in bandit.arms), strict=True)
    tables = ([list(map(of, stage.choices)) for stage in own] for own in stages)
    return [Ranking(each, turns(_end_to_end(each))) for each in tables]


def advantages(choice: Choice, nets: Floats, policy: Floats) -> Floats:
    """[signal, state, value, unit]: over the idle value, with the individual's other actions following the policy."""
    size = choice.action.range.size
    if nets.shape[2] == size:
        return np.asarray(nets - nets[:, :, [choice.idle]])
    nets, policy = (
        each.reshape(*each.shape[:2], -1, size, max(choice.stride, 1), each.shape[-1]) for each in (nets, policy)
    )
    is_allowed = nets > -np.inf
    known = np.where(is_allowed, nets, 0)
    weights = (policy.sum(axis=3, keepdims=True) + _UNLIKELY) * is_allowed
    gains = (weights * (known - known[:, :, :, [choice.idle]])).sum(axis=(2, 4))
    return _mean(gains, weights.sum(axis=(2, 4)))


def means_by_row(rows: Ints, count: int, table: Floats, likelihoods: Floats) -> Floats:
    """From [signal, state, value, unit] to [row, value, unit], over the states in which it is not -inf."""
    units = max(rows.shape[-1], table.shape[-1], likelihoods.shape[-1])
    cells, weights, _ = np.broadcast_arrays(
        rows.clip(0) * units + np.arange(units), likelihoods + _UNLIKELY, table[:, :, 0]
    )
    flat = cells.ravel()
    means = np.empty((count, table.shape[2], units))
    for value in range(table.shape[2]):
        is_met = (table[:, :, value] > -np.inf) & (rows >= 0)
        sums = (weights * np.where(is_met, table[:, :, value], 0), weights * is_met)
        means[:, value] = _mean(*(totals(flat, each.ravel(), count * units) for each in sums)).reshape(count, units)
    return means


def _mean(sums: Floats, weights: Floats) -> Floats:
    return np.asarray(np.divide(sums, weights, out=np.full(sums.shape, -np.inf), where=weights > 0))


def _scores(choice: Choice, outlook: Outlook, stage: int, market: Market, tariffs: tuple[Floats, Floats]) -> Floats:
    """1 is the margin. One below it still has a score if it gains from what would otherwise be lost with the stage."""
    nets = outlook.nets[stage]

    def by_row(table: Floats) -> Floats:
        return means_by_row(choice.sights, math.prod(sight(choice.action)), table, outlook.likelihoods[stage])

    charges = (charge(choice, market, prices, len(nets)) for prices in tariffs)
    refund, costs = (each if len(each) == 1 else by_row(each[:, None]) for each in charges)
    gains = by_row(advantages(choice, nets, outlook.policies[stage]))
    gains[:, choice.idle] = 0
    best = gains.max(axis=1, keepdims=True)
    is_best = gains == best
    is_alone = is_best.sum(axis=1, keepdims=True) == 1
    rivals = np.where(is_best & is_alone, np.where(is_best, -np.inf, gains).max(axis=1, keepdims=True), best)
    size = np.abs(nets.max(axis=2)).min(axis=(0, 1))
    is_scored = gains + refund.clip(0) > _ROUNDING * (size + np.abs(refund))
    # The turn of a value that is free matters only against the same action's other values.
    costs = np.where(costs > 0, costs, _LEAST_PRICE * costs.max(initial=0) or 1)
    return np.ascontiguousarray(np.where(is_scored, 1 + (gains - rivals) / costs, np.nan).transpose(2, 0, 1))


def _ranked(scores: list[list[Floats]]) -> Ranking:
    """Ties are broken in the last digit."""
    tables = [table for own in scores for table in own]
    flat = _end_to_end(scores)
    order = turns(flat)
    steps = np.arange(len(order))
    flat[order] = _flipped(np.minimum.accumulate(_flipped(flat[order].view(np.int64)) + steps) - steps).view(np.float64)
    for table, part in zip(tables, np.split(flat, np.cumsum([table.size for table in tables])), strict=False):
        table[...] = part.reshape(table.shape)
    return Ranking(scores, order)


def _end_to_end(scores: list[list[Floats]]) -> Floats:
    return np.concatenate([np.zeros(0), *(table.ravel() for own in scores for table in own)])


def _flipped(bits: Ints) -> Ints:
    """Between the bits of floats, and integers that are in the same order."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
