"""GeoJSON and GPX, as GDAL reads them."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from orchard import GATE, TREES, WALK, orchard, records
from support import need

import pdecm
from pdecm.output.blocks import SiteMap

GPX = "{http://www.topografix.com/GPX/1/1}"
SPRAY = "action Spray(T): bool\nutility right_call = Spray(T) == Sick(T)"


def ogrinfo(path):
    """Each layer's features: their fields as (type, text), and the points of their geometry."""
    need(shutil.which("ogrinfo"), "GDAL's ogrinfo")
    done = subprocess.run(["ogrinfo", "-ro", "-al", path], capture_output=True, encoding="utf-8", check=True)
    assert not done.stderr and '"WGS 84"' in done.stdout
    layers = {}
    for layer, text in re.findall(r"^OGRFeature\((.*)\):\d+\n((?:  .*\n)*)", done.stdout, re.MULTILINE):
        fields = {name: (kind, value) for name, kind, value in re.findall(r"  (\S+) \((\S+)\) = (.*)", text)}
        points = re.search(r"  (?:POINT|LINESTRING) \((.*)\)", text)[1].split(",")
        layers.setdefault(layer, []).append(fields | {"points": [tuple(map(float, each.split())) for each in points]})
    return layers


def near(*points):
    """GDAL prints fifteen digits."""
    return [pytest.approx(point, abs=1e-12) for point in points]


def names(folder):
    return {path.name for path in folder.iterdir() if path.suffix in (".gpx", ".geojson")}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def ask(cli, tmp_path, out):
    def next_(model, visits="", *flags, code=0):
        (tmp_path / "s.csv").write_text(f"T,Sick\n{visits}", "utf-8")
        done = cli("next", model, "--sheet", tmp_path / "s.csv", "--json", "-j", 1, "--out", out, *flags)
        assert done.code == code, done.out
        return done.out if code else [label[5:-1] for label in done.json["results"][0]["next"]]

    return next_


def test_gdal_reads_the_map_with_its_types_and_marks(ask, tmp_path, out):
    batch = ask(orchard(tmp_path), "ash,true\noak,false\n")
    features = ogrinfo(out / "Sick.geojson")["Sick"]
    assert [feature["points"][0] for feature in features] == near(*TREES.values())
    for feature, row in zip(features, records(out / "Sick.csv"), strict=True):
        tree = row["T"]
        assert feature["T"] == ("String", tree)
        flags = {"Sick": row["Sick"] == "true", "visited": tree in ("ash", "oak"), "next": tree in batch}
        assert {name: feature[name] for name in flags} == {n: ("Integer(Boolean)", f"{f:d}") for n, f in flags.items()}
        for name in "confidence", "P(false)", "P(true)":
            assert (feature[name][0], float(feature[name][1])) == ("Real", pytest.approx(float(row[name])))
    exact = json.loads((out / "Sick.geojson").read_text())["features"]
    assert [tuple(feature["geometry"]["coordinates"]) for feature in exact] == list(TREES.values())


@pytest.mark.parametrize(
    ("way", "visits", "before", "after"),
    [(" and back", "", 1, 1), (" and back", "ash,true\noak,true\n", 1, 1), ("", "", 1, 0), ("", "ash,true\n", 0, 0)],
)
def test_gdal_reads_the_trip_from_and_to_the_start_where_it_goes_there(ask, tmp_path, out, way, visits, before, after):
    batch = ask(orchard(tmp_path, rules=f"steps 2; batch 2; {WALK}{way}"), visits)
    layers = ogrinfo(out / "survey_trips.gpx")
    assert [each["name"][1] for each in layers["waypoints"]] == ["start", *batch]
    assert [each["points"][0] for each in layers["waypoints"]] == near(GATE, *map(TREES.get, batch))
    [route] = layers["routes"]
    assert route["name"][1] == f"survey, round {2 if visits else 1}"
    assert route["points"] == near(*[GATE] * before, *map(TREES.get, batch), *[GATE] * after)


