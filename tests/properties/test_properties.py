"""Every fast path, on generated models, against the naive interpreter or against the product's own ground path."""

import pytest
from generate import DECISIONS, FAMILIES, INFERENCE
from support import quick_or_long

from pdecm.common import limits
from properties.agreement import assert_agrees
from properties.grounding import assert_grounding_changes_nothing, enlarged
from properties.plans import assert_search_is_honest
from properties.search import try_out

MODEST_LIMITS = {"GROUNDINGS": 100_000, "PLAN_CELLS": 400_000, "STEP_CELLS": 300_000}
SEARCHES_CUT_SHORT = {
    "gap": {"gap": 0.2},
    "core": {"method": "Lagrangian core search"},
    "time": {"time_limit": 1e-6},
}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_product_agrees_with_the_naive_interpreter(family):
    try_out(FAMILIES[family], family, quick_or_long(12, 45), lambda text, random: assert_agrees(text))


@pytest.mark.parametrize("family", [*INFERENCE, *DECISIONS, "alike_sites"])
def test_forcing_everything_ground_changes_no_answer(family, monkeypatch):
    for name, value in MODEST_LIMITS.items():
        monkeypatch.setattr(limits, name, value)

    def check(text, random):
        assert_grounding_changes_nothing(enlarged(text, random.choice([4, 5, 6, 9, 13, 24])))

    try_out(FAMILIES[family], f"ground {family}", quick_or_long(3, 8), check)


@pytest.mark.parametrize("way", SEARCHES_CUT_SHORT)
def test_a_search_cut_short_is_honest(way):
    def decision(random):
        return random.choice(list(DECISIONS.values()))(random)

    try_out(
        decision,
        way,
        quick_or_long(12, 30),
        lambda text, random: assert_search_is_honest(text, **SEARCHES_CUT_SHORT[way]),
    )
