"""The members of a population in many episodes at once: one by one, or as counts.

A *seat* is a single member, or a *band* of alike members who are next to each other in their domain. Seats are in the
order of their units, and then of their members.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np

from pdecm.common.arrays import Floats, Ints, expand, picked
from pdecm.runtime.limid.queues.bandit.arms import Arms, Choice, Stage

_MOST_HYPERGEOMETRIC = 10**9  # numpy's limit; past it, drawing with replacement has nearly the same spread


class Cohort(Protocol):
    units: Ints  # [seat], ascending

    def begin(self, stage: Stage, signals: Ints) -> None:
        """All are idle, and each episode has this signal."""

    def waiting(self, choice: Choice, seats: Ints, rows: Ints) -> Floats:
        """[episode, pool]: how many members of each of these seats see that row."""

    def take(self, choice: Choice, seats: Ints, rows: Ints, values: Ints, served: Floats) -> None:
        """`served` is [episode, candidate], with the candidates in the order of their turns."""

    def total(self, table: Floats) -> Floats:
        """[episode]: of a table over [signal, state, move, unit]."""

    def advance(self, stage: Stage, later: Ints) -> None:
        """Draw the next states, given the next signals."""


class Singles:
    def __init__(self, units: Ints, episodes: int, random: np.random.Generator) -> None:
        self.units = units
        self._random = random
        self._states = np.zeros((episodes, len(units)), np.int64)

    def begin(self, stage: Stage, signals: Ints) -> None:
        self._signals = signals[:, None]
        self._moves = np.full(self._states.shape, stage.idle_move)

    def waiting(self, choice: Choice, seats: Ints, rows: Ints) -> Floats:
        seen = picked(choice.sights, (self._signals, self._states, self.units))
        return np.asarray(np.broadcast_to(seen, self._states.shape).take(seats, axis=1) == rows, np.float64)

    def take(self, choice: Choice, seats: Ints, rows: Ints, values: Ints, served: Floats) -> None:
        episodes, candidates = np.nonzero(served > 0)
        self._moves[episodes, seats[candidates]] += (values[candidates] - choice.idle) * choice.stride

    def total(self, table: Floats) -> Floats:
        own = picked(table, (self._signals, self._states, self._moves, self.units))
        return np.asarray(np.broadcast_to(own, self._states.shape).sum(axis=1))

    def advance(self, stage: Stage, later: Ints) -> None:
        steps = np.cumsum(np.moveaxis(stage.chances, 4, 0)[:-1], axis=0)
        where = self._signals, later[:, None], self._states, self._moves, self.units
        draws = self._random.random(self._states.shape)
        self._states = (draws >= picked(steps, where)).sum(axis=0) if len(steps) else np.zeros_like(self._states)


class Bands:
    """Within a band, those who are served are drawn at random from those who see the same row."""

    def __init__(self, arms: Arms, units: Ints, bands: int, episodes: int, random: np.random.Generator) -> None:
        owners, band = expand(np.full(len(units), bands))
        self.units = units[owners]
        self._random = random
        each, extra = np.divmod(arms.members[self.units].astype(np.int64), bands)
        self._arrived = np.tile((each + (band < extra))[:, None], (episodes, 1, 1))  # [episode, seat, state]

    def begin(self, stage: Stage, signals: Ints) -> None:
        self._signals = signals[:, None, None, None]
        self._counts = self._arrived[..., None] * (np.arange(stage.reward.shape[2]) == stage.idle_move)
        self._cells = np.arange(self._counts.shape[2])[:, None], np.arange(self._counts.shape[3])

    def waiting(self, choice: Choice, seats: Ints, rows: Ints) -> Floats:
        return np.asarray((self._arrived[:, seats] * self._sees(choice, seats, rows)).sum(axis=2, dtype=np.float64))

    def take(self, choice: Choice, seats: Ints, rows: Ints, values: Ints, served: Floats) -> None:
        idle = np.flatnonzero(choice.values == choice.idle)
        sees = self._sees(choice, seats, rows)
        for value in np.flatnonzero(np.bincount(values)):
            for row in np.flatnonzero(np.bincount(rows[values == value])):
                own = np.flatnonzero((values == value) & (rows == row))
                counts = self._counts[:, seats[own]]
                pools = counts[..., idle] * sees[:, own, :, None]
                taken = self._some(pools.reshape(served[:, own].size, -1), served[:, own].astype(np.int64).ravel())
                counts[..., idle] -= taken.reshape(pools.shape)
                counts[..., idle + (value - choice.idle) * choice.stride] += taken.reshape(pools.shape)
                self._counts[:, seats[own]] = counts

    def total(self, table: Floats) -> Floats:
        own = picked(table, (self._signals, *self._cells, self.units[:, None, None]))
        return np.asarray((own * self._counts).sum(axis=(1, 2, 3)))

    def advance(self, stage: Stage, later: Ints) -> None:
        episodes, seats, states, moves = np.nonzero(self._counts)
        where = self._signals.ravel()[episodes], later[episodes], states, moves, self.units[seats]
        chances = picked(np.moveaxis(stage.chances, 4, 0), where).T
        drawn = self._random.multinomial(self._counts[episodes, seats, states, moves], chances.clip(0, 1))
        self._arrived = np.zeros((*self._counts.shape[:2], drawn.shape[1]), np.int64)
        np.add.at(self._arrived, (episodes, seats), drawn)

    def _sees(self, choice: Choice, seats: Ints, rows: Ints) -> Ints:
        """[episode, pool, state]."""
        seen = picked(choice.sights, (self._signals[..., 0], self._cells[0].T, self.units[seats, None]))
        return np.asarray(seen == rows[:, None])

    def _some(self, pools: Ints, wanted: Ints) -> Ints:
        """So many of each [pool, kind of member], at random."""
        taken = np.minimum(pools, wanted[:, None])
        mixed = np.flatnonzero(taken.sum(axis=1) > wanted)
        left = wanted[mixed]
        rest = pools[mixed].sum(axis=1)
        for kind, here in enumerate(pools[mixed].T if len(mixed) else ()):
            rest = rest - here
            drawn = self._random.binomial(left, here / np.maximum(here + rest, 1)).clip(left - rest, here)
            few = (here + rest < _MOST_HYPERGEOMETRIC) & (left > 0)
            drawn[few] = self._random.hypergeometric(here[few], rest[few], left[few])
            taken[mixed, kind] = drawn
            left = left - drawn
        return taken
