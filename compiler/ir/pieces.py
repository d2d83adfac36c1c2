"""A sum, taken apart into pieces that each touch as few variables as they can.

By the linearity of expectation each piece can then be weighed alone, however they depend on each other.
"""

from collections.abc import Callable, Iterator

from msgspec import Struct

from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Const, Exists, Logvar, Term
from pdecm.compiler.ir.walk import has_total, is_static, substitute
from pdecm.grammar.diagnostics import Span

_MOST_PIECES = 64  # into which a product of sums is multiplied out


class Level(Struct, frozen=True):
    """A linear aggregate around a piece: it repeats for the groundings of `bound` in which `body` exists."""

    bound: tuple[Logvar, ...]
    where: Term | None
    body: Term
    span: Span


class TermPiece(Struct, frozen=True):
    term: Term
    levels: tuple[Level, ...] = ()

    def inside(self, wrap: Callable[[Term], Term]) -> "TermPiece":
        return TermPiece(wrap(self.term), self.levels)


def pieces(term: Term) -> list[TermPiece]:
    """Pieces that add up to the term, in the groundings where it exists."""
    if is_static(term):
        return [] if term == Const(0) else [TermPiece(term)]
    match term:
        case Apply(op="+"):
            return [piece for operand in term.operands for piece in pieces(operand)]
        case Apply(op="-", operands=(left, right)):
            return pieces(left) + pieces(Apply("neg", (right,), term.span))
        case Apply(op="neg" | "/", operands=(first, *rest)):
            return [piece.inside(lambda part: Apply(term.op, (part, *rest), term.span)) for piece in pieces(first)]
        case Apply(op="*"):
            return _product(term)
        case Cases() if len(term.branches) > len(term.conditions):
            branches = [pieces(branch) for branch in term.branches]
            if all(map(is_static, term.conditions)) or any(piece.levels for part in branches for piece in part):
                return list(_by_branch(term, branches))
        case Aggregate(function="count" | "sum" | "share"):
            return _terms(term)
    return [TermPiece(term)]


def is_plain_sum(term: Term) -> bool:
    """Whether no piece of it holds a total."""
    return not any(has_total(piece.term) for piece in pieces(term))


def _product(term: Apply) -> list[TermPiece]:
    products: list[tuple[tuple[Term, ...], tuple[Level, ...]]] = [((), ())]
    for operand in term.operands:
        parts = [TermPiece(operand)] if is_static(operand) else pieces(operand)
        if len(products) > 1 and len(products) * len(parts) > _MOST_PIECES:
            parts = [TermPiece(operand)]
        # A product of two totals is cheaper on the totals than on all pairs of their terms.
        if any(piece.levels for piece in parts) and any(levels for _, levels in products):
            return [TermPiece(term)]
        products = [((*done, part.term), levels + part.levels) for done, levels in products for part in parts]
    return [TermPiece(Apply("*", factors, term.span), levels) for factors, levels in products]


def _by_branch(term: Cases, branches: list[list[TermPiece]]) -> Iterator[TermPiece]:
    for number, parts in enumerate(branches):
        conditions = term.conditions[: number + 1]
        for piece in parts:
            chosen = tuple(piece.term if i == number else Const(0) for i in range(len(conditions) + 1))
            yield TermPiece(Cases(conditions, chosen, term.span), piece.levels)


def _terms(shared: Aggregate) -> list[TermPiece]:
    aggregate = substitute(shared, {})  # a `let` can put one aggregate inside itself
    assert isinstance(aggregate, Aggregate)
    level = Level(aggregate.bound, aggregate.where, aggregate.body, aggregate.span)
    parts = [TermPiece(piece.term, (level, *piece.levels)) for piece in pieces(aggregate.body)]
    if aggregate.function != "share":
        return parts
    size = Aggregate("count", Exists(shared.body), shared.bound, shared.where, shared.span)
    return [piece.inside(lambda part: Apply("/", (part, size), shared.span)) for piece in parts]


def log_pieces(term: Term) -> Iterator[tuple[TermPiece, bool]]:
    """Pieces that multiply to a potential, each with whether it is already a logarithm."""
    if isinstance(term, Apply) and term.op == "exp":
        yield from ((piece, True) for piece in pieces(term.operands[0]))
    elif isinstance(term, Apply) and term.op == "prod":
        yield TermPiece(Apply("prod", (*term.operands[:2], Const(0)), term.span)), False
        yield from ((piece, True) for piece in pieces(term.operands[2]))
    elif isinstance(term, Aggregate) and term.function == "all":
        yield TermPiece(term.body, (Level(term.bound, term.where, term.body, term.span),)), False
    else:
        yield TermPiece(term), False
