"""Tails whose parts an integer switches on, and the listing of all the plans of the few units that a tail reads."""

import math

import naive
import numpy as np
import pytest
from properties.answers import close
from properties.search import try_out
from support import quick_or_long
from term_models import every_plan, lowered_beside_worlds, outcome_of
from test_linearisation import feasible_values, terms_of
from test_tails import alike, risky, steps_of

import pdecm
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.solver import Bound
from pdecm.runtime.search.tails import bounds, cluster_enumeration
from pdecm.runtime.terms.gates import Kind


def tickets(random, flights=1):
    """The parts may be alike, one for each step; or else differ, stop short, or read the integer in another way."""
    least = random.choice((0, 0, 2))
    sold = random.choice((f"N + {least} <= Sell(F)", f"N + {least} <= Sell(F)", f"Sell(F) < N + {least}"))
    rate = random.choice(("0.5", "(0.9 - 0.1 * F)", "(0.9 - 0.1 * F)", "(0.9 - 0.05 * N)"))
    switched = f"(if {sold} then {rate} else {random.choice((0, 0, 0.2))})"
    chance, part = random.choice(
        (
            (switched, "Shows(F, N)"),
            (switched, "Shows(F, N)"),
            (rate, f"(Shows(F, N) and {sold})"),
            (f"{rate} * Sell(F) / 10 + 0.001 * N", "Shows(F, N)"),
            (f"{switched} * (1 - 0.5 * Remind(F))", "Shows(F, N)"),
        )
    )
    total = f"sum({random.choice((1, 1, 0.5))} * {part} for N{random.choice(('', '', '', ' where N < 8'))})"
    total += random.choice(("", "", " - 2 * Remind(F)", " - 0.5 * Sell(F)"))
    uses = (
        f"utility bumped = -3 * max(0, {total} - 2)",
        f"utility ruin = -4 * ({total} > 2.2)",
        f"require {total} <= 3 with probability 0.8",
    )
    lines = [f"logvar F in 1..{flights}", "logvar N in 1..8", f"action Sell(F): {least}..{least + 8}"]
    lines += ["action Remind(F): bool", "prv Shows(F, N): bool", f"prob Shows(F, N) = {chance}"]
    lines += ["utility sales = (1 + 0.1 * F) * Sell(F) - 0.3 * Remind(F)", *random.sample(uses, random.choice((1, 2)))]
    lines.append(random.choice(("", "require sum(0.1 * Sell(F) for F) <= 0.7", "require Sell(F) <= 4 + F")))
    return "\n".join([*lines, "solve meu", ""])


def two_flights(random):
    return tickets(random, flights=2)


def test_values_agree_with_the_naive_interpreter():
    pooled = set()

    def check(text, _):
        lowered, worlds = lowered_beside_worlds(text)
        terms = lowered.terms
        if any(gates.kind is Kind.TAIL for gates in terms.gates):
            pooled.add(bool(lowered.units.is_amount.any()))
        for counts in every_plan(terms):
            outcome = outcome_of(lowered, worlds, counts)
            columns = terms.columns(counts)
            assert outcome.is_feasible() == (not terms.excess(columns).any())
            if outcome.is_feasible():
                assert terms.value(columns) == close(outcome.expected_utility())

    try_out(tickets, "tickets", quick_or_long(12, 25), check)
    assert pooled == {False, True}


def assert_proves_the_best(text, _):
    terms = terms_of(text)
    if not any(gates.kind is Kind.TAIL for gates in terms.gates):
        raise naive.TooLarge("no tail")
    try:
        steps = steps_of(cluster_enumeration, terms)
    except LimitError as error:
        raise naive.TooLarge(error) from None
    if not steps:
        raise naive.TooLarge("declined")
    best = max(feasible_values(terms), default=-np.inf)
    plans = [step for step in steps if not isinstance(step, Bound)]
    assert steps[-1].value == close(best)
    assert bool(plans) == (best > -np.inf)
    if plans:
        assert plans[-1].value == close(best)
        assert all(each.value >= best - 1e-9 for each in steps_of(bounds, terms, plans[-1]) if isinstance(each, Bound))


@pytest.mark.parametrize("family", [two_flights, risky, alike])
def test_enumeration_proves_the_best_plan(family):
    try_out(family, f"clusters {family.__name__}", quick_or_long(8, 16), assert_proves_the_best)


@pytest.mark.parametrize(
    "phrasing",
    [
        "action Sell(F): 0..60\nprob Shows(F, N) = if N <= Sell(F) then Rate(F) else 0\nutility sales = Sell(F)",
        "action Take(F, N): bool where N + F > 1\nprob Shows(F, N) = Rate(F) * Take(F, N)\nutility sales = Take(F, N)",
    ],
)
def test_overbooking_many_flights_is_proved(phrasing):
    def profit(rate, sold):
        bumped = sum((k - 40) * math.comb(sold, k) * rate**k * (1 - rate) ** (sold - k) for k in range(41, sold + 1))
        return sold - 4 * bumped

    text = f"""logvar F in 1..20
logvar N in 1..60
data Rate(F): number = 0.7 + 0.01 * F
prv Shows(F, N): bool
{phrasing}
utility bumped = -4 * max(0, count(Shows(F, N) for N) - 40)
solve meu
"""
    best = sum(max(profit(0.7 + 0.01 * flight, sold) for sold in range(61)) for flight in range(1, 21))
    (result,) = pdecm.load(text).run(method="cluster enumeration").results
    assert (result.status, result.json()["expected_utility"]) == ("optimal", close(best))
