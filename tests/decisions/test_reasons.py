"""Each reason given for a plan is checked by solving a model that asks for it outright."""

import re

import pytest
from support import EXAMPLES

import pdecm
from pdecm.compiler.constraints.resource_graph import resource_graph
from pdecm.output.views.resource_graph import resource_dot

HOSPITAL, DELEGATION = EXAMPLES / "hospital.pdecm", EXAMPLES / "delegation.pdecm"

VACCINES = """
param doses = 4
logvar X in 1..7
data Old(X): bool = X <= 2
prv Admitted(X): bool
action Vaccinate(X): bool
prob Admitted(X) = (if Old(X) then 0.4 else 0.15) * (if Vaccinate(X) then 0.2 else 1)
utility dose = -0.5 * Vaccinate(X)
utility overflow = -25 * max(0, count(Admitted(X) for X) - 1)
resource Dose = doses
restrict Vaccinate(X) = true uses 1 of Dose
solve meu
"""


def best(model, **params):
    return pdecm.load(model, params).run(jobs=1).results[0].json()


def vaccinating(*people):
    chosen = " or ".join(["false", *(f"X == {x}" for x in people)])
    return best(f"{VACCINES}\nfix Vaccinate(X) = ({chosen})", doses=7)["expected_utility"]


@pytest.mark.parametrize(
    ("model", "resource", "param", "amount"),
    [(DELEGATION, "Employee", "staff", 15), (HOSPITAL, "Shifts", "agency_nurses", 1), (VACCINES, "Dose", "doses", 3)],
    ids=["sorted", "ground", "counted"],
)
def test_one_more_unit_adds_what_solving_again_finds(model, resource, param, amount):
    now, more = best(model, **{param: amount}), best(model, **{param: amount + 1})
    (row,) = (row for row in now["resources"] if row["name"] == resource)
    assert row["binds"]
    assert row["one_more_adds"] == pytest.approx(more["expected_utility"] - now["expected_utility"])


def test_the_limit_that_binds_is_told_from_the_resource_that_does_not():
    found = best(DELEGATION, staff=30)
    assert [(row["binds"], row["one_more_adds"]) for row in found["resources"]] == [(False, 0)]
    (limit,) = found["binding_limits"]
    assert "at most 20" in limit["name"]
    assert limit["one_more_adds"] == pytest.approx(5.84)


def test_utilities_add_up_and_doing_nothing_is_a_plan_of_its_own():
    found = best(VACCINES)
    assert found["utilities"]["dose"] == pytest.approx(-2)
    assert sum(found["utilities"].values()) == pytest.approx(found["expected_utility"])
    assert found["doing_nothing"] == pytest.approx(vaccinating())
    assert found["gain"] == pytest.approx(found["expected_utility"] - vaccinating())


def test_there_is_no_gain_over_doing_nothing_where_that_is_not_allowed():
    assert best(VACCINES + "restrict Vaccinate(X) = true at least 1")["doing_nothing"] is None


def test_a_runner_up_loses_what_switching_one_member_does():
    found = best(VACCINES)
    old, young, waiting = (row["runner_up"] for row in found["plan"])
    value = found["expected_utility"]
    assert (old["value"], old["barred_by"], waiting["value"], waiting["barred_by"]) == ("false", None, "true", "Dose")
    assert old["loses"] == pytest.approx(value - vaccinating(2, 3, 4))
    assert young["loses"] == pytest.approx(value - vaccinating(1, 2, 3))
    assert waiting["loses"] == pytest.approx(value - vaccinating(1, 2, 3, 4, 5))


def test_why_gives_the_loss_and_what_else_changes(cli):
    (found,) = cli("why", DELEGATION, "Delegate(3) = false", "--json").json["results"]
    assert found["loses"] == pytest.approx(7.2 - 5.84)
    moved = {(row["group"], row["after"] - row["before"]) for row in found["changes"] if row["value"] == "true"}
    assert moved == {("X = 3", -1), ("Overdue unknown", 1)}
    assert re.search(r"overdue: unknown +1 +no +yes", cli("why", DELEGATION, "Delegate(3) = false").out)


@pytest.mark.parametrize(("choice", "words"), [("Delegate(3) = true", "already"), ("Delegate(99) = true", "as good")])
def test_why_says_when_nothing_is_lost(choice, words):
    found = pdecm.load(DELEGATION).why(choice)
    assert found.loses == 0
    assert words in found.text()


@pytest.mark.parametrize(
    ("choice", "code", "words"),
    [
        ("Delegate(X) = true", 3, "`Delegate(X) = true`"),
        ("Delegate(101) = true", 2, "101"),
        ("Done(1) = true", 2, "Done"),
        ("Delegate(1)", 2, "expected"),
        ("Delegate(X) = true where X > 100", 2, "covers no action"),
        ("Delegate(1) = true utility more = 5", 2, "more than one statement"),
    ],
)
def test_why_refuses_what_cannot_be_forced(cli, choice, code, words):
    done = cli("why", DELEGATION, choice)
    assert done.code == code
    assert words in done.err


def test_the_resource_graph_carries_the_plan_from_source_to_sink():
    plan = pdecm.load(DELEGATION).run(jobs=1).results[0].decision.plan
    restrictions = plan.lowering.restrictions
    graph = resource_graph(
        plan.lowering.variables, restrictions, lambda _, rows: [""] * len(rows), plan.taken(restrictions)
    )
    assert graph.out_degree("source", "flow") == graph.in_degree("sink", "flow") == 100
    (resource,) = (node for node, kind in graph.nodes(data="kind") if kind == "resource")
    assert [graph.nodes[node]["kind"] for node in graph.predecessors(resource)] == ["limit"]
    assert graph.edges[resource, "sink"]["flow"] == graph.edges[resource, "sink"]["capacity"] == 15


def test_dot_keeps_a_backslash_and_an_entity_as_text():
    assert r'"Use = a\\N&amp;lt;"' in resource_dot(pdecm.load('action Use: {"a\\N&lt;", b}\nsolve meu').lowering)