def test_each_crew_has_a_route_of_its_own_and_the_batch_reads_back_as_the_same_trips(cli, tmp_path, out):
    model = orchard(tmp_path, rules=f"steps 1; batch 2; crews 2; {WALK} and back")

    def trips(*flags):
        return [[site[5:-1] for site in trip["sites"]] for trip in cli(*flags, "--json").json["results"][0]["trips"]]

    for command in "run", "next":
        planned = trips(command, model, "--out", out)
        routes = ogrinfo(out / "survey_trips.gpx")["routes"]
        assert [each["name"][1] for each in routes] == ["survey, round 1, crew 1", "survey, round 1, crew 2"]
        assert [each["points"] for each in routes] == [near(GATE, *map(TREES.get, trip), GATE) for trip in planned]
        assert [(row["crew"], row["order"], row["T"]) for row in records(out / "survey_batch.csv")] == [
            (str(crew), str(order), tree) for crew, trip in enumerate(planned, 1) for order, tree in enumerate(trip, 1)
        ]
        assert trips("next", model, "--sheet", out / "survey_batch.csv") == planned


def test_names_stay_text_and_places_stay_within_the_formats(ask, tmp_path, out):
    trees = {"<a&b>": (180.0, -0.00001), "=1+1": (-0.00002, 0.0), "é\x01\uffff(树)": (179.5, 1.0), "start": (1.0, 2.0)}
    ask(orchard(tmp_path, trees=trees, rules=f"steps 1; batch 4; {WALK}"))
    root = ElementTree.parse(out / "survey_trips.gpx").getroot()
    assert [child.tag.removeprefix(GPX) for child in root] == ["metadata", *["wpt"] * 5, "rte"]
    assert {each.findtext(f"{GPX}name"): (each.get("lon"), each.get("lat")) for each in root.iter(f"{GPX}wpt")} == {
        "start_2": ("5.712", "50.912"),
        "<a&b>": ("-180.0", "-0.00001"),
        "=1+1": ("-0.00002", "0.0"),
        "é  (树)": ("179.5", "1.0"),
        "start": ("1.0", "2.0"),
    }
    assert len(ogrinfo(out / "survey_trips.gpx")["waypoints"]) == 5
    assert [each["T"][1] for each in ogrinfo(out / "Sick.geojson")["Sick"]] == list(trees)
    assert records(out / "Sick.csv")[1]["T"] == "'=1+1"


def test_whole_numbers_are_numbers_and_two_tests_of_one_plot_are_one_waypoint(cli, model_file, out):
    model = model_file("""
        logvar Next in 1..2
        prv Count(Next): 0..2
        prv Seen(Next): bool
        prv Heard(Next): bool
        prob Count(Next) = [0.2, 0.3, 0.5]
        prob Seen(Next) = 0.3 * Count(Next)
        prob Heard(Next) = 0.4 * Count(Next)
        sampling birds {
          sites Seen(Next) at lonlat(Next, 40); sites Heard(Next) at lonlat(Next, 40)
          reconstruct Count(Next); criterion mpm; steps 1; batch 4
        }""")
    assert cli("next", model, "--out", out).code == 0
    feature = ogrinfo(out / "Count.geojson")["Count"][1]
    assert [feature[name] for name in ("Next", "Count")] == [("Integer", "2")] * 2
    assert feature["next_2"] == ("Integer(Boolean)", "1")
    waypoints = {each["name"][1]: each["desc"][1] for each in ogrinfo(out / "birds_trips.gpx")["waypoints"]}
    assert sorted(waypoints) == ["1", "2"] and set(waypoints["2"].split(", ")) == {"Seen(2)", "Heard(2)"}


