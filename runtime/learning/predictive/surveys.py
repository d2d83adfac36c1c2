"""A survey's model, with the uncertain params as a hidden shared cause. So a visit is valued for what it teaches."""

from collections.abc import Iterator

from pdecm.common import limits
from pdecm.common.sample_statistics import effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.exact.answers import Estimate
from pdecm.runtime.learning.fields.method_names import LEARNING_BELIEF
from pdecm.runtime.learning.fields.suitability import is_large, obstacle_to_learning
from pdecm.runtime.learning.posteriors.posterior import DRAWS, GAUSS_RULE, LazyPosterior
from pdecm.runtime.learning.predictive.independent_field import IndependentField
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.shared_cause import check_within_reach, is_within_reach
from pdecm.runtime.learning.predictive.solvers import finer_rules
from pdecm.runtime.learning.predictive.stand_ins import Wanted, stand_ins
from pdecm.runtime.learning.predictive.task_model import Predictive, chances_of_draws
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.solver import Refusal

# Of a rule, along each dimension. One of n nodes is exact for 2n - 1 visits that each show a rate.
_FEWEST_NODES = 32
_MOST_NODES = 255
_FEWEST_LEFT = {DRAWS: 30, GAUSS_RULE: 2.5}  # effective ones, once the visits have weighed them


def mixtures(
    lowering: Lowering, task: Sampling, posterior: LazyPosterior, budget: Budget
) -> Iterator[tuple[Lowering, Estimate | None]]:
    """The model to survey, and how it stands for the posterior. If that is by a Gauss rule, a finer one may follow."""
    predictive = predictive_for(lowering, task)
    if not predictive.names:
        yield predictive.plain(), None
        return
    if learns_apart(predictive, lowering, task, budget):
        yield lowering, None  # which keeps its priors
        return
    fewest = max(_FEWEST_NODES, min(task.most_visits // 2 + 1, _MOST_NODES))
    rules = finer_rules(predictive, posterior(), fewest) if predictive.is_smooth else iter(())
    wanted = Wanted(posterior(), rules, min(limits.SURVEY_DRAWS, predictive.most_shared), task.span)
    for each in stand_ins(wanted, budget):
        yield predictive.over(each.values, budget), each.estimate


def learns_apart(predictive: Predictive, lowering: Lowering, task: Sampling, budget: Budget) -> bool:
    """It refuses what a shared cause cannot serve either. A mixture keeps that for a plan, whatever its size."""
    field = IndependentField(lowering, lowering.model, task) if task.criterion == "meu" else None
    if obstacle := obstacle_to_learning(predictive.at_one_draw, budget) or (field and field.obstacle):
        is_hard = field and field.obstacle and field.has_neighbours  # a policy would propagate through the draws
        check_within_reach(predictive, obstacle, limits.TINY_Z_WORK if is_hard else None)
        return False
    if is_forced(LEARNING_BELIEF, budget):
        return True
    is_mixture = field and not field.has_neighbours and is_within_reach(predictive)
    return not is_mixture and is_large(predictive.at_one_draw)


def is_outgrown(visited: Lowering, mixture: Estimate, budget: Budget) -> bool:
    """Whether the visits, which this model observes, leave their weight on too few of its draws."""
    chances = attempt(lambda: chances_of_draws(visited, budget.aside()))
    return not isinstance(chances, Refusal) and effective_count(chances) < _FEWEST_LEFT[mixture.method]
