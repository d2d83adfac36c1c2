"""`next` and `replay` answer the model's queries, given only what the visits showed."""

import naive
import numpy as np
import pytest
from surveys import FIELD, HIDDEN, defines, write_sheet

import pdecm

ON_THE_FIELD = """
query count(Weed(R, C) for R, C)
query Weed(R, C)
query Weed(1, 1), Weed(3, 3)
query sum(R * Weed(R, C) for C)
query expected(share(Weed(R, C) for R, C))
"""
ALIKE = """
param rate ~ beta(2, 3)
logvar P in 1..6
prv Sick(P): bool
prv Costly(P): bool
prob Sick(P) = rate
prob Costly(P) = 0.1 + 0.7 * Sick(P)
query count(Sick(P) for P)
query count(Costly(P) for P)
sampling survey { sites Sick(P); reconstruct Sick(P); criterion mpm; steps 4 }
"""
DECIDING = """
logvar P in 1..5
prv Bad: bool
prv Sick(P): bool
action Treat: bool
prob Bad = 0.3
prob Sick(P) = if Bad then 0.8 else 0.2
utility gain = if Treat then (if Bad then 100 else -60) else 0
query utility
query Bad
sampling survey { sites Sick(P) cost 0.5; criterion meu; steps 3 }
"""
PATCHY = """
param rows = 8
param cols = 9
param rate ~ beta(2, 3)
param pull ~ uniform(0, 0.15)
logvar R in 1..rows
logvar C in 1..cols
prv Weed(R, C): bool
let Excess(R, C) = (Weed(R, C) - rate) / sqrt(rate * (1 - rate))
parfactor base = if Weed(R, C) then rate else 1 - rate
parfactor down = exp(pull * Excess(R, C) * Excess(R + 1, C))
parfactor right = exp(pull * Excess(R, C) * Excess(R, C + 1))
"""
SURVEY = "sampling survey { sites Weed(R, C) at (C, R); reconstruct Weed(R, C); criterion mpm; steps 3; batch 8 }\n"


def after(text, visits, params=None, **options):
    survey = pdecm.load(text, params).survey(jobs=1, **options)
    for site, value in visits.items():
        survey.observe(site, value)
    return survey.advice()


def observing(text, visits):
    """The model without its survey."""
    stated = "".join(f"observe {site} = {value}\n" for site, value in visits.items())
    return text[: text.index("sampling")] + text[text.rindex("}") + 1 :] + stated


def means(result):
    """Of each grounding, in ascending order."""
    mean = lambda answer: answer["mean"] if "mean" in answer else answer["distribution"].get("true", 0)  # noqa: E731
    return sorted(mean(answer) for answer in result["answers"] for _ in range(answer["count"]))


@pytest.mark.parametrize(
    ("text", "visits"),
    [
        (FIELD + ON_THE_FIELD, {}),
        (FIELD + ON_THE_FIELD, {"Weed(1, 2)": "true", "Weed(3, 3)": "false"}),
        (HIDDEN + "query count(Cover(T) == dense for T)\nquery Glance(T)\n", {"Glance(2)": "true", "Cover(4)": "none"}),
        (ALIKE, {"Sick(2)": "true", "Sick(5)": "true", "Sick(1)": "false"}),
        (DECIDING, {"Sick(2)": "true", "Sick(5)": "true"}),
    ],
)
def test_they_are_what_run_gives_once_the_visits_are_observed(text, visits):
    found = after(text, visits).json()["queries"]
    expected = pdecm.load(observing(text, visits)).run(jobs=1).json()["results"]
    assert len(found) == len(expected) > 1
    for own, other in zip(found, expected, strict=True):
        assert (own["query"], own["status"], own.keys()) == (other["query"], "exact", other.keys())
        assert means(own) == pytest.approx(means(other), abs=1e-9)


def test_a_total_has_the_distribution_that_enumeration_gives():
    visits = {"Weed(1, 2)": "true", "Weed(3, 3)": "false"}
    text = FIELD + "query count(Weed(R, C) for R, C)\n"
    [expected] = naive.run(observing(text, visits))["results"]
    [found] = after(text, visits).queries
    assert found.answers[0].distribution == pytest.approx(expected["answers"][0]["distribution"])


