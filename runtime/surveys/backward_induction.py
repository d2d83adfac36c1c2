"""The optimal policy of a small survey, by backward induction over all its histories.

From the last round back, a history is worth the better of stopping and of the best batch's expected worth (Bellman,
1957, "Dynamic programming"). Histories that end in the same situation with the same outcomes are valued once.
"""

from collections.abc import Iterator, Mapping
from typing import Protocol

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.layers import Layers, without
from pdecm.runtime.surveys.rules import NO_SITE, Rules, Trips
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.visit_sequences import VisitSequences

_CHUNK = 1 << 18  # cells of the moves that are valued together
_TIE = 1e-12


class PolicyNode(Struct, frozen=True):
    """A node of the optimal policy's tree. An empty batch stops, unless it ends a round that was begun."""

    batch: tuple[int, ...]
    value: float  # from here on, not counting what was paid before
    chance: float  # of coming here
    then: Mapping[tuple[int, ...], "PolicyNode"]  # for each outcome of the batch that can happen
    crews: tuple[int, ...] = ()  # that visit its sites, if it matters

    def trips(self, standing: Standing, sites: Ints | None = None) -> Trips:
        """`sites` are those that the optimum numbers from 0, if it is for the rest of a survey."""
        return standing.dealt(self.batch if sites is None else sites[list(self.batch)].tolist(), self.crews)


class Optimum(Protocol):
    @property
    def log_value(self) -> float | None:
        """Set where the value is a probability that may be too small to hold."""

    def tree(self, rounds: int) -> PolicyNode: ...


class VisitInduction:
    """`values[round][sites visited]` is an array [situation, outcome], weighted as layers are."""

    log_value = None

    def __init__(self, rules: Rules, layers: Layers, sequences: VisitSequences) -> None:
        self._rules = rules
        self._layers = layers
        self._sequences = sequences
        self._sizes = [situations.sizes for situations in sequences.situations]
        self._may_stop = [situations.may_stop for situations in sequences.situations]
        self._values: list[dict[int, Floats]] = [{} for _ in sequences.situations]
        for round_ in reversed(range(len(sequences.situations))):
            masks = sequences.situations[round_].masks
            sizes = self._sizes[round_]
            for size in np.flatnonzero(np.bincount(sizes)).tolist():
                self._values[round_][size] = layers.worth[size][layers.rows(size, masks[sizes == size])]
                self._values[round_][size][~self._may_stop[round_][sizes == size]] = -np.inf
            if round_ < len(sequences.moves):
                self._back_up(round_)

    def tree(self, rounds: int) -> PolicyNode:
        """The policy's first rounds. The decisions of the last have no `then`."""
        return self._decide(0, 0, np.full(self._rules.count, -1), rounds)

    def _back_up(self, round_: int) -> None:
        moves = self._sequences.moves[round_]
        for chosen, size, digits in self._by_shape(round_, np.arange(len(moves.sources))):
            values = self._values[round_][size - len(digits)]
            for part in np.array_split(chosen, min(len(chosen), 1 + len(chosen) * self._layers.width**size // _CHUNK)):
                sources = moves.sources[part]
                starts = np.flatnonzero(np.diff(sources, prepend=-1))
                best = np.maximum.reduceat(self._returns(round_, part, size, digits), starts)
                rows = self._rows(round_, size - len(digits), sources[starts])
                values[rows] = np.maximum(values[rows], best)

    def _by_shape(self, round_: int, chosen: Ints) -> Iterator[tuple[Ints, int, list[int]]]:
        """Moves that end with as many sites, and whose batch is the same digits of the outcome there."""
        moves = self._sequences.moves[round_]
        ends = moves.ends[chosen]
        batches = moves.batches[chosen]
        below = self._sequences.situations[round_ + 1].masks[ends, None] & (1 << batches.clip(0)) - 1
        patterns = np.sum((batches != NO_SITE) << np.bitwise_count(below).astype(np.int64), axis=1)
        keys = patterns | 1 << self._sizes[round_ + 1][ends]
        order = np.argsort(keys, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(order) else ():
            key = int(keys[rows[0]])
            size = key.bit_length() - 1
            yield chosen[rows], size, [digit for digit in range(size) if key >> digit & 1]

    def _rows(self, round_: int, size: int, situations: Ints) -> Ints:
        return situations - int(np.searchsorted(self._sizes[round_], size))

    def _returns(self, round_: int, chosen: Ints, size: int, digits: list[int]) -> Floats:
        """What moves of one shape are worth [move, outcome before it]."""
        moves = self._sequences.moves[round_]
        layers = self._layers
        before = size - len(digits)
        later = self._values[round_ + 1][size][self._rows(round_ + 1, size, moves.ends[chosen])]
        returns = without(later, layers.width, size, digits)
        if self._rules.alpha:
            masks = self._sequences.situations[round_].masks[moves.sources[chosen]]
            returns -= self._rules.alpha * moves.prices[chosen, None] * layers.mass[before][layers.rows(before, masks)]
        return returns

    def _decide(self, round_: int, situation: int, seen: Ints, rounds: int) -> PolicyNode:
        layers = self._layers
        size = int(np.sum(seen >= 0))
        mask, outcome = layers.locate(seen[None])
        cell = int(layers.rows(size, mask)[0]), int(outcome[0])
        chance = float(layers.mass[size][cell])
        best = float(self._values[round_][size][self._rows(round_, size, np.array([situation]))[0], cell[1]])
        enough = best - _TIE * abs(best)
        if not chance or (self._may_stop[round_][situation] and layers.worth[size][cell] >= enough):
            return PolicyNode((), best / chance if chance else 0.0, chance, {})
        moves = self._sequences.moves[round_]
        first, end = np.searchsorted(moves.sources, [situation, situation + 1])
        returns = np.empty(end - first)
        for chosen, later, digits in self._by_shape(round_, np.arange(first, end)):
            returns[chosen - first] = self._returns(round_, chosen, later, digits)[:, cell[1]]
        move = first + int(np.argmax(returns >= enough))
        batch = [site for site in moves.batches[move].tolist() if site != NO_SITE]
        crews = np.flatnonzero(moves.batches[move] != NO_SITE) * self._rules.crews // moves.batches.shape[1]
        then = {}
        for outcomes in np.ndindex(*[layers.width] * len(batch)) if rounds > 1 else ():
            after = seen.copy()
            after[batch] = outcomes
            if (decision := self._decide(round_ + 1, int(moves.ends[move]), after, rounds - 1)).chance:
                then[outcomes] = decision
        return PolicyNode(
            tuple(batch), best / chance, chance, then, tuple(crews.tolist()) if self._rules.crews > 1 else ()
        )
