"""Each kind of task, as the average over the posterior needs it."""

import math
from typing import Literal, cast

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, find_rows
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query, Solve
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.answers import Answer, World, combined
from pdecm.runtime.learning.posteriors.posterior import DRAWS, LazyPosterior
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.solvers import Rebind, over_posterior
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.queries.measures import is_figure
from pdecm.runtime.queries.solvers import answer_queries, most_probable


def answer_query(lowering: Lowering, query: Query, posterior: LazyPosterior, budget: Budget) -> Answer:
    """`lowering` has the plan, if there are actions."""
    found = over_posterior(predictive_for(lowering, query), posterior, _Queried(), budget)
    answer = replace(found.answer[1], query=query)
    if found.estimate is None:
        return answer
    if found.estimate.method != DRAWS:
        return replace(answer, estimate=found.estimate)
    errors = _error_bounds(answer, found.effective) if found.errors is None else found.errors
    count = len(answer.rows)
    if is_figure(query):
        errors = np.hypot(errors, 0 if answer.errors is None else answer.errors)
        estimate = replace(found.with_error(0, answer.estimate), stderr=float(errors.max(initial=0)))
        return replace(answer, estimate=estimate, errors=errors)
    is_drawn = errors[:count] > 0
    worth = ((answer.distributions.deviation()[is_drawn] / errors[:count][is_drawn]) ** 2).min(initial=math.inf)
    draws = 1 / max(1 / max(float(worth), 1e-300) + 1 / (answer.draws or math.inf), 1e-300)
    estimate = found.with_error(float(errors[count:].max(initial=0)), answer.estimate)
    return replace(answer, estimate=estimate, exact_means=None, draws=draws)


def _error_bounds(answer: Answer, effective: float) -> Floats:
    """Of its `_figures`. What varies with the params is at most all that varies: the law of total variance."""
    if is_figure(answer.query):
        errors = np.zeros(len(answer.rows)) if answer.errors is None else answer.errors
        return np.asarray(errors * ((answer.draws or effective) / effective) ** 0.5)
    chances = answer.distributions.probabilities.clip(0, 1)
    return np.asarray(np.append(answer.distributions.deviation(), (chances * (1 - chances)) ** 0.5) / effective**0.5)


def likeliest_world(lowering: Lowering, solve: Solve, posterior: LazyPosterior, budget: Budget) -> tuple[Solve, World]:
    """The task that it gives names every PRV that was meant."""
    predictive = predictive_for(lowering, solve)
    solve = cast(Solve, predictive.task)
    found = over_posterior(predictive, posterior, _Maximised(solve), budget)
    estimates = [each for each in (found.first_figure(), found.answer.estimate) if each]
    world = replace(found.answer, log_weight=math.nan, weight_bound=math.inf)  # those are of another model
    if found.estimate:
        world = replace(world, is_proved=False, method=None, probability_bound=math.inf)
    return solve, replace(world, estimate=combined(estimates) if estimates else None)


class _Queried:
    """An answer is kept with its lowering, whose one task is the query."""

    def solve(self, lowering: Lowering, budget: Budget) -> tuple[Lowering, Answer]:
        [query] = lowering.model.tasks
        assert isinstance(query, Query)
        return lowering, answer_queries(lowering, [query], budget)[0]

    def standing(self, found: tuple[Lowering, Answer]) -> Literal["proved", "estimated"]:
        return "estimated" if found[1].estimate else "proved"

    def difference(self, one: tuple[Lowering, Answer], other: tuple[Lowering, Answer]) -> float:
        mine = _figures(other[1], other[1])
        scale = np.ones(len(mine))
        means = other[1].distributions.mean()
        scale[: len(means)] = np.abs(means) + other[1].distributions.deviation() + 1e-300
        return float((np.abs(_figures(one[1], other[1]) - mine) / scale).max(initial=0))

    def figures(self, found: tuple[Lowering, Answer], rebind: Rebind, budget: Budget) -> Floats:
        if found[1].estimate:
            raise LimitError.at(None, "the answer is itself drawn")
        return _figures(self.solve(rebind(found[0]), budget)[1], found[1])


def _figures(answer: Answer, like: Answer) -> Floats:
    """Its means, and then the probabilities of the values that the other has."""
    if is_figure(like.query):
        return answer.distributions.mean()

    def keys(each: Answer) -> list[np.ndarray]:
        return [each.distributions.rows, *np.ascontiguousarray(each.distributions.values.T).view(np.int64)]

    chances = np.append(answer.distributions.probabilities, 0.0)[find_rows(keys(answer), keys(like))]
    return np.append(answer.distributions.mean(), chances)


class _Maximised:
    def __init__(self, solve: Solve) -> None:
        self._solve = solve

    def solve(self, lowering: Lowering, budget: Budget) -> World:
        world = most_probable(lowering, self._solve, budget)
        if world.no_z:
            raise LimitError(world.no_z)
        return world

    def standing(self, world: World) -> Literal["proved", "estimated"]:
        return "estimated" if world.estimate else "proved"

    def difference(self, one: World, other: World) -> float:
        return abs(one.log_probability - other.log_probability) / max(1, abs(other.log_probability))

    def figures(self, world: World, rebind: Rebind, budget: Budget) -> Floats:
        return np.array([self.solve(rebind(world.lowering), budget).log_probability])
