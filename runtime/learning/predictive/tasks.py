"""Each kind of task, as the average over the posterior needs it."""

import math
from typing import Literal, cast

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, find_rows
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query, Solve
from pdecm.runtime.exact.answers import Answer, World
from pdecm.runtime.learning.predictive.readers import predictive_for
from pdecm.runtime.learning.predictive.solvers import Knowledge, Rebind, over_posterior
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.queries.measures import is_figure
from pdecm.runtime.queries.solvers import answer_queries, most_probable


def answer_query(lowering: Lowering, query: Query, posterior: Knowledge, budget: Budget) -> Answer:
    """`lowering` has the plan, if there are actions."""
    found = over_posterior(predictive_for(lowering, query), posterior, _Queried(), budget)
    answer = replace(found.answer[1], query=query)
    if found.errors is None:
        return answer
    count = len(answer.rows)
    if is_figure(query):
        errors = np.hypot(found.errors, 0 if answer.errors is None else answer.errors)
        estimate = replace(found.with_error(0, answer.estimate), stderr=float(errors.max(initial=0)))
        return replace(answer, estimate=estimate, errors=errors)
    deviations = answer.distributions.deviation()
    is_drawn = found.errors[:count] > 0
    worth = ((deviations[is_drawn] / found.errors[:count][is_drawn]) ** 2).min(initial=answer.draws or math.inf)
    estimate = found.with_error(float(found.errors[count:].max(initial=0)), answer.estimate)
    return replace(answer, estimate=estimate, exact_means=None, draws=max(float(worth), 1e-300))


def likeliest_world(lowering: Lowering, solve: Solve, posterior: Knowledge, budget: Budget) -> tuple[Solve, World]:
    """The task that it gives names every PRV that was meant."""
    predictive = predictive_for(lowering, solve)
    solve = cast(Solve, predictive.task)
    found = over_posterior(predictive, posterior, _Maximised(solve), budget)
    if found.errors is None:
        return solve, found.answer
    return solve, replace(found.answer, estimate=found.with_error(float(found.errors[0]), found.answer.estimate))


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
        return most_probable(lowering, self._solve, budget)

    def standing(self, world: World) -> Literal["proved", "estimated"]:
        return "estimated" if world.estimate else "proved"

    def difference(self, one: World, other: World) -> float:
        return abs(one.log_probability - other.log_probability) / max(1, abs(other.log_probability))

    def figures(self, world: World, rebind: Rebind, budget: Budget) -> Floats:
        return np.array([self.solve(rebind(world.lowering), budget).log_probability])
