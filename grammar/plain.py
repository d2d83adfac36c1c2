"""The simplest statements, read without Lark. Networks have thousands of them, and need no others."""

import re
from typing import Literal

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import AS_WRITTEN, Origin, Span
from pdecm.grammar.tokens import RESERVED

NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
CONSTANT = rf'{NAME}|"[ !#-~]*+"|[0-9]++'
_ITEM = re.compile(CONSTANT)
_PLAIN = re.compile(
    rf"query (?P<query>{NAME})|solve (?P<solve>{NAME})|observe (?P<seen>{NAME}) *= *(?P<value>{CONSTANT})"
    rf"|prv (?P<prv>{NAME}): +(?:(?P<bool>bool)|(?P<low>[0-9]+)\.\.(?P<high>[0-9]+)"
    rf"|(?P<set>\{{(?:{CONSTANT})(?:, (?:{CONSTANT}))*+\}}))"
)
_WORD = re.compile(r"[^\s|(),]+")


class _NotPlain(Exception):
    pass


def plain_statement(text: str, line: int, origin: Origin = AS_WRITTEN) -> tree.Statement | None:
    """What the grammar makes of this one line, or None if it takes the grammar to tell."""
    if (found := _PLAIN.fullmatch(text)) is None:
        return None

    def span(group: str | int) -> Span:
        return Span(line, found.start(group) + 1, line, found.end(group) + 1, origin)

    def name(group: str) -> tree.Name:
        if found[group] in RESERVED:
            raise _NotPlain
        return tree.Name(span(group), found[group])

    try:
        if found["query"]:
            return tree.Query(span(0), (name("query"),), None)
        if found["solve"]:
            return tree.Solve(span(0), name("solve"), (), None)
        if found["seen"]:
            return tree.Pin(span(0), "observe", name("seen"), _constant(found["value"], span("value")), None)
        values: tree.Bool | tree.Set
        if found["bool"]:
            values = tree.Bool(span("bool"))
        elif found["low"]:
            low, high = (tree.Number(span(end), found[end]) for end in ("low", "high"))
            values = tree.Interval(Span(line, low.span.column, line, high.span.end_column, origin), low, high)
        else:
            items = [
                _constant(item[0], Span(line, item.start() + 1, line, item.end() + 1, origin))
                for item in _ITEM.finditer(text, found.start("set"))
            ]
            values = tree.Enumeration(span("set"), tuple(items))
        return tree.Variable(span(0), "prv", tree.Head(span("prv"), name("prv"), ()), values, (), None)
    except _NotPlain:
        return None


def with_table(head: str, table: tree.Numbers | tree.LiteralTable) -> tree.Prob | tree.Factor:
    """The statement whose table follows `prob B | A`, `parfactor f(A, B)` or `utility u(A)` on its line."""
    line = table.span.line
    origin = table.span.origin
    keyword, name, *args = (
        tree.Name(Span(line, word.start() + 1, line, word.end() + 1, origin), word[0]) for word in _WORD.finditer(head)
    )
    span = Span(line, 1, table.span.end_line, table.span.end_column, origin)
    if keyword.text == "prob":
        return tree.Prob(span, name, tuple(args), table, None)
    kind: Literal["parfactor", "utility"] = "utility" if keyword.text == "utility" else "parfactor"
    return tree.Factor(span, kind, name, tuple(args), table, None)


def _constant(text: str, span: Span) -> tree.Expr:
    if text[0] == '"':
        return tree.String(span, text[1:-1])
    if text[0].isdigit():
        return tree.Number(span, text)
    if text not in RESERVED:
        return tree.Name(span, text)
    if text in ("true", "false"):
        return tree.Truth(span, text == "true")
    raise _NotPlain
