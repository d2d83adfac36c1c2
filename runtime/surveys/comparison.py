"""Score policies on worlds that neither their training nor the choice among them has seen."""

import math

import numpy as np
from msgspec import structs

from pdecm.common import limits
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.surveys.belief_solvers import SOLVED, TABLED
from pdecm.runtime.surveys.budgets import counted
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.performance import Appraisal, Performance
from pdecm.runtime.surveys.policies.optimal import FollowTree
from pdecm.runtime.surveys.process import States, VisitPolicy
from pdecm.runtime.surveys.recipes import Recipe
from pdecm.runtime.surveys.refusals import too_coupled
from pdecm.runtime.surveys.rules import Trips
from pdecm.runtime.surveys.setting import Setting
from pdecm.runtime.surveys.simulation import simulate, sum_histories
from pdecm.runtime.surveys.solvers import DEFAULT, SIMULATION
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.training import Trainer

_FEWEST = 32  # episodes, unless their number is given
_FEWEST_OF_DEFAULT = 8  # scored alone, which is meant to be quick
_MOST = 100_000
_PATIENCE = 10  # times the time limit, that the fewest episodes may take where each state is solved
_AGREES = 2.0  # standard errors of the check, within which the opinion stands as the sharper figure
_EFFORT = 0.3  # for each of the maps that check a belief's opinion
_UNMIXED = "The worlds come from Markov chains that did not mix, so these values may be off by more than their errors."


def compare(trainer: Trainer, names: tuple[str, ...], optimal: Appraisal | None) -> list[Appraisal]:
    """`optimal` is that of the exact policy, if it is among those named."""
    survey = trainer.survey
    setting = trainer.setting
    budget = trainer.budget
    options = budget.options
    least_seconds = (options.episodes or _FEWEST) * setting.episode_seconds()
    if setting.method == SOLVED and least_seconds > _PATIENCE * max(trainer.seconds, limits.SURVEY_SECONDS):
        raise too_coupled(survey.task.span)
    recipes = {name: trainer.kept(name, is_scored=True)[0] for name in names if name != "exact"}
    recipes |= {name: _begun(trainer, recipes[name]) for name in (DEFAULT, "best") if name in recipes}
    policies = {name: trainer.policy(recipe) for name, recipe in recipes.items()}
    estimates: dict[str, Performance] = {}
    if setting.is_summable and options.episodes is None:
        estimates = {name: sum_histories(setting, policy) for name, policy in policies.items() if not policy.is_random}
    if drawn := [name for name in policies if name not in estimates]:
        fitting = trainer.episodes([recipes[name] for name in drawn], 0.5 * trainer.seconds)
        episodes = options.episodes or min(max(fitting, _FEWEST if names != (DEFAULT,) else _FEWEST_OF_DEFAULT), _MOST)
        seed = stream(options.seed, Purpose.SCORING)
        estimates |= zip(drawn, simulate(setting, [policies[n] for n in drawn], episodes, seed, budget), strict=True)
    mixed = not drawn or setting.worlds.mixed
    for name in drawn:
        if estimates[name].witnesses:
            estimates[name], converged = _borne_out(survey, estimates[name], budget)
            mixed &= converged
    warnings = () if mixed else (_UNMIXED,)

    def appraisal(name: str) -> Appraisal:
        if name == "exact":
            assert optimal and optimal.optimum
            if not (setting.is_summable or setting.method == TABLED):
                return optimal
            policy = FollowTree(optimal.optimum.tree(survey.rules.rounds + 1))
            return structs.replace(optimal, estimate=sum_histories(setting, policy))
        trips = first_trips(setting, policies[name], options)
        estimate = estimates[name]
        return Appraisal(
            name, SIMULATION, trainer.describe(recipes[name]), estimate.value, trips, estimate, warnings=warnings
        )

    return list(map(appraisal, names))


def _begun(trainer: Trainer, recipe: Recipe) -> Recipe:
    """A policy that visits nothing on belief propagation's word gives way to sites that the chains find worthwhile."""
    setting = trainer.setting
    if not (setting.rules.depth and trainer.may_stop_too_soon(DEFAULT)):
        return recipe
    if any(first_trips(setting, trainer.policy(recipe), trainer.budget.options)):
        return recipe
    from pdecm.runtime.surveys.stopping import worth_visiting

    route = worth_visiting(States.start(setting.rules, setting.belief), trainer.criterion, trainer.budget)
    return Recipe("fixed", design=tuple(dict.fromkeys(route.tolist()))) if len(route) else recipe


def _borne_out(survey: Survey, estimate: Performance, budget: Budget) -> tuple[Performance, bool]:
    """Correct a belief's opinion of its whole maps by the true chances of some, and say if their chains mixed.

    Those were picked in proportion to the opinion, so the mean of truth over opinion is the factor that it is off by.
    """
    assert estimate.log_utility is not None
    ratios = np.zeros(len(estimate.witnesses))
    noise = 0.0
    mixed = True
    for place, (seen, log_opinion) in enumerate(estimate.witnesses):
        sites = np.flatnonzero(seen >= 0)
        own = counted(budget)
        own.options = structs.replace(budget.options, seed=budget.options.seed + place, time_limit=None)
        conclusion = criterion_of(survey.task).conclude(survey, sites, seen[sites], own, _EFFORT)
        assert conclusion.log_probability is not None
        ratios[place] = conclusion.log_probability - log_opinion
        noise += conclusion.chance.stderr**2 / len(ratios) if conclusion.chance else 0
        mixed &= conclusion.converged
    log_factor = float(np.logaddexp.reduce(ratios)) - math.log(len(ratios))
    spread = float(np.exp(ratios - log_factor).std(ddof=1)) / math.sqrt(len(ratios))
    if noise:  # which would raise a mean of exponentials, so the ratios are taken to be log-normal
        log_factor = float(ratios.mean() + max(ratios.var(ddof=1) - noise, 0) / 2)
        if abs(log_factor) <= _AGREES * math.sqrt(noise / len(ratios)):
            log_factor = 0.0
    log_utility = min(estimate.log_utility + log_factor, 0.0)
    utility = math.exp(log_utility)
    scale = 1.0 if survey.rules.alpha or not estimate.utility else utility / estimate.utility
    return structs.replace(
        estimate,
        value=utility - survey.rules.alpha * estimate.cost,
        stderr=math.hypot(scale * estimate.stderr, spread * utility),
        utility=utility,
        log_utility=log_utility,
        curve=(*estimate.curve[:-1], (estimate.cost, utility)),
    ), mixed


def first_trips(setting: Setting, policy: VisitPolicy, options: Options) -> Trips:
    if not setting.rules.depth:
        return ()
    rng = np.random.default_rng(stream(options.seed, Purpose.ACTING, 0))
    batch = policy.choose(States.start(setting.rules, setting.belief), rng)[0]
    return setting.rules.trips_in(batch)
