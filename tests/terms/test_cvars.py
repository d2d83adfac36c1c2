"""`cvar` as a term: its values, the planes below it, and every solver's plans and bounds."""

from contextlib import suppress
from functools import cache
from itertools import count

import numpy as np
import pytest
from properties.search import try_out
from support import quick_or_long
from term_models import every_plan, lowered_beside_worlds, outcome_of
from test_tails import convolved, terms_of

import pdecm
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Bound, Refusal
from pdecm.runtime.search.changes import Position, Reach
from pdecm.runtime.search.moves import Moves, alternatives
from pdecm.runtime.search.planes import cvar_floors
from pdecm.runtime.search.solvers import SOLVERS
from pdecm.runtime.search.tails.rounding import rounded
from pdecm.runtime.search.wiring import Wiring
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.summands import Summands
from pdecm.runtime.terms.sums import Sums

LAYERS = (
    "max(0, Total - {low})",
    "min(Total, {high})",
    "Total - Hedge * min({high}, max(0, Total - {low}))",
    "Total - 0.8 * max(0, min(Total, {high}) - {low})",
    "2 * max(0, {high} - Total) - 0.3 * Hedge",
    "min({low}, max(0, {high} + Hedge - Total))",
    "(1 - 0.4 * Hedge) * Total",
    "max(Total, {high} - 2 * Hedge) - Total",
    "abs(Total - {high})",
    "min(Total, {low}) - 2 * Hedge * max(0, Total - {high})",
)


def exposed(random, members=6, weights=("1", "X", "(0.3 * X)", "sqrt(X)", "(2.5 - X)"), losses=("Total",)):
    steps = random.choice((2, 9)) if members < 4 else 1
    chance = random.choice(("0.5", "0.8", "0.15", f"(0.5 - 0.4 * Act(X) / {steps})"))
    lines = [f"logvar X in 1..{members}", f"action Act(X): 0..{steps}", "prv Hit(X): bool"]
    if has_hedge := "Hedge" in (loss := random.choice(losses)) or (members == 6 and random.random() < 0.2):
        lines += ["action Hedge: bool", "utility hedge = -0.2 * Hedge"]
    if members != 6 or random.random() < 0.5:
        lines += ["prv Cause: bool", f"prob Cause = {random.choice(('0.3', '0.3 - 0.2 * Hedge')[: 1 + has_hedge])}"]
        chance += " * (0.6 + 0.4 * Cause)"
    part = random.choice(("Act(X) * Hit(X)", "Act(X) * (not Hit(X))", f"({steps} * Hit(X) - 0.4 * Act(X))"))
    total = f"sum({random.choice(weights)} * {part} for X)"
    if members < 4:  # enough worlds for a tail, with few plans
        lines += ["prv Old(X): bool", "prob Old(X) = 0.2", "prv Fine: 0..2", "prob Fine = [0.6, 0.3, 0.1]"]
        total += " + count(Old(X) for X) + Fine"
    scale = steps * members / 6
    loss = loss.format(low=0.7 * scale, high=2.5 * scale)
    level = random.choice((0.5, 0.9, 0.99))
    uses = (
        f"require cvar({loss}, {level}) <= {random.choice((1.013, 3.017, 6.019)) * scale}",
        f"utility worry = -{random.choice((0.2, 0.9))} * cvar({loss}, {level})",
        f"utility thrill = 0.3 * cvar({loss}, {level})",
        f"require cvar({loss}, 0.7) - 0.5 * cvar(-({loss}), 0.6) >= {1.013 * scale}",
    )
    lines += [f"prob Hit(X) = {chance}", f"let Total = {total}", f"utility own = {random.choice((0.7, -0.3))} * Act(X)"]
    chosen = dict.fromkeys(random.choices(uses, (3, 2, 1, 1), k=random.choice((1, 1, 2))))
    return "\n".join([*lines, *chosen, "solve meu", ""])


def layered(random):
    return exposed(random, losses=LAYERS)


def in_steps(random):
    return exposed(random, members=2)


def alike(random):
    return exposed(random, members=40, weights=("1", "2", "-1"), losses=("Total", "Total", *LAYERS[:2]))


@pytest.mark.parametrize("family", [exposed, layered, in_steps])
def test_values_and_changes_agree_with_the_naive_interpreter(family):
    functions = set()

    def check(text, random):
        lowered, worlds = lowered_beside_worlds(text)
        terms = lowered.terms
        functions.update(each.branches.function for each in terms.gates if isinstance(each, Cvars))
        counts = random.choice(every_plan(terms))
        position = Position(Wiring(terms), counts)
        moves = Moves.between(*alternatives(terms, np.flatnonzero(counts)))
        changes = Reach(position.wiring, moves).changes(position, moves.amount)
        move = random.randrange(moves.count)
        outcome = outcome_of(lowered, worlds, moves.made(counts, np.array([move])))
        assert position.allows(changes)[move] == outcome.is_feasible()
        assert position.value + changes.gains[move] == pytest.approx(outcome.expected_utility(), abs=1e-9)

    try_out(family, f"cvar values {family.__name__}", 14 if family is layered else 6, check)
    assert (Kind.RAMP if family is layered else Kind.LINEAR) in functions


