"""A model's factors, with the tables that read a slot as functions of the parameters."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.interface import Lowering, RowBatch, without_product_of_logvars
from pdecm.compiler.ir.entries import as_observed, has_named
from pdecm.compiler.ir.graph import ACTION, DERIVED, Factor, Graph
from pdecm.compiler.ir.model import Model, Parfactor, Prob
from pdecm.compiler.ir.pieces import log_pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import widen
from pdecm.compiler.ir.terms import Atom, Term
from pdecm.compiler.ir.walk import reads_slot
from pdecm.grammar.diagnostics import ModelError, Span
from pdecm.runtime.learning.autodiff.expressions import Expression, chosen, expression_of, fixed
from pdecm.runtime.learning.autodiff.logarithms import log_list, log_power, log_product, log_truth, log_weight
from pdecm.runtime.learning.autodiff.reverse_mode import Function
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.structure.graph_structure import Structure

_NONE = np.zeros(0, np.int64)


class Varying(Struct, frozen=True, eq=False):
    """A factor whose ln weights are a function's values. Its own table has only the shape, and is all 0."""

    factor: Factor
    function: Function
    shape: tuple[int, ...]  # to which the function's cells broadcast: the table's, with axes of length 1 between

    @property
    def cells(self) -> Ints:
        """[row, value of each node...]: the place of each cell among the function's values."""
        places = np.arange(math.prod(self.function.shape)).reshape(self.function.shape)
        rows = len(self.factor.nodes)
        spread = np.moveaxis(np.broadcast_to(places, (*self.shape, rows)), -1, 0)
        return spread.reshape(rows, *self.factor.table.shape[1:])


