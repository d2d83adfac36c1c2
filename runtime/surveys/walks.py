"""Where a survey goes on one field, round by round as `next` would advise."""

from bisect import bisect_left
from functools import cache

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.advice import rest_of
from pdecm.runtime.surveys.backward_induction import Optimum
from pdecm.runtime.surveys.following import Follower
from pdecm.runtime.surveys.history import history_of
from pdecm.runtime.surveys.process import DrawnWorlds, States, advance
from pdecm.runtime.surveys.rules import NO_SITE, Rules, Trips, sites_of
from pdecm.runtime.surveys.solvers import DEFAULT, SIMULATION, Planning
from pdecm.runtime.surveys.standing import Standing
from pdecm.runtime.surveys.survey import Survey


class ReplayedWalk(Struct, frozen=True, eq=False):
    policy: str
    method: str  # the solver
    description: str  # of the policy
    trips: Trips  # round by round, one for each crew, which may be empty

    @property
    def route(self) -> Ints:
        return np.array(sites_of(self.trips), np.int64)


def walks(survey: Survey, outcomes: Ints, budget: Budget) -> list[ReplayedWalk]:
    """Where each policy that is asked for goes, if the sites show these outcomes."""
    planning = Planning(survey, survey.task, budget)
    solved = planning.solve()
    optimum = solved.answer.optimum
    found = []
    for name in planning.policies or ("exact" if optimum else DEFAULT,):
        if optimum and name == "exact":
            trips = _optimal(optimum, survey.rules, np.arange(len(outcomes)), outcomes)
            found.append(ReplayedWalk(name, solved.method, solved.method, trips))
            continue
        with planning.budget.in_force():
            follower = Follower(planning.trainer, name)
            trips = _followed(planning, follower, outcomes)
            trips = trips if planning.policies else _ended_exactly(planning, trips, outcomes)
        found.append(ReplayedWalk(name, SIMULATION, follower.recipe.describe(), trips))
    return found


def _optimal(optimum: Optimum, rules: Rules, sites: Ints, outcomes: Ints) -> Trips:
    """`sites` are those that the optimum numbers from 0."""
    node = optimum.tree(rules.rounds + 1)
    trips: Trips = ()
    while node.batch:
        trips += node.trips(Standing.start(rules), sites)
        node = node.then[tuple(outcomes[sites[list(node.batch)]].tolist())]
    return trips


def _followed(planning: Planning, follower: Follower, outcomes: Ints) -> Trips:
    setting = planning.trainer.setting
    rules = setting.rules
    states = States.start(rules, setting.belief)
    nature = DrawnWorlds(outcomes[None], np.zeros(1, np.int64))
    trips: list[tuple[int, ...]] = []
    route = np.zeros(0, np.int64)
    while states.round < rules.rounds:
        states.belief = follower.belief_after(route, outcomes[route])
        batches = follower.choose(states)[0]
        if not len(batch := batches[batches != NO_SITE]):
            break
        trips += rules.trips_in(batches[0])
        route = np.append(route, batch)
        states = advance(states, batches, nature)
        planning.budget.report("Replaying", states.round / rules.rounds)
    return tuple(trips)


def _ended_exactly(planning: Planning, trips: Trips, outcomes: Ints) -> Trips:
    """`next` solves the rest of a survey as soon as that is quick, and so does this.

    The rest only gets smaller, so the first such round is searched for from the end, and few rounds are tried.
    """
    survey = planning.survey
    crews = survey.rules.crews
    rounds = len(trips) // crews

    @cache
    def ending(done: int) -> Trips | None:
        history = history_of(survey.rules, trips[: done * crews], outcomes)
        rest = rest_of(survey, history)
        if not rest.rules.depth:
            return ()
        if not (optimum := planning.solve(rest, history).answer.optimum):
            return None
        return _optimal(optimum, rest.rules, np.flatnonzero(history.open_sites), outcomes)

    solved = rounds + 1
    step = 1
    while solved - step > 0 and ending(solved - step) is not None:
        solved -= step
        step = max(rounds - solved, 1)
    first = bisect_left(range(solved), True, max(solved - step, 0) + 1, key=lambda done: ending(done) is not None)
    return trips if first > rounds else trips[: first * crews] + (ending(first) or ())
