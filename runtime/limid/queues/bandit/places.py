"""The graph on a grid. A *unit* is a group of alike individuals, and a *place* is one node of each unit.

All units of a population have all its places, so one array serves them. Where a unit's node is known or missing, its
place stays at the first value, and none of its tables reads it. The shared causes are a population of one unit.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, joined, row_ids, split_rows, totals
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.queues import stage_keys
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.limid.queues.bandit.arms import check_cells
from pdecm.runtime.limid.queues.bandit.individuals import Entangled, Names
from pdecm.runtime.terms.sights import seen_nodes

Scope = tuple[int, ...]

SHARED = 0  # the number of the shared causes' population
_LEAST_CHANCES = 8  # of two states and two moves


class Place(Struct, frozen=True, eq=False):
    variable: Variable
    population: int
    nodes: Ints  # [unit]; -1 where it is known or missing

    @property
    def size(self) -> int:
        return self.variable.range.size


class Piece(Struct, frozen=True, eq=False):
    """The rows of a factor that are over the same places."""

    scope: Scope
    population: int
    factor: Factor
    rows: Ints


class Places:
    """Raises Entangled if a statement ties individuals together."""

    def __init__(self, lowering: Lowering, populations: list[Names]) -> None:
        self.lowering = lowering
        self.places: list[Place] = []
        self.members: list[Floats] = []  # [population][unit]
        self.of_node = np.full(lowering.variables.declared, -1, np.int32)
        self.unit_of = np.full(lowering.variables.declared, -1, np.int32)  # -1 for a shared cause
        owned = {variable for population in populations for variable in population}
        shared: Names = {each: () for each in lowering.model.variables if each not in owned}
        for names in (shared, *populations):
            self._add(names)
        actions = {at: each for at, each in enumerate(self.places) if each.variable.kind == "action"}
        if not all(each.variable.queue for each in actions.values()):
            raise Entangled("an action that does not queue is still open")
        keys = {at: self._stage_key(each) for at, each in actions.items()}
        numbers = {key: number for number, key in enumerate(sorted(set(keys.values())), 1)}
        self.stages = {at: numbers[key] for at, key in keys.items()}  # of each action, from 1
        self._seen = {each: seen_nodes(lowering, each) for each in {place.variable for place in actions.values()}}
        self.sights = {at: self._sight(at) for at in actions}

        # Before any table is formed: under an unknown draw of the params, each stage has some over pairs of draws.
        if (draw := lowering.model.draw) and any(each.variable is draw for each in self.places):
            check_cells(_LEAST_CHANCES * draw.range.size**2 * (len(numbers) - 1))
        self.probs: dict[int, list[Piece]] = defaultdict(list)
        self.weights: list[Piece] = []
        for factor in lowering.graph().factors:
            for piece in self._pieces(factor):
                (self.probs[piece.scope[-1]] if factor.kind == "prob" else self.weights).append(piece)
        self.utilities = [
            (number, piece)
            for number, utility in enumerate(lowering.model.utilities)
            for factor in lowering.factors(utility)
            for piece in self._pieces(factor)
        ]

    def shape(self, scope: Scope) -> list[int]:
        return [self.places[at].size for at in scope]

    def seen(self, action: int) -> Ints:
        """[unit, `given` term]: the node that it sees, or -1."""
        place = self.places[action]
        own = place.nodes - self.lowering.variables.families[place.variable].first
        return np.where(place.nodes[:, None] < 0, -1, self._seen[place.variable][own.clip(0)])

    def table(self, piece: Piece) -> Floats:
        """[value of each place..., unit], with 0 for a unit that has no row. One unit may serve for all."""
        table = np.moveaxis(piece.factor.table, 0, -1)
        count = len(self.members[piece.population])
        units = np.zeros(len(piece.rows), np.int32)
        if piece.population != SHARED:
            axis = [self.places[at].population for at in piece.scope].index(piece.population)
            units = self.unit_of[piece.factor.nodes[piece.rows, axis]]
        is_in_order = len(units) == count and (units == np.arange(count)).all()
        if is_in_order and table.shape[-1] == 1:
            return table
        table = np.ascontiguousarray(table[..., piece.rows % table.shape[-1]])
        if is_in_order:
            return table
        cells = np.arange(table[..., 0].size)[:, None] * count + units
        return totals(cells.ravel(), table.ravel(), len(cells) * count).reshape(*table.shape[:-1], count)

    def _add(self, names: Names) -> None:
        population = len(self.members)
        families = [self.lowering.variables.families[variable] for variable in names]
        positions = [
            [family.rows.positions[x] for x in own] for family, own in zip(families, names.values(), strict=True)
        ]
        lengths = [len(family.rows) for family in families]
        units, firsts = row_ids([joined(column) for column in zip(*positions, strict=True)], sum(lengths))
        members = np.ones(max(len(firsts), 1))
        self.members.append(members)
        for (variable, naming), family, own in zip(
            names.items(), families, np.split(units, np.cumsum(lengths)), strict=False
        ):
            rows = family.rows
            members[own] = rows.counts
            here = slice(family.first, family.first + len(rows))
            if population != SHARED:
                self.unit_of[here] = own
            is_open = self.lowering.known[here] < 0
            nodes = family.nodes[is_open]
            others = [rows.positions[x][is_open] for x in variable.logvars if x not in naming]
            places, firsts = row_ids(others, len(nodes))
            if len(self.places) + len(firsts) > limits.BANDIT_PLACES:
                raise Entangled(f"one individual and the shared causes have over {limits.BANDIT_PLACES:,} PRVs")
            check_cells(len(firsts) * len(members))
            self.of_node[nodes] = len(self.places) + places
            grid = np.full((len(firsts), len(members)), -1)
            grid[places, own[is_open]] = nodes
            self.places += [Place(variable, population, each) for each in grid]

    def _stage_key(self, action: Place) -> float:
        family = self.lowering.variables.families[action.variable]
        return float(stage_keys(action.variable, family.rows.take(action.nodes.max(keepdims=True) - family.first))[0])

    def _sight(self, action: int) -> Scope:
        """The places that it sees for some unit."""
        seen = self.seen(action)
        units, terms = np.nonzero((seen >= 0) & (self.of_node[seen] >= 0))
        nodes = seen[units, terms]
        scope = tuple(np.flatnonzero(np.bincount(self.of_node[nodes])).tolist())
        whose = self.unit_of[nodes]
        if self._owner((*scope, action)) == SHARED or np.any((whose >= 0) & (whose != units)):
            raise Entangled("an action sees another individual")
        return scope

    def _owner(self, scope: Scope) -> int:
        owners = {self.places[at].population for at in scope} - {SHARED}
        if len(owners) > 1:
            raise Entangled("a statement ties individuals together")
        return owners.pop() if owners else SHARED

    def _pieces(self, factor: Factor) -> Iterator[Piece]:
        if factor.nodes.max(initial=-1) >= len(self.of_node):
            raise Entangled("a statement has an aggregate that is no plain sum")
        columns = [self.of_node[nodes] for nodes in factor.nodes.T]
        units = [self.unit_of[nodes] for nodes in factor.nodes.T]
        whose = np.maximum.reduce(units) if units else 0
        if any(np.any((each >= 0) & (each != whose)) for each in units):
            raise Entangled("a statement ties individuals together")
        for rows in split_rows(columns, len(factor.nodes)):
            scope = tuple(int(column[rows[0]]) for column in columns)
            owner = self._owner(scope)
            if len(set(scope)) < len(scope) or (factor.ranks.size and self._has_twins(factor, rows)):
                raise Entangled("a statement ties alike individuals together")
            if factor.kind == "prob" and self.places[scope[-1]].population != owner:
                raise Entangled("a shared cause depends on an individual")
            yield Piece(scope, owner, factor, rows)

    def _has_twins(self, factor: Factor, rows: Ints) -> bool:
        """Whether a row's nodes are of different members of one unit."""
        ranks = factor.ranks[rows][:, self.unit_of[factor.nodes[rows[0]]] >= 0]
        return bool((ranks != ranks[:, :1]).any())
