"""Exact answers to queries. Those for one PRV share a pass; any other is a run of its own."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from functools import partial

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, distinct, one_hot
from pdecm.compiler.interface import Grounder, Lowering
from pdecm.compiler.ir.evaluate import argument
from pdecm.compiler.ir.graph import Factor, Probe
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Atom, Measure, Term, Variable
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.answers import Answer, Distributions
from pdecm.runtime.exact.evidence import possible
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Refusal

Run = tuple[Lowering, Elimination, list[Probe], Ints]  # and the query's rows that it answers

_MOST_SEPARATE_RUNS = 500
_MOST_SHARED_VALUES = 1000


def single_atom(query: Query) -> Atom | None:
    term = query.targets[0].term if len(query.targets) == 1 else None
    return term if isinstance(term, Atom) else None


def asked_mean(query: Query) -> Measure | None:
    """A query for one `expected`, which any distribution with the right mean answers."""
    term = query.targets[0].term if len(query.targets) == 1 else None
    return term if isinstance(term, Measure) and term.function == "expected" else None


class Marginals:
    """Queries for one PRV each. A group's marginal is that of any member, so they split no group in the graph."""

    def __init__(self, lowering: Lowering, queries: Sequence[Query]) -> None:
        self.asked = [Asked.of(lowering, query) for query in queries]
        self.lowering, (self.plan, self.probes) = lifted(lowering, self._plan)

    def answers(self) -> list[Answer]:
        if self.lowering.groups is not self.asked[0].base.groups:
            self.asked = [Asked.of(self.lowering, each.query, each) for each in self.asked]
        outcome = possible(self.plan.run(), self.lowering)
        found: dict[Query, Answer] = {}
        for key, alike in _by_probe(self.asked).items():
            probe = self.probes.get(key)
            probed, posterior = (probe.nodes[:, 0], outcome.posterior(probe)) if probe else (None, None)
            found |= {answer.query: answer for answer in _answers(alike, probed, posterior)}
        return [found[each.query] for each in self.asked]

    def _plan(self, lowering: Lowering) -> tuple[Elimination, dict[Hashable, Factor]]:
        asked = [each if lowering is each.base else Asked.of(lowering, each.query, each) for each in self.asked]
        probes = {}
        for key, alike in _by_probe(asked).items():
            nodes = np.concatenate([each.nodes for each in alike])
            if len(hidden := distinct(nodes[lowering.known[nodes] < 0])):
                probes[key] = lowering.marginals(alike[0].atom.variable, hidden)
        return Elimination(lowering.graph(probes.values())), probes


class Asked(Struct, frozen=True, eq=False):
    query: Query
    atom: Atom
    grounder: Grounder
    rows: Rows
    base: Lowering
    nodes: Ints  # of each row, in `base`

    @classmethod
    def of(cls, lowering: Lowering, query: Query, earlier: Asked | None = None) -> Asked:
        atom = single_atom(query)
        assert atom is not None
        if not query.logvars and query.where is None and atom.variable in lowering.variables.single_nodes:
            family = lowering.variables.families[atom.variable]
            return cls(query, atom, lowering.grounder, family.rows, lowering, np.array([family.first]))
        grounder = earlier.grounder if earlier else lowering.grounder_for([query])
        rows = earlier.rows if earlier else grounder.rows(query.logvars, query.where, query.span, [atom])
        pairs = zip(atom.args, atom.variable.logvars, strict=True)
        scope = grounder.scope(rows)
        positions = [np.broadcast_to(argument(arg, logvar.domain, scope), len(rows)) for arg, logvar in pairs]
        return cls(query, atom, grounder, rows, lowering, lowering.variables.find(atom.variable, positions, len(rows)))

    def answer(self, probed: Ints | None, posterior: Floats | None) -> Answer:
        return _answers([self], probed, posterior)[0]


def probe_key(variable: Variable) -> Hashable:
    """Equal for variables that can be the rows of one probe: those with no logvar, and the same few values."""
    among = variable.range
    is_shared = not variable.logvars and among.is_consecutive and among.size <= _MOST_SHARED_VALUES
    return (among.low, among.size) if is_shared else variable


