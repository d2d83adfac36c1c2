"""Surveys with criterion meu, and the states of counts that alike sites have under any criterion."""

import itertools
import math
import pickle
import random
import re

import naive
import numpy as np
import pytest
from fleets import FIELD, PLANS, SITES, TARGETS, fleet
from properties.agreement import assert_agrees
from support import EXAMPLES, quick_or_long
from surveys import APPROXIMATE, budget, defines, run, run_by, survey_of, write_sheet

import pdecm
from pdecm.common import limits
from pdecm.runtime.planner.options import Options
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.belief_solvers import choose_belief
from pdecm.runtime.surveys.perfect_information import ceiling
from pdecm.runtime.surveys.valuing import mixture_valuer, solving_valuer

VARIETIES = [(plan, "alarms", "meu") for plan in PLANS]
VARIETIES += [(plan, sites, "meu") for sites, plan in zip(list(SITES)[1:], itertools.cycle(["service", "recall"]))]
VARIETIES += [(targets, "alarms", criterion) for targets in TARGETS for criterion in ("map", "mpm")]
VARIETIES += [("worn", "two_tests", "map"), ("all", "cause", "mpm"), ("worn", "contagion", "mpm")]
PLACED = "sites Alarm(M) cost price at (M, 0); travel 0.1 from (0, 0)"


def setting(text, **params):
    for name, value in params.items():
        text = re.sub(f"param {name} = .*", f"param {name} = {value}", text)
    return text


def binomial(n, p):
    k = np.arange(n + 1)
    ways = np.array([math.lgamma(n + 1) - math.lgamma(i + 1) - math.lgamma(n - i + 1) for i in k])
    return np.exp(ways + k * math.log(p) + (n - k) * math.log1p(-p))


def serviced(n, crews, alarms, quiet):
    """The fleet's best expected utility after these outcomes, worked out by hand."""
    bad = 1 / (1 + 4 * math.exp(min(alarms * math.log(0.1225 / 0.4) + quiet * math.log(0.8775 / 0.6), 99)))
    worn = [
        (bad * 0.4 + (1 - bad) * 0.03, n - alarms - quiet),
        (bad * 0.85 + (1 - bad) * 0.0255 / 0.1225, alarms),
        (bad * 0.1 + (1 - bad) * 0.0045 / 0.8775, quiet),
    ]
    total = 0.0
    for chance, count in sorted(worn, reverse=True):
        served = min(count, crews) if chance > 0.12 else 0
        total, crews = total - 12 * served - 100 * chance * (count - served), crews - served
    return total


@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("variety", VARIETIES, ids="-".join)
def test_agrees_with_the_interpreter(variety, distinct):
    pick = random.Random(f"{variety}{distinct}").choice
    params = {"n": 3, "steps": 2, "batch": pick([1, 2]), "budget": pick([9, 2.4]), "old": pick([0, 1])}
    assert_agrees(setting(fleet(*variety, distinct), **params, crews=pick([1, 2]), price=pick([0, 0.3, 3])))


@pytest.mark.parametrize("variety", VARIETIES, ids="-".join)
def test_counts_agree_with_the_ground_induction(variety):
    pick = random.Random(str(variety)).choice
    steps, batch = pick([(3, 1), (2, 2)]) if variety[0] not in ("crowding", "assured") else (2, 1)
    params = {"n": quick_or_long(4, 5), "old": pick([0, 2]), "steps": steps, "batch": batch, "price": pick([0.3, 2])}
    is_mixture = not isinstance(mixture_valuer(survey_of(fleet(*variety), **params)), Refusal)
    counts = "backward induction over counts" if is_mixture else "backward induction over solved counts"
    counted, ground = (run_by(fleet(*variety), [method], params) for method in (counts, "backward induction"))
    assert (counted["method"], ground["method"]) == (counts, "backward induction")
    assert counted["value"] == pytest.approx(ground["value"], rel=1e-10)


