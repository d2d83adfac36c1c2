"""The product, through its public interface, against the naive interpreter."""

import math

import naive
from naive import report, tasks
from naive.values import show

from pdecm.grammar import tree
from properties.answers import assert_fails, assert_same_figures, close, is_same, solve
from properties.plans import assert_plan_is_feasible, assert_totals_are_as_stated, listed, rows, stated_outcome


def assert_agrees(text, **options):
    """Raises naive.TooLarge, before the product is run, if there is too much to enumerate."""
    try:
        model = naive.Model(text)
        variants = {name: naive.Model(text, params) for name, params in report.scenario_params(model)}
        worlds = {name: naive.Worlds(variant) for name, variant in ({None: model} | variants).items()}
        expected = {name: [report.result(w, task) for task in w.model.tasks] for name, w in worlds.items()}
    except (naive.Invalid, naive.Impossible) as failure:
        assert_fails(text, failure)
        return
    run = solve(text, **options)
    assert list(run.scenarios) == list(variants)
    for name, variant in ({None: run} | run.scenarios).items():
        assert not variant.errors
        assert_same_results(variant.results, expected[name], worlds[name])
    assert run.text()


def assert_same_results(results, expected, worlds):
    outcome = None  # of the plan that the product chose, where several tie
    for result, task, known in zip(results, worlds.model.tasks, expected, strict=True):
        found = result.json()
        assert found["status"] in (("feasible",) if known["task"] == "relia" else ("exact", "optimal")), found["status"]
        if known["task"] in ("query", "map", "logz"):
            known = report.result(worlds, task, outcome)
        assert_same_figures(found, known)
        match known["task"]:
            case "meu":
                outcome = stated_outcome(result, worlds.best)
                assert_totals_are_as_stated(found, outcome)
                assert found["bound"] == close(found["expected_utility"]), "the bound proves nothing"
            case "relia":
                assert_plan_is_feasible(result, worlds)
            case "map":
                assert_world_is_as_stated(result, task, outcome or worlds.best[0])
            case "query":
                assert_each_individual_agrees(result, task, known)
            case "sampling":
                assert sorted(found["next"]) in map(sorted, known["next_one_of"]), f"{found['next']} is no best start"


def assert_world_is_as_stated(result, task, outcome):
    targets = tasks.map_targets(outcome.model, task)
    world = listed(result, targets)
    assert all(world.values()), "the world is not listed in full"
    positions = tuple(list(map(show, outcome.model.ranges[prv])).index(world[prv][()]) for prv in targets)
    probability = outcome.joint(targets)[positions]
    assert probability == close(math.exp(result.json()["log_probability"])), f"the world's chance is {probability}"


def assert_each_individual_agrees(result, task, known):
    expected = {tuple(map(show, answer["at"])): answer["distribution"] for answer in known["answers"]}
    logvars = len(next(iter(expected), ()))
    if not logvars or not all(isinstance(target, tree.Call) for target in task.targets):
        return
    (columns,) = result.tables().values()
    if list(columns)[logvars:] == ["mean"]:  # of a measure, which is one number
        found = {row[:logvars]: {row[logvars]: 1.0} for row in rows(columns)}
    else:
        columns.pop("mean", None)
        values = list(columns)[logvars:]
        found = {row[:logvars]: dict(zip(values, map(float, row[logvars:]), strict=True)) for row in rows(columns)}
    assert found.keys() == expected.keys(), "the table lists other individuals"
    for individual, distribution in found.items():
        assert is_same(distribution, expected[individual]), f"{individual} has {distribution}"
