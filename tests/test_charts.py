"""A chart draws each figure where its axis says, and leaves out nothing without saying so."""

import re

import numpy as np
import pytest
from support import EXAMPLES

import pdecm
from pdecm.output.blocks import Bars, Curves, HeatMap, HistogramChart, Tornado
from pdecm.output.report.axes import axis
from pdecm.output.report.charts import drawn
from pdecm.output.report.frame import UNITS
from pdecm.output.report.histograms import TAIL, binned
from pdecm.output.report.palette import BLUE, HEAT, LIGHT_BLUE, ORANGE, RED


def as_read(html, side, places):
    """The values at these places of the SVG, by the axis's own labels."""
    ticks = re.findall(rf'class="tick {side} \w+" style="\w+:([\d.]+)%">([^<]+)<', html)
    shares, values = np.array([(float(share) / 100, float(text.replace(",", ""))) for share, text in ticks]).T
    wanted = np.asarray(places) / UNITS if side == "x" else 1 - np.asarray(places) / UNITS
    return values[0] + (wanted - shares[0]) * (values[-1] - values[0]) / (shares[-1] - shares[0])


def paths(html, paint):
    plots = "".join(re.findall(r'class="area".*?</svg>', html))
    return re.findall(rf'<path d="([^"]+)" {paint}', plots)


def boxes(html, colour):
    """The middle of each."""
    found = re.findall(r"M(\d+) (\d+)H(\d+)V(\d+)", "".join(paths(html, f'fill="{colour}"')))
    return np.array(found, float).reshape(-1, 2, 2).mean(axis=1)


def bars_as_read(html):
    return as_read(html, "x", boxes(html, LIGHT_BLUE)[:, 0])


def spans(html):
    """Each bar of a row's track: its colour, and its ends in per cent."""
    found = re.findall(r"left:([\d.]+)%;width:([\d.]+)%;background:(#\w+)", html)
    return [(colour, round(float(left)), round(float(left) + float(width))) for left, width, colour in found]


@pytest.mark.parametrize(
    "values",
    [
        [-10, 40, 190],
        [0, 3, 7, 100],
        [-1e6, 10, 2e5],
        [1e-14, 3e-14, 4e-14],
        [100.00001, 100.00002, 100.00005],
        [1e15, 1e15 + 50, 1e15 + 400],
        [x**2 for x in range(1, 30)],
    ],
)
def test_a_bar_stands_on_its_outcome(values):
    values = np.array(values, float)
    chances = np.append(1e-7, np.full(len(values) - 1, 1 / (len(values) - 1)))
    read = bars_as_read(drawn(HistogramChart("", "x", values, chances, {"mean": values[1]})))
    distances = np.abs(read[:, None] - values)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) <= np.ptp(values) / 200


def test_the_oil_examples_risk_is_drawn_at_its_outcomes():
    page = pdecm.load(EXAMPLES / "oil_wildcatter.pdecm").run().html()
    read = bars_as_read(page.partition('<div class="plot">')[2].partition("</figure>")[0])
    assert {-10, 40, 190} <= set(np.round(read))


@pytest.mark.parametrize("seed", range(40))
def test_bars_hold_the_probability_of_the_values_that_they_cover(seed):
    random = np.random.default_rng(seed)
    values = random.standard_cauchy(random.choice([1, 2, 9, 41, 60, 50_000])) * 10.0 ** random.integers(-3, 9)
    values = np.unique(values.round() if seed % 2 else values)
    chances = random.dirichlet(np.ones(len(values))) / 2
    chances[random.integers(len(values))] += 0.5  # beside which each of many others is very rare
    bins = binned(values, chances)
    assert bins.omitted <= 2 * TAIL and bins.heights.sum() + bins.omitted == pytest.approx(1)
    for centre, height in zip(bins.centres, bins.heights, strict=True):
        assert height <= chances[np.abs(values - centre) <= bins.width * 0.500001].sum() + 1e-12


