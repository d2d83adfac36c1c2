"""Every result names its method, `--method` takes that name back, and `explain` foresees the choice."""

import pytest
from support import EXAMPLES

import pdecm

DELEGATION = EXAMPLES / "delegation.pdecm"
WEEDS = EXAMPLES / "weeds_2x2.pdecm"
FLU = """
param rate = 0.2
logvar X in 1..6
prv Wave: bool
prv Flu(X): bool
prob Wave = 0.3
prob Flu(X) = if Wave then 0.6 else rate
observe Flu(X) = true where X <= 2
observe Flu(X) = false where X >= 4
"""
CROWD = FLU.replace("1..6", "1..300000").replace("X >= 4", "X == 4") + "query count(Flu(X) for X)"
TRIANGLES = "logvar X, Y, Z in 1..9\nprv K(X, Y): bool\nparfactor closed = exp(K(X, Y) * K(Y, Z) * K(X, Z) / 50)\n"
MODELS = {
    "meu": DELEGATION.read_text(),
    "relia": DELEGATION.read_text().replace("solve meu", "solve relia"),
    "given": (EXAMPLES / "oil_wildcatter.pdecm").read_text().replace("query utility", ""),
    "marginal": FLU + "query Wave",
    "count": FLU + "query count(Flu(X) for X)",
    "map": FLU + "solve map",
    "logz": FLU + "solve logz",
    "estimated marginal": TRIANGLES + "query K(1, 2)",
    "estimated count": TRIANGLES + "query count(K(X, Y) for X, Y)",
    "estimated map": TRIANGLES + "solve map",
    "estimated logz": TRIANGLES + "solve logz",
    "sampling": WEEDS.read_text(),
}


def named_and_taken_back(cli, *command, results=lambda record: record["results"]):
    first = cli(*command, "--json")
    assert first.code == 0
    methods = {result["method"] for result in results(first.json)}
    assert methods and all(methods)
    forced = cli(*command, "--json", "--method", ",".join(methods))
    # Only the reason why an estimate is not exact may differ.
    before, after = ([result | {"cause": None} for result in results(each.json)] for each in (first, forced))
    assert before == after
    return methods


@pytest.mark.parametrize("kind", MODELS)
def test_a_run_names_the_method_that_explain_foresees(cli, model_file, kind):
    path = model_file(MODELS[kind])
    (method,) = named_and_taken_back(cli, "run", path)
    (task,) = cli("explain", path, "--json").json["tasks"]
    assert [solver["method"] for solver in task["solvers"] if solver["verdict"] == "chosen"] == [task["method"]]
    assert task["estimated"] == kind.startswith("estimated")
    (chosen,) = (solver for solver in task["solvers"] if solver["verdict"] == "chosen")
    assert method in [task["method"], *chosen["nested"]]
    assert cli("explain", path, "--json", "--method", method).json["tasks"][0]["method"] == task["method"]
    text = cli("explain", path).out
    assert f"A run begins with {task['method']}." in text
    assert all(name in text for name in chosen["nested"])
    for solver in task["solvers"]:
        assert solver["method"] in text
        if solver["verdict"] == "declines":
            assert solver["reason"]["message"] in text
        else:
            assert solver["cost"].keys() == {"work", "seconds", "memory"} and solver["guarantee"]


@pytest.mark.parametrize("flags", [[], ["--sweep", "staff=5,10"], ["--sweep", "tasks=50,60"]])
def test_scenarios_and_sweeps_name_theirs(cli, model_file, flags):
    path = model_file(MODELS["meu"] + "query utility\nscenario lean { staff = 3 }")

    def of_scenarios(record):
        return [result for scenario in record["scenarios"] for result in scenario["results"]]

    assert len(named_and_taken_back(cli, "run", path, *flags, results=of_scenarios)) == 2


