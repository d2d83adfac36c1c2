"""Values of the params that stand for the posterior, as a hidden shared cause, in a survey or a queue."""

import math
from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from pdecm.common.sample_statistics import effective_count
from pdecm.grammar.diagnostics import Diagnostic, Span
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import DRAWS, GAUSS_RULE, Posterior
from pdecm.runtime.learning.predictive.solvers import random_draws
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step

_UNPROVED = Diagnostic("it is averaged over the uncertain params")


class Wanted(Struct, frozen=True):
    posterior: Posterior
    rules: Iterator[Batched]  # the Gauss rules that would serve, ever finer
    most_draws: float
    span: Span


class StandIn(Struct, frozen=True, eq=False):
    values: Batched
    estimate: Estimate
    effective: float = math.inf  # independent draws that they are worth


def stand_ins(wanted: Wanted, budget: Budget) -> Iterator[StandIn]:
    """Each Gauss rule in turn, or else one set of draws."""
    budget.warn(wanted.posterior.warnings)
    return first_answer(SOLVERS, wanted, budget).answer


def _by_rules(wanted: Wanted, budget: Budget) -> Prepared[Iterator[StandIn]] | Refusal:
    if (first := next(wanted.rules, None)) is None:
        return Refusal(Diagnostic("no Gauss rule serves, so the uncertain params would be drawn", wanted.span))

    def described(rule: Batched) -> StandIn:
        report = f"a Gauss rule of {len(rule.weights):,} values of the uncertain params"
        return StandIn(rule, Estimate(GAUSS_RULE, True, report, cause=_UNPROVED))

    return in_one_step(Cost(0), Guarantee.EXACT, lambda _: map(described, chain([first], wanted.rules)))


def _by_draws(wanted: Wanted, budget: Budget) -> Prepared[Iterator[StandIn]]:
    def drawn() -> Iterator[StandIn]:
        posterior = wanted.posterior
        draws = random_draws(posterior, wanted.most_draws)
        convergence = posterior.convergence()
        effective = min(effective_count(draws.weights), convergence.effective_draws if convergence else math.inf)
        report = f"{len(draws.weights):,} draws of the uncertain params"
        yield StandIn(draws, Estimate(DRAWS, posterior.converged, report, cause=_UNPROVED), effective)

    return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda _: drawn())


SOLVERS: tuple[Solver[Wanted, Iterator[StandIn]], ...] = (Solver(GAUSS_RULE, _by_rules), Solver(DRAWS, _by_draws))
