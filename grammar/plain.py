"""The simplest statements, read without Lark. Networks have thousands of them, and need no others."""

import re
from typing import TYPE_CHECKING, Literal

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import AS_WRITTEN, Origin, Span
from pdecm.grammar.tokens import RESERVED

if TYPE_CHECKING:
    from pdecm.common.arrays import Floats

_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_CONSTANT = rf'{_NAME}|"[ !#-~]*+"|[0-9]++'
_ITEM = re.compile(_CONSTANT)
_PLAIN = re.compile(
    rf"query (?P<query>{_NAME})|solve (?P<solve>{_NAME})|observe (?P<seen>{_NAME}) *= *(?P<value>{_CONSTANT})"
    rf"|prv (?P<prv>{_NAME}): +(?:(?P<bool>bool)|(?P<low>[0-9]+)\.\.(?P<high>[0-9]+)"
    rf"|(?P<set>\{{(?:{_CONSTANT})(?:, (?:{_CONSTANT}))*+\}}))"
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


def with_numbers(head: str, numbers: "Floats", line: int, origin: Origin) -> tree.Prob | tree.Factor:
    """The statement that begins `prob B | A`, `parfactor f(A, B)` or `utility u(A)`, with an array for its table."""
    keyword, name, *args = (
        tree.Name(Span(line, word.start() + 1, line, word.end() + 1, origin), word[0]) for word in _WORD.finditer(head)
    )
    span = Span(line, 1, line, len(head) + 1, origin)
    table = tree.Numbers(span, numbers)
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
