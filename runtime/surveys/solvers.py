"""The solvers of a sampling task, in order. `run`, `next` and `replay` all get their policy from this list.

The choices within them are lists too: how states are valued (valuing.py), the belief (belief_solvers.py), the map that
a survey ends with (criteria/reconstruction.py), and the worth of seeing every site (perfect_information.py).
Worlds are drawn as for any task (approximate/world_sources.py).
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from pdecm.common import limits
from pdecm.common.spelling import nearest
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.grammar.diagnostics import UsageError
from pdecm.runtime.approximate import world_sources
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import Solved, first_answer, forecast
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.planner.trace import Trace
from pdecm.runtime.surveys import belief_solvers, perfect_information, valuing
from pdecm.runtime.surveys.backward_induction import Optimum, VisitInduction
from pdecm.runtime.surveys.budgets import counted, nested
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.criteria.reconstruction import MAP_SOLVERS
from pdecm.runtime.surveys.history import History
from pdecm.runtime.surveys.refusals import QUICK, out_of_reach, too_large, with_known_params
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.visit_sequences import enumerate_sequences

if TYPE_CHECKING:
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer
    from pdecm.runtime.surveys.setting import Setting
    from pdecm.runtime.surveys.training import Trainer

DEFAULT = "default"
POLICIES = ("exact", DEFAULT, "best", "qlearning", "lsdp", "lookahead", "rollout", "random", "grid", "bpmax", "fixed")
ABRIDGED = "abridged backward induction over counts"
SIMULATION = "policy simulation"
_CROWD = 10_000  # exchangeable individuals, who may be too many to list as sites
_VALUE_BYTES = 8


def asked_policies(options: Options) -> tuple[str, ...]:
    """Empty if the choice is left open."""
    for name in options.policies:
        if name not in POLICIES:
            near = nearest(name, list(POLICIES))
            hint = f"did you mean {near}?" if near else f"the policies are {', '.join(POLICIES)}"
            raise UsageError.at(None, f"there is no policy named {name}", hint)
        if options.exact and name != "exact":
            raise UsageError.at(None, f"--exact refuses estimates, and the policy {name} is one")
    return tuple(dict.fromkeys(options.policies)) or (("exact",) if options.exact else ())


def survey_for(lowering: Lowering, task: Sampling, budget: Budget) -> Survey:
    """With every site listed."""
    return _checked(Survey(lowering, task), budget)


class Planning:
    """A task, and what its solvers keep from one question to the next. `seconds` are of counted work, to train."""

    def __init__(self, source: Survey | Lowering, task: Sampling, budget: Budget) -> None:
        self.source = source
        self.task = task
        self.budget = counted(budget)
        self.policies = asked_policies(budget.options)
        limit = budget.options.time_limit
        usual = limits.DEFAULT_POLICY_SECONDS if set(self.policies) <= {DEFAULT} else limits.SURVEY_SECONDS
        self.seconds = usual if limit is None else limit

    @property
    def may_be_exact(self) -> bool:
        return not self.policies or "exact" in self.policies

    @property
    def learns(self) -> bool:
        return self.source.learns if isinstance(self.source, Survey) else bool(self.source.model.priors)

    @cached_property
    def survey(self) -> Survey:
        return self.source if isinstance(self.source, Survey) else survey_for(self.source, self.task, self.budget)

    @cached_property
    def trainer(self) -> Trainer:
        from pdecm.runtime.surveys.training import Trainer

        solved = belief_solvers.choose_belief(self.survey, self.budget).answer(nested(self.budget))
        setting: Setting = structs.replace(solved.answer, method=solved.method)
        return Trainer(self.survey, setting, self.budget, self.seconds)

    def solve(self, rest: Survey | None = None, history: History | None = None) -> Solved[SurveyStrategy]:
        """An optimum is for the `rest` of a survey that has this `history`."""
        return first_answer(SOLVERS, SurveyQuestion(self, rest, history), self.budget)


class SurveyQuestion(Struct, frozen=True, eq=False):
    planning: Planning
    rest: Survey | None = None
    history: History | None = None

    @property
    def learns(self) -> bool:
        return self.planning.learns

    @property
    def is_under_way(self) -> bool:
        return bool(self.history and (len(self.history.route) or len(self.history.skipped)))

    @property
    def survey(self) -> Survey:
        return self.rest or self.planning.survey


class SurveyStrategy(Struct, frozen=True, eq=False):
    """With no optimum, the policies come from the planning's trainer. Sites are numbered as this survey has them."""

    survey: Survey
    optimum: Optimum | None = None


