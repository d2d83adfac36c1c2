"""Maps and diagrams: what they show, and that nothing in them covers anything else."""

import re
from itertools import combinations

import networkx as nx
import numpy as np
import pytest

import pdecm
from pdecm.output.blocks import Diagram, Heading, Itinerary, Line, NextTrip, SiteMap
from pdecm.output.report.callouts import callouts, capacity
from pdecm.output.report.diagrams import diagram
from pdecm.output.report.graphviz import Link, placed
from pdecm.output.report.maps import DOUBT, site_map
from pdecm.output.report.page import page

NOWHERE = np.zeros((0, 2))
ROW = """
logvar T in 1..14             # tree
data East(T): number = 10 * T  # metres east
prv Sick(T): bool             # sick
prob Sick(T) = 0.5
sampling walk {{ sites Sick(T) at (East(T), 5); reconstruct Sick(T); criterion mpm; steps 3; batch 2; {} }}
"""
SHOP = """
logvar C in 1..10          # customer
action Call(C): bool       # phone call
action Gift(C): bool       # gift <b>
resource Hours = 6         # staff hours
resource Spare = 1         # spare room
restrict Call(C) = true uses 2 of Hours
utility sales = 3 * Call(C) + Gift(C)  # sales made
solve meu
"""


def chart_of(survey):
    [chart] = (block for block in survey.advice().blocks() if isinstance(block, SiteMap))
    return chart


def numbers(html):
    return [int(each) for each in re.findall(r'class="at stop tight[^>]*>(\d+)<', html)]


def field(points, *trips, confidence=None):
    way = Itinerary(NOWHERE, NOWHERE, NOWHERE, NOWHERE, [NextTrip("next", stops, stops) for stops in trips])
    return SiteMap("", *points.T, np.arange(len(points)) % 7 // 6, ["no", "yes"], way, confidence)


def test_the_next_sites_are_apart_from_the_route_that_was_walked():
    survey = pdecm.load(ROW.format("travel 0.01 from (0, 0)")).survey()
    survey.skip("Sick(3)")
    survey.observe("Sick(2)", True)
    survey.observe("Sick(1)", False)
    chart = chart_of(survey)
    way, [trip] = chart.itinerary, chart.itinerary.trips
    coming = [[10 * int(site[5:-1]), 5] for site in survey.advice().next]
    assert way.start.tolist() == [[0, 0]] and way.skipped.tolist() == [[30, 5]]
    assert way.walked.tolist() == [[0, 0], [20, 5], [10, 5]]
    assert trip.stops.tolist() == coming and trip.route.tolist() == [[10, 5], *coming]
    assert chart.axes == ("metres east", "y")

    html = survey.advice().html()
    text = " ".join(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL).split())
    rows = " ".join(f"{stop} {x // 10} {x}" for stop, (x, _) in enumerate(coming, 1))
    assert f"stop tree metres east {rows}" in text and "Sick(" not in text and numbers(html) == [1, 2]
    assert all(word in text for word in ("route already walked", "skipped", "start"))


def test_a_survey_with_no_start_has_none_on_its_map():
    survey = pdecm.load(ROW.format("travel 0.01")).survey()
    survey.observe("Sick(2)", True)
    assert ">start<" not in site_map(chart_of(survey))


def test_each_crew_has_its_own_way_out_and_back():
    survey = pdecm.load(ROW.format("travel 0.01 from (0, 0) and back; crews 2")).survey()
    for tree, crew in (1, 1), (8, 2), (2, 1), (9, 2):
        survey.observe(f"Sick({tree})", True, crew=crew)
    way = chart_of(survey).itinerary
    np.testing.assert_array_equal(way.walked[:, 0], [0, 10, 20, 0, np.nan, 0, 80, 90, 0])
    assert len(way.trips) == 2 and all(trip.route[[0, -1]].tolist() == [[0, 0]] * 2 for trip in way.trips)


