"""Importance sampling from weighted mini-buckets: on which rung of their ladder to draw, and for how long."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.importance_weights import AMPLE, ENOUGH, ImportanceWeights
from pdecm.runtime.approximate.mini_buckets.ladder import Ladder
from pdecm.runtime.approximate.mini_buckets.particles import Particles, Proposal, by_founder
from pdecm.runtime.exact.trees.network import Network

_PARTICLES = (256, 8_192)  # of one batch: the fewest, and the most
_MOST_DRAWS = 2_000_000
_BATCH_SHARE = 0.1  # of the work
_BATCH_VALUES = 30_000_000
_VALUE_BYTES = 40  # of the memory limit, for each value that a batch holds
_LOOKUP_COPIES = 8  # of one node's rows, while it is drawn
_HANDFUL = 10  # effective draws, which say nothing of how fast more would come
_FAR = 40  # from the bound to an estimate of ln Z, which no tables that can be afforded would close


class ImportanceSampler:
    """Nothing is drawn if `upper` is -inf, since no world is possible."""

    def __init__(
        self, network: Network, nodes: Sequence[int], wanted: Sequence[int], work: float, rng: np.random.Generator
    ) -> None:
        """The `wanted` nodes are drawn, and as few of the other `nodes` as can be."""
        self._ladder = Ladder(network, nodes, work)
        self._wanted = wanted
        self._work = work
        self._rng = rng
        self._begin()

    @property
    def upper(self) -> float:
        return self._ladder.upper

    def improve(self, persists: bool) -> None:
        """With larger tables, while they cost less than the draws that they save.

        Unless it `persists`, it gives up at once where the tables are far from the truth.
        """
        while (
            persists or self.weights.effective >= _HANDFUL or not _FAR < self.upper - self.weights.log_mean < math.inf
        ):
            if not self._ladder.climb(self._work_for(2 * ENOUGH)):
                break
            self._begin()

    def can_reach(self, effective: float) -> bool:
        return self._work_for(effective) <= max(self._ladder.work_left, 0)

    def batches(self, patience: float) -> Iterator[Particles]:
        """Those with any weight. Raises LimitError if none has.

        The goal falls from ample draws to enough, which it reaches once this share of the work is spent.
        """
        ladder = self._ladder
        batch = self._first
        while True:
            if batch.log_weights.max() > -np.inf:
                yield batch
            spent = 1 - ladder.work_left / self._work
            goal = max(ENOUGH, AMPLE * (ENOUGH / AMPLE) ** (spent / patience))
            if spent >= 1 or ladder.budget.expired or self.weights.draws >= _MOST_DRAWS or self.weights.are_worth(goal):
                break
            ladder.budget.report("Drawing worlds", min(1, max(self.weights.effective / goal, spent)))
            batch = self._draw()
        if not self.weights.effective:
            raise LimitError.at(None, f"none of {self.weights.draws:,} draws agrees with the evidence")

    def _begin(self) -> None:
        """With the tables of the ladder's last rung."""
        self.tables = self._ladder.tables
        self.proposal = proposal = Proposal(self.tables, self._wanted)
        values = min(_BATCH_VALUES, self._ladder.budget.memory / _VALUE_BYTES)
        held = values / (len(proposal.rows) + _LOOKUP_COPIES * proposal.widest)
        afforded = _BATCH_SHARE * self._work / (proposal.work(1) - proposal.work(0))
        self._count = int(np.clip(min(held, afforded), *_PARTICLES))
        self.weights = ImportanceWeights(self.tables.log_z + self.tables.slack)
        self._first = self._draw()

    def _draw(self) -> Particles:
        batch = self.proposal.draw(self._count, self._rng)
        self._ladder.work_left -= self.proposal.work(self._count)
        self.weights.add(by_founder(batch.founders, batch.log_weights))
        return batch

    def _work_for(self, effective: float) -> float:
        """That more batches like the first would take, to be worth so many draws."""
        if self.weights.effective < _HANDFUL:
            return math.inf
        return (effective / self.weights.effective - 1) * self.proposal.work(self._count)