Exact = Callable[[SurveyQuestion, float, Budget], Prepared[SurveyStrategy] | Refusal]  # within a share of the limits


def forecast_survey(lowering: Lowering, task: Sampling, budget: Budget) -> Trace:
    planning = Planning(lowering, task, budget)
    return forecast(SOLVERS, SurveyQuestion(planning), planning.budget, is_search=False)


def _checked(survey: Survey, budget: Budget) -> Survey:
    with counted(budget).in_force():
        criterion_of(survey.task).check(survey)
    return survey


def _exact(name: str, prepare: Exact, within: tuple[str, ...] = ()) -> Solver[SurveyQuestion, SurveyStrategy]:
    """Unless it is asked for, an exact method gets only a quick share of the limits."""

    def prepare_if_due(question: SurveyQuestion, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
        if not question.planning.may_be_exact:
            return Refusal.unsuited("--policy asks for another policy")
        return prepare_within_share(question, budget)

    @with_known_params
    def prepare_within_share(question: SurveyQuestion, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
        if question.planning.policies or any(is_forced(method, budget) for method in (name, *within)):
            return prepare(question, 1.0, budget)
        prepared = attempt(lambda: prepare(question, QUICK, budget))
        if isinstance(prepared, Refusal) and prepared.is_past_limit:
            return Refusal.unsuited("it is too large to be quick")
        return prepared

    return Solver(name, prepare_if_due, nested=within)


def _over_counts(
    question: SurveyQuestion, survey: Survey, valuer: Valuer | Refusal, share: float, budget: Budget
) -> Prepared[SurveyStrategy] | Refusal:
    """Only where counting helps: some sites are exchangeable, or bounds spare the solving of most states."""
    if isinstance(valuer, Refusal):
        return valuer
    rules = survey.rules.pooled()
    if rules.travel:
        return Refusal.unsuited("travel tells the sites apart")
    if rules.has_field_rules:
        return Refusal.unsuited("it keeps to no quota, spacing or budget for a round")
    begun = question.history.begun if question.history else 0
    if valuer.is_exact and not valuer.census.has_twins:
        return Refusal.unsuited("no two sites are exchangeable")
    from pdecm.runtime.surveys.exchangeable.count_induction import CountInduction
    from pdecm.runtime.surveys.exchangeable.lattice import CELL_BYTES, lattice_cost, lay_lattice

    cells = share * limits.SURVEY_CELLS
    work = share * limits.SURVEY_WORK
    if (cost := lattice_cost(valuer, rules, cells, work)) is None:
        raise too_large(rules, survey.task.span)

    def induce(budget: Budget) -> SurveyStrategy:
        budget.report("Valuing the states")
        lattice = lay_lattice(valuer, rules, min(cells, budget.memory / CELL_BYTES), work)
        budget.report("Backward induction")
        is_log = criterion_of(survey.task).is_probability
        return SurveyStrategy(survey, CountInduction(valuer, rules, lattice, work, begun, is_log))

    return in_one_step(cost, Guarantee.EXACT, induce)


def _abridged(question: SurveyQuestion, share: float, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
    planning = question.planning
    if isinstance(lowering := planning.source, Survey) or len(planning.policies) > 1:
        return Refusal.unsuited("a survey that is played needs every site listed")
    if lowering.groups.sizes.max(initial=1) <= _CROWD:
        return Refusal.unsuited("the sites are few enough to list")
    from pdecm.runtime.surveys.exchangeable.abridged import abridged

    if isinstance(survey := abridged(lowering, planning.task), Refusal):
        return survey
    return _over_counts(question, survey, valuing.mixture_valuer(_checked(survey, budget)), share, budget)


def _mixture_counts(question: SurveyQuestion, share: float, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
    return _over_counts(question, question.survey, valuing.mixture_valuer(question.survey), share, budget)


def _histories(question: SurveyQuestion, share: float, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
    survey = question.survey
    rules = survey.rules.pooled()
    layers = valuing.prepare_layers(survey, share, budget)
    sequences = enumerate_sequences(rules, survey.field.width, share * limits.SURVEY_WORK)
    if sequences is None:
        raise too_large(rules, survey.task.span)
    if not sequences.meets_quotas:
        if question.is_under_way:
            return Refusal.unsuited("the quotas can no longer be met")
        raise out_of_reach(rules, is_proved=True)

    def induce(budget: Budget) -> SurveyStrategy:
        valued = layers.tabulate(budget)
        budget.report("Backward induction")
        return SurveyStrategy(survey, VisitInduction(rules, valued, sequences))

    cost = Cost(layers.cost.work + sequences.work, layers.cost.memory + _VALUE_BYTES * sequences.cells)
    return in_one_step(cost, Guarantee.EXACT, induce)


def _solved_counts(question: SurveyQuestion, share: float, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
    survey = question.survey
    if not survey.has_exchangeable:
        return Refusal.unsuited("no two sites are exchangeable")
    if not (isinstance(valuing.mixture_valuer(survey), Refusal) or is_forced(_SOLVED_COUNTS, budget)):
        return Refusal.unsuited("the model is a mixture, whose states need not be solved one by one")
    prepared = _over_counts(question, survey, valuing.solving_valuer(survey), share, budget)
    return prepared if isinstance(prepared, Refusal) else valuing.at_solving_pace(prepared)


def _simulation(question: SurveyQuestion, budget: Budget) -> Prepared[SurveyStrategy] | Refusal:
    planning = question.planning
    if "exact" in planning.policies:
        return Refusal.unsuited("the exact policy is asked for")
    if any(quota.least for quota in planning.survey.rules.quotas) and not question.is_under_way:
        from pdecm.runtime.surveys.orienteering.quotas import check_within_reach

        check_within_reach(planning.survey.rules)
    choice = belief_solvers.choose_belief(planning.survey, budget)
    if choice.candidate is None:
        raise choice.failure()
    belief = choice.candidate.prepared.cost
    memory = belief.memory
    is_scored = not isinstance(planning.source, Survey)  # `next` may never draw a world
    if is_scored and choice.candidate.method == belief_solvers.PROPAGATED:
        from pdecm.runtime.surveys.worlds import drawing_memory

        memory += drawing_memory(planning.survey, budget, budget.memory - memory)
    cost = Cost(belief.work + planning.seconds * WORK_PER_SECOND, memory)
    return in_one_step(cost, Guarantee.HEURISTIC, lambda budget: SurveyStrategy(planning.trainer.survey))


_SOLVED_COUNTS = "backward induction over solved counts"
SOLVERS = (
    _exact(ABRIDGED, _abridged),
    _exact("backward induction over counts", _mixture_counts),
    _exact("backward induction", _histories, valuing.METHODS),
    _exact(_SOLVED_COUNTS, _solved_counts),
    Solver(SIMULATION, _simulation, nested=belief_solvers.METHODS),
)
METHODS = (
    *(solver.name for solver in SOLVERS),
    *valuing.METHODS,
    *belief_solvers.METHODS,
    *(solver.name for solver in MAP_SOLVERS),
    *perfect_information.METHODS,
    *world_sources.METHODS,
)
