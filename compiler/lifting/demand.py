"""Which groundings some statements depend on, found without listing the others.

A *pattern* names the individuals in some of a PRV's arguments, and stands for all individuals in the rest. Patterns
pass from a `prob`'s child to its parents, as a goal's bindings do in magic sets: Bancilhon, Maier, Sagiv and Ullman
(1986), "Magic sets and other strange ways to implement logic programs". Where individuals grow too many to name, a
pattern is widened, so the result may hold more than the ancestors, but never less.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, find_rows, row_ids
from pdecm.compiler.ir.evaluate import argument, compute
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Parfactor, Prob, Statement
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Logvar, Term, Variable
from pdecm.compiler.ir.walk import children, conjuncts, free_logvars, subterms, unordered_places
from pdecm.compiler.lifting.existence import declared_guard
from pdecm.compiler.lifting.grounding import ONCE, Grounder
from pdecm.compiler.lifting.memory import MemoryAccount
from pdecm.compiler.rewriting.rephrasing import where_terms_count
from pdecm.grammar.diagnostics import LimitError, ModelError, Span

Places = tuple[int, ...]  # of the arguments that a pattern names
Patterns = dict[Places, Ints]  # [pattern, place]: positions

_MOST_PATTERNS = 2_000  # of one PRV and places
_MOST_ROUNDS = 300  # in which they grow, as along a chain
_SEARCHED = 2_000_000  # individuals, among whom a `where` is asked for those that pass
_ORDERS = frozenset(["!=", "<", "<=", ">", ">="])


class Frugal(Struct, frozen=True):
    """A host for work that is worth doing only while it is small."""

    host: Host

    def posterior(self, graph: Graph, probe: Factor) -> Floats:
        return self.host.posterior(graph, probe)

    def allow(self, held: float, working: float, span: Span | None) -> None:
        if held + working > limits.BARREN_BYTES:
            raise LimitError.at(span, "this is too large to check")
        self.host.allow(held, working, span)


class Demand:
    """`patterns` has each variable that is needed, once `settle` has followed all that was asked for."""

    def __init__(self, probs: Iterable[Prob], host: Host) -> None:
        self.patterns: dict[Variable, Patterns] = {}
        self._probs = defaultdict[Variable, list[Prob]](list)
        for prob in probs:
            self._probs[prob.child.variable].append(prob)
        self._pending: list[tuple[Variable, Places, Ints]] = []
        self._rounds = Counter[tuple[Variable, Places]]()
        individuals = Groups({})
        self._grounder = Grounder(individuals, MemoryAccount(Frugal(host), individuals))

    def read_by(self, statement: Statement) -> None:
        self._read(statement, terms_of(statement), ONCE)

    def want(self, variable: Variable, named: Mapping[int, Ints]) -> None:
        """The groundings with these individuals in these places; all of them if it names none."""
        self._add(variable, named)
        if pair := unordered_places(variable):
            other = dict(zip(pair, pair[::-1], strict=True))
            self._add(variable, {other.get(place, place): at for place, at in named.items()})

    def settle(self) -> None:
        while self._pending:
            variable, places, keys = self._pending.pop(0)
            for prob in self._probs[variable] if places in self.patterns[variable] else ():
                self._read(prob, [prob.value], self.bound(prob, places, keys))

    def bound(self, prob: Prob, places: Places, keys: Ints) -> Rows:
        """What these patterns of its child say of its logvars."""
        args = [(prob.child.args[place], prob.child.variable.logvars[place].domain) for place in places]
        positions: dict[Logvar, Ints] = {}
        for (arg, domain), at in zip(args, keys.T, strict=True):
            if (shifted := _as_offset(arg)) and shifted[0].domain is domain:
                positions.setdefault(shifted[0], domain.positions(domain.values(at) - shifted[1]))
        is_inside = np.all([np.ones(len(keys), bool), *(at >= 0 for at in positions.values())], axis=0)
        rows = Rows(positions, np.ones(len(keys))).take(is_inside)
        fits = np.ones(len(rows), bool)
        for (arg, domain), at in zip(args, keys[is_inside].T, strict=True):
            if _is_known(arg, rows):
                fits &= argument(arg, domain, self._grounder.scope(rows)) == at
        rows = rows.take(fits)
        return rows.take(row_ids(list(rows.positions.values()), len(rows))[1])

    def existing(self, variable: Variable) -> Ints | None:
        """The groundings that are needed and pass its `where`, if it has one, and all are named in full."""
        patterns = self.patterns.get(variable, {})
        every = tuple(range(len(variable.logvars)))
        where = variable.where
        if (
            list(patterns) != [every]
            or not every
            or where is None
            or unordered_places(variable)
            or not _is_plain(where)
        ):
            return None
        keys = patterns[every]
        rows = Rows(dict(zip(variable.logvars, keys.T, strict=True)), np.ones(len(keys)))
        return keys[self._grounder.extend(rows, (), where, variable.span)[1]]

    def _add(self, variable: Variable, named: Mapping[int, Ints]) -> None:
        places = tuple(sorted(named))
        keys = np.column_stack([named[place] for place in places]) if places else np.zeros((1, 0), np.int64)
        known = self.patterns.get(variable, {})
        if () in known:
            return
        keys = keys[(keys >= 0).all(1)]
        keys = keys[row_ids(list(keys.T), len(keys))[1]]
        for own, listed in known.items():
            if len(keys) and set(own) <= set(places):
                keys = keys[find_rows(list(listed.T), [keys[:, places.index(place)] for place in own]) < 0]
        if not len(keys):
            return
        every = np.concatenate([known[places], keys]) if places in known else keys
        self._rounds[variable, places] += 1
        if places and (len(every) > _MOST_PATTERNS or self._rounds[variable, places] > _MOST_ROUNDS):
            known.pop(places, None)
            widest = int(np.argmax([len(distinct(column)) for column in every.T]))
            self.want(variable, {place: every[:, i] for i, place in enumerate(places) if i != widest})
            return
        self.patterns[variable] = known | {places: every} if places else {places: keys}
        self._pending.append((variable, places, keys))

    def _read(self, statement: Statement, terms: Iterable[Term], rows: Rows) -> None:
        terms = tuple(terms)
        guards = [declared_guard(term) for term in terms if isinstance(term, Atom)]
        guards += [declared_guard(statement.child)] if isinstance(statement, Prob) else []
        rows = self._narrowed(rows, [statement.where, *guards], statement.span)
        for term in terms:
            self._visit(term, rows, isinstance(statement, Parfactor))

    def _visit(self, term: Term, rows: Rows, keeps_zeros: bool) -> None:
        """A term that is sure to be 0 needs no PRV. But one that only a parfactor mentions still counts towards Z."""
        if not len(rows):
            return
        if isinstance(term, Atom):
            scope = self._grounder.scope(rows)
            pairs = enumerate(zip(term.args, term.variable.logvars, strict=True))
            named = {place: argument(arg, x.domain, scope) for place, (arg, x) in pairs if _is_known(arg, rows)}
            self.want(term.variable, {place: np.broadcast_to(at, len(rows)) for place, at in named.items()})
        elif isinstance(term, Aggregate):
            guard = declared_guard(term.body) if isinstance(term.body, Atom) else None
            outer = Rows({x: at for x, at in rows.positions.items() if x not in term.bound}, rows.counts)
            where = term.where if keeps_zeros else where_terms_count(term)
            self._visit(term.body, self._narrowed(outer, [where, guard], term.span), keeps_zeros)
        else:
            for child in children(term):
                self._visit(child, rows, keeps_zeros)

    def _narrowed(self, rows: Rows, wheres: Sequence[Term | None], span: Span) -> Rows:
        """The rows that may pass, with individuals for the further logvars of which few do."""
        tests = [test for where in wheres for test in conjuncts(where) if _is_plain(test)]
        for test in tests:
            if len(rows) and _is_known(test, rows):
                with suppress(ModelError):  # the statement itself reports it
                    rows = rows.take(np.broadcast_to(compute(test, self._grounder.scope(rows)) != 0, len(rows)))
        tests = [test for test in tests if not _only_orders(test)]
        others = [x for x in free_logvars(*tests) if x not in rows.positions and x.domain.size <= _SEARCHED]
        for logvars in [others] * (len(others) > 1) + [[logvar] for logvar in others]:
            within = {*rows.positions, *logvars}
            own = tuple(test for test in tests if set(free_logvars(test)) <= within)
            if len(rows) and own and logvars[0] not in rows.positions:
                with suppress(LimitError, ModelError):
                    more = self._grounder.extend(rows, logvars, Apply("and", (Const(1), *own), span), span)[0]
                    if len(more) <= min(_MOST_PATTERNS, len(rows) * max(x.domain.size for x in logvars) / 2):
                        rows = more
        return rows


def _as_offset(arg: Term) -> tuple[Logvar, float] | None:
    match arg:
        case Logvar():
            return arg, 0
        case Apply(op="+", operands=(Logvar() as logvar, Const(step)) | (Const(step), Logvar() as logvar)):
            return logvar, step
    return None


def _is_plain(term: Term) -> bool:
    """An aggregate would go through its domain one by one."""
    return not any(isinstance(part, Aggregate) for part in subterms(term))


def _is_known(term: Term, rows: Rows) -> bool:
    return _is_plain(term) and all(logvar in rows.positions for logvar in free_logvars(term))


def _only_orders(test: Term) -> bool:
    """`X != Y` and `X < Y` rule out few."""
    return isinstance(test, Apply) and test.op in _ORDERS and all(isinstance(side, Logvar) for side in test.operands)
