"""Aggregates whose terms all read the same variables, such as `sum((Grade == G) * Risk(G) for G)`.

Such an aggregate is a plain function of those variables, so it is evaluated in its statement's table. A tree of partial
results would list every subset of its terms, though only one value of `Grade` holds at a time.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Mask, row_ids
from pdecm.common.constants import Constants
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.rows import Rows, aggregated
from pdecm.compiler.ir.terms import Aggregate, Atom, Const, Facts, Logvar, Lookup, Term, Variable
from pdecm.compiler.ir.walk import children, free_logvars, is_static, rebuild, shape, transformed
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.existence import mentions
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.grammar.diagnostics import LimitError

Shared = Atom | Aggregate
Values = Mapping[Hashable, Floats]  # by stand-in, or by shape: [*cell, row], where any axis may have length 1


def shared_parts(aggregate: Aggregate) -> list[Shared] | None:
    """The atoms and inner aggregates that its terms read; None if a term reads one of its own."""
    parts: dict[Hashable, Shared] = {}
    pending: list[tuple[Term, set[Logvar]]] = [(aggregate.body, set(aggregate.bound))]
    while pending:
        term, bound = pending.pop()
        if is_static(term):
            continue
        if isinstance(term, Shared) and bound.isdisjoint(free_logvars(term)):
            parts.setdefault(shape(term, {}), term)
        elif isinstance(term, Atom):
            return None
        else:
            inner = bound.union(term.bound) if isinstance(term, Aggregate) else bound
            pending += [(child, inner) for child in children(term)]
    return list(parts.values())


def with_actions_as_data(term: Term, decided: Mapping[Variable, Facts]) -> Term:
    """Under a plan, the terms of `sum(Weight(A) * Return(Scenario, A) for A)` read only the scenario."""

    def as_data(part: Term) -> Term:
        if isinstance(part, Atom) and part.variable in decided:
            return Lookup(decided[part.variable], part.args, part.span)
        return part

    def in_sums(part: Term) -> Term:
        if not isinstance(part, Aggregate) or part.function != "sum" or shared_parts(part) is not None:
            return part
        changed = replace(part, body=transformed(part.body, as_data))
        return changed if shared_parts(changed) else part

    return transformed(term, in_sums)


class ExclusiveParts:
    """Each part is replaced by a variable of its own, by which it is known however its logvars are renamed."""

    def __init__(self, aggregate: Aggregate, grounder: Grounder, account: MemoryAccount) -> None:
        self.parts = parts = shared_parts(aggregate) or []
        self._grounder = grounder
        self._account = account
        self._stand_ins = {shape(part, {}): _stand_in(part) for part in parts}
        self._aggregate = replace(aggregate, body=self._with_stand_ins(aggregate.body))
        self._written = aggregate

    def uses(self, rows: Rows) -> Iterator[tuple[Shared, Mask]]:
        """Each part, with the rows in which some term mentions it."""
        used = {stand_in.variable: np.zeros(len(rows), bool) for stand_in in self._stand_ins.values()}
        for key, live in self._mentioned(self._aggregate, rows):
            used[key] |= live
        return zip(self.parts, used.values(), strict=True)

    def values(self, rows: Rows, parts: Values) -> Floats:
        """From the values of its parts. NaN where a term is undefined."""
        own: Values = {stand_in.variable: parts[key] for key, stand_in in self._stand_ins.items()}
        return self._total(self._aggregate, rows, own)

    def inside(self, rows: Rows, parts: Values, row: int) -> Scope | None:
        """The scope of one row's terms, in which to find the one that is undefined."""
        terms = self._grounder.instances(self._written, rows.take(np.array([row]))).terms
        own = {key: values[..., [min(row, values.shape[-1] - 1)]] for key, values in parts.items()}
        return self._scope(terms, own) if len(terms) else None

    def _with_stand_ins(self, term: Term) -> Term:
        if isinstance(term, Shared) and (key := shape(term, {})) in self._stand_ins:
            return self._stand_ins[key]
        return rebuild(term, [self._with_stand_ins(child) for child in children(term)])

    def _mentioned(self, aggregate: Aggregate, rows: Rows) -> Iterator[tuple[Variable, Mask]]:
        aggregate, rows = self._grounder.anchored(aggregate, rows)
        found = self._grounder.instances(aggregate, rows)
        if not len(found.terms):
            return
        for mention, live in mentions(aggregate.body, self._grounder.scope(found.terms)):
            inner: list[tuple[Variable, Mask]] = []
            if isinstance(mention, Atom):
                inner = [(mention.variable, np.ones(len(found.terms), bool))]
            elif isinstance(mention, Aggregate) and not is_static(mention):
                inner = list(self._mentioned(mention, found.terms))
            for key, used in inner:
                yield key, np.bincount(found.of_term[live & used], minlength=len(found.rows))[found.of_row] > 0

    def _total(self, aggregate: Aggregate, rows: Rows, parts: Values) -> Floats:
        grounder = self._grounder
        aggregate, rows = grounder.anchored(aggregate, rows)
        outer, of_row = grounder.project(rows, free_logvars(aggregate))
        varying = [line for each in parts.values() if each.shape[-1] > 1 for line in each.reshape(-1, len(rows))]
        instance, first = row_ids([of_row, *varying], len(rows))
        start = Rows(outer.take(of_row[first]).positions, np.ones(len(first)))
        terms, owner = grounder.extend(start, aggregate.bound, aggregate.where, aggregate.span, [aggregate.body])
        sizes = np.broadcast_shapes(*(each.shape[:-1] for each in parts.values()))
        if (cells := math.prod(sizes)) * len(terms) > limits.FACTOR_CELLS:
            message = f"the terms of this aggregate need more than the limit of {limits.FACTOR_CELLS:,} cells"
            raise LimitError.at(aggregate.span, message, "let them depend on fewer PRVs, or on fewer different data")
        working = cells * len(terms) * 2 * memory.CELL_BYTES  # each cell has its owner and its count too
        self._account.require(working + memory.operand_bytes(cells * len(terms), aggregate.body), aggregate.span)
        own = {key: each[..., first[owner]] if each.shape[-1] > 1 else each for key, each in parts.items()}
        body = compute(aggregate.body, self._scope(terms, own)) if len(terms) else np.zeros(0)
        values = np.broadcast_to(body, (*sizes, len(terms)))
        totals = aggregated(aggregate.function, values, terms.counts, owner, len(first))
        return totals[..., instance] if len(first) > 1 else totals

    def _scope(self, terms: Rows, parts: Values) -> Scope:
        static = self._grounder.scope(terms)

        def resolve(term: Term) -> Floats:
            if isinstance(term, Atom) and term.variable in parts:
                return parts[term.variable]
            if (key := shape(term, {})) in parts:
                return parts[key]
            if isinstance(term, Aggregate) and not is_static(term):
                return self._total(term, terms, parts)
            return static.resolve(term)

        return Scope(
            terms.positions, resolve, lambda inner, row: static.inside(inner, row) if is_static(inner) else None
        )


def _always_exists(part: Atom) -> bool:
    pairs = zip(part.args, part.variable.logvars, strict=True)
    return part.variable.where is None and all(_is_within(arg, logvar.domain) for arg, logvar in pairs)


def _is_within(arg: Term, domain: Constants) -> bool:
    if isinstance(arg, Const):
        return bool(domain.positions(np.array([arg.value]))[0] >= 0)
    return isinstance(arg, Logvar) and arg.domain is domain


def _stand_in(part: Shared) -> Atom:
    """Without arguments where they cannot drop a term, so that the rows of many individuals share one instance."""
    if isinstance(part, Atom) and not _always_exists(part):
        return replace(part, variable=replace(part.variable))
    values = part.variable.range if isinstance(part, Atom) else Constants("integer", 1)  # of an aggregate: never read
    return Atom(Variable("part", "prv", (), values, None, (), part.span), (), part.span)
