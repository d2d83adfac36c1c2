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
from pdecm.runtime.surveys.solvers import Planning
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.recipes import Recipe

Reason = Literal["steps", "sites", "budget", "worth"]
_PROMPT_SECONDS = 1.0  # of counted work to choose a policy, when none is named and someone is waiting in the field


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
        self._planning = Planning(survey, survey.task, budget, None if budget.options.policies else _PROMPT_SECONDS)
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
            rest = self._rest(history, remaining, spent) if self._planning.may_be_exact else None
            solved = self._planning.solve(rest, history.begun)
            advice = structs.replace(advice, method=solved.method, description=solved.method)
            if optimum := solved.answer.optimum:
                chosen = tuple(remaining[list(optimum.tree(1).batch)].tolist())
                advice = structs.replace(advice, trips=(chosen,), optimum=optimum, remaining=remaining)
            else:
                advice = self._by_policy(advice, last, spent)
        batch = pending + advice.batch
        return structs.replace(advice, trips=(batch,) if batch else (), reason=None if batch else reason)

    def _rest(self, history: History, remaining: Ints, spent: float) -> Survey:
        """What is left of the survey, as one of its own."""
        survey = self.survey
        rules = survey.rules
        after = survey.after(history.visited, history.outcomes)
        start = tuple(rules.places[history.route[-1]].tolist()) if len(history.route) else rules.start
        changes = {"steps": rules.steps - history.rounds, "budget": max(rules.allowance - spent, 0), "start": start}
        return after.among(np.isin(after.layout.sites, survey.layout.sites[remaining]), **changes)

    def _by_policy(self, advice: Advice, last: Ints, spent: float) -> Advice:
        from pdecm.runtime.surveys.process import States
        from pdecm.runtime.surveys.streams import Purpose, stream
        from pdecm.runtime.surveys.training import may_stop_too_soon

        history = advice.history
        trainer = self._planning.trainer
        setting = trainer.setting
        recipe, kept = self._recipe
        rules = structs.replace(setting.rules, closed=tuple(history.skipped.tolist()))
        belief = setting.belief.take(np.zeros(1, np.int64))
        belief.observe_all(history.visited, history.outcomes)
        for site in history.pending[:, None]:
            belief.observe(site, belief.chances(site[None])[:, 0].argmax(axis=-1))
        states = States(rules, belief, np.array([spent]), last, np.ones(1, bool), history.rounds, history.begun)
        rng = np.random.default_rng(stream(trainer.budget.options.seed, Purpose.ACTING, len(history.visited)))
        trainer.budget.report("Choosing the batch")
        batch = recipe.policy(rules, setting.width).choose(states, rng)[0]
        batch = batch[batch != NO_SITE]
        description = trainer.describe(recipe)
        if not (len(batch) or len(history.pending)) and may_stop_too_soon(setting, self._policy_name):
            from pdecm.runtime.surveys.stopping import DESCRIPTION, second_opinion

            batch = second_opinion(states, trainer.criterion, trainer.budget)
            description = (
                DESCRIPTION if len(batch) else f"{description}; Markov chains too find no visit worth its cost"
            )
        return structs.replace(advice, trips=(tuple(batch.tolist()),), description=description, kept=kept)

    @property
    def _policy_name(self) -> str:
        return next(iter(self._planning.policies), "best")

    @cached_property
    def _recipe(self) -> tuple[Recipe, Path | None]:
        return self._planning.trainer.kept(self._policy_name)
