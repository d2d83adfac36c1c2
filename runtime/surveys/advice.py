"""What to do next in a real survey."""

from __future__ import annotations

import operator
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
from pdecm.runtime.surveys.history import History, Marks, read_history
from pdecm.runtime.surveys.refusals import out_of_reach
from pdecm.runtime.surveys.rules import Trips
from pdecm.runtime.surveys.solvers import DEFAULT, Planning
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.following import Follower

Reason = Literal["steps", "sites", "budget", "rules", "worth"]


class Advice(Struct, frozen=True, eq=False):
    history: History
    conclusion: Conclusion
    trips: Trips = ()  # one for each crew, which may be empty; none if the advice is to stop
    reason: Reason | None = None  # to stop
    method: str = ""  # the solver that gave the policy, if one was needed
    description: str = ""  # of that policy
    optimum: Optimum | None = None  # of what is left, whose sites are numbered as in `remaining`
    remaining: Ints | None = None
    kept: Path | None = None
    meets_quotas: bool = True  # False if no way is found to meet them all by the end

    @property
    def batch(self) -> tuple[int, ...]:
        return sum(self.trips, ())

    @property
    def costs(self) -> list[float]:
        """Of each trip, from where its crew is. The way back of one that is under way is still to be paid."""
        rules = self.history.before.rules
        lasts = self.history.before.last[0]
        return [
            float(rules.legs(trip, last).sum() + rules.way_back(last)) if trip else 0.0
            for trip, last in zip(self.trips, lasts, strict=False)
        ]

    @property
    def spent(self) -> float:
        before = self.history.before
        lasts = before.last[0, np.flatnonzero(list(map(len, self.trips)))]
        return float(before.spent[0] - before.rules.way_back(lasts).sum())


class Adviser:
    """It learns a policy at most once, and keeps it for later calls."""

    def __init__(self, survey: Survey, budget: Budget) -> None:
        self.survey = survey
        self._planning = Planning(survey, survey.task, budget)
        if len(self._planning.policies) > 1:
            raise UsageError.at(None, "a survey follows one policy", "compare policies with `pdecm run` or `replay`")

    def advise(self, sites: Ints, outcomes: Ints, marks: Marks | None = None) -> Advice:
        """`outcomes` holds positions in each site's range, PENDING or SKIP."""
        survey = self.survey
        history = read_history(survey.rules, sites, outcomes, marks)
        with self._planning.budget.in_force():
            conclude = criterion_of(survey.task).conclude
            conclusion = conclude(survey, history.visited, history.outcomes, self._planning.budget)
            advice = self._advise(Advice(history, conclusion))
            if not (advice.trips or len(sites) or advice.optimum) and history.standing.owed.any():
                raise out_of_reach(survey.rules, is_proved=True)
            if survey.rules.has_field_rules and history.begun and not advice.trips:  # nothing takes a skip's place
                marks = structs.replace(marks or Marks.none(len(sites)), is_over=True)
                advice = self._advise(Advice(read_history(survey.rules, sites, outcomes, marks), conclusion))
            return structs.replace(advice, meets_quotas=_meets_quotas(advice))

    def _advise(self, advice: Advice) -> Advice:
        history = advice.history
        rules = self.survey.rules
        is_open = history.open_sites
        reason: Reason = "worth"
        if history.rounds >= rules.steps:
            reason = "steps"
        elif not is_open.any():
            reason = "sites" if len(history.route) + len(history.skipped) == rules.count else "rules"
        elif not history.waiting and np.isinf(history.standing.prices(~is_open[None])).all():
            reason = "budget"
        elif not history.waiting:
            rest = rest_of(self.survey, history) if self._planning.may_be_exact else None
            solved = self._planning.solve(rest, history)
            advice = structs.replace(advice, method=solved.method, description=solved.method)
            if optimum := solved.answer.optimum:
                remaining = np.flatnonzero(is_open)
                trips = optimum.tree(1).trips(history.standing, remaining)
                advice = structs.replace(advice, trips=trips, optimum=optimum, remaining=remaining)
            else:
                advice = self._by_policy(advice)
        trips = tuple(map(operator.add, history.awaited, advice.trips)) or history.awaited
        return structs.replace(advice, trips=trips if any(trips) else (), reason=None if any(trips) else reason)

    def _by_policy(self, advice: Advice) -> Advice:
        from pdecm.runtime.surveys.process import States

        history = advice.history
        follower = self._follower
        belief = follower.belief_after(history.visited, history.outcomes)
        for site in history.pending[:, None]:
            belief.observe(site, belief.chances(site[None])[:, 0].argmax(axis=-1))
        states = States(history.standing, belief, np.ones(1, bool), history.rounds)
        self._planning.budget.report("Choosing the batch")
        has_choice = states.rules.has_field_rules and history.begun  # of going on with the next round
        batches, description = follower.choose(states, may_overrule=not (len(history.pending) or has_choice))
        trips = states.rules.trips_in(batches[0])
        return structs.replace(advice, trips=trips, description=description, kept=follower.kept)

    @cached_property
    def _follower(self) -> Follower:
        from pdecm.runtime.surveys.following import Follower

        return Follower(self._planning.trainer, next(iter(self._planning.policies), DEFAULT))


def _meets_quotas(advice: Advice) -> bool:
    history = advice.history
    after = history.before
    for crew, trip in enumerate(advice.trips):
        after = after.after_trip(np.array(trip, np.int64), crew)
    if advice.optimum or not after.owed.any():
        return True
    if not advice.trips or (rounds := after.rules.steps - history.rounds - 1) < 1:
        return False
    from pdecm.runtime.surveys.orienteering.quotas import is_within_reach

    taken = np.isin(np.arange(after.rules.count), [*history.visited, *advice.batch])
    return bool(is_within_reach(after.next_round(), taken, rounds))


def rest_of(survey: Survey, history: History) -> Survey:
    """What is left of the survey, as one of its own. Its sites are those that may still be visited."""
    after = survey.after(history.visited, history.outcomes)
    changes = history.standing.rest(survey.rules.steps - history.rounds)
    rules = survey.rules.among(np.isin(survey.layout.sites, after.layout.sites), **changes)
    changes["quotas"] = rules.quotas
    return after.among(np.isin(after.layout.sites, survey.layout.sites[history.open_sites]), **changes)
