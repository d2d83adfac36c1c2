"""Limits and penalties on the tail of a loss whose amounts are long integers or real numbers, beside all its worlds."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.optimize import linprog

import pdecm

LOANS = 11
EACH = np.arange(1, LOANS + 1)
WORLDS = np.array(list(product([0, 1], repeat=LOANS)))
BOOK = f"""
logvar L in 1..{LOANS}
prv Defaults(L): bool
action Lend(L): 0..10000
prob Defaults(L) = 0.01 + L / 400
let Loss = sum(Lend(L) * Defaults(L) for L)
utility margin = (0.03 + L / 300) * Lend(L)
require cvar(Loss, 0.95) <= 4000
resource Cash = 100000
restrict Lend(L) uses Lend(L) of Cash
solve meu
"""


def _cvar(losses, chances, level):
    order = np.argsort(-losses)
    ahead = np.cumsum(chances[order]) - chances[order]
    return np.clip(1 - level - ahead, 0, chances[order]) @ losses[order] / (1 - level)


def test_long_exposures_come_near_the_programme_of_rockafellar_and_uryasev(monkeypatch):
    monkeypatch.setattr("pdecm.common.limits.CVAR_SCENARIOS", 64)  # as if there were too many loans to list the worlds
    chances = np.where(WORLDS, 0.01 + EACH / 400, 0.99 - EACH / 400).prod(axis=1)
    margins = 0.03 + EACH / 300
    count = len(WORLDS)
    rows = sparse.block_array(
        [
            [WORLDS, -np.ones((count, 1)), -sparse.eye_array(count)],
            [None, np.ones((1, 1)), chances[None] / 0.05],
        ]
    )
    most = -linprog(np.append(-margins, np.zeros(count + 1)), rows, np.append(np.zeros(count), 4000)).fun
    best = pdecm.load(BOOK).run(jobs=1)["meu"]
    lent = best.to_pandas()["Lend"].astype(int).to_numpy()
    assert (best.status, best.method) == ("feasible", "grid refinement")
    assert best.expected_utility == pytest.approx(margins @ lent)
    assert 0.97 * most <= best.expected_utility <= most <= best.bound
    assert _cvar(WORLDS @ lent, chances, 0.95) <= 4000
    assert best.resources[0]["used"] == lent.sum()


@pytest.mark.parametrize("is_a_cvar", [True, False])
def test_a_rule_under_a_penalty_on_real_amounts_is_worth_what_it_says(is_a_cvar):
    sites = np.arange(1, 19)
    best = pdecm.load(f"""
        logvar J in 1..{len(sites)}
        prv Fails(J): bool
        prv Warns(J): bool
        action Guard(J): bool given Warns(J)
        prob Fails(J) = 0.05 + J / 100
        prob Warns(J) = if Fails(J) then 0.7 else 0.2
        let Loss = sum(100 * sqrt(J + 0.5) * (Fails(J) and not Guard(J)) for J)
        utility guards = -90 * Guard(J)
        utility risk = -{"0.5 * cvar(Loss, 0.9)" if is_a_cvar else "max(0, Loss - 200)"}
        solve meu
    """).run(jobs=1, time_limit=5)["meu"]
    guards = (best.to_pandas("Guard")["Guard"] == "true").to_numpy().reshape(-1, 2)
    fails = 0.05 + sites / 100
    losses, chances = np.zeros(1), np.ones(1)
    for amount, hit in zip(100 * np.sqrt(sites + 0.5), fails * (~guards @ [0.3, 0.7]), strict=True):
        losses, chances = np.append(losses, losses + amount), np.append(chances * (1 - hit), chances * hit)
    risk = 0.5 * _cvar(losses, chances, 0.9) if is_a_cvar else chances @ np.maximum(losses - 200, 0)
    worth = -90 * (fails @ (guards @ [0.3, 0.7]) + (1 - fails) @ (guards @ [0.8, 0.2])) - risk
    assert best.status == "approximate"
    assert abs(best.expected_utility - worth) <= best.stderr < 1
    assert worth > best.json()["doing_nothing"] + 10


def test_a_query_of_a_portfolio_over_scenarios_is_exact_under_its_plan():
    assets, scenarios = np.arange(1, 13), np.arange(1, 61)[:, None]
    best, loses = (
        pdecm.load("""
        logvar A in 1..12
        logvar S in 1..60
        data Return(S, A): number = 0.01 + sin(S * (A + 0.37))
        prv World: S
        prob World = uniform
        action Held(A): 0..3
        utility liking = -(Held(A) - 1 - A % 3)^2
        require sum(Held(A) for A) == 24
        solve meu
        query sum(Held(A) * Return(World, A) for A) < 0
        """)
        .run(jobs=1)
        .results
    )
    gains = (0.01 + np.sin(scenarios * (assets + 0.37))) @ (1 + assets % 3)
    assert loses.status == "exact"
    assert loses.json()["answers"][0]["distribution"]["true"] == pytest.approx(np.mean(gains < 0))
    assert best.text().count("\n  require (line 9)") == 1


def test_a_forecast_and_a_demand_are_conditioned_on_together(monkeypatch):
    monkeypatch.setattr("pdecm.common.limits.TERM_SCENARIOS", 30)
    best = pdecm.load("""
        prv Signal: 1..2
        prv Demand: 0..20
        action First: 0..20
        action Second: 0..10 given Signal
        prob Signal = uniform
        prob Demand = binomial(20, 0.3 * Signal)
        let Profit = 12 * min(Demand, First + Second) - 5 * First - 6 * Second
        utility mean = Profit
        utility tail = -0.5 * cvar(-Profit, 0.9)
        solve meu
    """).run(jobs=1)["meu"]
    demand = np.arange(21)
    chances = stats.binom.pmf(demand, 20, [[0.3], [0.6]]).ravel() / 2

    def worth(first, *seconds):
        second = np.array(seconds)[:, None]
        profits = (12 * np.minimum(demand, first + second) - 5 * first - 6 * second).ravel()
        return chances @ profits - 0.5 * _cvar(-profits, chances, 0.9)

    assert best.status == "optimal"
    assert best.expected_utility == pytest.approx(max(worth(*each) for each in product(demand, range(11), range(11))))
