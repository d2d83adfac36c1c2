import pytest
from support import EXAMPLES

import pdecm
from pdecm.running.resource_sweep import stocks
from pdecm.running.sweeps import points
from pdecm.runtime.planner.options import Options

DELEGATION = EXAMPLES / "delegation.pdecm"
WARDS = """
param beds = 2
param budget = 7
param spare = budget - 1
param gain = 3
param least = 1
logvar P in 1..6
logvar W in {north, south}
data Size(W): number { north: 1; south: 2 }
action Admit(P, W): bool
prv Well(P): bool
prob Well(P) = if any(Admit(P, W) for W) then 0.9 else P / 10
utility health = gain * Well(P)
resource Beds(W) = beds
resource Money = spare / 2
restrict Admit(P, W) = true uses 1 of Beds(W), Size(W) / 2 of Money
restrict Admit(P, W) = true at least least
solve meu
query Well(P)
"""


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0..40:20", ["0", "20", "40"]),
        ("1..3", ["1", "2", "3"]),
        ("0..0.3:0.1", ["0", "0.1", "0.2", "0.3"]),
        ("5..-5:-5", ["5", "0", "-5"]),
        ("1e3..2e3:1e3, 7, 7", ["1000", "2000", "7"]),
        ("../a.csv,b.csv", ["../a.csv", "b.csv"]),
    ],
)
def test_values(text, values):
    assert points([("n", text)]) == [{"n": value} for value in values]


@pytest.mark.parametrize(
    ("sweep", "code"),
    [
        ("staff", 2),
        ("staff=", 2),
        ("staff=5..1", 2),
        ("staff=1..5:0", 2),
        ("staff=1..x", 2),
        ("stuff=1", 2),
        ("staff=many", 2),
        ("staff=0..1e30", 4),
    ],
)
def test_a_bad_sweep_is_refused(cli, sweep, code):
    assert cli("run", DELEGATION, "--sweep", sweep).code == code


def test_a_grid_is_reported_as_scenarios_and_wins_over_defines(cli):
    done = cli("run", DELEGATION, "-D", "staff=1", "--sweep", "staff=15,30", "--sweep", "tasks=100,200", "--json")
    found = {each["name"]: each["results"][0]["expected_utility"] for each in done.json["scenarios"]}
    assert list(found) == [f"staff={staff}, tasks={tasks}" for staff in (15, 30) for tasks in (100, 200)]
    assert list(found.values()) == pytest.approx([99.6, 104.8, 128.8, 140.8])


@pytest.mark.parametrize(("name", "shared"), [("beds", True), ("budget", True), ("gain", False), ("least", False)])
def test_each_point_equals_a_run_of_its_own(name, shared):
    model = pdecm.load(WARDS)
    assert bool(stocks(model, [{name: 1}], Options())) == shared
    for value, point in enumerate(model.run(sweep={name: range(6)}, jobs=1).scenarios.values()):
        if point.errors:
            with pytest.raises(pdecm.InfeasibleError):
                pdecm.load(WARDS, {name: value}).run()
        else:
            assert point.json() == pdecm.load(WARDS, {name: value}).run().json()


def test_an_amount_that_needs_data_is_swept_all_the_same():
    model = pdecm.load(WARDS.replace("Beds(W) = beds", "Beds(W) = beds * Size(W)"))
    assert model.run(sweep={"beds": [1]}).scenarios["beds=1"][0].resources[1]["available"] == 2


def test_a_point_with_no_plan_is_a_row_of_the_table():
    table = pdecm.load(WARDS).run(sweep={"beds": [0, 1]}).to_pandas("scenarios")
    assert table["status"].tolist() == ["infeasible", "optimal"]


def test_scenarios_are_compared_and_written(cli, tmp_path):
    done = cli("run", EXAMPLES / "hard_tasks.pdecm", "--out", tmp_path)
    rows = [line.split() for line in done.out.partition("Comparison of scenarios")[2].splitlines() if line]
    assert [row[:3] for row in rows[2:]] == [["holidays", "8", "476.8"], ["contractors", "50", "706"]]
    assert (tmp_path / "Delegate.contractors.csv").read_text().count("true") == 10


def test_an_error_names_its_scenario_and_check_finds_it(cli, model_file):
    path = model_file("param p = 0.5\nprv A: bool\nprob A = p\nquery A\nscenario wild { p = 2 }\n")
    for command in "run", "check":
        done = cli(command, path)
        assert done.code == 1
        assert "in the scenario wild" in done.err


@pytest.mark.parametrize("name", ["budget", "price"])
@pytest.mark.parametrize("rate", ["= 0.3", "~ beta(1, 3)"])
def test_each_utility_and_query_stands_beside_the_expected_utility(name, rate):
    text = f"""
        param rate {rate}
        param budget = 2
        param price = 1
        logvar X in 1..5
        action Call(X): bool
        prv Buys(X): bool
        prob Buys(X) = Call(X) * rate ^ 2
        utility sales = 100 * Buys(X)
        utility calls = -price * Call(X)
        resource Time = budget
        restrict Call(X) = true uses 1 of Time
        solve meu
        query count(Buys(X) for X)"""
    run = pdecm.load(text).run(sweep={name: [1, 3]}, jobs=1)
    chance = 0.09 if "=" in rate else 0.1
    calls, prices = ([1, 3], [1, 1]) if name == "budget" else ([2, 2], [1, 3])
    columns = run.tables()["scenarios"]
    assert list(columns)[:5] == [name, "EU", "sales", "calls", "mean count(Buys(X) for X)"]
    assert columns["sales"] == pytest.approx([100 * chance * each for each in calls])
    assert columns["calls"] == pytest.approx([-each * price for each, price in zip(calls, prices, strict=True)])
    assert [point["results"][0]["utilities"]["sales"] for point in run.json()["scenarios"]] == columns["sales"]
