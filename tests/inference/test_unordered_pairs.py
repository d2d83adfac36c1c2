"""A PRV declared `where X < Y` lifts as a symmetric one does, and is reported in the model's own terms."""

import math

import numpy as np
import pytest
from properties.agreement import assert_agrees
from properties.search import try_out
from scipy.special import gammaln, logsumexp
from scipy.stats import binom

import pdecm

GRAPH = "param n = 1000000\nlogvar X, Y, Z in 1..n\nprv F(X, Y): bool where X < Y\n"
EITHER = "let Knows(X, Y) = if X < Y then F(X, Y) else F(Y, X)\n"


def results(text, **params):
    return pdecm.load(text, params).run(exact=True, jobs=1).json()["results"]


def chance(result):
    return result["answers"][0]["distribution"]["true"]


@pytest.mark.parametrize(
    "peers",
    [
        "parfactor peers = exp(1 / n * (F(X, Y) => S(X) == S(Y)))",
        "parfactor peers = exp(1 / n * (1 - F(Y, X) * (S(X) - S(Y)) ^ 2)) where X > Y",
        "parfactor a = exp(1 / n * ((F(X, Y) and S(X) => S(Y)) - 0.5))\n"
        "parfactor b = exp(1 / n * ((F(X, Y) and S(Y) => S(X)) - 0.5))",
    ],
)
@pytest.mark.parametrize("declared", ["X < Y", "Y > X"])
def test_friends_and_smokers(peers, declared):
    n = 5000
    text = GRAPH.replace("X < Y", declared) + "prv S(X): bool\nparfactor own = 1 + S(X)\n"
    smokes, log_z = results(f"{text}{peers}\nquery S(X)\nsolve logz\n", n=n)
    k = np.arange(n + 1)
    mixed = k * (n - k)
    logs = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + k * math.log(2) + mixed * np.logaddexp(0, 1 / n)
    logs += (math.comb(n, 2) - mixed) * (math.log(2) + 1 / n)
    assert log_z["log_z"] == pytest.approx(logsumexp(logs), rel=1e-12)
    assert chance(smokes) == pytest.approx(np.exp(logs - logsumexp(logs)) @ k / n, rel=1e-7)


