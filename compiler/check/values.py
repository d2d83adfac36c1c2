"""Terms with their types, and how one type is read as another."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.constants import BOOL, Constants
from pdecm.compiler.check.recoding import lies_in, recoded
from pdecm.compiler.check.scope import Namespace, quoting
from pdecm.compiler.check.wording import describe, noun, spell
from pdecm.compiler.ir.entries import is_named
from pdecm.compiler.ir.evaluate import constant
from pdecm.compiler.ir.terms import Apply, Cases, Const, Term
from pdecm.grammar.diagnostics import Diagnostic, ModelError, Span

_CANDIDATES = 2_000  # constants searched for the nearest one
_UNDERFLOW = -700
_KINDS = {"truth": "a truth value", "number": "a number", "word": "a word", "text": "a word", "list": "a list"}


class Word(Struct, frozen=True, gc=False):
    """A word whose set is not known yet. A bare one may also be a misspelt name."""

    text: str
    span: Span
    origin: Literal["bare", "quoted", "number", "param", "override"]


class Typed(Struct, frozen=True, gc=False):
    """A `text` has the number of one of `words` in each branch, and a `list` a table, as `lists` says."""

    term: Term
    kind: Literal["truth", "number", "word", "text", "list"]
    span: Span
    set: Constants | None = None
    name: str | None = None  # of the declaration that gives it its set
    words: tuple[Word, ...] = ()
    literal: str | None = None  # a number or a truth value, as written


def member(term: Term, among: Constants | None, span: Span, name: str | None = None) -> Typed:
    """A term whose values are those of the set, or any number."""
    if among is None:
        return Typed(term, "number", span, None, name)
    return Typed(term, "number" if among.kind == "integer" else among.kind, span, among, name)


def text(word: Word) -> Typed:
    return Typed(Const(0.0), "text", word.span, words=(word,))


def fold(op: str, operands: Sequence[Term], span: Span) -> Term:
    """An undefined constant is left as it is: it may lie in a branch that is never taken."""
    numbers = tuple([operand.value for operand in operands if isinstance(operand, Const)])
    folded = _folded(op, numbers) if len(numbers) == len(operands) else None
    return Apply(op, tuple(operands), span) if folded is None else folded


@lru_cache(maxsize=1 << 15)  # an editor or a sweep meets the same constants on every pass
def _folded(op: str, numbers: tuple[float, ...]) -> Const | None:
    if op == "neg":
        return Const(0.0 - numbers[0])
    if op == "whole" and numbers[0].is_integer():
        return Const(numbers[0])
    if op == "exp" and numbers[0] < _UNDERFLOW:  # a parfactor keeps the logarithm
        return None
    try:
        return Const(constant(Apply(op, tuple(map(Const, numbers)), Span(0, 0, 0, 0))))
    except ModelError:
        return None


def map_branches(term: Term, change: Callable[[Term], Term]) -> Term:
    if isinstance(term, Cases):
        return replace(term, branches=tuple(map_branches(branch, change) for branch in term.branches))
    return change(term)


def is_distribution(value: Typed) -> bool:
    """Whether it is a named one, or an `if` that begins with one."""
    term = value.term
    while isinstance(term, Cases):
        term = term.branches[0]
    return value.kind == "list" and is_named(term)


def same_set(one: Constants, other: Constants) -> bool:
    if one is other:
        return True
    if (one.kind, one.size) != (other.kind, other.size):
        return False
    if one.listed is None or other.listed is None:
        return one.listed is other.listed and one.low == other.low
    return np.array_equal(one.listed, other.listed)


def as_number(scope: Namespace, value: Typed) -> Term:
    if value.kind not in ("number", "truth"):
        raise mismatch(scope, value, "a number")
    return value.term


def as_truth(scope: Namespace, value: Typed) -> Term:
    if value.kind != "truth":
        hint = "write true or false" if value.literal else f"compare it, as in `{_quote(scope, value)} > 0`"
        raise mismatch(scope, value, "a truth value", hint if value.kind == "number" else None)
    return value.term


def as_value(scope: Namespace, value: Typed, among: Constants, name: str, is_ruled_out: bool) -> Term:
    """As `as_member`, and a constant integer must belong to the set. A computed one is its evaluator's to check."""
    term = as_member(scope, value, among, name)
    if among.kind != "integer" or (value.set is among and not isinstance(term, Const)):
        return term

    def checked(branch: Term) -> Term:
        whole = fold("whole", [branch], value.span)
        if not isinstance(branch, Const) or (isinstance(whole, Const) and among.find(f"{whole.value + 0.0:.0f}") >= 0):
            return whole
        if is_ruled_out:
            return branch
        raise outside(f"{branch.value:.16g}", value.span, among, name)

    return map_branches(term, checked)


