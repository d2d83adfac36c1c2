"""A ground model with a queue, as steps in the order of cause and effect: draw PRVs, follow tables, serve a stage.

No table of a `prob` is formed, so a total over thousands, or a shared cause of hundreds of values, costs no more than
it takes to read.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, by_level, depths, joined, reachable
from pdecm.compiler.interface import Dependencies, Lowering
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.prob_rows import ProbRows
from pdecm.runtime.approximate.wiring import Wiring
from pdecm.runtime.approximate.world_evaluation import Reader, Sample
from pdecm.runtime.limid.queues.lines import Orders, Queues, Stage, Turns
from pdecm.runtime.limid.queues.scores import Queued, require_few_groundings
from pdecm.runtime.limid.queues.serving import serve

Watcher = Callable[[Turns, Floats, Floats], None]  # is shown who still waits after a stage, and the room that is left


class Step(Struct, frozen=True, eq=False):
    """Exactly one of the last three is given."""

    level: int  # no step needs another of its own level
    nodes: Ints
    prob: ProbRows | None = None
    follower: Variable | None = None  # an action that does not queue
    stage: int | None = None


class Briefing(Struct, frozen=True, eq=False):
    """Orders, made ready to be carried out."""

    turns: list[Turns]
    tables: dict[Variable, Ints]
    room: Floats


class Process:
    """The *past* is what evidence or a parfactor weighs, and what that depends on. No open action bears on it."""

    def __init__(self, written: Lowering) -> None:
        require_few_groundings(written)
        is_ground = np.all(written.groups.sizes == 1)
        self.lowering = lowering = written if is_ground else written.regrouped(written.groups.shatter())
        self.queues = queues = Queues(lowering)
        self.seen = {action: queues.seen_by(action, family.nodes) for action, family in queues.families.items()}
        self.wiring = wiring = Wiring(lowering)
        declared = lowering.variables.declared
        self.probs = []
        for prob in lowering.model.probs:
            rows = lowering.rows(prob, prob.child, prob.value)
            self.probs.append((prob, rows, nodes := lowering.variables.locate(prob.child, rows)))
            wiring.read(prob.value, rows, nodes, but=prob.child)
        self.open = joined(family.nodes[queues.is_open(action)] for action, family in queues.families.items())
        for action, family in queues.families.items():
            wiring.join(self.seen[action][queues.is_open(action)], family.nodes[queues.is_open(action), None])
        self.is_past = self._past()
        self.levels = self._levels()
        self.steps = self._steps()
        self.columns = np.empty(declared, np.int64)  # so that each step writes neighbouring cells
        self.columns[np.argsort(self.levels, kind="stable")] = np.arange(declared)
        sizes = lowering.variables.nodes.sizes
        self.width = declared + max((int(sizes[step.nodes].sum()) for step in self.steps), default=0)  # of a world

    def briefing(self, orders: Orders) -> Briefing:
        queues = self.queues
        turns = [
            queues.turns(
                stage, {each: orders.scores[each][own - queues.families[each].first] for each, own in stage.items()}
            )
            for stage in queues.stages
        ]
        return Briefing(turns, orders.tables, queues.room(orders.tables))

    def briefing_of(self, queued: Queued) -> Briefing:
        return self.briefing(self.queues.orders(queued))

    def sights(self, action: Variable, nodes: Ints, sample: Sample) -> Ints:
        """[world, node]: the row that each sees."""
        rows = np.zeros((len(sample.values), len(nodes)), np.int64)
        seen = self.seen[action][nodes - self.queues.families[action].first]
        for atom, own in zip(action.given, seen.T, strict=True):
            known = np.append(self.lowering.known, 0)[own]
            rows *= atom.variable.range.size
            rows += np.where(known < 0, sample.values.take(sample.columns[own], axis=1), known)
        return rows

    def act(self, step: Step, briefing: Briefing, sample: Sample, room: Floats, watch: Watcher | None = None) -> Ints:
        """[world, node]: the values that a step's actions take. What the queue uses is taken off `room`."""
        if action := step.follower:
            own = step.nodes - self.queues.families[action].first
            return briefing.tables[action][own, self.sights(action, step.nodes, sample)]
        assert step.stage is not None
        stage = self.queues.stages[step.stage]
        turns = briefing.turns[step.stage]
        order = np.argsort(step.nodes)
        places = order[np.searchsorted(step.nodes, turns.nodes, sorter=order)]
        sights = np.hstack([self.sights(action, nodes, sample) for action, nodes in stage.items()])
        waiting = (sights.take(places[turns.firsts], axis=1) == turns.sights[turns.firsts]).astype(np.float64)
        world, candidate = np.nonzero(serve(turns.line, waiting, room))
        if watch:
            watch(turns, waiting, room)
        idle = joined(np.full(len(nodes), self.queues.idle[action]) for action, nodes in stage.items())
        values = np.tile(idle, (len(sights), 1))
        values[world, places[candidate]] = turns.values[candidate]
        return values

    def _past(self) -> Mask:
        lowering = self.lowering
        causes, effects = self.wiring.edges()
        is_weighed = np.zeros(self.wiring.count, bool)
        for _, _, nodes in self.probs:
            is_weighed[nodes[lowering.known[nodes] >= 0]] = True
        is_weighed[Dependencies(lowering).in_parfactors()] = True
        is_past = reachable(is_weighed, effects, causes)
        if is_past[self.open].any():
            name = lowering.variables.name(int(self.open[is_past[self.open].argmax()]))
            message = f"a queue cannot be simulated where a parfactor weighs {name}, or what follows from it"
            raise LimitError.at(lowering.model.parfactors[0].span, message, "state that effect in a `prob`")
        return is_past

    def _levels(self) -> Ints:
        """The past first. Then each as soon as it can be, but for what no action bears on, which waits to be needed."""
        timing = self.wiring.copy()
        gates = timing.new(len(self.queues.stages))
        timing.join(gates[:-1], gates[1:])
        for gate, stage in zip(gates.tolist(), self.queues.stages, strict=True):
            for action, nodes in stage.items():
                timing.join(self.seen[action][nodes - self.queues.families[action].first], gate)
                timing.join(gate, nodes)
        causes, effects = timing.edges()
        levels = depths(timing.count, causes, effects)
        is_past = np.append(self.is_past, np.zeros(len(gates), bool))
        is_set = np.zeros(timing.count, bool)
        is_set[np.append(gates, self.open)] = True
        may_wait = ~(is_past | reachable(is_set, causes, effects))[causes]
        causes, effects = causes[may_wait], effects[may_wait]
        generations = by_level(levels[causes])
        levels[causes] = levels.max(initial=0)
        for edges in reversed(generations):
            np.minimum.at(levels, causes[edges], levels[effects[edges]] - 1)
        return np.where(is_past, levels - levels.max(initial=0) - 1, levels)[: self.lowering.variables.declared]

    def _steps(self) -> list[Step]:
        levels = self.levels
        reader = Reader(self.lowering)
        steps = [
            Step(int(levels[nodes[own[0]]]), nodes[own], prob=ProbRows(prob, reader, rows.take(own)))
            for prob, rows, nodes in self.probs
            for own in by_level(levels[nodes])
        ]
        for action, family in self.queues.families.items():
            nodes = family.nodes[self.queues.is_open(action) & (action.queue is None)]
            steps += [Step(int(levels[nodes[own[0]]]), nodes[own], follower=action) for own in by_level(levels[nodes])]
        steps += [self._serving(number, stage) for number, stage in enumerate(self.queues.stages)]
        return sorted(steps, key=lambda step: step.level)

    def _serving(self, number: int, stage: Stage) -> Step:
        nodes = joined(stage.values())
        return Step(int(self.levels[nodes[0]]), nodes, stage=number)
