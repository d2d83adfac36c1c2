"""Importance sampling from weighted mini-buckets: how many draws to make, and whether to believe them.

Particles that descend from one founder count as one draw, with the sum of their weights. The usual errors of importance
sampling then hold with resampling too: Chan and Lai 2013, "A general theory of particle filters in hidden Markov models
and some applications".
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.common.pareto_smoothing import RELIABLE_K, smoothed
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.mini_buckets.ladder import Ladder
from pdecm.runtime.approximate.mini_buckets.particles import Particles, Proposal
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.exact.trees.network import Network

METHOD = "weighted mini-buckets"

# Effective draws:
_AMPLE = 40_000
_ENOUGH = 2_500  # once a part of the work is spent
_FEWEST = 200  # on which an error can be judged
_EARLY_SHARE = 0.25  # that part

_PARTICLES = (256, 8_192)  # of one batch: the fewest, and the most
_MOST_DRAWS = 2_000_000
_BATCH_SHARE = 0.1  # of the work
_BATCH_VALUES = 30_000_000
_VALUE_BYTES = 40  # of the memory limit, for each value that a batch holds
_LOOKUP_COPIES = 8  # of one node's rows, while it is drawn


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
        while self._ladder.climb(self._work_for(_AMPLE / 4)):
            self._begin()
        self.upper = self._ladder.upper

    @property
    def is_hopeless(self) -> bool:
        """Whether, to judge by the first batch, all the work would leave too few effective draws."""
        return self._work_for(2 * _FEWEST) > max(self._ladder.work_left, 0)

    def batches(self) -> Iterator[Particles]:
        """Those with any weight. Raises LimitError if none has."""
        ladder = self._ladder
        batch = self._first
        while True:
            if batch.log_weights.max() > -np.inf:
                yield batch
            is_early = ladder.work_left > (1 - _EARLY_SHARE) * self._work
            goal = _AMPLE if is_early else _ENOUGH
            is_spent = ladder.work_left <= 0 or ladder.budget.expired or self.draws >= _MOST_DRAWS
            if is_spent or (self.effective >= goal and self._has_light_tail()):
                break
            ladder.budget.report("Drawing worlds", max(self.effective / goal, 1 - ladder.work_left / self._work))
            batch = self._draw()
        if not self.effective:
            raise LimitError.at(None, f"none of {self.draws:,} draws agrees with the evidence")

    @property
    def log_z(self) -> float:
        return float(np.logaddexp.reduce(np.concatenate(self._log_weights))) - math.log(self.draws)

    @property
    def log_z_error(self) -> float:
        """The second term stands for weights too rare to have been drawn."""
        variance = max(1 / self.effective - 1 / self.draws, 0)
        unseen = 1 / self.effective if self.tables.partition.splits else 0
        return math.hypot(math.sqrt(variance), unseen, self.tables.slack / 4)

    def estimate(self, stderr: float) -> Estimate:
        report = f"{self.draws:,} weighted draws, which are worth {self.effective:,.0f} of even weight"
        if self.effective < _FEWEST:
            return Estimate(METHOD, False, f"{report}: too few to judge the error by", stderr)
        if not self._has_light_tail():
            return Estimate(METHOD, False, f"{report}, but a few weigh too much to judge the error", stderr)
        return Estimate(METHOD, True, report, stderr)

    def _begin(self) -> None:
        """With the tables of the ladder's last rung."""
        self.tables = self._ladder.tables
        self.proposal = proposal = Proposal(self.tables, self._wanted)
        values = min(_BATCH_VALUES, self._ladder.budget.memory / _VALUE_BYTES)
        held = values / (len(proposal.rows) + _LOOKUP_COPIES * proposal.widest)
        afforded = _BATCH_SHARE * self._work / (proposal.work(1) - proposal.work(0))
        self._count = int(np.clip(min(held, afforded), *_PARTICLES))
        self._log_weights: list[Floats] = []
        self.draws = 0
        self.effective = 0.0
        self._first = self._draw()

    def _draw(self) -> Particles:
        batch = self.proposal.draw(self._count, self._rng)
        self._ladder.work_left -= self.proposal.work(self._count)
        self._log_weights.append(logs := batch.by_founder())
        self.draws += self._count
        sums = np.logaddexp.reduce([logs, 2 * logs], axis=1)
        self._sums: Floats = np.logaddexp(self._sums, sums) if self.draws > self._count else sums
        if self._sums[0] > -np.inf:
            self.effective = math.exp(2 * self._sums[0] - self._sums[1])
        return batch

    def _work_for(self, effective: float) -> float:
        """That more draws would take, to be worth so many. A handful says nothing of the rate."""
        if self.effective < _FEWEST / 20:
            return math.inf
        return (effective / self.effective - 1) * self.proposal.work(self._count)

    def _has_light_tail(self) -> bool:
        """The bound may show that no weight can matter. If not, the largest must fall off fast enough."""
        if self.tables.upper - self.log_z <= math.log(self.draws / math.sqrt(self.effective)):
            return True
        logs = np.concatenate(self._log_weights)
        return smoothed(logs[logs > -np.inf])[1] <= RELIABLE_K
