"""Linearisation: a `require` on actions alone, as inequalities over sums of small tables, and forbidden cells.

An inequality that holds only under a condition gets a big-M term, as large as its greatest excess. A `max` or `abs` on
the smaller side gives one inequality for each candidate.

Williams (2013), "Model Building in Mathematical Programming".
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.common.limits import FACTOR_CELLS
from pdecm.compiler.ir.evaluate import evaluate
from pdecm.compiler.ir.graph import ACTION, Factor
from pdecm.compiler.ir.model import Require
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.restrictions import Summand
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Const, Term
from pdecm.compiler.ir.walk import has_measure, has_total, is_static, table_cells
from pdecm.compiler.lowering.factor_builder import FactorBuilder
from pdecm.compiler.lowering.tabulation import RowBatch
from pdecm.compiler.rewriting.fusing import signed_summands

_MOST_BENDS = 4  # each multiplies the inequalities
_FEW_CELLS = 1_000  # of a comparison that is a table, which keeps alike individuals together
_MOST_CELLS = 2_000_000  # of all the groundings of a larger table
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


class NotLinear(Exception):
    """The condition depends on chance, or on totals in some other way than by comparing their sum."""


class Inequality(Struct, frozen=True, eq=False):
    """For each grounding, the summands come to its limit at most."""

    groundings: Rows
    summands: list[Summand]
    limits: Floats


def linearise(builder: FactorBuilder, require: Require) -> tuple[list[Inequality], list[Factor]]:
    if require.probability is not None or has_measure(require.condition):
        raise NotLinear
    walk = _Walk(builder, require)
    walk.demand(require.condition, builder.rows(require, require.condition), ())
    return walk.inequalities, walk.forbidden


def _is_comparison(term: Term) -> bool:
    return isinstance(term, Apply) and term.op in ("<", "<=", ">", ">=", "==")


def _is_convex(factor: float, term: Term) -> bool:
    name = term.function if isinstance(term, Aggregate) else term.op if isinstance(term, Apply) else ""
    return name in (("abs", "max") if factor > 0 else ("min",)) and has_total(term)


class _Sum(Struct):
    """For each grounding: a constant plus summands, and the most that they can come to."""

    summands: list[Summand]
    constant: Floats
    most: Floats
    finest: float = np.inf  # the smallest step that a table takes


class _Walk:
    def __init__(self, builder: FactorBuilder, require: Require) -> None:
        self.builder = builder
        self.grounder = builder.grounder
        self.span = require.span
        self.inequalities: list[Inequality] = []
        self.forbidden: list[Factor] = []

    def demand(self, term: Term, rows: Rows, guards: tuple[Term, ...]) -> None:
        """The term must hold in each of these groundings in which all the guards do."""
        if not len(rows):
            return
        match term:
            case Apply(op="and"):
                for operand in term.operands:
                    self.demand(operand, rows, guards)
            case _ if not has_total(term) and not (_is_comparison(term) and table_cells(term) > _FEW_CELLS):
                self._forbid(term, rows, guards)
            case Aggregate(function="all"):
                self.demand(term.body, self._within(term, rows), guards)
            case Aggregate(function="any"):
                count = Aggregate("count", term.body, term.bound, term.where, term.span)
                self._at_most(Const(1), count, rows, guards, strict=False)
            case Apply(op="not", operands=(operand,)):
                self.demand(self._negated(operand), rows, guards)
            case Apply(op="=>", operands=(premise, conclusion)):
                self._either([self._not(premise), conclusion], rows, guards)
            case Apply(op="or"):
                self._either(list(term.operands), rows, guards)
            case Cases() if not any(map(has_total, term.conditions)):
                for number, branch in enumerate(term.branches):
                    earlier = term.conditions[:number]
                    own = term.conditions[number : number + 1]
                    self._either([*earlier, *map(self._not, own), branch], rows, guards)
            case Apply(op="<" | "<=" | ">" | ">=" | "==", operands=(left, right)):
                if term.op[0] != ">":
                    self._at_most(left, right, rows, guards, strict=term.op == "<")
                if term.op[0] != "<":
                    self._at_most(right, left, rows, guards, strict=term.op == ">")
            case _:
                raise NotLinear

    def _not(self, term: Term) -> Term:
        return Apply("not", (term,), self.span)

    def _negated(self, term: Term) -> Term:
        """With the `not` moved one step inwards."""
        match term:
            case Apply(op="not", operands=(operand,)):
                return operand
            case Apply(op="and" | "or"):
                return Apply("or" if term.op == "and" else "and", tuple(map(self._not, term.operands)), term.span)
            case Apply() if term.op in _OPPOSITES:
                return Apply(_OPPOSITES[term.op], term.operands, term.span)
            case Aggregate(function="any" | "all"):
                function = "all" if term.function == "any" else "any"
                return Aggregate(function, self._not(term.body), term.bound, term.where, term.span)  # type: ignore[arg-type]
        raise NotLinear

    def _within(self, aggregate: Aggregate, rows: Rows) -> Rows:
        return self.grounder.extend(rows, aggregate.bound, aggregate.where, aggregate.span, [aggregate.body])[0]

    def _either(self, terms: list[Term], rows: Rows, guards: tuple[Term, ...]) -> None:
        """One of the terms must hold: the one with a total, wherever none of the others does."""
        totals = [term for term in terms if has_total(term)] or terms[-1:]
        if len(totals) > 1:
            raise NotLinear
        for term in terms:
            if term is not totals[0] and is_static(term):
                rows = rows.take(self.grounder.evaluate(term, rows) == 0)
            elif term is not totals[0]:
                guards = (*guards, self._not(term))
        self.demand(totals[0], rows, guards)

    def _batches(self, term: Term, rows: Rows) -> list[RowBatch]:
        cells = table_cells(term)
        if has_total(term) or cells * len(rows) > (_MOST_CELLS if cells > _FEW_CELLS else FACTOR_CELLS):
            raise NotLinear
        batches = list(self.builder.tabulator.batches([term], rows, self.span))
        if any(np.any(self.builder.variables.nodes.kinds[batch.nodes] != ACTION) for batch in batches):
            raise NotLinear
        return batches

    def _forbid(self, term: Term, rows: Rows, guards: tuple[Term, ...]) -> None:
        for guard in reversed(guards):
            term = Apply("=>", (guard, term), self.span)
        for batch in self._batches(term, rows):
            table = batch.table(np.where(evaluate(term, batch.scope) == 0, -np.inf, 0.0))
            self.forbidden.append(Factor("utility", table, batch.nodes, batch.ranks, self.span))

    def _at_most(self, left: Term, right: Term, rows: Rows, guards: tuple[Term, ...], strict: bool) -> None:
        difference = Apply("-", (left, right), self.span)
        if cases := self._worst_cases(difference, rows):
            for case, own in cases:
                self._at_most(case, Const(0), own, guards, strict)
            return
        if np.any(rows.counts > 1):
            raise NotLinear  # a row would have to tell one member of a group from the rest
        excess = self._sum(difference, rows, np.ones(len(rows)))
        limits = -excess.constant
        if strict:
            limits = limits - np.maximum(np.minimum(1e-12 * np.abs(limits), 0.5), 1e-9 * min(excess.finest, 1))
        big_m = np.ceil(np.maximum(excess.most - limits, 0))
        for guard in guards:
            lifted = self._sum(self._not(guard), rows, -big_m)
            excess.summands += lifted.summands
            limits = limits - lifted.constant
        self.inequalities.append(Inequality(rows, excess.summands, limits))

    def _worst_cases(self, term: Term, rows: Rows) -> list[tuple[Term, Rows]]:
        """A sum with an `abs` or a `max` in it is at most 0 if it is so with each candidate in that place."""
        parts = list(signed_summands(term, 1))
        bends = [place for place, (factor, part) in enumerate(parts) if _is_convex(factor, part)]
        if not 0 < len(bends) <= _MOST_BENDS:
            return []
        factor, bend = parts.pop(bends[0])
        if isinstance(bend, Aggregate):
            rows, origin = self.grounder.extend(outer := rows, bend.bound, bend.where, bend.span, [bend.body])
            if not np.bincount(origin, minlength=len(outer)).all():
                raise NotLinear  # the largest of none is an error, which evaluating it reports
            candidates = [(factor, bend.body)]
        else:
            assert isinstance(bend, Apply)
            signs = (1, -1) if bend.op == "abs" else (1,)
            candidates = [(sign * factor, operand) for operand in bend.operands for sign in signs]
        sums = ([Apply("*", (Const(f), part), self.span) for f, part in (each, *parts)] for each in candidates)
        return [(Apply("+", (Const(0), *terms), self.span), rows) for terms in sums]

    def _sum(self, term: Term, rows: Rows, scales: Floats) -> _Sum:
        total = _Sum([], np.zeros(len(rows)), np.zeros(len(rows)))
        for piece in pieces(term):
            spread, origin = self.builder.spread(piece, rows)
            for batch in self._batches(piece.term, spread):
                owners = origin[batch.rows]
                counts = spread.counts[batch.rows]
                table = batch.table(evaluate(piece.term, batch.scope)) * scales[owners].reshape(
                    -1, *[1] * len(batch.shape)
                )
                if not batch.shape:
                    total.constant += np.bincount(owners, table * counts, len(rows))
                    continue
                total.most += np.bincount(owners, table.reshape(len(table), -1).max(1) * counts, len(rows))
                total.finest = min(total.finest, float(np.abs(table[table != 0]).min(initial=np.inf)))
                if (repeats := self.builder.tabulator.repeats(counts, batch.nodes, batch.ranks)) is not None:
                    table = table * repeats.reshape(-1, *[1] * len(batch.shape))
                total.summands.append(Summand(Factor("utility", table, batch.nodes, batch.ranks, self.span), owners))
        return total
