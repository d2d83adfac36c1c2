"""How `next` reads trips from a sheet, and writes them to it."""

import csv
import random

import naive
import pytest
from generate.field_days import field_day
from naive.trips import Rules as NaiveRules
from surveys import write_sheet

import pdecm

ROAD = """
param crews = 2
param least = 0
logvar P in 1..8
prv Sick(P): bool
prob Sick(P) = 0.5 - P / 100
sampling day {
  sites Sick(P) at (P - 4.5, 0)
  sites Sick(P) at least least where P > 6
  reconstruct Sick(P)
  criterion mpm
  steps 3
  batch 3
  crews crews
  budget 8 per round
  travel 1 from (0, 0) and back
}
"""
MARKED = ["P", "Sick", "crew", "round"]


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "visits.csv"


@pytest.fixture
def ask(cli, model_file, sheet):
    def next_(*flags, text=ROAD):
        done = cli("next", model_file(text), "--sheet", sheet, "--json", "-j", 1, *flags)
        assert done.code == 0, done.out
        return done.json["results"][0]

    return next_


def fill_in(sheet):
    header, *rows = csv.reader(sheet.read_text().splitlines())
    write_sheet(sheet, header, [[row[0], int(row[0]) % 2, *row[2:]] for row in rows])


def trips_of(advice):
    return {(trip["round"], trip["crew"]): [int(site[5:-1]) for site in trip["sites"]] for trip in advice["trips"]}


@pytest.mark.parametrize("seed", [0, 1, 2, 5])
@pytest.mark.parametrize("policy", [(), ("--policy", "lookahead")])
def test_next_day_by_day_makes_the_trips_of_replay(ask, cli, model_file, sheet, seed, policy):
    text = field_day(random.Random(seed), 7, steps=(3,)).replace("steps 3", "steps 3; sites Sick(P) at most 6")
    truth = write_sheet(sheet.with_name("truth.csv"), ["P", "Sick"], [[p, p % 2] for p in range(1, 8)])
    [replayed] = cli("replay", model_file(text), "--truth", truth, "--json", *policy).json["results"]
    if seed % 2:
        write_sheet(sheet, ["P", "Sick"], [])
    trips = []
    while (advice := ask("--append", *policy, text=text))["next"]:
        assert advice["spent"] == pytest.approx(sum(trip["cost"] for trip in trips))
        assert advice["rounds_left"] == 4 - advice["trips"][0]["round"]
        trips += advice["trips"]
        written = sheet.read_bytes()
        assert ask("--append", *policy, text=text)["trips"] == advice["trips"]
        assert sheet.read_bytes() == written
        fill_in(sheet)
    model = naive.Model(text)
    assert sum(NaiveRules(model, model.tasks[-1]).judge(trips)) == pytest.approx(replayed["cost"])
    assert [trip["sites"] for trip in trips] == [trip["sites"] for trip in replayed["trips"]]
    assert advice["spent"] == pytest.approx(replayed["cost"])


@pytest.mark.parametrize(
    ("header", "rows", "spent", "rounds_left"),
    [
        (MARKED, [[4, 1, 1, 1], [5, 0, 2, 1], [3, 1, 1, 2]], 2 + 2 + 4, 1),
        (MARKED, [[4, 1, 1, 1], [3, 1, 1, 2], [5, 0, 2, 1]], 2 + 2 + 4, 1),
        (MARKED, [[4, 1, "Anna", 1], [5, 0, "Ben", 1], [3, 1, "anna", ""]], 5 + 2, 2),
        (MARKED, [[1, 1, 1, 1], [8, 1, 1, 1]], 16, 2),
        (MARKED, [[4, 1, 3, 1]], 2, 2),
        (MARKED[:3], [[4, 1, 1], [5, 0, 2], [3, 1, 1], [6, 0, 2]], 5 + 5, 2),
        (MARKED[:3], [[4, 1, 1], [3, 1, 1], [1, 0, 1], [5, 0, 2], [8, 0, 2]], 5 + 8 + 2 + 8, 1),
        (MARKED[:2], [[4, 1], [3, 1], [7, 0], [1, 0]], 5 + 6 + 8, 1),
        (MARKED[:2], [[p, ""] for p in range(1, 9)], 0, 3),
    ],
    ids=["marked", "by crew", "names", "too long", "a third", "mingled", "no round", "no crew", "blank form"],
)
def test_the_rows_are_cut_into_trips(ask, sheet, header, rows, spent, rounds_left):
    write_sheet(sheet, header, rows)
    advice = ask()
    assert (advice["spent"], advice["rounds_left"]) == (pytest.approx(spent), rounds_left)


