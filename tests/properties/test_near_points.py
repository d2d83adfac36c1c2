"""A `where` that bounds a distance keeps the pairs of the cross product, without forming it."""

import numpy as np
import pytest
from generate import places
from support import quick_or_long

import pdecm
from pdecm.common import limits
from pdecm.compiler.lifting import grounding, joins, range_search
from pdecm.grammar.diagnostics import LimitError, ModelError
from properties.agreement import assert_agrees
from properties.answers import solve
from properties.search import try_out

POINTS = 1500
FIELD = """
param reach = 12
logvar P, Q from "points.csv"[id]
logvar Trap in 1..900
data X(P): number from "points.csv"[x]
data Y(P): number from "points.csv"[y]
data Size(P): number from "points.csv"[size]
data Gappy(P): number from "points.csv"[gappy]
data Known(P): bool = Size(P) != 5
let Apart(P, Q) = distance(X(P), Y(P), X(Q), Y(Q))
data Stored(P, Q): number = Apart(P, Q)
let Lon(P) = (X(P) / 1000 + 359.8) % 360 - 180
let Lat(P) = 90 - Y(P) / 1000
"""


def force_the_tree(monkeypatch):
    monkeypatch.setattr(joins, "SMALL_PRODUCT", 0)
    monkeypatch.setattr(joins, "_FEW_EACH", 0)
    monkeypatch.setattr(range_search, "FEW_PAIRS", -1)
    monkeypatch.setattr(range_search, "_WIDE", 1)
    monkeypatch.setattr(grounding, "_MANY", 0)
    searches = []
    in_boxes = range_search._in_boxes
    monkeypatch.setattr(range_search, "_in_boxes", lambda windows: searches.append(1) or in_boxes(windows))
    return searches


def total(text):
    try:
        return solve(text).results[0].json()["answers"][0]["mean"]
    except ModelError as error:
        return error.diagnostics[0].message.partition("(")[0]


def test_the_tree_agrees_with_the_naive_interpreter(monkeypatch):
    searches = force_the_tree(monkeypatch)
    try_out(places.near_points, "near points", quick_or_long(25, 60), lambda text, random: assert_agrees(text))
    assert len(searches) > 30


def test_the_tree_finds_the_pairs_of_the_cross_product():
    def model(random):
        points = places.points(random, 25, lacking=random.randrange(150))
        return f"{points}\nquery sum(P * 1000 + Q * Q for P, Q where {places.nearness(random)})"

    def check(text, random):
        expected = total(text)
        with pytest.MonkeyPatch.context() as patch:
            force_the_tree(patch)
            assert total(text) == expected

    try_out(model, "near pairs", quick_or_long(40, 80), check)


@pytest.fixture
def field(tmp_path, monkeypatch):
    """Its cross product is past the limit. One point has a far reach, and a hundred share a place."""
    monkeypatch.setattr(limits, "GROUNDINGS", 100_000)
    monkeypatch.setattr(range_search, "FEW_PAIRS", 5_000)
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    x, y = random.integers(400, size=(2, POINTS))
    x[-100:] = y[-100:] = 7
    size = random.integers(3, 12, POINTS)
    size[9] = 300
    lines = [f"{i + 1},{x[i]},{y[i]},{size[i]},{'' if size[i] == 5 else x[i]}" for i in range(POINTS)]
    (tmp_path / "points.csv").write_text("\n".join(["id,x,y,size,gappy", *lines]))
    return x, y, size


def degrees_apart(lon, lat):
    lon, lat = np.radians(lon), np.radians(lat)
    at = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)
    return np.degrees(2 * np.arcsin(np.linalg.norm(at[:, None] - at, axis=2) / 2))