@pytest.mark.parametrize("plan", ["service", "quota", "knapsack", "two_resources", "recall", "hub", "workshop"])
def test_all_states_at_once_are_each_solved_alone(plan):
    survey = survey_of(fleet(plan), n=40, old=15, crews=9)
    valuer, solved = mixture_valuer(survey), solving_valuer(survey)
    counts = valuer.mixture.draw(np.random.default_rng(0), 6)
    seen = valuer.census.dealt(counts, np.random.default_rng(1))
    seen[:, ::3] = -1
    masses, bounds = valuer.values(counts := valuer.census.counts(seen))
    alone = solved.values(solved.census.counts(seen))
    assert masses == pytest.approx(alone[0])
    assert valuer.settled(counts) == pytest.approx(alone[1])
    assert np.all(bounds >= alone[1] - 1e-9)


def test_bounds_are_refined_to_the_optimum():
    text, params = fleet("two_resources", distinct=True), {"n": 24, "crews": 12, "steps": 1}
    assert not mixture_valuer(survey_of(text, **params)).is_exact
    bounded, solved = run(text, params), run_by(text, ["solving each state"], params)
    assert (bounded["method"], solved["method"]) == ("backward induction over counts", "backward induction")
    assert (bounded["status"], bounded["value"]) == ("optimal", pytest.approx(solved["value"]))


def test_a_large_fleet_matches_a_closed_form():
    n, crews, steps, price = 5000, 700, 120, 15
    values = [serviced(n, crews, k, steps - k) for k in range(steps + 1)]
    for visits in reversed(range(steps)):
        for k in range(visits + 1):
            bad = 1 / (1 + 4 * (0.1225 / 0.4) ** k * (0.8775 / 0.6) ** (visits - k))
            alarm = 0.4 * bad + 0.1225 * (1 - bad)
            values[k] = max(serviced(n, crews, k, visits - k), alarm * values[k + 1] + (1 - alarm) * values[k] - price)
    chances = 0.2 * binomial(n, 0.4) + 0.8 * binomial(n, 0.1225)
    every = sum(chance * serviced(n, crews, k, n - k) for k, chance in enumerate(chances))
    found = run(fleet(), {"n": n, "crews": crews, "steps": steps, "price": price})
    assert (found["status"], found["value"]) == ("optimal", pytest.approx(values[0], rel=1e-10))
    assert found["deciding_at_once"] == pytest.approx(serviced(n, crews, 0, 0))
    assert found["value_of_information"] == pytest.approx(values[0] - serviced(n, crews, 0, 0))
    assert found["seeing_every_site"]["value"] == pytest.approx(every, rel=1e-9)
    assert 0 < found["cost"] == pytest.approx(price * found["visits"])


def test_a_map_too_unlikely_to_hold_keeps_its_logarithm():
    text = fleet("all", criterion="map").replace("alpha 0.001", "alpha 0")
    found = run(text, {"n": 100_000, "steps": 1})
    best = 0.97 * 0.9 + 0.97 * 0.1
    assert (found["status"], found["value"]) == ("optimal", 0)
    assert found["log_probability"] == pytest.approx(math.log(0.8 * best) + 99_999 * math.log(0.97))


@pytest.mark.parametrize("text", [fleet(), fleet("knapsack", distinct=True), fleet("outage"), fleet("crowding"), FIELD])
def test_the_ceiling_is_a_free_survey_of_every_site(text):
    size = {"size": 2} if text is FIELD else {"n": 4}
    every = run(setting(text, **size).replace("alpha 1", "alpha 0"), {"steps": 4})
    found = run(setting(text, **size), {"steps": 1})["seeing_every_site"]
    assert (found["status"], found["value"]) == ("exact", pytest.approx(every["value"]))


