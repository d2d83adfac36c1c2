"""A model as terms is the same decision: each plan has the same worth and feasibility, and the best is among them."""

import naive
import numpy as np
import pytest
from properties.answers import close
from properties.search import try_out
from support import quick_or_long
from term_models import FAMILIES, every_plan, lowered_beside_worlds, outcome_of


def assert_terms_agree(text, random):
    lowered, worlds = lowered_beside_worlds(text)
    terms = lowered.terms
    plans = every_plan(terms)
    for counts in random.sample(plans, min(len(plans), 12)):
        columns = terms.columns(counts)
        outcome = outcome_of(lowered, worlds, counts)
        assert outcome.is_feasible() == (not terms.excess(columns).any()), outcome.plan
        if outcome.is_feasible():
            assert terms.value(columns) == close(outcome.expected_utility()), outcome.plan
        leeway = 1e-9 * (1 + np.abs(columns))
        assert np.all((terms.lower - leeway <= columns) & (columns <= terms.upper + leeway))
        assert np.all(columns[terms.is_whole] == columns[terms.is_whole].round())
    if len(plans) <= 100:
        values = [terms.value(each) for each in map(terms.columns, plans) if not terms.excess(each).any()]
        try:
            assert max(values, default=None) == close(worlds.best[0].expected_utility())
        except naive.Impossible:
            assert not values


@pytest.mark.parametrize("family", FAMILIES)
def test_terms_agree_with_the_naive_interpreter(family):
    try_out(
        FAMILIES[family],
        f"terms {family}",
        quick_or_long(80, 250) if family == "totals" else quick_or_long(7, 25),
        assert_terms_agree,
    )