def test_a_param_has_its_posterior():
    found = after(ALIKE + "query rate\n", {"Sick(2)": True, "Sick(5)": True, "Sick(1)": False}).queries[-1]
    assert (found.status, found.answers[0].mean) == ("exact", pytest.approx(4 / 8))


def test_a_query_with_no_answer_does_not_stop_next():
    found = after(ALIKE + "query rate, Sick(1)\n", {"Sick(2)": True})
    assert found.next
    assert [each["status"] for each in found.json()["queries"]] == ["exact", "exact", "unanswered"]
    assert "Not answered: rate is continuous" in found.text()


@pytest.mark.parametrize(("rows", "cols", "method"), [(4, 40, "backward sampling"), (30, 30, "Gibbs sampling")])
def test_a_total_of_a_large_field_agrees_with_its_map(rows, cols, method):
    text = FIELD + "query count(Weed(R, C) for R, C)\nquery Weed(R, C)\n"
    visits = {f"Weed({r}, {c})": r < 3 for r in (1, 2, 4) for c in range(1, 30, 2)}
    found = after(text, visits, {"rows": rows, "cols": cols, "lean": -0.2})
    total, singles = found.json()["queries"]
    chances = found.to_pandas(details=True)["P(true)"]
    assert (total["method"], total["converged"]) == (method, True)
    assert abs(total["answers"][0]["mean"] - chances.sum()) < 5 * total["answers"][0]["mean_stderr"] < 10
    assert means(singles) == pytest.approx(sorted(chances))


@pytest.fixture(scope="module")
def patchy():
    """Some visits, the total's mean and deviation, and the rate's mean, by quadrature over transfer matrices."""
    rows, cols = 8, 9
    rng = np.random.default_rng(3)
    cells = [(r, c) for r in range(rows) for c in range(cols)]
    seen = {cells[place]: int(rng.random() < 0.3) for place in rng.permutation(len(cells))[:16]}
    bits = np.arange(2**rows)[:, None] >> np.arange(rows) & 1
    nodes, widths = np.polynomial.legendre.leggauss(14)
    found = []
    for rate, width in zip(0.02 + 0.39 * (nodes + 1), widths, strict=True):
        for pull in 0.15 * np.array([1, 3, 5]) / 6:
            excess = (bits - rate) / (rate * (1 - rate)) ** 0.5
            own = np.where(bits, rate, 1 - rate).prod(1) * np.exp(pull * (excess[:, 1:] * excess[:, :-1]).sum(1))
            step = np.exp(pull * excess @ excess.T)

            def z(given, tilt, own=own, step=step):
                message = np.ones(len(own))
                for c in range(cols):
                    fits = np.all([bits[:, r] == v for (r, at), v in given.items() if at == c] or [own > 0], axis=0)
                    message = (step @ message if c else message) * own * fits * np.exp(tilt * bits.sum(1))
                return message.sum()

            low, middle, high = (z(seen, tilt) for tilt in (-1e-3, 0, 1e-3))
            weight = width * rate * (1 - rate) ** 2 * middle / z({}, 0)
            found.append([weight, (high - low) / 2e-3 / middle, (high + low - 2 * middle) / 1e-6 / middle, rate])
    weights, first, second, rates = np.transpose(found)
    total, square, rate = (np.average(each, weights=weights) for each in (first, second, rates))
    visits = {f"Weed({r + 1}, {c + 1})": ("false", "true")[value] for (r, c), value in seen.items()}
    return visits, total, (square - total**2) ** 0.5, rate


def test_learned_params_widen_a_total_by_as_much_as_they_should(patchy):
    visits, mean, deviation, rate = patchy
    queries = """
    query count(Weed(R, C) for R, C)
    query sum(Weed(R, C) + 0 * rate for R, C)
    query max(0, count(Weed(R, C) for R, C))
    query rate
    """
    *totals, param = after(PATCHY + queries + SURVEY, visits, method="learning belief").queries
    assert [each.method.split()[0] for each in totals] == ["belief", "belief", "Markov"]
    for each in totals:
        assert each.converged
        assert each.answers[0].mean == pytest.approx(mean, abs=0.15 * deviation)
        assert each.answers[0].deviation == pytest.approx(deviation, rel=0.12)
    assert param.answers[0].mean == pytest.approx(rate, abs=0.015)


