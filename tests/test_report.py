"""What the HTML report holds. How browsers show it is tested in tests/pages."""

import re
from concurrent.futures import ThreadPoolExecutor
from html.parser import HTMLParser

import numpy as np
import pytest
from support import EXAMPLES

import pdecm
from pdecm.output.blocks import PAGE_ROWS, Bars, Curves, Folded, Heading, HeatMap, HistogramChart, Line, Table, Tornado
from pdecm.output.report.page import fragment, page

MARKUP = "<b id=x>$a^$</b>&amp;"
MARKED_UP = f"""# Is <i>this</i> text?
param note = "</title><script>document.title = 'ran'</script>"
logvar X in {{"{MARKUP}", other}}
action Do(X): {{none, "{MARKUP}"}}
prv Works(X): {{"{MARKUP}", no}}
prob Works(X) = if Do(X) == none then [0.1, 0.9] else [0.9, 0.1]
utility gain = (Works(X) != no) * (1 + (X == other))
resource Hands = 1
restrict Do(X) != none uses 1 of Hands
solve meu
query Works(other)
"""


class Page(HTMLParser):
    """`texts` has the words that stand directly in each kind of element."""

    def __init__(self, html):
        super().__init__()
        self.texts, self.addresses, self._open = {}, [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._open = self.texts.setdefault(tag, [])
        self.addresses += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, text):
        if text.strip():
            self._open.append(text.strip())


def test_a_plan_is_reported_with_its_charts_and_needs_nothing_else():
    found = Page(pdecm.load(EXAMPLES / "hard_tasks.pdecm").run().html())
    assert found.texts["h1"][0].startswith("How should one team be split")
    assert any("515.4" in text for text in found.texts["p"])
    assert {"Resources used", "Expected utility by source"} <= set(found.texts["figcaption"])
    assert "15 of 15" in found.texts["span"]
    assert all(address.startswith(("#", "data:")) for address in found.addresses)


def test_names_stay_text(model_file):
    found = Page(pdecm.load(model_file(MARKED_UP)).run().html())
    assert not {"b", "script"} & set(found.texts) and not found.texts["i"]
    assert found.texts["title"] == ["Is <i>this</i> text?"]
    assert MARKUP in found.texts["td"] and MARKUP in found.texts["span"]


WORDS = '"}</style><b>'


@pytest.mark.parametrize(
    "block",
    [
        Heading(WORDS),
        Line(WORDS),
        Folded(WORDS, lambda: [Heading(WORDS)]),
        Table(WORDS, {WORDS: [WORDS] * 50}),
        Bars(WORDS, [WORDS], [1]),
        Tornado(WORDS, [WORDS], [1], [3], 2),
        Curves(WORDS, WORDS, WORDS, {WORDS: ([1], [1]), "twin": ([1], [1])}),
        HistogramChart(WORDS, WORDS, np.ones(1), np.ones(1), {WORDS: 1}),
        HeatMap(WORDS, WORDS, WORDS, [WORDS], [WORDS * 9], [[1]]),
    ],
    ids=lambda block: type(block).__name__,
)
def test_every_block_keeps_words_as_text(block):
    for html in page(WORDS, [block]), fragment([block]):
        assert "<b>" not in html and '""}' not in html and "&lt;/style&gt;&lt;b&gt;" in html


@pytest.mark.parametrize("rows", [0, 1, 40, 41, 500, 501, 1234])
def test_a_table_has_each_row_once_and_in_order(rows):
    ids = [f"c{n}" for n in range(rows)]
    html = fragment([Table("", {"id": ids})])
    assert Page(html).texts.get("td", []) == ids
    assert html.partition("<details")[0].count("<td ") == (rows if rows <= 40 else 10)


def test_a_table_says_where_a_page_ends_it():
    html = fragment([Table("", {"id": [0]}, 1, lambda: Table("", {"id": np.arange(PAGE_ROWS + 7)}, 3))])
    assert html.count("<td ") == PAGE_ROWS and "and 10 more: a page lists the first 50,000 of 50,010" in html


def test_the_bands_of_a_wide_table_repeat_only_its_first_column():
    names = [f"figure_{n}" for n in range(30)]
    html = fragment([Table("", {"case": ["base"]} | {name: [1] for name in names})])
    bands = [Page(table).texts["th"] for table in html.split("<table>")[1:]]
    assert len(bands) > 1 and {band[0] for band in bands} == {"case"}
    assert [name for band in bands for name in band[1:]] == names


def test_a_table_is_left_out_only_where_its_bars_say_it_all():
    bars = Bars("", ["a", "b"], [1.5, 2])
    assert "<table" not in fragment([Table("", {"source": ["a", "b"], "worth": [1.5, 2]}), bars])
    assert "<table" in fragment([Table("", {"source": ["a", "b"], "worth": [1.5, 3]}), bars])


def test_a_notebook_gets_a_fragment_whose_style_reaches_nothing_else():
    html = pdecm.load(EXAMPLES / "oil_wildcatter.pdecm").run()._repr_html_()
    found = Page(html)
    assert html.startswith('<div class="pdecm') and not {"html", "body", "script"} & set(found.texts)
    rules = [rule.strip() for rule in re.findall(r"([^{};]+)\{", "".join(found.texts["style"]))]
    selectors = [each for rule in rules if rule[0] != "@" for each in re.sub(r"\(.*?\)", "", rule).split(",")]
    assert selectors and all(each.strip().startswith(".pdecm") for each in selectors)


def test_the_same_results_give_the_same_page_in_any_thread():
    model = pdecm.load(EXAMPLES / "delegation.pdecm")
    expected = model.run().html()
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda run: run.html(), [model.run()] * 3)) == [expected] * 3
