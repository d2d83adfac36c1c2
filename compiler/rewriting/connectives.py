"""A long `or`, `and`, `min` or `max` over named PRVs, as an aggregate, which needs no vast table."""

from collections.abc import Iterator
from typing import Literal

from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Term
from pdecm.compiler.ir.walk import children, rebuild, table_cells
from pdecm.compiler.rewriting.fusing import over_parts

_FEW_CELLS = 1 << 13
_FEW_OPERANDS = 4
_MOST_PARTS = 48  # of one aggregate, each term of which looks at them all
_FUNCTIONS: dict[str, Literal["any", "all", "min", "max"]] = {"or": "any", "and": "all", "min": "min", "max": "max"}
_ALWAYS_DEFINED = frozenset([*_FUNCTIONS, "not", "=>", "==", "!=", "<", "<=", ">", ">=", "in", "+", "-", "*", "neg"])


def with_aggregated_connectives(term: Term) -> Term:
    if isinstance(term, Apply) and term.op in _FUNCTIONS:
        operands = list(_operands(term, term.op))
        if len(operands) > _FEW_OPERANDS and table_cells(term) > _FEW_CELLS and _is_always_defined(term):
            parts = list(map(with_aggregated_connectives, operands))
            while len(parts) > 1:
                blocks = (parts[start : start + _MOST_PARTS] for start in range(0, len(parts), _MOST_PARTS))
                parts = [over_parts(_FUNCTIONS[term.op], block, term.span) for block in blocks]
            return parts[0]
    if not isinstance(term, Apply | Cases | Aggregate):
        return term
    old = children(term)
    new = list(map(with_aggregated_connectives, old))
    return term if all(ours is theirs for ours, theirs in zip(old, new, strict=True)) else rebuild(term, new)


def _operands(term: Term, op: str) -> Iterator[Term]:
    if isinstance(term, Apply) and term.op == op:
        for operand in term.operands:
            yield from _operands(operand, op)
    else:
        yield term


def _is_always_defined(term: Term) -> bool:
    """An `or` stops at the operand that decides it, where an aggregate needs a value for each."""
    if isinstance(term, Apply):
        return term.op in _ALWAYS_DEFINED and all(map(_is_always_defined, term.operands))
    return isinstance(term, Atom | Const)
