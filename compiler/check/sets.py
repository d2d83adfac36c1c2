"""Domains and ranges as declarations write them, and the patterns that pick from them."""

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.constants import BOOL, Constants, is_plain_integer
from pdecm.compiler.check import values
from pdecm.compiler.check.elsewhere import IN_STEPS
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.references import Intervals
from pdecm.compiler.check.scope import quoting
from pdecm.compiler.check.wording import noun
from pdecm.compiler.ir.terms import Const
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError


def declared_set(reader: Expressions, node: tree.Bool | tree.Set) -> Constants:
    if isinstance(node, tree.Bool):
        return BOOL
    if isinstance(node, tree.Interval):
        low, high = _ends(reader, node)
        if max(abs(low), abs(high)) > limits.LARGEST_INTEGER:
            message = f"the set {low:.16g}..{high:.16g} goes past the limit of {limits.LARGEST_INTEGER:.0e}"
            raise LimitError.at(node.span, message, "larger integers are not exact; use a smaller set")
        if isinstance(node.low, tree.Number) and isinstance(node.high, tree.Number) and high < low - 1:
            reader.scope.warn(node.span, "this set is empty", f"write the smaller end first: {high}..{low}")
        if _has_point(node.low) or _has_point(node.high):
            reader.scope.warn(node.span, f"this set has only the whole numbers {low}..{high}", IN_STEPS)
        return Constants("integer", max(high - low + 1, 0), low)
    labels: dict[str, None] = {}
    for item in node.items:
        if (label := _label(reader, item)) in labels:
            raise ModelError.at(item.span, f"{label} is in this set twice", "a set has no repeats")
        labels[label] = None
    if any(isinstance(item, tree.String) for item in node.items) or not all(map(is_plain_integer, labels)):
        return Constants("word", len(labels), listed=np.array(list(labels), dtype=object))
    numbers = np.array(list(map(int, labels)), dtype=np.int64)
    if labels and (np.diff(numbers) == 1).all():
        return Constants("integer", len(numbers), int(numbers[0]))
    return Constants("integer" if labels else "word", len(numbers), listed=numbers)


def position(reader: Expressions, node: tree.Expr, among: Constants, name: str) -> int | None:
    """None for an integer that is outside the set, in a statement that params rule out."""
    if isinstance(node, tree.Name) and (found := among.find(node.text)) >= 0:
        symbol = reader.scope.names.get(node.text)
        if symbol is None:
            return found
        if symbol.kind != "param":
            raise _name_for_constant(node, symbol.kind)
    if isinstance(node, tree.Number | tree.String) and (found := among.find(node.text)) >= 0:
        return found
    if isinstance(node, tree.Truth) and among is BOOL:
        return int(node.value)
    number = fixed_value(reader, node, among, name, "a constant")
    found = int(among.positions(np.array(number)))
    return found if found >= 0 else None


def fixed_value(reader: Expressions, node: tree.Expr, among: Constants | None, name: str, place: str) -> float:
    """A value of the set, or any number, from params alone."""
    value = reader.fixed(node, place)
    if value.kind == "number":
        value = replace(value, term=Const(values.constant_value(value.term)))
    return values.constant_value(reader.value_in(value, among, name))


def pattern(reader: Expressions, node: tree.Pattern, among: Constants, name: str) -> Intervals | None:
    """None matches anything."""
    if isinstance(node, tree.Wildcard):
        return None
    if not isinstance(node, tree.Interval):
        items = node.items if isinstance(node, tree.Enumeration) else (node,)
        return [(at, at + 1) for item in items if (at := position(reader, item, among, name)) is not None]
    if among.kind != "integer":
        raise ModelError.at(
            node.span, f"`lo..hi` is a set of integers, and {name} is no integer", "list its values in { }"
        )
    low, high = _ends(reader, node)
    if among.listed is not None:
        return [(at, at + 1) for at in np.flatnonzero((among.listed >= low) & (among.listed <= high)).tolist()]
    first = max(low - among.low, 0)
    stop = min(high - among.low + 1, among.size)
    return [(first, stop)] if first < stop else []


def _ends(reader: Expressions, node: tree.Interval) -> tuple[int, int]:
    return _end(reader, node.low), _end(reader, node.high)


def _end(reader: Expressions, written: tree.Expr) -> int:
    hint = IN_STEPS if isinstance(written, tree.Number | tree.Unary) else None
    return reader.whole_number(written, "an end of `lo..hi`", hint)


def _has_point(end: tree.Expr) -> bool:
    return isinstance(end, tree.Number) and "." in end.text and "e" not in end.text.lower()


def _label(reader: Expressions, node: tree.Expr) -> str:
    scope = reader.scope
    match node:
        case tree.String():
            return node.text
        case tree.Name():
            if symbol := scope.names.get(node.text):
                raise _name_for_constant(node, symbol.kind)
            scope.bare_words.setdefault(node.text, node.span)
            return node.text
        case tree.Number() if node.text.isdigit():
            return node.text
        case tree.Unary(op="-", operand=tree.Number(text=digits)) if digits.isdigit():
            return f"-{digits}" if digits != "0" else digits
        case tree.Truth():
            raise ModelError.at(node.span, "true and false cannot be in a set", "for a range of the two, write `bool`")
    source = scope.text(node.span)
    message = f"`{source}` is not a constant: a set lists integers, words and quoted strings"
    hint = f'for a label, write "{source}"' + (f"; for a number, {IN_STEPS}" if isinstance(node, tree.Number) else "")
    raise ModelError(Diagnostic(message, node.span, hint, fix=quoting(source, node.span)))


def _name_for_constant(node: tree.Name, kind: str) -> ModelError:
    message = f"{node.text} is {noun(kind)}, so it cannot also be a bare constant"
    hint = f'write "{node.text}"'
    return ModelError(Diagnostic(message, node.span, f"{hint} for the constant", fix=quoting(node.text, node.span)))