def as_member(scope: Namespace, value: Typed, among: Constants, name: str) -> Term:
    """The value as one of the set. Words are checked to belong to it; integers are not, as an offset need not."""
    if value.kind == "text":
        values = [Const(among.value(_locate(scope, word, among, name))) for word in value.words]
        return map_branches(value.term, lambda branch: values[int(constant_value(branch))])
    if value.kind == "number" and among.kind == "word" and isinstance(value.term, Const) and value.set is None:
        if value.name and among.find(value.name) >= 0:
            raise _foreign(scope, value, among, name)
        word = Word(value.literal or f"{value.term.value:.16g}", value.span, "number")
        return as_member(scope, text(word), among, name)
    if value.kind == "word" and value.set is not None:
        if same_set(value.set, among):
            return value.term
        if lies_in(value.set, among):
            return recoded(value.term, value.set, among, value.span)
    elif value.kind == ("number" if among.kind == "integer" else among.kind):
        return value.term
    raise _foreign(scope, value, among, name)


def constant_value(term: Term) -> float:
    return term.value if isinstance(term, Const) else constant(term)


def outside(label: str, span: Span, among: Constants, name: str) -> ModelError:
    return ModelError.at(span, f"{label} is not a value of {name}", _values_hint(among))


def own_words(scope: Namespace, value: Typed) -> Typed:
    """A text that meets no set, as a word of the set of its own words."""
    reject_lone(scope, value)
    labels = list(dict.fromkeys(word.text for word in value.words))
    among = Constants("word", len(labels), listed=np.array(labels, dtype=object))
    return member(as_member(scope, value, among, ""), among, value.span, value.name)


def reject_lone(scope: Namespace, value: Typed) -> None:
    """Among other words, a bare word is a constant. Alone, or beside a number, it is a misspelt name."""
    if len(value.words) == 1 or any(word.origin == "number" for word in value.words):
        reject_bare(scope, value)


def reject_bare(scope: Namespace, value: Typed) -> None:
    """A bare word that no set has listed is a name that is not declared."""
    for word in value.words:
        if word.origin == "bare" and word.text not in scope.bare_words:
            raise scope.unknown(word.text, word.span)


def mismatch(scope: Namespace, value: Typed, wanted: str, hint: str | None = None) -> ModelError:
    reject_bare(scope, value)
    source = _quote(scope, value)
    if is_distribution(value):
        hint = f"give it to a PRV, as in `prob Amount = {source}`, and use that PRV here"
        return ModelError.at(value.span, f"expected {wanted}, but `{source}` is a distribution", hint)
    if value.kind == "list":
        hint = "a list gives the probabilities of a PRV's values, in a `prob`"
    elif value.kind == "word" and value.set is not None and value.set.size:
        hint = f"compare it, as in `{source} == {spell(value.set.labels(np.array([0]))[0], value.set)}`"
    elif value.kind == "text" and hint is None:
        hint = "a word has no number; compare it with a PRV or data that has it in its range"
    return ModelError.at(value.span, f"expected {wanted}, but `{source}` is {_KINDS[value.kind]}", hint)


def _quote(scope: Namespace, value: Typed) -> str:
    source = scope.text(value.span)
    return source if len(source) <= 60 else source[:56] + " ..."


def _values_hint(among: Constants) -> str:
    if not among.size:
        return "the set is empty"
    return "write true or false" if among is BOOL else f"the values are {describe(among)}"


def _foreign(scope: Namespace, value: Typed, among: Constants, name: str) -> ModelError:
    source = _quote(scope, value)
    if (symbol := scope.names.get(source)) and among.kind == "word" and among.find(source) >= 0:
        hint = f'write "{source}" for the constant'
        message = f"{source} is {noun(symbol.kind)} here, not a value of {name}"
        return ModelError(Diagnostic(message, value.span, hint, fix=quoting(source, value.span)))
    if value.literal:
        return outside(source, value.span, among, name)
    found = f"a word of {describe(value.set)}" if value.kind == "word" and value.set else _KINDS[value.kind]
    return ModelError.at(value.span, f"expected a value of {name}, but `{source}` is {found}", _values_hint(among))


def _locate(scope: Namespace, word: Word, among: Constants, name: str) -> int:
    if (position := among.find(word.text)) >= 0:
        return position
    labels = among.labels(np.arange(min(among.size, _CANDIDATES))) if among.kind != "integer" else []
    known = [f'"{label}"' if label in scope.names else spell(label, among) for label in labels if label != word.text]
    shown = word.text if word.origin in ("bare", "number") else f'"{word.text}"'
    if word.origin not in ("bare", "quoted"):
        raise outside(shown, word.span, among, name)
    if word.origin == "bare" and word.text not in scope.bare_words:
        if among.kind == "integer":
            raise scope.unknown(word.text, word.span, hint=_values_hint(among))
        known += [other for other in scope.names if len(other) > 2 or other.casefold() == word.text.casefold()]
    hint = "`_` matches all the rest" if word.text in ("other", "otherwise", "default") else _values_hint(among)
    raise scope.misspelt(f"{shown} is not a value of {name}", word.text, word.span, known, hint)
