import logging
import os
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lark import Lark
from sentences import files

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError, Span
from pdecm.grammar.formatter import content
from pdecm.grammar.lalr import GRAMMAR, OPTIONS, Parser
from pdecm.grammar.parser import parse, parse_expression
from pdecm.grammar.tokens import RESERVED, STATEMENT_WORDS


def parsed(text):
    file, errors = parse(text)
    assert errors == ()
    return file


def test_the_grammar_has_no_conflicts(caplog):
    with caplog.at_level(logging.DEBUG, "lark"):
        Lark(GRAMMAR.read_text(), **OPTIONS, debug=True)
    assert "conflict" not in caplog.text


def test_the_lexer_and_the_grammar_know_the_same_words():
    parser = Parser()
    assert parser.expected("statements", []) == set(STATEMENT_WORDS)
    assert parser.keywords >= RESERVED


def test_every_shared_model_parses(shared):
    failing = [path.name for path in shared.rglob("*.pdecm") if parse(path.read_text(encoding="utf-8"))[1]]
    assert failing == ["syntax.pdecm"]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("a => b => c", "a => (b => c)"),
        ("a => b or c and not d == e", "a => (b or (c and (not (d == e))))"),
        ("a - b - c * d % e", "(a - b) - ((c * d) % e)"),
        ("-2^-3^4", "-(2^(-(3^4)))"),
        ("not a not in 1..n + 1 and b", "(not (a not in 1..(n + 1))) and b"),
        ("if a then b else if c then d else e + 1", "if a then b else (if c then d else (e + 1))"),
    ],
)
def test_precedence(text, meaning):
    assert content(parsed(f"query {text}")) == content(parsed(f"query {meaning}"))
    assert content(parsed(f"query {text}")) != content(parsed(f"query -({meaning})"))


def test_spans_count_code_points_and_hold_the_parentheses_of_operands():
    product = parsed('param a = "😀" param é = (1 + 2) *\n  3').statements[1].value
    assert (product.span, product.left.span) == (Span(1, 25, 2, 4), Span(1, 26, 1, 31))


def test_rows_end_at_line_breaks_but_not_after_an_operator_or_inside_brackets():
    text = "utility u(A, B) {\n\n a,\n {b,\n c}: 1 +\n 2;\n -1, 1..2: (3\n - 4); _, _:\n 5\n}"
    rows = parsed(text).statements[0].value.rows
    assert [[type(pattern) for pattern in row.patterns] for row in rows] == [
        [tree.Name, tree.Enumeration],
        [tree.Unary, tree.Interval],
        [tree.Wildcard, tree.Wildcard],
    ]
    assert [type(row.value) for row in rows] == [tree.Binary, tree.Binary, tree.Number]


def test_clauses_come_in_any_order_and_their_words_stay_free_as_names():
    text = "restrict uses = at per per at least least uses of of of at most most uses 2 of B where at"
    (restrict,) = parsed(text).statements
    names = restrict.action, restrict.value, *restrict.per, restrict.at_least, restrict.at_most, restrict.where
    assert [name.text for name in names] == ["uses", "at", "per", "least", "most", "at"]
    assert [(use.amount.text, use.resource.text) for use in restrict.uses] == [("of", "of"), ("2", "B")]


def test_tasks():
    utility, solve = parsed("query\nutility  # of the plan\nsolve map A(X), B where X > 1").statements
    assert utility.targets == ()
    assert (solve.task.text, len(solve.targets), solve.where.op) == ("map", 2, ">")


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: unicodedata.normalize("NFD", text),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(save):
    text = 'prv Größe: {é, "à", हिंदी} #note\nutility u(Größe) {\n é: 1\n _: 2\n}\n'
    assert content(parsed(save(text))) == content(parsed(text))


