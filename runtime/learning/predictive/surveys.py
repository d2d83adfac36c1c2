"""A survey's model, with the uncertain params as a hidden shared cause. So a visit is valued for what it teaches."""

from collections.abc import Iterator
from itertools import chain

from msgspec import Struct

from pdecm.common import limits
from pdecm.common.sample_statistics import effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import DRAWS, GAUSS_RULE, LazyPosterior, Posterior
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.solvers import finer_rules, random_draws
from pdecm.runtime.learning.predictive.task_model import Predictive, chances_of_draws
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step

# Of a rule, along each dimension. One of n nodes is exact for 2n - 1 visits that each show a rate.
_FEWEST_NODES = 32
_MOST_NODES = 255
_FEWEST_LEFT = {DRAWS: 30, GAUSS_RULE: 2.5}  # effective ones, once the visits have weighed them
_UNPROVED = Diagnostic("it is averaged over the uncertain params")


_Mixtures = Iterator[tuple[Batched, Estimate]]


class _Surveyed(Struct, frozen=True):
    predictive: Predictive
    posterior: Posterior
    task: Sampling


def mixtures(
    lowering: Lowering, task: Sampling, posterior: LazyPosterior, budget: Budget
) -> Iterator[tuple[Lowering, Estimate | None]]:
    """The model to survey, and how it stands for the posterior. If that is by a Gauss rule, a finer one may follow."""
    predictive = predictive_for(lowering, task)
    if not predictive.names:
        yield predictive.plain(), None
        return
    known = posterior()
    budget.warn(known.warnings)
    for draws, estimate in first_answer(SOLVERS, _Surveyed(predictive, known, task), budget).answer:
        yield predictive.over(draws, budget), estimate


def _by_rules(surveyed: _Surveyed, budget: Budget) -> Prepared[_Mixtures] | Refusal:
    task = surveyed.task
    fewest = max(_FEWEST_NODES, min(task.steps * task.batch // 2 + 1, _MOST_NODES))
    rules = finer_rules(surveyed.predictive, surveyed.posterior, fewest)
    if not surveyed.predictive.is_smooth or (first := next(rules, None)) is None:
        return Refusal(Diagnostic("no Gauss rule serves, so the uncertain params would be drawn", task.span))

    def described(rule: Batched) -> tuple[Batched, Estimate]:
        report = f"a Gauss rule of {len(rule.weights):,} values of the uncertain params"
        return rule, Estimate(GAUSS_RULE, True, report, cause=_UNPROVED)

    return in_one_step(Cost(0), Guarantee.EXACT, lambda _: map(described, chain([first], rules)))


def _by_draws(surveyed: _Surveyed, budget: Budget) -> Prepared[_Mixtures]:
    def drawn() -> _Mixtures:
        draws = random_draws(surveyed.posterior, min(limits.SURVEY_DRAWS, surveyed.predictive.most_shared))
        report = f"{len(draws.weights):,} draws of the uncertain params"
        yield draws, Estimate(DRAWS, surveyed.posterior.converged, report, cause=_UNPROVED)

    return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda _: drawn())


SOLVERS: tuple[Solver[_Surveyed, _Mixtures], ...] = (Solver(GAUSS_RULE, _by_rules), Solver(DRAWS, _by_draws))


def is_outgrown(visited: Lowering, mixture: Estimate, budget: Budget) -> bool:
    """Whether the visits, which this model observes, leave their weight on too few of its draws."""
    chances = attempt(lambda: chances_of_draws(visited, budget.aside()))
    return not isinstance(chances, Refusal) and effective_count(chances) < _FEWEST_LEFT[mixture.method]
