"""Comments as labels, and the words and digits of what a person reads."""

import html
import re

import pytest
from support import EXAMPLES

import pdecm
from pdecm.compiler.check import check
from pdecm.grammar.formatter import format_text
from pdecm.grammar.labels import labelled
from pdecm.grammar.parser import parse
from pdecm.output.blocks import in_words
from pdecm.output.digits import apart, as_typed, to_error
from pdecm.output.labels import Wording

OPENING = "# What is best?\nparam first = 0\n\n"
LONG = " ".join(["word"] * 30)
TABLE = "utility u(A) {{{}\n  true: 1{}\n  false: 0\n}}{}"
CLINIC = """# Whom should we treat?
param doses = 2  # doses in stock

logvar P in 1..8  # patient
logvar M in 1..3  # month
data Old(P): bool = P >= 6  # over <b>65</b>
prv Ill(P, M): bool  # falls ill
action Treat(P): bool  # treatment
prob Ill(P, M) = (if Old(P) then 0.5 else 0.2) * (if Treat(P) then 0.5 else 1)
utility harm = -10 * Ill(P, M)  # harm done
utility cost = -Treat(P)  # cost of doses
resource Doses = doses  # vaccine doses
restrict Treat(P) = true uses 1 of Doses
# at most one of the old
require count(Treat(P) for P where Old(P)) <= 1
solve meu
query Ill(P, 1)
scenario more { doses = 3 }
"""
UNLABELLED = re.sub(r" *#.*", "", CLINIC)


def labels(text):
    file, errors = parse(text)
    assert not errors
    return [label for _, label in labelled(file)]


def wording(text, on_page=True):
    return Wording(check(parse(text)[0], EXAMPLES), on_page)


def read(page):
    """What a page says."""
    return html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", page))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prv A: bool  # rain", ["rain"]),
        ("# It rains.\nprv A: bool\nprob A = 0.5  # a guess", ["It rains"]),
        ("# from the forecast\nprv A: bool  # rain", ["rain"]),
        ("# rain\n\nprv A: bool", []),
        ("# rain\nprv A: bool\nprv B: bool", ["rain"]),
        ("prv A: bool  # rain\nprv B: bool", ["rain"]),
        ("prv A: bool prv B: bool  # wind", ["wind"]),
        ("# What the weather does.\nprv A: bool\nprv B: bool", []),
        ("# It rains.\nprv A: bool\n# It blows.\nprv B: bool", ["It rains", "It blows"]),
        ("# Nobody waits.\nrequire A\nrequire B", ["Nobody waits"]),
        ("# Variables\nprv A: bool", []),
        ("# --- Weather ---\nprv A: bool", []),
        ("# --- Weather ---\n# rain\nprv A: bool", ["rain"]),
        ("# Weather\n# Rain today\nprv A: bool", ["Rain today"]),
        ("# Rain on the day\n# of the fair\nprv A: bool", ["Rain on the day of the fair"]),
        (f"# {LONG}\n# {LONG}\nprv A: bool", []),
        (f"prv A: bool  # {LONG}", [" ".join(["word"] * 20) + "…"]),
        (f"prv A: bool  # Rain today. {LONG}", ["Rain today"]),
        ("# param a = 2\nparam a = 3", []),
        ("# logvar X in 1..5\nlogvar X in 1..9", []),
        ("# prv A: bool\nprv A: 0..2", []),
        ("param a = 3  # 2.5", []),
        ("param a = 3  # TODO: ask", []),
        ("param a = 3  # data from the survey", ["data from the survey"]),
        ('param a = "book.xlsx#Sheet"', []),
        ('prv A: {"no #1", b}  # rank #1', ["rank #1"]),
        ("param a = 3  # \x1b[31mred", ["[31mred"]),
        (TABLE.format("  # gain", "  # if it works", ""), ["gain"]),
        (TABLE.format("", "  # if it works", "  # gain"), ["gain"]),
        (TABLE.format("", "  # if it works", ""), []),
        ("# cost\nlet A = 1 +  # parts\n  2  # labour", ["cost"]),
        ("# about it\nutility u(A) { true: 1; false: 0 }  # gain", ["gain"]),
        (f"# about it\nlet A = {' + '.join(['1000000'] * 20)}  # total", ["total"]),
    ],
)
def test_which_comment_is_a_label_before_and_after_formatting(text, expected):
    assert labels(OPENING + text) == labels(format_text(OPENING + text)) == expected


@pytest.mark.parametrize(
    ("opening", "expected"),
    [
        ("# What is best?", []),
        ("# Fleet model", []),
        ("# What is best?\n# The numbers are made up.", []),
        ("# What is best?\n#\n# Try: --sweep a=1..3", []),
        ("# What is best?\n# Number of trucks", ["Number of trucks"]),
        ("# What is best?\n\n# The number of trucks.", ["The number of trucks"]),
    ],
)
def test_the_opening_comment_is_no_label(opening, expected):
    assert labels(f"{opening}\nparam a = 1") == expected


def test_formatting_pushes_no_label_past_the_margin():
    text = f"let A = {' + '.join(['1000000'] * 10)}  # sum\nlet B = 1  # {'long ' * 10}label\n"
    assert format_text(text) == text