def test_a_small_field_answers_on_the_draws_that_it_is_planned_on():
    text = PATCHY.replace("param rows = 8\nparam cols = 9", "param rows = 2\nparam cols = 3\nparam lean ~ normal(0, 1)")
    text += "parfactor edge = exp(lean * Weed(1, C))\nquery count(Weed(R, C) for R, C)\n" + SURVEY
    found = after(text, {"Weed(1, 1)": True, "Weed(2, 3)": True})
    [total] = found.queries
    assert (total.status, total.method) == ("approximate", "posterior draws")
    assert total.answers[0].mean == pytest.approx(found.to_pandas(details=True)["P(true)"].sum())


@pytest.mark.parametrize("method", ["belief propagation under each draw", "Markov chains under each draw"])
def test_run_infers_under_each_draw_what_enumeration_gives(method):
    """On a chain of cells, with a param that the evidence bears on."""
    text = """
    param rate ~ beta(2, 2)
    logvar P in 1..40
    prv Weed(P): bool
    parfactor base = if Weed(P) then rate else 1 - rate
    parfactor near = exp(0.8 * (Weed(P) == Weed(P + 1)))
    observe Weed(P) = true where P % 10 == 0
    query sum(P % 3 * Weed(P) for P)
    query Weed(15)
    """
    model = pdecm.load(text)
    exact = model.run(jobs=1)
    total, single = model.run(jobs=1, method=method)
    assert (exact[0].status, total.method, single.method) == ("exact", method, method)
    deviation = exact[0].answers[0].deviation
    assert total.answers[0].mean == pytest.approx(exact[0].answers[0].mean, abs=0.1 * deviation)
    assert total.answers[0].deviation == pytest.approx(deviation, rel=0.08)
    assert single.answers[0].distribution == pytest.approx(exact[1].answers[0].distribution, abs=0.02)


def test_run_ends_on_a_large_field_with_priors():
    """The field is centred, so its share is about its rate, which has a deviation of 0.2."""
    [found] = pdecm.load(PATCHY + "query share(Weed(R, C) for R, C)", {"rows": 20, "cols": 30}).run(jobs=1)
    assert (found.method, found.converged) == ("belief propagation under each draw", True)
    assert (found.answers[0].mean, found.answers[0].deviation) == pytest.approx((0.4, 0.2), abs=0.025)


def test_a_replay_answers_from_its_visits_alone(cli, tmp_path):
    text = FIELD + "query count(Weed(R, C) for R, C)\n"
    (tmp_path / "m.pdecm").write_text(text)
    truth = write_sheet(
        tmp_path / "t.csv", ["R", "C", "Weed"], [(r, c, int(r < c)) for r in (1, 2, 3) for c in (1, 2, 3)]
    )
    [result] = cli("replay", tmp_path / "m.pdecm", "--truth", truth, "--json", *defines(steps=2)).json["results"]
    visits = {site: int(site[5] < site[8]) for site in result["route"]}
    assert result["queries"] == after(text, visits).json()["queries"]
    [interval] = result["intervals"]
    assert (interval["real"], interval["low"]) == (3, result["queries"][0]["answers"][0]["quantiles"]["0.025"])


def test_a_replay_of_plans_answers_under_its_plan(cli, tmp_path):
    (tmp_path / "m.pdecm").write_text(DECIDING)
    truth = write_sheet(tmp_path / "t.csv", ["P", "Sick"], [(p, 1) for p in range(1, 6)])
    [result] = cli("replay", tmp_path / "m.pdecm", "--truth", truth, "--json").json["results"]
    assert result["queries"][0]["answers"][0]["mean"] == pytest.approx(result["expected_utility"])
    assert result["expected_utility"] > 0
