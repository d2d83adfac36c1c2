"""What no task or evidence depends on is pruned before any limit is judged."""

import numpy as np
import pytest
from properties.agreement import assert_agrees
from properties.search import try_out
from scipy.stats import binom

import pdecm
from pdecm.compiler.lifting import pruning
from pdecm.compiler.verify import affordable, compilation
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries import by_ancestors, solvers

N = 20_000
PEOPLE = f"param n = {N}\nlogvar X, Y, Z in 1..n\nprv E: bool\nprob E = 0.3\nprv S(X): bool\nprv F(X, Y): bool\n"
ALIKE = PEOPLE + "prob S(X) = if E then 0.5 else 0.1\nprob F(X, Y) = 0.2\n"
DISTINCT = PEOPLE + "prob S(X) = X / n\nprob F(X, Y) = if S(X) and S(Y) then 2 / n else 0\n"
TRIANGLES = "prv T(X, Y, Z): bool\nprob T(X, Y, Z) = F(X, Y) and F(Y, Z) and F(Z, X)\n"


def results(text, **params):
    return pdecm.load(text, params).run(exact=True, jobs=1).json()["results"]


def chances(result):
    return [answer["distribution"].get("true", 0) for answer in result["answers"]]


@pytest.mark.parametrize(
    "barren",
    [
        TRIANGLES,
        "prv W(X, Y): bool\nprob W(X, Y) = X / (X + Y)\n",
        "prv W(X): bool\nprob W(X) = X % 7 / 7\n",
        "prv W: bool\nprob W = sqrt(count(F(X, Y) for X, Y)) / n\n",
    ],
)
def test_a_barren_part_past_every_limit(barren):
    cause, log_z = results(ALIKE + barren + "observe S(1) = true\nquery E\nsolve logz\n", n=10**9)
    assert chances(cause) == pytest.approx([0.15 / 0.22])
    assert log_z["log_z"] == pytest.approx(np.log(0.22))


def test_a_few_pairs_of_very_many():
    text = DISTINCT + "observe F(7, 9) = true\nquery F(7, Y) where Y in {9, 100}\nsolve map S(9)\n"
    pairs, world = results(text)
    assert [answer["group"] for answer in pairs["answers"]] == ["Y = 9", "Y = 100"]
    assert chances(pairs) == pytest.approx([1, 200 / N / N])
    assert world["log_probability"] == 0


@pytest.mark.parametrize(
    "met",
    [
        "any(F(X, Y) for Y where Y != X)",
        "count(F(Y, X) for Y where Y != X) >= 1",
        "not all(not F(Y, X) or Y == X for Y)",
    ],
)
def test_one_individual_needs_only_its_own_pairs(met):
    n = 1500
    (found,) = results(DISTINCT + f"prv M(X): bool\nprob M(X) = {met}\nquery M(n)\n", n=n)
    assert chances(found) == pytest.approx([1 - np.prod(1 - np.arange(1, n) / n * 2 / n)])


def test_a_relation_names_the_ancestors():
    text = DISTINCT + "relation Near(X, Y) = {(n, 1000), (n, 5), (1, 2)}\nprv M(X): bool\n"
    (found,) = results(text.replace("(n,", f"({N},") + "prob M(X) = any(Near(X, Y) and F(X, Y) for Y)\nquery M(n)\n")
    assert chances(found) == pytest.approx([1 - (1 - 2000 / N**2) * (1 - 10 / N**2)])


def test_the_start_of_an_endless_chain():
    text = "logvar T in 1..1000000000\nprv W(T): bool\nprob W(1) = 1\nprob W(T + 1) = W(T) * T / (T + 1)\nquery W(9)\n"
    assert chances(results(text)[0]) == pytest.approx([1 / 9])


def test_what_does_not_lift_for_all_lifts_for_one():
    text = ALIKE + TRIANGLES + "prv D(X): bool\nprob D(X) = count(F(X, Y) and F(Y, X) for Y where Y != X) >= 800\n"
    triangle, degree = results(text + "query T(X, Y, Z) where X != Y\nquery D(X)\n")
    assert chances(triangle) == pytest.approx([0.008] * 3)
    assert chances(degree) == pytest.approx([binom(N - 1, 0.04).sf(799)])


def test_one_triangle_of_an_undirected_graph():
    text = "logvar X, Y, Z in 1..1000000000\nprv F(X, Y): bool where X < Y\nprob F(X, Y) = 0.2\n"
    text += "prv T(X, Y, Z): bool where X < Y and Y < Z\nprob T(X, Y, Z) = F(X, Y) and F(Y, Z) and F(X, Z)\n"
    assert chances(results(text + "observe F(4, 9) = true\nquery T(4, 7, 9)\n")[0]) == pytest.approx([0.04])


