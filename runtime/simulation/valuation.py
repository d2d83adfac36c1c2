"""What plans are worth on fresh worlds. The sample that chose a plan flatters it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.runtime.milp.programme import ROUNDING
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.simulation.array_steps import WORD
from pdecm.runtime.simulation.problem import Simulated
from pdecm.runtime.simulation.samples import standard_errors

_PRECISION = 1e-3  # of a value: a smaller standard error is not worth more worlds
_WORK = 2e8
_IN_A_TAIL = 100  # worlds of a `cvar`, that are worth more work
_MORE_FOR_TAILS = 10  # times as much
_LEAST_WORDS = 16
_ENOUGH_WORDS = 1_024  # to trust a standard error, where rare events may matter
_MOST_WORDS = 16_384
_PIECE_BYTES = 8e6
_HELD_CELLS = 1e7  # of one plan's outputs


class Valuation(Struct, frozen=True, eq=False):
    counts: Ints
    utilities: Floats  # [statement]
    stderr: float  # of their sum
    rates: Floats  # for each of the problem's `risks`: a chance of failure, or the excess over a limit
    errors: Floats
    worlds: int

    @property
    def failures(self) -> Floats:
        """With as many standard errors as each must hold by."""
        return self.rates + STANDARD_ERRORS * self.errors

    @property
    def value(self) -> float:
        return float(self.utilities.sum())


def fresh_words(problem: Simulated) -> int:
    """The most that a valuation draws."""
    simulator = problem.simulator
    held = _HELD_CELLS / (1 + len(problem.risks) + WORD * len(problem.tails))
    usual = _WORK / (simulator.drawing_work + 2 * simulator.work)
    for_tails = min(_IN_A_TAIL / (1 - problem.tails.levels.max(initial=0)) / WORD, _MORE_FOR_TAILS * usual)
    return int(np.clip(min(max(usual, for_tails), held), _LEAST_WORDS, _MOST_WORDS))


def error_of_rates(chances: Floats, worlds: int) -> Floats:
    return np.sqrt(chances * (1 - chances) / worlds)


def valued(problem: Simulated, plans: Sequence[Ints], lots: np.random.Generator, budget: Budget) -> list[Valuation]:
    """All on the same worlds, of which a few are drawn whatever the time."""
    simulator = problem.simulator
    inputs = np.column_stack([problem.inputs(counts) for counts in plans])
    most = fresh_words(problem)
    piece = int(np.clip(_PIECE_BYTES / (len(plans) * simulator.bytes + 1), 1, min(most, _ENOUGH_WORDS)))
    means = []
    losses = []
    values = np.zeros(0)
    may_stop = not len(problem.risks) and not len(problem.tails)
    while (words := len(values)) < _LEAST_WORDS or (words < most and not budget.expired):
        means.append(simulator.run(state := simulator.drawn(piece, len(plans), lots), inputs))
        losses.append(simulator.losses(state, len(plans)))
        values = np.append(values, means[-1][: problem.utilities, 0].sum(axis=0))
        if may_stop and len(values) >= _ENOUGH_WORDS and standard_errors(values) <= _PRECISION * abs(values.mean()):
            break
    outputs = np.concatenate(means, axis=2)
    problem.tails.add_to(outputs, np.concatenate(losses, axis=2))
    worlds = WORD * len(values)
    utilities, rates = np.split(outputs.mean(axis=2), [problem.utilities])
    # What never varies shows no spread. So a rate's error is at least that of one at its limit, and an excess may have
    # been at its worst in the next world.
    errors = np.maximum(standard_errors(outputs[problem.utilities :]), error_of_rates(problem.risks, worlds)[:, None])
    errors = np.where(errors > ROUNDING * np.abs(rates), errors, problem.widths[:, None] / worlds)
    stderr = standard_errors(outputs[: problem.utilities].sum(axis=0)).tolist()
    return [
        Valuation(own, utilities[:, k], stderr[k], rates[:, k], errors[:, k], worlds) for k, own in enumerate(plans)
    ]
