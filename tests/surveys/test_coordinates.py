"""Coordinates and each value's probability, in a survey's files, frames and sheets."""

import openpyxl
import pytest
from openpyxl.worksheet.table import Table, TableFormula
from orchard import ON_GLOBE, TREES, WALK, orchard, records

import pdecm

PLANE = "(Lon(T), Lat(T))"
GRID = """
logvar R in 1..2
logvar C in 1..3
logvar K in 1..2
prv Weed(R, C): {none, some, dense}
prv Test(R, C, K): bool
prv Wet: bool
prob Weed(R, C) = [0.5, 0.3, 0.2]
prob Test(R, C, K) = if Weed(R, C) == none then 0.1 else 0.8
prob Wet = 0.5
"""


def grid_map(lines, extra="", name=None):
    text = (
        f"{GRID}{extra}\nsampling survey {{ {lines}; reconstruct Weed(R, C); reconstruct Wet; criterion mpm; steps 1 }}"
    )
    return pdecm.load(text).survey().map(name or "Weed", details=True)


@pytest.fixture
def ask(cli, tmp_path):
    def next_(model, sheet, *flags):
        done = cli("next", model, "--sheet", tmp_path / sheet, "--json", "-j", 1, *flags)
        assert done.code == 0, done.out
        return [label[5:-1] for label in done.json["results"][0]["next"]]

    return next_


def test_a_map_has_its_released_columns_then_every_digit_of_its_coordinates_and_each_chance(ask, tmp_path):
    (tmp_path / "s.csv").write_text("T,Sick\nash,true\n")
    batch = ask(orchard(tmp_path, rules=f"steps 2; batch 2; {WALK}"), "s.csv", "--out", tmp_path / "out")
    rows = records(tmp_path / "out/Sick.csv")
    assert list(rows[0]) == ["T", "Sick", "confidence", "Lon", "Lat", "P(false)", "P(true)"]
    assert {row["T"]: (float(row["Lon"]), float(row["Lat"])) for row in rows} == TREES
    sick = (0.4 * 0.75**2 + 0.6 * 0.25**2) / 0.45
    assert [float(row["P(true)"]) for row in rows] == pytest.approx([1, *[sick] * 4])
    assert [float(row["P(false)"]) for row in rows] == pytest.approx([0, *[1 - sick] * 4])
    assert records(tmp_path / "out/survey_batch.csv") == [
        {"T": tree, "Sick": "", "Lon": repr(TREES[tree][0]), "Lat": repr(TREES[tree][1]), "order": str(order)}
        for order, tree in enumerate(batch, 1)
    ]


def test_a_written_batch_is_a_sheet_and_a_written_map_is_a_truth(ask, cli, tmp_path):
    model = orchard(tmp_path)
    (tmp_path / "s.csv").touch()
    batch = ask(model, "s.csv", "--out", tmp_path / "out")
    assert ask(model, "out/survey_batch.csv") == batch
    replayed = cli("replay", model, "--truth", tmp_path / "out/Sick.csv", "--json", "--out", tmp_path / "again")
    assert replayed.json["results"][0]["right"] == 5
    assert list(records(tmp_path / "again/Sick.exact.csv")[0])[3:] == ["Lon", "Lat", "P(false)", "P(true)"]


def test_a_plan_and_a_query_of_each_site_have_coordinates_too(cli, tmp_path):
    extra = "action Spray(T): bool\nutility right_call = Spray(T) == Sick(T)\nquery Sick(T)\nquery Wet"
    model = orchard(tmp_path, aim="meu", extra=extra)
    (tmp_path / "truth.csv").write_text("T,Sick\n" + "".join(f"{tree},true\n" for tree in TREES))
    assert cli("next", model, "--out", tmp_path / "a").code == 0
    assert cli("replay", model, "--truth", tmp_path / "truth.csv", "--out", tmp_path / "b").code == 0
    for name in "a/Spray.csv", "a/query_Sick.csv", "b/Spray.exact.csv":
        assert {row["T"]: (float(row["Lon"]), float(row["Lat"])) for row in records(tmp_path / name)} == TREES
    assert "Lon" not in records(tmp_path / "a/query_Wet.csv")[0]
    assert list(pdecm.load(model).survey().advice().to_pandas("Spray")) == ["T", "Spray"]


