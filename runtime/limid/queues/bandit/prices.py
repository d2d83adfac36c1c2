"""The prices that make the Lagrangian bound least.

The bound is convex in them, but has corners. It is smoothed, minimised by L-BFGS-B, and smoothed less. Where many
different individuals share each row, a sample of them gives the first prices.

Nesterov (2005), "Smooth minimization of non-smooth functions". Brown and Zhang (2022), "Dynamic programs with shared
resources and signals", for prices that depend on a shared cause.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit
from pdecm.runtime.limid.queues.bandit.induction import dual_value, lagrangian_bound, sales, solve
from pdecm.runtime.planner.budget import Budget

_TEMPERATURES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6)  # of what is at stake in a typical move
_SETTLED = 2e-5  # of the bound: a temperature that gains less is the last
_MOST_STEPS = 50  # at one temperature, and one more for each price
_MOST_WORK = 6e7  # cells that the steps at one temperature visit, beyond the least steps
_LEAST_STEPS = 15
_STAGE_WORK = 8_000  # cells that could be visited while numpy is called for one stage
_SAMPLE = 1_000  # units
_SAMPLED_PER_ROW = 200  # units, for a sample to stand for them


class PriceSearch:
    def __init__(self, bandit: Bandit, budget: Budget) -> None:
        market = bandit.market
        self._budget = budget
        self._bandit = bandit
        self._open = np.flatnonzero(market.is_scarce[market.rows] & (market.likelihoods > 0))
        self.sample = _sampled(bandit, budget.options.seed)
        self.stake, moves = _stakes(self.sample)
        # In these units the bound is about as curved along each price as along any other.
        self._size = self.stake * moves
        self._scales = self.stake * np.sqrt(moves / (market.likelihoods * market.squares[market.rows])[self._open])
        self._level = 0
        self.prices = np.zeros(len(market.rows))

    @property
    def is_sampled(self) -> bool:
        return self.sample is not self._bandit

    @property
    def temperature(self) -> float:
        return self.stake * _TEMPERATURES[self._level]

    @property
    def fair_prices(self) -> Floats:
        """[price]: a guess, at which a typical move costs what is at stake in it."""
        market = self._bandit.market
        return (self.stake * market.demand / np.where(market.squares > 0, market.squares, np.inf))[market.rows]

    def settle(self) -> None:
        """Find the prices of the sample, or else of all."""
        self._cool(self.sample, 0)

    def refine(self) -> None:
        """From the sample's prices to those of all."""
        self._cool(self._bandit, min(self._level, 1))

    def _cool(self, bandit: Bandit, first: int) -> None:
        if not len(self._open):
            return
        best = lagrangian_bound(bandit, self.prices)
        prices = self.prices
        for level in range(first, len(_TEMPERATURES)):
            prices = self._minimised(bandit, prices, self.stake * _TEMPERATURES[level])
            bound = lagrangian_bound(bandit, prices)
            gained = best - bound
            if gained > 0:
                best = bound
                self.prices = prices
                self._level = level
            if abs(gained) <= _SETTLED * min(abs(best), self._size) or self._budget.expired:
                break

    def _minimised(self, bandit: Bandit, start: Floats, temperature: float) -> Floats:
        from scipy.optimize import Bounds, minimize

        market = bandit.market
        level: list[float] = []  # the first value, so that a large constant does not end the search

        def prices_at(point: Floats) -> Floats:
            prices = np.zeros(len(start))
            prices[self._open] = point * self._scales
            return prices

        def smoothed(point: Floats) -> tuple[float, Floats]:
            self._budget.check()
            prices = prices_at(point)
            solved = [solve(arms, market, prices, temperature) for arms in bandit.arms]
            sold = sum(sales(arms, market, each.policies) for arms, each in zip(bandit.arms, solved, strict=True))
            value = dual_value(bandit, prices, solved)
            level[:] = level or [value]
            return (value - level[0]) / self._size, (market.supply - sold)[self._open] * self._scales / self._size

        def heed_time(_: Floats) -> None:
            if self._budget.expired:
                raise StopIteration

        cells = sum(_STAGE_WORK + each.work * len(arms.members) for arms in bandit.arms for each in arms.stages)
        steps = int(_LEAST_STEPS + min(_MOST_STEPS + len(self._open), _MOST_WORK / cells))
        found = minimize(
            smoothed,
            start[self._open] / self._scales,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(0, np.inf),
            callback=heed_time,
            options={"maxfun": steps, "ftol": 1e-6 * temperature / self.stake, "gtol": 1e-6, "maxcor": 30},
        )
        return prices_at(found.x.clip(0))


def _stakes(bandit: Bandit) -> tuple[float, float]:
    """How much a member's best and worst moves typically differ if all is free, and how many moves are made."""
    stakes = moves = 0.0
    for arms in bandit.arms:
        solved = solve(arms, bandit.market, np.zeros(len(bandit.market.rows)))
        for nets, values in zip(solved.nets, solved.values, strict=True):
            spread = (values - nets.min(axis=2, where=nets > -np.inf, initial=np.inf)).mean(axis=(0, 1))
            stakes += float(spread @ arms.members)
            moves += float((spread > 0) @ arms.members)
    return (stakes / moves, moves) if moves else (1.0, 1.0)


def _sampled(bandit: Bandit, seed: int) -> Bandit:
    """A systematic sample, with each unit's chance in proportion to how much it can use."""
    market = bandit.market
    units = sum(len(arms.members) for arms in bandit.arms)
    if units <= 2 * _SAMPLE:
        return bandit
    sizes = []
    sharing = np.zeros(len(market.room))
    for arms in bandit.arms:
        sizes.append(size := np.zeros(len(arms.members)))
        for choice in (choice for stage in arms.stages for choice in stage.choices):
            for rows, most in zip(choice.rows, choice.amounts.max(axis=1), strict=True):
                size += arms.members * most / np.where(market.is_scarce, market.demand, np.inf)[rows]
                rows, most, _ = np.broadcast_arrays(rows, most, size)
                sharing = np.maximum(sharing, np.bincount(rows[most > 0], minlength=len(sharing)))
    wanted = max(_SAMPLE, _SAMPLED_PER_ROW * units / sharing.min(where=market.is_scarce, initial=units))
    if units <= 2 * wanted:
        return bandit
    whole = sum(float(size.sum()) for size in sizes) or 1.0
    random = np.random.default_rng(seed)
    sampled = []
    for arms, size in zip(bandit.arms, sizes, strict=True):
        chances = (wanted * size / whole).clip(min(1, _SAMPLED_PER_ROW / len(size)) / 2, 1)
        order = random.permutation(len(size))
        chosen = np.sort(order[np.diff(np.floor(np.cumsum(chances[order]) + random.random()), prepend=0) > 0])
        chosen = chosen if len(size) > _SAMPLED_PER_ROW else np.arange(len(size))
        members = arms.members[chosen] / (chances[chosen] if len(chosen) < len(size) else 1)
        sampled.append(Arms(members, [stage.of_units(chosen) for stage in arms.stages]))
    return replace(bandit, arms=sampled)
