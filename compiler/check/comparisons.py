"""Where two values meet, and a word learns its set from the other: comparisons, `in`, and the branches of an `if`."""

import numpy as np
from msgspec.structs import replace

from pdecm.common.constants import BOOL
from pdecm.compiler.check import values
from pdecm.compiler.check.recoding import lies_in, recoded
from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed, Word, fold
from pdecm.compiler.ir.terms import Const, Term
from pdecm.compiler.ir.walk import is_static
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

OPERATORS = ("==", "!=", "<", "<=", ">", ">=")


def compare(reader: References, node: tree.Binary) -> Typed:
    left = reader.read(node.left)
    right = reader.read(node.right)
    is_equality = node.op in ("==", "!=")
    is_swapped = _firmness(right) > _firmness(left)
    subject, other = (right, left) if is_swapped else (left, right)
    if subject.kind == "text" and not is_equality:
        values.reject_bare(reader.scope, subject)
        raise ModelError.at(node.span, "these words belong to no set, so they have no order", "use == or !=")
    if _are_nested(subject, other):
        return _compare_words(reader, node, left, right)
    first, (second,) = _against(reader, subject, [other], is_equality)
    return Typed(fold(node.op, [second, first] if is_swapped else [first, second], node.span), "truth", node.span)


def _are_nested(one: Typed, other: Typed) -> bool:
    """Whether they are words of different sets, of which one holds the other."""
    if not (one.kind == other.kind == "word" and one.set and other.set) or values.same_set(one.set, other.set):
        return False
    return lies_in(one.set, other.set) or lies_in(other.set, one.set)


def _compare_words(reader: References, node: tree.Binary, left: Typed, right: Typed) -> Typed:
    assert left.set and right.set
    if node.op in ("==", "!="):
        among = right.set if is_static(left.term) else left.set  # so that a PRV or an action stands bare
    else:
        inner, among = sorted((left.set, right.set), key=lambda each: each.size)
        if (np.diff(inner.positions_in(among)) < 0).any():
            sides = " and ".join(f"`{reader.scope.text(side.span)}`" for side in (left, right))
            hint = "use == or !=, or list the words in the same order"
            raise ModelError.at(node.span, f"{sides} have their words in different orders", hint)
    terms = [recoded(left.term, left.set, among, left.span), recoded(right.term, right.set, among, right.span)]
    return Typed(fold(node.op, terms, node.span), "truth", node.span)


def membership(reader: References, node: tree.Membership) -> Term:
    subject = reader.read(node.operand)
    if isinstance(node.set, tree.Interval):
        parts = [subject, reader.read(node.set.low), reader.read(node.set.high)]
        if subject.kind == "word":
            raise ModelError.at(
                node.set.span, "`lo..hi` is a set of integers", "list the words in { }, or use <= and >="
            )
        number, *ends = (values.as_number(reader.scope, part) for part in parts)
        for end, part in zip(ends, parts[1:], strict=True):
            if isinstance(end, Const) and not isinstance(fold("whole", [end], part.span), Const):
                message = f"an end of `lo..hi` must be a whole number, but is {end.value:.12g}"
                raise ModelError.at(part.span, message, "for any numbers, use <= and >=")
        return fold("between", [number, *ends], node.span)
    first, members = _against(reader, subject, [reader.read(item) for item in node.set.items], True)
    return fold("in", [first, *members], node.span)


def unify(reader: References, branches: list[Typed]) -> tuple[Typed, list[Term]]:
    """The type of an `if`, and its branches' terms in that type."""
    scope = reader.scope
    kinds = {branch.kind for branch in branches}
    model = max(branches, key=lambda branch: (branch.kind == "list", _firmness(branch), _word_count(branch)))
    if model.kind == "list":
        for branch in branches:
            if branch.kind != "list":
                raise values.mismatch(scope, branch, "a list", "every branch needs a list")
    elif model.set is not None and (model.kind == "word" or ("text" in kinds and model.kind == "number")):
        return model, [values.as_member(scope, branch, model.set, _owner(model)) for branch in branches]
    elif "text" in kinds and all(branch.kind == "text" or _is_numeral(branch) for branch in branches):
        return _pooled(branches)
    elif kinds != {"truth"}:
        shared = model.set if all(branch.set is model.set for branch in branches) else None
        return replace(model, kind="number", set=shared), [values.as_number(scope, branch) for branch in branches]
    return model, [branch.term for branch in branches]


def _pooled(branches: list[Typed]) -> tuple[Typed, list[Term]]:
    words: list[Word] = []
    results: list[Term] = []
    for branch in branches:
        value = values.text(Word(branch.literal, branch.span, "number")) if branch.literal else branch
        results.append(_renumbered(value.term, len(words)))
        words += value.words
    return Typed(results[0], "text", branches[0].span, words=tuple(words)), results


def _renumbered(term: Term, first: int) -> Term:
    return values.map_branches(term, lambda number: Const(first + values.constant_value(number)))


def _is_numeral(value: Typed) -> bool:
    return value.kind == "number" and value.literal is not None


def _firmness(value: Typed) -> int:
    """The firmer of two values tells how the other is read."""
    if value.kind == "text":
        return 2 if len(value.words) > 1 else 1 if value.words[0].origin in ("param", "override") else 0
    return 6 if value.kind == "word" else 5 if value.set is not None else 3 if value.literal else 4


def _word_count(value: Typed) -> int:
    return value.set.size if value.kind == "word" and value.set else 0


def _owner(value: Typed) -> str:
    return value.name or "the other side"


def _against(reader: References, subject: Typed, others: list[Typed], is_equality: bool) -> tuple[Term, list[Term]]:
    scope = reader.scope
    if subject.kind == "text":
        is_open = len(subject.words) == 1  # a string param may be any word
        subject = values.own_words(scope, subject)
        if is_open and subject.set and all(other.kind == "text" and len(other.words) == 1 for other in others):
            if subject.name is None:
                for other in others:
                    values.reject_bare(scope, other)
            return subject.term, [Const(float(subject.set.find(other.words[0].text))) for other in others]
    if subject.kind == "word" and subject.set is not None:
        return subject.term, [values.as_member(scope, other, subject.set, _owner(subject)) for other in others]
    first = values.as_number(scope, subject)
    return first, [_number_against(reader, subject, other, is_equality) for other in others]


def _number_against(reader: References, subject: Typed, other: Typed, is_equality: bool) -> Term:
    """A constant that is tested for equality must be one that the subject can take."""
    scope = reader.scope
    among = BOOL if subject.kind == "truth" else subject.set
    if among is not None and other.kind == "text":
        return values.as_member(scope, other, among, _owner(subject))
    term = values.as_number(scope, other)
    if among is not None and among.size and is_equality and other.literal and isinstance(term, Const):
        if among is not BOOL:
            reader.value_in(other, among, _owner(subject))
        elif term.value not in (0, 1):
            raise values.outside(other.literal, other.span, among, _owner(subject))
    return term
