"""ReLiA's assignments are counted, and the best few found, without listing them."""

import json
import math
from pathlib import Path

import naive
import pytest
from generate import DECISIONS, FAMILIES
from naive.relia import relia as naive_relia
from properties.search import try_out
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.grammar.diagnostics import InfeasibleError, LimitError
from pdecm.runtime.decisions.relia import METHODS

LISTING, DIAGRAM = METHODS
IT_SECURITY = (Path(__file__).parents[2] / "examples/it_security.pdecm").read_text().replace("solve meu", "solve relia")


def walk(text, **options):
    return pdecm.load(text).run(jobs=1, **options).results[0]


def values(result):
    return [each["expected_utility"] for each in result.assignments]


def test_the_count_and_the_best_are_those_of_the_naive_walk():
    checked = []

    def check(text, random):
        try:
            known = sorted(each.expected_utility() for each in naive_relia(naive.Worlds(naive.Model(text))))[::-1]
        except naive.Invalid:
            return
        except naive.Impossible:
            with pytest.raises(InfeasibleError):
                walk(text, method=DIAGRAM)
            return
        found = walk(text, method=DIAGRAM)
        assert found.assignment_count == len(known)
        assert values(found) == pytest.approx(known[:20], abs=1e-9)
        checked.append(text)

    try_out(FAMILIES["relia"], "diagram", quick_or_long(30, 60), check)
    assert checked


def test_both_solvers_agree_on_every_kind_of_decision():
    def model(random):
        text = random.choice(list(DECISIONS.values()))(random)
        return text[: text.index("solve meu")] + "solve relia\n"

    def check(text, random):
        try:
            listed = walk(text, method=LISTING)
        except InfeasibleError:
            with pytest.raises(InfeasibleError):
                walk(text, method=DIAGRAM)
        except pdecm.PdecmError:
            return
        else:
            found = walk(text, method=DIAGRAM)
            assert found.assignment_count == listed.assignment_count == len(listed.assignments)
            assert values(found) == pytest.approx(values(listed)[:20], abs=1e-9)

    try_out(model, "both walks", quick_or_long(25, 60), check)


def test_the_security_example_runs_under_each_scenario():
    run = pdecm.load(IT_SECURITY + "solve meu").run(jobs=1)
    assert list(run.scenarios) == ["tight", "planned", "ample"]
    listed_in_full = [(3528, 2541210.637), (1378, 2463112.3999), (2664, 2513713.1919), (9984, 2609023.2454)]
    for each, (count, value) in zip((run, *run.scenarios.values()), listed_in_full, strict=True):
        walked, best = each.results
        assert (walked.method, walked.assignment_count, len(walked.assignments)) == (DIAGRAM, count, 20)
        assert walked.expected_utility == pytest.approx(value, abs=1e-3)
        assert walked.expected_utility <= best.bound


def test_a_part_of_the_security_example_is_as_when_all_are_listed():
    text = IT_SECURITY[: IT_SECURITY.index("scenario tight")].replace("budget = 90000", "budget = 52000")
    text += "fix Crypto(S) = Critical(S)\nfix Antivirus(S) = true where S <= 60\nfix Detection(S) = false\n"
    listed, found = (walk(text, method=method) for method in METHODS)
    assert found.assignment_count == listed.assignment_count > 20
    assert values(found) == pytest.approx(values(listed)[:20])


MANY = "logvar X in 1..{}\naction Do(X): bool\nutility u = X * Do(X)\nsolve relia\n"


def test_the_count_is_exact_however_large():
    found = walk(MANY.format(200) + "restrict Do(X) = true at least 3 at most 90")
    assert found.assignment_count == sum(math.comb(200, taken) for taken in range(3, 91))
    assert values(found)[:4] == [sum(range(111, 201)) - loss for loss in (0, 1, 2, 2)]
    assert int(json.loads(json.dumps(found.json()))["assignment_count"]) == found.assignment_count
    assert "the best of about 1.44e59 assignments" in found.text()


def test_actions_that_bear_on_each_other_are_visited_together():
    found = walk(MANY.format(60) + "action Help(X): bool\naction Open: bool\nrequire Do(X) => Help(X) and Open")
    assert found.assignment_count == 3**60 + 2**60


def test_past_the_limit_on_states_it_refuses(monkeypatch):
    monkeypatch.setattr(limits, "RELIA_CELLS", 10_000)
    with pytest.raises(LimitError, match="too many different states") as caught:
        walk(MANY.format(40) + "resource R = 90\nrestrict Do(X) = true uses sqrt(X) of R")
    assert "solve meu" in caught.value.diagnostics[0].hint