@pytest.mark.parametrize(
    ("text", "method"),
    [
        (setting(fleet(), n=30, old=9), "drawn counts"),
        (setting(FIELD, size=3), "drawn propagated worlds"),
        (setting(fleet(), n=30, old=9), "drawn solved worlds"),
    ],
)
def test_an_estimated_ceiling_is_within_its_error(text, method):
    survey = survey_of(text, steps=1)
    exact, drawn = ceiling(survey, budget()), ceiling(survey, budget(methods=(method,)))
    assert (exact.worlds, drawn.worlds > 0) == (None, True)
    assert abs(drawn.value - exact.value) < 4 * drawn.stderr < abs(exact.value)


@pytest.mark.parametrize("n", [3, 10_000])
@pytest.mark.parametrize(
    "change",
    [
        "prob Noise(M) = if Service(M) then 0.1 else 0.5",
        "parfactor g = exp(Noise(M) * Service(M))",
        "prob Noise(M) = 0.1 + 0.5 * Worn(M)\nparfactor g = exp(Worn(M) * Service(M))",
    ],
)
def test_a_plan_may_not_change_the_sites(cli, model_file, change, n):
    text = fleet().replace("sampling look { sites Alarm", f"prv Noise(M): bool\n{change}\nsampling look {{ sites Noise")
    done = cli("run", model_file(text), "-D", f"n={n}", "--json")
    assert done.code == cli("check", model_file(text), "-D", f"n={n}").code == 1
    assert re.search("the plan .* the chances of Noise", done.json["errors"][0]["message"])
    assert "sites Noise" in text.splitlines()[done.json["errors"][0]["line"] - 1]


def test_weights_that_only_seem_to_change_the_sites():
    more = "prv Fails(M): bool\nutility loss = -9 * Fails(M)\nparfactor g = "
    more += "(1 + Service(M)) * (if Fails(M) == (Worn(M) and not Service(M)) then 0.9 else 0.1)\nsampling"
    text = fleet().replace("sampling", more)
    assert_agrees(setting(text, n=3))
    assert run(text, {"n": 5000, "steps": 40})["status"] == "optimal"
    coupled = text.replace("sampling", "utility queue = -0.1 * count(Service(M) for M) ^ 2\nsampling")
    assert run_by(coupled, ["backward induction over solved counts"], {"n": 50, "steps": 1})["status"] == "optimal"


def test_travel_and_fields_agree_with_the_interpreter():
    assert_agrees(fleet().replace("sites Alarm(M) cost price", PLACED))
    assert_agrees(setting(FIELD, size=2, tank=1, steps=2))


def test_every_policy_works_on_distinct_sites():
    found = run(fleet(distinct=True), {"n": 5}, policy=f"exact,{APPROXIMATE}".split(","), time_limit=0.3)
    values = {each["policy"]: each for each in found["policies"]}
    assert all(each["value"] <= found["value"] + 4 * each["stderr"] + 1e-9 for each in values.values())
    assert values["best"]["value"] - found["deciding_at_once"] >= 0.99 * found["value_of_information"]


@pytest.mark.parametrize(("plan", "price"), [("service", 8), ("recall", 20), ("hub", 10)])
def test_the_look_ahead_of_a_mixture_comes_near_the_optimum(plan, price):
    params = {"n": 400, "steps": 40, "crews": 80, "price": price}
    best, found = run(fleet(plan), params), run(fleet(plan), params, policy="lookahead", episodes=400)
    assert found["value"] <= best["value"] + 4 * found["stderr"]
    assert found["value_of_information"] >= 0.9 * best["value_of_information"] - 3 * found["stderr"]


@pytest.mark.parametrize("method", ["mixture belief", "belief propagation", "solved belief"])
def test_beliefs_agree_on_a_tree(method):
    survey = survey_of(fleet(distinct=True))
    tabled, other = (
        choose_belief(survey, budget(methods=(name,))).answer(budget()).answer.belief
        for name in ("tabled belief", method)
    )
    for belief in tabled, other:
        belief.observe(np.array([1]), np.array([1]))
    unseen = np.array([[0, 2, 3]])
    assert other.chances(unseen) == pytest.approx(tabled.chances(unseen), rel=2e-3)
    assert other.worth()[0, 0] == pytest.approx(tabled.worth()[0, 0], rel=2e-3)
    assert np.all(other.gains()[0, unseen[0], 0] > 0)


