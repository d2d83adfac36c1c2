"""The relaxation of the gates holds every plan, and refining it ends in the naive interpreter's best value."""

import naive
import numpy as np
import pytest
from generate.totals import totals
from properties.answers import close
from properties.plans import assert_search_is_honest
from properties.search import try_out
from support import quick_or_long
from term_models import FAMILIES, every_plan

import pdecm
from pdecm.grammar.diagnostics import PdecmError
from pdecm.runtime.milp.linear_relaxation import LinearRelaxation
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Bound, Refusal
from pdecm.runtime.search.linear import frank_wolfe, prospects
from pdecm.runtime.search.linear.formulation import Posed
from pdecm.runtime.search.linear.linearisation import linearisation
from pdecm.runtime.search.linear.relaxation import Relaxation
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.lowering import lower_to_terms


def concave(random):
    """Returns that diminish, on sums of several signs and kinds, under one restriction at most."""
    lines = [f"logvar X in 1..{random.choice((3, 4))}", f"action Act(X): {random.choice(('bool', '0..2'))}"]
    lines.append(f"utility own = {random.choice(('-0.1', '-0.05 * X', '0.1'))} * Act(X)")
    for place in range(random.choice((1, 2, 3))):
        weight = random.choice(("1", "X", "0.3 * X", "sqrt(X)", "(X % 2 + 0.2)", "2^X / 5"))
        total = f"sum({weight} * Act(X) for X{random.choice(('', ' where X != 2'))})"
        shapes = "-exp(-{})", "-0.01 * exp(0.3 * {})", "log(1 + {})", "sqrt({})", "-0.1 * ({} - 3)^2", "-2 / (1 + {})"
        shapes += "sigmoid({})", "log(2 - exp(-{}))", "log(40 - {})"
        lines.append(f"utility joint{place} = {random.choice(shapes).format(total)}")
    lines.append(random.choice(("", "require sum(Act(X) for X) <= 2", "require sum(X * Act(X) for X) >= 4")))
    return "\n".join([*lines, "solve meu", ""])


def long_integers(random):
    """Two amounts, in functions of every shape and of very different scales."""
    lines = [f"action {name}: {random.choice(('0..30', '-12..14', '3..40'))}" for name in "AB"]

    def form():
        return f"({random.choice((1, 1, -2, 0.37, 1 / 3))} * A + {random.choice((1, -1, 0.5, 0.11))} * B - {level()})"

    def level():
        return random.choice((0, 1, 7, 2.5))

    def number():
        shapes = "exp(0.2 * {0})", "exp(-{0})", "{0}^2", "{0}^3", "sigmoid({0})", "floor({0} / 3)", "{0} * {1}"
        shapes += "sqrt(max(0, {0}))", "log(1 + abs({0}))", "max({0}, {1}, 2)", "({0} > 0) * {1}", "({0} % 4)"
        shapes += "sigmoid({0}) * abs({1})", "(max(0, {0}) >= abs({1}))", "{0} / (1 + abs({1}))"
        shapes += ("(min({0}, 3) + 2 * max({0}, 5) - abs(2 * {0} - 16) + ({0} > 2) - 3 * ({0} > 6))",)
        return random.choice(shapes).format(form(), form())

    for place in range(random.choice((1, 2, 3))):
        lines.append(f"utility joint{place} = {random.choice((-100, -1, -0.01, 0.01, 1, 3))} * {number()}")
    lines.append(f"utility own = {random.choice((-0.3, 0.2))} * {form()}")
    if random.random() < 0.5:
        lines.append(f"require {number()} + 0.1 * A {random.choice(('<=', '>='))} {level()}")
    return "\n".join([*lines, "solve meu", ""])


