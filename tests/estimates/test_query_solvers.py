"""The lists of solvers for queries, ln Z and MAP: forcing each, and how time and memory choose among them."""

import pytest

import pdecm
from pdecm.common import limits
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate import world_sources
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.queries import questions, solvers

CAUSED = """logvar X in 1..3
prv Storm: bool
prv Late(X): bool
prob Storm = 0.3
prob Late(X) = if Storm then 0.7 else X / 10
"""
SEEN = CAUSED + "observe Late(1) = true\n"
ALIKE = SEEN.replace("X / 10", "0.1")
MANY = ALIKE.replace("1..3", "1..20")
COUNT = "query count(Late(X) for X)"
VALUES = ["false", "true", *map(str, range(21))]
FORCED = [
    *((SEEN + "query Late(X)", name) for name in ("Gibbs sampling", "ground belief propagation", "belief propagation")),
    *((SEEN + COUNT, name) for name in ("backward sampling", "Gibbs sampling")),
    (MANY + COUNT, "cutset sampling"),
    (SEEN + COUNT, "lifted variable elimination"),
    (CAUSED + "query Late(X)", "forward sampling"),
    (CAUSED + COUNT, "forward sampling"),
    (SEEN + "solve logz", "belief propagation"),
    (ALIKE + "solve map", "search on groups"),
    (SEEN + "solve map", "simulated annealing"),
    (SEEN + "solve map Storm", "maximum posterior marginals"),
]
WIDE = """logvar R in 1..13
logvar C in 1..200
prv Wet(R, C): bool
parfactor soil = exp(0.1 * Wet(R, C))
parfactor down = exp(0.1 * (Wet(R, C) == Wet(R + 1, C)))
parfactor right = exp(0.1 * (Wet(R, C) == Wet(R, C + 1)))
query Wet(1, 1)
"""
# Its million histograms take little time to plan, and seconds to weigh.
CAMPS = """logvar X, Y, Z, U in 1..70
prv Camp(X): 1..5
parfactor apart = exp(1e-7 * abs(Camp(X) * Camp(Y) - Camp(Z) * Camp(U)))
solve logz
"""


def results(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results


def figures(result):
    if result.task == "query":
        return [answer.distribution.get(value, 0) for answer in result.answers for value in VALUES]
    return [result.log_z if result.task == "logz" else result.log_probability]


def forecast(text, **options):
    model = pdecm.load(text)
    task = model.checked.tasks[0]
    return solvers.forecast_task(solvers.problem_of(model.lowering, task), task, Budget(Options(**options)))


@pytest.mark.parametrize(("text", "method"), FORCED)
def test_a_forced_method_is_named_and_agrees_with_the_exact_answer(text, method):
    (found,) = results(text, method=method)
    assert found.method == method
    assert figures(found) == pytest.approx(figures(results(text)[0]), abs=0.015)


def test_the_names_of_the_nested_lists_are_offered():
    assert {*world_sources.METHODS, *(method for _, method in FORCED)} <= set(solvers.METHODS)


def test_a_forced_method_that_declines_is_an_error():
    with pytest.raises(LimitError, match="cutset sampling declines: the terms depend"):
        results(SEEN + COUNT, method="cutset sampling")
    with pytest.raises(LimitError, match="forward sampling declines"):
        results(SEEN + "query Late(X)", method="forward sampling")


def test_a_task_that_would_not_fit_the_time_is_estimated():
    assert forecast(CAMPS).chosen.method == "lifted variable elimination"
    assert forecast(CAMPS, time_limit=0.01).chosen.method == "belief propagation"
    (found,) = results(CAMPS, time_limit=0.01)
    assert found.method == "belief propagation" and "would take" in found.fields()["cause"]["message"]


def test_a_plan_for_ln_z_that_failed_is_sought_again_only_with_other_means(monkeypatch):
    tries = []
    summing_out = questions.summing_out
    monkeypatch.setattr(questions, "summing_out", lambda lowering: tries.append(lowering) or summing_out(lowering))
    lowering = pdecm.load(CAMPS).lowering
    assert solvers.log_partition(lowering, Budget(Options(memory_limit=0.01))).estimate
    assert tries == [lowering]
    assert questions.obstacle(lowering, Budget(Options())) is None


def test_a_cheap_query_stays_exact_when_the_time_is_spent():
    assert {each.status for each in results(SEEN + f"query Storm\n{COUNT}\nsolve logz", time_limit=1e-6)} == {"exact"}


def test_an_estimate_is_sized_to_the_time():
    text = MANY + "logvar Y in 1..20\nquery sum(Late(X) * sqrt(Y) for X)"
    (full,), (quick,) = (results(text, method="cutset sampling", time_limit=limit) for limit in (None, 0.01))
    assert quick.stderr > 1.5 * full.stderr
    assert quick.answers[0].mean == pytest.approx(full.answers[0].mean)


@pytest.mark.parametrize("method", ["Gibbs sampling", "ground belief propagation", "belief propagation"])
def test_a_method_past_the_memory_limit_declines(method):
    with pytest.raises(LimitError, match="GB of memory"):
        results(WIDE, method=method, memory_limit=1e-4)


@pytest.mark.parametrize("later", ["Total > 4", "min(Total, 3) * 2", "Total > 4 and Storm", "Total == 2 or Total > 5"])
def test_a_query_that_follows_from_an_earlier_one_is_the_same_as_alone(later):
    text = SEEN + "let Total = sum(X * Late(X) for X)\n"
    (alone,) = results(f"{text}query {later}")
    after = results(f"{text}query Total\nquery {later}")[1]
    assert after.status == "exact"
    assert after.answers[0].distribution == pytest.approx(alone.answers[0].distribution)


def test_likelihood_weighting_is_named(monkeypatch):
    text = CAUSED.replace("1..3", "1..9") + "parfactor few = 1 / (1 + sum(X * Late(X) for X))\nquery Storm\nsolve logz"
    exact = results(text)
    monkeypatch.setattr(limits, "AGGREGATE_VALUES", 5)
    for found, wanted in zip(results(text), exact, strict=True):
        assert found.method == "likelihood weighting"
        assert figures(found) == pytest.approx(figures(wanted), abs=5 * found.stderr)