def test_a_field_is_scored_against_the_truth():
    exact = run(FIELD, {"steps": 4})
    found = run_by(FIELD, ["belief propagation"], {"steps": 4}, policy="lookahead", episodes=3000)
    assert "belief propagation" in found["description"]
    assert exact["value"] - 0.5 - 4 * found["stderr"] < found["value"] < exact["value"] + 4 * found["stderr"]


def test_a_coupled_decision_with_too_many_states_is_refused(cli, model_file):
    done = cli("run", model_file(fleet("assured", distinct=True)), *defines(n=200, steps=20, crews=20))
    assert (done.code, "solved afresh" in done.err) == (4, True)


def test_next_gives_the_plan_so_far(cli, model_file, tmp_path):
    sheet = write_sheet(tmp_path / "visits.csv", ["M", "Alarm"], [(1, "true"), (7, "false"), (2, "skip"), (9, "yes")])
    arguments = (
        "next",
        model_file(fleet()),
        "--sheet",
        sheet,
        *defines(n=3000, crews=500, steps=quick_or_long(20, 60), price=10),
    )
    found = cli(*arguments, "--json", "--out", tmp_path / "out").json["results"][0]
    assert (found["status"], found["next"]) == ("optimal", ["Alarm(3)"])
    assert found["if_stopped"]["expected_utility"] == pytest.approx(serviced(3000, 500, 2, 1))
    assert found["going_on_adds"] > 0
    plan = dict(line.split(",") for line in (tmp_path / "out" / "Service.csv").read_text("utf-8-sig").split())
    assert (plan["1"], plan["9"], plan["7"], list(plan.values()).count("true")) == ("true", "true", "false", 500)
    assert "The plan, if you stopped now" in cli(*arguments).out


@pytest.mark.parametrize("variety", [("service", "two_tests"), ("knapsack", "alarms"), ("worn", "alarms", "mpm")])
def test_following_next_earns_the_value(variety):
    text = setting(fleet(*variety), n=3, steps=2, batch=2, price=1.5)
    model, worlds = pdecm.load(text), naive.Worlds(naive.Model(text, None, "."))
    atoms = {f"{atom[0]}({atom[1][0]})": atom for atom in worlds.columns if atom[1]}

    def earned(history):
        survey = model.survey()
        for site, value in history:
            survey.observe(site, bool(value))
        advice = survey.advice()
        if not advice.next:
            chance = worlds.best[0].joint([atoms[site] for site, _ in history])[tuple(value for _, value in history)]
            return chance * (advice.quality - model.checked.tasks[0].alpha * advice.spent)
        total = 0.0
        for values in itertools.product((0, 1), repeat=len(advice.next)):
            total += earned([*history, *zip(advice.next, values, strict=True)])
        return total

    assert earned([]) == pytest.approx(run(text)["value"])


def test_next_refuses_outcomes_that_cannot_be(cli, model_file, tmp_path):
    text = fleet(sites="grades").replace("sites Grade(M) cost price", "sites Grade(M); sites Worn(M)")
    sheet = write_sheet(tmp_path / "visits.csv", ["M", "Grade", "Worn"], [(2, "good", "true")])
    done = cli("next", model_file(text), "--sheet", sheet)
    assert (done.code, "cannot all be seen together" in done.err) == (3, True)


