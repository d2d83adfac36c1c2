"""Backward induction through a batch of units, from the last node to the first.

Where what an action sees is all that earlier tables can tell of its future, each row takes its best value. Elsewhere
every table is carried back as a *candidate*, until another is at least as good in every state and uses the same.

Bellman (1957), "Dynamic Programming". The candidates are from Mauá, de Campos and Zaffalon (2012), "Solving limited
memory influence diagrams".
"""

from __future__ import annotations

import math
from collections import Counter

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, run_lengths, run_starts
from pdecm.runtime.limid.batches import Scope, UnitBatch
from pdecm.runtime.limid.beliefs import Beliefs
from pdecm.runtime.limid.candidate_pool import CandidatePool
from pdecm.runtime.limid.ledger import Ledger
from pdecm.runtime.limid.rules import COUNTED_ROWS, every_table
from pdecm.runtime.limid.separation import ancestors, is_blind_to_plan
from pdecm.runtime.limid.unit_network import UnitNetwork
from pdecm.runtime.limid.utility_to_go import MAY_BE_BROKEN, Worth, WorthTable
from pdecm.runtime.planner.budget import budget_in_force

_ROUNDING = 1e-13
_MOST_RIVALS = 400  # that the candidates of one use are compared with
_MOST_GUESSED = 64  # tables of one action that a search carries back, rather than choose row by row
_MOST_WEIGHED = 12  # places that are compared for the next step
_CHEAP = 1024  # cells


class Guess(Struct, frozen=True, eq=False):
    """For a search that need not be exact: [unit, row] tables that earlier actions are taken to follow."""

    tables: dict[int, Ints]
    breadth: int  # candidates of each unit that are carried


