"""Many statements without logvars, as in a network: their answers, and the work that each takes."""

import itertools
import random
import sys

import numpy as np
import pytest
from properties.agreement import assert_agrees

import pdecm
from pdecm.compiler.lowering import factor_builder
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options
from pdecm.runtime.queries import by_components
from pdecm.runtime.queries.questions import Question

RANGES = {
    "bool": ["false", "true"],
    "0..2": ["0", "1", "2"],
    "1..3": ["1", "2", "3"],
    "4..4": ["4"],
    "{7, 2, 5}": ["7", "2", "5"],
    "{low, mid, high}": ["low", "mid", "high"],
}


def network(seed):
    """Tables and expressions, of which many have one shape, with evidence on parents and on children."""
    rng = random.Random(seed)
    ranges = {f"V{i}": rng.choice([*RANGES, "bool", "bool"]) for i in range(7)}
    lines = [f"prv {name}: {among}" for name, among in ranges.items()]

    def entry(name):
        weights = [rng.randint(1, 9) for _ in RANGES[ranges[name]]]
        chances = [f"{weight / sum(weights):.4f}" for weight in weights]
        return chances[0] if ranges[name] == "bool" else f"[{', '.join(chances)}]"

    def rows(names, value):
        cases = itertools.product(*(RANGES[ranges[name]] for name in names))
        return "{ " + "; ".join(f"{', '.join(case)}: {value()}" for case in cases) + " }"

    def value_of(name):
        return rng.choice(RANGES[ranges[name]])

    for place, name in enumerate(ranges):
        parents = rng.sample(list(ranges)[:place], min(place, rng.randint(0, 2)))
        if parents and rng.random() < 0.6:
            lines.append(f"prob {name} | {', '.join(parents)} {rows(parents, lambda name=name: entry(name))}")
        else:
            branches = "".join(f"if {parent} == {value_of(parent)} then {entry(name)} else " for parent in parents)
            lines.append(f"prob {name} = {branches}{entry(name)}")
    for number in range(rng.randint(0, 3)):
        first, second = rng.choices(list(ranges), k=2)  # which may be one PRV twice
        table = f"({first}, {second}) {rows([first, second], lambda: rng.randint(1, 9))}"
        formula = f" = 1 + 2 * ({first} == {value_of(first)}) * ({second} != {value_of(second)})"
        lines.append(f"parfactor f{number}{rng.choice([table, formula])}")
    lines += [f"observe {name} = {value_of(name)}" for name in rng.sample(list(ranges), rng.randint(0, 3))]
    return "\n".join([*lines, *(f"query {name}" for name in [*ranges, "V0"]), "solve logz", "solve map"])


@pytest.mark.parametrize("seed", range(12))
def test_a_network_agrees_with_the_naive_interpreter(seed):
    assert_agrees(network(seed))


@pytest.mark.parametrize("seed", range(12, 24))
def test_stacked_statements_have_the_factors_that_each_has_alone(seed, monkeypatch):
    stacked = pdecm.load(network(seed))
    assert set(stacked.lowering.model.probs) <= stacked.lowering.plain_factors.keys()
    monkeypatch.setattr(factor_builder, "plain_table", lambda *_: None)
    alone = pdecm.load(network(seed))
    assert stacked.warnings == alone.warnings
    for ours, theirs in zip(stacked.lowering.graph().factors, alone.lowering.graph().factors, strict=True):
        assert (ours.kind, ours.span, ours.origin.form) == (theirs.kind, theirs.span, theirs.origin.form)
        assert ours.origin.table is ours.table
        for field in "table", "nodes", "ranks":
            np.testing.assert_array_equal(getattr(ours, field), getattr(theirs, field), strict=True)
        for field in "values", "seen", "powers":
            np.testing.assert_array_equal(getattr(ours.origin, field), getattr(theirs.origin, field))


def test_each_faulty_statement_of_a_stack_is_named():
    lines = [f"prv {name}: 0..1" for name in "ABCD"] + ["prv E: bool"]
    lines += [
        "prob A = [0.5, 0.5]",
        "prob B = [0.5, 0.6]",
        "prob C = [0.1, 0.9]",
        "prob D = [1.5, 0]",
        "prob E = 1 / A",
    ]
    with pytest.raises(ModelError) as caught:
        pdecm.load("\n".join([*lines, "query A, B, C, D, E"]))
    found = {each.span.line: each.message for each in caught.value.diagnostics}
    assert list(found) == [7, 9, 10]
    assert (found[7], found[9]) == ("the probabilities of B sum to 1.1", "a probability of D is 1.5")