def first_steps(solver, terms):
    """A search is cut short once it has asked so often whether it may go on."""
    asked = count()
    budget = Budget(Options()).renewed(60).until(lambda: next(asked) > 150)
    with suppress(LimitError):
        if not isinstance(prepared := solver.prepare(terms, budget), Refusal):
            yield from prepared.run(budget, None)


@pytest.mark.parametrize("family", [exposed, layered, in_steps, alike])
def test_each_solver_has_feasible_plans_and_true_bounds(family):
    def check(text, random):
        terms = terms_of(text)
        plans = [terms.columns(counts) for counts in every_plan(terms)]
        best = max((terms.value(each) for each in plans if not terms.excess(each).any()), default=-np.inf)
        for cvars in (gates for gates in terms.gates if isinstance(gates, Cvars)):
            floors = cvar_floors(terms, cvars, random.choice(plans))
            assert all(np.all(floors.at(each) <= each[cvars.columns] + 1e-9) for each in plans)
        for solver in SOLVERS:
            for step in first_steps(solver, terms):
                assert (step.value if isinstance(step, Bound) else step.bound) >= best - 1e-8, solver.name
                if not isinstance(step, Bound):
                    assert not terms.excess(columns := terms.columns(step.counts)).any(), solver.name
                    assert step.value == pytest.approx(terms.value(columns)), solver.name
        if best > -np.inf:
            (result,) = pdecm.load(text).run().results
            assert (result.status, result.json()["expected_utility"]) == ("optimal", pytest.approx(best))

    try_out(family, f"cvar bounds {family.__name__}", quick_or_long(2, 3), check)


@pytest.mark.parametrize("strides", [(0, 1), (0, 1, 3, 5), (0, -2, -3)])
def test_series_agree_with_direct_convolution(strides):
    random = np.random.default_rng(0)
    values = np.outer(random.integers(1, 8, 200), strides)
    chances = random.dirichlet([40, *[1] * (len(strides) - 1)], 200)
    chances[0] = 1 / len(strides)  # it has no series
    owners = np.arange(values.size) // len(strides)
    sums = Sums(Summands(1, np.zeros(200, int), owners, 0.5 * values.ravel(), chances.ravel()), np.ones(200))
    level = round(np.sum(values * chances)) + 10.5
    found = sums.covariances(lambda _, at: 1.0 * (at > 0), np.array([-0.5 * level]))
    for own in range(4):
        points, masses = convolved(values, chances, 1 * (np.arange(200) != own))
        above = [masses[points + value > level].sum() for value in values[own]]
        moments = 0.5 * chances[own] * (values[own] - values[own] @ chances[own])
        assert found[own] == pytest.approx(moments @ above, abs=1e-12)


def fine(use):
    return f"""logvar X in 1..19
action Act(X): bool
prv Hit(X): bool
prob Hit(X) = if X % 3 == 0 then 0.8 else 0.1
let Total = sum(sqrt(X) * (1 - 2 * (X % 4 == 0)) * (Hit(X) and not Act(X)) for X)
require sum(X * Act(X) for X) <= 2
utility own = -0.01 * X * Act(X)
{use}
solve meu
"""


@cache
def fine_totals(spared):
    """The values of that total, from the highest down, and their chances."""
    values, chances = np.zeros(1), np.ones(1)
    for x in set(range(1, 20)) - {spared}:
        chance = 0.1 if x % 3 else 0.8
        values = np.append(values, values + x**0.5 * (1 if x % 4 else -1))
        chances = np.append(chances * (1 - chance), chances * chance)
    order = np.argsort(-values)
    return values[order], chances[order]


def fine_cvar(spared):
    values, chances = fine_totals(spared)
    return values @ np.diff(np.minimum(np.cumsum(chances), 0.05), prepend=0) / 0.05


def test_rounding_brackets_amounts_that_have_no_lattice():
    terms = terms_of(fine("require cvar(Total, 0.95) <= 1\nrequire expected(max(0, Total - 12)) <= 0.5"))
    counts = np.where(np.isin(np.arange(terms.options), terms.starts), 1, 0)
    low, high = (np.sort(rounded(terms, side).columns(counts)[terms.options :]) for side in (False, True))
    values, chances = fine_totals(0)
    truth = np.sort([fine_cvar(0), np.maximum(values - 12, 0) @ chances])
    assert np.all((low < truth) & (truth < high) & (high - low < 5e-3))


def test_a_utility_on_such_amounts_is_within_its_stated_error():
    (result,) = pdecm.load(fine("utility worry = -cvar(Total, 0.95)")).run().results
    best = max(-0.01 * x - fine_cvar(x) for x in range(3))
    assert result.status == "approximate"
    assert abs(result.expected_utility - best) <= result.stderr < 3e-3
    assert result.bound >= best
