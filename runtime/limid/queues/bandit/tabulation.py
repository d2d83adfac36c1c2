"""The arrays of each stage, by variable elimination over its places, for all units at once."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct, ratio_or_zero
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit, Choice, Stage, check_cells
from pdecm.runtime.limid.queues.bandit.charges import Charges
from pdecm.runtime.limid.queues.bandit.individuals import Entangled
from pdecm.runtime.limid.queues.bandit.places import SHARED, Piece, Places, Scope
from pdecm.runtime.limid.queues.bandit.timeline import Timeline
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Cost, Refusal

_Table = tuple[Scope, Floats]  # [value of each place..., unit]; ~place is its copy in the next state

_PASSES = 20  # over all the arrays, until the first answer
_HELD = 4  # arrays of the size of the rewards, beside the utilities
_MOST_AXES = 24
_MOST_MEMORY = 8  # stages
_MOST_SIGNALS = 1_000  # of all stages together, with that memory
_MEMORY_WORK = 4e7


class Tabulation:
    def __init__(self, places: Places, memory: int = 0, is_realised: bool = False) -> None:
        self._places = places
        self._timeline = timeline = Timeline(places, memory, is_realised)
        self._utilities: dict[tuple[int, int], list[tuple[int, Piece]]] = defaultdict(list)
        for number, piece in places.utilities:
            self._utilities[piece.population, timeline.due(piece.scope)].append((number, piece))
        self._populations = range(SHARED + 1, len(places.members))
        self.cost = self._cost()
        self.signals = sum(self._size(timeline.state(SHARED, stage)) for stage in range(timeline.count))

    @cached_property
    def _charges(self) -> Charges:
        return Charges(self._places)

    def with_memory(self) -> Tabulation | None:
        """The same with as much of the shared causes' history in the signal as is cheap. None if that is none."""
        found = self
        for memory in range(1, _MOST_MEMORY + 1) if self.signals > self._timeline.count else ():
            if isinstance(longer := attempt(partial(Tabulation, self._places, memory)), Refusal):
                break
            if not found.signals < longer.signals <= _MOST_SIGNALS or longer.cost.work > _MEMORY_WORK:
                break
            found = longer
        return None if found is self else found

    def bandit(self, budget: Budget) -> Bandit:
        """Raises Entangled if the evidence is impossible."""
        stages = range(self._timeline.count)
        signals, paid = map(list, zip(*map(self._shared, stages), strict=True))
        openings = {population: self._chances(population, 0) for population in self._populations}
        weights = {population: chances.sum(axis=4, keepdims=True) for population, (chances, _) in openings.items()}
        prior = signals[0]
        signals[0] = self._posterior(prior, weights)
        paid[0] = paid[0] * ratio_or_zero(signals[0], prior)[..., None]
        likelihoods = [np.ones(1)]
        constants = np.zeros(len(self._places.lowering.model.utilities))
        for chances, utilities in zip(signals, paid, strict=True):
            constants += likelihoods[-1] @ utilities.sum(axis=1)
            likelihoods.append(likelihoods[-1] @ chances)

        arms = []
        for population, (chances, tables) in openings.items():
            scale = ratio_or_zero(np.ones(1), weights[population])
            own = [self._stage(population, 0, signals[0], chances * scale, tables, scale[..., 0, :])]
            for stage in stages[1:]:
                budget.check()
                own.append(self._stage(population, stage, signals[stage], *self._chances(population, stage), 1.0))
            if len(own) > 1 and not self._timeline.is_realised:
                own[:2] = self._with_unseen_summed_out(population, *own[:2])
            arms.append(self._charges.with_own_limits(population, Arms(self._places.members[population], own)))
        shared = [
            ratio_or_zero(own.sum(axis=1), each.sum(axis=1)[:, None]) for each, own in zip(signals, paid, strict=True)
        ]
        return Bandit(arms, self._charges.market(likelihoods), constants, shared)

    def _cost(self) -> Cost:
        places = self._places
        timeline = self._timeline
        work = held = 0
        for population in self._populations:
            units = len(places.members[population])
            for stage in range(timeline.count):
                signal, later, state, move, following = map(self._size, self._axes(population, stage))
                pieces = [piece for at in timeline.prvs(population, stage) for piece in places.probs.get(at, ())]
                differ = stage == 0 or any(len(each.factor.table) > 1 or len(each.rows) < units for each in pieces)
                is_shared = any(places.places[at].population == SHARED for each in pieces for at in each.scope)
                cells = signal * state * move
                chances = state * move * following * (signal * later if is_shared else 1)
                work += max(cells * following, chances) * units
                held += signal * later + cells * units + chances * (units if differ else 1)
                check_cells(held)
        return Cost(_PASSES * work, 8 * _HELD * held)

    def _size(self, scope: Scope) -> int:
        return math.prod(self._shape(scope))

    def _shape(self, scope: Scope) -> list[int]:
        return self._places.shape(tuple(max(at, ~at) for at in scope))

    def _axes(self, population: int, stage: int) -> list[Scope]:
        """The places of the signal, the next signal, the state, the move and the next state."""
        timeline = self._timeline
        signal, state, move = (
            timeline.state(SHARED, stage),
            timeline.state(population, stage),
            timeline.actions(population, stage),
        )
        later, following = (
            tuple(~at if at in (*signal, *state, *move) else at for at in timeline.state(each, stage + 1))
            for each in (SHARED, population)
        )
        return [signal, later, state, move, following]

    def _tables(self, population: int, stage: int) -> list[_Table]:
        """The distribution of each PRV that it draws, and the weights of evidence and parfactors."""
        places = self._places
        tables = []
        for at in self._timeline.prvs(population, stage):
            scope = (*self._timeline.parents[at], at)
            table = np.exp(self._added(places.probs.get(at, ()), scope))
            if (is_closed := places.places[at].nodes < 0).any():
                table = np.where(is_closed, np.arange(places.places[at].size)[:, None] == 0, table)
            tables.append((scope, np.broadcast_to(table, (*self._shape(scope), table.shape[-1]))))
        weights: dict[Scope, list[Piece]] = defaultdict(list)
        for piece in places.weights if stage == 0 else ():
            if piece.population == population:
                weights[tuple(sorted(piece.scope))].append(piece)
        for scope, pieces in weights.items():
            logs = self._added(pieces, scope)
            highest = logs.max(axis=tuple(range(len(scope))))
            tables.append((scope, np.exp(logs - np.where(highest > -np.inf, highest, 0))))
        return tables

    def _added(self, pieces: Iterable[Piece], scope: Scope) -> Floats:
        tables = [_aligned((piece.scope, self._places.table(piece)), scope) for piece in pieces]
        check_cells(self._size(scope) * max((each.shape[-1] for each in tables), default=1))
        return sum(tables[1:], tables[0]) if tables else np.zeros([1] * (len(scope) + 1))

    def _shared(self, stage: int) -> tuple[Floats, Floats]:
        """The weights of [signal, next signal], and the same times each utility that is no individual's."""
        axes = self._axes(SHARED, stage)[:2]
        tables = self._tables(SHARED, stage) + self._copies(axes[1])
        shape = list(map(self._size, axes))
        paid = np.zeros((*shape, len(self._places.lowering.model.utilities)))
        for number, piece in self._utilities[SHARED, stage]:
            paid[..., number] += self._product([*tables, (piece.scope, self._places.table(piece))], axes)[..., 0]
        return np.broadcast_to(self._product(tables, axes)[..., 0], shape), paid

    def _posterior(self, prior: Floats, weights: dict[int, Floats]) -> Floats:
        """Of the first signal, given the evidence about each individual."""
        with np.errstate(divide="ignore"):
            logs = np.log(prior)
            for population, each in weights.items():
                relative = ratio_or_zero(each[0, :, 0, 0, 0], each[0, :, 0, 0, 0].max(axis=0))
                logs = logs + (np.log(relative) * self._places.members[population]).sum(axis=1)
        if logs.max() == -np.inf:
            raise Entangled("the evidence is impossible, or too unlikely for its arithmetic")
        chances = np.exp(logs - logs.max())
        return np.asarray(chances / chances.sum())

    def _chances(self, population: int, stage: int) -> tuple[Floats, list[_Table]]:
        axes = self._axes(population, stage)
        tables = self._tables(population, stage)
        chances = self._product(tables + self._copies(axes[4]), axes)
        shape = (*chances.shape[:2], *map(self._size, axes[2:]), chances.shape[-1])
        return np.broadcast_to(chances, shape), tables

    def _copies(self, scope: Scope) -> list[_Table]:
        return [((~at, at), np.eye(self._size((at,)))[..., None]) for at in scope if at < 0]

    def _stage(
        self, population: int, stage: int, signals: Floats, chances: Floats, tables: list[_Table], scale: Floats | float
    ) -> Stage:
        axes = self._axes(population, stage)[:4]
        utilities: dict[int, Floats] = {}
        for number, piece in self._utilities[population, stage]:
            needed = _ancestors(tables, piece.scope) if stage else tables
            table = self._product([*needed, (piece.scope, self._places.table(piece))], axes) * scale
            table = table[:, 0] if table.shape[1] == 1 else np.einsum("cd,cdsmu->csmu", signals, table)
            utilities[number] = utilities[number] + table if number in utilities else table
        reward = sum(utilities.values(), np.zeros((1, *chances.shape[2:4], 1)))
        choices = []
        for at, values in zip(axes[3], self._values(axes[3]), strict=True):
            place = self._places.places[at]
            sights = self._sights(at, axes[0], axes[2])
            choices.append(
                Choice(place.variable, place.nodes, self._charges.idle[at], values, sights, *self._charges.layers[at])
            )
            if not (fits := self._charges.fits(at)).all():
                reward = np.where(fits[values], reward, -np.inf)
        return Stage(choices, signals, chances, utilities, reward)

    def _values(self, scope: Scope) -> Ints:
        """[place, joint value]."""
        return np.indices(self._shape(scope)).reshape(len(scope), self._size(scope))

    def _sights(self, action: int, signal: Scope, state: Scope) -> Ints:
        places = self._places
        digits = dict(zip(signal, self._values(signal)[:, :, None, None], strict=True))
        digits |= dict(zip(state, self._values(state)[:, None, :, None], strict=True))
        rows = np.zeros((1, self._size(state), 1), np.int64)
        for atom, nodes in zip(places.places[action].variable.given, places.seen(action).T, strict=True):
            where = np.where(nodes < 0, -1, places.of_node[nodes])
            digit = np.where(nodes < 0, 0, places.lowering.known[nodes])
            if where.min() == where.max() >= 0:
                digit = digits[int(where[0])]
            else:
                for at in distinct(where[where >= 0]).tolist():
                    digit = np.where(where == at, digits[at], digit)
            rows = rows * atom.variable.range.size + digit
        return rows

    def _with_unseen_summed_out(self, population: int, opening: Stage, first: Stage) -> list[Stage]:
        """No one can know more of an individual in the first stage than it sees. The rest is drawn after the move."""
        state = self._timeline.state(population, 1)
        seen = {at for action in self._timeline.actions(population, 1) for at in self._places.sights[action]}
        if seen.issuperset(state):
            return [opening, first]
        views = np.zeros(self._size(state), np.int64)
        for at, values in zip(state, self._values(state), strict=True):
            views = views * self._size((at,)) + values if at in seen else views
        order = np.argsort(views, kind="stable").reshape(views.max() + 1, -1)  # [view, what is unseen]
        joint = opening.chances[0, :, 0, 0][:, order]
        likelihoods = joint.sum(axis=2, keepdims=True)
        beliefs = np.where(likelihoods > 0, ratio_or_zero(joint, likelihoods), 1 / order.shape[1])

        def averaged(table: Floats) -> Floats:
            return np.asarray(np.einsum("cvhu,cvhmu->cvmu", beliefs, table[:, order % table.shape[1]]))

        is_allowed = first.reward[:, :1] > -np.inf
        reward = np.where(is_allowed, averaged(np.where(is_allowed, first.reward, 0)), -np.inf)
        chances = np.einsum("cvhu,cdvhmtu->cdvmtu", beliefs, first.chances[:, :, order])
        choices = [replace(each, sights=each.sights[:, order[:, 0]]) for each in first.choices]
        utilities = {number: averaged(table) for number, table in first.utilities.items()}
        opening = replace(opening, chances=likelihoods[None, :, None, None, :, 0])
        return [opening, Stage(choices, first.signals, chances, utilities, reward)]

    def _product(self, tables: list[_Table], axes: Sequence[Scope]) -> Floats:
        """Summed over all other places. It has one axis for each of these scopes, of length one if that has no say."""
        turns = self._timeline.turns
        tables = sorted(tables, key=lambda each: max((turns[max(at, ~at)] for at in each[0]), default=0))
        kept = tuple(at for scope in axes for at in scope)
        last = {at: number for number, (scope, _) in enumerate(tables) for at in scope} | dict.fromkeys(
            kept, len(tables)
        )
        scope: Scope = ()
        product = np.ones(1)
        for number, (own, table) in enumerate(tables):
            labels = {at: label for label, at in enumerate(dict.fromkeys((*scope, *own)))}
            if len(labels) > _MOST_AXES:
                raise Entangled("too many of an individual's PRVs matter at once")
            left = tuple(at for at in labels if last[at] > number)
            check_cells(self._size(left) * max(product.shape[-1], table.shape[-1]))
            lists = [[*(labels[at] for at in each), ...] for each in (scope, own, left)]
            operands: list[Any] = [product, lists[0], table, *lists[1:]]
            product = np.einsum(*operands)
            scope = left
        spans = [each if set(each) & set(scope) else () for each in axes]
        kept = tuple(at for each in spans for at in each)
        whole = np.broadcast_to(_aligned((scope, product), kept), (*self._shape(kept), product.shape[-1]))
        return np.ascontiguousarray(whole).reshape(*map(self._size, spans), -1)


def _aligned(table: _Table, wanted: Scope) -> Floats:
    """With an axis for each wanted place, in that order."""
    scope, values = table
    ordered = values.transpose(*(scope.index(at) for at in wanted if at in scope), len(scope))
    return np.expand_dims(ordered, [axis for axis, at in enumerate(wanted) if at not in scope])


def _ancestors(tables: list[_Table], scope: Scope) -> list[_Table]:
    """Of distributions with their parents first, those that these places depend on."""
    needed = set(scope)
    found = []
    for table in reversed(tables):
        if table[0][-1] in needed:
            needed.update(table[0])
            found.append(table)
    return found
