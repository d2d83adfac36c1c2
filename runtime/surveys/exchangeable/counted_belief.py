"""An exact belief over counts, for surveys that have too many states to list."""

from __future__ import annotations

from copy import copy
from typing import Self

import numpy as np

from pdecm.common.arrays import Floats, Ints, row_ids
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score
from pdecm.runtime.surveys.exchangeable.valuers import Valuer
from pdecm.runtime.surveys.layers import fold

CELL_SECONDS = 4e-9
_NUDGE = 1e-9  # among visits that gain nothing, prefer the uncertain
FORBIDDEN = -1e100  # in the place of -inf, since it is multiplied by chances of 0


class CountedBelief:
    """It looks one visit ahead by valuing every state that a visit leads to."""

    exact = True
    learns = False

    def __init__(self, valuer: Valuer, is_log: bool = False) -> None:
        """With `is_log`, the valuer gives logarithms."""
        self._is_log = is_log
        self._valuer = valuer
        census = valuer.census
        self._columns, slots, self._ends = census.moves()
        self._moves = np.zeros(census.shown.shape, np.int64)
        self._moves[self._columns, slots] = np.arange(len(slots))
        individuals, slots = np.nonzero(census.sites >= 0)
        order = np.argsort(census.sites[individuals, slots])
        self._individuals = individuals[order]
        self._slots = slots[order]
        self.seen = np.full((1, len(order)), -1)
        self._counts = census.start[None]
        self._places = census.firsts[census.owners][None]  # each individual's column
        self._surprise = np.zeros((1, census.width))  # how often each outcome was seen, less how often it was expected

    @property
    def cells(self) -> int:
        return 6 * len(self._slots) + len(self._moves) * (1 + self._ends.size)

    def seconds(self, with_gains: bool) -> float:
        return CELL_SECONDS * (self.cells + 5 * self._valuer.work * (self._ends.size if with_gains else 2))

    def take(self, rows: Ints) -> Self:
        other = copy(self)
        other.seen = self.seen[rows]
        other._counts = self._counts[rows]
        other._places = self._places[rows]
        other._surprise = self._surprise[rows]
        return other

    def observe(self, sites: Ints, outcomes: Ints) -> None:
        rows = np.flatnonzero(sites >= 0)
        self._surprise[rows] -= self.chances(sites.clip(0)[:, None])[rows, 0]
        self._surprise[rows, outcomes[rows]] += 1
        sites = sites[rows]
        outcomes = outcomes[rows]
        at = rows, self._individuals[sites]
        self.seen[rows, sites] = outcomes
        self._counts[rows, self._places[at]] -= 1
        self._places[at] = self._ends[self._moves[self._places[at], self._slots[sites]], outcomes]
        self._counts[rows, self._places[at]] += 1

    def observe_all(self, sites: Ints, outcomes: Ints) -> None:
        self.seen[0, sites] = outcomes
        self._counts = self._valuer.census.counts(self.seen)
        self._places = self._valuer.census.columns(self.seen)

    def end_round(self) -> None:
        pass

    def chances(self, sites: Ints) -> Floats:
        weights = self._weights(self._moves_of(sites))
        return np.asarray(weights / fold(weights, 2).clip(1e-300)[..., None])

    def worth(self) -> Floats:
        return np.repeat(self._settled(self._counts)[:, None], len(SOFTNESS), axis=1)

    def gains(self) -> Floats:
        gains, chances, scale = self._gains()
        gains += _NUDGE * scale[:, None] * (1 - fold(chances, 2, np.maximum) - 1e-3)
        gains = np.take_along_axis(gains, self._moves_of(np.arange(self.seen.shape[1])[None]), axis=1)
        return np.broadcast_to(gains[..., None], (*gains.shape, len(SOFTNESS)))

    def score(self, worlds: Ints, owners: Ints) -> Score:
        worth = self._settled(self._counts)[owners]
        return Score(worth, self._surprise[owners, 1:], worth)

    def _moves_of(self, sites: Ints) -> Ints:
        columns = np.take_along_axis(self._places, self._individuals[sites], axis=1)
        return self._moves[columns, self._slots[sites]]

    def _settled(self, counts: Ints) -> Floats:
        if self._valuer.is_exact:
            values = self._valuer.settled(counts)
            return np.exp(values) if self._is_log else values
        ids, firsts = row_ids([np.ascontiguousarray(counts).view(f"V{8 * counts.shape[1]}")[:, 0]], len(counts))
        return self._valuer.settled(counts[firsts])[ids]

    def _after(self, moves: Ints) -> tuple[Ints, tuple[Ints, ...]]:
        """The states that these moves can lead to, and the [state, place, outcome] of each."""
        columns = self._columns[moves]
        ends = self._ends[moves]
        is_open = np.take_along_axis(self._counts, columns, axis=1) > 0
        at = np.nonzero(is_open[..., None] & (ends != columns[..., None]))
        counts = self._counts[at[0]]
        rows = np.arange(len(at[0]))
        counts[rows, columns[at[:2]]] -= 1
        counts[rows, ends[at]] += 1
        return counts, at

    def _weights(self, moves: Ints) -> Floats:
        """The chance of each outcome [state, place, outcome]."""
        counts, at = self._after(moves)
        weights = np.zeros(self._ends[moves].shape)
        weights[at] = np.exp(self._valuer.masses(counts) - self._valuer.masses(self._counts)[at[0]])
        return weights

    def _gains(self) -> tuple[Floats, Floats, Floats]:
        """Each move's gain [state, move], its chances, and the size of the utility."""
        moves = np.tile(np.arange(len(self._ends)), (len(self._counts), 1))
        counts, at = self._after(moves)
        later = np.zeros(self._ends[moves].shape)
        later[at] = self._settled(counts).clip(FORBIDDEN)
        chances = self._weights(moves)
        now = self._settled(self._counts).clip(FORBIDDEN)
        return fold(chances * (later - now[:, None, None]), 2), chances, np.abs(now)
