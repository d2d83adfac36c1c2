"""Simulated episodes of a queue. Any number of plans can be run on the same lots: common random numbers."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Assignment
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Facts, Logvar, Lookup
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.approximate.graphs import Core
from pdecm.runtime.approximate.world_evaluation import Sample
from pdecm.runtime.approximate.worlds import Worlds
from pdecm.runtime.limid.queues.process import Briefing, Process, Watcher

_BATCH_CELLS = 2_000_000


class Lots(Struct, frozen=True, eq=False):
    """All that chance decides in a batch of episodes."""

    past: Ints  # [episode, unknown node of the past]
    seed: int


class Episodes:
    def __init__(self, process: Process, rng: np.random.Generator) -> None:
        self.process = process
        self._rng = rng
        known = process.lowering.known
        self._unknown = np.flatnonzero(process.is_past[: len(known)] & (known < 0))
        self._past = self._posterior() if process.is_past.any() else None
        self.converged = self._past is None or self._past.converged
        self.batch = max(_BATCH_CELLS // process.width, 2)

    def lots(self, count: int) -> Iterator[Lots]:
        """Fresh ones, for so many episodes in all."""
        for done in range(0, count, self.batch):
            size = min(self.batch, count - done)
            past = np.zeros((size, 0), np.int64)
            if self._past and len(self._unknown):
                past = np.vstack(list(self._past.chunks(size, fewest=size)))
            yield Lots(past, int(self._rng.integers(2**62)))

    def run(
        self, briefing: Briefing, lots: Lots, forced: Ints | None = None, watch: Watcher | None = None
    ) -> tuple[Sample, Floats]:
        """The worlds, and the room that is left in each.

        Where `forced[episode, column]` is not -1, an action takes that value instead, and nothing is booked for it.
        """
        process = self.process
        columns = process.columns
        rng = np.random.default_rng(lots.seed)
        start = np.zeros(len(columns), np.int64)
        start[columns] = process.lowering.known.clip(min=0)
        values = np.tile(start, (len(lots.past), 1))
        values[:, columns[self._unknown]] = lots.past
        room = np.tile(briefing.room, (len(values), 1))
        for step in (step for step in process.steps if step.level >= 0):
            sample = Sample(values, columns, {})
            own = columns[step.nodes]
            if step.prob:
                values[:, own] = step.prob.drawn(sample, rng.random((len(values), len(own))))
            else:
                taken = process.act(step, briefing, sample, room, watch)
                values[:, own] = taken if forced is None else np.where(forced[:, own] < 0, taken, forced[:, own])
        return Sample(values, columns, {}), room

    def _posterior(self) -> Worlds:
        """Only the past is tabulated."""
        process = self.process
        lowering = process.lowering
        probs = []
        for prob, rows, nodes in process.probs:
            if (is_kept := process.is_past[nodes]).all():
                probs.append(prob)
            elif is_kept.any():
                probs.append(replace(prob, where=only_at(prob.logvars, rows.take(is_kept), prob.span)))
        later = Assignment(lowering.variables, np.where(process.is_past[: len(lowering.known)], -1, 0))
        past = lowering.with_model(replace(lowering.model, probs=tuple(probs)), given=(*lowering.given, later))
        return Worlds(past, Core(past.graph(), self._unknown), self._rng)


def only_at(logvars: tuple[Logvar, ...], rows: Rows, span: Span) -> Lookup:
    """A `where` that passes just these rows."""
    keys = np.column_stack([rows.positions[x] for x in logvars])
    return Lookup(Facts("", tuple(x.domain for x in logvars), keys, np.ones(len(keys)), 0.0, None), logvars, span)
