"""What a user gets of a model with a queue."""

import json

import pytest

import pdecm
from pdecm.editor.lexer import PdecmLexer
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.limid.queues import policy_iteration, valuation

MACHINES = """
param machines = 5
param periods = 8
param crews = 1
logvar K, J in 1..machines
logvar T in 1..periods
data Breaks(K): number = 0.1 + (K * 7 % 4) / 10
prv Down(K, T): bool
action Repair(K, T): bool given Down(K, T) by priority over T
prob Down(K, 1) = 0.5
prob Down(K, T + 1) = if Down(K, T) then (if Repair(K, T) then 0.1 else 1) else Breaks(K)
utility idle = -4 * K * Down(K, T)
utility parts = -3 * Repair(K, T)
restrict Repair(K, T) = true at most crews per T
solve meu
"""
ALIKE = MACHINES.replace("0.1 + (K * 7 % 4) / 10", "0.1").replace("-4 * K", "-9")
DAY_FIVE = "fix Repair(K, T) = false where T < 5\nobserve Down(K, T) = (K != 4) where T <= 5\n"
ITERATION = "simulated policy iteration"


@pytest.fixture(autouse=True)
def _short_searches(monkeypatch):
    monkeypatch.setattr(policy_iteration, "_ROUNDS", 4)
    monkeypatch.setattr(policy_iteration, "_PRICED_ROUNDS", 10)
    monkeypatch.setattr(policy_iteration, "_MOST_EPISODES", 500)
    monkeypatch.setattr(valuation, "_MOST_EPISODES", 4_000)


def best(text, method=None, **params):
    return pdecm.load(text, params).run(method=method)["meu"]


@pytest.mark.parametrize("method", [None, ITERATION])
def test_once_a_period_is_observed_the_result_is_its_work_list(method):
    result = best(MACHINES + DAY_FIVE, method, crews=2)
    assert [(line["group"], line["value"]) for line in result.work_list] == [
        ("K = 5, T = 5", "true"),
        ("K = 3, T = 5", "true"),
    ]
    assert result.to_pandas("Repair_now")["K"].tolist() == [5, 3]
    assert "Work list for T = 5: 2 to serve" in result.text()


def test_of_alike_machines_the_first_are_on_the_work_list():
    result = best(ALIKE + DAY_FIVE, machines=1_000, crews=5)
    assert result.to_pandas("Repair_now")["K"].tolist() == [1, 2, 3, 5, 6]


def test_the_work_list_keeps_to_a_limit_that_alike_machines_each_have():
    quota = "restrict Repair(K, T) = true at most 1 per K\nfix Repair(K, 1) = (K <= 2)\n"
    result = best(ALIKE + quota + "observe Down(K, T) = true where T <= 2", ITERATION, crews=4, periods=4)
    assert sorted(result.to_pandas("Repair_now")["K"]) == [3, 4, 5]


def test_the_scores_are_written_in_full_and_listed_in_json():
    result = best(MACHINES)
    frame = result.to_pandas("Repair")
    assert list(frame.columns) == ["K", "T", "Down(K, T)", "Repair", "priority"]
    record = json.loads(json.dumps(result.json()))
    assert record["work_list"] is None
    assert [score["priority"] for group in record["priorities"] for score in group["scores"]] == list(frame["priority"])


def test_policy_iteration_does_as_well_as_the_indices():
    assert best(MACHINES, ITERATION).expected_utility >= 1.01 * best(MACHINES).expected_utility


def test_policy_iteration_counts_what_a_machine_does_to_the_others():
    """The first machine costs least itself, but breaks all the rest."""
    text = MACHINES.replace("else Breaks(K)", "else 0.01 + 0.9 * Down(1, T)") + "observe Down(K, 1) = (K != 3)"
    result = best(text)
    assert result.method == ITERATION
    assert [line["group"] for line in result.work_list] == ["K = 1, T = 1"]


def test_a_hidden_shared_cause_that_changes_little_leaves_the_scores_as_good(monkeypatch):
    monkeypatch.setattr(policy_iteration, "_MOST_EPISODES", 16)  # too few to learn each machine's advantages
    params = {"machines": 60, "periods": 5, "crews": 8}
    cause = "prv Cause: 1..201\nprob Cause = uniform\nprob Down(K, 1) = 0.5 + (Cause - 101) / 10000"
    hidden = best(MACHINES.replace("prob Down(K, 1) = 0.5", cause), ITERATION, **params)
    assert hidden.expected_utility == pytest.approx(best(MACHINES, **params).expected_utility, abs=4 * hidden.stderr)


def test_a_chance_that_the_unpriced_queue_never_meets_is_met_with_little_to_spare():
    limit = "count(Repair(K, T) for K, T) <= 10"
    text = f"{MACHINES}require {limit} with probability 0.9\nquery {limit}"
    plan, holds = pdecm.load(text, {"machines": 16, "periods": 6, "crews": 3}).run().results
    assert 0.9 <= holds.answers[0].distribution["true"] < 1
    assert plan.expected_utility > 0.8 * plan.json()["doing_nothing"]


def test_a_query_that_no_action_bears_on_needs_no_simulation():
    text = ALIKE + "prv Wet: bool\nprob Wet = 0.3\nquery Wet"
    result = pdecm.load(text, {"machines": 10**9, "crews": 10**7}).run()["query"]
    assert (result.status, result.answers[0].distribution["true"]) == ("exact", pytest.approx(0.3))


def test_the_mean_of_the_queried_utility_is_that_of_the_plan():
    run = pdecm.load(MACHINES + "query utility").run()
    assert run["query"].answers[0].mean == pytest.approx(run["meu"].expected_utility)


def test_why_compares_the_best_scores_with_and_without_a_choice():
    contrast = pdecm.load(MACHINES).why("Repair(5, T) = false")
    without = best(MACHINES + "fix Repair(5, T) = false").expected_utility
    assert contrast.loses == pytest.approx(best(MACHINES).expected_utility - without)
    assert contrast.loses > 10


def test_a_sweep_and_the_report_take_a_queue():
    run = pdecm.load(MACHINES, {"periods": 3}).run(sweep={"crews": [1, 2]})
    assert "Sweep of crews" in run.text()
    assert "Risk: the total utility" in run.html()


def test_rules_that_seldom_use_what_they_reserve_are_told_of_the_queue():
    params = {"machines": 30, "periods": 4, "crews": 8}
    offer = best(ALIKE.replace(" by priority over T", ""), **params).by_priority
    assert offer["actions"] == [{"action": "Repair", "over": "T"}]
    assert offer["expected_utility"] == pytest.approx(best(ALIKE, **params).expected_utility, rel=0.01)
    assert best(ALIKE.replace(" by priority over T", ""), **params | {"crews": 30}).by_priority is None


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("solve map", ModelError, "`solve map` cannot take a queue"),
        ("parfactor tie = 1 + Down(1, 2)", LimitError, "where a parfactor weighs"),
        ("require expected(Repair(1, 1)) == 0.5", LimitError, "must be an inequality"),
        ("require count(Down(K, 2) for K) <= 4", LimitError, "cannot be kept in every world"),
    ],
)
def test_what_a_queue_cannot_take_is_refused(statement, error, words):
    with pytest.raises(error, match=words):
        best(MACHINES + statement)


def test_the_words_are_keywords_only_in_their_place():
    text = "action Go(over): bool given priority by priority over over where by"
    words = [word for _, style, word in PdecmLexer().get_tokens_unprocessed(text) if "Keyword" in str(style)]
    assert words == ["action", "bool", "given", "by", "priority", "over", "where"]
