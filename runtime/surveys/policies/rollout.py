"""Rollout: improve a policy by trying a few first moves and playing each on with it, through every outcome.

Bertsekas and Castanon, 1999, "Rollout algorithms for stochastic scheduling problems".
"""

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.policies.greedy import LookAhead
from pdecm.runtime.surveys.process import AllOutcomes, States, advance, play
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

_CELLS = 1 << 23  # of all imagined states at once


class Rollout:
    """Each site of a batch is the best of `breadth` that the base policy rates highly, or none.

    The base policy fills the rest of the batch and plays on, until `horizon` sites are seen. If the survey does not end
    within that, the base policy chooses by itself: values that are cut short cost far more, and are no better.
    """

    is_random = False

    def __init__(self, base: LookAhead, breadth: int, horizon: int, width: int) -> None:
        self._base = base
        self._breadth = breadth
        self._horizon = horizon
        self._width = width
        self._chosen: dict[bytes, Ints] = {}

    def choose(self, states: States, rng: np.random.Generator) -> Ints:
        draft = UnfinishedBatches(states)
        ahead = min(draft.places_left, states.rules.depth - states.round)
        if ahead > self._horizon or ahead == 1:
            return self._base.choose(states, rng)
        histories = np.column_stack(
            [states.belief.seen, states.standing.last, states.spent, np.full(len(states), states.round)]
        )
        keys = [history.tobytes() for history in histories]
        fresh = np.array([row for row in np.flatnonzero(states.going) if keys[row] not in self._chosen], np.int64)
        at_once = max(1, _CELLS // (states.belief.cells * self._breadth * self._width**ahead))
        for start in range(0, len(fresh), at_once):
            rows = fresh[start : start + at_once]
            self._chosen.update(zip((keys[row] for row in rows), self._improve(states.take(rows), rng), strict=True))
        return np.array([self._chosen.get(key, stop) for key, stop in zip(keys, draft.batches, strict=True)])

    def _improve(self, states: States, rng: np.random.Generator) -> Ints:
        draft = UnfinishedBatches(states)
        while not draft.is_full:
            prices = draft.prices()
            rates = np.where(prices < np.inf, self._base.rates(draft, prices), -np.inf)
            ranked = np.argsort(-rates, axis=1, kind="stable")[:, : self._breadth]
            options = np.column_stack([np.full(len(states), NO_SITE), ranked])
            allowed = np.column_stack([draft.open, np.take_along_axis(rates, ranked, axis=1) > -np.inf])
            values = np.full(options.shape, -np.inf)
            values[allowed] = self._values(draft, np.nonzero(allowed)[0], options[allowed], rng)
            draft.add(options[np.arange(len(states)), values.argmax(axis=1)])
        return self._base.complete(draft, rng)

    def _values(self, draft: UnfinishedBatches, rows: Ints, sites: Ints, rng: np.random.Generator) -> Floats:
        trial = UnfinishedBatches(draft.states.take(rows))
        for earlier in (*draft.batches[rows, : draft.place].T, sites):
            trial.add(earlier)
        nature = AllOutcomes(len(rows))
        end = play(advance(trial.states, self._base.complete(trial, rng), nature), self._base, nature, rng)
        return nature.expect(end.belief.worth()[:, 0] - end.rules.alpha * end.spent)