def test_frames_have_the_details_only_on_request(tmp_path):
    model = pdecm.load(orchard(tmp_path))
    survey, run = model.survey(), model.run()
    assert list(survey.map()) == list(survey.advice().to_pandas()) == ["T", "Sick", "confidence"]
    assert list(survey.map(details=True))[3:] == ["Lon", "Lat", "P(false)", "P(true)"]
    assert list(run.to_pandas()) == list(survey.advice().to_pandas("survey_batch")) == ["T", "Sick"]
    assert list(run.to_pandas(details=True)) == ["T", "Sick", "Lon", "Lat"]


@pytest.mark.parametrize(
    ("at", "names", "extra", "columns"),
    [
        (PLANE, ("Lon", "Lat"), "", ["Lon", "Lat"]),
        ("(2 * Lon(T), 2 * Lat(T))", ("Lon", "Lat"), "", ["x", "y"]),
        ("lonlat(E(T) + 1, N(T) + 1)", ("E", "N"), "", ["lon", "lat"]),
        ("(X(T) / 1000, Y(T) / 1000)", ("X", "Y"), "", ["at_x", "at_y"]),
        ("(2 * Lon(T), 2 * Lat(T))", ("Lon", "Lat"), "prv X: bool\nprob X = 0.5", ["at_x", "at_y"]),
        ("(t(T), Confidence(T))", ("t", "Confidence"), "", ["gps_e", "gps_n"]),
        ("(Lon(T), Lon(T))", ("Lon", "Lat"), "", ["x", "y"]),
    ],
)
def test_coordinates_are_named_after_their_data_and_never_after_something_else(tmp_path, at, names, extra, columns):
    found = pdecm.load(orchard(tmp_path, at, names=names, extra=extra)).survey().map(details=True)
    assert list(found) == ["T", "Sick", "confidence", *columns, "P(false)", "P(true)"]


@pytest.mark.parametrize(("at", "columns"), [("", []), ("at (C, R)", []), ("at (C, 0)", []), ("at (C, 5 * R)", ["y"])])
def test_a_logvar_is_not_repeated_as_a_coordinate(at, columns):
    found = grid_map(f"sites Weed(R, C) {at}")
    assert list(found) == ["R", "C", "Weed", "confidence", *columns, "P(none)", "P(some)", "P(dense)"]


@pytest.mark.parametrize(
    ("lines", "extra"),
    [
        ("sites Weed(R, C) at (10 * C, 5 * R)", "observe Weed(1, 2) = some"),
        ("sites Weed(R, C) at (10 * C, 5 * R) where R == 1", ""),
        ("sites Test(R, C, K) at (10 * C, 5 * R)", ""),
        ("sites Weed(1, C) at (10 * C, 5); sites Weed(2, C) at (10 * C, 10)", ""),
    ],
)
def test_what_is_reconstructed_lies_where_a_site_with_its_arguments_would(lines, extra):
    found = grid_map(lines, extra)
    assert len(found) == 6
    assert list(found["x"]) == [10 * int(each) for each in found["C"]]
    assert list(found["y"]) == [5 * int(each) for each in found["R"]]


@pytest.mark.parametrize(
    "lines",
    [
        "sites Weed(R, C) at (10 * C, 5) where R == 1",
        "sites Weed(1, C) at (10 * C, 5)",
        "sites Weed(R, C) at (10 * C, 5 * R) where R == 1 and C < 3; sites Weed(R, C) at (30, 5 * R * R + C - 3) "
        "where R == 1 and C == 3",
    ],
)
def test_no_place_is_made_up(lines):
    found = grid_map(lines)
    assert list(found["x"].isna()) == list(found["R"] == "2")
    assert list(grid_map(lines, name="Wet")) == ["Wet", "confidence", "P(false)", "P(true)"]