def _by_probe(asked: Sequence[Asked]) -> dict[Hashable, list[Asked]]:
    found: dict[Hashable, list[Asked]] = {}
    for each in asked:
        found.setdefault(probe_key(each.atom.variable), []).append(each)
    return found


def _answers(alike: Sequence[Asked], probed: Ints | None, posterior: Floats | None) -> list[Answer]:
    """For variables with the same values, from the posterior of each of the probed nodes, which ascend."""
    values = alike[0].atom.variable.range.values()
    nodes = np.concatenate([each.nodes for each in alike])
    known = alike[0].base.known[nodes]
    table = one_hot(known, len(values))
    if probed is not None and posterior is not None:
        table[known < 0] = posterior[np.searchsorted(probed, nodes[known < 0])]
    together = Distributions.of([(np.arange(len(table)), [values], table)], 1)
    apart = together.split(np.array([len(each.nodes) for each in alike]))
    return [Answer(each.query, each.grounder, each.rows, own) for each, own in zip(alike, apart, strict=True)]


class JointQuery:
    """A query for several values, or for any expression."""

    def __init__(self, lowering: Lowering, query: Query) -> None:
        self.query = query
        self.lowering = lowering.split_for([query])
        self.terms = query_terms(lowering, query)
        self.rows = self.lowering.rows(query, *self.terms)
        self.runs = self._cheapest_runs()

    def answer(self) -> Answer:
        parts = []
        for lowering, plan, probes, origin in self.runs:
            outcome = possible(plan.run(), lowering)
            plan.forget()
            for probe in probes:
                posterior = outcome.posterior(probe.factor) if probe.factor.nodes.shape[1] else np.ones(len(probe.rows))
                parts.append((origin[probe.rows], probe.values, posterior))
        return Answer(self.query, self.lowering.grounder, self.rows, Distributions.of(parts, len(self.terms)))

    def _cheapest_runs(self) -> list[Run]:
        """Asking about all groundings at once can tie together individuals that the model leaves apart.

        So singling each out is a reduction, which is kept only if it is cheaper.
        """
        every = np.arange(len(self.rows))
        if self.query.logvars and len(self.rows) <= _MOST_SEPARATE_RUNS:
            together = attempt(lambda: self._plan(self.lowering, self.rows))
            cells = np.inf if isinstance(together, Refusal) else together[0].cells
            if cells > crossovers.JOINT_QUERY_CELLS:
                apart = attempt(lambda: list(self._one_by_one(cells)))
                if not isinstance(apart, Refusal) and len(apart) == len(self.rows):
                    return apart
            if not isinstance(together, Refusal):
                return [(self.lowering, *together, every)]
        lowering, (plan, probes) = lifted(self.lowering, lambda finer: self._plan(finer, self.rows))
        return [(lowering, plan, probes, every)]

    def _one_by_one(self, cells: float) -> Iterator[Run]:
        for row in range(len(self.rows)):
            rows = self.rows.take(np.array([row]))
            lowering, (plan, probes) = lifted(singled_out(self.lowering, rows), partial(self._plan, rows=rows))
            if (cells := cells - plan.cells) < 0:
                return
            yield lowering, plan, probes, np.array([row])

    def _plan(self, lowering: Lowering, rows: Rows) -> tuple[Elimination, list[Probe]]:
        probes = list(lowering.probes(self.terms, rows, self.query.span))
        return Elimination(lowering.graph(probe.factor for probe in probes)), probes


def singled_out(lowering: Lowering, row: Rows) -> Lowering:
    """With a group of its own for each of the row's individuals."""
    partitions = dict(lowering.groups.partitions)
    for logvar, at in row.positions.items():
        partitions[logvar.domain] = partitions[logvar.domain].single_out(at)
    return lowering.regrouped(Groups(partitions)) if row.positions else lowering


def query_terms(lowering: Lowering, query: Query) -> list[Term]:
    if mean := asked_mean(query):
        return [mean.body]
    if query.targets:
        return [target.term for target in query.targets]
    from pdecm.compiler.interface import total_utility

    return [total_utility(lowering.model, query.span)]