def tree_of(count, folder):
    """A BIF file of a tree, with long paths."""
    variables = [f"variable V{i} {{ type discrete [ 3 ] {{ a, b, c }}; }}" for i in range(count)]
    rows = "(a) 0.5, 0.25, 0.25; (b) 0.1, 0.8, 0.1; (c) 0.3, 0.3, 0.4;"
    tables = [f"probability ( V{i} | V{max(i - 1 - i % 7, 0)} ) {{ {rows} }}" for i in range(1, count)]
    path = folder / f"tree{count}.bif"
    path.write_text("\n".join(["network n {}", *variables, "probability ( V0 ) { table 0.2, 0.3, 0.5; }", *tables]))
    return path


def calls_in(work):
    """Of functions in Python or in C, outside reading the file and elimination."""
    count = 0
    left_out = None

    def note(frame, event, _):
        nonlocal count, left_out
        if left_out is None and event == "call" and frame.f_globals.get("__name__", "").startswith(LEFT_OUT):
            left_out = frame
        elif left_out is None:
            count += event in ("call", "c_call")
        elif event == "return" and frame is left_out:
            left_out = None

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


LEFT_OUT = "pdecm.importers", "pdecm.runtime.exact.lifted_elimination"
# Each limit is a third above the calls that were counted.
WORK = {
    "marginals": (lambda path: pdecm.load(path, statements="observe V9 = a").run().json(), 500),
    "text": (lambda path: pdecm.load(path).run().text(), 650),
    "tables": (lambda path: pdecm.load(path).run().tables(), 550),
    "logz": (lambda path: pdecm.load(path, statements=["observe V9 = a", "solve logz"]).run().json(), 350),
    "map": (lambda path: pdecm.load(path, statements=["observe V9 = a", "solve map"]).run().json(), 500),
    "check": (lambda path: pdecm.load(path).verify(), 350),
    "explain": (lambda path: pdecm.load(path).explain().json(), 1000),
}


@pytest.mark.parametrize("task", WORK)
def test_each_variable_of_a_network_takes_few_calls(task, tmp_path):
    work, most = WORK[task]
    small, large = (tree_of(count, tmp_path) for count in (30, 130))
    work(small)  # for the imports
    assert (calls_in(lambda: work(large)) - calls_in(lambda: work(small))) / 100 < most


def test_a_pass_that_many_queries_share_is_explained_once(tmp_path):
    explanation = pdecm.load(tree_of(30, tmp_path)).explain()
    first, *others = explanation.json()["tasks"]
    assert first["steps"] and len(others) == 29
    assert all(task["method"] == first["method"] and not task["steps"] for task in others)
    assert "The 29 other queries for one PRV are answered together with this one." in explanation.text()


@pytest.mark.skipif(sys.platform == "win32", reason="the limit is that of Unix")
def test_more_files_are_written_than_may_be_open_at_first(tmp_path):
    import resource

    run = pdecm.load(tree_of(150, tmp_path)).run()
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limit[1]))
    try:
        assert len(run.write(tmp_path / "out")) == 150
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limit)


@pytest.mark.parametrize("is_directed", [False, True])
def test_many_queries_past_the_limit_are_not_planned_one_by_one(monkeypatch, is_directed):
    """ln Z is within reach, so some of them might have been exact."""
    count = 120
    lines = [f"prv X{n}: bool" for n in range(count)]
    if is_directed:
        lines += ["prob X0 = 0.5", *(f"prob X{n} = 0.2 + 0.5 * X{n - 1}" for n in range(1, count))]
    else:
        lines += [f"parfactor f{n} = 1 + (X{n} == X{n - 1})" for n in range(1, count)]
    model = pdecm.load("\n".join([*lines, *(f"query X{n}" for n in range(count))]))
    plans = []
    monkeypatch.setattr(by_components, "_fits", lambda question, budget: plans.append(question))
    by_components.split_question(Question(model.lowering, model.checked.tasks), Budget(Options()))
    assert 0 < len(plans) <= (50 if is_directed else 2)
