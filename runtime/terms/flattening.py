"""Expressions to forms, for all their groundings at once.

What reads only a few PRVs and actions is tabulated by the compiler, so its phrasing cannot matter. The rest is taken
apart operator by operator.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, row_ids, run_starts, totals
from pdecm.compiler.ir.model import Statement
from pdecm.compiler.ir.operators import equal
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Lookup,
    Measure,
    Named,
    Slot,
    Supplied,
    TableTerm,
    Term,
)
from pdecm.compiler.ir.walk import atoms, free_logvars, has_total, is_static, shape
from pdecm.grammar.diagnostics import LimitError, ModelError
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.measures import measured
from pdecm.runtime.terms.operators import TABULATED, Operators
from pdecm.runtime.terms.quantities import Quantities

_FEW_ATOMS = 3
_FEW_CELLS = 4_096
_MANY_CELLS = 4_000_000  # in all the groundings of a product


class Flattener:
    """For the expressions of one statement, which the compiler has found sound."""

    def __init__(self, quantities: Quantities, statement: Statement) -> None:
        self._quantities = quantities
        self._algebra = quantities.algebra
        self._lowering = quantities.lowering
        self._grounder = quantities.lowering.grounder
        self._operators = Operators(quantities.algebra)
        self._span = statement.span

    def forms(self, term: Term, rows: Rows) -> Forms:
        """The term in each grounding. Where a row stands for many, so do the columns on its plates."""
        if not len(rows):
            return Forms.constants(np.zeros(0))
        if is_static(term):
            return Forms.constants(self._grounder.evaluate(term, rows))
        if isinstance(term, Apply) and not _is_linear(term) and has_total(term):
            # A function of a total is worked out once, and not for each grounding that reads it.
            same, firsts = row_ids([rows.positions[logvar] for logvar in free_logvars(term)], len(rows))
            if len(firsts) < len(rows):
                return self.forms(term, rows.take(firsts))[same]
        match term:
            case Atom():
                return self._quantities.numbers(term.variable, self._lowering.variables.locate(term, rows))
            case Measure():
                return self._measured(term, rows)
            case Apply(op="==", operands=(Atom() as atom, other) | (other, Atom() as atom)) if is_static(other):
                values = self._grounder.evaluate(other, rows)
                positions = atom.variable.range.positions(np.where(equal(values, values.round()), values.round(), 0.5))
                return self._quantities.indicators(self._lowering.variables.locate(atom, rows), positions)
            case Apply(op="prod", operands=(Aggregate() as has_zero, *others)):
                parts = replace(has_zero, function="count"), *others
                return self._operators.product(*(self.forms(part, rows) for part in parts))
            case Apply() if _is_linear(term):
                return self._applied(term, rows)
            case Apply(op="/", operands=(dividend, divisor)) if has_total(divisor):
                inverse = Apply("^", (divisor, Const(-1.0)), term.span)
                return self._algebra.product(self.forms(dividend, rows), self.forms(inverse, rows))
            case _ if self._is_short(term, len(rows)):
                return self._tabulated(term, rows)
            case Slot() | Supplied():
                return self._tabulated(term, rows)
            case Apply(op="and" | "or" | "=>"):
                return self._logical(term, rows)
            case Apply():
                return self._applied(term, rows)
            case Named():
                return self.forms(term.body, rows)
            case Lookup():
                return self._looked_up(term, rows)
            case Cases() | TableTerm():
                return self._branches(term, rows)
        assert isinstance(term, Aggregate)
        return self._aggregate(term, rows)

    def plates(self, rows: Rows) -> Ints:
        """[row, plate]. Two members of one group cannot be told apart by their columns."""
        plates, ranks = self._lowering.variables.row_slots(rows)
        if ranks.any():
            self._algebra.circuit.ground(plates[ranks > 0])
        return plates

    def _measured(self, measure: Measure, rows: Rows) -> Forms:
        same, firsts = row_ids([rows.positions[logvar] for logvar in free_logvars(measure)], len(rows))
        rows = rows.take(firsts)
        levels = self._grounder.evaluate(measure.level, rows)
        return measured(self._quantities, measure, self.forms(measure.body, rows), levels)[same]

    def _applied(self, term: Apply, rows: Rows) -> Forms:
        return self._operators.apply(term.op, [self.forms(operand, rows) for operand in term.operands])

    def _is_short(self, term: Term, groundings: int) -> bool:
        if has_total(term):
            return False
        read = {shape(atom, {}): atom.variable for atom in atoms(term)}.values()
        if any(variable in self._quantities.numeric for variable in read):
            return False
        is_few = len(read) <= _FEW_ATOMS or isinstance(term, TableTerm)
        cells = math.prod(variable.range.size for variable in read)
        is_cheaper_apart = isinstance(term, Apply) and term.op in ("*", "and") and cells * groundings > _MANY_CELLS
        if isinstance(term, Apply) and term.op in TABULATED:
            return True
        return len(read) < 2 or (is_few and cells <= _FEW_CELLS and not is_cheaper_apart)

    def _tabulated(self, term: Term, rows: Rows) -> Forms:
        probes = self._lowering.probes([term], rows, self._span)
        parts = [(probe.rows, self._quantities.tabulated(probe.values[0], probe.factor.nodes)) for probe in probes]
        return Forms.gathered(len(rows), parts)

    def _looked_up(self, term: Lookup, rows: Rows) -> Forms:
        """One table, unless an argument is a total or an amount. Then it is a case for each value of that."""
        span = term.span
        for place, (arg, domain) in enumerate(zip(term.args, term.facts.domains, strict=True)):
            if has_total(arg) or any(atom.variable in self._quantities.numeric for atom in atoms(arg)):
                if domain.size > _FEW_CELLS:
                    raise LimitError.at(span, f"{term.facts.name} has too many rows to be looked up by a total")
                values = tuple(map(Const, domain.values().tolist()))
                tests = [self.forms(Apply("==", (arg, value), span), rows) for value in values]
                parts = []
                for taken, value in zip(tests, values, strict=True):
                    args = (*term.args[:place], value, *term.args[place + 1 :])
                    parts.append(self._where_taken(taken, replace(term, args=args), rows))
                return Forms.gathered(len(rows), parts)
        return self._tabulated(term, rows)

    def _logical(self, term: Apply, rows: Rows) -> Forms:
        """Whether some operand decides it. One that logvars and data decide leaves the later ones unread."""
        deciding: list[Forms] = []
        live = np.arange(len(rows))
        for place, operand in enumerate(term.operands):
            with self._guarded(any(len(earlier.row) for earlier in deciding)):
                truths = self.forms(operand, rows.take(live))
            truths = truths.complement if term.op == "and" or (term.op == "=>" and not place) else truths
            deciding.append(truths.summed(live, len(rows)))
            live = live[(truths.lengths > 0) | (truths.constant == 0)]
        decided = self._operators.any_of(deciding, len(rows))
        return decided.complement if term.op == "and" else decided

    def _branches(self, term: Cases | TableTerm, rows: Rows) -> Forms:
        branches = self._conditions(term, rows) if isinstance(term, Cases) else self._matches(term, rows)
        return Forms.gathered(len(rows), [self._where_taken(taken, branch, rows) for taken, branch in branches])

    def _where_taken(self, taken: Forms, branch: Term, rows: Rows) -> tuple[Ints, Forms]:
        live = np.flatnonzero((taken.lengths > 0) | (taken.constant != 0))
        with self._guarded(len(taken.row) > 0):
            values = self.forms(branch, rows.take(live))
        return live, self._algebra.product(taken[live], values)

    def _conditions(self, term: Cases, rows: Rows) -> Iterator[tuple[Forms, Term]]:
        """Whether each branch is taken."""
        left = Forms.constants(np.ones(len(rows)))
        for condition, branch in zip(term.conditions, term.branches, strict=False):
            live = np.flatnonzero((left.lengths > 0) | (left.constant != 0))
            with self._guarded(len(left.row) > 0):
                holds = self.forms(condition, rows.take(live)).summed(live, len(rows))
            yield self._algebra.product(left, holds), branch
            left = self._algebra.product(left, holds.complement)
        if len(term.branches) > len(term.conditions):
            yield left, term.branches[-1]

    def _matches(self, term: TableTerm, rows: Rows) -> Iterator[tuple[Forms, Term]]:
        """Whether each entry is the one that is read."""
        for number, entry in enumerate(term.entries):
            if entry != Const(0):
                marks: Sequence[Term] = [Const(float(other == number)) for other in range(len(term.entries))]
                yield self._tabulated(replace(term, entries=tuple(marks)), rows), entry

    @contextmanager
    def _guarded(self, is_guarded: bool) -> Iterator[None]:
        """For a part that is read only under some plans or worlds. Where it has no value may be none of those."""
        if not is_guarded:
            yield
            return
        try:
            yield
        except ModelError as error:
            raise LimitError(*error.diagnostics) from None

    def _aggregate(self, aggregate: Aggregate, rows: Rows) -> Forms:
        algebra = self._algebra
        aggregate, rows = self._grounder.anchored(aggregate, rows)
        found = self._grounder.instances(aggregate, rows)
        count = len(found.rows)
        outer = self.plates(found.rows)
        if np.any(outer[:, 1:] >= 0):
            algebra.circuit.ground(outer[outer[:, 1] >= 0].ravel())
        kept = outer.max(axis=1, initial=-1)[found.of_term]
        self.plates(found.terms)
        terms = self.forms(aggregate.body, found.terms)

        def total(forms: Forms) -> Forms:
            return algebra.pooled(forms, found.terms.counts, kept).summed(found.of_term, count)

        match aggregate.function:
            case "any":
                totalled = algebra.step(total(algebra.countable(terms)))
            case "all":
                totalled = algebra.step(total(algebra.countable(terms.complement))).complement
            case "max":
                totalled = self._largest(terms, found.of_term, kept, count)
            case "min":
                totalled = -self._largest(-terms, found.of_term, kept, count)
            case "share":
                totalled = total(terms) * (1 / np.maximum(totals(found.of_term, found.terms.counts, count), 1))
            case _:
                totalled = total(terms)
        return totalled[found.of_row]

    def _largest(self, terms: Forms, owners: Ints, kept: Ints, count: int) -> Forms:
        plates = self._algebra.circuit.plate[terms.column]
        if np.any(is_deeper := (plates >= 0) & (plates != kept[terms.row])):
            self._algebra.circuit.ground(plates[is_deeper])
        order = np.argsort(owners, kind="stable")
        filled = owners[order][run_starts(owners[order])]
        largest = self._algebra.maximum(terms[order], np.searchsorted(filled, owners[order]), len(filled))
        return largest.summed(filled, count)


def _is_linear(term: Apply) -> bool:
    if term.op == "*":
        return sum(not is_static(operand) for operand in term.operands) == 1
    return term.op in ("+", "-", "neg", "not") or (term.op == "/" and is_static(term.operands[1]))
