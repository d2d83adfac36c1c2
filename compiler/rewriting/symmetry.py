"""Whether two terms have the same value in every grounding and world, as far as that is quick to prove."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Exists, Logvar, Named, TableTerm, Term
from pdecm.compiler.ir.walk import atoms, children, rebuild, shape, table_cells, unordered_places
from pdecm.compiler.rewriting.rephrasing import is_same

_TRIED_CELLS = 4096  # of a term's table


def are_alike(left: Term, right: Term) -> bool:
    """The two individuals of a PRV on unordered pairs may come in either order."""
    left = _sorted(left, {})
    right = _sorted(right, {})
    if isinstance(left, Exists) and isinstance(right, Exists):
        return are_alike(left.term, right.term)
    return is_same(left, right) or _have_one_table(left, right)


def _sorted(term: Term, depths: Mapping[Logvar, int]) -> Term:
    if isinstance(term, Aggregate):
        depths = {**depths, **{logvar: len(depths) + i for i, logvar in enumerate(term.bound)}}

    if isinstance(term, Named) and all(isinstance(arg, Logvar) for arg in term.args):
        return _sorted(term.body, depths)

    def rank(arg: Term) -> tuple[int, float]:
        if isinstance(arg, Const):
            return 0, arg.value
        return (1, depths[arg]) if isinstance(arg, Logvar) and arg in depths else (2, id(arg))

    if isinstance(term, Atom) and (places := unordered_places(term.variable)):
        args = list(term.args)
        args[places[0]], args[places[1]] = sorted((args[place] for place in places), key=rank)
        return replace(term, args=tuple(args))
    return rebuild(term, [_sorted(child, depths) for child in children(term)])


def _have_one_table(left: Term, right: Term) -> bool:
    """For small terms of PRVs alone, such as `(A(X) - A(Y)) ^ 2`."""
    ours, theirs = ({shape(atom, {}): atom for atom in atoms(term)} for term in (left, right))
    if ours.keys() != theirs.keys() or table_cells(left) > _TRIED_CELLS or not (_is_tabled(left) and _is_tabled(right)):
        return False
    axes = np.meshgrid(*(atom.variable.range.values() for atom in ours.values()), indexing="ij", sparse=True)
    values: dict[Hashable, Floats] = dict(zip(ours, axes, strict=True))
    scope = Scope({}, lambda atom: values[shape(atom, {})])
    return bool(np.allclose(compute(left, scope), compute(right, scope), rtol=1e-15, atol=0))


def _is_tabled(term: Term) -> bool:
    return isinstance(term, Atom | Const) or (
        isinstance(term, Apply | Cases | TableTerm) and all(map(_is_tabled, children(term)))
    )
