"""Names in expressions: what they stand for, their arguments, and `let`s and computed data put in their places."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.constants import Constants
from pdecm.compiler.check import values
from pdecm.compiler.check.arguments import argument, cannot_choose
from pdecm.compiler.check.choosing import at_value
from pdecm.compiler.check.scope import AlreadyReported, Namespace
from pdecm.compiler.check.symbols import Kind, Symbol
from pdecm.compiler.check.values import Typed, member
from pdecm.compiler.check.wording import counted, noun
from pdecm.compiler.ir.terms import (
    Apply,
    Atom,
    Cases,
    Const,
    Facts,
    Logvar,
    Lookup,
    Named,
    Parameter,
    Slot,
    Term,
    Variable,
)
from pdecm.compiler.ir.walk import atoms, free_logvars, is_static, slots, subterms
from pdecm.compiler.rewriting.draws import at_first_draw
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError, Span, UsageError

_UNCERTAIN_PLACES = ("a param", "a prior", "data")  # what is computed there from an uncertain param is uncertain too
_UNCONSTRAINED = nullcontext(None)

Intervals = list[tuple[int, int]]  # of positions, each from its first to past its last


class Formula(Struct, frozen=True):
    """A `let`, or data that is not stored: its first case whose patterns match. It is read again at each use."""

    cases: tuple[tuple[tuple[Intervals | None, ...], tree.Expr], ...]
    size: int = 0


class TermContext(Struct, frozen=True):
    bindings: Mapping[str, Term] = {}  # what a logvar's name stands for inside an aggregate or a formula
    allows: Literal["anything", "facts", "params"] = "anything"
    place: str = ""  # what to call a place that does not allow anything
    exempt: Variable | None = None  # allowed all the same: the action in its own amount
    is_copy: bool = False  # of a formula
    is_ruled_out: bool = False  # by params, so that its integers need not belong to their sets


class References(ABC):
    """Reads the expressions of one statement, and gathers the logvars that they mention."""

    def __init__(self, scope: Namespace) -> None:
        self.scope = scope
        self.context = TermContext()
        self.mentioned: dict[Logvar, Span] = {}
        self.size = 0

    @abstractmethod
    def read(self, node: tree.Expr) -> Typed: ...

    def number(self, node: tree.Expr) -> Term:
        return values.as_number(self.scope, self.read(node))

    def truth(self, node: tree.Expr) -> Term:
        return values.as_truth(self.scope, self.read(node))

    def constrained(self, node: tree.Expr | None) -> AbstractContextManager[Term | None]:
        """Read a `where`, then what it constrains. The logvars of the `where` count as mentioned last."""
        return _UNCONSTRAINED if node is None else self._constrained(node)

    @contextmanager
    def _constrained(self, node: tree.Expr) -> Iterator[Term | None]:
        outer = self.mentioned
        self.mentioned = {}
        try:
            with self.within(allows="facts", place="`where`"):
                where = self.truth(node)
        finally:
            in_where = self.mentioned
            self.mentioned = outer
        with self.within(is_ruled_out=self.context.is_ruled_out or where == Const(0.0)):
            yield None if where == Const(1.0) else where
        for logvar, span in in_where.items():
            self.mentioned.setdefault(logvar, span)

    def logvars(self, names: tuple[tree.Name, ...]) -> tuple[Logvar, ...]:
        found: list[Logvar] = []
        for name in names:
            hint = f"declare it first, as in `logvar {name.text} in 1..10`"
            logvar = self.scope.expect(name, "logvar", hint=None if name.text in self.scope.names else hint).meaning
            assert isinstance(logvar, Logvar)
            if logvar in found:
                hint = f"for pairs, declare two logvars together: logvar {name.text}, {name.text}2 ..."
                raise ModelError.at(name.span, f"{name.text} is listed twice", hint)
            found.append(logvar)
        return tuple(found)

    def within(self, **changes: object) -> "_Restoring":
        """Read a `with` block in a changed context."""
        outer = self.context
        self.context = replace(self.context, **changes)
        return _Restoring(self, outer)

    def atom(self, node: tree.Reference, *kinds: Kind, hint: str | None = None) -> Atom:
        symbol = self.scope.expect(name_of(node), *kinds, hint=hint)
        assert isinstance(symbol.meaning, Variable)
        return Atom(symbol.meaning, self.arguments(symbol, node), node.span)

    def reference(self, symbol: Symbol, node: tree.Reference) -> Typed:
        value = self._meaning(symbol, node)
        if self.scope.held:
            value = replace(value, term=at_first_draw(value.term, self.scope.held))
        context = self.context
        needs_certainty = context.allows != "anything" and context.place not in _UNCERTAIN_PLACES
        if self.scope.draw and needs_certainty and (slot := next(slots(value.term), None)):
            cause = slot.parameter.name
            if cause in self.scope.fitted:
                message = f"{cause} cannot be fitted, since {context.place} depends on it"
                raise UsageError.at(node.span, message, "choose weights and probabilities, not sizes or counts")
            through = "" if cause == symbol.name else f", since it is computed from {cause}"
            message = f"{context.place} cannot depend on {symbol.name}, which is uncertain{through}"
            hint = "it must be known in advance; for an uncertain use, write `require ... with probability`"
            raise ModelError.at(node.span, message, hint, (slot.parameter.span,))
        return value

    def slot(self, parameter: Parameter, args: tuple[Term, ...], span: Span) -> Slot:
        assert self.scope.draw is not None
        return Slot(parameter, Atom(self.scope.draw, (), span), args, span)

    def _meaning(self, symbol: Symbol, node: tree.Reference) -> Typed:
        meaning = symbol.meaning
        span = node.span
        if symbol.kind != "param" and symbol.kind != "let":
            self._check_allowed(symbol, span)
        if isinstance(meaning, Variable):
            return member(Atom(meaning, self.arguments(symbol, node), span), meaning.range, span, symbol.name)
        if isinstance(meaning, Typed | Logvar) and isinstance(node, tree.Call):
            hint = "to multiply, write `*`" if len(node.args) == 1 else "remove the brackets"
            raise ModelError.at(span, f"{symbol.name} is {noun(symbol.kind)}, which takes no arguments", hint)
        if isinstance(meaning, Typed):
            return replace(meaning, span=span, words=tuple([replace(word, span=span) for word in meaning.words]))
        if isinstance(meaning, Logvar):
            return self._logvar(meaning, span)
        args = self.arguments(symbol, node)
        if isinstance(meaning, Facts):
            return member(Lookup(meaning, args, span), meaning.range, span, symbol.name)
        if isinstance(meaning, Parameter):
            return member(self.slot(meaning, args, span), None, span, symbol.name)
        assert isinstance(meaning, Formula)
        return self._use(symbol, meaning, args, span)

    def arguments(self, symbol: Symbol, node: tree.Reference) -> tuple[Term, ...]:
        given = node.args if isinstance(node, tree.Call) else ()
        if len(given) != len(symbol.logvars):
            message = f"{symbol.name} takes {counted(len(symbol.logvars), 'argument')}, but has {len(given) or 'none'}"
            raise ModelError.at(node.span, message, f"it is declared as {symbol.head}", (symbol.span,))
        if not given:
            return ()
        scope = self.scope
        is_ruled_out = self.context.is_ruled_out
        pairs = zip(given, symbol.logvars, strict=True)
        return tuple([argument(scope, self.read(arg), logvar, symbol, is_ruled_out) for arg, logvar in pairs])

    def value_in(self, value: Typed, among: Constants | None, name: str) -> Term:
        if among is None:
            return values.as_number(self.scope, value)
        return values.as_value(self.scope, value, among, name, self.context.is_ruled_out)

    def expand(self, symbol: Symbol, formula: Formula, args: tuple[Term, ...], span: Span) -> Typed:
        given = {x.name: arg for x, arg in zip(symbol.logvars, args, strict=True)}
        if symbol.kind == "let":
            with self.within(bindings={**self.context.bindings, **given}):
                return self.read(formula.cases[0][1])
        domains = tuple(logvar.domain for logvar in symbol.logvars)
        conditions: list[Term] = []
        branches: list[Term] = []
        for patterns, node in formula.cases:
            matches = _matches(patterns, args, domains, span)
            if matches == Const(0.0):
                continue
            with self.within(bindings=given, allows="facts", place="data"):
                branches.append(self.value_in(self.read(node), symbol.range, symbol.name))
            if matches == Const(1.0):
                break
            conditions.append(matches)
        body = branches[0] if branches and not conditions else Cases(tuple(conditions), tuple(branches), span)
        if isinstance(body, Const) and all(isinstance(arg, Const) for arg in args):
            return member(body, symbol.range, span, symbol.name)
        return member(Named(symbol.name, domains, args, body, symbol.range, span), symbol.range, span, symbol.name)

    def _use(self, symbol: Symbol, formula: Formula, args: tuple[Term, ...], span: Span) -> Typed:
        """The formula was right where it was declared, so a fault here is one of this use."""
        if not self.context.is_copy:
            self._count_copy(symbol.name, formula.size, span)
        known = len(self.mentioned)
        try:
            with self.within(is_copy=True):
                value = self._expand_at(symbol, formula, args, span)
        except (ModelError, LimitError) as fault:
            inner = fault.diagnostics[0]
            message = inner.message if inner.related else f"{inner.message} (inside {symbol.name})"
            raise type(fault)(Diagnostic(message, span, inner.hint, related=inner.related or (symbol.span,))) from None
        self.mentioned.update(dict.fromkeys(list(self.mentioned)[known:], span))
        return replace(value, span=span, literal=None, name=value.name or symbol.name)

    def _expand_at(self, symbol: Symbol, formula: Formula, args: tuple[Term, ...], span: Span) -> Typed:
        """An uncertain or chosen argument is read as a logvar, and put in its place afterwards."""
        pairs = zip(symbol.logvars, args, strict=True)
        known = tuple([arg if is_static(arg) else Logvar(x.name, x.domain) for x, arg in pairs])
        value = self.expand(symbol, formula, known, span)
        for stand_in, arg in zip(known, args, strict=True):
            if stand_in is not arg:
                assert isinstance(stand_in, Logvar)
                self.mentioned.pop(stand_in, None)
                if atom := next((each for each in atoms(value.term) if stand_in in free_logvars(each)), None):
                    raise cannot_choose(atom.variable.name, stand_in, "...", span)
                value = replace(value, term=at_value(value.term, stand_in, arg, span))
        return value

    def _count_copy(self, name: str, parts: int, span: Span) -> None:
        if self.scope.copied > limits.COPIED_PARTS:
            raise AlreadyReported
        self.scope.copied += parts
        if self.scope.copied > limits.COPIED_PARTS:
            message = f"with {name} in its place, the model grows by more than {limits.COPIED_PARTS:,} parts"
            hint = "a `let` or computed data is copied at each use; use an aggregate, or read the numbers from a file"
            raise LimitError.at(span, message, hint)

    def _logvar(self, logvar: Logvar, span: Span) -> Typed:
        term = self.context.bindings.get(logvar.name, logvar)
        if isinstance(term, Logvar):
            self.mentioned.setdefault(term, span)
        elif not isinstance(term, Const):  # an argument is copied at each mention
            self._count_copy(logvar.name, sum(1 for _ in subterms(term)), span)
        is_offset = isinstance(term, Apply)  # which may lie outside the domain
        return member(term, None if is_offset else logvar.domain, span, logvar.name)

    def _check_allowed(self, symbol: Symbol, span: Span) -> None:
        context = self.context
        if symbol.kind == "resource":
            hint = "name its amount with a `param`, and use that"
            raise ModelError.at(span, f"{symbol.name} is a resource, which only `uses` can name", hint)
        if context.allows == "anything" or (context.allows == "facts" and not isinstance(symbol.meaning, Variable)):
            return
        if symbol.meaning is context.exempt and context.place == "an amount":
            return
        if context.allows == "params":
            hint = "it must be known from params alone"
        elif context.place == "`where`":
            hint = "`where` picks groundings before anything happens; put the condition in an `if`"
        else:
            hint = "it must be known in advance, from params, logvars and data"
        raise ModelError.at(span, f"{context.place} cannot depend on {symbol.name}, which is {noun(symbol.kind)}", hint)


class _Restoring(Struct):
    reader: References
    context: TermContext

    def __enter__(self) -> None:
        return None

    def __exit__(self, *fault: object) -> None:
        self.reader.context = self.context


def name_of(node: tree.Reference) -> tree.Name:
    return node.name if isinstance(node, tree.Call) else node


def _matches(
    patterns: tuple[Intervals | None, ...], args: tuple[Term, ...], domains: tuple[Constants, ...], span: Span
) -> Term:
    tests: list[Term] = []
    for intervals, arg, domain in zip(patterns, args, domains, strict=False):
        if intervals is None:
            continue
        if len(intervals) == 1 and domain.listed is None:
            ends = (intervals[0][0], intervals[0][1] - 1)
            tests.append(values.fold("between", [arg, *(Const(domain.value(end)) for end in ends)], span))
        else:
            listed = [value for ends in intervals for value in domain.values(np.arange(*ends)).tolist()]
            tests.append(values.fold("in", [arg, *map(Const, listed)], span))
    return Const(1.0) if not tests else tests[0] if len(tests) == 1 else values.fold("and", tests, span)
