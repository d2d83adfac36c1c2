"""A survey that learns its params from its visits: its belief, its worlds and its map.

Its model still has the priors, and stands at their typical values. So nothing may be read off that model's tables.
"""

from collections.abc import Callable
from functools import cache, cached_property, partial

import numpy as np
from msgspec import structs

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.common.sample_statistics import deviations
from pdecm.compiler.interface import with_draws
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.approximate.world_sources import DrawRequest, world_source
from pdecm.runtime.decisions.solvers import Decision
from pdecm.runtime.learning.fields.learning import FieldLearning, Learned
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.learning.predictive.field_chances import after_visits
from pdecm.runtime.learning.predictive.independent_field import IndependentField
from pdecm.runtime.learning.predictive.plans import best_plan_on_average, best_plan_on_chances
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.beliefs import Score
from pdecm.runtime.surveys.beliefs.learning import LearningBelief
from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
from pdecm.runtime.surveys.budgets import for_last_plan, nested, stop_if_interrupted
from pdecm.runtime.surveys.conclusions import Chance, Conclusion
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.revisiting import pin_of
from pdecm.runtime.surveys.survey import Survey

Believer = Callable[[Survey], PropagatedBelief]
_DRAWING_WORK = 1e6  # the cells of elimination, or the edges that chains visit, for one world


class UncertainField:
    def __init__(self, survey: Survey, budget: Budget) -> None:
        self._survey = ground = survey.ground
        self._budget = budget = nested(budget)
        with budget.in_force():
            targets = self.for_plans.targets if survey.task.criterion == "meu" else ground.field.targets
            self._learning = FieldLearning(ground.lowering, ground.field.sites, targets, budget)

    @cached_property
    def for_plans(self) -> IndependentField:
        survey = self._survey
        return IndependentField(survey.lowering, survey.lowering.model, survey.task)

    @cached_property
    def before(self) -> Draws:
        """Of the params, before any visit."""
        return self.after(NO_INTS, NO_INTS).draws

    def after(self, sites: Ints, outcomes: Ints) -> Learned:
        return self._learning.after(sites, outcomes)

    def belief(self, believe: Believer) -> LearningBelief:
        at = partial(self._believed, believe)
        return LearningBelief(self._learning, at, self._survey.rules.batch, partial(self._score, believe))

    def values_of(self, draw: int) -> dict[str, Floats]:
        return {name: values[draw, None] for name, values in self.before.values.items()}

    def worlds(self, field_of: Callable[[Survey], Field]) -> "_Worlds":
        return _Worlds(self, partial(self._field_at, field_of), self._budget)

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

    def best_plan(self, sites: Ints, outcomes: Ints, budget: Budget) -> Conclusion:
        learned = self.after(sites, outcomes)
        decision = best_plan_on_chances(after_visits(self.for_plans, learned), for_last_plan(budget))
        stop_if_interrupted(budget)
        return Conclusion(NO_INTS, np.zeros((0, 1)), None, decision=decision, learned=learned)

    def earned(self, world: Ints, draws: Batched, decision: Decision) -> float:
        """What a plan is expected to earn over these draws, given the nodes' values, or -1 for those left open."""
        lowering = self._survey.lowering
        nodes = self.for_plans.targets
        certain = np.eye(lowering.variables.nodes.sizes[nodes].max(initial=1))[world[nodes]]
        shown = np.flatnonzero(world >= 0)
        among = lowering.variables.among(shown)
        seen = [pin_of(each, at, world[shown[own]]) for each, own, at in among if each is not lowering.model.draw]
        chances = np.broadcast_to(certain, (len(draws.weights), *certain.shape))
        predictive, draws = self.for_plans.over(draws, chances, seen)
        true = predictive.over(draws, self._budget)
        plan = decision.plan.assignment
        free = structs.replace(true.model, requires=(), restricts=())
        fixed = best_plan(true.with_model(free, plan.variables.grounder.groups, (plan,)), self._budget.aside())
        stop_if_interrupted(self._budget)
        return fixed.expected_utility

    @cached_property
    def _at_once(self) -> Decision:
        """As `solve meu` has it, whose draws of the priors are stratified."""
        lowering = self._survey.lowering
        budget = for_last_plan(self._budget)
        return best_plan_on_average(lowering, cache(lambda: posterior_of(lowering, budget)), budget, with_error=False)

    def _score(self, believe: Believer, belief: PropagatedBelief, world: Ints) -> Score:
        """A plan earns by the world's own params. Its control variate is the luck of the plan that needs no visit."""
        nodes = world[None, :-1]
        if belief.choices is None:
            return belief.score(nodes, np.zeros(1, np.int64))
        values = self.values_of(world[-1])
        true = self._believed(believe, values).choices
        assert true
        opinion, plan = belief.choices.plans(belief.choices.option_gains(belief.target_marginals()))
        read = np.full(len(world), -1)
        read[belief.field.targets] = world[belief.field.targets]
        luck = self.earned(read, Batched(values, np.ones(1), False), self._at_once) - self._at_once.expected_utility
        return Score(true.earned(plan, nodes) - luck, np.zeros((1, 0)), opinion)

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

    def _field_at(self, field_of: Callable[[Survey], Field], values: dict[str, Floats]) -> Field:
        return field_of(self._at(values))

    def _believed(self, believe: Believer, values: dict[str, Floats]) -> PropagatedBelief:
        return believe(self._at(values))


class _Worlds:
    """Each has params of its own. Its nodes are numbered as those of the field that `at` gives.

    One more column, the last, says which draw those params are.
    """

    def __init__(self, field: UncertainField, at: Callable[[dict[str, Floats]], Field], budget: Budget) -> None:
        self._field = field
        self._at = at
        self._budget = budget
        self.mixed = True

    def prepare(self) -> None:
        pass

    def draw(self, rng: np.random.Generator, count: int) -> Ints:
        draws = self._field.before
        worlds = []
        for pick in rng.choice(len(draws.weights), count, p=draws.weights):
            field = self._at(self._field.values_of(pick))
            request = DrawRequest(field.graph, np.append(field.sites, field.targets), rng, _DRAWING_WORK, _DRAWING_WORK)
            worlds.append(np.append(world_source(request, self._budget).answer.draw(rng, 1), pick))
        return np.stack(worlds)