class Induction:
    """A unit's candidates hold a best one for every use; with `prices`, just the best after paying for its use.

    Past the limits LimitError is raised, unless there is a `guess`, with which they are merely good. Loads only take
    their price off the gains, and are not among the uses.
    """

    def __init__(
        self, network: UnitNetwork, batch: UnitBatch, ledger: Ledger, prices: Floats | None, guess: Guess | None
    ):
        self.batch = batch
        self.ledger = ledger
        self.guess = guess
        self.prices = None if prices is None else prices[ledger.rows]
        self.worth = Worth(batch, ledger.rows.shape[1])
        if prices is not None:
            for load in batch.loads:
                costs = prices[load.marks].reshape(-1, *[1] * len(load.scope)) * load.values
                self.worth.add(WorthTable(load.scope, -costs))
        self.uses = np.zeros(ledger.rows.shape)
        self.undecided = set(batch.sights)
        self._cheap = max([_CHEAP, *(table[0].size for table in batch.chances.values())])  # cells that it holds anyway
        self._believe = Beliefs(network, batch, guess.tables if guess else {})
        self._steps: list[tuple[int, Ints, Ints]] = []  # an action, each candidate's table, and the one it extends
        self._alive = np.arange(len(self.uses))  # the candidates of the last step that remain

    def run(self) -> CandidatePool:
        parents = self.batch.parents
        worth = self.worth
        waiting = Counter(parent for causes in parents.values() for parent in causes)
        ready = [place for place in parents if not waiting[place]]
        while (place := self._next(ready)) is not None:
            ready.remove(place)
            if place in self.undecided:
                self._decide(place)
            else:
                worth.average(place)
            waiting.subtract(parents[place])
            ready += [parent for parent in parents[place] if parent in parents and not waiting[parent]]
        worth.add(WorthTable((), self._expected(worth.taken()), varies=True))
        self._sift()
        order = np.argsort(worth.units, kind="stable")
        gains = self._expected(worth.taken())
        if self.batch.bans:
            order = order[gains[order] > MAY_BE_BROKEN]
        tables = {}
        at = self._alive[order]
        for place, chosen, earlier in reversed(self._steps):
            tables[place] = chosen[at]
            at = earlier[at]
        return CandidatePool(worth.units[order], gains[order], self.uses[order], tables)

    def _next(self, ready: list[int]) -> int | None:
        """What no action bears on is averaged only while that is cheap: the engine's beliefs can do it better."""
        by_chance = sorted(
            (place for place in ready if place not in self.undecided), key=self.batch.is_affected.__getitem__
        )
        cells = {place: self.worth.cells_after(place) for place in by_chance[:-_MOST_WEIGHED:-1]}
        if noise := [place for place in cells if not self.batch.parents[place]]:  # it leaves every term smaller
            return noise[0]
        if worthwhile := [place for place in cells if self.batch.is_affected[place] or cells[place] <= self._cheap]:
            return min(worthwhile, key=cells.__getitem__)
        actions = [place for place in ready if place in self.undecided][:-_MOST_WEIGHED:-1]
        return next(filter(self._is_soluble, actions), actions[0]) if len(actions) > 1 else next(iter(actions), None)

    def _decide(self, action: int) -> None:
        self._sift()
        worth = self.worth
        seen = self.batch.parents[action]
        levels = self.ledger.levels[action]
        count = len(self.uses)
        rows = math.prod(self.batch.shape(seen))
        hidden = self._hidden(action)
        listed = sum(float(int(allowed.sum()) ** min(rows, COUNTED_ROWS)) for allowed in levels)
        by_row = self._is_soluble(action) or (self.guess is not None and listed > _MOST_GUESSED)
        self.undecided.remove(action)
        own = worth.taken(action)
        parts = [[term] for term in own] if by_row and math.prod(self.batch.shape(hidden)) > _CHEAP else [own]
        scopes = [(*seen, *sorted({at for term in part for at in term.scope} - {action, *seen})) for part in parts]
        totals = [
            worth.total(part, (*scope, action), varies=True).values.reshape(count, rows, -1, self.batch.sizes[action])
            for part, scope in zip(parts, scopes, strict=True)
        ]
        worth.check(count * (len(levels) if by_row else listed), (*seen, *hidden) if len(parts) == 1 else seen)
        if by_row:
            beliefs = self._beliefs(scopes) if hidden else [np.ones((1, rows))]
            beliefs = [belief.reshape(len(belief), rows, -1) for belief in beliefs]
            scores = np.sum([np.einsum("crhv,crh->crv", *pair) for pair in zip(totals, beliefs, strict=True)], axis=0)
            found = [(np.arange(count), _first_best(scores, allowed)) for allowed in levels]
        else:
            found = [_extensions(count, rows, allowed) for allowed in levels]
        earlier, tables = map(np.concatenate, zip(*found, strict=True))
        self._steps.append((action, tables, self._alive[earlier]))
        self._keep(earlier)
        self._alive = np.arange(len(earlier))
        columns, amounts = self.ledger.amounts[action]
        self.uses[:, columns] += amounts[worth.units[:, None], tables].max(axis=1)
        for scope, total in zip(scopes, totals, strict=True):
            values = total[earlier[:, None], np.arange(rows), :, tables]
            worth.add(WorthTable(scope, values.reshape(len(values), *self.batch.shape(scope)), varies=True))

    def _hidden(self, action: int) -> Scope:
        """What the action's worth depends on, though it does not see it."""
        scopes = (term.scope for term in self.worth.on(action))
        return tuple(sorted(set().union(*scopes) - {action, *self.batch.parents[action]}))

    def _is_soluble(self, action: int) -> bool:
        parents = self.batch.parents
        hidden = self._hidden(action)
        causes = {parent for place in hidden for parent in parents.get(place, ())}
        if (causes & self.undecided).difference(parents[action]):
            return False  # this spares a walk back through all earlier stages
        above = ancestors(parents, [*hidden, *parents[action]] if hidden else [])
        return not hidden or is_blind_to_plan(parents, above, self.undecided, hidden, parents[action])

    def _sift(self) -> None:
        worth = self.worth
        ledger = self.ledger
        if len(worth.units) == len(ledger.rows):
            worth.settle()
            return
        fits = np.all(self.uses <= ledger.caps[worth.units], axis=1)
        if not fits.all():
            self._keep(np.flatnonzero(fits | (np.bincount(worth.units, fits)[worth.units] == 0)))
        values = worth.merge().values.reshape(len(self.uses), -1)
        units = worth.units
        uses = self.uses
        if self.prices is not None and self.guess is None:
            values = values - self._costs()[:, None]
            uses = uses * (ledger.caps[units] < np.inf)
        self._keep(_undominated(values, row_ids([units, *uses.T], len(units))[0]))
        if self.guess is not None and np.bincount(units := worth.units).max() > self.guess.breadth:
            scores = self._expected([worth.merge()]) - self._costs()
            thrifty = np.lexsort((-scores, self.uses.sum(1), units))
            scores[thrifty[run_starts(units[thrifty])]] = np.inf  # so that some mix still fits
            self._keep(np.sort(np.lexsort((-scores, units))[expand(np.bincount(units))[1] < self.guess.breadth]))

    def _costs(self) -> Floats:
        assert self.prices is not None
        return np.asarray((self.uses * self.prices[self.worth.units]).sum(1))

    def _keep(self, chosen: Ints) -> None:
        self.worth.keep(chosen)
        self.uses = self.uses[chosen]
        self._alive = self._alive[chosen]

    def _expected(self, terms: list[WorthTable]) -> Floats:
        total = np.zeros(len(self.uses))
        for term, belief in zip(terms, self._beliefs([term.scope for term in terms]), strict=True):
            values = term.values if term.varies else term.values[self.worth.units]
            total += (values * belief).reshape(len(values), -1).sum(1)
        return total

    def _beliefs(self, scopes: list[Scope]) -> list[Floats]:
        """For each candidate."""
        if not any(scopes):
            return [np.ones(len(self.uses))] * len(scopes)
        return [belief[self.worth.units] for belief in self._believe(scopes, self.undecided)]


def _first_best(scores: Floats, allowed: Mask) -> Ints:
    """[candidate, row]. Rounding breaks no tie."""
    values = np.flatnonzero(allowed)
    scores = scores[..., values]
    best = scores.max(axis=-1, keepdims=True)
    return np.asarray(values[(scores >= best - _ROUNDING * np.abs(best)).argmax(axis=-1)])


def _extensions(count: int, rows: int, allowed: Mask) -> tuple[Ints, Ints]:
    values = np.flatnonzero(allowed)
    tables = values[every_table(len(values), rows)]
    return np.tile(np.arange(count), len(tables)), np.repeat(tables, count, axis=0)


def _undominated(worth: Floats, kinds: Ints) -> Ints:
    """The rows that no other of their kind matches in every column."""
    pending = np.lexsort((-worth.sum(1), kinds))
    kept = []
    for _ in range(_MOST_RIVALS):
        if not len(pending):
            break
        budget_in_force().check()
        starts = run_starts(kinds[pending])
        kept.append(pending[starts])
        rivals = worth[np.repeat(pending[starts], run_lengths(starts, len(pending)))]
        pending = pending[np.any(worth[pending] > rivals + _ROUNDING * np.abs(rivals), axis=1)]
    return np.sort(np.concatenate([*kept, pending]))
