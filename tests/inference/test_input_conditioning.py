"""Networks that follow from a few random inputs, evaluated at all the joint values of those."""

import random

import numpy as np
import pytest
from properties.agreement import assert_agrees
from properties.answers import solve

from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.exact import input_conditioning

METHOD = "input conditioning"


def circuit(seed):
    """Gates that may be stuck, among inputs of two or three values, with hard and soft evidence."""
    rng = random.Random(seed)
    lines = ["logvar I in 1..3", "prv In(I): bool", f"prob In(I) = {rng.choice(['0.4', '0.2 * I'])}"]
    lines += ["prv Mode: 0..2", "prob Mode = if In(1) then [0.2, 0.8, 0] else [0.5, 0.3, 0.2]"]
    wires = ["In(1)", "In(2)", "In(3)", "(Mode == 1)"]
    for number in range(4):
        a, b, c = rng.sample(wires, 3)
        gates = [f"{a} != {b}", f"not ({a} and {b})", f"if {a} then {b} else not {c}", f"{a} + {b} + {c} >= 2"]
        gates += [f"any(In(I) != {a} for I)", f"count(In(I) for I) > Mode and {a}"]
        lines += [f"prv G{number}: bool", f"prob G{number} = {rng.choice(gates)}"]
        wires.append(f"G{number}")
    lines += ["prv Seen: bool", "prob Seen = 0.1 + 0.3 * G1 + 0.2 * Mode", "observe Seen = true"]
    lines += rng.sample(["observe G3 = true", "observe G2 = false", "parfactor tie = 1 + G0 * In(2)", ""], 2)
    tasks = ["query In(I)", "query G2", "query Mode", "query G0 + G1 + count(In(I) for I)", "query In(I) and G1"]
    return "\n".join([*lines, *tasks, "query Mode, G3", "solve logz", "solve map", "solve map G0, Mode"])


@pytest.mark.parametrize("seed", range(8))
def test_a_circuit_agrees_with_the_naive_interpreter(seed, monkeypatch):
    monkeypatch.setattr(input_conditioning, "_MOST_WORLDS", [2, 4, 100][seed % 3])
    assert_agrees(circuit(seed), method=METHOD)


def grid(rows, columns):
    count = rows * columns
    pipes = [(a, a + 1) for a in range(1, count) if a % columns] + [
        (a, a + columns) for a in range(1, count - columns + 1)
    ]
    text = f"""
        logvar A, B in 1..{count}
        logvar K in 0..{count - 1}
        relation Pipe(A, B) = {{{", ".join(map(str, pipes))}}}
        prv Works(A, B): bool where Pipe(A, B)
        prv Fed(A, K): bool
        prob Works(A, B) = 0.5 + 0.03 * A
        prob Fed(A, 0) = A == 1
        prob Fed(A, K) = Fed(A, K - 1) or any(Works(A, B) and Fed(B, K - 1) for B where Pipe(A, B))
          or any(Works(B, A) and Fed(B, K - 1) for B where Pipe(B, A))
    """
    return pipes, text


def test_the_reliability_of_a_grid_is_that_of_a_flood_fill(monkeypatch):
    monkeypatch.setattr(input_conditioning, "_MOST_WORLDS", 1 << 14)
    pipes, text = grid(3, 4)
    works = (np.arange(1 << len(pipes)) >> np.arange(len(pipes))[:, None]) % 2 == 1
    chances = 0.5 + 0.03 * np.array(pipes)[:, :1]
    fed = np.zeros((13, works.shape[1]), bool)
    fed[1] = True
    for _ in range(11):
        for (a, b), is_open in zip(pipes, works, strict=True):
            fed[[a, b]] |= is_open & (fed[a] | fed[b])
    weights = np.where(works, chances, 1 - chances).prod(0) * ~fed[4]

    tasks = "observe Fed(4, 11) = false\nquery Fed(12, 11)\nquery count(Fed(A, 11) for A)\nsolve logz\nsolve map"
    corner, count, log_z, world = results = [result.json() for result in solve(text + tasks, exact=True).results]
    assert {result["method"] for result in results} == {METHOD}
    assert corner["answers"][0]["distribution"]["true"] == pytest.approx(weights @ fed[12] / weights.sum())
    assert count["answers"][0]["mean"] == pytest.approx(weights @ fed.sum(0) / weights.sum())
    assert log_z["log_z"] == pytest.approx(np.log(weights.sum()))
    assert world["log_probability"] == pytest.approx(np.log(weights.max() / weights.sum()))


def test_impossible_evidence_is_an_error():
    with pytest.raises(InfeasibleError):
        solve(grid(2, 2)[1] + "observe Fed(4, 1) = true\nquery Fed(2, 3)", method=METHOD)
