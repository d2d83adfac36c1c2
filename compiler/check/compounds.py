"""Functions and aggregates that are written in terms of simpler ones, so that every method serves them."""

from collections.abc import Sequence

from msgspec.structs import replace

from pdecm.common.globe import EARTH_RADIUS
from pdecm.compiler.check.values import fold
from pdecm.compiler.ir.haversine import haversine
from pdecm.compiler.ir.terms import Aggregate, Apply, Const, Term
from pdecm.compiler.ir.walk import count_of_terms, substitute
from pdecm.grammar.diagnostics import Span

_TINY = 1e-300


def mean(total: Aggregate) -> Term:
    """Of the terms of this sum."""
    count = count_of_terms(total)
    return Apply("/", (total, Apply("terms of mean", (count,), total.span)), total.span)


def product(total: Aggregate) -> Term:
    """Of the terms of this sum: from whether one is 0, how many are negative, and the logarithms of the others."""
    span = total.span
    is_zero = fold("==", [total.body, Const(0.0)], span)
    size = fold("+", [fold("abs", [total.body], span), is_zero], span)
    parts = (
        replace(total, function="any", body=is_zero),
        replace(total, function="count", body=fold("<", [total.body, Const(0.0)], span)),
        replace(total, body=fold("log", [fold("max", [size, Const(_TINY)], span)], span)),  # visibly above 0
    )
    return Apply("prod", tuple(substitute(part, {}) for part in parts), span)


def distance(ends: Sequence[Term], span: Span) -> Term:
    x1, y1, x2, y2 = ends
    squares = [fold("^", [fold("-", pair, span), Const(2.0)], span) for pair in ((x1, x2), (y1, y2))]
    return fold("sqrt", [fold("+", squares, span)], span)


def metres(ends: Sequence[Term], span: Span) -> Term:
    """Along a great circle, by the haversine formula."""

    def of(op: str, *operands: Term) -> Term:
        return fold(op, operands, span)

    angle = of("min", of("abs", haversine(ends, of)), Const(1.0))
    return of("*", Const(2.0 * EARTH_RADIUS), of("arcsin", of("sqrt", angle)))


OF_TWO_PLACES = {
    "distance": (distance, ("x1", "y1", "x2", "y2")),
    "metres": (metres, ("lon1", "lat1", "lon2", "lat2")),
}
