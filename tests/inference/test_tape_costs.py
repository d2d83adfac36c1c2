"""The tape counts its memory before it takes any, and keeps to the budget in force."""

import tracemalloc

import numpy as np
import pytest

import pdecm
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.budget import Budget, OutOfTime
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.shattering import Blocked


def counted(people, values, weight):
    return f"logvar X, Y, Z in 1..{people}\nprv S(X): 1..{values}\nparfactor p = exp({weight})\n"


PAIRS = "0.01 * abs(S(X) - S(Y))"
ALARM = "prv A: bool\nprob A = if count(S(X) for X) > 2000 then 0.9 else 0.2\nobserve A = true\n"
MODELS = {
    "many individuals": counted(100, 4, PAIRS),
    "many types": counted(3, 50, PAIRS),
    "triples": counted(4, 14, "0.001 * abs(S(X) - S(Y) * S(Z))"),
    "huge weights": "logvar X, Y in 1..50000\nprv S(X): bool\nparfactor p = exp(30000 * S(X) * share(S(Y) for Y)^2)\n",
    "a long chain": "logvar T in 2..30000\nprv S(T): 1..4\nparfactor p = T % 7 + (S(T) == S(T - 1)) + 1 where T > 2\n",
    "a wide chain": "logvar T in 1..80\nprv S(T): 1..60\nparfactor p = 1 + abs(S(T) - S(T - 1)) where T > 1\n",
    "a long convolution": "logvar X in 1..200000\nprv S(X): bool\nprob S(X) = if X < 9999 then 0.1 else 0.005\n"
    + ALARM,
    "short convolutions": "logvar X in 1..20000\nprv S(X): bool\nprob S(X) = X / 100000\n" + ALARM,
    "degrees": "logvar X, Y in 1..14\nprv S(X): bool\nprv F(X, Y): bool where X != Y\n"
    "parfactor both = F(X, Y) == F(Y, X)\nparfactor few = count(F(X, Y) for Y) <= 1 + S(X)\n",
}


def probed(text):
    lowering = pdecm.load(text).lowering
    variable, family = next(iter(lowering.variables.families.items()))
    return lowering.graph([lowering.marginals(variable, np.unique(family.nodes))])


@pytest.mark.parametrize("name", MODELS)
def test_the_counted_memory_bounds_the_real_peak(name):
    graph = probed(MODELS[name])
    Elimination(graph).run()  # so that no import is measured
    tracemalloc.start()
    try:
        plan = Elimination(graph)
        plan.run()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= plan.cost.memory <= 5 * peak


@pytest.mark.parametrize("name", MODELS)
def test_past_the_memory_limit_it_declines_before_it_takes_the_memory(name):
    graph = probed(MODELS[name])
    limit = Elimination(graph).cost.memory / 2
    tracemalloc.start()
    try:
        with Budget(Options(memory_limit=limit / 1e9)).in_force(), pytest.raises(Blocked, match="memory"):
            Elimination(graph)
        assert tracemalloc.get_traced_memory()[1] <= limit
    finally:
        tracemalloc.stop()


def test_a_larger_memory_limit_lets_more_be_exact():
    graph = probed("logvar X, Y in 1..27\nprv S(X): bool\nparfactor p = 1 + X / Y * (S(X) == S(Y)) where X < Y\n")
    with pytest.raises(Blocked):
        Elimination(graph, by_buckets=True)
    with Budget(Options(memory_limit=32)).in_force():
        assert Elimination(graph, by_buckets=True).cost.memory < 32e9


def test_planning_and_running_stop_at_the_deadline():
    graph = probed(MODELS["many individuals"])
    plan = Elimination(graph)
    with Budget(Options()).renewed(-1).enforced().in_force():
        with pytest.raises(OutOfTime):
            Elimination(graph)
        with pytest.raises(OutOfTime):
            plan.run()


def test_a_plan_that_forgets_its_tables_runs_again():
    plan = Elimination(probed(MODELS["triples"]))
    first = plan.run().log_z
    plan.forget()
    assert plan.run().log_z == first
