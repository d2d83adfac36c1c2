"""Literals, operators and conditionals: their types and their terms."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from pdecm.compiler.check import calls, comparisons, lists, measures, values
from pdecm.compiler.check.references import References
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.check.values import Typed, Word, fold
from pdecm.compiler.ir.terms import Apply, Cases, Const, Term
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError, Span
from pdecm.grammar.limits import MAX_DEPTH, allow_depth

T = TypeVar("T")

_CHAINS = {"+": "+", "-": "+", "*": "*", "and": "and", "or": "or"}
_SHALLOW = 20  # a depth that needs no more of the stack
_EXACT_DIGITS = 16  # a float holds any integer with fewer
_LOGICAL = ("and", "or", "=>")


class Expressions(References):
    def __init__(self, scope: Namespace) -> None:
        super().__init__(scope)
        self._depth = 0

    def read(self, node: tree.Expr) -> Typed:
        self.size += 1
        self._depth += 1
        try:
            if self._depth > _SHALLOW:
                _descend(self._depth, node.span)
            return _READERS[type(node)](self, node)  # type: ignore[no-any-return]
        finally:
            self._depth -= 1

    def known(self, node: tree.Expr, place: str) -> Term:
        """A number that depends on no PRV or action."""
        with self.within(allows="facts", place=place):
            return self.number(node)

    def fixed(self, node: tree.Expr, place: str) -> Typed:
        """A value that params alone decide."""
        with self.within(allows="params", place=place):
            return self.read(node)

    def fixed_number(self, node: tree.Expr, place: str) -> float:
        return values.constant_value(values.as_number(self.scope, self.fixed(node, place)))

    def whole_number(self, node: tree.Expr, place: str, hint: str | None = None) -> int:
        if isinstance(node, tree.Number) and node.text.isdigit() and len(node.text) < _EXACT_DIGITS:
            self.size += 1
            return int(node.text)
        number = self.fixed_number(node, place)
        whole = fold("whole", [Const(number)], node.span)
        if not isinstance(whole, Const):
            hint = hint or "round it with floor(...) or ceil(...)"
            raise ModelError.at(node.span, f"{place} must be a whole number, but is {number:.12g}", hint)
        return int(whole.value)

    def _name(self, node: tree.Name) -> Typed:
        if node.text == "utility":
            return measures.utility(node)
        if symbol := self.scope.find(node):
            return self.reference(symbol, node)
        if node.text not in self.scope.bare_words and self.scope.is_declared_anywhere(node.text):
            raise self.scope.unknown(node.text, node.span)
        return values.text(Word(node.text, node.span, "bare"))

    def _number(self, node: tree.Number) -> Typed:
        if math.isinf(number := float(node.text)):
            raise ModelError.at(node.span, "this is too large for a number", "numbers go up to about 1e308")
        return Typed(Const(number), "number", node.span, literal=node.text)

    def _string(self, node: tree.String) -> Typed:
        return values.text(Word(node.text, node.span, "quoted"))

    def _truth(self, node: tree.Truth) -> Typed:
        return Typed(Const(float(node.value)), "truth", node.span, literal=str(node.value).lower())

    def _unary(self, node: tree.Unary) -> Typed:
        if node.op == "not":
            return Typed(fold("not", [self.truth(node.operand)], node.span), "truth", node.span)
        operand = self.read(node.operand)
        term = fold("neg", [values.as_number(self.scope, operand)], node.span)
        return Typed(term, "number", node.span, literal=operand.literal and f"-{operand.literal}")

    def _binary(self, node: tree.Binary) -> Typed:
        if node.op in comparisons.OPERATORS:
            return comparisons.compare(self, node)
        operand = self.truth if node.op in _LOGICAL else self.number
        op = _CHAINS.get(node.op, node.op)
        links = [node]  # a long sum is a deep tree, so go down its left side by a loop
        while op in _CHAINS and isinstance(left := links[-1].left, tree.Binary) and _CHAINS.get(left.op) == op:
            links.append(left)
        parts = [operand(links[-1].left)]
        for link in reversed(links):
            part = operand(link.right)
            parts.append(fold("neg", [part], link.right.span) if link.op == "-" else part)
        if op in _CHAINS:
            parts = [x for part in parts for x in _chained(part, op)]
        return Typed(fold(op, parts, node.span), "truth" if op in _LOGICAL else "number", node.span)

    def _membership(self, node: tree.Membership) -> Typed:
        term = comparisons.membership(self, node)
        return Typed(fold("not", [term], node.span) if node.negated else term, "truth", node.span)

    def _if(self, node: tree.If) -> Typed:
        conditions, branches = self.branches(node, self.read)
        common, results = comparisons.unify(self, branches)
        return replace(common, term=cases(conditions, results, node.span), span=node.span, literal=None)

    def branches(self, node: tree.If, read: Callable[[tree.Expr], T]) -> tuple[list[Term], list[T]]:
        """The conditions of a chain of `if`s, and what `read` makes of each branch."""
        conditions: list[Term] = []
        branches: list[T] = []
        outer = self.context
        rest: tree.Expr = node
        try:
            while isinstance(rest, tree.If):
                conditions.append(condition := self.truth(rest.condition))
                with self.within(is_ruled_out=self.context.is_ruled_out or condition == Const(0.0)):
                    branches.append(read(rest.then))
                if condition == Const(1.0):
                    self.context = replace(outer, is_ruled_out=True)
                rest = rest.otherwise
            branches.append(read(rest))
        finally:
            self.context = outer
        return conditions, branches


def _descend(depth: int, span: Span) -> None:
    if depth > MAX_DEPTH:
        message = f"this is nested more than {MAX_DEPTH:,} deep"
        raise LimitError.at(span, message, "write a long chain of `let`s as one sum, or with a logvar")
    allow_depth(depth)


def _chained(term: Term, op: str) -> tuple[Term, ...]:
    return term.operands if isinstance(term, Apply) and term.op == op else (term,)


def cases(conditions: list[Term], results: list[Term], span: Span) -> Term:
    """Without the branches that params rule out."""
    last = conditions.index(Const(1.0)) if Const(1.0) in conditions else len(conditions)
    kept = [at for at in range(last) if conditions[at] != Const(0.0)]
    if not kept:
        return results[last]
    return Cases(tuple(conditions[at] for at in kept), tuple(results[at] for at in (*kept, last)), span)


_READERS: dict[type, Any] = {
    tree.Name: Expressions._name,
    tree.Number: Expressions._number,
    tree.String: Expressions._string,
    tree.Truth: Expressions._truth,
    tree.ListOf: lists.plain,
    tree.ListOver: lists.over_logvar,
    tree.Call: calls.call,
    tree.Unary: Expressions._unary,
    tree.Binary: Expressions._binary,
    tree.Membership: Expressions._membership,
    tree.If: Expressions._if,
    tree.Aggregate: calls.aggregate,
}
