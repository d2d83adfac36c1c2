"""What a reader is told of scenarios and sweeps."""

import re
import zipfile
from html import unescape

import numpy as np
import pytest

import pdecm
from pdecm.output.blocks import Curves, Folded, HeatMap, Line, Table
from pdecm.output.comparing.digest import Digest, Merit

FUNDS = """
param budget = 2  # money to spend
param rate = 1
param bonus = 0
param least = 0
logvar X in {ash, birch, cedar, elm}  # project
data Worth(X): number { ash: 1; birch: 2; cedar: 4; elm: 8 }
action Fund(X): bool  # fund
utility gain = rate * Worth(X) * Fund(X) + bonus
restrict Fund(X) = true at most budget
restrict Fund(X) = true at least least
solve meu
"""


def run_of(more="", model=FUNDS, **sweep):
    return pdecm.load(model + more).run(sweep=sweep or None, jobs=1)


def words_of(run):
    page = re.sub(r"<style>.*?</style>", "", run.html().partition("</h1>")[2], flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page)).split())


def opened(blocks):
    for block in blocks:
        yield from opened(block.blocks()) if isinstance(block, Folded) else [block]


def answer(run):
    return next(block.text for block in run.report() if isinstance(block, Line))


def test_the_page_and_the_workbook_open_with_the_winner_and_what_it_does(tmp_path):
    run = run_of("scenario lean { budget = 1 }\nscenario rich { budget = 3 }  # with a grant")
    opening = [
        "Which scenario does best",
        "The highest expected utility is 14, for “with a grant”.",
        "That is 2 more than the 12 for the model as written.",
        "How “with a grant” differs from the model as written:",
        "It assumes money to spend = 3 instead of 2.",
        "It chooses “fund” for 3 instead of 2: also for birch.",
    ]
    assert words_of(run).startswith(" ".join(opening))
    assert "<summary>Scenario: with a grant</summary>" in run.html()
    run.write(tmp_path / "plan.xlsx")
    with zipfile.ZipFile(tmp_path / "plan.xlsx") as book:
        assert re.findall("<t>(.*?)</t>", book.read("xl/worksheets/sheet1.xml").decode())[1:7] == opening


def test_the_model_as_written_is_set_against_the_runner_up():
    text = words_of(run_of("scenario none { budget = 0 }\nscenario odd { rate = -1; least = 2 }"))
    assert "is 12, for the model as written. That is 12 more than the 0 for the runner-up, “none”." in text
    text = words_of(run_of("scenario odd { rate = -1; least = 2 }"))
    assert "for as many, 2, but also for cedar and elm; not for ash and birch." in text


@pytest.mark.parametrize(
    ("scenarios", "said"),
    [
        ("scenario same { least = 1 }", "A tie: the expected utility is 12 for the model as written and its scenario."),
        ("scenario a { budget = 4 }\nscenario b { budget = 9 }", "is 15, for “a”, in a tie with “b”."),
        ("scenario a { bonus = 1e-7 }", "is 12.0000004, for “a”. That is 4e-07 more than the 12 for"),
        ("scenario a { least = 3 }", "has a result: its expected utility is 12. Nothing is feasible for “a”."),
    ],
)
def test_ties_slim_leads_and_infeasible_scenarios_are_named(scenarios, said):
    text = words_of(run_of(scenarios))
    assert said in text and not re.search(r"\blines? \d|`|--\w", text)


@pytest.mark.parametrize(
    ("rival", "said", "is_sure"),
    [
        (Merit(12, 1.5, 12), "is within two standard errors", False),
        (Merit(12, 0.5, 12), "That is about 2.0 ± 0.5 more", True),
        (Merit(12, 0.0, 16), "a better plan for “money to spend = 2” might reach 16 and come first", False),
        (Merit(12, 0.0, None), "a better plan for “money to spend = 2” might come first", False),
        (Merit(12, 0.0, 13), "That is 2 more", True),
        (Merit(12, None, 12), "estimates whose error is not known", False),
    ],
)
def test_a_lead_within_an_error_or_a_gap_is_doubted(rival, said, is_sure):
    run = run_of(model=FUNDS.replace("budget = 2", "budget = 3"), budget=[2, 3])
    point = run.scenarios["budget=2"]
    point.results = (Digest(point[0], with_fields=False),)
    point[0].merit = rival
    assert said in run.text()
    assert is_sure == all(block.tone != "warning" for block in run.blocks() if isinstance(block, Line))


def test_queries_alone_have_no_winner():
    text = words_of(run_of(model="param p = 0.5\nprv Rain: bool\nprob Rain = p\nquery Rain", p=[0.2, 0.9, 0.4]))
    assert "there is no winner" in text and "highest, at 0.9, for “p = 0.9”; and lowest, at 0.2, for “p = 0.2”" in text


def test_a_sweep_does_not_headline_the_params_as_written(cli, model_file):
    run = run_of(budget=range(7))
    assert answer(run).startswith("The highest expected utility is 15, for “money to spend = 4”, in a tie with 2 other")
    assert "Best plan" not in re.sub("<details>.*</details>", "", run.html(), flags=re.DOTALL)
    assert "Best plan" in run.html()
    printed = cli("run", model_file(FUNDS), "--sweep", "budget=0..6", "--jobs", 1).out
    assert printed.startswith(f"Sweep of budget\n{answer(run)}") and "Best plan" not in printed
    assert "It chooses “fund” for 4 instead of 2." in printed


@pytest.mark.parametrize(
    ("sweep", "kind", "count"),
    [
        ({"budget": range(4), "rate": [1, 2]}, Curves, 1),
        ({"budget": range(11), "rate": range(1, 11)}, HeatMap, 1),
        ({"budget": range(4), "rate": [1, 2, 3], "least": [0, 1, 2]}, HeatMap, 3),
    ],
)
def test_every_point_of_a_grid_is_drawn_and_listed(sweep, kind, count):
    run = run_of(**sweep)
    blocks = list(opened(run.report()))
    charts = [block for block in blocks if isinstance(block, Curves | HeatMap)]
    assert [type(chart) for chart in charts] == [kind] * count
    drawn = np.ravel([each.values if kind is HeatMap else [ys for _, ys in each.series.values()] for each in charts])
    points = [point.params for point in run.scenarios.values()]
    known = [p["rate"] * sum([8, 4, 2, 1][: p["budget"]]) if p["least"] <= p["budget"] else np.nan for p in points]
    np.testing.assert_allclose(np.sort(drawn), np.sort(known))
    table = next(block for block in blocks if isinstance(block, Table))
    assert (len(table.columns["expected utility"]), table.omitted) == (len(points), 0)
    if kind is HeatMap:
        assert charts[0].values[1][3] == 2 * 14 and (charts[0].y[1], charts[0].x[3]) == (2, 3)
