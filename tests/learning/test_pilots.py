"""A few cells of a wide field are seen. The Bethe likelihood is held to the exact one."""

import numpy as np
import pytest

import pdecm
from pdecm.runtime.learning.likelihood.solvers import surfaces_of
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options

BETHE = "Bethe likelihood"
GRID = """
logvar R in 1..{rows}
logvar C in 1..{cols}
prv Sick(R, C): bool
parfactor base = exp(lean * Sick(R, C))
parfactor down = exp(pull * (Sick(R, C) == Sick(R + 1, C)))
parfactor across = exp(pull * (Sick(R, C) == Sick(R, C + 1)))
"""
PLAIN = "param lean = 0\nparam pull = 0.1"
PRIORS = "param lean ~ normal(0, 1)\nparam pull ~ uniform(0, 0.6)"


def field(params, rows, cols, seen):
    observed = (f"observe Sick({r + 1}, {c + 1}) = {str(sick).lower()}\n" for (r, c), sick in seen.items())
    return params + GRID.format(rows=rows, cols=cols) + "".join(observed)


def pilot(rows, cols, visits, seed=0):
    """Of a field with small patches."""
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows + 1, cols + 1))
    sick = 2 * noise[1:, 1:] + noise[:-1, 1:] / 2 + noise[1:, :-1] / 2 > 0.7
    return {divmod(int(cell), cols): bool(sick.flat[cell]) for cell in rng.permutation(sick.size)[:visits]}


def fitted(text, **options):
    return pdecm.load(text).fit("lean", "pull", **options).record()


@pytest.mark.parametrize(("rows", "cols", "errors"), [(1, 150, 0.05), (5, 30, 0.25)])
def test_the_peak_is_near_the_exact_one(rows, cols, errors):
    text = field(PLAIN, rows, cols, pilot(rows, cols, 70))
    exact = fitted(text)
    rough = fitted(text, method=BETHE)
    assert (exact["status"], exact["method"]) == ("exact", "exact likelihood")
    assert (rough["status"], rough["method"], rough["log_likelihood"]) == ("approximate", BETHE, None)
    assert rough["converged"]
    for name, right in exact["params"].items():
        assert rough["params"][name]["value"] == pytest.approx(right["value"], abs=errors * right["stderr"])
        assert rough["params"][name]["stderr"] == pytest.approx(right["stderr"], rel=0.15)


def test_a_wide_field_is_fitted_by_it_unless_a_proof_is_asked_for():
    text = field(PLAIN, 11, 12, pilot(11, 12, 60))
    assert fitted(text)["method"] == BETHE
    with pytest.raises(pdecm.LimitError, match="proves nothing"):
        fitted(text, method=BETHE, exact=True)


def test_a_small_pilot_says_that_it_cannot_pin_the_params_down():
    found = fitted(field(PLAIN, 30, 30, pilot(30, 30, 22)))
    assert found["method"] == BETHE
    assert any("do not pin down lean or pull" in each and "priors" in each for each in found["warnings"])


def test_a_large_pilot_has_no_warning():
    assert fitted(field(PLAIN, 30, 30, pilot(30, 30, 440)))["warnings"] == []


def test_a_pilot_with_no_sick_plant_runs_off():
    text = field(PLAIN, 20, 20, dict.fromkeys(pilot(20, 20, 20), False))
    found = pdecm.load(text).fit("lean").record()
    assert not found["converged"]
    assert any("lean runs off to minus infinity" in each for each in found["warnings"])


def test_a_field_that_tends_to_one_pattern_is_doubted():
    found = pdecm.load(field("param lean = 0\nparam pull = 1.2", 14, 14, pilot(14, 14, 30))).fit("lean").record()
    assert any("tends to one pattern" in each for each in found["warnings"])


def test_the_posterior_and_the_evidence_are_near_the_exact_ones():
    model = pdecm.load(field(PRIORS, 3, 6, pilot(3, 6, 9)) + "query lean\nquery pull\nsolve logz")
    exact = model.run(exact=True).results
    rough = model.run(method=BETHE).results
    for right, found in zip(exact[:2], rough[:2], strict=True):
        assert (found.status, found.method) == ("approximate", "adaptive importance sampling")
        assert BETHE in found.record()["convergence"]
        deviation = right.answers[0].deviation
        assert found.answers[0].mean == pytest.approx(right.answers[0].mean, abs=0.1 * deviation)
        assert found.answers[0].deviation == pytest.approx(deviation, rel=0.1)
    assert rough[2].status == "approximate"
    assert rough[2].log_z == pytest.approx(exact[2].log_z, abs=0.1)


@pytest.mark.parametrize("ring", [3, 4])
def test_a_single_short_loop_is_allowed_for(ring):
    text = f"param pull = 0.1\nlogvar P, Q in 1..{ring}\nprv Sick(P): bool\nparfactor lean = exp(0.3 * Sick(P))\n"
    text += f"parfactor pair = exp(pull * (Sick(P) == Sick(Q))) where Q == P % {ring} + 1\nobserve Sick(1) = true"
    lowering = pdecm.load(text).for_fitting(["pull"]).lowering
    points = np.array([[-0.6], [0.5], [0.9]])
    exact, rough = (
        surfaces_of(lowering, Budget(Options(methods=methods))).around(points[0], 0).with_gradient(points)
        for methods in ((), (BETHE,))
    )
    assert rough[0] == pytest.approx(exact[0], abs=0.004)
    assert rough[1] == pytest.approx(exact[1], abs=0.02)
