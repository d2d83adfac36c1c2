"""Limits and penalties on the tail of a loss whose amounts are long integers or real numbers, beside all its worlds."""

from itertools import product

import numpy as np
import pytest
from scipy import sparse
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