PHRASINGS = {
    "Apart(P, Q) <= 13": lambda d, **_: d <= 13,
    "reach > Stored(P, Q) and P < Q": lambda d, **_: np.triu(d < 12, 1),
    "(X(P) - X(Q)) * (X(P) - X(Q)) + (Y(Q) - Y(P))^2 < reach^2": lambda d, **_: d < 12,
    "abs(X(P) - X(Q)) <= 30 and abs(Y(P) - Y(Q)) <= 2": lambda dx, dy, **_: (abs(dx) <= 30) & (abs(dy) <= 2),
    "distance(X(P) / 3, Y(P), X(Q) / 3, Y(Q)) / 1000 < 0.0055": lambda dx, dy, **_: np.hypot(dx / 3, dy) < 5.5,
    "Apart(P, Q) < Size(P)": lambda d, size, **_: d < size[:, None],
    "Apart(P, Q) / Size(Q) < 1": lambda d, size, **_: d < size,
    "Apart(P, Q) > 5 and Apart(P, Q) < 10 or P == Q": lambda d, **_: (d > 5) & (d < 10) | np.eye(POINTS, dtype=bool),
    "Size(P) == Size(Q) and Apart(P, Q) < 30": lambda d, size, **_: (d < 30) & (size[:, None] == size),
    "Size(Q) > 99 and Apart(P, Q) < 100": lambda d, size, **_: (d < 100) & (size > 99),
    "Known(P) and Known(Q) and distance(Gappy(P), Y(P), Gappy(Q), Y(Q)) < 9": lambda d, size, **_: (
        (d < 9) & (size != 5) & (size != 5)[:, None]
    ),
    "metres(Lon(P), Y(P) / 1000, Lon(Q), Y(Q) / 1000) < 1000": lambda x, y, **_: (
        degrees_apart(x / 1000, y / 1000) * 111195.08 < 1000
    ),
    "metres(X(P), Lat(P), X(Q), Lat(Q)) < 1200": lambda x, y, **_: degrees_apart(x, 90 - y / 1000) * 111195.08 < 1200,
}


@pytest.mark.parametrize("where", PHRASINGS)
def test_each_phrasing_is_solved_without_the_cross_product(field, where):
    x, y, size = field
    dx, dy = x[:, None] - x, y[:, None] - y
    p, q = np.nonzero(PHRASINGS[where](x=x, y=y, dx=dx, dy=dy, d=np.hypot(dx, dy), size=size))
    assert total(f"{FIELD}query sum(P + 7 * Q for P, Q where {where})") == (p + 1 + 7 * (q + 1)).sum()


def test_points_are_tied_to_those_of_another_domain(field):
    x, y, _ = field
    trap = np.arange(1, 901)
    near = np.hypot(x[:, None] - trap % 30 * 13, y[:, None] - trap // 30 * 13) <= 10
    where = "distance(X(P), Y(P), Trap % 30 * 13, floor(Trap / 30) * 13) <= 10"
    assert total(f"{FIELD}query sum(count(true for Trap where {where})^2 for P)") == (near.sum(1) ** 2).sum()


@pytest.mark.parametrize(
    "around",
    [
        "count(Apart(P, Q) < 9 for Q)",
        "sum(1 for Q where Stored(P, Q) < 9)",
        "sum(if Apart(P, Q) < 9 then 1 else 0 for Q)",
        "count(Size(Q) > 0 and Apart(P, Q) < 9 for Q)",
    ],
)
def test_neighbours_are_counted_however_it_is_put(field, around):
    x, y, _ = field
    near = np.hypot(x[:, None] - x, y[:, None] - y) < 9
    p, q = np.nonzero(np.triu(near, 1))
    query = "query sum(Around(P) + 3 * Around(Q) for P, Q where P < Q and Apart(P, Q) < 9)"
    assert total(f"{FIELD}let Around(P) = {around}\n{query}") == (near.sum(1)[p] + 3 * near.sum(1)[q]).sum()


def test_logvars_are_the_coordinates_of_a_grid(field):
    model = "logvar R, R2 in 1..40\nlogvar C, C2 in 1..50\n"
    pairs = total(f"{model}query count(true for R, C, R2, C2 where distance(R, C, R2, C2) < 1.5)")
    assert pairs == (3 * 40 - 2) * (3 * 50 - 2)


def test_a_missing_coordinate_is_named(field):
    with pytest.raises(ModelError, match=r"Gappy\(\d+\) has no value"):
        solve(f"{FIELD}query count(P < Q for P, Q where P < Q and distance(Gappy(P), Y(P), Gappy(Q), Y(Q)) < 9)")


@pytest.mark.parametrize("reach", [50, 70, 1000])
def test_too_many_near_pairs_are_refused_before_they_are_listed(field, monkeypatch, reach):
    monkeypatch.setattr(joins, "_without_repeats", None)
    with pytest.raises(LimitError, match="groundings or more"):
        pdecm.load(f"{FIELD}query count(P < Q for P, Q where Apart(P, Q) < {reach})").run(jobs=1)
