"""What a user gets of a model with a queue."""

import json
import math

import pytest

import pdecm
from pdecm.common import limits
from pdecm.editor.lexer import PdecmLexer
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.limid.queues import policy_iteration, queries, valuation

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


STORMS = """
param machines = 300
logvar K in 1..machines
logvar T in 1..4
prv Storm(T): bool
prv Down(K, T): bool
action Repair(K, T): bool given Down(K, T) by priority over T
prob Storm(T) = 0.3
prob Down(K, 1) = 0.2
prob Down(K, T + 1) = if Down(K, T) then (if Repair(K, T) then 0.1 else 1) else 0.1 + 0.2 * Storm(T)
utility outage = -10 * Down(K, T) - Storm(T)
restrict Repair(K, T) = true at most machines / 10 per T
solve meu
"""


def test_queries_by_counts_agree_with_those_one_by_one(monkeypatch):
    asked = [
        "count(Down(K, 4) for K)",
        "share(Down(K, T) for K)",
        "utility",
        "Down(5, 3) + 2 * Down(machines, 3)",
        "count(Repair(K, T) for K, T where K > machines / 2)",
        "max(count(Down(K, T) for K) for T) - 100 * Storm(2)",
        "any(Down(K, 2) and Repair(K, 1) and K < 9 for K) + all(Down(K, 4) for K where K > machines - 2)",
    ]
    model = pdecm.load(STORMS + "".join(f"query {each}\n" for each in asked))
    monkeypatch.setattr(valuation, "_MOST_EPISODES", 1_000)
    monkeypatch.setattr(queries, "_COUNTED_EPISODES", 1_000)
    singly = model.run().results[1:]
    monkeypatch.setattr(limits, "QUEUE_GROUNDINGS", 100)
    for one, other in zip(singly, model.run().results[1:], strict=True):
        for ground, counted in zip(one.answers, other.answers, strict=True):
            assert counted.mean == pytest.approx(ground.mean, abs=0.2 * ground.deviation)
            assert counted.deviation == pytest.approx(ground.deviation, rel=0.15)


def test_a_billion_alike_machines_are_counted_but_not_each_answered():
    billion = {"machines": 10**9}
    run = pdecm.load(STORMS + "query expected(share(Down(K, 2) for K))", billion).run()
    assert "It is 0.2" in run["query"].text()  # 0.1 + 0.1 * 0.1 + 0.8 * 0.16
    with pytest.raises(LimitError, match="each has its own answer"):
        pdecm.load(STORMS + "query Down(K, 2)", billion).run()


def test_alike_patients_are_mixed_so_that_both_limits_are_filled():
    """In millions, wards alone gain 3 and intensive care alone 4, but 2 of one and 1 of the other gain 5."""
    text = """
    logvar P in 1..6400000
    prv Ill(P): bool
    action Bed(P): {home, ward, icu} given Ill(P) by priority
    prob Ill(P) = 0.5
    utility saved = Ill(P) * ((Bed(P) == ward) + 3 * (Bed(P) == icu))
    resource Beds = 3e6
    resource Nurses = 6e6
    restrict Bed(P) = ward uses 1 of Beds
    restrict Bed(P) = icu uses 1 of Beds
    restrict Bed(P) = ward uses 0.75 of Nurses
    restrict Bed(P) = icu uses 4.5 of Nurses
    solve meu
    """
    assert 4.9e6 < best(text).expected_utility <= 5e6
    assert abs(pdecm.load(text).why("Bed(1) = icu").loses) < 1e5


def test_an_action_that_gains_nothing_has_no_score():
    frame = best(MACHINES.replace("utility parts = -3 * Repair(K, T)", ""), machines=40, crews=4).to_pandas("Repair")
    assert frame["T"].max() == 7


def test_a_stage_that_is_partly_observed_names_what_is_missing():
    result = best(MACHINES + "observe Down(K, 1) = true where K != 4")
    assert "`observe` the rest of what this stage sees, such as Down(4, 1)" in result.text()


FLEET = {"machines": 60, "periods": 5, "crews": 8}


@pytest.mark.parametrize(
    ("more", "same_as", "cost"),
    [
        ("utility prize = 1e-6 * (count(Down(K, 5) for K) < 20)", "", 0),
        ("action Insure: bool\nutility fee = -9 + 8 * Insure", "", 1),
        ("require expected(count(Repair(K, T) for K, T)) <= 20", "restrict Repair(K, T) = true at most 19", 0),
    ],
)
def test_what_the_index_policy_declines_still_gets_its_scores(monkeypatch, more, same_as, cost):
    monkeypatch.setattr(policy_iteration, "_MOST_EPISODES", 100)
    found = best(MACHINES + more, **FLEET)
    assert found.expected_utility > 1.005 * (best(MACHINES + same_as, **FLEET).expected_utility - cost)


LEARNED = """
param machines = 3
logvar K in 1..machines
logvar T in 1..2
logvar J in 1..4
param Wear(J) ~ beta(1, 3)
param rate ~ beta(2, 6)
prv Down(K, T): bool
action Repair(K, T): bool given Down(K, T) by priority over T
prob Down(K, 1) = 1
prob Down(K, T + 1) = if Repair(K, T) then BREAKS else 1
utility outage = -Down(K, T)
restrict Repair(K, T) = true at most machines / 3 per T
solve meu
"""


@pytest.mark.parametrize("machines", [3, 300, 3 * 10**8])
def test_many_uncertain_params_are_drawn_and_the_error_owns_up_to_that(machines):
    result = best(LEARNED.replace("BREAKS", "max(Wear(J) for J)"), machines=machines)
    worst = 1 - sum((-1) ** k * math.comb(4, k) / (3 * k + 1) for k in range(5))
    assert result.expected_utility == pytest.approx(-machines * (5 + worst) / 3, abs=3 * result.stderr)
    assert result.stderr > machines / 3 * 0.15 / 5_000**0.5  # the worst wear has a deviation of 0.17
    assert "draws of the uncertain params" in result.text()


def test_two_gauss_rules_that_agree_give_an_exact_value():
    result = best(LEARNED.replace("BREAKS", "rate"))
    assert (result.expected_utility, result.stderr) == (pytest.approx(-5.25), None)
    assert "simulated" not in result.text()


def test_the_farthest_nodes_of_a_gauss_rule_are_left_out():
    """There, the two chances would add up to more than 1."""
    text = LEARNED.replace("BREAKS", "rate + other").replace("beta(2, 6)", "beta(8, 92)\nparam other ~ beta(10, 90)")
    assert best(text).expected_utility == pytest.approx(-5.18)


def test_on_thousands_of_draws_the_indices_of_a_few_are_still_tried(monkeypatch):
    monkeypatch.setattr(policy_iteration, "_MOST_EPISODES", 16)  # too few to learn each machine's advantages
    priors = "logvar P in 1..3\nparam Shift(P) ~ normal(0, 1)\nprob Down(K, 1) = sigmoid(sum(Shift(P) for P) / 1000)"
    drawn = best(MACHINES.replace("prob Down(K, 1) = 0.5", priors), **FLEET)
    assert drawn.expected_utility == pytest.approx(best(MACHINES, **FLEET).expected_utility, abs=3 * drawn.stderr)
