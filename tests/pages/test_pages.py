"""Pages as their readers meet them: in Chromium and Firefox, on a desktop, on a phone and on A4."""

import csv
import re
import shutil

import numpy as np
import pytest
from browsers import Chromium, Firefox
from example_pages import COMMANDS, make
from jargon import jargon
from legibility import ALL_TEXT, DESKTOP, PHONE, faults_on_paper, faults_on_screen, shorten
from support import need, quick_or_long

from pdecm.output.blocks import PAGE_ROWS, Bars, Curves, Folded, Heading, HeatMap, HistogramChart, Line, Table, Tornado
from pdecm.output.report.page import page

pytestmark = pytest.mark.timeout(1200)

LONG = "what an author might write in a comment, at length, about the thing that this stands for"
# A table that --out writes, and its value for those who are left alone.
ACTIONS = {"calls": ("Call", "false"), "campaign": ("Offer", "none"), "renewals": ("Contact", "none")}


@pytest.fixture(scope="module")
def browsers(tmp_path_factory):
    need(Chromium.program() and Firefox.program(), "Chromium and Firefox")
    need(shutil.which("pdftotext"), "Poppler")
    profiles = tmp_path_factory.mktemp("profiles")
    with Chromium.started(profiles / "chromium") as chromium, Firefox.started(profiles / "firefox") as firefox:
        yield chromium, firefox


def faults(browser, path, rows=None):
    browser.open(path)
    if rows:
        shorten(browser, rows)
    found = {"desktop": faults_on_screen(browser, DESKTOP), "phone": faults_on_screen(browser, PHONE)}
    found["paper"] = faults_on_paper(browser, path.with_suffix(".pdf"))
    return [f"{type(browser).__name__}, {where}, {fault}" for where, each in found.items() for fault in each]


def saved(tmp_path, html):
    (tmp_path / "page.html").write_text(html, encoding="utf-8")
    return tmp_path / "page.html"


def every_example_can_be_read(browsers, tmp_path):
    found = {}
    for name in COMMANDS:
        path = make(name, tmp_path)
        browsers[0].open(path)
        texts = browsers[0].run(ALL_TEXT)
        found[name] = jargon(texts)
        if name in ACTIONS:
            action, idle = ACTIONS[name]
            with (tmp_path / name / f"{action}.csv").open(encoding="utf-8-sig") as table:
                chosen = {next(iter(row.values())) for row in csv.DictReader(table) if row[action] != idle}
            assert chosen
            found[name] += [f"not listed: {each}" for each in chosen - set(texts)]
        found[name] += [fault for browser in browsers for fault in faults(browser, path, quick_or_long(10, None))]
    assert not any(found.values()), "\n".join(f"{name}: {fault}" for name in found for fault in found[name][:10])


def awkward_blocks_can_be_read(browsers, tmp_path):
    random = np.random.default_rng(0)
    steps = np.arange(60.0)
    wide = {f"figure {n} of {LONG[: 4 * n]}": random.normal(size=45) * 10.0 ** (n - 6) for n in range(18)}
    names = [LONG, "W" * 120, "Łódź Ελλάδα", *(f"c{n}" for n in range(42))]
    blocks = [
        Heading(LONG),
        Bars(LONG, names[:3], [9e14, -3e-12, 0], [9.5e14, 1, 0]),
        Tornado(LONG, names[:2], [-9e14, None], [9e14, 3], 1),
        Curves("Many", LONG, LONG, {f"{LONG[: 8 * n]} {n}": (steps * 1e9, steps * n * -1e7) for n in range(11)}),
        Curves("Near", "x", "y", {"a": (1e15 + steps, 1e-9 + steps * 1e-19)}),
        Curves("One point", "x", "y", {"a": ([3], [0])}),
        HistogramChart("Spread", LONG, np.array([-1e9, 5, 1e10]), np.array([0.5, 0.5, 1e-9]), {LONG: 0}),
        HeatMap("Fine", "x", "y", steps * 1e4, steps / 7, random.random((60, 60))),
        HeatMap("Named", "x", "y", names[:3], names[:3], random.random((3, 3)) * 1e9),
        Table("Wide and short", {"name": names[:4]} | {name: column[:4] for name, column in wide.items()}),
        Folded(LONG, lambda: [Table("Wide and long", {"name": names} | wide)]),
        Table("Long", {"name": [f"id{n}" for n in range(505)], "gain": random.random(505)}),
    ]
    for count in range(14):  # some of these headings fall at the foot of a sheet
        blocks += [Heading(f"Part {count}"), Table(f"List {count}", {"n": range(13 + count)})]
    path = saved(tmp_path, page(LONG, blocks))
    found = [fault for browser in browsers for fault in faults(browser, path)]
    assert not found, "\n".join(found[:30])


def each_check_can_fail(browsers, tmp_path):
    spoilt = """<style>h3 { break-after: page !important } @media print { b { display: none } }</style>
    <p>under</p><p style="margin-top: -25px">over</p> <p style="font-size: 9px">small</p>
    <svg viewBox="0 0 900 30" width="300"><text y="20" font-size="14">shrunk</text></svg>
    <p style="width: 30px; overflow: hidden; white-space: nowrap">boxed in</p>
    <p style="margin-left: -45px">outside</p> <b>unprinted</b>
    <h3>Stranded</h3><p>The end.</p>"""
    path = saved(tmp_path, page("Spoilt", [Line("HERE")]).replace('<p class="plain">HERE</p>', spoilt))
    for browser in browsers:
        found = "\n".join(faults(browser, path))
        for where in "desktop", "phone", "paper":
            for fault in "overlap: .*under", "under 10 px: 'small", "under 10 px: 'shrunk", "(clipped|lost): 'outside":
                assert re.search(f"{where}, {fault}", found), found
        for fault in "phone, clipped: 'boxed in'", "paper, lost: 'unprinted'", "paper, ends a sheet: 'Stranded'":
            assert fault in found


def the_last_of_many_rows_is_found_and_the_others_are_not_laid_out(browsers, tmp_path):
    """A link to words is followed by the browser's search, which opens the folds that hold them."""
    count = quick_or_long(3000, PAGE_ROWS)
    path = saved(tmp_path, page("All", [Table("", {"id": [f"c{n}x" for n in range(count)]})]))
    shown = "() => [...document.querySelectorAll('table')].filter(t => t.checkVisibility()).map(t => t.innerText)"
    for browser in browsers:
        browser.open(path, f"#:~:text=c{count - 1}x")
        browser.wait_for("() => document.querySelector('.rows .rows[open]') !== null")
        rows = " ".join(browser.run(shown)).split()
        assert f"c{count - 1}x" in rows and len(rows) < 600


def test_pages_in_browsers(browsers, tmp_path_factory, subtests):
    """These are one test so that they share the browsers, however many processes pytest uses."""
    for check in (
        each_check_can_fail,
        awkward_blocks_can_be_read,
        the_last_of_many_rows_is_found_and_the_others_are_not_laid_out,
        every_example_can_be_read,
    ):
        with subtests.test(check.__name__):
            check(browsers, tmp_path_factory.mktemp("pages"))


@pytest.mark.parametrize(
    "text",
    ["--out DIR writes Offer", "barred by require (line 44)", "try `solve meu`", "Use -D staff=3", "K in 6..10", "EU"],
)
def test_jargon_is_told(text):
    assert jargon([text])


def test_plain_words_are_no_jargon():
    assert not jargon(["Expected utility 5, for each action on a resource.", "A scenario with 3-D data, in line with"])
