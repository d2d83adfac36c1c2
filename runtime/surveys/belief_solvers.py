"""The choice of the belief on which policies are trained and played, with the worlds that go with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from pdecm.common import limits
from pdecm.runtime.learning.fields.method_names import LEARNING_BELIEF
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import Choice
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.surveys.budgets import nested
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.field import Field, ground_size
from pdecm.runtime.surveys.refusals import QUICK, too_coupled, with_known_params, with_params_to_learn
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.valuing import mixture_valuer, prepare_layers, solving_valuer

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs import Belief
    from pdecm.runtime.surveys.exchangeable.planned import Planned
    from pdecm.runtime.surveys.setting import Setting

TABLED = "tabled belief"
PROPAGATED = "belief propagation"
SOLVED = "solved belief"
_PROPAGATION_WORK = 3_000  # for each node, to settle the messages and probe every site once
_PROPAGATION_BYTES = 3_000  # for each node
_LEARNING_WORK = 15_000  # likewise, under all the draws of the params
_LEARNING_BYTES = 12_000


def choose_belief(survey: Survey, budget: Budget) -> Choice[Survey, Setting]:
    return Choice(SOLVERS, survey, nested(budget))


def _on_field(survey: Survey, belief: Belief, field: Field, budget: Budget) -> Setting:
    from pdecm.runtime.surveys.setting import Setting
    from pdecm.runtime.surveys.worlds import LazyWorlds

    return Setting(survey.rules, belief, LazyWorlds(field, budget), field.sites, field.width, budget.memory)


def _learning(survey: Survey, budget: Budget) -> Prepared[Setting]:
    def start(budget: Budget) -> Setting:
        from pdecm.runtime.surveys.setting import Setting

        criterion = criterion_of(survey.task)
        field = criterion.uncertain_field(survey, budget)
        worlds = field.worlds(criterion.propagated_field)
        return Setting(
            survey.rules,
            field.belief(criterion.propagated),
            worlds,
            survey.ground.field.sites,
            survey.field.width,
            budget.memory,
        )

    nodes = ground_size(survey.field.graph)
    return in_one_step(Cost(_LEARNING_WORK * nodes, _LEARNING_BYTES * nodes), Guarantee.HEURISTIC, start)


def _planned(survey: Survey) -> Planned | Refusal:
    if isinstance(valuer := mixture_valuer(survey), Refusal):
        return valuer
    from pdecm.runtime.surveys.exchangeable.planned import Planned

    if not isinstance(valuer, Planned):
        return Refusal.unsuited("the utility is not a sum over the individuals")
    return valuer if survey.rules.count else Refusal.unsuited("no site is left to visit")


def _tabled(survey: Survey, budget: Budget) -> Prepared[Setting] | Refusal:
    is_asked = is_forced(TABLED, budget)
    if not (is_asked or survey.field.graph.is_ground or isinstance(_planned(survey), Refusal)):
        return Refusal.unsuited("its worlds need the ground model, and those of a mixture do not")
    layers = attempt(lambda: prepare_layers(survey, 1.0 if is_asked else QUICK, budget))
    if isinstance(layers, Refusal):  # that a survey is not small is no fault to report
        return Refusal.unsuited(layers.cause.message)

    def start(budget: Budget) -> Setting:
        from pdecm.runtime.surveys.beliefs.tabled import TabledBelief

        field = survey.ground.field
        return _on_field(survey, TabledBelief.start(layers.tabulate(budget), survey.rules.count), field, budget)

    return in_one_step(layers.cost, Guarantee.EXACT, start)


def _mixture(survey: Survey, budget: Budget) -> Prepared[Setting] | Refusal:
    if isinstance(planned := _planned(survey), Refusal):
        return planned

    def start(budget: Budget) -> Setting:
        from pdecm.runtime.surveys.exchangeable.mixture_belief import MixtureBelief, MixtureWorlds
        from pdecm.runtime.surveys.setting import Setting

        rules = survey.rules
        belief = MixtureBelief(planned, rules.depth)
        worlds = MixtureWorlds(planned.mixture)
        return Setting(rules, belief, worlds, np.arange(rules.count), planned.census.width, budget.memory)

    return in_one_step(Cost(planned.work + survey.rules.count), Guarantee.EXACT, start)


def _propagated(survey: Survey, budget: Budget) -> Prepared[Setting] | Refusal:
    criterion = criterion_of(survey.task)
    if refusal := survey.shared(criterion.check_propagates):
        return refusal

    def start(budget: Budget) -> Setting:
        budget.report("Propagating beliefs")
        belief = survey.once(criterion.propagated)
        return _on_field(survey, belief, belief.field, budget)

    nodes = ground_size(survey.field.graph)
    return in_one_step(Cost(_PROPAGATION_WORK * nodes, _PROPAGATION_BYTES * nodes), Guarantee.HEURISTIC, start)


def _solved(survey: Survey, budget: Budget) -> Prepared[Setting] | Refusal:
    criterion = criterion_of(survey.task)
    if criterion.needs_joint_tables and not is_forced(SOLVED, budget):
        return Refusal.unsuited("it would take a whole inference for each state that a policy weighs")
    if isinstance(valuer := solving_valuer(survey), Refusal):
        return valuer
    from pdecm.runtime.surveys.exchangeable.counted_belief import CountedBelief

    belief = CountedBelief(valuer, criterion.is_probability)
    if belief.seconds(with_gains=True) > limits.SURVEY_SECONDS:
        raise too_coupled(survey.task.span)
    return in_one_step(
        Cost(valuer.work), Guarantee.EXACT, lambda budget: _on_field(survey, belief, survey.ground.field, budget)
    )


SOLVERS: tuple[Solver[Survey, Setting], ...] = (
    Solver(TABLED, with_known_params(_tabled)),
    Solver("mixture belief", with_known_params(_mixture)),
    Solver(PROPAGATED, with_known_params(_propagated)),
    Solver(SOLVED, with_known_params(_solved)),
    Solver(LEARNING_BELIEF, with_params_to_learn(_learning)),
)
METHODS = tuple(solver.name for solver in SOLVERS)
