"""The search over tables across its thresholds, and under a time limit, a memory limit and Ctrl-C."""

import signal

import pytest
from limids import COLUMNS, ENUMERATION, FLEET, HERD, INDUCTION, PIGS, UPDATING, best

import pdecm
from pdecm.common import limits
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.limid.solvers import METHODS, best_policy, forecast_policy
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

QUEUE = HERD.replace("solve meu", "utility queue = -max(0, count(Treat(A) for A) - 20)\nsolve meu")
CHAIN = """
param steps = 5
logvar T in 1..steps
prv Wet(T): bool
prob Wet(1) = 0.5
prob Wet(T + 1) = if Wet(T) then 0.8 else 0.3
action Cover: bool given Wet(steps - 1)
utility dry = Cover * (3 * Wet(steps) - 1)
solve meu
"""


def searched(text, params, **options):
    """The policy, and the forecast for it."""
    lowering = pdecm.load(text, params).lowering
    budget = Budget(Options(**options))
    return best_policy(lowering, budget.for_search()), forecast_policy(lowering, budget.for_search())


def idle_value(text, params):
    return searched(text, params, methods=("doing nothing",))[0].expected_utility


def test_a_fleet_keeps_its_worth_across_the_limit_on_candidates(monkeypatch):
    months = [9, 10, 11]
    proved = [best(FLEET, months=each, trucks=9, slots=3).expected_utility for each in months]
    monkeypatch.setattr(limits, "POLICY_CANDIDATES", 2_000)
    results = [best(FLEET, months=each, trucks=9, slots=3) for each in months]
    assert (results[0].method, results[-1].method) == (INDUCTION, COLUMNS)
    for result, value in zip(results, proved, strict=True):
        assert result.expected_utility == pytest.approx(value, rel=2e-3)
        assert result.bound >= value - 1e-6


def test_pigs_beat_doing_nothing_across_the_limit_on_nodes(monkeypatch):
    monkeypatch.setattr(limits, "POLICY_NODES", 10)
    results = [best(PIGS, months=months).json() for months in range(3, 7)]
    assert {result["method"] for result in results} == {INDUCTION, ENUMERATION}
    assert all(result["status"] == "optimal" and result["gain"] > 0 for result in results)


@pytest.mark.parametrize(
    ("text", "params", "method"),
    [
        (QUEUE, {"n": 25, "doses": 10}, ENUMERATION),
        (CHAIN, {"steps": 90}, INDUCTION),
        (CHAIN, {"steps": 110}, ENUMERATION),
        (PIGS, {"months": 40}, INDUCTION),
    ],
    ids=["few", "short", "long", "pigs"],
)
def test_the_forecast_names_the_method_that_runs(text, params, method, monkeypatch):
    monkeypatch.setattr("pdecm.runtime.limid.solvers._MANY_PLACES", 100)
    policy, trace = searched(text, params)
    assert policy.method == trace.chosen.method == method
    assert {entry.method for entry in trace.entries} == set(METHODS)
    assert policy.expected_utility > idle_value(text, params)


@pytest.mark.parametrize(("months", "method"), [(12, INDUCTION), (17, INDUCTION), (18, COLUMNS), (40, COLUMNS)])
def test_a_long_fleet_is_forecast_to_need_prices(months, method, monkeypatch):
    monkeypatch.setattr(limits, "TERM_SCENARIOS", 4)  # so that the methods on terms, which come later, decline at once
    lowering = pdecm.load(FLEET, {"months": months}).lowering
    assert forecast_policy(lowering, Budget(Options()).for_search()).chosen.method == method


@pytest.mark.parametrize("method", [None, *METHODS[1:]])
@pytest.mark.parametrize(
    ("text", "params"), [(FLEET, {"months": 4}), (HERD, {"n": 10**6, "doses": 1000})], ids=["fleet", "herd"]
)
def test_no_time_limit_leaves_a_plan_worse_than_doing_nothing(text, params, method):
    policy, _ = searched(text, params, time_limit=1e-6, methods=(method,) if method else ())
    assert policy.expected_utility >= idle_value(text, params)
    assert (policy.slack >= 0).all()


@pytest.mark.parametrize(
    ("text", "params", "phase"),
    [(FLEET, {"months": 24}, "Column generation"), (QUEUE, {"n": 300, "doses": 100}, "Single policy updating")],
    ids=["fleet", "queue"],
)
def test_ctrl_c_keeps_the_best_plan_so_far(text, params, phase):
    reported = []

    def press(progress):
        if progress.activity == phase and progress.best is not None and not reported:
            reported.append(progress.best)
            signal.raise_signal(signal.SIGINT)

    policy, _ = searched(text, params, report=press, methods=(phase.lower(),), gap=1e-9)  # so it cannot stall
    assert policy.interrupted
    assert policy.expected_utility == pytest.approx(reported[0])
    assert policy.expected_utility > idle_value(text, params)


def test_induction_past_the_memory_limit_declines_beforehand():
    model = pdecm.load(FLEET, {"months": 17})
    trace = forecast_policy(model.lowering, Budget(Options(memory_limit=0.02)).for_search())
    (induction,) = (entry for entry in trace.entries if entry.method == INDUCTION)
    assert (induction.verdict, trace.chosen.method) == ("declines", COLUMNS)
    with pytest.raises(LimitError, match=r"backward induction declines: it needs .* GB of memory"):
        model.run(method=INDUCTION, memory_limit=0.02)


def test_a_queue_too_long_to_list_gets_a_bound_and_no_worse_a_plan_than_single_updates():
    searched_on_terms = best(QUEUE, n=200, doses=10)
    assert searched_on_terms.bound is not None
    assert searched_on_terms.expected_utility >= best(QUEUE, UPDATING, n=200, doses=10).expected_utility - 1e-9