def test_names_that_share_a_comment_or_a_label_are_told_apart():
    text = "logvar X, Y in 1..2  # person\nlogvar B, S in 1..2  # buyer, seller\n"
    text += "param a = 1  # cost\nparam b = 1  # cost\nutility a = b  # cost\n"
    assert wording(text).labels.names == {
        "X": "person", "Y": "other person", "B": "buyer", "S": "seller",
        "a": "cost (a)", "b": "cost (b)", "utility a": "cost",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Ill(P, M - 1)", "falls ill (previous month)"),
        ("Ill(3, M)", "falls ill (patient 3)"),
        ("count(Treat(P) for P) <= doses", "the number with treatment is at most doses in stock"),
        ("(doses + 1) / (2 - (doses - 1))", "(doses in stock + 1) / (2 - (doses in stock - 1))"),
        ("Treat(P) => not (Ill(P, M) or Treat(1))", "if treatment, then not (falls ill or treatment (patient 1))"),
    ],
)
def test_an_expression_is_read_out(text, said):
    assert wording(CLINIC).expression(text) == said


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("the param doses is never used", "the assumption doses in stock is never used"),
        ("too few doses reach Ill for P = 3 on line 7", "too few doses reach falls ill for patient 3"),
        ("it is slow, and a longer --time-limit allows it more", "it is slow"),
        ("--method asks for draws", "an estimate was asked for"),
        ("the `require` on line 15 cannot hold", "“at most one of the old” cannot hold"),
        ("the `restrict` of Treat on line 13 cannot hold", "the limit of treatment cannot hold"),
        ("Treat.csv has no rows", "Treat.csv has no rows"),
    ],
)
def test_a_message_is_worded_for_a_page(message, said):
    assert wording(CLINIC).message(message) == said
    assert wording(CLINIC, on_page=False).message(message) == message


def test_a_page_is_in_the_authors_words_and_explains_each_term_once():
    page = pdecm.load(CLINIC).run(jobs=1).html()
    said = read(page)
    for words in "doses in stock", "harm done", "at most one of the old", "Chances: falls ill (month 1)":
        assert words in said
    assert "over <b>65</b>: yes" in said and "<b>65" not in page
    assert "holds the plan back: vaccine doses." in said
    assert said.count("“One more adds” is") == said.count("The expected utility is what") == 1
    assert not re.search(r"line \d|--\w|\brequire\b|\bEU\b|= true|\d\.\.\d|Treat\b|Doses\b", said)


def test_a_page_with_no_labels_names_a_require_by_what_it_says():
    said = read(pdecm.load(UNLABELLED).run(jobs=1).html())
    assert "the number with Treat (when Old) is at most 1" in said
    assert not re.search(r"line \d|--\w|\brequire\b|= true", said)


def test_the_terminal_keeps_the_line_and_json_keeps_the_names():
    run = pdecm.load(CLINIC).run(jobs=1)
    assert "at most one of the old (line 15)" in run.text()
    assert "Query Ill(P, 1): falls ill (month 1)" in run.text()
    assert run.json()["results"] == pdecm.load(UNLABELLED).run(jobs=1).json()["results"]


@pytest.mark.parametrize(
    ("amounts", "sentence"),
    [
        ({"a": 2, "b": 9}, "The resource that binds: A.\n"),
        ({"a": 2, "b": 2}, "Used up, though one more would add nothing: B.\n"),
        ({"a": 9, "b": 9}, "No resource binds"),
    ],
)
def test_a_plan_says_which_resource_binds(amounts, sentence):
    text = """param a = 0 param b = 0 logvar X in 1..5 logvar Y in 1..2
        action Do(X): bool action Go(Y): bool utility u = Do(X) utility v = Go(Y)
        resource A = a resource B = b
        restrict Do(X) = true uses 1 of A
        restrict Go(Y) = true uses 1 of B
        solve meu"""
    assert sentence in pdecm.load(text, amounts).run(jobs=1).text()


def test_priors_are_put_in_words():
    text = """logvar S in 1..2
        param rate ~ beta(2, 8)  # failure rate
        param Share(S) ~ dirichlet(1 for S)
        param level ~ uniform(0,
          0.12345)"""
    said = read(pdecm.load(text).run(jobs=1).html())
    assert re.search(r"failure rate\s+about 0.2, give or take 0.12\s", said)
    assert "shares that add up to 1" in said and "anywhere from 0 to 0.12345" in said


def test_a_networks_nodes_keep_their_labels(model_file):
    text = 'net {}\nnode R { label = "Rain today"; states = ("a" "b"); }\npotential (R) { data = (0.2 0.8); }\n'
    run = pdecm.load(model_file(text, "rain.net")).run(jobs=1)
    assert "Query R: Rain today" in run.text() and "Chances: Rain today" in run.html()


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (123456.789, 1234, "about 123,500 ± 1,200"),
        (24.6213, 0.071, "about 24.62 ± 0.07"),
        (0.003, 0.2, "about 0.003 ± 0.2"),
        (0.9996, 0.01, "about 0.9996 ± 0.010"),
    ],
)
def test_an_estimate_is_rounded_to_its_error_but_not_to_0_or_1(value, error, text):
    assert in_words(value, error) == text


def test_figures_have_the_digits_that_mean_something():
    def texts(figures):
        return list(map(str, figures))

    assert texts(apart([1234.51, 1234.52])) == ["1,234.51", "1,234.52"]
    assert texts(apart([0.1 + 0.2, 0.3, 1 / 3])) == ["0.3", "0.3", "0.3333"]
    assert texts(as_typed([1234.56, 1 / 3])) == ["1,234.56", "0.3333"]
    assert texts(to_error([0.45856, 2787.123], 0.03)) == ["0.46", "2,787"]
