"""Noisy-OR and its kin, found in a `prob` however its formula is written.

A product of numbers from 0 to 1 is the chance that none of some independent *trials* fires. So a `prob` that is linear
in a product, as `1 - prod(1 - Power(C) * Fault(C) for C)` is, need only know whether one did. If it is linear in
several, each at most the next in every factor, they are the chances that the highest trial stays at or below each
level: a noisy-MAX. Heckerman and Breese (1996), "Causal independence for probability assessment and inference using
Bayesian networks".
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.pieces import Level, TermPiece, pieces
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Logvar, TableTerm, Term
from pdecm.compiler.ir.walk import atoms, has_total, is_static, shape, substitute, transformed
from pdecm.compiler.rewriting.rephrasing import where_terms_count
from pdecm.grammar.diagnostics import Span

_SEVERAL = 3  # factors, which make a product within a factor the one that matters

_Factor = tuple[TermPiece, bool]  # of a product, with whether it is given as a logarithm


class Trials(Struct, frozen=True, eq=False):
    """One for each grounding of the first of the `ranges`, which must all have the same groundings."""

    ranges: list[tuple[Level, ...]]
    parts: list[tuple[int, Term, bool]]  # a product's number, a factor of it, and whether that is a logarithm


class Gate(Struct, frozen=True, eq=False):
    outline: Term  # the `prob`'s value, with a mark in the place of each product
    marks: tuple[Const, ...]
    trials: tuple[Trials, ...]

    def value_with(self, products: Sequence[float]) -> Term:
        values = {id(mark): Const(value) for mark, value in zip(self.marks, products, strict=True)}
        return transformed(self.outline, lambda part: values.get(id(part), part))


def noisy_gate(prob: Prob) -> Gate | None:
    """By its form alone. Whether the factors are chances takes their tables to tell."""
    finder = _Finder(prob.child)
    outline = finder.opened(prob.value)
    # Each row's trials serve all the products, so none may lie in a branch that the row rules out.
    if not finder.products or (len(finder.products) > 1 and finder.is_in_branch):
        return None
    trials: dict[Hashable, Trials] = {}
    for number, (_, factors) in enumerate(finder.products.values()):
        for piece, is_logarithm in factors:
            own = trials.setdefault(_key(piece), Trials([], []))
            own.ranges.append(piece.levels)
            names = dict(zip(_bound(piece.levels), _bound(own.ranges[0]), strict=True))
            own.parts.append((number, substitute(piece.term, names), is_logarithm))
    return Gate(outline, tuple(mark for mark, _ in finder.products.values()), tuple(trials.values()))


class _Finder:
    def __init__(self, child: Atom) -> None:
        self._child = child
        self.products: dict[Hashable, tuple[Const, list[_Factor]]] = {}
        self.is_in_branch = False

    def opened(self, term: Term) -> Term:
        """With a mark for each product in which it is linear."""
        match term:
            case Apply(op="+" | "-" | "neg"):
                return replace(term, operands=tuple(map(self.opened, term.operands)))
            case Apply(op="/", operands=(above, below)):
                return replace(term, operands=(self.opened(above), below))
            case Apply(op="*" | "^" | "exp" | "prod") if not is_static(term):
                return self._product(term)
            case TableTerm() if not all(isinstance(entry, Const) for entry in term.entries):
                return replace(term, entries=tuple(map(self.opened, term.entries)))
            case Cases():
                before = len(self.products)
                branches = tuple(map(self.opened, term.branches))
                self.is_in_branch |= len(self.products) > before
                return replace(term, branches=branches)
        return term

    def _product(self, term: Apply) -> Term:
        outside = list[Term]()
        inside = list[Term]()
        for operand in _multiplied(term):
            (outside if is_static(operand) or self._reads_child(operand) else inside).append(operand)
        holders = [operand for operand in inside if not _is_power(operand) and self._holds_gate(operand)]
        if len(holders) == 1:
            opened = (self.opened(operand) if operand is holders[0] else operand for operand in _multiplied(term))
            return Apply("*", tuple(opened), term.span)
        factors = [factor for operand in inside for factor in _factors(operand)]
        if not any(piece.levels for piece, _ in factors) and (
            len({_key(piece) for piece, _ in factors if not is_static(piece.term)}) < 2
            or all(isinstance(operand, Atom) for operand in inside)
        ):
            if len(inside) == 1 and not _is_power(inside[0]):
                return Apply("*", (*outside, self.opened(inside[0])), term.span)
            return term
        key = tuple(shape(operand, {}) for operand in inside)
        mark = self.products.setdefault(key, (Const(1.0), factors))[0]
        return Apply("*", (*outside, mark), term.span) if outside else mark

    def _holds_gate(self, term: Term) -> bool:
        inner = _Finder(self._child)
        inner.opened(term)
        return any(
            len(factors) >= _SEVERAL or any(piece.levels for piece, _ in factors)
            for _, factors in inner.products.values()
        )

    def _reads_child(self, term: Term) -> bool:
        child = self._child
        return any(atom.variable is child.variable and shape(atom, {}) == shape(child, {}) for atom in atoms(term))


def _multiplied(term: Term) -> Iterator[Term]:
    if isinstance(term, Apply) and term.op == "*":
        for operand in term.operands:
            yield from _multiplied(operand)
    else:
        yield term


def _is_power(term: Term) -> bool:
    return isinstance(term, Apply) and term.op in ("^", "exp", "prod")


def _factors(term: Term) -> Iterator[_Factor]:
    match term:
        case Apply(op="exp", operands=(exponent,)):
            yield from ((piece, True) for piece in _summands(exponent, term.span))
        case Apply(op="^", operands=(base, exponent)) if not has_total(base):
            for piece in _summands(exponent, term.span):
                yield replace(piece, term=Apply("^", (base, piece.term), term.span)), False
        case Apply(op="prod", operands=(Aggregate(body=Apply(op="==", operands=(body, Const(0)))) as zeros, _, _)):
            yield TermPiece(body, (Level(zeros.bound, zeros.where, body, zeros.span),)), False
        case _:
            yield TermPiece(term), False


def _summands(term: Term, span: Span) -> Iterator[TermPiece]:
    """Its pieces, with those on the same causes put together again, since only their sum need have a sign."""
    alike: dict[Hashable, list[TermPiece]] = {}
    for piece in pieces(term):
        alike.setdefault(tuple(map(id, piece.levels)) or _key(piece), []).append(piece)
    for first, *others in alike.values():
        total = Apply("+", (first.term, *(each.term for each in others)), span) if others else first.term
        yield TermPiece(total, tuple(map(_without_zeros, first.levels)))


def _without_zeros(level: Level) -> Level:
    return replace(level, where=where_terms_count(Aggregate("sum", level.body, level.bound, level.where, level.span)))


def _bound(levels: Sequence[Level]) -> list[Logvar]:
    return [logvar for level in levels for logvar in level.bound]


def _key(piece: TermPiece) -> Hashable:
    """Equal for factors that read the same causes in the same groundings."""
    bound = _bound(piece.levels)
    numbers = {logvar: number for number, logvar in enumerate(bound)}
    guards = tuple(level.where and shape(level.where, numbers) for level in piece.levels)
    causes = frozenset(shape(atom, numbers) for atom in atoms(piece.term))
    return tuple(logvar.domain for logvar in bound), guards, causes
