"""The belief of a large survey whose params are uncertain: belief propagation at their centre given the visits so far.

A policy that acts on it does not value what a visit teaches of the params, so it opens with an even design.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Self

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.learning.fields.learning import FieldLearning
from pdecm.runtime.surveys.beliefs import Score
from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

_LEARNINGS_PER_DOUBLING = 8  # times that the params are learned anew while the visits double, at most
_CELL_SECONDS = 2e-6  # to compile the model at other params and probe every site, for each cell of a sweep


class LearningBelief:
    """A state's own belief is made only when it is asked for, and holds until its round ends.

    `at` gives the belief, before any visit, under one draw of the params. `score` judges such a belief in a world.
    """

    exact = False
    learns = True

    def __init__(
        self,
        learning: FieldLearning,
        at: Callable[[dict[str, Floats]], PropagatedBelief],
        batch: int,
        score: Callable[[PropagatedBelief, Ints], Score],
    ) -> None:
        self._learning = learning
        self._at = at
        self._score = score
        self._batch = batch
        self.seen: Ints = np.full((1, len(learning.sites)), -1)
        self._routes: list[tuple[int, ...]] = [()]
        self._beliefs: list[PropagatedBelief | None] = [None]
        self._taught = [0]  # how many of each route's visits gave its belief the params

    @property
    def cells(self) -> int:
        return int(10 * self._learning.field.work)

    def seconds(self, with_gains: bool) -> float:
        learning = self._learning
        return (learning.seconds + _CELL_SECONDS * learning.field.work) / max(self._batch, len(learning.sites) / 200)

    def take(self, rows: Ints) -> Self:
        other = copy(self)
        other.seen = self.seen[rows]
        other._routes = [self._routes[row] for row in rows]
        other._taught = [self._taught[row] for row in rows]
        other._beliefs = [(belief := self._beliefs[row]) and belief.take(np.zeros(1, np.int64)) for row in rows]
        return other

    def observe(self, sites: Ints, outcomes: Ints) -> None:
        for row in np.flatnonzero(sites >= 0).tolist():
            self.seen[row, sites[row]] = outcomes[row]
            self._routes[row] += (int(sites[row]),)
            if belief := self._beliefs[row]:
                belief.observe(sites[row : row + 1], outcomes[row : row + 1])

    def observe_all(self, sites: Ints, outcomes: Ints) -> None:
        self.seen[0, sites] = outcomes
        self._routes[0] += tuple(sites.tolist())
        self._beliefs[0] = None

    def end_round(self) -> None:
        for row, route in enumerate(self._routes):
            if self._teaching(len(route)) != self._taught[row]:
                self._beliefs[row] = None

    def chances(self, sites: Ints) -> Floats:
        own = np.broadcast_to(sites, (len(self.seen), sites.shape[1]))
        return np.concatenate([self.own(row).chances(own[row : row + 1]) for row in range(len(own))])

    def worth(self) -> Floats:
        return np.concatenate([self.own(row).worth() for row in range(len(self.seen))])

    def gains(self) -> Floats:
        return np.concatenate([self.own(row).hedged_gains() for row in range(len(self.seen))])

    def score(self, worlds: Ints, owners: Ints) -> Score:
        """Without a belief's control variates, which average zero only under the params that drew the world."""
        scores = [self._score(self.own(row), world) for world, row in zip(worlds, owners.tolist(), strict=True)]
        logs = [score.log_opinion for score in scores if score.log_opinion is not None]
        earned = np.concatenate([score.earned for score in scores])
        opinions = np.concatenate([score.opinion for score in scores])
        return Score(earned, np.zeros((len(worlds), 0)), opinions, np.concatenate(logs) if logs else None)

    def own(self, row: int) -> PropagatedBelief:
        if (belief := self._beliefs[row]) is None:
            route = np.array(self._routes[row], np.int64)
            taught = self._taught[row] = self._teaching(len(route))
            belief = self._at(self._learning.after(route[:taught], self.seen[row, route[:taught]]).centre)
            belief.observe_all(route, self.seen[row, route])
            self._beliefs[row] = belief
        return belief

    def _teaching(self, visits: int) -> int:
        """How many of so many visits the params are learned from: all, until a round adds little to them."""
        doublings = (visits // (2 * _LEARNINGS_PER_DOUBLING * self._batch)).bit_length()
        return visits - visits % (self._batch << doublings) if doublings else visits
