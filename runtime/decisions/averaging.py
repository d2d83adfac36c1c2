"""Large utilities, averaged over their own PRVs while they are tabulated.

`Revenue(S) * min(Demand(S), Order(S))` is one table that all items share, times a number for each. Its mean over each
item's demand is then one product of matrices, and the table of all items' demands and orders is never formed. This is
chance node removal (node_removal.py), for PRVs that only utilities and `require`s read.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering, require_sound
from pdecm.compiler.ir.ancestry import parents
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Utility
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Const, Term, Variable
from pdecm.compiler.ir.walk import has_total, is_static, table_cells, variables_in
from pdecm.runtime.planner.budget import budget_in_force

_FEW_CELLS = 1_000  # of one grounding's table
_CELLS_AT_ONCE = 2_000_000


def averaged_utilities(lowering: Lowering, utilities: Iterable[Utility]) -> list[Factor]:
    """Factors with the same expected sum as the utilities, under every plan."""
    model = lowering.model
    read = variables_in(*(each.value for each in model.parfactors)).union(*map(parents, model.probs))
    leaves = {prob.child.variable for prob in model.probs} - read
    factors: list[Factor] = []
    for utility in utilities:
        parts = [piece.term for piece in pieces(utility.value)]
        if any(_is_worth_averaging(lowering, utility, part, leaves) for part in parts) and not any(
            map(has_total, parts)
        ):
            require_sound(lowering, utility)
            factors += _of_pieces(lowering, utility, leaves)
        else:
            factors += lowering.factors(utility)
    return factors


def _is_worth_averaging(lowering: Lowering, utility: Utility, term: Term, leaves: set[Variable]) -> bool:
    cells = table_cells(term)
    if cells <= _FEW_CELLS or leaves.isdisjoint(variables_in(term)):
        return False
    return cells * len(lowering.rows(utility, utility.value)) > _CELLS_AT_ONCE


def _of_pieces(lowering: Lowering, utility: Utility, leaves: set[Variable]) -> Iterator[Factor]:
    own = (prob for prob in lowering.model.probs if prob.child.variable in leaves)
    wanted = variables_in(utility.value)
    probs = [f for prob in own if prob.child.variable in wanted for f in lowering.factors(prob) if f.kind == "prob"]
    for piece in pieces(utility.value):
        rows = lowering.spread(piece, lowering.rows(utility, utility.value))[0]
        scale, rest = _factored(piece.term)
        step = max(1, _CELLS_AT_ONCE // table_cells(rest))
        for start in range(0, len(rows), step):
            budget_in_force().check()
            chunk = rows.take(np.arange(start, min(start + step, len(rows))))
            yield from _of_rows(lowering, utility, scale, rest, chunk, probs)


def _of_rows(
    lowering: Lowering, utility: Utility, scale: Term, rest: Term, rows: Rows, probs: list[Factor]
) -> Iterator[Factor]:
    scales = lowering.grounder.evaluate(scale, rows)
    for probe in lowering.probes([rest], rows, utility.span):
        table, nodes, ranks = probe.values[0], probe.factor.nodes, probe.factor.ranks
        for prob in () if ranks.any() else probs:
            table, nodes = _without_child(table, nodes, prob)
            ranks = np.zeros((*nodes.shape, ranks.shape[2]), np.int64)
        repeats = lowering.repeats(rows.counts[probe.rows], nodes, ranks)
        weights = scales[probe.rows] * (1 if repeats is None else repeats)
        yield Factor("utility", table * weights.reshape(-1, *[1] * nodes.shape[1]), nodes, ranks, utility.span)


def _factored(term: Term) -> tuple[Term, Term]:
    """As what is known in advance, times the rest."""
    match term:
        case Apply(op="neg", operands=(operand,)):
            scale, rest = _factored(operand)
            return Apply("neg", (scale,), term.span), rest
        case Apply(op="/", operands=(operand, divisor)) if is_static(divisor):
            scale, rest = _factored(operand)
            return Apply("/", (scale, divisor), term.span), rest
        case Apply(op="*"):
            scales, rests = zip(*map(_factored, term.operands), strict=True)
            return Apply("*", scales, term.span), Apply("*", rests, term.span)
    return (term, Const(1)) if is_static(term) else (Const(1), term)


def _without_child(table: Floats, nodes: Ints, prob: Factor) -> tuple[Floats, Ints]:
    """The table's mean over an axis of the `prob`'s children. As it was, unless that serves all rows and is smaller."""
    order = np.argsort(prob.nodes[:, -1])
    children = prob.nodes[order, -1]
    places = np.searchsorted(children, nodes).clip(max=len(children) - 1)
    axes = np.flatnonzero((children[places] == nodes).all(axis=0))
    if not len(axes) or prob.ranks.any():
        return table, nodes
    rows = order[places[:, axes[0]]]
    named = np.hstack([nodes, prob.nodes[rows]])
    labels = (named[:, :, None] == named[:, None, :]).argmax(axis=2)  # the first axis with the same node
    own = labels[0].tolist()
    kept = sorted(set(own) - {own[-1]})
    sizes = np.array(table.shape[1:] + prob.table.shape[1:])
    if (labels != labels[0]).any() or sizes[kept].prod() > table[0].size:
        return table, nodes
    row = len(own)
    chances = np.exp(np.broadcast_to(prob.table, (len(children), *prob.table.shape[1:]))[rows])
    width = nodes.shape[1]
    operands: list[Any] = [table[0], own[:width]] if len(table) == 1 else [table, [row, *own[:width]]]
    return np.einsum(*operands, chances, [row, *own[width:]], [row, *kept], optimize=True), named[:, kept]
