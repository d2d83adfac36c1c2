"""Simulated plans, beside the naive interpreter and exact inference."""

import naive
import numpy as np
import pytest
from network_models import SPREADS, contagion, stock
from properties.search import try_out
from support import quick_or_long
from terms.term_models import FAMILIES, every_plan, outcome_of

import pdecm
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.output.tables import cells
from pdecm.runtime.decisions.formulate import PlanEvaluator
from pdecm.runtime.decisions.plan import plan_from
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.simulation.problem import lower_to_simulation
from pdecm.runtime.simulation.valuation import valued

METHOD = "sample average approximation"


def best(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results[0]


def assert_simulated(problem, plans, exact):
    found = valued(problem, plans, np.random.default_rng(0), Budget(Options()))
    for each, value in zip(found, exact, strict=True):
        assert each.value == pytest.approx(value, abs=5 * each.stderr + 1e-4 * (1 + abs(value)))


def assert_simulation_agrees(text, random):
    try:
        worlds = naive.Worlds(naive.Model(text))
        problem = lower_to_simulation(pdecm.load(text).lowering)
    except (LimitError, naive.Invalid, naive.Impossible) as error:
        raise naive.TooLarge(error) from None
    plans = every_plan(problem.lowered.terms)
    plans = random.sample(plans, min(len(plans), 3))
    outcomes = [outcome_of(problem.lowered, worlds, counts) for counts in plans]
    assert_simulated(problem, plans, [outcome.expected_utility() for outcome in outcomes])


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plan_s_mean_is_that_of_the_naive_interpreter(family):
    try_out(
        FAMILIES[family],
        f"simulation {family}",
        quick_or_long(20, 60) if family == "totals" else quick_or_long(3, 6),
        assert_simulation_agrees,
    )


@pytest.mark.parametrize("spread", SPREADS)
def test_a_contagion_s_mean_is_that_of_exact_inference(spread):
    problem = lower_to_simulation(pdecm.load(contagion(spread, 6, 3, "")).lowering)
    plans = every_plan(problem.lowered.terms)[::25]
    evaluator = PlanEvaluator(problem.lowered.lowering, None)
    assert_simulated(problem, plans, [evaluator.expected_utility(plan_from(problem.lowered, each)) for each in plans])


@pytest.mark.parametrize(
    "text",
    [
        contagion("count", 6, 3, "restrict Protect(X) = true at most 2"),
        contagion("logistic", 6, 2, "require sum(X * Protect(X) for X) == 7"),
        contagion("count", 6, 3, "require count(Protect(X) for X) <= 3\nrequire not (Protect(1) and Protect(2))"),
        stock(3),
    ],
    ids=["at most", "equality", "exclusion", "long integers"],
)
def test_the_plan_is_nearly_the_best_and_is_valued_exactly_where_that_is_quick(text):
    found = best(text, method=METHOD)
    proved = best(text, exact=True)
    assert (found.method, found.status, found.stderr) == (METHOD, "feasible", None)
    assert proved.expected_utility - 0.01 * abs(proved.expected_utility) <= found.expected_utility
    assert found.expected_utility <= proved.expected_utility + 1e-9


def test_past_exact_inference_two_phrasings_agree_and_say_that_they_are_estimates():
    first, second = (best(contagion(how, 60, 4, "restrict Protect(X) = true at most 6")) for how in ("count", "any"))
    found = first.json()
    assert (found["status"], found["estimated_by"], found["bound"]) == ("approximate", "Monte Carlo", None)
    assert sum(found["utilities"].values()) == pytest.approx(found["expected_utility"])
    assert found["doing_nothing"] < found["expected_utility"] - 5
    assert 0 < first.stderr < 0.1
    assert first.expected_utility == pytest.approx(second.expected_utility, abs=0.3)


def test_a_chance_constraint_that_is_estimated_holds_with_room_to_spare():
    rules = """
        utility price = -5 * Protect(X)
        require count(Sick(X, 4) for X) <= 25 with probability 0.9
    """
    found = best(contagion("count", 60, 4, rules))
    assert found.json()["doing_nothing"] is None
    assert "holds by 3 standard errors" in found.json()["convergence"]
    table = found.tables()["Protect"]
    people = [person for person, value in zip(*map(cells, table.values()), strict=True) if str(value).lower() == "true"]
    fixes = f"fix Protect(X) = true where X in {{{', '.join(map(str, people))}}}"
    others = f"fix Protect(X) = false where not (X in {{{', '.join(map(str, people))}}})"
    judged = best(
        contagion("count", 60, 4, f"{fixes}\n{others}\nutility holds = count(Sick(X, 4) for X) <= 25"), seed=7
    )
    assert 0.9 < judged.json()["utilities"]["holds"] < 0.95


def test_linear_restrictions_that_no_plan_obeys_are_an_error():
    rules = "restrict Protect(X) = true at most 6\nrequire sum(X * Protect(X) for X) >= 400"
    with pytest.raises(InfeasibleError):
        best(contagion("count", 60, 4, rules))


def test_long_orders_are_moved_together_and_keep_to_a_budget():
    """With lost sales and even prices, a budget that falls short is best spent a little in every period."""
    found = best(stock(8).replace("solve meu", "require sum(Order(T) for T) <= 12\nsolve meu"), method=METHOD)
    orders = [int(each) for each in cells(found.tables()["Order"]["Order"])]
    assert sum(orders) == 12
    assert max(orders) <= 3


def test_the_time_limit_leaves_a_plan_with_an_honest_value():
    found = best(contagion("count", 60, 4, "restrict Protect(X) = true at most 6"), time_limit=0.01, method=METHOD)
    assert found.status == "approximate"
    assert -60 < found.json()["doing_nothing"] <= found.expected_utility < 0
