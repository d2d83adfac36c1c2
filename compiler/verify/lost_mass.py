"""The probability that a named distribution puts outside its PRV's range: how much that is, on average and at worst."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, reachable
from pdecm.compiler.ir.ancestry import without_barren
from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.entries import with_entries
from pdecm.compiler.ir.graph import ACTION, Probe
from pdecm.compiler.ir.model import Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Const, Term
from pdecm.compiler.ir.walk import has_total, variables_in
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.lowering.variables import Assignment
from pdecm.compiler.verify.dependencies import Dependencies, mentioned_nodes


def lost_term(prob: Prob, low: int, high: int) -> Term:
    """What would lie outside `low..high`, given the parents."""

    def outside(entry: Term) -> Term:
        if isinstance(entry, Apply) and entry.op in FAMILIES:
            return Apply(f"outside {entry.op}", (Const(low), Const(high), *entry.operands[3:]), entry.span)
        return Const(0.0)

    return with_entries(prob, outside)


class Loss(Struct, frozen=True, order=True):
    mass: float
    row: int


NO_LOSS = Loss(0.0, 0)


class ParentChances:
    """The chances of the parents' values in each of some groundings, given the evidence.

    Actions that are parents are axes of the tables. Those that bear on a parent take their values in turn.
    """

    def __init__(self, lowering: Lowering, prob: Prob, rows: Rows) -> None:
        self._prob = prob
        self._rows = rows
        self._cases: list[tuple[Lowering, list[Floats]]] = []
        among = prob.child.variable.range
        self._term = lost_term(prob, among.low, among.low + among.size - 1)
        model = without_barren(lowering.model, variables_in(self._term))
        for plan in _plans(lowering, self._term, rows):
            under = lowering.with_model(model, given=(*lowering.given, Assignment(lowering.variables, plan)))
            probes = self._probes(under, self._term)
            self._cases.append((under, [_chances(under, probe) for probe in probes]))

    def mean(self, low: int, high: int) -> Loss:
        """The most that a grounding loses outside this range under some value of the actions."""
        return self._largest(lost_term(self._prob, low, high), over_parents=True)

    def worst(self) -> Loss:
        """The most that it loses under one value of its parents, on average over the draws of uncertain params."""
        return self._largest(self._term, over_parents=False)

    def _probes(self, lowering: Lowering, term: Term) -> list[Probe]:
        return list(lowering.probes([term], self._rows, self._prob.span))

    def _largest(self, term: Term, over_parents: bool) -> Loss:
        found = NO_LOSS
        for lowering, tables in self._cases:
            variables = lowering.variables
            draw = lowering.model.draw
            for probe, chances in zip(self._probes(lowering, term), tables, strict=True):
                nodes = probe.factor.nodes[0]
                is_draw = variables.families[draw].holds(nodes) if draw else np.zeros(len(nodes), bool)
                is_summed = variables.nodes.kinds[nodes] != ACTION if over_parents else is_draw
                axes = tuple(1 + np.flatnonzero(is_summed))
                total = chances.sum(axes)
                means = (chances * probe.values[0]).sum(axes) / np.where(total > 0, total, 1)
                found = max(found, largest(means, probe.rows))
        return found


def largest(table: Floats, rows: Ints) -> Loss:
    """Of a table [row, cell...]."""
    by_row = table.reshape(len(table), -1).max(axis=1)
    return Loss(float(by_row.max()), int(rows[by_row.argmax()]))


def _chances(lowering: Lowering, probe: Probe) -> Floats:
    is_chosen = lowering.variables.nodes.kinds[probe.factor.nodes] == ACTION
    if is_chosen.all():
        return np.ones((1, *probe.factor.table.shape[1:]))
    return lowering.host.posterior(lowering.graph([probe.factor]), probe.factor)


def _plans(lowering: Lowering, term: Term, rows: Rows) -> Iterator[Ints]:
    """Values for the actions that bear on the term through a PRV or a total.

    Past the limit on their number, all groundings of an action take one value; and then only some values are tried.
    """
    variables = lowering.variables
    is_remote = _remote_actions(lowering, term, rows)
    blocks = list(np.flatnonzero(is_remote)[: limits.RANGE_PLANS, None])
    if math.prod(int(variables.nodes.sizes[block[0]]) for block in blocks) > limits.RANGE_PLANS:
        blocks = [own for each in variables.families.values() if len(own := each.nodes[is_remote[each.nodes]])]
    sizes = [int(variables.nodes.sizes[block[0]]) for block in blocks]
    tried = list(sizes)
    while math.prod(tried) > limits.RANGE_PLANS and max(tried) > 2:
        tried[tried.index(max(tried))] = min(max(tried) - 1, limits.RANGE_PLANS)
    choices = [np.linspace(0, size - 1, count).round() for size, count in zip(sizes, tried, strict=True)]
    firsts = itertools.islice(itertools.product(*choices), limits.RANGE_PLANS - 1)
    for values in dict.fromkeys([*firsts, tuple(each[-1] for each in choices)]):
        plan = np.full(variables.declared, -1)
        for block, value in zip(blocks, values, strict=True):
            plan[block] = value
        yield plan


def _remote_actions(lowering: Lowering, term: Term, rows: Rows) -> Mask:
    variables = lowering.variables
    is_open = lowering.open_actions
    if not is_open.any():
        return is_open
    is_read = np.zeros(variables.declared, bool)
    is_read[mentioned_nodes(variables, term, rows)[1]] = True
    dependencies = Dependencies(lowering)
    if not has_total(term):
        is_read &= ~is_open
    is_read[dependencies.in_parfactors()] = True
    parents, children = dependencies.edges(given=False)
    return np.asarray(reachable(is_read, children, parents) & is_open)