def fixed_charges(random):
    """Places with a capacity, which cost something as soon as they are used."""
    lines = ["logvar C in 1..4", "logvar L in 1..3", "action Place(C): 1..3"]
    weight = random.choice(("C", "0.1 * C", "(C + L)", "1"))
    capacity = random.choice(("4", "5", "3 + L", "0.4", "2"))
    used = f"any(Place(C) == L for C{random.choice(('', '', ' where C != L'))})"
    lines.append(f"require sum({weight} * (Place(C) == L) for C) <= {capacity}")
    lines.append(f"utility hire = {random.choice(('-5', '-L', '(1 - L)'))} * {used}")
    lines.append(f"utility haul = {random.choice((0.1, -0.3))} * (C * L % 3) * (Place(C) == L)")
    return "\n".join([*lines, "solve meu", ""])


def terms_of(text):
    try:
        return lower_to_terms(pdecm.load(text).lowering).terms
    except PdecmError as error:
        raise naive.TooLarge(error) from None


def assert_relaxation_holds(text, random):
    terms = terms_of(text)
    plans = every_plan(terms)
    random.shuffle(plans)
    relaxation = Relaxation(terms)
    for counts in plans[:2]:
        truth = terms.columns(counts)
        relaxation.touch(truth)
        relaxation.refine(np.append(counts, random.choice((terms.lower, terms.upper))[terms.options :]), truth)
    relaxation.excluded += plans[:1]
    for counts in plans[1:9]:
        if terms.excess(truth := terms.columns(counts)).any():
            continue
        model, _ = relaxation.formulate(truth, terms.value(truth), terms.value(truth))
        witness = model.witness
        rows = Forms.stack(model.rows)
        assert np.all(rows.at(witness) <= model.rounding(rows) + 1e-12), counts
        assert model.objective.at(witness)[0] == close(terms.value(witness))
        leeway = 1e-12 * (1 + np.abs(witness))
        assert np.all((model.lower - leeway <= witness) & (witness <= model.upper + leeway))
        assert np.all(witness[model.is_integer] % 1 == 0)


def feasible_values(terms):
    return [terms.value(each) for each in map(terms.columns, every_plan(terms)) if not terms.excess(each).any()]


def assert_proves_the_best(text, random):
    terms = terms_of(text)
    values = feasible_values(terms)
    steps = list(linearisation(terms, Budget(Options()), None))
    bound = min(step.value for step in steps if isinstance(step, Bound))
    plans = [step for step in steps if not isinstance(step, Bound)]
    if not values:
        assert bound == -np.inf and not plans
        return
    for plan in plans:
        assert not terms.excess(columns := terms.columns(plan.counts)).any()
        assert plan.value == close(terms.value(columns))
    assert plans[-1].value == close(max(values))
    assert max(values) - 1e-12 * (1 + abs(bound)) <= bound <= max(values) + 1e-9 * abs(bound) + 1e-15


def any_decision(random):
    return random.choice(list(FAMILIES.values()))(random)


@pytest.mark.parametrize("family", [totals, concave, long_integers, fixed_charges, any_decision])
def test_the_relaxation_holds_every_plan(family):
    try_out(family, f"relaxed {family.__name__}", quick_or_long(16, 40), assert_relaxation_holds)


@pytest.mark.parametrize("family", [totals, concave, long_integers, fixed_charges, any_decision])
def test_linearisation_proves_the_best_plan(family):
    try_out(family, f"linearised {family.__name__}", quick_or_long(16, 40), assert_proves_the_best)


def test_the_method_agrees_with_the_naive_interpreter():
    try_out(
        totals,
        "by linearisation",
        quick_or_long(12, 30),
        lambda text, _: assert_search_is_honest(text, method="linearisation"),
    )


def assert_bounds_every_plan(text, random):
    terms = terms_of(text)
    budget = Budget(Options())
    if isinstance(prepared := frank_wolfe.prepare(terms, budget), Refusal):
        raise naive.TooLarge(prepared.cause.message)
    *_, bound = prepared.run(budget, None)
    assert max(feasible_values(terms)) <= bound.value < np.inf


def test_frank_wolfe_bounds_every_plan():
    try_out(concave, "concave", quick_or_long(15, 30), assert_bounds_every_plan)


