"""`pdecm next` and `pdecm replay`, as a surveyor uses them."""

import csv
import itertools
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from surveys import FIELD, HIDDEN, defines, run, write_sheet

from pdecm.runtime.surveys.history import PENDING, SKIP, read_history
from pdecm.runtime.surveys.rules import Rules

HEADER = ["R", "C", "Weed"]


@pytest.fixture
def sheet(tmp_path):
    return tmp_path / "visits.csv"


@pytest.fixture
def ask(cli, model_file, sheet):
    sheet.touch()

    def next_(*flags, text=FIELD, **params):
        done = cli("next", model_file(text), "--sheet", sheet, "--json", "-j", 1, *flags, *defines(**params))
        assert done.code == 0, done.out
        return done.json["results"][0]

    return next_


def place(label):
    return [int(number) for number in re.findall(r"\d+", label)]


def rows_of(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def weedy(row, column):
    return "yes" if row + column <= 4 else "no"


@pytest.mark.parametrize(
    ("visits", "rounds", "begun", "waiting"),
    [
        ([], 0, 0, False),
        ([1, 0, 1], 1, 0, False),
        ([1, 0], 1, 0, False),
        ([1, SKIP, 0], 0, 2, False),
        ([1, SKIP, 0, 1], 1, 0, False),
        ([1, 0, 1, SKIP], 1, 0, False),
        ([1, PENDING, PENDING], 0, 3, True),
        ([1, PENDING], 0, 2, True),
        ([1, PENDING, SKIP], 0, 2, False),
        ([1, 1, 1, *[PENDING] * 4], 1, 0, False),
    ],
)
def test_rounds_are_counted_from_the_rows(visits, rounds, begun, waiting):
    rules = Rules(costs=np.ones(9), places=np.zeros((9, 2)), steps=3, batch=3)
    history = read_history(rules, np.arange(len(visits)), np.array(visits, int))
    assert (history.rounds, history.begun, history.waiting) == (rounds, begun, waiting)


def test_an_empty_sheet_is_a_survey_not_begun(ask, sheet):
    advice = ask(budget=2.5)
    assert advice["next"] == run(FIELD, {"budget": 2.5})["next"]
    assert (advice["status"], advice["budget_left"], advice["stop"]) == ("optimal", 2.5, False)
    assert not sheet.read_bytes()


def test_following_next_earns_the_optimal_value(ask, sheet):
    params = {"rows": 2, "cols": 2, "steps": 2, "alpha": 0.4, "lean": -0.3}
    total = 0
    worlds = {bits: np.reshape(bits, (2, 2)) for bits in itertools.product((0, 1), repeat=4)}
    weights = {
        bits: np.exp(-0.3 * w.sum() + 0.5 * (np.sum(w[0] == w[1]) + np.sum(w[:, 0] == w[:, 1])))
        for bits, w in worlds.items()
    }
    for bits, world in worlds.items():
        rows = []
        while write_sheet(sheet, HEADER, rows) and (advice := ask(**params))["next"]:
            rows += [[r, c, world[r - 1, c - 1]] for r, c in map(place, advice["next"])]
        total += weights[bits] * (advice["quality"] - 0.4 * advice["spent"])
    assert total / sum(weights.values()) == pytest.approx(run(FIELD, params)["value"])


@pytest.mark.parametrize("policy", [(), ("--policy", "fixed"), ("--policy", "lsdp"), ("--policy", "random")])
def test_a_whole_survey_with_append_and_a_skip(ask, sheet, policy):
    flags, params = ("--append", "--time-limit", 0.05, *policy), {"rows": 7, "cols": 7, "batch": 2}
    for call in range(5):
        advice = ask(*flags, **params)
        before = sheet.read_bytes()
        assert ask(*flags, **params)["next"] == advice["next"]
        assert sheet.read_bytes() == before
        rows = [[r, c, seen or weedy(int(r), int(c))] for r, c, seen in rows_of(sheet)[1:]]
        if call == 1:
            rows[-1][2] = "Skip"
        assert len(advice["next"]) == [2, 2, 1, 2, 0][call]
        write_sheet(sheet, HEADER, rows)
    assert (advice["visited"], advice["skipped"], advice["reason"]) == (6, 1, "all the rounds are used")
    assert len({(r, c) for r, c, _ in rows}) == 7


def test_append_keeps_other_columns_and_filled_cells(ask, sheet):
    sheet.write_bytes(before := b"who;weed;c;r\r\nAnn, Jr.;Y;2;2\r\n")
    row, column = place(ask("--append")["next"][0])
    assert sheet.read_bytes() == before + f";;{column};{row}\r\n".encode()


def test_two_kinds_of_site_share_a_sheet(ask, sheet):
    first = ask("--append", text=HIDDEN)
    assert rows_of(sheet)[0] == ["T", "Glance", "Cover"]
    before = sheet.read_bytes()
    assert ask("--append", text=HIDDEN)["next"] == first["next"]
    assert sheet.read_bytes() == before
    write_sheet(sheet, ["T", "Glance", "Cover"], [[1, "no", ""], [3, "", "dense"]])
    assert ask(text=HIDDEN)["spent"] == pytest.approx(1 + 0.5 + 2.5 + 1)


@pytest.mark.parametrize(
    ("params", "word"),
    [
        ({"steps": 1}, "rounds"),
        ({"budget": 1.5}, "budget"),
        ({"alpha": 9}, "worth"),
        ({"rows": 1, "cols": 1}, "no site"),
    ],
)
def test_it_says_why_to_stop(ask, sheet, params, word):
    write_sheet(sheet, HEADER, [[1, 1, "true"]])
    advice = ask(**params)
    assert (advice["next"], advice["stop"]) == ([], True)
    assert word in advice["reason"]


def test_out_writes_the_map_the_batch_and_the_tree(ask, sheet, tmp_path):
    write_sheet(sheet, HEADER, [[1, 1, "true"]])
    advice = ask("--out", tmp_path / "out", rows=1, cols=3)
    header, *cells = rows_of(tmp_path / "out/Weed.csv")
    agree = 1 / (1 + np.exp(-0.5))
    assert header == [*HEADER, "confidence", "P(false)", "P(true)"]
    assert [float(cell[3]) for cell in cells] == pytest.approx([1, agree, agree**2 + (1 - agree) ** 2])
    assert rows_of(tmp_path / "out/survey_batch.csv")[1] == [*map(str, place(advice["next"][0])), ""]
    assert (tmp_path / "out/survey_tree.txt").read_text().startswith(f"visit {advice['next'][0]}")


def test_out_never_replaces_the_sheet(cli, model_file, tmp_path):
    sheet = write_sheet(tmp_path / "Weed.csv", HEADER, [[1, 1, "true"]])
    assert cli("next", model_file(FIELD), "--sheet", sheet, "--out", tmp_path).code == 2
    assert len(rows_of(sheet)) == 2


def test_the_terminal_map_shows_visits_guesses_and_the_batch(cli, model_file, sheet):
    write_sheet(sheet, HEADER, [[1, 1, "true"], [1, 7, "false"]])
    done = cli("next", model_file(FIELD), "--sheet", sheet, *defines(rows=1, cols=7, pull=0.9))
    assert "  X x . * . o O\n" in done.out


def test_a_learned_policy_is_kept_as_plain_data(ask):
    flags = ("--policy", "qlearning", "--time-limit", 0.3)
    first = ask(*flags)
    path = Path(first["policy_file"])
    assert json.loads(path.read_text())["kind"] == "qlearning"
    assert ask(*flags, pull=0.6)["policy_file"] != str(path)
    path.write_text(path.read_text()[:50])
    assert ask(*flags) == first
    path.write_text(json.dumps({"kind": "bpmax", "seconds": 0.3}))
    assert ask(*flags)["description"] == "the most uncertain site"


@pytest.mark.parametrize(
    ("text", "rows", "code", "words"),
    [
        (FIELD, [[1, 9, "true"]], 1, "row 2"),
        (FIELD, [[1, 1, "maybe"]], 1, "maybe"),
        (FIELD, [[1, "", "true"]], 1, "C is empty"),
        (FIELD, [[1, 1, "true"], [1, 1, "false"]], 1, "two values"),
        (FIELD.replace("at (C, R)", "where R > 1"), [[1, 1, "true"]], 1, "not a site"),
        (FIELD + "observe Weed(1, 1) = false", [[1, 1, "true"]], 3, "observed to be false"),
        (FIELD + "parfactor never = not Weed(1, 1)", [[1, 1, "true"]], 3, "cannot"),
    ],
)
def test_a_wrong_sheet_is_refused_and_left_alone(cli, model_file, sheet, text, rows, code, words):
    before = write_sheet(sheet, HEADER, rows).read_bytes()
    done = cli("next", model_file(text), "--sheet", sheet, "--append")
    assert (done.code, sheet.read_bytes()) == (code, before)
    assert words in done.err


def test_replay_visits_what_next_would(cli, model_file, ask, sheet, tmp_path):
    cells = [[r, c, weedy(r, c)] for r in (1, 2, 3) for c in (1, 2, 3)]
    truth = write_sheet(tmp_path / "truth.csv", HEADER, cells)
    exact, _ = cli("replay", model_file(FIELD), "--truth", truth, "--policy", "exact,random", "--json").json["results"]
    write_sheet(sheet, HEADER, [[r, c, weedy(r, c)] for r, c in map(place, exact["route"][:2])])
    assert ask()["next"] == exact["route"][2:]
    write_sheet(sheet, HEADER, [[r, c, weedy(r, c)] for r, c in map(place, exact["route"])])
    ask("--out", tmp_path)
    right = sum(
        (row[2] == "true") == (cell[2] == "yes")
        for row, cell in zip(rows_of(tmp_path / "Weed.csv")[1:], cells, strict=True)
    )
    assert (exact["policy"], exact["right"], exact["sites"], exact["cost"]) == ("exact", right, 9, 3)


def test_replay_draws_the_tests_that_the_truth_lacks(cli, model_file, tmp_path):
    truth = write_sheet(tmp_path / "truth.csv", ["T", "Cover"], [[t, "none"] for t in range(1, 5)])
    done = cli("replay", model_file(HIDDEN), "--truth", truth)
    assert "4 of 4 right" in done.out
    assert "drawn from the model" in done.out
    write_sheet(truth, ["T", "Cover"], [[1, "none"]])
    assert "no value for Cover(2)" in cli("replay", model_file(HIDDEN), "--truth", truth).err


def test_adapting_beats_a_grid_on_a_real_field(cli, shared):
    flags = ("--truth", shared / "data/pepper_f2.csv", "--policy", "grid,lookahead", "--json")
    grid, adaptive = cli("replay", shared / "models/pepper.pdecm", *flags, *defines(across=0.9, along=0.9)).json[
        "results"
    ]
    assert grid["sites"] == 400
    assert grid["right"] < adaptive["right"]


def test_a_sheet_needs_no_column_for_what_is_not_asked_for(ask, sheet):
    write_sheet(sheet, ["T", "Glance"], [])
    advice = ask("--append", text=HIDDEN.replace("cost 2.5", "cost 25"))
    assert rows_of(sheet)[1:] == [[str(*place(label)), ""] for label in advice["next"]] != []


@pytest.mark.parametrize("command", [["next", "--sheet"], ["replay", "--truth"], ["fit", "budget", "--sheet"]])
def test_a_mistyped_sheet_is_an_error_that_names_the_real_one(cli, model_file, sheet, command):
    write_sheet(sheet, HEADER, [[1, 1, "yes"]])
    done = cli(command[0], model_file(FIELD), *command[1:], sheet.with_name("vists.csv"))
    assert done.code == 1
    assert "vists.csv does not exist" in done.err
    assert "did you mean `visits.csv`?" in done.err


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_append_says_that_it_creates_a_sheet(cli, model_file, sheet, flags):
    assert "--append, which creates" in cli("next", model_file(FIELD), "--sheet", sheet).err
    assert not sheet.exists()
    assert f"Created {sheet} with 1 row" in cli("next", model_file(FIELD), "--sheet", sheet, "--append", *flags).err
    assert "Created" not in cli("next", model_file(FIELD), "--sheet", sheet, "--append", *flags).err


def test_append_names_a_missing_folder(cli, model_file, tmp_path):
    done = cli("next", model_file(FIELD), "--sheet", tmp_path / "nowhere" / "visits.csv", "--append")
    assert done.code == 1
    assert "cannot be written in" in done.err


@pytest.mark.parametrize("name", ["visits.csv", "visits.xlsx#2026"])
def test_not_even_force_replaces_the_sheet(cli, model_file, tmp_path, name):
    page = tmp_path / name.partition("#")[0]
    done = cli("next", model_file(FIELD), "--sheet", tmp_path / name, "--append", "--html", page, "--force")
    assert "would replace" in done.err
    assert not page.exists()


def test_two_years_that_sampled_different_prvs_are_not_told_apart_silently(cli, model_file, tmp_path):
    model = model_file("""logvar P in 1..3
        prv Weed(P): bool
        prv Seen(P): bool
        prob Weed(P) = 0.3
        prob Seen(P) = 0.1 + 0.8 * Weed(P)
        sampling survey { sites Weed(P); sites Seen(P); reconstruct Weed(P); criterion mpm; steps 3 }""")
    book = openpyxl.Workbook()
    for year, rows in {"2025": [("P", "Weed"), (1, "yes")], "2026": [("P", "Seen"), (2, "no"), (3, "no")]}.items():
        page = book.create_sheet(year)
        for row in rows:
            page.append(row)
    book.save(path := tmp_path / "visits.xlsx")
    assert "2 sheets that fit: `2025`, `2026`" in cli("next", model, "--sheet", path, "--append").err
    assert cli("next", model, "--sheet", f"{path}#2026", "--json").json["results"][0]["visited"] == 2


def test_appends_at_once_add_the_rows_once_and_leave_nothing_else(model_file, tmp_path):
    (folder := tmp_path / "field").mkdir()
    command = [sys.executable, "-m", "pdecm", "next", model_file(FIELD), "--sheet", folder / "v.csv", "--append"]
    runs = [subprocess.Popen([*command, "--json"], stdout=subprocess.PIPE) for _ in range(4)]
    [batch] = {tuple(json.loads(each.communicate()[0])["results"][0]["next"]) for each in runs}
    assert rows_of(folder / "v.csv") == [HEADER, *([*map(str, place(site)), ""] for site in batch)]
    assert [path.name for path in folder.iterdir()] == ["v.csv"]


@pytest.mark.parametrize("command", [["next", "--sheet"], ["replay", "--truth"]])
def test_it_says_which_sheet_it_read(cli, model_file, sheet, command):
    write_sheet(sheet, HEADER, [[row, column, weedy(row, column)] for row in (1, 2) for column in (1, 2)])
    done = cli(command[0], model_file(FIELD), command[1], sheet, *defines(rows=2, cols=2))
    assert "Read visits.csv (4 rows)." in done.out
