"""Noisy-OR and its kin: factored however they are written, and swept where they are findings on independent causes."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest
from properties.agreement import assert_agrees
from properties.answers import solve

import pdecm
from pdecm.compiler.ir.graph import CHANCE
from pdecm.compiler.lowering.gates import factoring
from pdecm.compiler.rewriting import connectives
from pdecm.grammar.diagnostics import InfeasibleError, ModelError
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.two_layers import sweep
from pdecm.runtime.structure import chaining

POWER = "data Power(C, S): number = 0.1 + 0.08 * ((C * S + C * C) % 11)"
FORMULAS = {
    "exp": "1 - 0.99 * exp(sum(log(1 - Power(C, S)) * Fault(C) for C))",
    "prod": "1 - 0.99 * prod(1 - Power(C, S) * Fault(C) for C)",
    "if": "1 - 0.99 * prod((if Fault(C) then 1 - Power(C, S) else 1) for C)",
}
OTHER_FORMULAS = [
    "1 - 0.85^count(Fault(C) for C where C != S)",
    "1 - exp(-0.1 - 0.3 * S * count(Fault(C) for C where C != S))",
    "0.9 * prod(1 - Power(C, S) * (1 - Fault(C)) for C)",  # a noisy-AND
    "1 - (1 - 0.3 * Fault(1)) * (1 - 0.1 * S * Fault(2)) * (1 - Fault(3))",
    "if Fault(1) then 0.3 else 1 - prod(1 - Power(C, S) * Fault(C) for C where C > 1)",
    "Fault(1) * (1 - 0.9 * 0.5^sum(S * Fault(C) for C))",
    "if S == 1 then 0.2 else 1 - (1 - 0.5 * Alarm(S - 1)) * prod(1 - Power(C, S) * Fault(C) for C)",
    "1 - 0.7^(S * count(Fault(C) for C))",  # one count for all
    "0.5 * prod(1 + 0.1 * Fault(C) for C)",  # no chances
    "1.1 - prod(1 - 0.1 * S * Fault(C) for C) / 1.05 - 0.1 * Fault(1) * Fault(2)",
    "(1 - prod(1 - Power(C, S) * Fault(C) for C))^2",  # not linear
]
TASKS = "query Fault(C)\nquery Alarm(S)\nquery count(Fault(C) for C)\nsolve logz\nsolve map\nsolve map Fault(C)"


def trials(text):
    lowering = pdecm.load(text).lowering
    return int((lowering.graph().nodes.kinds[lowering.variables.declared :] == CHANCE).sum())


def diagnosis(formula, causes=4, alarms=3, prior="0.05 * C"):
    declarations = f"logvar C in 1..{causes}\nlogvar S in 1..{alarms}\nprv Fault(C): bool\nprv Alarm(S): bool\n"
    fires = "prv Fires(C, S): bool\nprob Fires(C, S) = Power(C, S) * Fault(C)\n" * ("Fires" in formula)
    return f"{declarations}{POWER}\nprob Fault(C) = {prior}\n{fires}prob Alarm(S) = {formula}\n"


@pytest.fixture
def eagerly(monkeypatch):
    monkeypatch.setattr(factoring, "_FEW_CELLS", 1)
    monkeypatch.setattr(factoring, "_MANY_CELLS", 1)


@pytest.mark.parametrize(("seed", "formula"), list(enumerate([*FORMULAS.values(), *OTHER_FORMULAS])))
def test_a_formula_agrees_with_the_naive_interpreter(seed, formula, eagerly):
    rng = random.Random(seed)
    text = diagnosis(formula, prior=rng.choice(["0.2", "0.05 * C"]))
    text += f"observe Alarm({rng.choice([1, 3])}) = {rng.choice(['true', 'false'])}\nobserve Alarm(2) = true\n"
    text += rng.choice(["", "observe Fault(4) = true\n"])
    assert (trials(text) > 0) == (formula not in OTHER_FORMULAS[-4:])
    assert_agrees(text + TASKS)


@pytest.mark.parametrize("seen", ["true", "false"])
def test_alike_findings_on_alike_causes_agree_with_the_naive_interpreter(seen, eagerly):
    text = f"""
        logvar H in 1..2
        logvar M in 1..2
        prv Wet: bool
        prv Sick(H, M): bool
        prv Calls(H): bool
        prob Wet = 0.3
        prob Sick(H, M) = 0.1 + 0.3 * Wet
        prob Calls(H) = 1 - (1 - 0.2 * Wet) * 0.6^count(Sick(H, M) for M)
        observe Calls(H) = {seen}
    """
    assert (trials(text) > 0) == (seen == "true")
    assert_agrees(text + "query Wet\nquery Sick(H, M)\nsolve logz\nsolve map")


def layers(seed):
    """Findings of every kind that a sweep takes, on causes of two or three values."""
    rng = random.Random(seed)
    lines = ["logvar C in 1..3", "prv Grade(C): 0..2", "prob Grade(C) = [0.7 - 0.1 * C, 0.3, 0.1 * C]"]
    lines += ["prv Test: bool", "prob Test = 0.2 + 0.3 * Grade(2)", "observe Test = true"]
    for number, kind in enumerate(rng.sample(["or", "and", "max", "any", "trigger"], 3)):
        name, a = f"F{number}", rng.randint(1, 9) / 100
        among = "0..2" if kind == "max" else "bool"
        lines.append(f"prv {name}: {among}")
        if kind == "or":
            lines.append(f"prob {name} = 1 - 0.9 * prod(1 - {a} * C * Grade(C) for C)")
        elif kind == "and":
            lines.append(f"prob {name} = (1 - {a} * Grade(1)) * (1 - 0.2 * Grade(3))")
        elif kind == "max":
            low, mid = (f"0.9^{k} * prod(1 - {k * a} * Grade(C) for C)" for k in (2, 1))
            lines.append(f"prob {name} = [{low}, {mid} - {low}, 1 - {mid}]")
        else:
            own, term = (f"{a} * C * Grade(C)", "") if kind == "any" else (a, "Grade(C) > 0 and ")
            lines += [f"prv T{number}(C): bool where C > 1", f"prob T{number}(C) = {own}"]
            lines.append(f"prob {name} = if {rng.choice(['any', 'all'])}({term}T{number}(C) for C) then 1 else 0.1")
        values = [0, 1, 2] if kind == "max" else ["true", "false"] if number else ["true"]
        lines.append(f"observe {name} = {rng.choice(values[1:] if kind == 'max' and not number else values)}")
    return "\n".join([*lines, "query Grade(C)", "solve logz"])


@pytest.mark.parametrize("seed", range(8))
def test_the_sweep_agrees_with_the_naive_interpreter(seed, monkeypatch):
    monkeypatch.setattr(sweep, "_KEPT_CELLS", 1)
    monkeypatch.setattr(sweep, "_BLOCK", 4)
    assert_agrees(layers(seed), method="causal sweep")


def quickscore(causes, positives, negatives, leak=Fraction(99, 100)):
    """Z, and the chance of the last cause, by inclusion and exclusion in fractions."""
    total = last = 0
    for size in range(len(positives) + 1):
        for off in itertools.combinations(positives, size):
            weight = (-1) ** size * leak ** (size + len(negatives))
            for c in range(1, causes + 1):
                prior = Fraction(c, 100_000)
                on = prior * math.prod(Fraction(90 - 8 * ((c * s + c * c) % 11), 100) for s in (*off, *negatives))
                weight *= 1 - prior + on
            total += weight
            last += weight * on / (1 - prior + on)
    return total, last / total


@pytest.mark.parametrize("phrasing", [*FORMULAS, "any"])
def test_many_causes_of_unlikely_findings_are_exact(phrasing):
    text = diagnosis(FORMULAS.get(phrasing, "if any(Fires(C, S) for C) then 1 else 0.01"), 45, 30, "C / 100000")
    text += "observe Alarm(S) = true where S <= 6\nobserve Alarm(S) = false where S > 27\nquery Fault(45)\nsolve logz"
    query, log_z = (result.json() for result in solve(text, exact=True).results)
    total, last = quickscore(45, range(1, 7), range(28, 31))
    assert query["method"] == log_z["method"] == "causal sweep"
    assert query["answers"][0]["distribution"]["true"] == pytest.approx(float(last), rel=1e-11)
    assert log_z["log_z"] == pytest.approx(math.log(total), rel=1e-12)


def test_negative_findings_add_no_node():
    text = diagnosis(FORMULAS["exp"], 50, 200, "0.01") + "observe Alarm(S) = false\nsolve logz"
    lowering = pdecm.load(text).lowering
    assert len(lowering.graph().nodes.sizes) == lowering.variables.declared


def test_impossible_findings_are_an_error():
    text = diagnosis("1 - prod(1 - Power(C, S) * Fault(C) for C)", prior="0") + "observe Alarm(S) = true\nsolve logz"
    with pytest.raises(InfeasibleError):
        solve(text)


def test_a_formula_that_is_no_probability_is_still_an_error():
    with pytest.raises(ModelError, match="a probability of Alarm is"):
        solve(diagnosis("1.2 - prod(1 - Power(C, S) * Fault(C) for C)") + "query Alarm(1)")


def test_a_rare_cause_among_billions_keeps_its_digits():
    text = """
        logvar X in 1..10^12
        prv Sick(X): bool
        prv Alarm: bool
        prob Sick(X) = 0.25
        prob Alarm = 1 - exp(-1e-12 * count(Sick(X) for X))
        query Alarm
    """
    (answer,) = solve(text, exact=True).results[0].json()["answers"]
    assert answer["distribution"]["false"] == pytest.approx(math.exp(-0.25), rel=1e-6)


def named(count, *statements):
    causes = [f"prv A{i}: bool\nprob A{i} = {(i + 1) / 200}" for i in range(count)]
    return "\n".join([*causes, "prv Y: bool", *statements])


def test_long_products_and_connectives_over_named_prvs_are_exact():
    count = 50
    absent = [1 - (i + 1) / 200 for i in range(count)]
    names = [f"A{i}" for i in range(count)]
    for formula, expected in {
        "1 - " + " * ".join(f"(1 - 0.3 * {a})" for a in names): 1 - math.prod(0.7 + 0.3 * q for q in absent),
        f"if {' or '.join(names)} then 0.9 else 0.1": 0.9 - 0.8 * math.prod(absent),
        " and ".join(f"not {a}" for a in names): math.prod(absent),
    }.items():
        (answer,) = solve(named(count, f"prob Y = {formula}", "query Y"), exact=True).results[0].json()["answers"]
        assert answer["distribution"]["true"] == pytest.approx(expected, rel=1e-12)


def test_connectives_as_aggregates_agree_with_the_naive_interpreter(monkeypatch):
    monkeypatch.setattr(connectives, "_FEW_CELLS", 1)
    monkeypatch.setattr(connectives, "_FEW_OPERANDS", 1)
    monkeypatch.setattr(connectives, "_MOST_PARTS", 2)
    text = diagnosis("Fault(2) and not Alarm(S - 1) or Fault(4) or Fault(1) and Fault(3)")
    text += "prob Alarm(1) = 0.4\nobserve Alarm(2) = true\n"
    assert_agrees(text + TASKS + "\nquery max(Fault(1), 2 * Fault(2), Alarm(3)) + min(Fault(3), Fault(4), Alarm(1))")


def noisy_max_table(seed, rounded):
    rng = np.random.default_rng(seed)
    sizes, levels = [2, 3, 2], 2 + seed % 2
    below = np.cumsum(rng.dirichlet(np.ones(levels)))
    lines = []
    for i, size in enumerate(sizes):
        own = np.cumsum(rng.dirichlet(np.ones(levels), size), axis=1)
        own[rng.integers(size)] = 1
        below = below[..., None, :] * own
        lines += [f"prv A{i}: 0..{size - 1}", f"prob A{i} = {rng.dirichlet(np.ones(size)).tolist()}"]
    table = np.diff(below, prepend=0)[..., :: rng.choice([1, -1])].round(5 if rounded else 17)
    rows = (f"{', '.join(map(str, cell))}: {table[cell].tolist()}" for cell in np.ndindex(*sizes))
    lines += [f"prv Y: 1..{levels}", "prob Y | A0, A1, A2 {\n" + "\n".join(rows) + "\n}"]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("seed", range(4))
def test_a_table_is_factored_only_if_it_is_a_noisy_max(seed, eagerly):
    assert trials(noisy_max_table(seed, rounded=True)) == 0
    text = noisy_max_table(seed, rounded=False)
    assert trials(text) == 3
    assert_agrees(text + f"observe Y = {1 + seed // 2}\nquery A0\nquery A1, A2\nsolve logz\nsolve map")


def with_a_common_cause(causes, alarms):
    text = diagnosis(FORMULAS["prod"], causes, alarms, "C / 100000 * Wet")
    return text.replace("prv Fault", "prv Wet: bool\nprob Wet = 0.3\nprv Fault") + "observe Alarm(S) = true\n"


def test_chains_agree_with_the_naive_interpreter(monkeypatch):
    monkeypatch.setattr(chaining, "_FEW_TERMS", 1)
    monkeypatch.setattr(chaining, "_FEW_TREES", 1)
    text = with_a_common_cause(5, 3).replace(" for C)", " for C where C != S)")
    graph = pdecm.load(text).lowering.graph()
    assert any(
        (old.nodes != new.nodes).any() for old, new in zip(graph.links, chaining.chained(graph).links, strict=True)
    )
    assert_agrees(text + "query Wet\nquery Fault(C)\nsolve logz")


def test_findings_on_causes_with_a_common_cause_are_chained():
    text = with_a_common_cause(40, 9) + "query Wet"
    graph = pdecm.load(text).lowering.graph()
    assert Elimination(graph).cells < 40 * 9 * 2**9 * 100


@pytest.mark.parametrize(
    ("formula", "prior"),
    [
        (FORMULAS["exp"], "0.05 * C"),
        (FORMULAS["prod"], "0.2 * (C - 1)"),  # one never occurs
        ("1 - prod(1 - Power(C, S) * Fault(C) for C where C != S)", "0.25 * C"),  # no leak, and one always occurs
        ("1 - 0.9 * prod(1 - (if C == S then 1 else 0.2) * (1 - Fault(C)) for C)", "0.9"),
        ("if any(Fires(C, S) for C where C == S or C == 4) then 1 else 0.01", "0.1"),
    ],
)
def test_the_most_probable_causes_agree_with_the_naive_interpreter(formula, prior):
    text = diagnosis(formula, alarms=2 if "Fires" in formula else 4, prior=prior)
    text = text.replace("prv Fires(C, S): bool", "prv Fires(C, S): bool where C == S or C == 4")
    evidence = "observe Alarm(S) = true where S <= 2\nobserve Alarm(S) = false where S > 2 and S < 4\n"
    assert_agrees(text + evidence + "solve map Fault(C)", method="outer approximation")


def test_the_most_probable_of_forty_causes_are_proved():
    text = diagnosis(FORMULAS["exp"], 40, 8, "0.002 * C") + "observe Alarm(S) = true\nsolve map"
    world = solve(text, exact=True).results[0].json()
    causes = np.arange(1, 41)[:, None]
    failures = 0.9 - 0.08 * ((causes * np.arange(1, 9) + causes**2) % 11)
    odds = np.log(causes / (500 - causes))
    sets = (np.array(list(itertools.combinations(range(40), size))) for size in (1, 2, 3))
    best = max((odds[own].sum(1)[:, 0] + np.log1p(-0.99 * failures[own].prod(1)).sum(1)).max() for own in sets)
    assert 4 * odds.max() < best, "more causes could be better"
    assert (world["status"], world["method"]) == ("optimal", "outer approximation")
    assert world["log_weight"] == pytest.approx(best + np.log1p(-0.002 * causes).sum())


def test_a_list_that_must_be_rescaled_agrees_with_the_naive_interpreter():
    none = "prod(1 - 0.2 * C * Fault(C) for C)"
    text = diagnosis("0.5", alarms=1) + f"prv Level: 0..1\nprob Level = [0.9995 * {none}, 1 - {none}]\n"
    assert_agrees(text + "query Level")
