"""Exact distributions under a queue, by listing worlds step by step.

A PRV is forgotten once nothing later reads it, and worlds that then agree are merged: the forward algorithm, on the
joint state of all individuals and the room that is left.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, by_level, joined, row_ids, totals
from pdecm.compiler.interface import mentioned_nodes
from pdecm.compiler.ir.entries import has_named
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.world_evaluation import Reader, Sample
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.limid.queues.process import Briefing, Process, Step
from pdecm.runtime.limid.queues.scores import ground_size

_MOST_HELD = 8_000_000  # cells at a time


class Reading(Struct, frozen=True, eq=False):
    """Some rows of some terms, in the worlds as they were listed at one time."""

    rows: Ints
    values: list[Floats]  # [world, row]
    weights: Floats


class Listed(Struct, frozen=True, eq=False):
    readings: list[list[Reading]]  # for each thing asked
    last: Sample  # in which the terms that were to be kept can be read together
    weights: Floats
    room: Floats  # [row]: the mean that is left


def enumerated(
    process: Process,
    briefing: Briefing,
    asked: Sequence[tuple[Sequence[Term], Rows]],
    kept: Sequence[tuple[Term, Rows]] = (),
) -> Listed:
    """Raises LimitError as soon as the worlds are seen to be too many."""
    lowering = process.lowering
    if ground_size(lowering) > limits.QUEUE_LISTED_GROUNDINGS:
        raise _too_many()
    if lowering.model.parfactors or any(has_named(p) and any(lowering.known[n] >= 0) for p, _, n in process.probs):
        raise LimitError.at(None, "worlds are not listed under a parfactor, or evidence on a named distribution")
    steps = process.steps
    # Times count the steps that are done. Nothing is read until the evidence has been weighed.
    ready = np.full(len(lowering.known), sum(step.level < 0 for step in steps))
    needed = np.zeros(len(lowering.known), np.int64)  # the last time at which each node is read
    for time, step in enumerate(steps):
        ready[step.nodes] = np.maximum(ready[step.nodes], time + 1)
        needed[_read_by(process, step)] = time
    due: list[list[tuple[int, Ints]]] = [[] for _ in range(len(steps) + 1)]
    for number, (terms, rows) in enumerate(asked):
        pairs = [mentioned_nodes(lowering.variables, term, rows) for term in terms]
        at, nodes = joined(at for at, _ in pairs), joined(nodes for _, nodes in pairs)
        times = np.full(len(rows), sum(step.level < 0 for step in steps))
        np.maximum.at(times, at, ready[nodes])
        np.maximum.at(needed, nodes, times[at])
        for own in by_level(times):
            due[times[own[0]]].append((number, own))
    for term, rows in kept:
        needed[mentioned_nodes(lowering.variables, term, rows)[1]] = len(steps) + 1

    worlds = _Worlds(process, briefing)
    readings: list[list[Reading]] = [[] for _ in asked]
    for time, now in enumerate(due):
        for number, own in now:
            terms, rows = asked[number]
            values = [Reader(lowering).term(term, rows.take(own))(worlds.sample) for term in terms]
            shape = len(worlds.weights), len(own)
            readings[number].append(Reading(own, [np.broadcast_to(each, shape) for each in values], worlds.weights))
        if time < len(steps):
            worlds.take(steps[time], needed > time, needed >= time)
    return Listed(readings, worlds.sample, worlds.weights, worlds.mean_room)


def _read_by(process: Process, step: Step) -> Ints:
    if step.prob:
        prob = step.prob.prob
        return mentioned_nodes(process.lowering.variables, prob.value, step.prob.rows, prob.child)[1]
    queues = process.queues
    seen = joined(
        process.seen[action][step.nodes[family.holds(step.nodes)] - family.first]
        for action, family in queues.families.items()
    )
    return seen[seen >= 0]


def _too_many() -> LimitError:
    return LimitError.at(None, "the individuals in the queue have too many joint states to list")


class _Worlds:
    """The last column holds 0, and stands for every node that is forgotten or not yet reached."""

    def __init__(self, process: Process, briefing: Briefing) -> None:
        self._process = process
        self._briefing = briefing
        self._nodes = np.zeros(0, np.int64)
        self._values = np.zeros((1, 0), np.int64)
        self._room = briefing.room[None].copy()
        self._work = 0.0
        self.weights = np.ones(1)
        self.mean_room = briefing.room.copy()

    @property
    def sample(self) -> Sample:
        columns = np.full(len(self._process.columns), len(self._nodes))
        columns[self._nodes] = np.arange(len(self._nodes))
        return Sample(np.pad(self._values, ((0, 0), (0, 1))), columns, {})

    def take(self, step: Step, is_needed_later: Mask, is_needed: Mask) -> None:
        self._merge(is_needed)
        if step.prob is None:
            before = self.weights @ self._room
            values = self._process.act(step, self._briefing, self.sample, self._room)
            self.mean_room += self.weights @ self._room - before
            self._nodes, self._values = np.append(self._nodes, step.nodes), np.hstack([self._values, values])
            if step.stage is not None:
                later = joined(turns.line.rows for turns in self._briefing.turns[step.stage + 1 :])
                self._room[:, np.bincount(later, minlength=self._room.shape[1]) == 0] = 0
            return
        self._charge(len(self.weights) * self._process.lowering.variables.nodes.sizes[step.nodes].sum())
        chances = step.prob.chances(self.sample)
        seen = step.prob.seen
        observed = np.flatnonzero(seen >= 0)
        weights = self.weights
        for column in observed:
            weights = weights * chances[seen[column], :, column]
            if not weights.any():
                raise impossible_evidence(self._process.lowering)
            weights /= weights.sum()
        drawn = np.flatnonzero((seen < 0) & is_needed_later[step.nodes])
        kept = is_needed_later[self._nodes]
        branches = np.count_nonzero(chances[:, :, drawn], axis=0).prod(axis=1, dtype=np.float64).sum()
        self._charge(branches * (1 + kept.sum() + len(drawn) + self._room.shape[1]))
        origin = np.flatnonzero(weights)
        weights = weights[origin]
        values = self._values[origin][:, kept]
        for column in drawn:
            world, value = np.nonzero(chances[:, origin, column].T)
            origin = origin[world]
            weights = weights[world] * chances[value, origin, column]
            values = np.column_stack([values[world], value])
        self._nodes, self._values = np.append(self._nodes[kept], step.nodes[drawn]), values
        self._room, self.weights = self._room[origin], weights

    def _merge(self, is_needed: Mask) -> None:
        kept = is_needed[self._nodes]
        varying = self._room[:, np.any(self._room != self._room[0], axis=0)]
        same, firsts = row_ids([*self._values[:, kept].T, *varying.T], len(self.weights))
        self._nodes, self._values = self._nodes[kept], self._values[firsts][:, kept]
        self._room, self.weights = self._room[firsts], totals(same, self.weights, len(firsts))

    def _charge(self, cells: float) -> None:
        self._work += cells
        if cells > _MOST_HELD or self._work > limits.QUEUE_LISTED_CELLS:
            raise _too_many()
