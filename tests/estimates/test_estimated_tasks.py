"""What users see of an estimate: its status, its report, its seed, and what stays exact."""

import math

import numpy as np
import pytest

import pdecm
from pdecm.common import limits

TRIANGLES = """param n = 1000000
param w = 3 / n
logvar X, Y, Z in 1..n
prv Knows(X, Y): bool where X != Y
parfactor sparse = exp(-0.5 * Knows(X, Y))
parfactor closure = exp(w * (Knows(X, Y) and Knows(Y, Z) => Knows(X, Z)))
"""
WEATHER = """logvar D in 1..1000
prv Storm: bool
prv Late(D): bool
prob Storm = 0.2
prob Late(D) = if Storm then 0.5 else 0.1
observe Late(1) = true
"""
LOSSES = """logvar X in 1..5000
prv Fails(X): bool
prob Fails(X) = 0.1
let Loss = sum(Fails(X) * sqrt(X) for X)
"""


def results(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results


def chance(result):
    return result.answers[0].distribution["true"]


def mean_field():
    p = 0.5
    for _ in range(200):
        p = 1 / (1 + math.exp(0.5 + 3 * (2 * p * (1 - p) - p * p)))
    return p


def test_a_million_alike_with_triangles_have_the_mean_field_answers():
    single, pair, count, total, world = results(
        TRIANGLES + "query Knows(2, 3)\nquery Knows(1, 2), Knows(3, 4)\nquery count(Knows(X, Y) for X, Y)\n"
        "solve logz\nsolve map"
    )
    p, pairs = mean_field(), 1e12
    assert {each.status for each in (single, pair, count, total)} == {"approximate"}
    assert (world.status, world.method) == ("optimal", "search on groups")  # every factor is at its largest
    assert all(each.fields()["unconfirmed"] and not each.converged for each in (single, pair, count, total))
    assert all(each.modes == 1 for each in (single, pair, count, total, world))
    assert (single.method, single.stderr) == ("belief propagation", None)
    assert chance(single) == pytest.approx(p, abs=1e-5)
    assert pair.answers[0].distribution["true,true"] == pytest.approx(p * p, abs=1e-5)
    assert count.answers[0].mean == pytest.approx(p * pairs, rel=1e-4)
    variance = pairs / (1 / (p * (1 - p)) + 3 * (2 - 6 * p))  # by the curvature of the free energy
    assert count.answers[0].deviation == pytest.approx(math.sqrt(variance), rel=0.02)
    entropy = -p * math.log(p) - (1 - p) * math.log(1 - p)
    assert total.log_z / pairs == pytest.approx(entropy - 0.5 * p + 3 * (1 - p * p * (1 - p)), rel=1e-5)
    assert {(row["prv"], row["value"]) for row in world.fields()["values"]} == {("Knows", "false")}
    assert world.log_probability + total.log_z == pytest.approx(3 * pairs, rel=1e-5)


def test_ties_that_go_both_ways_are_one_variable():
    text = TRIANGLES.replace("3 / n", "1e-12") + "parfactor both = Knows(X, Y) == Knows(Y, X)\n"
    single, total = results(text + "query Knows(1, 2)\nsolve logz")
    assert chance(single) == pytest.approx(1 / (1 + math.e), abs=1e-5)
    assert total.log_z == pytest.approx(5e11 * math.log1p(1 / math.e), rel=1e-4)


def test_several_modes_are_announced(cli, model_file):
    model = model_file(TRIANGLES + "query Knows(2, 3)\nsolve logz")
    assert cli("run", model, "-D", "w=0.3").out.count("SEVERAL MODES") == 2
    single, total = cli("run", model, "-D", "w=0.3", "--json").json["results"]
    assert single["modes"] > 1 and total["modes"] > 1
    # Nearly all transitive relations have two camps, with ties that go one way between them.
    assert single["answers"][0]["distribution"]["true"] == pytest.approx(1 / (1 + math.exp(0.5)) / 4, rel=0.01)


def test_an_estimate_that_has_not_converged_says_so(cli, model_file, monkeypatch):
    monkeypatch.setattr(limits, "PROPAGATION_SWEEPS", 2)
    model = model_file(TRIANGLES + "query Knows(2, 3)\nsolve logz\nsolve map")
    assert cli("run", model).out.count("NOT CONVERGED") == 3
    assert [each["converged"] for each in cli("run", model, "--json").json["results"]] == [False] * 3


@pytest.mark.parametrize("task", ["query Knows(2, 3)", "query count(Knows(X, Y) for X, Y)", "solve logz", "solve map"])
def test_the_statement_that_blocks_lifting_is_named(cli, model_file, task):
    model = model_file(TRIANGLES + task)
    refused = cli("run", model, "--exact", "--json")
    assert (refused.code, refused.json["errors"][0]["line"]) == (4, 6)
    assert cli("run", model, "--json").json["results"][0]["cause"]["line"] == 6
    assert "line 6" in cli("run", model).out
    (explained,) = cli("explain", model, "--json").json["tasks"]
    assert explained["estimated"] and explained["blocked"]["line"] == 6
    assert "would be estimated" in cli("explain", model).out


def test_a_hard_part_leaves_the_others_exact(cli, model_file):
    tasks = "query Storm\nquery count(Late(D) for D)\nsolve map Storm\n"
    alone = results(WEATHER + tasks)
    *beside, hard = results(TRIANGLES + WEATHER + tasks + "query Knows(1, 2)")
    assert [each.status for each in (*beside, hard)] == ["exact", "exact", "optimal", "approximate"]
    assert chance(beside[0]) == pytest.approx(chance(alone[0]))
    assert beside[1].answers[0].mean == pytest.approx(alone[1].answers[0].mean)
    assert beside[2].log_probability == pytest.approx(alone[2].log_probability)
    model = model_file(TRIANGLES + WEATHER + tasks)
    assert cli("run", model, "--exact").code == 0
    assert not any(task["estimated"] for task in cli("explain", model, "--json").json["tasks"])


def test_independent_parts_add_up():
    triangles, tasks = TRIANGLES.replace("1000000", "1000"), "solve logz\nsolve map"
    hard, easy, both = (results(text + tasks) for text in (triangles, WEATHER, triangles + WEATHER))
    assert both[0].log_z == pytest.approx(hard[0].log_z + easy[0].log_z, abs=1e-5)
    assert both[1].log_probability == pytest.approx(hard[1].log_probability + easy[1].log_probability, abs=1e-5)


def test_a_hard_query_leaves_the_others_exact():
    text = (
        LOSSES + "prv Ruin: bool\nprob Ruin = Loss > 24000\nquery Fails(1)\nquery Ruin\nquery Loss > 24000\nsolve logz"
    )
    single, ruin, direct, total = results(text)
    assert [each.status for each in (single, ruin, direct, total)] == ["exact", "approximate", "approximate", "exact"]
    sizes = np.sqrt(np.arange(1, 5001))
    normal = math.erfc((24000 - 0.1 * sizes.sum()) / math.sqrt(2 * 0.09 * sizes @ sizes)) / 2
    assert [chance(ruin), chance(direct)] == pytest.approx([normal] * 2, abs=0.012)
    assert total.log_z == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("size", "body", "status"),
    [
        (300, "A(X) / 3 + 2 * B(X) / 3", "exact"),
        (300, "0.07 * A(X) + 0.1 * B(X)", "exact"),
        (500_000, "2.5 * A(X)", "exact"),
        (6, "sqrt(X) * A(X) + log(X) * B(X)", "exact"),
        (300, "sqrt(X) * A(X)", "approximate"),
        (10**9, "3 * A(X) + B(X)", "approximate"),
    ],
)
def test_a_sum_is_estimated_only_if_it_has_too_many_values(size, body, status):
    text = f"logvar X in 1..{size}\nprv A(X): bool\nprv B(X): bool\nprob A(X) = 0.3\nprob B(X) = 0.6\n"
    assert results(f"{text}query sum({body} for X)")[0].status == status


