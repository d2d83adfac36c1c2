"""A model's statements on given groups, lowered to factors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, joined
from pdecm.common.frozen import FrozenDict
from pdecm.compiler.ir.entries import (
    LIST_TOLERANCE,
    ROUNDING,
    as_observed,
    has_named,
)
from pdecm.compiler.ir.evaluate import cell, first_cell
from pdecm.compiler.ir.graph import Factor, Graph, Origin, Probe
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.means import without_expected
from pdecm.compiler.ir.model import Model, Parfactor, Prob, Query, Statement, Utility
from pdecm.compiler.ir.pieces import TermPiece, log_pieces, pieces
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.slots import own_ranks
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.supports import check_total
from pdecm.compiler.ir.terms import Aggregate, Atom, Facts, Term, Variable
from pdecm.compiler.ir.walk import has_total, subterms
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.lowering.aggregates import Totals
from pdecm.compiler.lowering.exclusive_cases import with_actions_as_data
from pdecm.compiler.lowering.gates.factoring import Factoring
from pdecm.compiler.lowering.node_table import NodeTable
from pdecm.compiler.lowering.plain_tables import PlainTable, Weight, plain_table, stacks
from pdecm.compiler.lowering.tabulation import RowBatch, spread_to
from pdecm.compiler.lowering.variables import Assignment, Variables
from pdecm.compiler.rewriting.connectives import with_aggregated_connectives
from pdecm.compiler.rewriting.fusing import fused
from pdecm.compiler.rewriting.rephrasing import with_guarded_terms, without_product_of_logvars
from pdecm.grammar.diagnostics import Diagnostic, LimitError, ModelError, Span


class FactorBuilder:
    """Lowers each statement when it is first asked for, and keeps the result."""

    def __init__(self, model: Model, groups: Groups, given: tuple[Assignment, ...], host: Host, beside: int) -> None:
        self.model = model
        self.account = MemoryAccount(host, groups, beside)
        self.grounder = Grounder(groups, self.account)
        self._table = NodeTable(groups, self.account)
        self.variables = Variables(model, self.grounder, self._table)
        self.known, self.pinned_by = self.variables.pinned(model.pins)
        for assignment in given:
            self.known = np.where(self.known < 0, assignment.on(self.variables), self.known)
        self._totals = Totals(self.variables, self._table, self.known, model, self._plain_probs, host)
        self.tabulator = self._totals.tabulator
        self._factoring = Factoring(model, self._table, self._totals, self._conditionals)
        self._rows: dict[tuple[object, ...], tuple[Rows, tuple[Term, ...]]] = {}  # the terms keep their ids alive
        families = self.variables.families  # whose rows most statements can share
        self._all_groundings = {each.logvars: families[each].rows for each in families if each.where is None}
        self._factors: dict[Statement, tuple[Factor, ...]] = {}
        self._too_large: dict[Statement, tuple[Diagnostic, ...]] = {}  # so that each solver need not find it out

    def wider_readers(self, statements: Sequence[Statement]) -> tuple[Term, ...]:
        """The terms of these queries, if they read values of a total that the model's statements cut off."""
        asked = [s for s in statements if isinstance(s, Query) and (not s.targets or any(map(has_total, terms_of(s))))]
        return self._totals.cut_offs.wider_readers(asked) if asked else ()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_rows": {}}  # ids mean nothing in another process

    def rows(self, statement: Statement, *terms: Term) -> Rows:
        if (key := (statement, *map(id, terms))) not in self._rows:
            whole = None if statement.where is not None else self._all_groundings.get(statement.logvars)
            if whole is None:
                rows = self.grounder.rows(statement.logvars, statement.where, statement.span, terms)
            else:
                rows = self.grounder.extend(whole, (), None, statement.span, terms)[0]
            self.account.hold(rows.counts, *rows.positions.values())  # even if shared, which errs on the safe side
            self._rows[key] = rows, terms
        return self._rows[key][0]

    def factors(self, statement: Prob | Parfactor | Utility) -> tuple[Factor, ...]:
        if statement in self._too_large:
            raise LimitError(*self._too_large[statement])
        if statement not in self._factors:
            if not isinstance(statement, Utility) and (plain := self.plain_factors.get(statement)):
                parts = self._factoring.of_table(statement, self.plain_tables[statement])
                return self._factors.setdefault(statement, tuple(part.frozen() for part in parts) or (plain,))
            if isinstance(statement, Utility):
                rows = self.rows(statement, statement.value)
                found = self.summands(without_expected(statement.value), rows, statement.span)
            else:
                found = self._prob(statement) if isinstance(statement, Prob) else self._parfactor(statement)
            try:
                self._factors[statement] = tuple(factor.frozen() for factor in found)
            except LimitError as error:
                if type(error) is LimitError:  # and not a lack of time
                    self._too_large[statement] = tuple(error.diagnostics)
                raise
            for factor in self._factors[statement]:
                self.account.hold(factor.table, factor.nodes, factor.ranks)
        return self._factors[statement]

    @cached_property
    def plain_tables(self) -> Mapping[Weight, PlainTable]:
        statements: tuple[Weight, ...] = self.model.probs + self.model.parfactors
        single_nodes = self.variables.single_nodes
        return FrozenDict({each: table for each in statements if (table := plain_table(each, single_nodes))})

    @cached_property
    def plain_factors(self) -> Mapping[Weight, Factor]:
        """A stack with a fault is left out. Its statements are then lowered one by one, and each reports its own."""
        found: dict[Weight, Factor] = {}
        for stack in stacks(self.plain_tables, self.known, self.variables.nodes.sizes):
            if np.isnan(stack.values).any():
                continue
            first = stack.statements[0]
            counts = np.ones(len(stack.statements))
            with suppress(ModelError, LimitError):
                self.account.require(stack.values.size * memory.CELL_BYTES, first.span)
                if isinstance(first, Prob):
                    (factor,) = self._conditional(first, stack.batch, stack.values, counts)
                else:
                    factor = self._potential(first, stack.batch, stack.values, counts, is_logarithm=False)
                self.account.hold(factor.table, factor.nodes)
                found.update(zip(stack.statements, stack.split(factor.frozen()), strict=True))
        return FrozenDict(found)

    def summands(self, term: Term, rows: Rows, span: Span) -> Iterator[Factor]:
        for piece in pieces(term):
            spread = self.spread(piece, rows)[0]
            for batch, (values,) in self._evaluated([piece.term], spread, span):
                table = batch.table(values)
                yield self._factor("utility", table, spread.counts[batch.rows], batch.nodes, batch.ranks, span)

    def spread(self, piece: TermPiece, rows: Rows) -> tuple[Rows, Ints]:
        origin = np.arange(len(rows))
        for level in piece.levels:
            rows, kept = self.grounder.extend(rows, level.bound, level.where, level.span, [level.body])
            origin = origin[kept]
        return rows, origin

    def probes(self, terms: Sequence[Term], rows: Rows, span: Span) -> Iterator[Probe]:
        for batch, values in self._evaluated(terms, rows, span):
            factor = Factor("probe", np.zeros((1, *batch.shape)), batch.nodes, batch.ranks, span)
            yield Probe(factor.frozen(), batch.rows, tuple(map(batch.table, values)))

    def graph(self, extra: Iterable[Factor] = ()) -> Graph:
        extra = tuple(extra)
        weights = [f for statement in self.model.probs + self.model.parfactors for f in self.factors(statement)]
        weights += self._unweighted(weights)
        if self.model.logvars and any(family.rows.unordered for family in self.variables.families.values()):
            from pdecm.compiler.lowering.mirrors import with_mirrors

            weights = list(with_mirrors(weights, self.variables, self.known))
        return replace(self._totals.graph(weights, extra), held_bytes=self.model.data_bytes + self.account.held_bytes)

    def tabulated(
        self, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None = None
    ) -> Iterator[tuple[RowBatch, Sequence[Term]]]:
        """Each batch, with the terms as its scope knows them."""
        terms = fused(list(map(with_aggregated_connectives, terms)))
        if any(map(has_total, terms)) and self._decided:
            terms = [with_actions_as_data(term, self._decided) for term in terms]
        try:
            batches = self.tabulator.batches(terms, rows, span, child)
        except ModelError:  # an aggregate's term is undefined, but perhaps only where its branch is not taken
            terms = [with_guarded_terms(term) for term in terms]
            batches = self.tabulator.batches(terms, rows, span, child)
        return ((batch, terms) for batch in batches)

    @cached_property
    def _decided(self) -> dict[Variable, Facts]:
        """The values of each action that is wholly known, and none of whose individuals stands for another."""
        found = {}
        for action, family in self.variables.families.items():
            domains = tuple(logvar.domain for logvar in action.logvars)
            known = self.known[family.first : family.first + len(family.rows)]
            is_whole = action.kind == "action" and 1 < len(known) == math.prod(each.size for each in domains)
            if is_whole and (known >= 0).all():
                keys = np.column_stack([family.rows.positions[logvar] for logvar in action.logvars])
                found[action] = Facts(action.name, domains, keys, action.range.values(known), math.nan, action.range)
        return found

    def _evaluated(
        self, terms: Sequence[Term], rows: Rows, span: Span, child: Atom | None = None
    ) -> Iterator[tuple[RowBatch, list[Floats]]]:
        for batch, known in self.tabulated(terms, rows, span, child):
            yield batch, [self.tabulator.evaluate(term, batch) for term in known]

    def _plain_probs(self, nodes: Ints) -> list[Factor]:
        """The factors of the `prob`s for these nodes' PRVs. Those with aggregates may be the ones being lowered."""
        found: list[Factor] = []
        for prob in self.model.probs:
            is_wanted = self.variables.families[prob.child.variable].holds(nodes).any()
            if is_wanted and not any(isinstance(part, Aggregate) for part in subterms(prob.value)):
                with suppress(LimitError):
                    found += self.factors(prob)
        return found

    def _unweighted(self, weights: Sequence[Factor]) -> Iterator[Factor]:
        """A weight of 1 on each unobserved PRV that has none of its own, since its values still count towards Z."""
        bare = np.append(self.known < 0, np.zeros(self._table.count - len(self.known), bool))
        bare[joined(factor.nodes[:, -1] if factor.kind == "prob" else factor.nodes for factor in weights)] = False
        for variable, nodes in self.variables.by_variable(bare):
            if variable.kind == "prv":
                yield self.marginals(variable, nodes, "potential")

    def marginals(self, variable: Variable, nodes: Ints, kind: Literal["probe", "potential"] = "probe") -> Factor:
        ranks = own_ranks(self.variables.nodes.plates[nodes])[:, None]
        return Factor(kind, np.zeros((1, variable.range.size)), nodes[:, None], ranks, variable.span).frozen()

    def _factor(
        self,
        kind: Literal["potential", "utility"],
        table: Floats,
        counts: Floats,
        nodes: Ints,
        ranks: Ints,
        span: Span,
        origin: Origin | None = None,
    ) -> Factor:
        largest = max(table.max(initial=0), -table.min(initial=0) if kind == "utility" else 0)
        check_total(float(largest) * float(counts.sum()), span)
        if (repeats := self.tabulator.repeats(counts, nodes, ranks)) is not None:
            table = table * repeats.reshape(-1, *[1] * nodes.shape[1])
            origin = origin and replace(origin, powers=repeats * (1 if origin.powers is None else origin.powers))
        return Factor(kind, table, nodes, ranks, span, origin and replace(origin, table=table)).frozen()

    def _parfactor(self, parfactor: Parfactor) -> Iterator[Factor]:
        parfactor = without_product_of_logvars(parfactor)
        rows = self.rows(parfactor, parfactor.value)
        for piece, is_logarithm in log_pieces(parfactor.value):
            spread = self.spread(piece, rows)[0]
            for batch, (values,) in self._evaluated([piece.term], spread, parfactor.span):
                yield self._potential(parfactor, batch, values, spread.counts[batch.rows], is_logarithm)

    def _potential(
        self, parfactor: Parfactor, batch: RowBatch, values: Floats, counts: Floats, is_logarithm: bool
    ) -> Factor:
        span = parfactor.span
        if not is_logarithm:
            self._refuse(values < 0, values, batch, span, f"the potential of {parfactor.name} is negative: {{}}")
            values = np.maximum(values, 0)
        table = batch.table((values if is_logarithm else _log(values)) * parfactor.power)
        form: Literal["logarithm", "weight"] = "logarithm" if is_logarithm else "weight"
        origin = Origin(form, batch.table(values), table, None, np.array([parfactor.power], float))
        return self._factor("potential", table, counts, batch.nodes, batch.ranks, span, _if_small(origin))

    def _prob(self, prob: Prob) -> Iterator[Factor]:
        rows = self.rows(prob, prob.child, prob.value)
        if has_named(prob) and (is_seen := self.pinned_by[self.variables.locate(prob.child, rows)] >= 0).any():
            yield from self._likelihood(prob, rows.take(is_seen))
            rows = rows.take(~is_seen)
        yield from self._factoring.of_formula(prob, rows, self._over_range)

    def _likelihood(self, prob: Prob, rows: Rows) -> Iterator[Factor]:
        """Of observed values under named distributions, with no table over the child's range."""
        lists, plain, logarithm = as_observed(prob)
        if lists:
            yield from self._over_range(lists, rows)
        for batch, (scale, logs) in self._evaluated([plain, logarithm], rows, prob.span):
            table = batch.table(logs + _log(scale))
            yield self._factor("potential", table, rows.counts[batch.rows], batch.nodes, batch.ranks, prob.span)

    def _over_range(self, prob: Prob, rows: Rows) -> Iterator[Factor]:
        for batch, (values,) in self._evaluated([prob.value], rows, prob.span, prob.child):
            yield from self._conditional(prob, batch, values, rows.counts)

    def _conditionals(
        self, prob: Prob, terms: Sequence[Term], rows: Rows
    ) -> Iterator[tuple[RowBatch, list[Floats], list[Floats]]]:
        """The ln chances of the child, with each of these terms in the place of the `prob`'s own."""
        for batch, values in self._evaluated(terms, rows, prob.span, prob.child):
            yield batch, values, [self._distribution(prob, batch, each).table for each in values]

    def _conditional(self, prob: Prob, batch: RowBatch, values: Floats, counts: Floats) -> Iterator[Factor]:
        """A factor for the rows whose child is hidden, and one for the others. `batch.rows` picks from `counts`."""
        span = prob.span
        whole = self._distribution(prob, batch, values)
        factor = Factor("prob", whole.table, batch.nodes, batch.ranks, span, origin := _if_small(whole))
        seen = self.known[batch.nodes[:, -1]]
        at = (seen >= 0).nonzero()[0]
        if len(at) < len(seen):
            yield factor.take(seen < 0) if len(at) else factor
        if len(at):
            likelihood = np.broadcast_to(whole.table, (len(seen), *batch.shape))[at, ..., seen[at]]
            origin = origin and replace(origin.take(at), seen=seen[at])
            nodes = batch.nodes[at, :-1]
            ranks = batch.ranks[at, :-1]
            yield self._factor("potential", likelihood, counts[batch.rows[at]], nodes, ranks, span, origin)

    def _distribution(self, prob: Prob, batch: RowBatch, values: Floats) -> Origin:
        variable = prob.child.variable
        span = prob.span
        is_truth = variable.range.kind == "truth"
        values = values.reshape((1,) * (len(batch.shape) + 1 - values.ndim) + values.shape)
        outside = (values < -ROUNDING) | (values > 1 + (ROUNDING if is_truth else LIST_TOLERANCE))
        self._refuse(
            outside, values, batch, span, f"a probability of {variable.name} is {{}}", "it must be from 0 to 1"
        )
        if is_truth:
            values = values[..., :1, :].clip(0, 1)
            with np.errstate(divide="ignore"):
                logs = np.concatenate([np.log1p(-values), np.log(values)], axis=-2)
            return Origin("truth", batch.table(values), batch.table(logs))
        values = spread_to(np.maximum(values, 0), (*values.shape[:-2], variable.range.size, values.shape[-1]))
        total = values.sum(-2, keepdims=True)
        message = f"the probabilities of {variable.name} sum to {{}}"
        self._refuse(np.abs(total - 1) > LIST_TOLERANCE, total, batch, span, message, "they must sum to 1")
        if not total.all():  # where it cannot occur, any distribution serves
            values = np.where(total > 0, values, 1.0)
            total = values.sum(-2, keepdims=True)
        return Origin("list", batch.table(values), batch.table(_log(values / total)))

    def _refuse(
        self, wrong: Mask, values: Floats, batch: RowBatch, span: Span, message: str, hint: str | None = None
    ) -> None:
        if (wrong := self.tabulator.occurring(wrong, batch)).any():
            index = first_cell(wrong)
            raise ModelError.at(
                span, message.format(f"{cell(values, index):.12g}") + batch.scope.describe(index[-1]), hint
            )


def _if_small(origin: Origin) -> Origin | None:
    return origin if origin.values.size <= limits.DECIMAL_CELLS else None


def _log(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(values))
