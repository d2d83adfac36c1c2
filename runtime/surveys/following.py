"""Follow a policy through one real survey. `next` and `replay` both choose here, so they take the same route."""

import math

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.runtime.surveys.beliefs import Belief
from pdecm.runtime.surveys.process import States
from pdecm.runtime.surveys.rules import NO_SITE
from pdecm.runtime.surveys.streams import Purpose, stream
from pdecm.runtime.surveys.training import Trainer

_FRESH_STARTS = 32  # of a belief in one survey, however large
_FRESH_SITES = 50_000  # in all such starts together, if that allows more of them
_ONLY = np.zeros(1, np.int64)


class Follower:
    def __init__(self, trainer: Trainer, name: str) -> None:
        self._trainer = trainer
        self._name = name
        self.recipe, self.kept = trainer.kept(name)
        rules = trainer.setting.rules
        starts = max(_FRESH_STARTS, _FRESH_SITES // max(rules.count, 1))
        is_brief = rules.rounds <= starts or trainer.setting.belief.learns
        self._period = 1 if is_brief else math.ceil(rules.depth / starts)
        self._belief = trainer.setting.belief.take(_ONLY)
        self._visits: list[tuple[int, int]] = []  # that this belief has seen

    def belief_after(self, sites: Ints, outcomes: Ints) -> Belief:
        """It depends on these visits alone, to the last digit, and not on what was asked before.

        An update keeps what hardly moved, so it would break ties differently from a fresh start. A fresh start for each
        round of a long survey would take too long. So fresh starts come at fixed counts of visits, and updates between.
        """
        visits = list(zip(sites.tolist(), outcomes.tolist(), strict=True))
        fresh = len(visits) - len(visits) % self._period
        done = len(self._visits)
        if done < fresh or self._visits != visits[:done]:
            self._belief = self._trainer.setting.belief.take(_ONLY)
            done = fresh
            if fresh:
                self._belief.observe_all(sites[:fresh], outcomes[:fresh])
                self._measure()
        for place in range(done, len(visits)):
            self._belief.observe(sites[place, None], outcomes[place, None])
            self._measure()
        self._visits = visits
        return self._belief.take(_ONLY)

    def choose(self, states: States, may_overrule: bool = True) -> tuple[Ints, str]:
        """The batch [1, place] of the only state, and what chose it. Markov chains may overrule a choice to stop."""
        trainer = self._trainer
        visits = int(np.sum(states.belief.seen >= 0))
        rng = np.random.default_rng(stream(trainer.budget.options.seed, Purpose.ACTING, visits))
        batches = self.recipe.policy(states.rules, trainer.setting.width, trainer.prizes).choose(states, rng)
        description = trainer.describe(self.recipe)
        if (batches != NO_SITE).any() or not (may_overrule and trainer.may_stop_too_soon(self._name)):
            return batches, description
        from pdecm.runtime.surveys.stopping import DESCRIPTION, second_opinion

        batches = second_opinion(states, trainer.criterion, trainer.budget)
        if (batches != NO_SITE).any():
            return batches, DESCRIPTION
        return batches, f"{description}; Markov chains too find no visit worth its cost"

    def _measure(self) -> None:
        """Gains that are measured after every visit are the same whenever a policy asks for them."""
        if self._period > 1 and self.recipe.asks_gains and not self._belief.exact:
            self._belief.gains()
