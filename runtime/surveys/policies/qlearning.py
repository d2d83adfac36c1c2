"""Tabular Q-learning: move each step's value towards its reward plus the best value of the state that follows.

Watkins and Dayan, 1992, "Q-learning". A step adds one site to the batch, or closes it; closing an empty one stops.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, expand, row_ids
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.policies.drafting import Drafting, best_sites
from pdecm.runtime.surveys.process import States, play
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.unfinished_batches import UnfinishedBatches

_EXPLORATION = 0.3
_SWEEPS = 64  # at least; the episodes of one sweep are played together


class QTable(Drafting):
    """`values` is [state, action], where the last action closes the batch; -inf for one never tried."""

    keeps_order = True

    def __init__(self, keys: list[tuple[int, ...]], values: Floats) -> None:
        self.rows = {key: row for row, key in enumerate(keys)}
        self.values = values

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        keys, ids = _keys(draft)
        rows = np.array([self.rows.get(key, -1) for key in keys])[ids]
        merits = np.zeros(prices.shape)  # in a state never met, any site will do
        known = rows >= 0
        merits[known] = _beats_closing(self.values[rows[known]])
        return merits


class _Step(Struct, frozen=True, eq=False):
    episodes: Ints
    rows: Ints
    actions: Ints
    rewards: Floats


class _Learner(QTable):
    is_random = True

    def __init__(self, count: int) -> None:
        super().__init__([], np.full((0, count + 1), -np.inf))
        self._weights = np.zeros(self.values.shape)
        self._steps: list[_Step] = []

    def merits(self, draft: UnfinishedBatches, prices: Floats, rng: np.random.Generator) -> Floats:
        keys, ids = _keys(draft)
        rows = np.array([self.rows.setdefault(key, len(self.rows)) for key in keys])[ids]
        if (more := len(self.rows) - len(self.values)) > 0:
            self.values = np.pad(self.values, [(0, more + len(self.values)), (0, 0)], constant_values=-np.inf)
            self._weights = np.pad(self._weights, [(0, more + len(self._weights)), (0, 0)])
        legal = np.column_stack([prices < np.inf, np.ones(len(rows), bool)])
        untried = legal & (self._weights[rows] == 0)
        explores = untried.any(axis=1) | (rng.random(len(rows)) < _EXPLORATION)
        tried = np.argmax(legal * (rng.random(legal.shape) + untried), axis=1)
        sites = np.where(explores, tried, best_sites(_beats_closing(self.values[rows]), prices))
        sites[sites == prices.shape[1]] = NO_SITE
        episodes = np.flatnonzero(draft.open)
        paid = np.where(sites == NO_SITE, 0, prices[np.arange(len(sites)), sites])[episodes]
        self._steps.append(_Step(episodes, rows[episodes], sites[episodes] % legal.shape[1], -draft.rules.alpha * paid))
        return np.where(np.arange(prices.shape[1]) == sites[:, None], 0.0, -np.inf)

    def learn(self, final: Floats, sweep: int) -> None:
        """Update the last steps first, so that one sweep carries news back to the start.

        Later sweeps weigh more, since the values that earlier ones backed up were not yet learned.
        """
        ahead = final.copy()
        values = self.values.ravel()
        weights = self._weights.ravel()
        while self._steps:
            step = self._steps.pop()
            cells = step.rows * self.values.shape[1] + step.actions
            ids, firsts = row_ids([cells], len(cells))
            cells = cells[firsts]
            counts = np.bincount(ids)
            targets = np.bincount(ids, step.rewards + ahead[step.episodes]) / counts
            before = np.where(weights[cells] > 0, values[cells], 0)
            weights[cells] += counts * (sweep + 1)
            values[cells] = before + counts * (sweep + 1) / weights[cells] * (targets - before)
            ahead[step.episodes] = self.values[step.rows].max(axis=1)


class _EvenDraws:
    """Episodes that make one visit from one state share out its outcomes in proportion, which takes out most noise."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def reveal(self, belief: Belief, sites: Ints) -> tuple[Ints, Ints]:
        ids, _ = row_ids([*belief.seen.T, sites], len(sites))
        counts = np.bincount(ids)
        draws = np.empty(len(sites))
        group, rank = expand(counts)
        draws[np.argsort(ids, kind="stable")] = (rank + self._rng.random(len(counts))[group]) / counts[group]
        bounds = np.cumsum(belief.chances(sites.clip(0)[:, None])[:, 0], axis=1)
        return np.arange(len(sites)), np.sum(draws[:, None] * bounds[:, -1:] >= bounds[:, :-1], axis=1)


def learn_table(setting: Setting, episodes: int, rng: np.random.Generator, report: Callable[[float], None]) -> QTable:
    learner = _Learner(setting.rules.count)
    sweeps = max(_SWEEPS, episodes // setting.at_once)
    for sweep in range(sweeps):
        states = States.start(setting.rules, setting.belief, 1 + episodes // sweeps)
        learner.learn(play(states, learner, _EvenDraws(rng), rng).belief.worth()[:, 0], sweep)
        report((sweep + 1) / sweeps)
    return QTable(list(learner.rows), learner.values[: len(learner.rows)])


def _beats_closing(values: Floats) -> Floats:
    return np.where(values[:, :-1] > values[:, -1:], values[:, :-1], -np.inf)


def _keys(draft: UnfinishedBatches) -> tuple[list[tuple[int, ...]], Ints]:
    """The distinct states of a draft, and which of them each row is in."""
    rules = draft.rules
    seen = draft.states.belief.seen
    columns = [*np.where(draft.taken & (seen < 0), -2, seen).T, np.full(len(seen), draft.number)]
    if rules.travel:
        columns.extend(draft.standing.last.T)
    if rules.has_trips:
        columns.extend(draft.standing.filled.T)
    if 0 < rules.trip_budget < np.inf:
        columns.extend(np.round(draft.standing.used.T / rules.trip_budget * 1e9).astype(np.int64))
    if rules.travel and 0 < rules.budget < np.inf:
        columns.append(np.round(draft.spent / rules.budget * 1e9).astype(np.int64))
    ids, firsts = row_ids(columns, len(seen))
    return list(map(tuple, np.column_stack(columns)[firsts].tolist())), ids
