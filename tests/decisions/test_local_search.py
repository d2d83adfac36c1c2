"""The search that stands in past the limits, made to run on small generated models that enumeration can judge."""

import random
from contextlib import suppress

import naive
import pytest
from generate import FAMILIES
from properties.plans import stated_outcome
from support import quick_or_long

import pdecm
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.views.best_plan import BestPlan
from pdecm.runtime.meu import best_plan
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

LOCAL = ("trust-region search",)


def is_best(text):
    """Whether the search finds a best plan. Whatever it finds must be feasible, and worth what it says."""
    worlds = naive.Worlds(naive.Model(text))
    best = worlds.best[0].expected_utility()
    try:
        found = best_plan(pdecm.load(text).lowering, Budget(Options(methods=LOCAL)))
    except LimitError:
        return False
    outcome = stated_outcome(BestPlan(found), [outcome for outcome in worlds.outcomes if outcome.is_feasible()])
    return outcome.expected_utility() == pytest.approx(best)


@pytest.mark.parametrize("family", ["coupled", "entangled", "pairing", "schedules"])
def test_its_plans_are_feasible_and_nearly_always_best(family):
    verdicts = []
    for seed in range(quick_or_long(4, 6)):
        with suppress(naive.TooLarge, naive.Invalid, naive.Impossible):
            verdicts.append(is_best(FAMILIES[family](random.Random(seed))))
    assert len(verdicts) >= 2
    assert sum(verdicts) >= 0.6 * len(verdicts)