def test_a_crew_that_is_back_waits_for_the_other(ask, sheet):
    write_sheet(sheet, MARKED, [[4, 1, 1, 1], [5, 0, 2, 1], [6, "", 2, 1]])
    advice = ask()
    assert trips_of(advice) == {(1, 2): [6]}
    assert (advice["spent"], advice["cost"], advice["rounds_left"]) == (2 + 1.5, 1 + 1 + 1.5, 3)
    assert ask("--new-round", "--append")["rounds_left"] == 2
    assert {round_ for round_, _ in trips_of(ask())} == {2}


@pytest.mark.parametrize("policy", ["exact", "lookahead"])
def test_a_skip_is_replaced_within_what_is_left_of_the_trip(ask, sheet, policy):
    flags = ("--policy", policy, "-D", "crews=1")
    write_sheet(sheet, MARKED, [[3, 1, 1, 1], [4, "skip", 1, 1]])
    advice = ask(*flags)
    assert list(trips_of(advice)) == [(1, 1)]
    assert advice["spent"] == 2.5 and advice["spent"] + advice["cost"] <= 8
    write_sheet(sheet, MARKED, [[1, 1, 1, 1], [4, "skip", 1, 1]])
    advice = ask(*flags)
    assert (list(trips_of(advice)), advice["spent"], advice["rounds_left"]) == ([(2, 1)], 8, 2)


def test_a_quota_that_skips_put_out_of_reach_is_a_warning(ask, cli, model_file, sheet):
    write_sheet(sheet, MARKED, [[8, "skip", 1, 1]])
    done = cli("next", model_file(ROAD), "--sheet", sheet, "-D", "least=2")
    assert done.code == 0 and "no way is found to meet this quota" in done.out + done.err
    assert "Sick(7)" in ask("-D", "least=2")["next"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_sheet_of_ones_own_gets_the_crew(ask, sheet, encoding):
    sheet.write_bytes('P;Sick;note\r\n4;1;"wet;\r\nmuddy"\r\n'.encode(encoding))
    advice = ask("--append")
    rows = list(csv.DictReader(sheet.read_bytes().decode(encoding).splitlines(keepends=True), delimiter=";"))
    assert (rows[0]["note"], rows[0]["crew"]) == ("wet;\r\nmuddy", "")
    assert [int(row["crew"]) for row in rows[1:]] == [t["crew"] for t in advice["trips"] for _ in t["sites"]]
    assert trips_of(ask()) == trips_of(advice)


def test_a_round_that_is_no_number_is_an_error_but_only_where_it_is_read(ask, cli, model_file, sheet):
    write_sheet(sheet, MARKED, [[4, 1, 1, 0.5]])
    assert "is not the number of a round" in cli("next", model_file(ROAD), "--sheet", sheet).err
    plain = "\n".join(line for line in ROAD.splitlines() if not any(w in line for w in ("crews", "least", "budget")))
    assert ask(text=plain.replace(" and back", ""))["spent"] == 1.5


def test_python_remembers_the_trips():
    survey = pdecm.load(ROAD).survey()
    first, second = survey.trips()
    cost = survey.advice().cost
    for site in second:
        survey.observe(site, True)
    assert survey.trips() == [first, []]
    survey.map()
    for site in first:
        survey.observe(site, False)
    assert (survey.advice().spent, survey.advice().rounds_left) == (pytest.approx(cost), 2)
    survey.observe(survey.next()[0], True)
    survey.end_round()
    assert survey.advice().rounds_left == 1
    with pytest.raises(pdecm.UsageError, match="no crew 3"):
        survey.observe(first[0], True, crew=3)