def test_next_on_many_distinct_sites(cli, model_file, tmp_path):
    sheet = write_sheet(tmp_path / "visits.csv", ["M", "Alarm"], [(80, "true"), (3, "false")])
    text = fleet(distinct=True)
    found = cli("next", model_file(text), "--sheet", sheet, *defines(n=90, steps=9, crews=9), "--json").json["results"][
        0
    ]
    seen = text.replace("sampling", "observe Alarm(80) = true\nobserve Alarm(3) = false\nsolve meu\n#")
    assert (found["status"], len(found["next"])) == ("approximate", 1)
    assert found["quality"] == pytest.approx(run(seen, {"n": 90, "crews": 9})["expected_utility"])


@pytest.mark.parametrize("distinct", [False, True])
def test_replay_scores_the_plan_against_the_truth(cli, model_file, tmp_path, distinct):
    worn = {2, 5, 6, 11}
    truth = write_sheet(
        tmp_path / "truth.csv", ["M", "Worn", "Alarm"], [(m, m in worn, m in worn) for m in range(1, 13)]
    )
    arguments = "replay", model_file(fleet(distinct=distinct)), "--truth", truth, *defines(n=12, steps=3, crews=3)
    found = cli(*arguments, "--policy", "exact,lookahead,random", "--json", "--out", tmp_path / "out").json
    for each in found["results"]:
        lines = (tmp_path / "out" / f"Service.{each['policy']}.csv").read_text("utf-8-sig").split()
        served = {int(line.split(",")[0]) for line in lines if line.endswith("true")}
        assert each["utility"] == pytest.approx(-12 * len(served) - 100 * len(worn - served))
        assert each["value"] == pytest.approx(each["utility"] - 0.3 * len(each["route"]))
    assert "Deciding at once would have earned" in cli(*arguments).out


def test_actions_that_observe_follow_the_survey():
    text = setting(fleet(), n=2, steps=1, crews=2).replace(
        "action Service(M): bool",
        "prv Late: bool\nprob Late = 0.2 + 0.6 * BadBatch\naction Service(M): bool given Late",
    )
    assert_agrees(text)


def test_the_example_reads_as_a_rule(tmp_path):
    result = pdecm.load(EXAMPLES / "inspect_then_service.pdecm", {"inspections": 40}).run(jobs=1).results[0]
    result = pickle.loads(pickle.dumps(result))
    policy = result.tables()["inspections_policy"]
    stops = np.array(policy["then"].labels)[policy["then"].codes] == "stop"
    assert policy["chance"][stops].sum() == pytest.approx(1)
    assert np.array_equal(policy["Alarm = true"] + policy["Alarm = false"], policy["rounds done"])
    assert re.search(r"stop if the count of Alarm = true is\n +\d", result.text())


@pytest.mark.parametrize(
    "variety", [("service",), ("recall", "laboratory"), ("worn", "two_tests", "mpm"), ("all", "some", "map")]
)
def test_a_crowd_need_not_be_listed(variety):
    text, params = fleet(*variety).replace("alpha 0.001", "alpha 0"), {"n": 30_000, "steps": 3, "batch": 2}
    model = pdecm.load(text, params)
    found, listed = model.run(jobs=1), model.run_with(Options(methods=("backward induction over counts",)))
    assert found.results[-1].method == "abridged backward induction over counts"
    assert found.text() == listed.text()
    assert run(text, params | {"n": 10**9})["status"] == "optimal"


def test_a_ceiling_that_is_too_costly_is_left_out(monkeypatch):
    survey = survey_of(fleet("outage").replace(">= 2", ">= n / 4"), n=2000, steps=1)
    monkeypatch.setattr(limits, "EXACT_WORK", 1000)
    assert ceiling(survey, budget()) is None


def test_a_few_episodes_are_not_swamped_by_the_luck_of_the_causes():
    params = {"n": 2000, "steps": 40, "crews": 400}
    best, found = run(fleet(), params), run(fleet(), params, policy="lookahead", episodes=32)
    assert abs(found["value"] - best["value"]) < 4 * found["stderr"] < 0.2 * best["value_of_information"]
