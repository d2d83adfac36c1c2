"""A count against a small threshold is cut off there: exact, with all the digits of its tails, for any population."""

import math

import numpy as np
import pytest
from properties.agreement import assert_agrees
from properties.search import try_out
from scipy.stats import binom, poisson

import pdecm
from pdecm.compiler.ir.supports import CutSum
from pdecm.runtime.exact.convolution import partial_sums

BILLION = "param n = 1000000000\nparam k = 3\nlogvar X, Y in 1..n\nprv F(X): bool\n"
RARE = BILLION + "prob F(X) = 2 / n\nlet N = count(F(X) for X)\n"
COUNT = binom(10**9, 2e-9)


def results(text, **params):
    return pdecm.load(text, params).run(exact=True, jobs=1).json()["results"]


def chance(result, value="true"):
    return result["answers"][0]["distribution"][value]


def near(figure):
    return pytest.approx(figure, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "test",
    [
        "N >= 20",
        "19 < N",
        "not (N in 0..19)",
        "min(N, 25) > 19.5",
        "share(F(X) for X) >= 20 / n",
        "mean(F(X) for X) >= 20 / n",
        "count(not F(X) for X) <= n - 20",
        "sum(3 * F(X) for X) - k >= 57",
        "count(F(X) for X where X <= 7) + count(F(X) for X where X > 7) >= 20",
        "(if N > 25 then 900 else N * N) >= 400",
    ],
)
def test_a_far_tail_in_any_phrasing(test):
    assert chance(results(f"{RARE}query {test}\n")[0]) == near(COUNT.sf(19))


@pytest.mark.parametrize("mean", [1e-30, 0.5, 40, 900, 1000, 1100, 1500])
def test_both_tails_keep_their_digits(mean):
    limit = 3 if mean < 100 else 1000
    (found,) = results(f"{BILLION}prob F(X) = {mean} / n\nquery count(F(X) for X) >= k\n", n=10**15, k=limit)
    assert chance(found) == near(poisson(mean).sf(limit - 1))
    assert chance(found, "false") == near(poisson(mean).cdf(limit - 1))


def test_evidence_on_it_under_a_shared_cause():
    text = BILLION + (
        "prv Bad: bool\nprob Bad = 0.1\nprob F(X) = (if Bad then 9 else 1) / n\nlet N = count(F(X) for X)\n"
        "observe N >= 3 = true\nquery Bad\nquery N >= 20\nquery F(1)\nsolve logz\n"
        "query share(F(X) for X) > 4.5 / n\nquery any(F(X) for X)\nquery expected(N)\n"
    ).replace("observe N >= 3 = true", "prv Seen: bool\nprob Seen = N >= 3\nobserve Seen = true")
    bad, twenty, one, log_z, five, some, mean = results(text, n=10**12)

    def both(figure):
        return 0.1 * figure(9) + 0.9 * figure(1)

    total = both(lambda rate: poisson(rate).sf(2))
    assert chance(bad) == near(0.1 * poisson(9).sf(2) / total)
    assert chance(twenty) == near(both(lambda rate: poisson(rate).sf(19)) / total)
    assert chance(five) == near(both(lambda rate: poisson(rate).sf(4)) / total)
    assert mean["answers"][0]["mean"] == near(both(lambda rate: rate * poisson(rate).sf(1)) / total)
    assert chance(one) == near(mean["answers"][0]["mean"] / 1e12)
    assert log_z["log_z"] == near(math.log(total))
    assert chance(some) == near(1)


def test_counts_over_two_domains():
    text = RARE + "logvar Z in 1..n\nprv G(Z): bool\nprob G(Z) = 2 / n\nquery N + count(G(Z) for Z) >= 9\n"
    for found in results(text + "query count(not F(X) for X) + count(not G(Z) for Z) <= 2 * n - 9\n"):
        assert chance(found) == near(binom(2 * 10**9, 2e-9).sf(8))


def test_a_sum_of_small_integers():
    text = RARE + "prv L(X): 0..2\nprob L(X) = [1 - 3 / n, 2 / n, 1 / n]\nquery sum(L(X) for X) >= 30\n"
    twos = np.arange(60)
    assert chance(results(text, n=10**12)[0]) == near(poisson(1).pmf(twos) @ poisson(2).sf(29 - 2 * twos))


def test_worlds_with_few_true_are_counted():
    n = 10**13
    (log_z,) = results(BILLION + "parfactor few = count(F(X) for X) <= 3\nsolve logz\n", n=n)
    assert log_z["log_z"] == near(math.log(sum(math.comb(n, k) for k in range(4))))


def test_the_most_probable_world_has_just_enough():
    (world,) = results(RARE + "prv Seen: bool\nprob Seen = N >= 3\nobserve Seen = true\nsolve map\n")
    assert {each["value"]: each["count"] for each in world["values"]} == {"true": 3, "false": 10**9 - 3}
    assert world["log_probability"] == near(COUNT.logpmf(0) + 3 * math.log(2e-9 / (1 - 2e-9)) - COUNT.logsf(2))