@pytest.mark.parametrize(
    ("marked", "words", "repaired"),
    [
        ("prv A(X) ‸bool", "expected `:`", "prv A(X): bool"),
        ("‸parm n = 3", "did you mean `param`", "param n = 3"),
        ("solve meu\n‸qeury A", "does not start a statement", "solve meu\nquery A"),
        ("query A where X ‸= 1", "does not compare", "query A where X == 1"),
        ("query A ‸&& B", "`and`", "query A and B"),
        ("query A ‸AND B", "`and`", "query A and B"),
        ("query ‸!A", "`not`", "query not A"),
        ("query A ‸if X > 1", "`where`", "query A where X > 1"),
        ("param a = 3‸\u22121", "minus sign", "param a = 3-1"),
        ("param a‸\u200b = 1", "zero width space", "param a = 1"),
        ("param a = ‸'x y'", "double quotes", 'param a = "x y"'),
        ("param a = ‸1_000", "not a number", "param a = 1000"),
        ("param a = 1‸;", "does not end with", "param a = 1"),
        ("logvar X in 1‸...5", "`..`", "logvar X in 1..5"),
        ("prv A: {b,\n‸fix\n}", "reserved", 'prv A: {b,\n"fix"\n}'),
        ("prv A‸(): bool", "no parentheses", "prv A: bool"),
        ("param a = ‸\u201cx\u201d", "curly quote", None),
        ('param a = ‸"x', "never closed", None),
        ("param a = 0‸,5", "comma", None),
        ("param a = 20‸%", "percentage", None),
        ("param a = ‸2x", "`*`", None),
        ("param ‸data = 1", "reserved", None),
        ("param a = ‸(1 + 2", "never closed", None),
        ("param a = 1 +‸", "expected a value", None),
        ("prv A: ‸poisson(3)", "not a range", None),
        ("prv A: ‸(a, b)", "not a range", None),
        ("logvar X in ‸1-5", "not a set", None),
        ('logvar X from "a.csv"[first ‸name]', "quotes", None),
        ("query 1 < X ‸< 3", "do not chain", None),
        ("query 1 + ‸if a then 1 else 2", "parentheses", None),
        ("query if a then 1‸", "both branches", None),
        ("utility u(A) { true: 1‸, false: 2 }", "does not end a row", None),
        ("utility u(A) {\n_: 1\n‸+ 2\n}", "end its line with the operator", None),
        ("utility u(A) { _: 1 } ‸where B", "before the table", None),
        ("restrict A = true at most 1 ‸at most 2", "twice", None),
    ],
)
def test_a_slip_is_named_in_its_place(marked, words, repaired):
    text, before = marked.replace("‸", ""), marked.split("‸")[0].split("\n")
    (error,) = parse(text)[1]
    assert (error.span.line, error.span.column) == (len(before), len(before[-1]) + 1)
    assert words in f"{error.message} {error.hint}"
    if repaired:
        lines, span = text.split("\n"), error.fix.span
        line = lines[span.line - 1]
        lines[span.line - 1] = line[: span.column - 1] + error.fix.text + line[span.end_column - 1 :]
        assert "\n".join(lines) == repaired


def test_each_bad_statement_has_one_error_and_the_others_stay():
    file, errors = parse("logvar X, Y in\nparam a = 1\nparm b = 2\nprv C: {x y z\nlet d = (a # why\nsolve meu")
    assert [error.span.line for error in errors] == [1, 3, 4, 5]
    assert [type(statement) for statement in file.statements] == [tree.Param, tree.Solve]
    assert [name.text for name in file.lost] == ["X", "Y", "b", "C", "d"]
    assert [comment.text for comment in file.comments] == ["# why"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(files(), st.data())
def test_a_damaged_file_gets_errors_in_the_authors_terms(text, data):
    parsed(text)
    cut = data.draw(st.integers(0, len(text)))
    damaged = text[:cut] + data.draw(st.text("(){}[],:;=%\"'\n.-1a\u2212", max_size=2)) + text[cut + 3 :]
    for error in parse(damaged)[1]:
        assert error.span.line <= damaged.count("\n") + 1
        assert not any(kind in error.message for kind in ("NAME", "NUMBER", "STRING", "BREAK", "END"))


def test_an_expression_alone():
    assert parse_expression("10^9").op == "^"
    with pytest.raises(ModelError, match="end of the expression"):
        parse_expression("")


@pytest.mark.parametrize(
    "expression",
    ["(" * 10_000 + "1" + ")" * 10_000, "[" * 10_000, "-" * 10_000 + "1", "1" + " + 1" * 10_000, " " * 5_000_001],
    ids=["brackets", "unclosed", "signs", "sum", "size"],
)
def test_limits(expression):
    with pytest.raises(LimitError, match="limit"):
        parse(f"param a = {expression}")


@pytest.mark.parametrize(
    ("expression", "mean"),
    [(" + ".join(["A"] * 500), 250), ("if not A then 0 else " * 200 + "8", 4)],
    ids=["sum", "branches"],
)
def test_long_chains_run(cli, model_file, expression, mean):
    done = cli("run", model_file(f"prv A: bool\nprob A = 0.5\nutility u = {expression}\nsolve meu"), "--json")
    assert done.json["results"][0]["expected_utility"] == pytest.approx(mean)


def test_the_saved_parser_is_used_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr("pdecm.grammar.cache.user_cache_path", lambda *_, **__: tmp_path / "cache")
    keywords = Parser().keywords
    (path,) = (tmp_path / "cache/grammar").iterdir()
    assert os.name == "nt" or path.parent.stat().st_mode & 0o077 == 0
    path.write_bytes(damaged := path.read_bytes()[:-9] + b"damaged!!")
    assert Parser().keywords == keywords
    assert path.read_bytes() != damaged
    monkeypatch.setattr(Lark, "__init__", None)
    assert Parser().keywords == keywords


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_no_pickle_is_read_from_a_folder_that_others_can_write(tmp_path, monkeypatch):
    monkeypatch.setattr("pdecm.grammar.cache.user_cache_path", lambda *_, **__: tmp_path / "cache")
    keywords = Parser().keywords
    (tmp_path / "cache/grammar").chmod(0o777)
    monkeypatch.setattr(Lark, "load", None)
    assert Parser().keywords == keywords


@settings(deadline=None, derandomize=True, max_examples=50)
@given(files())
def test_statements_that_only_moved_are_as_if_parsed_anew(text):
    cache = {}
    for version in f"\n\n{text}", f"param a = (\n{text}", text, f"{text}\n{text}", f"solve meu\n{text}\nparam a = (":
        assert parse(version, cache) == parse(version)
