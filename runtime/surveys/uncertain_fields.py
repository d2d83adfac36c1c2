"""A survey that learns its params from its visits: its belief, its worlds and its map.

Its model still has the priors, and stands at their typical values. So nothing may be read off that model's tables.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import structs

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.common.sample_statistics import deviations
from pdecm.compiler.interface import with_draws
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.approximate.world_sources import DrawRequest, world_source
from pdecm.runtime.learning.fields.learning import FieldLearning, Learned
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.beliefs.learning import LearningBelief
from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
from pdecm.runtime.surveys.budgets import nested
from pdecm.runtime.surveys.conclusions import Chance, Conclusion, chain_work
from pdecm.runtime.surveys.survey import Survey

Believer = Callable[[Survey], PropagatedBelief]
_DRAWING_WORK = 1e6  # the cells of elimination, or the edges that chains visit, for one world


class UncertainField:
    def __init__(self, survey: Survey, budget: Budget) -> None:
        self._survey = ground = survey.ground
        self._budget = budget = nested(budget)
        effort = chain_work(budget.options) / limits.MAP_WORK
        with budget.in_force():
            self._learning = FieldLearning(ground.lowering, ground.field.sites, ground.field.targets, budget, effort)

    def after(self, sites: Ints, outcomes: Ints) -> Learned:
        return self._learning.after(sites, outcomes)

    def belief(self, believe: Believer) -> LearningBelief:
        return LearningBelief(self._learning, partial(self._believed, believe), self._survey.rules.batch)

    def worlds(self, believe: Believer) -> "_Worlds":
        return _Worlds(self, partial(self._believed, believe), self._budget)

    def each_likeliest(self, sites: Ints, outcomes: Ints) -> Conclusion:
        """Of the targets that are still unknown after these visits."""
        learned = self.after(sites, outcomes)
        chances, errors = learned.chances()
        values = chances.argmax(axis=1)
        stderr = deviations(learned.right(values)[:, None], learned.weights)[0] / learned.effective**0.5
        return self._conclusion(learned, values, chances, errors, None, stderr)

    def likeliest_together(self, sites: Ints, outcomes: Ints, believe: Believer) -> Conclusion:
        """The map that decimation finds at the params' centre, with its chance over all the draws."""
        learned = self.after(sites, outcomes)
        belief = self._believed(believe, learned.centre)
        belief.observe_all(sites, outcomes)
        values = belief.decimated()[0][0]
        with np.errstate(divide="ignore"):
            logs = np.log(learned.weights) + learned.log_chances(values)
        log = float(np.logaddexp.reduce(logs))
        stderr = np.linalg.norm(np.exp(logs - log) - learned.weights)
        return self._conclusion(learned, values, *learned.chances(), log, float(stderr))

    def _conclusion(
        self, learned: Learned, values: Ints, chances: Floats, errors: Floats, log: float | None, stderr: float
    ) -> Conclusion:
        field = self._survey.field
        own = np.flatnonzero(~np.isin(field.targets, field.sites[learned.sites]))
        chance = Chance(errors[own, values[own]], float(stderr), 0, learned.converged)
        return Conclusion(values[own], chances[own], log, chance, learned=learned)

    def _at(self, values: dict[str, Floats]) -> Survey:
        """With plain params."""
        survey = self._survey
        model = structs.replace(survey.lowering.model, tasks=(survey.task,), priors=())
        lowering = survey.lowering.with_model(with_draws(model, values, np.ones(1)))
        [task] = lowering.model.tasks
        assert isinstance(task, Sampling)
        return Survey(lowering, task, survey.layout, lowering)

    def _believed(self, believe: Believer, values: dict[str, Floats]) -> PropagatedBelief:
        return believe(self._at(values))


class _Worlds:
    """Each has params of its own. Its nodes are numbered as those of the belief that `at` gives."""

    def __init__(
        self, field: UncertainField, at: Callable[[dict[str, Floats]], PropagatedBelief], budget: Budget
    ) -> None:
        self._field = field
        self._at = at
        self._budget = budget
        self.mixed = True

    def prepare(self) -> None:
        pass

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        draws = self._field.after(NO_INTS, NO_INTS).draws
        worlds = []
        for pick in rng.choice(len(draws.weights), count, p=draws.weights):
            field = self._at({name: values[pick, None] for name, values in draws.values.items()}).field
            request = DrawRequest(field.graph, np.append(field.sites, field.targets), rng, _DRAWING_WORK, _DRAWING_WORK)
            worlds.append(world_source(request, self._budget).answer.draw(rng, 1))
        return np.concatenate(worlds)
