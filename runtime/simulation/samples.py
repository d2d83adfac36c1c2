"""Ever larger samples of worlds, and what changes to a plan do on them."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask
from pdecm.common.sparse import Sparse
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.simulation.array_steps import WORD, State
from pdecm.runtime.simulation.problem import Simulated

GROWTH = 4  # from one sample to the next
_SAMPLES = 4
_LEAST_WORDS = 4
_MOST_FIRST_WORDS = 64
_FIRST_WORK = 1.5e5  # of one plan on the first sample, unless that has the least words
_MOST_WORK = 5e7  # of one plan on any sample
_BATCH_WORK = 1e6  # of the plans that are run side by side
_MOST_LANES = 32
_MEMORY_SHARE = 0.1  # for the largest sample; a step holds copies of parts of it


class Effects(Struct, frozen=True, eq=False):
    """Of some plans on one sample."""

    values: Floats  # [plan, word]; -inf if there was no time to run it
    levels: Floats  # [plan, measured row]

    def __getitem__(self, chosen: Ints | Mask) -> Effects:
        return Effects(self.values[chosen], self.levels[chosen])

    @property
    def means(self) -> Floats:
        return np.asarray(self.values.mean(axis=1))


class Estimates:
    """What each of some changes adds, from the largest sample that it has been run on."""

    def __init__(self, changes: Sparse, uses: Sparse, rows: int) -> None:
        self.changes = changes
        self.uses = uses  # [change, linear row]
        self.gains = np.full(changes.height, -np.inf)
        self.errors = np.zeros(changes.height)
        self.rises = np.zeros((changes.height, rows))  # of the measured rows

    def note(self, chosen: Ints, found: Effects, now: Effects) -> None:
        was_run = found.means > -np.inf
        differences = found.values[was_run] - now.values
        self.gains[chosen[was_run]] = differences.mean(axis=1)
        self.errors[chosen[was_run]] = standard_errors(differences)
        self.rises[chosen[was_run]] = found.levels[was_run] - now.levels


def standard_errors(batches: Floats) -> Floats:
    """Of the means along the last axis."""
    return np.asarray(batches.std(axis=-1, ddof=1) / np.sqrt(batches.shape[-1]))


def sample_words(problem: Simulated, budget: Budget) -> list[int]:
    simulator = problem.simulator
    first = int(np.clip(_FIRST_WORK / simulator.work, _LEAST_WORDS, _MOST_FIRST_WORDS))
    most = min(
        _MOST_WORK / max(simulator.work, simulator.drawing_work / GROWTH),
        _MEMORY_SHARE * budget.memory / (simulator.bytes + 1),
    )
    return [first, *(words for size in range(1, _SAMPLES) if (words := first * GROWTH**size) <= most)]


class Sample:
    """*Measured* rows are those that are not linear: the rows of the terms that read gates, and then the estimates."""

    def __init__(self, problem: Simulated, words: int, lots: np.random.Generator, caution: float) -> None:
        """The level of an excess is raised by so many of its standard errors, as `caution` says."""
        self._caution = caution
        self._problem = problem
        self._words = words
        self._lots = lots
        self.worlds = WORD * words
        self.lanes = int(np.clip(_BATCH_WORK / (words * problem.simulator.work), 1, _MOST_LANES))
        self.work = 0.0  # so far
        self._state: State | None = None
        terms = problem.lowered.terms
        self.no_change = Sparse(NO_INTS, NO_INTS, np.zeros(0), 1, terms.options)
        self.gated = terms.rows[terms.read_gates(terms.rows)]

    def effects(self, counts: Ints, changes: Sparse, budget: Budget) -> Effects:
        """Of the plan with each change. The first few are run whatever the time."""
        problem = self._problem
        terms = problem.lowered.terms
        if self._state is None:
            self._state = problem.simulator.drawn(self._words, self.lanes, self._lots)
        values = np.full((changes.height, self._words), -np.inf)
        levels = np.full((changes.height, len(self.gated) + len(problem.risks)), np.inf)
        bounds = changes.bounds()
        inputs = np.zeros((len(terms.utilities), self.lanes))
        for first in range(0, changes.height, self.lanes):
            plans = range(first, min(first + self.lanes, changes.height))
            for lane, plan in enumerate(plans):
                own = slice(bounds[plan], bounds[plan + 1])
                changed = counts.copy()
                changed[changes.column[own]] += changes.amount[own].astype(np.int64)
                columns = terms.columns(changed)
                inputs[:, lane] = terms.utilities.at(columns)
                if len(self.gated):
                    levels[plan, : len(self.gated)] = self.gated.at(columns)
            inputs[:, len(plans) :] = inputs[:, :1]
            outputs = problem.simulator.run(self._state, inputs)[:, : len(plans)]
            problem.tails.add_to(outputs, problem.simulator.losses(self._state, self.lanes)[:, : len(plans)])
            values[first : plans.stop] = outputs[: problem.utilities].sum(axis=0)
            estimated = outputs[problem.utilities :]
            levels[first : plans.stop, len(self.gated) :] = estimated.mean(axis=2).T
            if problem.limits:
                margins = self._caution * standard_errors(estimated).T * problem.is_excess
                levels[first : plans.stop, len(self.gated) :] += margins
            self.work += self.lanes * self._words * problem.simulator.work
            if budget.expired:
                break
        return Effects(values, levels)
