"""The stages of a model's queue, what is set aside before it, and who stands in line under some scores."""

import math
from functools import cached_property

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, distinct, entries_of, joined, row_ids, totals
from pdecm.common.sparse import Sparse
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.queues import idle_position, stage_keys
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.limid.queues.serving import Line, room_under, turns
from pdecm.runtime.terms.sights import seen_nodes, sight

Stage = dict[Variable, Ints]  # the open nodes of each action, in the order that breaks ties


class Orders(Struct, frozen=True, eq=False):
    """A plan, with an entry for every node of each action."""

    scores: dict[Variable, Floats]  # [node, row, value]
    tables: dict[Variable, Ints]  # [node, row], of the actions that do not queue


class Turns(Struct, frozen=True, eq=False):
    """One stage's candidates, from the highest score down."""

    line: Line
    nodes: Ints  # [candidate]
    sights: Ints  # the row that it is for
    values: Ints
    scores: Floats
    firsts: Ints  # [pool]: its first candidate


class Queues:
    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.restrictions = lowering.restrictions
        self.families = {each: own for each, own in lowering.variables.families.items() if each.kind == "action"}
        self.idle = {action: idle_position(lowering.model, action) for action in self.families}

    @cached_property
    def stages(self) -> list[Stage]:
        """Those that have an open node, in order."""
        return self._stages(self._keys())

    def first_stage(self) -> Stage:
        keys = self._keys()
        first = min(own.min(initial=np.inf) for own in keys.values())
        return next(iter(self._stages({each: np.where(own == first, own, np.inf) for each, own in keys.items()})), {})

    def is_open(self, action: Variable) -> Mask:
        """For each of its nodes, whether no `fix` has decided it."""
        return self.lowering.known[self.families[action].nodes] < 0

    def shape(self, action: Variable) -> tuple[int, int, int]:
        """Of its scores."""
        return len(self.families[action].rows), math.prod(sight(action)), action.range.size

    def seen_by(self, action: Variable, nodes: Ints) -> Ints:
        """[node, `given` term]: the node that it sees, or -1 where there is none."""
        return seen_nodes(self.lowering, action, nodes - self.families[action].first)

    def open_rows(self, action: Variable, nodes: Ints, known: Ints | None = None) -> Mask:
        """[node, row]: those that agree with what is known. A term that does not exist counts as its first value."""
        rows = self.shape(action)[1]
        agrees = np.ones((len(nodes), rows), bool)
        digits = np.unravel_index(np.arange(rows), sight(action)) if action.given else ()
        values = np.append(self.lowering.known if known is None else known, 0)[self.seen_by(action, nodes)]
        for own, digit in zip(values.T, digits, strict=True):
            agrees &= (own[:, None] < 0) | (own[:, None] == digit)
        return agrees

    def orders(self, queued: Queued | None = None) -> Orders:
        """A plan on these groups, which are its own or split further. Where it says nothing, nothing is done."""
        scores = {each: self.scores_of(queued, each, own.nodes) for each, own in self.families.items() if each.queue}
        return Orders(scores, self.tables_of(queued))

    def scores_of(self, queued: Queued | None, action: Variable, nodes: Ints) -> Floats:
        found = np.full((len(nodes), *self.shape(action)[1:]), np.nan)
        if queued and (table := queued.scores.get(action)):
            place = np.full(queued.lowering.variables.declared, -1)
            place[table.nodes] = np.arange(len(table.nodes))
            own = place[self._among(queued.lowering, action, nodes)]
            found[own >= 0] = table.scores[own[own >= 0]]
        return found

    def tables_of(self, queued: Queued | None) -> dict[Variable, Ints]:
        found = {}
        for action, family in self.families.items():
            if queued and action in queued.tables:
                first = queued.lowering.variables.families[action].first
                found[action] = queued.tables[action][self._among(queued.lowering, action, family.nodes) - first]
            elif not action.queue:
                found[action] = np.full(self.shape(action)[:2], max(self.idle[action], 0))
        return found

    def set_aside(self, tables: dict[Variable, Ints]) -> Floats:
        """[row]: what is used by the fixed and the idle, and the most that the actions which do not queue may use."""
        used = np.zeros(len(self.restrictions.limits))
        for action, family in self.families.items():
            known = self.lowering.known[family.nodes]
            if action.queue:
                own, values = np.arange(len(known)), np.where(known < 0, self.idle[action], known)
            else:
                own, rows = np.nonzero(self.open_rows(action, family.nodes))
                values = np.where(known[own] < 0, tables[action][own, rows], known[own])
                different = row_ids([own, values], len(own))[1]
                own, values = own[different], values[different]
            uses = self.uses(family.first + own, values)
            pairs, firsts = row_ids([own[uses.row], uses.column], len(uses.row))
            nodes = own[uses.row[firsts]]
            most = np.where(np.bincount(pairs) < np.bincount(own)[nodes], 0.0, -np.inf)  # some value uses none
            np.maximum.at(most, pairs, uses.amount)
            used += totals(uses.column[firsts], most * family.rows.counts[nodes], len(used))
        return used

    def room(self, tables: dict[Variable, Ints]) -> Floats:
        """[row]: what is left for the queue; negative where the plan is not feasible."""
        return room_under(self.restrictions.limits, self.set_aside(tables))

    def uses(self, nodes: Ints, values: Ints) -> Sparse:
        """[node given, row]: what one member uses by taking its value."""
        return self._by_column.rows(self.restrictions.columns[nodes] + values)

    def extra_uses(self, nodes: Ints, values: Ints, idle: Ints) -> Sparse:
        """The same, beyond what it uses when idle."""
        columns = self.restrictions.columns[nodes]
        (owners, taken), (others, freed) = (entries_of(self._by_column.row, columns + each) for each in (values, idle))
        amounts = np.append(self._by_column.amount[taken], -self._by_column.amount[freed])
        rows = self._by_column.column[np.append(taken, freed)]
        return Sparse.of(np.append(owners, others), rows, amounts, len(nodes), self._by_column.width)

    def turns(self, stage: Stage, scores: dict[Variable, Floats]) -> Turns:
        """`scores` are those of the stage's nodes."""
        listed = []
        parts = []
        for action, nodes in stage.items():
            own = np.where(np.arange(action.range.size) == self.idle[action], np.nan, scores[action])
            node, row, value = np.nonzero(~np.isnan(own))
            listed.append(own[node, row, value])
            parts.append((nodes[node], row, value, np.full(len(node), self.idle[action])))
        order = turns(flat := np.concatenate(listed))
        nodes, rows, values, idle = (joined(column)[order] for column in zip(*parts, strict=True))
        uses = self.extra_uses(nodes, values, idle)
        pools, firsts = row_ids([nodes, rows], len(nodes))
        return Turns(Line(pools, uses.row, uses.column, uses.amount), nodes, rows, values, flat[order], firsts)

    @cached_property
    def _by_column(self) -> Sparse:
        return self.restrictions.uses.transposed()

    def _among(self, coarser: Lowering, action: Variable, nodes: Ints) -> Ints:
        if coarser is self.lowering:
            return nodes
        rows = self.families[action].rows.take(nodes - self.families[action].first)
        return coarser.variables.find(action, [rows.positions[x] for x in action.logvars], len(nodes))

    def _keys(self) -> dict[Variable, Floats]:
        return {
            action: np.where(self.is_open(action), stage_keys(action, family.rows), np.inf)
            for action, family in self.families.items()
            if action.queue
        }

    def _stages(self, keys: dict[Variable, Floats]) -> list[Stage]:
        every = distinct(np.concatenate([own[own < np.inf] for own in keys.values()]))
        stages: list[Stage] = [{} for _ in every]
        for action, own in keys.items():
            family = self.families[action]
            kept = np.flatnonzero(own < np.inf)
            order = kept[np.lexsort([*(family.rows.positions[x][kept] for x in reversed(action.logvars)), own[kept]])]
            ends = np.searchsorted(own[order], every, side="right")
            for stage, nodes in zip(stages, np.split(family.first + order, ends), strict=False):
                stage.update({action: nodes} if len(nodes) else {})
        return stages