class Weights:
    """`model` is the lowering's, or a part of it in which all parents are known. No slot is inside an aggregate."""

    def __init__(self, lowering: Lowering, model: Model, layout: Layout) -> None:
        self.lowering = lowering
        self._model = model
        self.layout = layout
        self._draw = lowering.variables.families[model.draw].first if model.draw else -1
        self.records: list[tuple[Function, Floats]] = []  # weights on no node, and the power of each row
        self.constant = 0.0  # ln of such weights that read no slot
        self._potentials: list[Varying] = []
        self._hidden_rows: list[tuple[Prob, Rows]] = []
        self.has_hidden = bool(model.parfactors)
        for statement in model.probs + model.parfactors:
            if not reads_slot(statement.value):
                self._add_fixed(statement)
            elif isinstance(statement, Prob):
                self._add_prob(statement)
            else:
                self._add_parfactor(statement)

    def on(self, lowering: Lowering) -> "Weights":
        """The same, on groups that are split further."""
        return self if lowering is self.lowering else Weights(lowering, self._model, self.layout)

    @cached_property
    def hidden(self) -> tuple[Graph, list[Varying]]:
        """Ask only if it `has_hidden`."""
        return self.graph(_NONE)

    def graph(self, wanted: Ints) -> tuple[Graph, list[Varying]]:
        """The factors on hidden nodes that are wanted or not barren, and those of them that vary."""
        lowering = self.lowering
        varying = [*self._potentials, *(each for pair in self._hidden_rows for each in self._distributions(*pair))]
        statements = (each for each in self._model.probs + self._model.parfactors if reads_slot(each.value))
        typical = {id(factor.nodes) for each in statements for factor in lowering.factors(each)}
        graph = lowering.graph(each.factor for each in varying)
        others = [f for f in graph.factors[: len(graph.factors) - len(varying)] if id(f.nodes) not in typical]
        others = [factor for factor in others if factor.nodes.shape[1]]
        graph = replace(graph, factors=(*others, *(each.factor for each in varying)))
        needed = Structure(graph).needed(wanted)
        fixed_part = Structure(replace(graph, factors=tuple(others))).restricted(needed)
        width = graph.nodes.plates.shape[1]
        varying = [own for each in varying if (own := _without_barren(each, needed[each.factor.nodes[:, -1]], width))]
        graph = replace(fixed_part, factors=(*fixed_part.factors, *(each.factor for each in varying)))
        self._check_no_action(graph.factors)
        return graph, varying

    def _add_fixed(self, statement: Prob | Parfactor) -> None:
        for factor in self.lowering.factors(statement):
            if not factor.nodes.shape[1]:
                self.constant += float(np.broadcast_to(factor.table, len(factor.nodes)).sum())
            elif factor.kind != "prob":
                self.has_hidden = True

    def _add_parfactor(self, parfactor: Parfactor) -> None:
        parfactor = without_product_of_logvars(parfactor)
        rows = self.lowering.rows(parfactor, parfactor.value)
        for piece, is_logarithm in log_pieces(parfactor.value):
            spread = self.lowering.spread(piece, rows)[0]
            for batch, (value,) in self._expressions([piece.term], spread, parfactor.span):
                logs = value if is_logarithm else log_weight(value)
                self._add_potential(logs, batch, spread, parfactor.power)

    def _add_prob(self, prob: Prob) -> None:
        rows = self.lowering.rows(prob, prob.child, prob.value)
        seen = self.lowering.known[self.lowering.variables.locate(prob.child, rows)]
        if (seen < 0).any():
            self._hidden_rows.append((prob, rows.take(seen < 0)))
            rows = rows.take(seen >= 0)
            seen = seen[seen >= 0]
        among = prob.child.variable.range
        if among.kind == "truth":
            for batch, (chance,) in self._expressions([prob.value], rows, prob.span):
                self._add_potential(log_truth(chance, seen[batch.rows].astype(np.float64)), batch, rows)
        elif has_named(prob):
            self._add_named(prob, rows, seen)
        else:
            self._add_lists(prob, rows, seen)

    def _add_named(self, prob: Prob, rows: Rows, seen: Ints) -> None:
        """With no table over the child's range, but for the lists among its entries."""
        lists, plain, logarithm = as_observed(prob)
        if lists:
            self._add_lists(lists, rows, seen)
        for batch, (scale, logs) in self._expressions([plain, logarithm], rows, prob.span):
            self._add_potential(log_product(log_weight(scale), logs), batch, rows)

    def _add_lists(self, prob: Prob, rows: Rows, seen: Ints) -> None:
        size = prob.child.variable.range.size
        for batch, (values,) in self._expressions([prob.value], rows, prob.span, prob.child):
            parents = replace(batch, nodes=batch.nodes[:, :-1], ranks=batch.ranks[:, :-1], shape=(*batch.shape[:-1], 1))
            self._add_potential(log_list(values, size, seen[batch.rows].astype(np.float64)), parents, rows)

    def _distributions(self, prob: Prob, rows: Rows) -> Iterator[Varying]:
        among = prob.child.variable.range
        for batch, (values,) in self._expressions([prob.value], rows, prob.span, prob.child):
            is_truth = among.kind == "truth"
            logs = log_truth(values, among.values()[:, None]) if is_truth else log_list(values, among.size)
            yield self._varying("prob", logs, batch)

    def _add_potential(self, logs: Expression, batch: RowBatch, rows: Rows, power: float = 1.0) -> None:
        counts = rows.counts[batch.rows]
        if (batch.nodes[0] == self._draw).all():
            self.records.append((Function(logs, self.layout.size), counts * power))
            return
        repeats = self.lowering.repeats(counts, batch.nodes, batch.ranks)
        powers = np.array(power) if repeats is None else repeats * power
        self._potentials.append(self._varying("potential", log_power(logs, powers), batch))
        self.has_hidden = True

    def _varying(self, kind: Literal["prob", "potential"], logs: Expression, batch: RowBatch) -> Varying:
        function = Function(logs, self.layout.size)
        if (self.lowering.variables.nodes.kinds[batch.nodes[0]] == DERIVED).any():
            # The model is valid at the typical point, so a cell with no value there is one that no world reaches.
            unreached = np.isnan(function.at(self.layout.typical[None])[0])
            function = Function(chosen(fixed(unreached), fixed(0), logs), self.layout.size)
        axes = np.flatnonzero(batch.nodes[0] != self._draw)
        table = np.zeros((1, *(batch.shape[axis] for axis in axes)))
        return Varying(
            Factor(kind, table, batch.nodes[:, axes], batch.ranks[:, axes], batch.span), function, batch.shape
        )

    def _expressions(
        self, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None = None
    ) -> Iterator[tuple[RowBatch, list[Expression]]]:
        for batch, known in self.lowering.tabulated(terms, rows, span, child):
            yield batch, [expression_of(term, batch.scope, self.layout) for term in known]

    def _check_no_action(self, factors: Sequence[Factor]) -> None:
        variables = self.lowering.variables
        for factor in factors:
            if len(free := factor.nodes[variables.nodes.kinds[factor.nodes] == ACTION]):
                message = f"the likelihood depends on the action {variables.name(int(free[0]))}, which is not fixed"
                raise ModelError.at(factor.span, message, "`fix` it, or give the sheet a column with what was done")


def _without_barren(varying: Varying, is_needed: Mask, width: int) -> Varying | None:
    if not is_needed.any():
        return None
    factor = varying.factor.take(is_needed)
    function = varying.function if is_needed.all() else varying.function.take(np.flatnonzero(is_needed))
    return Varying(replace(factor, ranks=widen(factor.ranks, width)), function, varying.shape)
