"""What to do next in a real survey."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Ints
from pdecm.grammar.diagnostics import UsageError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.surveys.backward_induction import Optimum
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria import criterion_of
from pdecm.runtime.surveys.history import History, read_history
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.solvers import DEFAULT, Planning
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.following import Follower

Reason = Literal["steps", "sites", "budget", "worth"]


class Advice(Struct, frozen=True, eq=False):
    history: History
    conclusion: Conclusion
    trips: tuple[tuple[int, ...], ...] = ()  # one for each crew, which may be empty; none if the advice is to stop
    reason: Reason | None = None  # to stop
    method: str = ""  # the solver that gave the policy, if one was needed
    description: str = ""  # of that policy
    optimum: Optimum | None = None  # of what is left, whose sites are numbered as in `remaining`
    remaining: Ints | None = None
    kept: Path | None = None

    @property
    def batch(self) -> tuple[int, ...]:
        return sum(self.trips, ())


class Adviser:
    """It learns a policy at most once, and keeps it for later calls."""

    def __init__(self, survey: Survey, budget: Budget) -> None:
        self.survey = survey
        self._planning = Planning(survey, survey.task, budget)
        if len(self._planning.policies) > 1:
            raise UsageError.at(None, "a survey follows one policy", "compare policies with `pdecm run` or `replay`")

    def advise(self, sites: Ints, outcomes: Ints) -> Advice:
        """`outcomes` holds positions in each site's range, PENDING or SKIP."""
        with self._planning.budget.in_force():
            return self._advise(read_history(self.survey.rules, sites, outcomes))

    def _advise(self, history: History) -> Advice:
        survey = self.survey
        rules = survey.rules
        criterion = criterion_of(survey.task)
        advice = Advice(history, criterion.conclude(survey, history.visited, history.outcomes, self._planning.budget))
        pending = tuple(history.pending.tolist())
        route = history.route
        last = np.append(NO_SITE, route)[-1:]
        spent = float(rules.legs(route).sum())
        is_open = ~np.isin(np.arange(rules.count), np.append(route, history.skipped))
        reason: Reason = "worth"
        if history.rounds >= rules.steps:
            reason = "steps"
        elif not is_open.any():
            reason = "sites"
        elif spent + rules.prices(last, np.flatnonzero(is_open)).min() > rules.allowance:
            reason = "budget"
        elif not history.waiting:
            remaining = np.flatnonzero(is_open)
            rest = rest_of(survey, history) if self._planning.may_be_exact else None
            solved = self._planning.solve(rest, history.begun)
            advice = structs.replace(advice, method=solved.method, description=solved.method)
            if optimum := solved.answer.optimum:
                chosen = tuple(remaining[list(optimum.tree(1).batch)].tolist())
                advice = structs.replace(advice, trips=(chosen,), optimum=optimum, remaining=remaining)
            else:
                advice = self._by_policy(advice, last, spent)
        batch = pending + advice.batch
        return structs.replace(advice, trips=(batch,) if batch else (), reason=None if batch else reason)

    def _by_policy(self, advice: Advice, last: Ints, spent: float) -> Advice:
        from pdecm.runtime.surveys.process import States

        history = advice.history
        follower = self._follower
        rules = structs.replace(self._planning.trainer.setting.rules, closed=tuple(history.skipped.tolist()))
        belief = follower.belief_after(history.visited, history.outcomes)
        for site in history.pending[:, None]:
            belief.observe(site, belief.chances(site[None])[:, 0].argmax(axis=-1))
        states = States(rules, belief, np.array([spent]), last, np.ones(1, bool), history.rounds, history.begun)
        self._planning.budget.report("Choosing the batch")
        batches, description = follower.choose(states, may_overrule=not len(history.pending))
        batch = tuple(batches[batches != NO_SITE].tolist())
        return structs.replace(advice, trips=(batch,), description=description, kept=follower.kept)

    @cached_property
    def _follower(self) -> Follower:
        from pdecm.runtime.surveys.following import Follower

        return Follower(self._planning.trainer, next(iter(self._planning.policies), DEFAULT))


def rest_of(survey: Survey, history: History) -> Survey:
    """What is left of the survey, as one of its own. Its sites are those that are neither on the route nor skipped."""
    rules = survey.rules
    route = history.route
    after = survey.after(history.visited, history.outcomes)
    start = tuple(rules.places[route[-1]].tolist()) if len(route) else rules.start
    budget = max(rules.allowance - float(rules.legs(route).sum()), 0)
    is_open = ~np.isin(after.layout.sites, survey.layout.sites[np.append(route, history.skipped)])
    return after.among(is_open, steps=rules.steps - history.rounds, budget=budget, start=start)
