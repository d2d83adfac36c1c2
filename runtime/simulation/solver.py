"""A good plan by simulation: search on samples, value on fresh worlds, and search again if a chance is too high."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.milp.programme import ROUNDING, Programme
from pdecm.runtime.milp.solvers import solve
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.simulation.array_steps import WORD
from pdecm.runtime.simulation.candidates import linear_rules, solved
from pdecm.runtime.simulation.problem import Simulated
from pdecm.runtime.simulation.sample_average import SampleAverageSearch
from pdecm.runtime.simulation.samples import Sample, sample_words
from pdecm.runtime.simulation.valuation import Valuation, error_of_rates, fresh_words, valued

_SHARE_OF_SEARCH = 0.85  # of the time; the rest is for fresh worlds
_TIGHTENINGS = 3
_COPIES = 4  # of the first sample's arrays, that are held at the least
_START_GAP = 0.05
_FEWEST_IN_A_TAIL = 50  # worlds, below which their spread says little


class Outcome(Struct, frozen=True, eq=False):
    """Each is None unless it is feasible."""

    best: Valuation | None
    idle: Valuation | None


def cost_of(problem: Simulated, budget: Budget) -> Cost:
    if (1 - problem.tails.levels.max(initial=0)) * WORD * fresh_words(problem) < _FEWEST_IN_A_TAIL:
        raise LimitError.at(None, "too few simulated worlds would fall in the tail of a `cvar`", "use a lower level")
    simulator = problem.simulator
    words = sample_words(problem, budget)[0]
    return Cost(words * (simulator.drawing_work + simulator.work), _COPIES * words * simulator.bytes)


def best_by_simulation(problem: Simulated, idle: Ints | None, budget: Budget) -> Outcome | None:
    """None proves that no plan is feasible. `idle` is the plan of doing nothing, if there is one."""
    terms = problem.lowered.terms
    rules = linear_rules(terms)
    if idle is not None and not rules.allows(idle, but_for_rounding=True):
        idle = None
    if (start := idle) is None:
        if (first := solve(rules, budget.aside(_START_GAP))) is None:
            return None
        start = first.counts
    fresh, *streams = np.random.default_rng(budget.options.seed % 2**128).spawn(
        1 + len(sizes := sample_words(problem, budget))
    )
    samples = [
        Sample(problem, words, lots, _caution(problem, words)) for words, lots in zip(sizes, streams, strict=True)
    ]
    risks = problem.risks
    exact = ROUNDING * np.abs(samples[0].gated.constant)
    aims = risks - STANDARD_ERRORS * error_of_rates(risks, WORD * fresh_words(problem))
    floors = np.where(problem.is_excess, -np.inf, 0)

    def ceilings(sample: Sample) -> Floats:
        return np.append(exact, np.maximum(aims - error_of_rates(risks, sample.worlds), floors))

    def if_feasible(found: Valuation) -> Valuation | None:
        return None if np.any(found.failures > risks) or terms.excess(terms.columns(found.counts)).any() else found

    search = SampleAverageSearch(problem, samples, ceilings, budget.child(_SHARE_OF_SEARCH))
    outcome = Outcome(None, None)
    for counts in _starts(rules, start, budget):
        for _ in range(1 + _TIGHTENINGS):
            counts = search.improved(counts)
            budget.report("Estimating the plan's worth")
            found, *others = valued(problem, [counts] if idle is None else [counts, idle], fresh, budget)
            nothing = if_feasible(others[0]) if others else None
            feasible = [each for each in (nothing, if_feasible(found)) if each]
            outcome = Outcome(max(feasible, key=lambda each: each.value, default=None), nothing)
            if if_feasible(found) or budget.expired:
                return outcome
            if not search.is_within_ceilings:
                break
            aims -= 2 * np.maximum(found.failures - risks, 0)
    return outcome


def _caution(problem: Simulated, words: int) -> float:
    """In standard errors of a sample: one for its own luck, and those by which a limit must hold on fresh worlds."""
    return float(1 + STANDARD_ERRORS * np.sqrt(words / fresh_words(problem)))


def _starts(rules: Programme, first: Ints, budget: Budget) -> Iterator[Ints]:
    """Where no single move makes a failure rarer, the plan that is furthest from the first may be feasible."""
    yield first
    if (furthest := solved(replace(rules, gains=-first / rules.sizes[rules.unit].clip(min=1)), budget)) is not None:
        yield furthest