def test_lifted_tangents_know_that_a_lone_member_cannot_be_split():
    """Spread over all thirty faults, the two crews would gain 2.32."""
    text = """logvar F in 1..30
logvar C in 1..2
action Goes(C): 1..30
utility mended = 1 - exp(sum(log(0.2) * (Goes(C) == F) / C for C))
solve meu
"""
    terms = lower_to_terms(pdecm.load(text).lowering).terms
    budget = Budget(Options())
    *_, bound = frank_wolfe.prepare(terms, budget).run(budget, None)
    best = 0.8 + 1 - 0.2**0.5
    assert best <= bound.value <= 1.02 * best


def solved(text):
    [result] = pdecm.load(text).run(method="linearisation").results
    return result.json()


def test_lot_sizes_are_those_of_wagner_and_whitin():
    demands = [20 + 37 * period % 50 for period in range(1, 11)]
    costs = [0]
    for end in range(1, 11):
        holding = [sum(ahead * demand for ahead, demand in enumerate(demands[start:end])) for start in range(end)]
        costs.append(min(costs[start] + 130 + holding[start] for start in range(end)))
    head = """logvar T, U in 1..10
action Make(T): 0..500
let Stock(T) = sum(Make(U) - (20 + 37 * U % 50) for U where U <= T)
utility setups = -130 * (Make(T) > 0)
solve meu
"""
    never_short = "utility holding = -Stock(T)\nrequire Stock(T) >= 0\n"
    dearly_short = "utility holding = -max(0, Stock(T)) - 500 * max(0, -Stock(T))\n"
    for phrasing in never_short, dearly_short:
        result = solved(head + phrasing)
        assert (result["status"], result["expected_utility"]) == ("optimal", close(-costs[-1]))


def test_the_relaxation_pays_for_all_the_capacity_that_it_fills():
    terms = terms_of("""logvar C in 1..12
logvar L in 1..8
action Place(C): 1..8
require sum((10 + C) * (Place(C) == L) for C) <= 40
utility hire = -any(Place(C) == L for C)
solve meu
""")
    counts = np.zeros(terms.options, np.int64)
    counts[terms.starts] = 1
    posed = Posed(Relaxation(terms).formulate(terms.columns(counts), -np.inf, np.inf)[0])
    point = LinearRelaxation(posed.programme, posed.continuous).solve(Budget(Options()))
    assert point.bound == pytest.approx(-sum(range(11, 23)) / 40)


def test_diminishing_returns_on_long_integers_are_proved_before_any_local_search():
    text = """logvar M in 1..60
action Spend(M): 0..100
utility sales = (5 + M % 7 + M / 50) * sqrt(Spend(M)) - Spend(M)
require sum(Spend(M) for M) <= 500
require sum(Spend(M) for M where M % 2 == 0) <= 200
solve meu
"""
    prepared = prospects.prepare("linearisation", True, terms_of(text), Budget(Options()))
    assert not isinstance(prepared, Refusal)


def test_a_dear_continuous_column_is_not_fixed_by_its_reduced_cost():
    text = """action A: 0..30
action B: 0..30
utility remainder = -100 * ((A + B - 1) % 4)
utility jump = (B - 2 * A > 1) * (A / 3 - B - 2.5)
utility steep = -100 * exp(0.2 * (A + 0.5 * B - 7))
utility own = 0.2 * (0.37 * A + B)
solve meu
"""
    assert_proves_the_best(text, None)


@pytest.mark.parametrize("worth", ["sqrt(Spend)", "sqrt(200) * sqrt(Spend / 200)"])
def test_a_curve_on_an_integer_is_cut_by_secants_in_any_scale(worth):
    terms = terms_of(f"action Spend: 0..200\nutility sales = {worth}\nsolve meu\n")
    relaxation = Relaxation(terms)
    [outer] = relaxation.formulate(terms.columns(np.array([200, 0])), -np.inf, np.inf)[1]
    cut = outer.cuts(np.array([0]), outer.arcs.operands.at(np.array([195.5, 4.5, 0])))
    for spend in 4, 5:
        assert cut.at(terms.columns(np.array([200 - spend, spend]))) == pytest.approx(0, abs=1e-12)
