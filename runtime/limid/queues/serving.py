"""How one stage's queue is carried out, in many episodes at once.

A *pool* is some alike ground actions that see the same row; it may be a single one. A *candidate* offers one value to
the members of one pool. In turn, each candidate serves as many of the pool's idle members as still fit.

What a candidate serves depends only on those before it. So all are guessed at once, and the guess is corrected until it
stands (Jacobi iteration). Each round settles at least one more candidate, and usually nearly all.
"""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, entries_of, run_lengths, run_starts, split_rows

_ROUNDING = 1e-12  # of a limit, by which sums of real amounts may pass it
_BLOCK_CELLS = 1 << 15  # episodes times candidates that are settled together
_LEAST_BLOCK = 8  # candidates


class Line(Struct, frozen=True, eq=False):
    """A stage's candidates in the order of their turns. In each *entry*, one member's being served adds to a row."""

    pools: Ints  # [candidate]
    owners: Ints  # [entry]: its candidate, ascending; a candidate has at most one entry in a row
    rows: Ints  # [entry]
    amounts: Floats  # [entry], beyond what the idle value uses; it may be negative


def turns(scores: Floats) -> Ints:
    """The places of the scores that are not NaN, from the highest down, with ties in the order given."""
    scored = np.flatnonzero(~np.isnan(scores))
    return scored[np.argsort(-scores[scored], kind="stable")]


def room_under(limits: Floats, used: Floats | float = 0.0) -> Floats:
    """What is left of each limit, with an allowance for rounding."""
    return limits + np.minimum(_ROUNDING * np.abs(limits), 0.5) - used


def serve(line: Line, waiting: Floats, room: Floats) -> Floats:
    """[episode, candidate]: how many members take its value.

    `waiting` is [episode, pool], and `room` is [episode, row]. What is served is taken off both, in place.
    """
    episodes = len(waiting)
    served = np.zeros((episodes, len(line.pools)))
    step = max(_BLOCK_CELLS // max(episodes, 1), _LEAST_BLOCK)
    only_shrinks = not (line.amounts < 0).any()
    for first in range(0, len(line.pools), step):
        block = np.arange(first, min(first + step, len(line.pools)))
        if only_shrinks:
            own = slice(*line.owners.searchsorted([first, first + step]))
            too_large = line.amounts[own] > _most_room(room, line.rows[own])
            block = np.delete(block, line.owners[own][too_large] - first)
        if len(block):
            owners, entries = entries_of(line.owners, block)
            pools = _Accounts(np.arange(len(block)), line.pools[block], np.ones(len(block)), len(block))
            rows = _Accounts(owners, line.rows[entries], line.amounts[entries], len(block))
            served[:, block] = _settle(pools, rows, waiting, room)
    return served


def _most_room(room: Floats, rows: Ints) -> Floats:
    """In any episode, and never below nothing."""
    most = room.max(axis=0, initial=0)[rows] if room.shape[1] < len(rows) else room[:, rows].max(axis=0, initial=0)
    return np.asarray(most)


class _Accounts:
    """Some candidates' entries as [row, place], in padded arrays of rows that are about equally long.

    Each row is thus summed on its own, so that a large one cannot round a small one.
    """

    def __init__(self, owners: Ints, rows: Ints, amounts: Floats, candidates: int) -> None:
        order = np.argsort(rows, kind="stable")
        starts = run_starts(rows[order])
        lengths = run_lengths(starts, len(rows))
        self.candidates = candidates
        self._parts = []
        for alike in split_rows([np.frexp(lengths)[1]], len(starts)):
            places = np.arange(lengths[alike].max())
            entries = order[starts[alike, None] + np.minimum(places, lengths[alike, None] - 1)]
            padded = np.where(places < lengths[alike, None], amounts[entries], 0)
            limiting = _by_owner(np.flatnonzero(padded > 0), owners[entries].ravel(), candidates)
            self._parts.append((rows[entries[:, 0]], owners[entries], padded, limiting))

    def fitting(self, served: Floats, left: Floats, episodes: Ints) -> Floats:
        """[episode, candidate]: how many members would fit, once the candidates before it have served so many."""
        most = np.full(served.shape, np.inf)
        for rows, owners, amounts, limiting in self._parts:
            spare = np.repeat(left[episodes[:, None], rows][:, :, None], owners.shape[1], axis=2)
            spare[:, :, 1:] -= np.cumsum(served.take(owners[:, :-1], axis=1) * amounts[:, :-1], axis=2)
            fits = np.full((len(served), owners.size + 1), np.inf)  # the last is for a candidate with no entry
            fits[:, :-1] = (spare / np.where(amounts > 0, amounts, 1)).reshape(len(served), -1)
            for places in limiting:
                np.minimum(most, fits.take(places, axis=1), out=most)
        return most

    def book(self, served: Floats, left: Floats) -> None:
        for rows, owners, amounts, _ in self._parts:
            left[:, rows] -= (served.take(owners, axis=1) * amounts).sum(axis=2)


def _by_owner(places: Ints, owners: Ints, candidates: int) -> list[Ints]:
    """The places as arrays over the candidates, each with one place of each, or -1."""
    layers = []
    while len(places):
        layer = np.full(candidates, -1)
        layer[owners[places]] = places
        layers.append(layer)
        places = places[layer[owners[places]] != places]
    return layers


def _settle(pools: _Accounts, rows: _Accounts, waiting: Floats, room: Floats) -> Floats:
    served = np.zeros((len(waiting), pools.candidates))
    unsettled = np.arange(len(waiting))
    while len(unsettled):
        guess = served[unsettled]
        most = np.minimum(pools.fitting(guess, waiting, unsettled), rows.fitting(guess, room, unsettled))
        served[unsettled] = better = np.floor(np.maximum(most, 0))
        unsettled = unsettled[(better != guess).any(axis=1)]
    pools.book(served, waiting)
    rows.book(served, room)
    return served