def test_the_other_commands_name_theirs(cli, model_file):
    named_and_taken_back(cli, "why", DELEGATION, "Delegate(1) = false")
    named_and_taken_back(cli, "why", EXAMPLES / "oil_wildcatter.pdecm", "Test = false")
    named_and_taken_back(cli, "next", WEEDS)
    truth = model_file("R,C,Weed\n1,1,true\n1,2,false\n2,1,true\n2,2,true\n", "truth.csv")
    named_and_taken_back(cli, "replay", WEEDS, "--truth", truth)
    named_and_taken_back(cli, "fit", model_file(FLU), "rate", results=lambda record: [record])


@pytest.mark.parametrize("command", ["run", "next"])
def test_inspections_and_simulated_surveys_name_theirs(cli, command):
    sizes = "-D", "machines=12", "-D", "crews=3", "-D", "inspections=2"
    named_and_taken_back(cli, command, EXAMPLES / "inspect_then_service.pdecm", *sizes)
    named_and_taken_back(cli, command, WEEDS, "--policy", "random")


@pytest.mark.parametrize(
    ("command", "offered"),
    [
        (["run", DELEGATION], "integer programme"),
        (["explain", DELEGATION], "HiGHS"),
        (["why", DELEGATION, "Delegate(1) = false"], "trust-region search"),
        (["next", WEEDS], "backward induction"),
        (["replay", WEEDS, "--truth", "absent.csv"], "backward induction"),
        (["fit", DELEGATION, "staff"], "exact likelihood"),
    ],
)
@pytest.mark.parametrize("name", ["magic", "bounded search", ""])
def test_a_name_that_forces_nothing_is_refused_with_those_that_would(cli, command, offered, name):
    done = cli(*command, "--method", name)
    assert (done.code, done.out) == (2, "")
    assert f"`{name}`" in done.err and offered in done.err


def test_python_takes_the_names_in_any_spelling():
    model = pdecm.load(MODELS["marginal"])
    assert model.run(method="Belief-Propagation")[0].method == "belief propagation"
    assert model.explain(method=["belief_propagation"]).json()["tasks"][0]["method"] == "belief propagation"
    with pytest.raises(pdecm.UsageError) as caught:
        model.run(method="belief propogation")
    assert "did you mean belief propagation?" in caught.value.diagnostics[0].hint


def test_explain_heeds_the_flags_of_a_run(cli, model_file):
    path = model_file(MODELS["estimated logz"])
    assert cli("explain", path, "--json", "--exact").json["tasks"][0]["method"] is None
    assert "Every method declines" in cli("explain", path, "--exact").out

    path = model_file(CROWD)
    assert cli("explain", path, "--json", "--time-limit", 0).json["tasks"][0]["steps"]
    solvers = cli("explain", path, "--json", "--memory-limit", 0.001).json["tasks"][0]["solvers"]
    (exact,) = (solver for solver in solvers if solver["method"] == "lifted variable elimination")
    assert exact["verdict"] == "declines" and "--memory-limit" in exact["reason"]["hint"]

    *_, simulation = cli("explain", WEEDS, "--json", "--time-limit", 7).json["tasks"][0]["solvers"]
    assert simulation["cost"]["seconds"] == pytest.approx(7, rel=0.1)


@pytest.mark.parametrize("command", ["run", "check", "explain"])
def test_the_memory_limit_is_a_positive_number(cli, command):
    assert [cli(command, DELEGATION, "--memory-limit", gb).code for gb in ("0", "nan", "0.5")] == [2, 2, 0]


def test_a_memory_limit_in_python_holds_for_one_run_or_for_all():
    model = pdecm.load(CROWD)
    with pytest.raises(pdecm.LimitError, match="memory"):
        model.run(exact=True, memory_limit=0.001)
    assert model.run(exact=True)[0].status == "exact"
    with pytest.raises(pdecm.LimitError, match="memory"):
        pdecm.load(CROWD, memory_limit=0.001).run(exact=True)
