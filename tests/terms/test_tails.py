"""Tails: their values, their changes under moves, the plans found for them, and their bounds."""

import math

import numpy as np
import pytest
from properties.search import try_out
from support import quick_or_long
from term_models import every_plan, lowered_beside_worlds, outcome_of

import pdecm
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Bound, Refusal
from pdecm.runtime.search.changes import Position, Reach
from pdecm.runtime.search.moves import Moves, alternatives
from pdecm.runtime.search.planes import ramp_floors
from pdecm.runtime.search.tails import bounds, monotone_bisection, normal, successive_linearisation
from pdecm.runtime.search.tails.cuts import Caps
from pdecm.runtime.search.wiring import Wiring
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.lowering import lower_to_terms
from pdecm.runtime.terms.summands import Summands
from pdecm.runtime.terms.sums import Sums, Variants


def risky(random, members=6, weights=("1", "X", "(0.3 * X)", "sqrt(X)", "(2.5 - X)", "(X % 2 + 1)")):
    weight = random.choice(weights)
    chance = random.choice(("0.5", "0.8", "0.15", "(0.3 + 0.4 * Act(X))"))
    lines = [f"logvar X in 1..{members}", "action Act(X): bool", "prv Hit(X): bool"]
    if random.random() < 0.4:
        lines += ["prv Cause: bool", "prob Cause = 0.3"]
        chance += " * (0.6 + 0.4 * Cause)"
    if members < 10 and random.random() < 0.25:
        lines += ["action Hedge: bool", "utility hedge = -0.2 * Hedge"]
        chance += " * (1 - 0.5 * Hedge)"
    part = random.choice(("Act(X) * Hit(X)", "Act(X) * Hit(X)", "Act(X) * (not Hit(X))", "(Hit(X) - 0.4 * Act(X))"))
    total = f"sum({weight} * {part} for X)"
    level = random.choice((0.2, 1, 2, 3.5)) * members / 6
    uses = (
        f"require {total} <= {level} with probability {random.choice((0.6, 0.9))}",
        f"require {total} >= {level} with probability {random.choice((0.3, 0.7))}",
        f"utility excess = -{random.choice((1, 4))} * max(0, {total} - {level})",
        f"utility served = 2 * min({total}, {level})",
        f"utility ruin = -3 * ({total} > {level})",
        f"utility spread = -0.1 * ({total} - {level})^2",
    )
    lines += [f"prob Hit(X) = {chance}", f"utility own = {random.choice((0.7, -0.3))} * Act(X)"]
    return "\n".join([*lines, *random.sample(uses, random.choice((1, 1, 2))), "solve meu", ""])


def alike(random):
    return risky(random, members=random.choice((40, 150)), weights=("1", "2", "-1"))


def terms_of(text):
    return lower_to_terms(pdecm.load(text).lowering).terms


def steps_of(method, terms, incumbent=None):
    budget = Budget(Options()).renewed(60)
    prepared = method.prepare(terms, budget)
    return [] if isinstance(prepared, Refusal) else list(prepared.run(budget, incumbent))


def test_values_and_changes_agree_with_the_naive_interpreter():
    kinds = set()

    def check(text, random):
        lowered, worlds = lowered_beside_worlds(text)
        terms = lowered.terms
        kinds.update(gates.function for gates in terms.gates if gates.kind is Kind.TAIL)
        counts = random.choice(every_plan(terms))
        position = Position(Wiring(terms), counts)
        moves = Moves.between(*alternatives(terms, np.flatnonzero(counts)))
        changes = Reach(position.wiring, moves).changes(position, moves.amount)
        move = random.randrange(moves.count)
        outcome = outcome_of(lowered, worlds, moves.made(counts, np.array([move])))
        assert position.allows(changes)[move] == outcome.is_feasible()
        assert position.value + changes.gains[move] == pytest.approx(outcome.expected_utility(), abs=1e-10)

    try_out(risky, "tail values", quick_or_long(12, 25), check)
    assert {Kind.STEP, Kind.RAMP} <= kinds


