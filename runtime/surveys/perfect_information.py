"""The expected utility of deciding after seeing every site, at no cost, and the choice of how to find it.

What it adds to deciding at once is the expected value of perfect information about the sites (Howard, 1966,
"Information value theory").
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, cast

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, spreads
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import attempt, is_forced
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.surveys.budgets import nested, stop_if_interrupted
from pdecm.runtime.surveys.control_variates import with_control_variates
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.exact import REPEATED
from pdecm.runtime.surveys.exchangeable.valuers import Valuer, chunks
from pdecm.runtime.surveys.layers import MOST_SITES
from pdecm.runtime.surveys.refusals import QUICK, unsuited
from pdecm.runtime.surveys.survey import Survey
from pdecm.runtime.surveys.valuing import mixture_valuer, solving_valuer

if TYPE_CHECKING:
    from pdecm.runtime.surveys.exchangeable.planned import Planned

_SHARE = QUICK / 4  # of the limits on exact work
_TIME_SHARE = 0.25  # of --time-limit
_PROPAGATING_SECONDS = 1.0
_COLUMN_WORK = 20  # to draw one count of one world
_REGRESSION_GAIN = 20  # products of two control variates in the time of one cell
_NEGLIGIBLE = 1e-15  # chance of all the outcomes that are left out
_FEWEST = 32  # worlds
_MOST = 20_000
_MOST_PROPAGATED = 2_000
_MOST_SEARCHED = 150  # worlds whose plans are searched for one by one
_MOST_SEARCHED_COUNTS = 3_000  # likewise, where they are summed
_MOST_CLASSES = 30  # whose counts are listed
_OFTEN = 20  # worlds for each control variate, below which its weight would be a guess
_TOO_MANY = "the outcomes are too many to sum"


class Ceiling(Struct, frozen=True):
    value: float
    stderr: float = 0.0
    worlds: int | None = None  # None where it is exact


def ceiling(survey: Survey, budget: Budget) -> Ceiling | None:
    """None if the outcomes can neither be summed nor be drawn and valued quickly."""
    if survey.learns:
        return None
    budget = nested(budget)
    budget.report("Valuing perfect information")
    if any(is_forced(method, budget) for method in METHODS):
        return first_answer(SOLVERS, survey, budget).answer
    solved = attempt(lambda: first_answer(SOLVERS, survey, budget))
    stop_if_interrupted(budget)
    return None if isinstance(solved, Refusal) else solved.answer


def _summed_mixture(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    return _summed_counts(mixture_valuer(survey), mass_share=1 / 8)


def _summed_solved(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    return _summed_counts(solving_valuer(survey), mass_share=1 / 2)


def _summed_counts(valuer: Valuer | Refusal, mass_share: float) -> Prepared[Ceiling] | Refusal:
    """`mass_share` is the part of the valuer's work that the probability of a state takes."""
    if isinstance(valuer, Refusal):
        return valuer
    census = valuer.census
    kinds = np.bincount(census.classes[census.is_complete])
    sampled = np.flatnonzero(kinds > 1)
    if len(sampled) > _MOST_CLASSES:
        return Refusal.unsuited(_TOO_MANY)
    states = math.prod(math.comb(int(census.members[c] + kinds[c] - 1), int(kinds[c] - 1)) for c in sampled)
    each = 4 * len(census.classes) + mass_share * valuer.work
    if states > _SHARE * limits.SURVEY_WORK / each:
        return Refusal.unsuited(_TOO_MANY)
    return in_one_step(Cost(states * each), Guarantee.EXACT, lambda budget: _sum(valuer, kinds))