@pytest.mark.parametrize("spread", [0, 3, 30, 260])
def test_no_number_covers_another(spread):
    room, badge = np.array([265.0, 265.0]), np.array([20, 20])
    for count in 2, 40, capacity(room, badge):
        stops = 132 + (np.random.default_rng(count).random((count, 2)) - 0.5) * spread
        spots = callouts(stops, NOWHERE, room, badge)
        assert all(np.abs(a - b).max() >= 20 - 1e-9 for a, b in combinations(spots, 2))


def test_a_large_field_is_a_small_page_on_which_every_stop_is_numbered_once():
    rng = np.random.default_rng(0)
    points = rng.random((20_000, 2)) * 100
    knot = points[np.argsort(np.hypot(*(points - 50).T))[:40]]
    html = site_map(field(points, np.vstack([knot, [[1, 1]]]), points[:20], confidence=rng.uniform(0.5, 1, 20_000)))
    assert len(html) < 600_000 and "close up" in html
    assert sorted(numbers(html)) == sorted([*range(1, 42), *range(1, 21)])


def test_stops_past_the_room_of_a_map_are_owned_up_to():
    points = np.argwhere(np.ones((20, 20))).astype(float)
    html = site_map(field(points, points))
    assert "only one stop in 6" in html and numbers(html) == list(range(1, 401, 6))


def test_a_toss_up_has_the_strongest_colour():
    html = site_map(field(np.array([[0.0, 0], [1, 0]]), confidence=np.array([0.5, 1])))
    assert re.findall(r'fill="(#\w+)" stroke="#fff"', html)[-2:] == [DOUBT[-1], DOUBT[0]]
    assert "too close to call" in html


@pytest.mark.parametrize("abreast", [None, 1, 2, 99])
def test_no_box_or_caption_covers_another(abreast):
    rng = np.random.default_rng(1)
    for has_captions in False, True:
        pairs = {tuple(sorted(pair) if has_captions else pair) for pair in rng.integers(0, 12, (16, 2)).tolist()}
        links = [Link(a, b, (40, 17) if has_captions and a < b else None, True) for a, b in pairs]
        sizes = rng.integers(20, 120, (12, 2)).tolist()
        layout = placed(sizes, links, abreast)
        boxes = [
            *zip(layout.centres, sizes, strict=True),
            *((c.caption, (40, 17)) for c in layout.courses if c.caption),
        ]
        for (here, size), (there, other) in combinations(boxes, 2):
            assert np.any(np.abs(np.subtract(here, there)) >= np.add(size, other) / 2)
        assert all(course.curves and course.tip for course in layout.courses)
        if abreast:
            assert np.unique([y for _, y in layout.centres], return_counts=True)[1].max() <= abreast


def test_the_resource_graph_has_the_authors_words_and_no_box_that_floats():
    [block] = (each for each in pdecm.load(SHOP).run()["meu"].blocks() if isinstance(each, Diagram))
    html = diagram(block.graph())
    texts = re.findall(r"<text[^>]*>([^<]*)", html)
    assert texts == ["6", "2 each", "phone call: yes", "3 chosen", "staff hours", "6 of 6 used"]
    assert "Linked to none of these: spare room." in html and "a resource" in html


def test_diagrams_come_last_and_folded_and_their_words_stay_text():
    html = pdecm.load(SHOP).run().html()
    last = html.rpartition("<section>")[2]
    assert last.count("<details>") == 2 and last.count('class="diagram"') == html.count('class="diagram"') >= 2
    assert "gift &lt;b&gt;" in last and "per customer (10)" in last
    assert "<details>" not in page("", [Heading("A"), Diagram("Empty", nx.DiGraph), Line("text")])


def test_a_network_too_large_to_draw_is_listed_whole():
    graph = nx.DiGraph()
    graph.add_nodes_from((node, {"kind": "prv", "label": f"v{node}"}) for node in range(1000))
    nx.add_path(graph, range(1000), kind="cause")
    html = diagram(graph)
    assert "<svg" not in html and html.count("<li>") == 999 and "<b>v999</b> depends on v998." in html