def test_impossible_evidence_is_found_beside_a_hard_part(cli, model_file):
    never = "prv A: bool\nprv B: bool\nprob A = 0\nprob B = A\nobserve B = true\n"
    for task in ("query Knows(1, 2)", "solve logz", "solve map"):
        assert cli("run", model_file(TRIANGLES + never + task)).code == 3


def test_the_seed_decides_a_random_estimate(cli, model_file):
    model = model_file(LOSSES + "query Loss")
    first, again, other = (cli("run", model, "--json", "--seed", seed).json for seed in (1, 1, 2))
    assert first == again != other
    assert first["results"][0]["answers"][0]["mean"] == other["results"][0]["answers"][0]["mean"]
    more = model_file(LOSSES + "query Loss > 24000\nquery Loss")
    assert cli("run", more, "--json", "--seed", 1).json["results"][1]["answers"] == first["results"][0]["answers"]


def test_a_model_past_all_methods_is_refused_with_the_first_cause(cli, model_file, monkeypatch):
    monkeypatch.setattr(limits, "PROPAGATION_WORK", 10)
    refused = cli("run", model_file(TRIANGLES + "query Knows(1, 2)"), "--json")
    (error,) = refused.json["errors"]
    assert (refused.code, error["line"]) == (4, 6)
    assert "Nor can it be estimated" in error["message"]


def test_the_estimated_world_is_written_for_each_individual(cli, model_file, tmp_path):
    model = model_file(TRIANGLES + WEATHER + "solve map")
    assert cli("run", model, "-D", "n=200", "--out", tmp_path / "out").code == 0
    assert len((tmp_path / "out" / "Knows.csv").read_text().splitlines()) == 1 + 200 * 199
    assert len((tmp_path / "out" / "Late.csv").read_text().splitlines()) == 1 + 999