@pytest.mark.parametrize("family", [risky, alike])
def test_plans_are_feasible_and_bounds_hold(family):
    def check(text, random):
        terms = terms_of(text)
        plans = [terms.columns(counts) for counts in every_plan(terms)]
        feasible = [each for each in plans if not terms.excess(each).any()]
        best = max(map(terms.value, feasible), default=-np.inf)
        for tails in (gates for gates in terms.gates if gates.kind is Kind.TAIL):
            if tails.function is Kind.RAMP:
                floors = ramp_floors(terms, tails, random.choice(plans))
                assert all(np.all(floors.at(each) <= each[tails.columns] + 1e-9) for each in plans)
            elif tails.function is Kind.STEP:
                caps = Caps.of(terms, tails)
                for each in feasible[::5]:
                    variances = caps.variances.at(each)
                    assert np.all(caps.cuts(0.9 * variances, 1.2 * variances).at(each) <= 0)
        found = steps_of(successive_linearisation, terms)
        proof = steps_of(monotone_bisection, terms)
        for step in found + proof + steps_of(bounds, terms, found[-1] if found else None):
            if isinstance(step, Bound):
                assert step.value >= best - 1e-9
            else:
                assert not terms.excess(terms.columns(step.counts)).any()
                assert step.value == pytest.approx(terms.value(terms.columns(step.counts)))
        if proof:
            assert proof[-1].value == pytest.approx(best)

    try_out(family, f"tail bounds {family.__name__}", quick_or_long(8, 20), check)


def convolved(values, chances, copies):
    """From the least sum up."""
    masses = np.ones(1)
    for own, weights, count in zip(values, chances, copies, strict=True):
        for _ in range(count):
            masses = np.convolve(masses, np.bincount(own - own.min(), weights))
    return values.min(axis=1) @ copies + np.arange(len(masses)), masses


@pytest.mark.parametrize("outcomes", [2, 3])
def test_long_sums_and_their_variants_agree_with_direct_convolution(outcomes):
    random = np.random.default_rng(outcomes)
    count = 400
    values = np.array([random.choice(np.arange(-4, 9), outcomes, replace=False) for _ in range(count)])
    chances = random.dirichlet(np.ones(outcomes), count)
    chances[:3] = 1 / outcomes  # their characteristic functions have zeros
    copies = np.append([1, 1, 40], random.integers(0, 3, count - 3))
    owners = np.repeat(np.arange(count), outcomes)
    sums = Sums(Summands(1, np.zeros(count, int), owners, 0.05 * values.ravel(), chances.ravel()), 1.0 * copies)
    level = round(np.sum(values * chances * copies[:, None])) + 30.5
    for taken, added, amount in [(0, 7, 1), (1, 2, 1), (2, 0, 1), (2, 9, 25), (5, 6, 0)]:
        after = copies + amount * (np.eye(count, dtype=int)[added] - np.eye(count, dtype=int)[taken])
        points, masses = convolved(values, chances, after)
        entries = np.zeros(2, int), np.array([taken, added]), np.array([-amount, amount], float)
        variant = Variants(np.zeros(1, int), np.array([-0.05 * level]), *entries)
        [chance] = sums.means_of(variant, lambda _, at: 1.0 * (at > 0))
        assert chance == pytest.approx(masses[points > level].sum(), abs=1e-12)


def test_a_billion_copies():
    half = 500_000_000
    coin = Summands(1, np.zeros(1, int), np.zeros(2, int), np.array([0.0, 1.0]), np.array([0.5, 0.5]))
    [chance] = Sums(coin, np.array([2.0 * half])).means(lambda _, at: 1.0 * (at > 0), np.array([-half - 0.5]))
    assert chance == pytest.approx((1 - (1 - 1 / (8 * half)) / math.sqrt(math.pi * half)) / 2, abs=1e-10)


