"""A `prob` that reads some of its parents only through one whole number, such as stock plus order, in two steps.

The number becomes a PRV of its own, and two small tables replace a vast one. No other PRV's distribution changes.
Olesen et al. (1989), "A MUNIN network for the median nerve", call this divorcing the parents.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator
from itertools import combinations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, distinct
from pdecm.common.constants import Constants
from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.operators import apply
from pdecm.compiler.ir.terms import Apply, Atom, Const, Exists, Logvar, Term, Variable
from pdecm.compiler.ir.walk import (
    atoms,
    children,
    free_logvars,
    has_total,
    reads_logvars,
    shape,
    subterms,
    table_cells,
    transformed,
)
from pdecm.compiler.rewriting.fusing import signed_summands
from pdecm.grammar.diagnostics import Span

_FEW_CELLS = 100_000  # of one grounding's table
_LEAST_SAVING = 4  # times fewer cells
_MOST_SUMMANDS = 8  # of a sum whose pairs are tried
_ALWAYS_DEFINED = frozenset(["+", "-", "*", "neg", "abs", "min", "max"])

_Sum = tuple[tuple[float, Term], ...]  # terms, each with its factor


class _Mediator(Struct, frozen=True, eq=False):
    """The PRV that stands for a sum."""

    summands: _Sum
    prob: Prob

    def read_by(self, term: Term) -> Term:
        """The term itself, unless the sum is all that it reads of those parents."""
        changed = transformed(term, self._in_place)
        parents = {shape(atom, {}) for _, part in self.summands for atom in atoms(part)}
        return term if any(shape(atom, {}) in parents for atom in atoms(changed)) else changed

    def _in_place(self, term: Term) -> Term:
        if not isinstance(term, Apply):
            return term
        rest = list(signed_summands(term, 1))
        scales = set()
        for factor, part in self.summands:
            if (match := next((each for each in rest if shape(each[1], {}) == shape(part, {})), None)) is None:
                return term
            rest.remove(match)
            scales.add(match[0] / factor)
        return _added(((scales.pop(), self.prob.child), *rest), term.span) if len(scales) == 1 else term


def divorced(model: Model, known: Collection[Variable]) -> Model:
    """The new PRVs are declared last. The `known` variables have one value in each grounding, and so take no room."""
    while mediator := next(filter(None, (_best_mediator(prob, known) for prob in model.probs)), None):
        probs = (replace(each, value=mediator.read_by(each.value)) for each in model.probs)
        model = replace(
            model,
            variables=(*model.variables, mediator.prob.child.variable),
            probs=(*probs, mediator.prob),
            utilities=tuple(replace(each, value=mediator.read_by(each.value)) for each in model.utilities),
        )
    return model


def _best_mediator(prob: Prob, known: Collection[Variable]) -> _Mediator | None:
    if has_total(prob.value) or table_cells(prob.value) <= _FEW_CELLS:
        return None
    cells = {}
    for summands in _candidates(prob.value):
        parents = {shape(atom, {}): atom for _, part in summands for atom in atoms(part)}
        if len(parents) < 2 or shape(prob.child, {}) in parents or any(a.variable in known for a in parents.values()):
            continue
        if (mediator := _mediator(prob, summands, parents)) is not None:
            cells[mediator] = _cells(mediator.prob.value) + _cells(mediator.read_by(prob.value))
    best = min(cells, key=cells.__getitem__, default=None)
    return best if best is not None and _LEAST_SAVING * cells[best] <= _cells(prob.value) else None


def _cells(term: Term) -> int:
    """A table that all groundings share costs far less than one for each."""
    return table_cells(term) * (limits.SHARED_MATRICES if reads_logvars(term) else 1)


def _candidates(value: Term) -> Iterator[_Sum]:
    """Each piece of plain arithmetic, and each pair of such in a longer sum."""
    for term in subterms(value):
        if isinstance(term, Apply):
            summands = [(factor, part) for factor, part in signed_summands(term, 1) if factor and any(atoms(part))]
            plain = [(factor, part) for factor, part in summands if _is_arithmetic(part)]
            if len(plain) <= _MOST_SUMMANDS:
                yield from dict.fromkeys([tuple(plain), *combinations(plain, 2)])


def _is_arithmetic(term: Term) -> bool:
    if isinstance(term, Apply):
        return term.op in _ALWAYS_DEFINED and all(map(_is_arithmetic, children(term)))
    return isinstance(term, Atom | Const)


def _mediator(prob: Prob, summands: _Sum, parents: dict[Hashable, Atom]) -> _Mediator | None:
    """None unless the sum's values are a run of integers. One that it cannot take might leave a reader undefined."""
    span = prob.span
    value = _added(summands, span)
    if table_cells(value) ** 1.5 > limits.FACTOR_CELLS:  # a sum of two has about as many values as either
        return None
    grid = np.ix_(*(atom.variable.range.values() for atom in parents.values()))
    values = distinct(_computed(value, dict(zip(parents, grid, strict=True))))
    if not abs(values[0]) < limits.LARGEST_INTEGER or values[0] % 1 or np.any(np.diff(values) != 1):
        return None
    logvars = free_logvars(value)
    always_exists = all(
        atom.variable.where is None and all(isinstance(arg, Logvar) for arg in atom.args) for atom in parents.values()
    )
    among = Constants("integer", len(values), int(values[0]))
    name = f"a part of {prob.child.variable.name}"
    where = None if always_exists else Exists(value)
    child = Atom(Variable(name, "prv", logvars, among, where, (), span), logvars, span)
    return _Mediator(summands, Prob(span, logvars, None, child, Apply("==", (child, value), span)))


def _added(summands: _Sum, span: Span) -> Term:
    terms = tuple(part if factor == 1 else Apply("*", (Const(factor), part), span) for factor, part in summands)
    return terms[0] if len(terms) == 1 else Apply("+", terms, span)


def _computed(term: Term, values: dict[Hashable, Floats]) -> Floats:
    if isinstance(term, Apply):
        return apply(term.op, [_computed(operand, values) for operand in term.operands])
    return np.array(term.value, float) if isinstance(term, Const) else values[shape(term, {})]
