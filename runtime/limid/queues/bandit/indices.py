"""Scores from the prices: what a value gains over the next best, for what it uses.

That is the LP-index of Gast, Gaujal and Yan (2023), "Linear program-based policies for restless bandits", after Whittle
(1988), "Restless bandits: activity allocation in a changing world". Where an action sees less than the state, the
gains are averaged over the states that it cannot tell apart.
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, totals
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.limid.queues.bandit.arms import Bandit, Choice, Market, Stage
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
    """What one population's scores are made from, for each stage."""

    nets: list[Floats]  # [signal, state, move, unit]
    likelihoods: list[Floats] | None  # [signal, state, unit]; None if every action sees the signal and the state


def rankings(bandit: Bandit, outlooks: list[Outlook], prices: Floats, fair_prices: Floats) -> list[Ranking]:
    found = []
    for number in range(len(bandit.arms[0].stages)):
        scores = []
        for arms, outlook in zip(bandit.arms, outlooks, strict=True):
            stage = arms.stages[number]
            weights = outlook.likelihoods[number] if outlook.likelihoods else np.ones((1, 1, 1))
            nets = outlook.nets[number]
            scores.append(
                [_scores(stage, each, nets, weights, bandit.market, prices, fair_prices) for each in stage.choices]
            )
        found.append(_ranked(scores))
    return found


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


def by_row(choice: Choice, table: Floats, weights: Floats) -> Floats:
    """From [signal, state, value, unit] to its mean in each [row, value, unit]; NaN for a row that cannot be seen."""
    units = len(choice.nodes)
    count = math.prod(sight(choice.action)) * units
    cells, weights, _ = np.broadcast_arrays(
        choice.sights * units + np.arange(units), weights + _UNLIKELY, table[:, :, 0]
    )
    flat = cells.ravel()
    whole = totals(flat, weights.ravel(), count)
    sums = [totals(flat, (weights * table[:, :, value]).ravel(), count) for value in range(table.shape[2])]
    return np.stack([each.reshape(-1, units) for each in sums], 1) / np.where(whole > 0, whole, np.nan).reshape(
        -1, 1, units
    )


def by_value(stage: Stage, choice: Choice, nets: Floats) -> Floats:
    """[signal, state, value, unit]: with the individual's other actions as they are in its best move."""
    if len(stage.choices) == 1:
        return nets
    best = nets.argmax(axis=2)[:, :, None]
    stride = int(np.argmax(choice.values > 0))
    moves = best + stride * (np.arange(choice.action.range.size)[:, None] - choice.values[best])
    return np.take_along_axis(nets, moves, axis=2)


def _scores(
    stage: Stage, choice: Choice, nets: Floats, weights: Floats, market: Market, prices: Floats, fair_prices: Floats
) -> Floats:
    """1 is the margin. One below it still has a score if it gains from what would otherwise be lost with the stage."""

    def mean_charge(at: Floats) -> Floats:
        paid = charge(choice, market, at, len(nets))
        return paid if len(paid) == 1 else by_row(choice, paid[:, None], weights)

    nets_by_row = by_row(choice, by_value(stage, choice, nets), weights)
    best = nets_by_row.max(axis=1, keepdims=True)
    is_best = nets_by_row == best
    is_alone = is_best.sum(axis=1, keepdims=True) == 1
    rivals = np.where(is_best & is_alone, np.where(is_best, -np.inf, nets_by_row).max(axis=1, keepdims=True), best)
    idle = nets_by_row[:, [choice.idle]]
    refund = mean_charge(prices * (market.stages > 0)[market.rows]).clip(0)
    gains = nets_by_row + refund - idle > _ROUNDING * np.abs(idle)
    costs = mean_charge(prices + _LEAST_PRICE * fair_prices)
    is_free = costs <= 0  # and so its turn matters only against the same action's other values
    with np.errstate(invalid="ignore"):
        scores = 1 + (nets_by_row - rivals) / np.where(is_free, _LEAST_PRICE * np.nanmax(costs, initial=0) or 1, costs)
    return np.ascontiguousarray(np.where(gains, scores, np.nan).transpose(2, 0, 1))


def _ranked(scores: list[list[Floats]]) -> Ranking:
    """Ties are broken in the last digit."""
    tables = [table for own in scores for table in own]
    flat = np.concatenate([np.zeros(0), *(table.ravel() for table in tables)])
    order = turns(flat)
    steps = np.arange(len(order))
    flat[order] = _flipped(np.minimum.accumulate(_flipped(flat[order].view(np.int64)) + steps) - steps).view(np.float64)
    for table, part in zip(tables, np.split(flat, np.cumsum([table.size for table in tables])), strict=False):
        table[...] = part.reshape(table.shape)
    return Ranking(scores, order)


def _flipped(bits: Ints) -> Ints:
    """Between the bits of floats, and integers that are in the same order."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
