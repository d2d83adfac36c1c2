"""Grounding over representatives: a statement's groundings, as one row for each pattern of groups and equalities.

Two logvars of one group name the same individual or different ones, and each case is a row that counts its groundings.
So a row is a parfactor in the normal form of Milch, Zettlemoyer, Kersting, Haimes and Kaelbling (2008), "Lifted
probabilistic inference with counting formulas".
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, distinct, expand, row_ids
from pdecm.common.frozen import Frozen
from pdecm.compiler.ir.evaluate import Scope, compute, evaluate
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.rows import Instances, Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Exists, Logvar, TableTerm, Term
from pdecm.compiler.ir.walk import conjuncts, free_logvars, shape, substitute, unordered_pair
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.existence import declared_guard, exists
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.rewriting.rephrasing import dependence, where_terms_count
from pdecm.grammar.diagnostics import LimitError, Span

if TYPE_CHECKING:
    from pdecm.compiler.lifting.range_search import Pairs

ONCE = Rows({}, np.ones(1))  # the grounding of no logvars

_MANY = 1_000  # rows, whose totals are worth keeping


class Grounder(Frozen):
    def __init__(self, groups: Groups, account: MemoryAccount) -> None:
        self.groups = groups
        self._account = account
        self._own_totals: dict[Hashable, tuple[Floats, Mask]] = {}  # for each individual, and whether it is worked out
        self._freeze()

    def rows(self, logvars: Sequence[Logvar], where: Term | None, span: Span, terms: Iterable[Term] = ()) -> Rows:
        """The groundings that pass `where`, and in which all that `terms` mention exists."""
        terms = tuple(terms)
        if not logvars and where is None and all(map(is_simple, terms)):
            return ONCE
        rows = self.extend(ONCE, logvars, where, span, terms)[0]
        if (pair := unordered_pair(where)) is None:
            return rows
        rows = rows.take(self.groups.are_in_order(rows.positions, pair))
        return Rows(rows.positions, rows.counts / (1 + self.groups.are_together(rows.positions, pair)), pair)

    def extend(
        self, rows: Rows, logvars: Sequence[Logvar], where: Term | None, span: Span, terms: Iterable[Term] = ()
    ) -> tuple[Rows, Ints]:
        """Like `rows`, continuing from groundings of other logvars. Also returns the row that each one continues."""
        terms = tuple(terms)
        origin = np.arange(len(rows))
        pending = list(logvars)
        hints = [*conjuncts(where), *_guards(terms)] if len(rows.positions) + len(pending) > 1 else []
        if not hints and len(pending) > 1:
            check_groundings(
                len(rows) * self._fewest_rows(pending), span, self._account, len(rows.positions) + len(pending)
            )
        while pending:
            logvar, pairs = self._next_logvar(rows, pending, hints, span)
            pending.remove(logvar)
            rows, kept = self._add(rows, logvar, pairs, span)
            origin = origin[kept]
            for hint in hints if pending else ():
                if logvar in (used := free_logvars(hint)) and all(other in rows.positions for other in used):
                    passed = np.broadcast_to(compute(hint, self.scope(rows)) != 0, len(rows))
                    rows = rows.take(passed)
                    origin = origin[passed]
        self._account.require(memory.operand_bytes(len(rows), where, *terms), span)
        is_undefined = False
        if where is not None:
            passed = self.exists(where, rows) & ((holds := compute(where, self.scope(rows))) != 0)
            is_undefined = bool((passed & np.isnan(holds)).any())
            rows = rows.take(passed)
            origin = origin[passed]
        for term in terms:
            if len(rows) and not (passed := exists(term, self.scope(rows))).all():
                passed = np.broadcast_to(passed, len(rows))
                rows = rows.take(passed)
                origin = origin[passed]
        if where is not None and is_undefined:
            self.evaluate(where, rows)  # undefined is neither true nor false
        return rows, origin

    def check_count(self, count: int, span: Span) -> None:
        """Before so many groundings are listed."""
        check_groundings(count, span, self._account)

    def require_memory(self, working: float, span: Span) -> None:
        self._account.require(working, span)

    def hold_memory(self, owner: object, count: int) -> None:
        self._account.hold_for(owner, count)

    def evaluate(self, term: Term, rows: Rows) -> Floats:
        """A term without PRVs or actions, for each row."""
        return np.broadcast_to(evaluate(term, self.scope(rows)), len(rows)) if len(rows) else np.zeros(0)

    def exists(self, term: Term, rows: Rows) -> Mask:
        return np.broadcast_to(exists(term, self.scope(rows)), len(rows)) if len(rows) else np.zeros(0, bool)

    def scope(self, rows: Rows, known: Mapping[int, Floats] | None = None) -> Scope:
        """`known` has the values of atoms, and of aggregates over them, by the `id` of the term."""

        def resolve(term: Term) -> Floats:
            if isinstance(term, Exists):
                return self.exists(term.term, rows).astype(np.float64)
            if isinstance(term, Aggregate) and id(term) not in (known or ()):
                return self._total(term, rows)
            return (known or {})[id(term)]

        def inside(aggregate: Aggregate, row: int) -> Scope | None:
            terms = self.instances(aggregate, rows.take(np.array([row]))).terms
            return self.scope(terms) if len(terms) else None

        return Scope(rows.positions, resolve, inside)

    def project(self, rows: Rows, logvars: Sequence[Logvar]) -> tuple[Rows, Ints]:
        """The different groundings of these logvars alone, and the one that each row has."""
        positions = self.representatives(logvars, [rows.positions[logvar] for logvar in logvars])
        ids, first = row_ids(positions, len(rows))
        projected = Rows(
            {logvar: at[first] for logvar, at in zip(logvars, positions, strict=True)}, np.ones(len(first))
        )
        return Rows(projected.positions, self.exact_counts(projected).astype(np.float64)), ids

    def representatives(self, logvars: Sequence[Logvar], positions: Sequence[Ints]) -> list[Ints]:
        """Any individuals, replaced by the first members of their groups, different where they differ."""
        chosen: list[Ints] = []
        for number, (logvar, at) in enumerate(zip(logvars, positions, strict=True)):
            partition = self.groups[logvar.domain]
            if partition.all_single:
                chosen.append(at)
                continue
            earlier = [i for i in range(number) if logvars[i].domain is logvar.domain]
            groups = partition.group_of(at)
            ranks = self._members_in_use(logvar, groups, [chosen[i] for i in earlier])
            for i in earlier:
                ranks = np.where(at == positions[i], partition.rank_of(chosen[i]), ranks)
            chosen.append(partition.member(groups, ranks))
        return chosen

    def exact_counts(self, rows: Rows) -> NDArray[Any]:
        """How many groundings of all their logvars the rows stand for, as integers of any size."""
        is_huge = math.prod(logvar.domain.size for logvar in rows.positions) >= 2**62
        counts = np.ones(len(rows), object if is_huge else np.int64)
        done: list[Logvar] = []
        for logvar, at in rows.positions.items():
            if not self.groups[logvar.domain].all_single:
                earlier = [rows.positions[other] for other in done if other.domain is logvar.domain]
                counts = counts * self._choices(logvar, at, earlier).astype(counts.dtype)
            done.append(logvar)
        if rows.unordered:
            counts = counts // (1 + self.groups.are_together(rows.positions, rows.unordered)).astype(counts.dtype)
        return counts

    def anchored(self, aggregate: Aggregate, rows: Rows) -> tuple[Aggregate, Rows]:
        """The same aggregate, such that rows which differ only in what it ignores share an instance.

        `count(Sick(Y) for Y where Team(Y) == Team(X))` is one number for a whole team, not one for each X.
        """
        named, features = dependence(aggregate)
        others = [logvar for logvar in free_logvars(aggregate) if logvar not in named]
        if not others or not len(rows):
            return aggregate, rows
        scope = self.scope(rows)
        keys = [np.broadcast_to(compute(t, scope), len(rows)) for f in features for t in (f, Exists(f))]
        ids, first = row_ids(keys, len(rows))
        stand_ins = {logvar: Logvar(logvar.name, self.groups.ungrouped(logvar.domain)) for logvar in others}
        positions = {new: rows.positions[old][first[ids]] for old, new in stand_ins.items()}
        rewritten = substitute(aggregate, stand_ins)
        assert isinstance(rewritten, Aggregate)
        return rewritten, Rows({**rows.positions, **positions}, rows.counts)

    def instances(self, aggregate: Aggregate, rows: Rows) -> Instances:
        from pdecm.compiler.lifting import range_search

        outer, of_row = self.project(rows, free_logvars(aggregate))
        start = Rows(outer.positions, np.ones(len(outer)))
        where = aggregate.where
        if len(start) * self._fewest_rows(aggregate.bound) > range_search.FEW_PAIRS:
            where = where_terms_count(aggregate)
        terms, of_term = self.extend(start, aggregate.bound, where, aggregate.span, [aggregate.body])
        return Instances(of_row, outer, terms, of_term)

    def _total(self, aggregate: Aggregate, rows: Rows) -> Floats:
        """One that belongs to an individual, such as its number of neighbours, is worked out once for all its uses."""
        free = free_logvars(aggregate)
        if len(free) != 1 or len(rows) < _MANY or not self.groups[free[0].domain].all_single:
            return self._new_total(aggregate, rows)
        (logvar,) = free
        if (key := shape(aggregate, {logvar: 0})) not in self._own_totals:
            self._own_totals[key] = np.zeros(logvar.domain.size), np.zeros(logvar.domain.size, bool)
            self._account.hold(*self._own_totals[key])
        values, is_known = self._own_totals[key]
        at = rows.positions[logvar]
        if len(new := distinct(at[~is_known[at]])):
            values[new] = self._new_total(aggregate, Rows({logvar: new}, np.ones(len(new))))
            is_known[new] = True
        return values[at]

    def _new_total(self, aggregate: Aggregate, rows: Rows) -> Floats:
        # Rows in a branch that is not taken may hold anything, so what is undefined stays NaN here.
        aggregate, rows = self.anchored(aggregate, rows)
        found = self.instances(aggregate, rows)
        values = np.broadcast_to(compute(aggregate.body, self.scope(found.terms)), len(found.terms))
        return found.totals(aggregate.function, values)

    def _fewest_rows(self, logvars: Sequence[Logvar]) -> int:
        """A lower bound without constraints, which spares building most of a product that is past the limit."""
        count = 1
        for domain, width in Counter(logvar.domain for logvar in logvars).items():
            sizes = self.groups[domain].sizes
            named = [1]  # the rows within the largest group, by how many different members they name
            for _ in range(width):
                named = [n * same + new for n, (same, new) in enumerate(zip([*named, 0], [0, *named], strict=True))]
            count *= max(len(sizes) ** width, sum(named[: sizes.max(initial=0) + 1]))
        return count

    def _next_logvar(
        self, rows: Rows, pending: Sequence[Logvar], hints: Sequence[Term], span: Span
    ) -> tuple[Logvar, Pairs | None]:
        """Prefer a logvar that a constraint ties to those already chosen, so that no cross product is formed."""
        for logvar in pending if rows.positions and hints else ():
            from pdecm.compiler.lifting.joins import join

            candidates = self.scope(self._candidates(rows, logvar))
            if proposal := join(hints, logvar, self.scope(rows), candidates, partial(self.require_memory, span=span)):
                check_groundings(proposal.count, span, self._account, len(rows.positions) + 1)
                return logvar, proposal.pairs()
        return pending[0], None

    def _candidates(self, rows: Rows, logvar: Logvar) -> Rows:
        partition = self.groups[logvar.domain]
        if partition.all_single:
            return Rows({logvar: np.arange(logvar.domain.size)}, np.ones(logvar.domain.size))
        wanted = 1 + sum(other.domain is logvar.domain for other in rows.positions)
        groups, ranks = expand(np.minimum(partition.sizes, wanted))
        return Rows({logvar: partition.member(groups, ranks)}, np.ones(len(groups)))

    def _add(self, rows: Rows, logvar: Logvar, pairs: Pairs | None, span: Span) -> tuple[Rows, Ints]:
        if pairs is None:
            candidates = self._candidates(rows, logvar).positions[logvar]
            check_groundings(len(rows) * len(candidates), span, self._account, len(rows.positions) + 1)
            pairs = np.repeat(np.arange(len(rows)), len(candidates)), np.tile(candidates, len(rows))
        origin, at = pairs
        old = rows.take(origin)
        if self.groups[logvar.domain].all_single:
            return Rows({**old.positions, logvar: at}, old.counts), origin
        earlier = [chosen for other, chosen in old.positions.items() if other.domain is logvar.domain]
        choices = self._choices(logvar, at, earlier)
        if (counts := old.counts * choices).max(initial=0) > limits.ALIKE_GROUNDINGS:
            message = f"this has more than {limits.ALIKE_GROUNDINGS:.0e} groundings, which is the limit"
            raise LimitError.at(span, message, "use smaller domains, or fewer logvars")
        return Rows({**old.positions, logvar: at}, counts).take(choices > 0), origin[choices > 0]

    def _choices(self, logvar: Logvar, at: Ints, earlier: Sequence[Ints]) -> Ints:
        """How many individuals each stands for: itself if named earlier, all the rest if it is next, else none."""
        partition = self.groups[logvar.domain]
        groups = partition.group_of(at)
        ranks = partition.rank_of(at)
        in_use = self._members_in_use(logvar, groups, earlier)
        return np.where(ranks == in_use, partition.sizes[groups] - ranks, ranks < in_use)

    def _members_in_use(self, logvar: Logvar, groups: Ints, earlier: Sequence[Ints]) -> Ints:
        partition = self.groups[logvar.domain]
        in_use = np.zeros_like(groups)
        for other in earlier:
            in_use = np.maximum(in_use, (partition.group_of(other) == groups) * (partition.rank_of(other) + 1))
        return in_use


def check_groundings(count: int, span: Span, account: MemoryAccount, logvars: int = 1) -> None:
    """A grounding takes a column for each logvar, and a comparison for each pair of them."""
    limit = limits.GROUNDINGS * 3**2 // max(logvars, 3) ** 2
    if count > limit:
        which = f" for {logvars} logvars" if limit < limits.GROUNDINGS else ""
        raise LimitError.at(
            span,
            f"this has {count:,} groundings or more that are not alike; the limit{which} is {limit:,}",
            "tie its logvars in `where` by a relation, an equality or a short distance, or use smaller domains",
        )
    account.require(count * (memory.ROW_BYTES + logvars * memory.LOGVAR_BYTES), span)


def is_simple(term: Term) -> bool:
    """A number, or a variable with no logvar and no `where`. It always exists, and tells no individuals apart."""
    return isinstance(term, Const) or (isinstance(term, Atom) and not term.args and term.variable.where is None)


def _guards(terms: Iterable[Term]) -> Iterable[Term]:
    """Constraints that the terms imply: the `where` of each PRV that they mention in every grounding."""
    pending = list(terms)
    while pending:
        term = pending.pop()
        if isinstance(term, Atom):
            yield from conjuncts(declared_guard(term))
        elif isinstance(term, Apply):
            pending.extend(term.operands)
        elif isinstance(term, TableTerm):
            pending.extend(term.args)
        elif isinstance(term, Cases):
            pending.extend(term.conditions[:1])
