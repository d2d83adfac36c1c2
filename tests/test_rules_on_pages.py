"""Rules, queues, surveys, fits and sensitivity, as read by someone who has only the page."""

import itertools
import re
from html import unescape

import pytest
from pages.jargon import jargon
from support import EXAMPLES

import pdecm

FLEET = """
param trucks = 12
param months = 4
param kinds = 2
logvar K in 1..trucks  # truck
logvar M in 1..months  # month
data Earns(K): number = 20 + 30 * (K % kinds) / kinds  # earnings
prv Light(K, M): bool  # warning light
action Service(K, M): bool given Light(K, M - 1)  # service
prob Light(K, M) = 0.3
utility worth = Service(K, M) * (Earns(K) * Light(K, M - 1) - 19.25 - M / 2)
solve meu
"""
WORKSHOP = """
param kinds = 2
logvar K in 1..70  # truck
logvar M in 1..2   # month
data Earns(K): number = 20 + K % kinds  # earnings
prv Down(K, M): bool  # broken down
action Repair(K, M): bool given Down(K, M) by priority over M  # repair
prob Down(K, M) = 0.5
utility worth = Repair(K, M) * (Earns(K) * Down(K, M) - 5)
restrict Repair(K, M) = true at most 45 per M  # bays
solve meu
"""
LAUNCH = """
param revenue ~ normal(100, 20)  # sales revenue
param cost = 88  # launch cost
action Launch: bool  # launch
utility profit = Launch * (revenue - cost)
"""


def plain(html):
    return unescape(re.sub(r"<[^>]*>", "", html))


def tables(html):
    """The rows of each, as dicts, after checking that the page is whole and in plain words."""
    html = re.sub(r"<style>.*?</style>", "", html, flags=re.DOTALL)
    assert not jargon(map(unescape, re.split(r"<[^>]*>", html)))
    assert not re.search(r"and [\d,]+ more<", html)
    found = []
    for figure in re.findall(r'<figure class="table.*?</figure>', html, re.DOTALL):
        titles = list(map(plain, re.findall(r"<th\b.*?</th>", figure.partition("</thead>")[0])))
        rows = (re.findall(r"<td\b.*?</td>", row) for row in re.findall(r"<tr\b.*?</tr>", figure))
        found.append([dict(zip(titles, map(plain, row), strict=True)) for row in rows if row])
    return found


def having(found, *titles):
    """The first table with these columns."""
    return next(rows for rows in found if set(titles) <= set(rows[0]))


@pytest.mark.parametrize(("trucks", "months", "kinds"), [(12, 4, 2), (12, 30, 2), (90, 4, 45)])
def test_following_the_page_gives_each_truck_the_value_of_the_plan(trucks, months, kinds):
    result = pdecm.load(FLEET, {"trucks": trucks, "months": months, "kinds": kinds}).run()["meu"]
    found = tables(result.html())
    rules = {(row["rule"], row["when"]): row["service"] for row in having(found, "rule", "when")}
    follows = {}
    for row in having(found, "truck"):
        if "rule" in row:
            ends = list(map(int, row["month"].split(" to ")))
            follows |= {(int(row["truck"]), month): row["rule"] for month in range(ends[0], ends[-1] + 1)}
        else:
            follows |= {(int(row["truck"]), month): row[f"month {month}"] for month in range(1, months + 1)}
    answers = {"true": "yes", "false": "no", "": ""}
    plan = list(result.to_pandas("Service").itertuples(index=False))
    assert {value for *_, value in plan} == {"true", "false"}
    for truck, month, light, value in plan:
        rule, seen = follows[truck, month], f"warning light (previous month): {answers[light]}"
        assert rules.get((rule, "always"), rules.get((rule, seen))) == answers[value]


def test_the_priorities_of_every_stage_are_listed():
    result = pdecm.load(WORKSHOP, {"kinds": 14}).run()["meu"]
    found = tables(result.html())
    groups = {int(row["truck"]): row["group"] for row in having(found, "truck", "group")}
    listed = {(int(row["month"]), row["for"]): row["priority"] for row in having(found, "month", "priority")}
    scores = result.to_pandas("Repair")
    assert len(scores) == 140
    for truck, month, _, _, priority in scores.itertuples(index=False):
        assert float(listed[month, groups[truck]].replace(",", "")) == pytest.approx(priority, rel=1e-3)