def test_run_writes_the_first_trip_of_the_model_and_of_each_scenario(cli, tmp_path, out):
    model = orchard(tmp_path, rules="steps 1; batch each", extra="param each = 2\nscenario few { each = 1 }")
    batch = [label[5:-1] for label in cli("run", model, "--json", "--out", out).json["results"][0]["next"]]
    assert names(out) == {"Sick.geojson", "survey_trips.gpx", "Sick.few.geojson", "survey_trips.few.gpx"}
    assert ogrinfo(out / "survey_trips.gpx")["routes"][0]["points"] == near(*map(TREES.get, batch))
    assert {each["T"][1] for each in ogrinfo(out / "Sick.geojson")["Sick"] if each["next"][1] == "1"} == set(batch)
    assert len(ogrinfo(out / "survey_trips.few.gpx")["waypoints"]) == 1


@pytest.mark.parametrize(
    ("aim", "extra", "layer"), [("mpm", "", "Sick"), ("find Sick(T)", "", "Sick"), ("meu", SPRAY, "survey_sites")]
)
def test_replay_writes_every_trip(cli, tmp_path, out, aim, extra, layer):
    model = orchard(tmp_path, aim=aim, extra=extra)
    (tmp_path / "truth.csv").write_text("T,Sick\n" + "".join(f"{tree},true\n" for tree in TREES))
    done = cli("replay", model, "--truth", tmp_path / "truth.csv", "--json", "--out", out)
    route = [label[5:-1] for label in done.json["results"][0]["route"]]
    assert names(out) == {f"{layer}.exact.geojson", "survey_trips.exact.gpx"} and len(route) == 4
    routes = ogrinfo(out / "survey_trips.exact.gpx")["routes"]
    assert [each["points"] for each in routes] == [near(*map(TREES.get, route[at : at + 2])) for at in (0, 2)]
    [features] = ogrinfo(out / f"{layer}.exact.geojson").values()
    assert [each["visited"][1] == "1" for each in features] == [tree in route for tree in TREES]


def test_a_plane_has_no_such_files(ask, tmp_path, out):
    ask(orchard(tmp_path, "(Lon(T), Lat(T))"))
    assert not names(out)


def test_the_last_trip_is_removed_when_the_survey_stops(ask, tmp_path, out):
    model = orchard(tmp_path, rules="steps 1; batch 2")
    ask(model)
    assert names(out) == {"Sick.geojson", "survey_trips.gpx"}
    assert ask(model, "ash,true\noak,true\n") == [] and names(out) == {"Sick.geojson"}


@pytest.mark.parametrize("name", ["Sick.geojson", "survey_trips.gpx"])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_file_of_the_users_is_not_replaced(ask, tmp_path, out, name, is_edited):
    model = orchard(tmp_path)
    ask(model) if is_edited else out.mkdir()
    (out / name).write_text("mine")
    assert name in ask(model, "", "--append", code=2)
    assert (out / name).read_text() == "mine" and (tmp_path / "s.csv").read_text() == "T,Sick\n"


def test_a_long_name_keeps_its_extension(cli, tmp_path, out):
    model = orchard(tmp_path)
    model.write_text(model.read_text().replace("survey", "s" * 70))
    assert cli("next", model, "--out", out).code == 0
    assert names(out) == {"Sick.geojson", "s" * 60 + ".gpx"}


def test_a_map_is_drawn_to_scale_and_in_one_piece_with_its_trip(tmp_path):
    """At 60 degrees north a degree of longitude is half as long, so these trees stand in a square."""
    trees = {"a": (179.999, 59.9995), "b": (-179.999, 59.9995), "c": (179.999, 60.0005), "d": (-179.999, 60.0005)}
    rules = "steps 1; batch 2; travel 0.01 from lonlat(-180, 60) and back"
    blocks = list(pdecm.load(orchard(tmp_path, trees=trees, rules=rules)).survey().advice().blocks())
    [chart] = (block for block in blocks if isinstance(block, SiteMap))
    assert np.ptp(chart.x) * chart.x_scale == pytest.approx(np.ptp(chart.y))
    [trip] = chart.itinerary.trips
    assert len(trip.route) == 4 and trip.route[[0, -1]].tolist() == [[180, 60]] * 2
