"""Statements and tables that are read without Lark mean what Lark makes of them."""

import numpy as np
import pytest

import pdecm
from pdecm.grammar import parser, tree
from pdecm.grammar.lalr import Parser
from pdecm.grammar.plain import plain_statement
from pdecm.grammar.tokens import RESERVED

FORMS = ["query @", "solve @", "observe @ = a", "observe A=@", "prv @: bool", "prv A: {@, b}", "prv A:  @..7"]
MODEL = """prv A: {low, "a, b: [", high}
prv B: bool
prv C: 1..2
prob A = [0.2, 0.3, 0.5]
prob B | A {
  high: 1e-1
  _:    0.7
}
prob C | B, A {
  true,  low:       [0.1,
    0.9]
  _,     "a, b: [": [1, 0]
  false, _:         [0.6, 0.4]
  _,     _:         [0.5, 0.5]
}
parfactor f(C, B) {
  1, true: 3
  _, _:    2
}
query A, B, C
"""


def test_plain_statements_have_the_trees_that_the_grammar_gives():
    words = [*RESERVED, *Parser().keywords, "A_1", "007", "12", "1e5", '"a, b"', '""', '"#"', "é", "-1"]
    texts = [form.replace("@", word) for form in FORMS for word in words]
    plain = {text: statement for text in texts if (statement := plain_statement(text, 1))}
    assert len(plain) > len(FORMS)
    for text, statement in plain.items():
        file, errors = parser.parse(f"{text}  # a comment leaves it to the grammar")
        assert (file.statements, errors) == ((statement,), ())


def outcome(text):
    try:
        model = pdecm.load(text)
    except pdecm.ModelError as error:
        return error.diagnostics
    return model.warnings, {key: np.round(p, 12) for key, p in model.run()[0].answers[0].distribution.items()}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("  _:    0.7\n", ""),
        ("  _:    0.7\n", "  _: 0.7\n  low: 0.1\n"),
        ("high: 1e-1", "hihg: 1e-1"),
        ("high: 1e-1", "high: 1e999"),
        ("high: 1e-1", "high: -0.1"),
        ("high: 1e-1", "high: [0.1, 0.9]"),
        ("high: 1e-1", "high, low: 0.1"),
        ("high: 1e-1", "if: 0.1"),
        ("high: 1e-1", "true: 0.1"),
        ("[1, 0]", "[1, 0, 0]"),
        ("[1, 0]", "[1, 1]"),
        ("[1, 0]", "2"),
        ("1, true: 3", '1, "true": 3'),
        ("1, true: 3", "01, true: 3"),
        ("C | B, A", "C | B, D"),
        ("C | B, A", "C | B, C"),
        ("f(C, B)", "f(C, C)"),
        ("prv B: bool", "let B = true"),
    ],
)
def test_a_table_read_as_a_whole_gives_the_same_answers_and_messages(monkeypatch, old, new):
    text = MODEL.replace(old, new)
    expected = outcome(text)
    monkeypatch.setattr(parser, "_LONG", 0)
    assert any(
        isinstance(getattr(each, "value", None), tree.LiteralTable) for each in parser.parse_to_run(text)[0].statements
    )
    assert outcome(text) == expected