@pytest.mark.parametrize(
    "degree",
    [
        "count(Knows(X, Y) for Y)",
        "count(F(X, Y) for Y) + count(F(Y, X) for Y)",
        "count(F(Y, Z) for Y, Z where Y == X or Z == X)",
    ],
)
def test_degrees(degree):
    n = 30
    (matchings,) = results(f"{GRAPH}{EITHER}parfactor one = {degree} <= 1\nsolve logz\n", n=n)
    ways = sum(math.comb(n, 2 * k) * math.prod(range(1, 2 * k, 2)) for k in range(n // 2 + 1))
    assert matchings["log_z"] == pytest.approx(math.log(ways), rel=1e-12)
    text = f"{GRAPH}{EITHER}prob F(X, Y) = 3 / n\nprv Hub(X): bool\nprob Hub(X) = {degree} >= 9\nquery Hub(X)\n"
    assert chance(results(text)[0]) == pytest.approx(binom(10**6 - 1, 3e-6).sf(8), rel=1e-8)


@pytest.mark.parametrize("edges", ["count(F(X, Y) for X, Y)", "sum(F(Y, X) for X, Y where X > Y)"])
def test_edges_given_a_few_pairs(edges):
    text = GRAPH + "prob F(X, Y) = 4 / n / n\nobserve F(1, 2) = true\nobserve F(2, 9) = false\n"
    few, mean, log_z = results(f"{text}query {edges} >= 4\nquery expected({edges})\nsolve logz\n")
    rest = binom(math.comb(10**6, 2) - 2, 4e-12)
    assert chance(few) == pytest.approx(rest.sf(2), rel=1e-9)
    assert mean["answers"][0]["mean"] == pytest.approx(1 + rest.mean(), rel=1e-9)
    assert log_z["log_z"] == pytest.approx(math.log(4e-12), rel=1e-9)


def test_results_name_each_pair_once_and_in_order():
    text = GRAPH + "prob F(X, Y) = if X == 2 or Y == 2 then 0.9 else 0.2\nquery F(X, Y)\nsolve map\n"
    asked, world = pdecm.load(text, {"n": 4}).run(jobs=1).results
    assert [(answer["group"], answer["count"]) for answer in asked.json()["answers"]] == [
        ("X in {1, 3, 4}, Y in {1, 3, 4}, X < Y", 3),
        ("X in {1, 3, 4}, Y = 2, or the reverse", 3),
    ]
    assert [(each["value"], each["count"]) for each in world.json()["values"]] == [("false", 3), ("true", 3)]
    for result in asked, world:
        (table,) = result.tables().values()
        assert list(zip(table["X"], table["Y"], strict=True)) == [(1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (3, 4)]


def undirected(random):
    def one_of(*options):
        return random.choice(options)

    n = one_of(3, 4, 4)
    both = ["S(X) and S(Y)", "S(X) != S(Y)", "E", "X < 3 and Y < 3", "X == 2 or Y == 2"]

    def pair():
        is_symmetric = random.random() < 0.85
        return f"({one_of(*both) if is_symmetric else one_of('S(X)', 'S(X) => S(Y)', 'Y == 3')})"

    def edges():
        return one_of(
            "count(F(X, Y) for X, Y)",
            f"count(F(X, Y) and {pair()} for X, Y where X < Y)",
            f"sum(F(X, Y) * (1 + {pair()}) for Y, X)",
            "4 * share(F(X, Y) for X, Y)",
            "4 * mean(F(Y, X) for X, Y)",
            "2 * any(F(X, Y) for X, Y)",
            "count(Knows(X, Y) for X, Y)",
            "count(F(2, Y) for Y)",
            "count(Knows(2, Y) for Y)",
        )

    def degree():
        return one_of(
            "count(Knows(X, Y) for Y)",
            "(count(F(X, Y) and S(Y) for Y) + count(F(Y, X) and S(Y) for Y))",
            "(any(F(X, Y) for Y) or any(F(Y, X) for Y))",
            "count(F(Y, Z) and (Y == X or Z == X) for Y, Z)",
            "count(if X < Y then F(X, Y) else if X > Y then F(Y, X) else S(X) for Y)",
            "(count(F(X, Y) and S(X) for Y) + count(F(Y, X) and S(Y) for Y))",
        )

    lines = [
        f"logvar X, Y, Z in {one_of(*[f'1..{n}'] * 3, '{3, 1, 4, 2}')}\nprv E: bool\nprv S(X): bool",
        f"prv F(X, Y): bool where {one_of('X < Y', 'Y > X')}\n{EITHER}prob E = 0.3",
        f"prob S(X) = {one_of('0.4', '0.2 + 0.5 * E', '0.2 + 0.5 * (X % 2)')}",
        one_of(f"prob F(X, Y) = 0.2 + 0.5 * {pair()}", f"parfactor f = exp(0.7 * F(X, Y) * {pair()} - 0.2 * F(X, Y))"),
        one_of(
            "",
            f"parfactor d = 1 + ({degree()} >= 2)",
            f"parfactor d = 1 + {degree()}",
            f"parfactor e = 1 + ({edges()} <= 1)",
            f"parfactor e = exp(0.3 * {edges()})",
            "parfactor a = 1 + (F(X, Y) and S(X))\nparfactor b = 1 + (F(X, Y) and S(Y))",
        ),
        one_of(
            "",
            "",
            "observe F(1, 3) = true",
            "observe F(X, Y) = false where X == 2",
            "observe F(X, Y) = true where Y <= 2",
            "observe F(X, Y) = true",
            "relation R(X, Y) = {(1, 2), (3, 1)}\nobserve F(X, Y) = true where R(X, Y)",
            "observe count(F(X, Y) for X, Y) = 2",
        ),
        f"utility u = F(X, Y) * {pair()} + 2 * F(X, Y)\nquery F(X, Y)\nquery {edges()}\nsolve logz",
        one_of(
            "query utility", f"query {degree()}", "query F(X, Y), S(X)", "query F(X, 3)", f"query F(X, Y) * {pair()}"
        ),
        one_of("solve map", "solve map F(X, Y)", "solve map S(X)", f"query expected({edges()})"),
    ]
    text = "\n".join(lines) + "\n"
    if random.random() < 0.3:  # the same graph, with the higher individual first
        text = text.replace("F(X, Y): bool where X < Y", "F(Y, X): bool where X > Y")
    return text


def test_unordered_pairs_agree_with_the_naive_interpreter():
    try_out(undirected, "unordered pairs", 8, lambda text, random: assert_agrees(text))