def _summed_outcomes(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    from pdecm.runtime.surveys.value_of_information.linear_utility import ground_utility
    from pdecm.runtime.surveys.value_of_information.outcome_tables import OutcomeTables, outcomes_cost

    valuer = mixture_valuer(survey)
    has_twins = not isinstance(valuer, Refusal) and valuer.census.has_twins
    if has_twins or survey.rules.count > MOST_SITES:
        return Refusal.unsuited(_TOO_MANY)
    if isinstance(utility := survey.shared(ground_utility), Refusal):
        return utility
    if (cost := outcomes_cost(survey, utility, _SHARE)) is None:
        return Refusal.unsuited(_TOO_MANY)
    return in_one_step(
        cost, Guarantee.EXACT, lambda budget: Ceiling(OutcomeTables.of(survey, utility, _SHARE).ceiling())
    )


def _drawn_mixture(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    if isinstance(valuer := mixture_valuer(survey), Refusal):
        return valuer
    planned = cast("Planned", valuer)
    most = _MOST if planned.is_exact else _MOST_SEARCHED
    columns = len(planned.census.classes)
    each = planned.work + _COLUMN_WORK * columns + columns * min(columns, most / _OFTEN) / _REGRESSION_GAIN
    fitting = min(_SHARE * limits.SURVEY_WORK / planned.work, _seconds(budget) * WORK_PER_SECOND / each)
    count = int(np.clip(fitting, _FEWEST, most))
    cost = Cost(count * each)
    return in_one_step(cost, Guarantee.HEURISTIC, lambda budget: _draw_counts(planned, count, _rng(budget)))


def _drawn_propagated(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    criterion = criterion_of(survey.task)
    if refusal := survey.shared(criterion.check_propagates):
        return refusal
    seconds = min(_PROPAGATING_SECONDS, _seconds(budget))

    def draw(budget: Budget) -> Ceiling:
        from pdecm.runtime.surveys.worlds import LazyWorlds

        unseen = survey.once(criterion.propagated)
        sites = np.arange(survey.rules.count)
        each = unseen.seconds(with_gains=False) * (1 + len(sites) / 4)
        count = int(np.clip(seconds / each, _FEWEST, _MOST_PROPAGATED))
        earned = []
        for world in LazyWorlds(unseen.field, budget).draw(_rng(budget), count):
            belief = unseen.take(np.zeros(1, np.int64))
            belief.observe_all(sites, world[unseen.field.sites])
            earned.append(belief.score(world[None], np.zeros(1, np.int64)).earned[0])
        return _mean(np.array(earned))

    return in_one_step(Cost(seconds * WORK_PER_SECOND), Guarantee.HEURISTIC, draw)


def _drawn_solved(survey: Survey, budget: Budget) -> Prepared[Ceiling] | Refusal:
    from pdecm.runtime.exact.backward_sampling import Drawer

    if isinstance(solved := solving_valuer(survey), Refusal):
        return solved
    field = survey.ground.field.pruned()
    drawer = Drawer(field.graph, REPEATED * limits.EXACT_WORK)

    def draw(budget: Budget) -> Ceiling:
        drawer.eliminate()
        return _mean(solved.settled(solved.census.counts(drawer(_rng(budget), _FEWEST)[:, field.sites])))

    return in_one_step(Cost(drawer.cost.work + _FEWEST * solved.work, drawer.cost.memory), Guarantee.HEURISTIC, draw)


def _seconds(budget: Budget) -> float:
    """Of counted work, that --time-limit leaves for drawing worlds."""
    limit = budget.options.time_limit
    return math.inf if limit is None else _TIME_SHARE * limit


def _rng(budget: Budget) -> np.random.Generator:
    return np.random.default_rng(budget.options.seed % 2**128)


def _sum(valuer: Valuer, kinds: Ints) -> Ceiling:
    """Over every count of the outcomes. `kinds` has the number of joint outcomes of each class's individuals."""
    census = valuer.census
    complete = census.is_complete
    counts = (census.members[census.classes] * complete)[None]
    orders = np.zeros(1)
    for class_ in np.flatnonzero(kinds > 1):
        cells = spreads(int(census.members[class_]), int(kinds[class_]))
        factorials = np.append(0, np.cumsum(np.log(np.arange(1, census.members[class_] + 1, dtype=np.longdouble))))
        orders = np.add.outer(orders, (factorials[-1] - factorials[cells].sum(axis=1)).astype(np.float64)).ravel()
        counts = np.repeat(counts, len(cells), axis=0)
        counts[:, complete & (census.classes == class_)] = np.tile(cells, (len(counts) // len(cells), 1))
    chances = np.exp(orders + np.concatenate([valuer.masses(part) for part in chunks(valuer, counts)]))
    likely = chances > _NEGLIGIBLE / len(chances)
    if likely.sum() > (_SHARE * limits.SURVEY_WORK / valuer.work if valuer.is_exact else _MOST_SEARCHED_COUNTS):
        raise unsuited(_TOO_MANY)
    return Ceiling(float(chances[likely] @ _settled(valuer, counts[likely]) / chances[likely].sum()))


def _draw_counts(planned: Planned, count: int, rng: np.random.Generator) -> Ceiling:
    """The means of the counts, and of the causes' posterior, are known, so they serve as control variates."""
    mixture = planned.mixture
    prior = np.exp(mixture.log_prior)
    census = mixture.census
    values = []
    controls = []
    expected = census.members[census.classes] * (np.exp(mixture.log_likelihood) @ prior)
    columns = np.flatnonzero(census.is_complete & (expected * count >= _OFTEN))
    columns = columns[: len(columns) * (len(columns) * _OFTEN <= count)]
    for part in chunks(planned, np.arange(count)):
        counts = mixture.draw(rng, len(part))
        values.append(planned.settled(counts))
        causes = (mixture.posterior(counts)[1] - prior)[:, prior * count >= _OFTEN]
        controls.append(np.hstack([causes, counts[:, columns] / expected[columns] - 1]))
    return _mean(with_control_variates(np.concatenate(values), np.concatenate(controls)))


def _settled(valuer: Valuer, counts: Ints) -> Floats:
    return np.concatenate([valuer.settled(part) for part in chunks(valuer, counts)])


def _mean(values: Floats) -> Ceiling:
    if not np.isfinite(values).all():
        return Ceiling(-math.inf, 0.0, len(values))
    return Ceiling(float(values.mean()), float(values.std(ddof=1) / math.sqrt(len(values))), len(values))


SOLVERS = (
    Solver("summed counts", _summed_mixture),
    Solver("summed outcomes", _summed_outcomes),
    Solver("drawn counts", _drawn_mixture),
    Solver("drawn propagated worlds", _drawn_propagated),
    Solver("summed solved counts", _summed_solved),
    Solver("drawn solved worlds", _drawn_solved),
)
METHODS = tuple(solver.name for solver in SOLVERS)
