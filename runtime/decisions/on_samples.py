"""Sample average approximation, as a solver of `solve meu`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.sample_statistics import STANDARD_ERRORS
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.decisions.doing_nothing import idle_counts
from pdecm.runtime.decisions.on_terms import found_on_terms
from pdecm.runtime.decisions.task import Found, PlanTask
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Bound, Guarantee, Prepared, Refusal
from pdecm.runtime.simulation.problem import Simulated
from pdecm.runtime.simulation.solver import best_by_simulation, cost_of
from pdecm.runtime.simulation.valuation import Valuation
from pdecm.runtime.terms.measure_limits import Standing


def prepare_on_samples(task: PlanTask, budget: Budget) -> Prepared[Found] | Refusal:
    if isinstance(problem := task.simulated, Refusal):
        return problem

    def run(budget: Budget, incumbent: Found | None) -> Iterator[Found | Bound]:
        if incumbent is not None and incumbent.is_best_on_estimates:
            return
        budget.report("Searching on simulated worlds")
        if (outcome := best_by_simulation(problem, idle_counts(problem.lowered), budget)) is None:
            yield Bound(-np.inf)
            return
        if (best := outcome.best) is None:
            raise budget.empty_handed()
        found = found_on_terms(problem.lowered, problem.lowered.terms.solution(best.counts, best.value))
        exact = (
            attempt(lambda: found.evaluator.expected_utility(found.plan))
            if task.is_quick_to_weigh
            else Refusal(task.why_estimated)
        )
        if exact is None:
            raise budget.empty_handed()
        task.has_simulated_plan = True
        found = replace(found, standings=problem.lowered.standings(problem.lowered.terms.solution(best.counts, 0)))
        if not isinstance(exact, Refusal):
            yield replace(found, value=exact, on_terms=None)
            return
        names = (utility.name for utility in task.lowering.model.utilities)
        yield replace(
            found,
            value=best.value - STANDARD_ERRORS * best.stderr,  # lest luck let it beat a plan that is proved best
            on_terms=None,
            by_utility=dict(zip(names, best.utilities.tolist(), strict=True)),
            estimate=_estimate(problem, best, exact.cause),
            doing_nothing=outcome.idle.value if outcome.idle else -np.inf,
            standings=(*found.standings, *_standings(problem, best)),
        )

    return Prepared(cost_of(problem, budget), Guarantee.HEURISTIC, run, 1.0)


def _standings(problem: Simulated, found: Valuation) -> Iterator[Standing]:
    first = int(np.count_nonzero(problem.risks))
    for limit in problem.limits:
        own = slice(first, first := first + len(limit.groundings))
        yield Standing(limit, -found.rates[own], np.full(len(limit.groundings), np.nan), found.errors[own])


def _estimate(problem: Simulated, found: Valuation, cause: Diagnostic) -> Estimate:
    report = f"{found.worlds:,} worlds that the search had not seen"
    kinds = ["chance constraint"] * bool(problem.risks.any()) + ["estimated limit"] * bool(problem.limits)
    if kinds:
        report += f", in which each {' and each '.join(kinds)} holds by {STANDARD_ERRORS} standard errors"
    return Estimate("Monte Carlo", True, report, found.stderr, cause)