def test_a_work_list_names_everyone_in_turn_with_their_data():
    result = pdecm.load(WORKSHOP + "observe Down(K, 1) = true").run()["meu"]
    expected = [*range(1, 71, 2), *range(2, 22, 2)]
    assert [int(row["truck"]) for row in having(tables(result.html()), "truck", "earnings")] == expected
    assert list(result.to_pandas("Repair_now")) == ["K", "M", "Repair", "priority"]
    detailed = result.to_pandas("Repair_now", details=True)
    assert detailed["K"].tolist() == expected
    assert detailed["rank"].tolist() == list(range(1, 46))
    assert detailed["Earns"].tolist() == [21] * 35 + [20] * 10


def test_the_steps_of_a_tree_lead_where_the_survey_itself_would():
    model = pdecm.load(EXAMPLES / "weeds_2x2.pdecm", {"steps": 4})
    html = model.run().html()
    steps = {(int(row["step"]), row["if you find"]): row["then"] for row in having(tables(html), "step")}
    first = re.search(r"The decision tree: ([^<]*)", html)[1]
    for outcomes in itertools.product([False, True], repeat=3):
        survey, order = model.survey(), first
        for outcome in outcomes:
            named = re.findall(r"row (\d), column (\d)", order)
            assert survey.next() == [f"Seen({row}, {column})" for row, column in named]
            if not named:
                break
            survey.observe(survey.next()[0], outcome)
            step = re.search(r"step (\d+)", order)
            order = steps[int(step[1]), f"weeds seen: {'yes' if outcome else 'no'}"] if step else "stop"
        assert len(survey.next()) == order.count("visit")


def test_a_small_inspection_ends_each_branch_with_its_plan():
    model = """
    prv Oil: {dry, wet, soaking}
    prv Echo: {closed, open, diffuse}  # echo
    action Drill: bool  # drill
    prob Oil = [0.5, 0.3, 0.2]
    prob Echo | Oil { dry: [0.1, 0.3, 0.6]; wet: [0.3, 0.4, 0.3]; soaking: [0.5, 0.4, 0.1] }
    utility profit = Drill * (if Oil == dry then -70 else if Oil == wet then 50 else 200)
    sampling test { sites Echo cost 10; criterion meu; steps 1; alpha 1 }
    """
    assert [list(row.values()) for row in having(tables(pdecm.load(model).run().html()), "step")] == [
        ["1", "echo: closed", "0.24", "stop, and choose drill: yes"],
        ["1", "echo: open", "0.35", "stop, and choose drill: yes"],
        ["1", "echo: diffuse", "0.41", "stop, and choose drill: no"],
    ]


def test_a_stop_table_goes_on_to_the_last_visit():
    result = pdecm.load(EXAMPLES / "inspect_then_service.pdecm", {"inspections": 80}).run().results[0]
    title = "stop if the count of “alarm on inspection: yes” is"
    rows = having(tables(result.html()), title)
    policy = result.to_pandas("inspections_policy")
    stops = policy[(policy["then"] == "stop") & (policy["rounds done"] < 80)]
    assert rows.pop() == {"after visits": "80", title: "any"}
    assert [int(row["after visits"]) for row in rows] == sorted(set(stops["rounds done"]))
    assert len(rows) > 20


def test_sensitivity_is_worded_for_a_page_and_keeps_the_names_for_programs():
    result = pdecm.load(LAUNCH).sensitivity("revenue", "cost", ranges={"cost": (50, 120)}, draws=200)
    html = result.html()
    assert result.advice.startswith("Learn revenue first")
    assert "Learn “sales revenue” first" in html
    assert {"if": "“launch cost” is above 100", "then": "launch: no"} in having(tables(html), "if")


def test_a_fit_is_rounded_to_its_error():
    model = "param rate = 0.5  # failure rate\nlogvar X in 1..300\nprv F(X): bool\nprob F(X) = rate\n"
    result = pdecm.load(model + "observe F(X) = X <= 100").fit("rate")
    assert tables(result.html()) == [[{"quantity": "failure rate", "estimate": "0.33", "standard error": "0.03"}]]