def test_a_plan_needs_no_barren_pairs():
    (plan,) = results(DISTINCT + "action A: bool\nutility u = A * (E - 0.1)\nsolve meu\n")
    assert plan["expected_utility"] == pytest.approx(0.2)
    barren = "prv W(X): bool\nprob W(X) = X % 7 / 7\n"
    (plan,) = results(
        ALIKE + barren + "action A(X): bool given S(X)\nutility u = A(X) * (S(X) - 0.5)\nsolve meu\n", n=10**9
    )
    assert plan["expected_utility"] == pytest.approx(0.11e9)


@pytest.mark.parametrize(
    ("barren", "message"),
    [
        ("prv W(X): bool\nprob W(X) = if X == 77 then 1.5 else 0\n", "W is 1.5 for X = 77"),
        ("prv W(X, Y): bool\nprob W(X, Y) = 2 * F(X, Y)\n", "W is 2"),
        ("prv W(X): bool\n", "has no distribution"),
    ],
)
def test_errors_in_what_is_pruned_are_reported(barren, message):
    with pytest.raises(ModelError, match=message):
        pdecm.load(DISTINCT + barren + "query E\n")


def test_what_is_needed_is_still_refused():
    with pytest.raises(LimitError, match="groundings"):
        pdecm.load(DISTINCT + "query F(X, Y)\n")


def layered(random):
    def one_of(*options):
        return random.choice(options)

    def ground():
        x, y = random.sample(["1", "2", "3"], 2)
        return one_of(f"S({x})", f"F({x}, {y})", f"M({x})", f"M({x})", "E")

    ordered = random.random() < 0.5
    link = "(if X < Y then F(X, Y) else F(Y, X))" if ordered else one_of("F(X, Y)", "F(Y, X)")
    cause = one_of("X / 4", "0.2 + 0.5 * E", "if X == 1 then 0.3 else 0.1 + 0.8 * S(X - 1)")
    effect = one_of(
        f"any({link} for Y)",
        f"share({link} and S(Y) for Y)",
        f"any(Near(X, Y) and {link} for Y)",
        f"mean({link} for Y where Y != X)",
        "count(S(Y) for Y where Near(Y, X)) / 2",
        "S(Next(X))",
        "(if X == 3 then E else M(X + 1))",
    )
    lines = [
        "logvar X, Y in 1..3\nrelation Near(X, Y) = {(1, 2), (3, 2)}\ndata Next(X): X = X % 3 + 1",
        f"prv E: bool\nprv S(X): bool\nprv F(X, Y): bool where X {'<' if ordered else '!='} Y\nprv M(X): bool",
        f"prob E = 0.4\nprob S(X) = {cause}\nprob F(X, Y) = {one_of('0.3', '0.1 + 0.4 * (S(X) + S(Y))')}",
        f"prob M(X) = 0.1 + 0.8 * {effect}",
        one_of("", f"observe {ground()} = true", "observe M(X) = false where X > 2", f"parfactor w = 2 + {ground()}"),
        f"query {ground()}",
        one_of("", "query M(X) where X < 2", "query F(X, Y) where Near(X, Y)", "query F(X, Y)", "query S(X), E"),
        one_of("", "solve logz", "solve map M(1)"),
    ]
    text = "\n".join(lines) + "\n"
    return text.replace("F(2, 1)", "F(1, 2)").replace("F(3, 1)", "F(1, 3)").replace("F(3, 2)", "F(2, 3)")


def assert_pruned_agrees(text):
    """When it is pruned for compiling, and when it is pruned for each query."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compilation, "_FEW_GROUPS", 0)
        patch.setattr(affordable, "pruned_if_costly", lambda model, _, host: affordable.pruned_if_possible(model, host))
        patch.setattr(pruning, "_VAST", 0 if "Next(X))" in text else 3)
        assert_agrees(text)

    def narrow_if_it_can(question):
        narrow = by_ancestors.AncestralQuestion(question.lowering, question.queries)
        return question if isinstance(narrow.planned_anew(), Refusal) else narrow

    with pytest.MonkeyPatch.context() as patch:
        questions = solvers.questions
        patch.setattr(solvers, "questions", lambda *asked: list(map(narrow_if_it_can, questions(*asked))))
        assert_agrees(text)


def test_pruned_models_agree_with_the_naive_interpreter():
    try_out(layered, "ancestors", 6, lambda text, random: assert_pruned_agrees(text))