@pytest.mark.parametrize("seed", range(40))
def test_a_curve_passes_through_its_points_at_any_scale(seed):
    random = np.random.default_rng(seed)
    sizes = 10.0 ** random.integers(-200, 200, (2, 1)) if seed % 2 else 10.0 ** random.integers(-9, 12, (2, 1))
    points = sizes * (random.choice([0, 1, -1e7], (2, 1)) + np.sort(random.normal(size=(2, 5))))
    html = drawn(Curves("", "x", "y", {"a": tuple(points)}))
    dots = np.array(re.findall(r"M(\d+) (\d+)h", "".join(paths(html, f'stroke="{BLUE}"'))), float).T
    for side, places, values in zip("xy", dots, points, strict=True):
        assert np.abs(as_read(html, side, places) - values).max() <= np.ptp(values) / 500


@pytest.mark.parametrize("values", [[0], [3], [-1e-12], [1e300], [0.3, 0.1 + 0.2], [np.nan], [np.inf, 2], []])
@pytest.mark.parametrize("whole", [False, True])
def test_an_axis_with_one_value_or_none_still_has_room(values, whole):
    found = axis("", values, whole=whole and all(value % 1 == 0 for value in values))
    assert found.ticks and all(0 < found.share(value) < 1 for value in values if np.isfinite(value))


def test_every_curve_is_drawn_and_named_and_no_two_in_a_plot_look_alike():
    html = drawn(Curves("", "x", "y", {f"series {n}": ([0, 1], [n, 2 * n]) for n in range(31)}))
    assert re.findall(r"series (\d+)", html) == list(map(str, range(31)))
    colours = [re.findall(r'L\d+ \d+" stroke="(#\w+)', plot) for plot in html.split('class="plot"')]
    assert sum(len(set(each)) for each in colours) == 31


def test_a_curve_that_cannot_be_seen_says_why():
    html = drawn(Curves("", "x", "y", {"a": ([1, 2], [3, 4]), "b": ([1, 2], [3, 4]), "c": ([1], [np.nan])}))
    assert "b (lies on a)" in html and "c (no values)" in html


def test_a_curve_has_a_gap_where_it_has_no_value_and_a_lone_point_has_a_dot():
    ys = np.arange(100.0)
    ys[[50, 52]] = np.nan
    line, dots = paths(drawn(Curves("", "x", "y", {"a": (np.arange(100), ys)})), f'stroke="{BLUE}"')
    assert (line.count("M"), dots.count("M")) == (3, 1)


def test_bars_are_in_proportion():
    assert spans(drawn(Bars("", ["a", "b", "c"], [3e12, -1e12, 0]))) == [(BLUE, 25, 100), (RED, 0, 25)]
    used = spans(drawn(Bars("", ["a", "b"], [1, 300], [4, 600])))
    assert [bar for bar in used if bar[0] == BLUE] == [(BLUE, 0, 25), (BLUE, 0, 50)]


def test_bars_that_are_left_out_are_counted():
    assert "and 5 more" in drawn(Bars("", list(map(str, range(45))), range(45)))


def test_a_tornados_bars_run_from_its_centre():
    html = drawn(Tornado("", ["a", "b"], [0, None], [10, 2], 4))
    assert spans(html) == [(ORANGE, 0, 40), (BLUE, 40, 100), (BLUE, 20, 40)] and "infeasible" in html


def test_a_heat_map_has_each_value_at_its_pair():
    html = drawn(HeatMap("", "x", "y", [10, 20, 30], [1, 2], [[5, 6, 9], [0, np.nan, 7]]))
    for colour, pair in (HEAT[0], (10, 2)), (HEAT[-1], (30, 1)):
        [(x, y)] = boxes(html, colour)
        assert (as_read(html, "x", x), as_read(html, "y", y)) == pytest.approx(pair, abs=0.01)
    assert "no value" in html


def test_a_heat_map_spells_out_names_that_its_axis_has_no_room_for():
    names = [f"the customers of region {n}.csv" for n in range(12)]
    html = drawn(HeatMap("", "file", "y", names, [1], [range(12)]))
    assert all(f"file {place}: {name}" in html for place, name in enumerate(names, 1))