def test_a_point_with_no_place_has_empty_cells(cli, model_file, tmp_path):
    task = "sampling s { sites Weed(1, C) at (10 * C, 5); reconstruct Weed(R, C); criterion mpm; steps 1 }"
    assert cli("next", model_file(GRID + task), "--out", tmp_path / "out").code == 0
    assert [row["y"] for row in records(tmp_path / "out/Weed.csv")] == ["5.0"] * 3 + [""] * 3


@pytest.mark.parametrize(
    ("at", "header", "filled"),
    [
        (ON_GLOBE, "", {"Lon": 0, "Lat": 1}),
        (ON_GLOBE, "LAT,T,lon,Sick,notes", {"lon": 0, "LAT": 1}),
        (ON_GLOBE, "T,Sick,GPS_E,gps_n", {"GPS_E": 0, "gps_n": 1}),
        (ON_GLOBE, "T,Sick,Latitude (°N),Long.", {"Long.": 0, "Latitude (°N)": 1}),
        (ON_GLOBE, "T,Sick,decimalLatitude,decimalLongitude", {"decimalLongitude": 0, "decimalLatitude": 1}),
        (ON_GLOBE, "T,Sick,X,Y", {"X": 0, "Y": 1}),
        (ON_GLOBE, "T,Sick,x,y,longitude,latitude", {"longitude": 0, "latitude": 1}),
        (ON_GLOBE, "T,Sick,y", {}),
        (ON_GLOBE, "T,Sick,lon,lon,lat", {"lat": 1}),
        (ON_GLOBE, "T,Sick", {}),
        (PLANE, "T,Sick,longitude,latitude", {"longitude": 0, "latitude": 1}),
        ("(Lon(T) + 0, Lat(T) + 0)", "T,Sick,Easting,Northing", {"Easting": 0, "Northing": 1}),
        ("(Lon(T) + 0, Lat(T) + 0)", "T,Sick,longitude,latitude,Lon,gps_n", {}),
    ],
)
def test_append_fills_the_coordinate_columns_that_a_sheet_has(ask, tmp_path, at, header, filled):
    (tmp_path / "s.csv").write_text(header and header + "\n", "utf-8")
    batch = ask(orchard(tmp_path, at), "s.csv", "--append")
    rows = [{name: cell for name, cell in row.items() if cell} for row in records(tmp_path / "s.csv")]
    assert rows == [{"T": tree} | {name: repr(TREES[tree][axis]) for name, axis in filled.items()} for tree in batch]


@pytest.mark.parametrize(("header", "added"), [("x,y", "2,1"), ("y,notes", ",")])
def test_logvars_fill_a_pair_of_coordinate_columns(ask, model_file, tmp_path, header, added):
    task = "sampling s { sites Weed(R, C) at (C, R) where R == 1 and C == 2; reconstruct Wet; criterion mpm; steps 1 }"
    (tmp_path / "s.csv").write_text(f"R,C,Weed,{header}\n")
    ask(model_file(GRID + task), "s.csv", "--append", "--policy", "random")
    assert (tmp_path / "s.csv").read_text().splitlines()[1:] == [f"1,2,,{added}"]


def test_data_that_are_given_the_other_way_round_fill_their_own_columns(ask, tmp_path):
    (tmp_path / "s.csv").write_text("T,Sick,longitude,latitude\n")
    tree, _ = ask(orchard(tmp_path, "(Lat(T), Lon(T))"), "s.csv", "--append")
    assert tuple(map(float, list(records(tmp_path / "s.csv")[0].values())[2:])) == TREES[tree]


