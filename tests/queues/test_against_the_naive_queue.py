"""Whatever scores a solver returns, the naive interpreter carries them out, and must find what is claimed of them."""

import random

import pytest
from generate.queues import small_queue
from naive import Model, Worlds
from naive.queues import best_with_full_sight, carried_out, lines_of
from naive.tasks import query
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.runtime.limid.queues import policy_iteration, valuation

QUERIES = "query Worn(X, T)\nquery Work(X, T)\nquery count(Worn(X, T) for X)\n"


def check(seed, method, is_listed):
    text = small_queue(random.Random(seed)) + QUERIES
    model = Model(text)
    worlds = Worlds(model)
    run = pdecm.load(text).run(method=method, time_limit=5)
    best = run["meu"]
    frames = {name: best.to_pandas(name) for name in {action.name for action in model.actions}}
    outcome = carried_out(worlds, lines_of(model, frames))
    assert outcome.is_feasible(), text
    assert best.stderr is None or not is_listed, text
    assert best.expected_utility == pytest.approx(outcome.expected_utility(), abs=5 * (best.stderr or 0) + 1e-9), text
    if best.bound is not None:
        most = outcome.expected_utility() if model.requirements else best_with_full_sight(worlds)
        assert best.bound >= most - 1e-7 * (1 + abs(most)), text
    for task, result in zip(model.tasks[1:], run.results[1:], strict=True):
        assert (result.status == "exact") == is_listed
        for found, wanted in zip(result.answers, query(outcome, task).values(), strict=True):
            for value, chance in wanted.items():
                assert found.distribution.get(value, 0) == pytest.approx(chance, abs=5 * (result.stderr or 1e-9)), text
    return best, outcome, worlds


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    monkeypatch.setattr(policy_iteration, "_ROUNDS", 3)
    monkeypatch.setattr(policy_iteration, "_PRICED_ROUNDS", 5)
    monkeypatch.setattr(policy_iteration, "_MOST_EPISODES", 300)
    monkeypatch.setattr(valuation, "_MOST_EPISODES", 4_000)


@pytest.mark.parametrize("seed", range(quick_or_long(8, 16)))
def test_listed_worlds_give_the_value_of_the_scores(seed):
    check(seed, None, is_listed=True)


@pytest.mark.parametrize("seed", range(100, quick_or_long(106, 110)))
def test_simulated_episodes_give_the_value_of_the_scores(seed, monkeypatch):
    monkeypatch.setattr(limits, "QUEUE_LISTED_GROUNDINGS", 0)
    check(seed, "simulated policy iteration", is_listed=False)