def test_normal_scores_are_within_their_stated_error():
    scores = np.linspace(-20, 5.9, 3001)
    chances = np.array([math.erfc(-z / math.sqrt(2)) / 2 for z in scores])
    assert np.abs(normal.score(chances) - scores).max() < normal.SCORE_ERROR / 2


def test_overbooking_is_proved():
    terms = terms_of("""logvar P in 1..40000
action Sell(P): bool
prv Shows(P): bool
prob Shows(P) = 0.9
utility fares = Sell(P)
require count(Sell(P) and Shows(P) for P) <= 30000 with probability 0.99
solve meu
""")

    def risk(sold):
        ways = (math.lgamma(sold + 1) - math.lgamma(k + 1) - math.lgamma(sold - k + 1) for k in range(30001, sold))
        return sum(math.exp(w + k * math.log(0.9) + (sold - k) * math.log(0.1)) for k, w in enumerate(ways, 30001))

    *_, plan, bound = steps_of(monotone_bisection, terms)
    assert plan.value == bound.value
    assert risk(round(plan.value)) <= 0.01 < risk(round(plan.value) + 1)


def test_a_threshold_that_any_part_crosses_is_no_tail():
    terms = terms_of("""logvar X in 1..40
action Act(X): bool
prv Hit(X): 0..2
prob Hit(X) = [0.9, 0.06, 0.04]
utility harm = -(sum(Act(X) * sqrt(X) * (Hit(X) + Hit(X)^2) for X) > 1.5)
solve meu
""")
    counts = np.tile([0, 1], 40)
    assert Kind.TAIL not in [gates.kind for gates in terms.gates]
    assert terms.value(terms.columns(counts)) == pytest.approx(0.9**40 - 1)


@pytest.mark.parametrize("premium", [0.5, 50])
def test_a_hedge_is_taken_if_it_pays(premium):
    def best(hedge):
        terms = terms_of(f"""logvar X in 1..100
action Grant(X): bool
{hedge}
prv Defaults(X): bool
prob Defaults(X) = (0.1 + X / 1000) * (1 - 0.5 * Hedge)
utility interest = Grant(X) * (0.2 + X / 200)
utility premium = -{premium} * Hedge
require sum((1 + X % 5) * Grant(X) * Defaults(X) for X) <= 20 with probability 0.95
solve meu
""")
        return steps_of(successive_linearisation, terms)[-1].value

    assert best("action Hedge: bool") == pytest.approx(max(best("param Hedge = 0"), best("param Hedge = 1")), rel=0.005)


def lending(capital, amount="(1 + X % 13)"):
    return terms_of(f"""logvar X in 1..300
action Grant(X): bool
prv Slump: bool
prv Defaults(X): bool
prob Slump = 0.1
prob Defaults(X) = (0.02 + X % 7 / 100) * (1 + 3 * Slump)
utility interest = Grant(X) * (1 + X % 13) * (0.1 + X / 1000)
require sum({amount} * Grant(X) * Defaults(X) for X) <= {capital} with probability 0.98
solve meu
""")


def test_a_looser_limit_gives_no_worse_a_plan():
    values = [steps_of(successive_linearisation, lending(capital))[-1].value for capital in range(100, 125, 2)]
    assert values == sorted(values)


def test_amounts_with_no_lattice_are_rounded_against_the_plan():
    fine = lending(150.5, "(1 + X % 13 + sqrt(X) / 100000)")
    plan = steps_of(successive_linearisation, fine)[-1]
    assert isinstance(plan, Solution)
    whole = lending(150)
    assert not whole.excess(whole.columns(plan.counts)).any()
    assert plan.value >= 0.995 * steps_of(successive_linearisation, whole)[-1].value
    assert np.isnan(fine.reported_columns(plan.counts)[fine.options :]).all()