@pytest.mark.parametrize("cells", ["690123,5643210", "no,yes"])
def test_columns_that_hold_something_else_are_left_alone(ask, tmp_path, cells):
    (tmp_path / "s.csv").write_text(before := f"T,Sick,x,y\nash,true,{cells}\noak,false,{cells}\n")
    batch = ask(orchard(tmp_path), "s.csv", "--append")
    assert (tmp_path / "s.csv").read_text() == before + "".join(f"{tree},,,\n" for tree in batch)


@pytest.mark.parametrize(
    ("separator", "cells", "mark"),
    [
        (";", ("", "", ""), ","),
        (";", ("-0,001", "50,9", ""), ","),
        (";", ("-0.001", "50.912", "1,5"), "."),
        (";", ("", "", "1.5"), "."),
        ("\t", ("", "", "1,5"), ","),
        ("\t", ("", "", ""), "."),
        (",", ('"-0,001"', '"50,9"', ""), ","),
    ],
)
def test_coordinates_take_the_decimal_mark_of_the_sheet(ask, tmp_path, separator, cells, mark):
    trees = {name: (-0.00001 * 2**number, 50.9) for number, name in enumerate(TREES)}
    lines = [("T", "Sick", "lon", "lat", "height"), ("ash", "true", *cells), ("oak", "false", *cells)]
    (tmp_path / "s.csv").write_text(before := "".join(separator.join(line) + "\n" for line in lines))
    batch = ask(orchard(tmp_path, trees=trees), "s.csv", "--append")
    added = [(row["lon"], row["lat"]) for row in records(tmp_path / "s.csv", separator)[2:]]
    assert added == [(f"{trees[tree][0]:.5f}".replace(".", mark), f"50{mark}9") for tree in batch]
    assert (tmp_path / "s.csv").read_text().startswith(before)
    assert ask(tmp_path / "orchard.pdecm", "s.csv") == batch


def test_a_line_of_totals_that_sums_the_coordinates_does_not_stop_the_survey(ask, tmp_path):
    (tmp_path / "s.csv").write_text("T,Sick,lon,lat\nash,true,5.71,50.91\noak,false,5.72,50.93\nTotal,,11.43,101.84\n")
    batch = ask(orchard(tmp_path), "s.csv", "--append")
    assert [row["T"] for row in records(tmp_path / "s.csv")] == ["ash", "oak", *batch, "Total"]
    assert ask(tmp_path / "orchard.pdecm", "s.csv") == batch


def test_a_workbook_gets_numbers(ask, tmp_path):
    trees = TREES | {"elm": (0.0, 50.0)}
    batch = ask(orchard(tmp_path, trees=trees, rules="steps 1; batch 5"), "s.xlsx", "--append")
    assert list(openpyxl.load_workbook(tmp_path / "s.xlsx").active.values) == [
        ("T", "Sick", "Lon", "Lat"),
        *((tree, None, *trees[tree]) for tree in batch),
    ]


def test_a_workbook_keeps_its_formulas_and_what_stands_beside_its_table(ask, tmp_path):
    book = openpyxl.Workbook()
    for row in ("T", "Sick", "lon", None, "lat"), ("ash", "true", 5.7, None, 50.9), ("oak", "true", 5.7, None, 50.8):
        book.active.append(row)
    book.active["E4"] = 50.7
    table = Table(displayName="Visits", ref="A1:C3")
    table._initialise_columns()
    for column, name in zip(table.tableColumns, ("T", "Sick", "lon"), strict=True):
        column.name = name
    table.tableColumns[2].calculatedColumnFormula = TableFormula(attr_text="1+2")
    book.active.add_table(table)
    book.save(tmp_path / "s.xlsx")
    first, second = ask(orchard(tmp_path), "s.xlsx", "--append")
    assert list(openpyxl.load_workbook(tmp_path / "s.xlsx").active.values)[3:] == [
        (first, None, "=1+2", None, 50.7),
        (second, None, "=1+2", None, None),
    ]
