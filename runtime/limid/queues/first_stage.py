"""The first stage that is still open. Once all that it sees is known, its line can be served: that is the work list."""

from functools import cached_property

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, joined
from pdecm.compiler.interface import mentioned_nodes
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.approximate.prob_rows import ProbRows
from pdecm.runtime.approximate.world_evaluation import Reader, Sample
from pdecm.runtime.limid.queues.lines import Queues, Turns
from pdecm.runtime.limid.queues.scores import Queued, ground_size
from pdecm.runtime.limid.queues.serving import serve


class FirstStage:
    def __init__(self, queued: Queued, queues: Queues) -> None:
        self._queued = queued
        self._open(queues)
        lowering = queues.lowering
        if self.is_seen and queues.restrictions.own and ground_size(lowering) <= limits.QUEUE_GROUNDINGS:
            self._open(Queues(lowering.regrouped(lowering.groups.shatter())))  # so that own limits are rows too

    def _open(self, queues: Queues) -> None:
        self.queues = queues
        self.nodes = queues.first_stage()
        seen = joined(queues.seen_by(action, nodes) for action, nodes in self.nodes.items())
        seen = seen[seen >= 0]
        self._known = self._sure_values(seen)
        self.unknown = seen[self._known[seen] < 0]  # of the nodes that it sees
        self.is_seen = bool(self.nodes) and not len(self.unknown)
        self.is_partly_observed = len(self.unknown) > 0 and bool(np.any(queues.lowering.known[seen] >= 0))

    @cached_property
    def turns(self) -> Turns:
        """Of the candidates whose rows agree with what is known."""
        queues = self.queues
        scores: dict[Variable, Floats] = {}
        for action, nodes in self.nodes.items():
            own = queues.scores_of(self._queued, action, nodes)
            scores[action] = np.where(queues.open_rows(action, nodes, self._known)[:, :, None], own, np.nan)
        return queues.turns(self.nodes, scores)

    def members(self) -> Floats:
        """[candidate]."""
        found = np.zeros(len(self.turns.nodes))
        for action in self.nodes:
            family = self.queues.families[action]
            own: Mask = family.holds(self.turns.nodes)
            found[own] = family.rows.counts[self.turns.nodes[own] - family.first]
        return found

    @cached_property
    def served(self) -> tuple[Floats, Floats]:
        """[candidate]: how many take its value, and how many of its pool are left idle. All must be seen."""
        turns = self.turns
        waiting = self.members()[None, turns.firsts]
        room = self.queues.room(self.queues.tables_of(self._queued))
        return serve(turns.line, waiting, room[None])[0], waiting[0, turns.line.pools]

    def _sure_values(self, nodes: Ints) -> Ints:
        """What is known, with those of these nodes to which a `prob` on known values gives one value."""
        lowering = self.queues.lowering
        variables = lowering.variables
        known = lowering.known.copy()
        is_wanted = np.zeros(len(known), bool)
        is_wanted[nodes[known[nodes] < 0]] = True
        for prob in lowering.model.probs:
            if not is_wanted[variables.families[prob.child.variable].nodes].any():
                continue
            rows = lowering.rows(prob, prob.child, prob.value)
            rows = rows.take(is_wanted[variables.locate(prob.child, rows)])
            at, parents = mentioned_nodes(variables, prob.value, rows, prob.child)
            rows = rows.take(np.bincount(at[lowering.known[parents] < 0], minlength=len(rows)) == 0)
            if len(rows):
                own = ProbRows(prob, Reader(lowering), rows)
                chances = own.chances(Sample(np.zeros((1, 1), np.int64), np.zeros(len(known), np.int64), {}))[:, 0]
                known[own.nodes] = np.where(np.count_nonzero(chances, axis=0) == 1, chances.argmax(axis=0), -1)
        return known
