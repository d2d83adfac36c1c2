"""A survey's model, with the uncertain params as a hidden shared cause. So a visit is valued for what it teaches."""

from collections.abc import Iterator

import numpy as np

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.solvers import DRAWS, QUADRATURE, Knowledge, gauss_rules, random_draws
from pdecm.runtime.learning.predictive.task_model import chances_of_draws
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import Refusal

# Of a rule, along each dimension. One of n nodes is exact for 2n - 1 visits that each show a rate.
_FEWEST_NODES = 32
_MOST_NODES = 255
_FEWEST_LEFT = {DRAWS: 30, QUADRATURE: 2.5}  # effective ones, once the visits have weighed them
_UNPROVED = Diagnostic("it is averaged over the uncertain params")


def mixtures(
    lowering: Lowering, task: Sampling, posterior: Knowledge, budget: Budget
) -> Iterator[tuple[Lowering, Estimate | None]]:
    """The model to survey, and how it stands for the posterior. If that is by a Gauss rule, a finer one may follow."""
    predictive = predictive_for(lowering, task)
    if not predictive.names:
        yield predictive.plain(), None
        return
    known = posterior()
    budget.warn(known.warnings)
    is_ruled = False
    if predictive.is_smooth and not is_forced(DRAWS, budget):
        for rule in gauss_rules(
            predictive, known, max(_FEWEST_NODES, min(task.steps * task.batch // 2 + 1, _MOST_NODES))
        ):
            is_ruled = True
            report = f"a Gauss rule of {len(rule.weights):,} values of the uncertain params"
            yield predictive.over(rule, budget), Estimate(QUADRATURE, True, report, cause=_UNPROVED)
    if not is_ruled:
        if budget.options.exact:
            raise LimitError.at(task.span, "--exact refuses estimates, and the uncertain params would be drawn")
        draws = random_draws(known, min(limits.SURVEY_DRAWS, predictive.most_shared))
        report = f"{len(draws.weights):,} draws of the uncertain params"
        yield predictive.over(draws, budget), Estimate(DRAWS, known.converged, report, cause=_UNPROVED)


def is_outgrown(visited: Lowering, mixture: Estimate, budget: Budget) -> bool:
    """Whether the visits, which this model observes, leave their weight on too few of its draws."""
    chances = attempt(lambda: chances_of_draws(visited, budget.aside()))
    return not isinstance(chances, Refusal) and bool(1 / np.sum(chances**2) < _FEWEST_LEFT[mixture.method])
