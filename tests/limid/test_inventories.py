"""Ordering rules for a stock under Poisson demand, beside value iteration."""

import numpy as np
import pytest
from scipy import stats

import pdecm

WEEKS = 4
MOST = 30
HEAD = f"""
logvar T in 1..{WEEKS}
prv Stock(T): 0..{MOST}
prv Demand(T): 0..20
action Order(T): 0..{MOST} given Stock(T)
prob Demand(T) = poisson(3 + T)
utility sales = 10 * min(Demand(T), Stock(T) + Order(T))
utility buying = -4 * Order(T) - 25 * (Order(T) > 0)
utility holding = -0.5 * Stock(T)
solve meu
"""
STEPS = [
    f"prob Stock(1) = 3\nprob Stock(T + 1) = min({MOST}, max(0, Stock(T) + Order(T) - Demand(T)))",
    f"prob Stock(T) = if T == 1 then 3 else max(0, min({MOST}, Stock(T - 1) - Demand(T - 1) + Order(T - 1)))",
    f"""prv Left(T): 0..{MOST} where T < {WEEKS}
    prob Left(T) = min({MOST}, Order(T) - min(Demand(T), Stock(T) + Order(T)) + Stock(T))
    prob Stock(1) = 3
    prob Stock(T + 1) = Left(T)""",
]


def _by_value_iteration() -> float:
    stock, order, demand = np.ix_(range(MOST + 1), range(MOST + 1), range(21))
    gain = 10 * np.minimum(demand, stock + order) - 4 * order - 25 * (order > 0) - 0.5 * stock
    worth = np.zeros(MOST + 1)
    for week in range(WEEKS, 0, -1):
        chances = np.append(stats.poisson.pmf(range(20), 3 + week), stats.poisson.sf(19, 3 + week))
        worth = ((gain + worth[np.clip(stock + order - demand, 0, MOST)]) @ chances).max(axis=1)
    return float(worth[3])


@pytest.mark.parametrize("step", STEPS)
def test_a_rule_is_proved_with_no_table_over_all_that_moves_the_stock(step, monkeypatch):
    monkeypatch.setattr("pdecm.common.limits.FACTOR_CELLS", 500_000)
    best, total, world = pdecm.load(f"{HEAD}{step}\nquery expected(utility)\nsolve map").run().results
    assert (best.status, best.method) == ("optimal", "backward induction")
    assert best.expected_utility == pytest.approx(_by_value_iteration())
    assert total.answers[0].mean == pytest.approx(best.expected_utility)
    assert "part of" not in world.text() + best.text() + str(world.json())


def test_a_hidden_cause_of_all_demands_leaves_the_tables_small():
    head = HEAD.replace("prob Demand(T) = poisson(3 + T)", "")
    demand = "prv Market: 1..100\nprob Market = uniform\nprob Demand(T) = poisson(3 + T + (Market - 50.5) / 10^4)\n"
    best = pdecm.load(head + demand + STEPS[0]).run(method="column generation")["meu"]
    assert best.expected_utility == pytest.approx(_by_value_iteration(), rel=1e-4)
