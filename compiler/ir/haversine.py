"""The haversine of the angle between two places on a sphere, as a term: a quarter of the square of their chord."""

import math
from collections.abc import Callable, Sequence

from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import shape

Builder = Callable[..., Term]  # from an operator and its operands


def haversine(ends: Sequence[Term], of: Builder) -> Term:
    """The ends are two longitudes and latitudes in turn, in degrees."""

    def between(one: Term, other: Term) -> Term:
        return of("^", of("sin", _radians(of("-", one, other), of, 0.5)), Const(2.0))

    lon1, lat1, lon2, lat2 = ends
    across = of("*", of("cos", _radians(lat1, of)), of("cos", _radians(lat2, of)), between(lon1, lon2))
    return of("+", between(lat1, lat2), across)


def chord_of(term: Apply) -> list[Term]:
    """If the term is a haversine, the three components of its chord on the unit sphere."""

    def of(op: str, *operands: Term) -> Term:
        return Apply(op, operands, term.span)

    def on_sphere(lon: Term, lat: Term) -> list[Term]:
        ring = of("cos", _radians(lat, of))
        around = [of("*", ring, of(wave, _radians(lon, of))) for wave in ("cos", "sin")]
        return [*around, of("sin", _radians(lat, of))]

    match term:
        case Apply(op="+", operands=(along, Apply(op="*", operands=(_, _, across)))):
            if (lats := _ends_of(along)) and (lons := _ends_of(across)):
                ends = lons[0], lats[0], lons[1], lats[1]
                if shape(term, {}) == shape(haversine(ends, of), {}):
                    return [of("-", *pair) for pair in zip(on_sphere(*ends[:2]), on_sphere(*ends[2:]), strict=True)]
    return []


def _radians(degrees: Term, of: Builder, share: float = 1) -> Term:
    return of("*", degrees, Const(share * math.pi / 180))


def _ends_of(term: Term) -> tuple[Term, ...]:
    for op in ("^", "sin", "*"):
        if not (isinstance(term, Apply) and term.op == op):
            return ()
        term = term.operands[0]
    return term.operands if isinstance(term, Apply) and term.op == "-" else ()