def test_a_utility_and_a_chance_constraint():
    text = BILLION + (
        "action Care: 1..4\nprob F(X) = 4 / Care / n\nlet N = count(F(X) for X)\n"
        "utility fine = -10 * min(N, 2)\nutility cost = -3 * Care\nrequire N <= 3 with probability 0.9\nsolve meu\n"
    )
    failures = binom(10**9, 4 / 3 / 10**9)
    assert results(text)[0]["expected_utility"] == near(-9 - 10 * (failures.sf(0) + failures.sf(1)))


def test_a_rate_is_learned_from_it():
    text = BILLION + "param r ~ gamma(1, 1)\nprob F(X) = r / n\nobserve count(F(X) for X) = 2\nquery r\n"
    assert pdecm.load(text).run(jobs=1).json()["results"][0]["answers"][0]["mean"] == pytest.approx(1.5, rel=1e-4)


def test_distinct_individuals():
    n = 3000
    (found,) = results(BILLION + "prob F(X) = X / n / n\nquery count(F(X) for X) >= 6\n", n=n)
    counts = np.eye(7)[0]
    for p in np.arange(1, n + 1) / n / n:
        counts += p * np.diff(-counts[:-1], prepend=0, append=0)
    assert chance(found) == near(counts[-1])


def test_the_statements_that_read_a_total_share_it():
    text = RARE + "parfactor a = 1 + (N >= 2)\nparfactor b = 1 + (N == 5)\nquery N >= 9\n"
    lowering = pdecm.load(text).lowering
    for each, size in (lowering, 7), (lowering.split_for(lowering.model.tasks), 10):
        graph = each.graph()
        ((part,),) = (gather.parts for gather in graph.gathers if isinstance(gather.op, CutSum))
        assert graph.nodes.sizes[part] == size


def thresholded(random):
    n = random.choice([4, 5, 6])

    def total():
        body = random.choice(["F(X)", "F(X)", "not F(X)", "F(X) and C", "F(X) or X == 2"])
        amount = random.choice(["F(X) * (1 + C)", "F(X) * X", "F(X) - 0.5", "-2 * F(X)", "L(X)", "L(X) + F(X)"])
        return random.choice([f"count({body} for X)"] * 3 + [f"share({body} for X) * n", f"sum({amount} for X)"])

    shared = total()

    def test():
        own = random.choice([shared, shared, total()])
        limit = random.choice(["0", "1", "2", "1.5", "n - 1", "n - 2", "1 + C", "-2"])
        op = random.choice(["<", "<=", ">", ">=", "==", "!="])
        forms = [
            f"{own} {op} {limit}",
            f"{limit} {op} {own}",
            f"2 - {own} / 2 {op} {limit}",
            f"{own} + {total()} {op} {limit}",
            f"sum(count(F(X) or F(Y) for Y) for X) {op} n * n - {limit}",
            f"{random.choice(['min', 'max'])}(count(F(X) or F(Y) for Y) for X) {op} {limit}",
            f"abs({own} - 1) {op} {limit}",
            f"min({own}, {limit}) % 2 == 0",
            f"max({own}, {limit}) % 2 == 0",
            f"(if {own} {op} {limit} then 1 else {own}) % 2 == 1",
            f"{own} {op} {limit} and floor({own}) % 2 == 0",
            f"count(F(X) and count(F(Y) for Y where Y != X) {op} {limit} for X) >= 2",
        ]
        return f"({random.choice(forms)})"

    lines = [
        f"prv F(X): bool\nprob F(X) = {random.choice(['0.3', '0.2 + 0.5 * C', 'X / 9', '0.1 + 0.9 * (X > 2)', 'C'])}",
        random.choice(["", f"parfactor w = 0.5 + {test()}", f"parfactor w = {test()}"]),
        random.choice(["", f"prv A: bool\nprob A = 0.1 + 0.7 * {test()}\nobserve A = true"]),
        random.choice(["", "", "observe F(1) = true", f"parfactor own = 1 + F(Y) * ({shared} >= 2)"]),
        random.choice(["", "", f"action D: bool\nutility u = D * ({test()} - 0.4) + F(1)\nsolve meu"]),
        f"query {test()}\nquery F(X)\nquery min(2, {shared})\nsolve logz",
        random.choice(["solve map", "solve map F(X)", ""]),
    ]
    text = "\n".join(lines)
    if "L(X)" in text:
        n = 4
        text = "prv L(X): {0, 1, 3}\nprob L(X) = if C then [0.5, 0.3, 0.2] else [0, 0.9, 0.1]\n" + text
    return f"param n = {n}\nlogvar X, Y in 1..n\nprv C: bool\nprob C = 0.4\n{text}\n"


@pytest.mark.parametrize("listed", [0, 500])
def test_cut_off_totals_agree_with_the_naive_interpreter(listed, monkeypatch):
    monkeypatch.setattr(partial_sums, "_LISTED_COPIES", listed)
    try_out(thresholded, f"thresholds {listed}", 8, lambda text, random: assert_agrees(text))
