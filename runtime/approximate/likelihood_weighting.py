"""Likelihood weighting, for statements too large for a table, such as a `prob` on a sum, and all that follows them.

The rest of the model is drawn first. These are then applied to each world: a `prob` draws its child, and a parfactor
or an observed child weighs the world. Fung and Chang 1989, "Weighing and integrating evidence for stochastic simulation
in Bayesian networks".
"""

from collections.abc import Callable, Hashable

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, by_level, depths
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Parfactor, Prob
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Apply, Variable
from pdecm.compiler.ir.walk import has_total, variables_in
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.approximate.graphs import groundings, instances
from pdecm.runtime.approximate.prob_rows import ProbRows
from pdecm.runtime.approximate.wiring import Wiring
from pdecm.runtime.approximate.world_evaluation import Reader, Sample
from pdecm.runtime.approximate.world_sources import is_weighted
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.structure.components import variables_of, weights

METHOD = "likelihood weighting"
NOTHING_TO_WEIGH = Refusal.unsuited("every statement has its table")

_FEW_CELLS = 100  # of one grounding's table
_MANY_CELLS = 1_000_000  # that grounding adds to a statement's tables


class LikelihoodWeighting:
    def __init__(self, lowering: Lowering) -> None:
        model = lowering.model
        families = lowering.variables.families
        everything = weights(model)
        chosen = {statement for statement in everything if not _has_tables(lowering, statement)}
        chosen = chosen or _quicker_without_tables(lowering)
        self.variables: set[Variable] = set()
        while True:
            children = {statement.child.variable for statement in chosen if isinstance(statement, Prob)}
            if (hidden := {v for v in children if (lowering.known[families[v].nodes] < 0).any()}) == self.variables:
                break
            self.variables = hidden
            chosen |= {statement for statement in everything if variables_of(statement) & hidden}
        self.probs = [prob for prob in model.probs if prob in chosen]
        self.parfactors = [parfactor for parfactor in model.parfactors if parfactor in chosen]
        self.terms = [statement.value for statement in everything if statement in chosen]

    def __bool__(self) -> bool:
        return bool(self.terms)

    def mask(self, lowering: Lowering) -> Ints:
        """0 for the nodes that are drawn here, and -1 for the others."""
        values = np.full(len(lowering.known), -1)
        for variable in self.variables:
            values[lowering.variables.families[variable].nodes] = 0
        return values

    def rest(self, lowering: Lowering) -> Lowering:
        """The model without these statements, on the same nodes."""
        if not self:
            return lowering
        probs = tuple(prob for prob in lowering.model.probs if prob not in self.probs)
        parfactors = tuple(parfactor for parfactor in lowering.model.parfactors if parfactor not in self.parfactors)
        given = (*lowering.given, Assignment(lowering.variables, self.mask(lowering)))
        return lowering.with_model(replace(lowering.model, probs=probs, parfactors=parfactors), given=given)

    def applier(self, reader: Reader) -> Callable[[Sample, np.random.Generator], Floats]:
        """Fills in a sample's deferred nodes, and returns the log weight of each world."""
        lowering = reader.lowering
        families = self._generations(reader)
        potentials = [_Potential(parfactor, reader) for parfactor in self.parfactors]
        bare = (self.mask(lowering) == 0) & (lowering.known < 0)
        for prob in self.probs:
            bare[lowering.variables.locate(prob.child, lowering.rows(prob, prob.child, prob.value))] = False
        stale = [name for name, aggregate in reader.aggregates.items() if variables_in(aggregate) & self.variables]
        sizes = lowering.variables.nodes.sizes[loose := np.flatnonzero(bare)]

        def apply(sample: Sample, rng: np.random.Generator) -> Floats:
            worlds = len(sample.values)
            sample.values[:, sample.columns[loose]] = rng.integers(sizes, size=(worlds, len(loose)))
            for family in families:
                _draw(family, sample, rng, stale)
            with np.errstate(divide="ignore"):
                logs = [each.log_weight(sample) for each in families] + [each.log_weight(sample) for each in potentials]
            return sum(logs, np.full(worlds, np.log(sizes).sum()))

        return apply

    def _generations(self, reader: Reader) -> list[ProbRows]:
        """The groundings of the `prob`s, each after all that it reads."""
        lowering = reader.lowering
        wiring = Wiring(lowering)
        listed = []
        for prob in self.probs:
            rows = _drawn_rows(prob, lowering)
            listed.append((prob, rows, nodes := lowering.variables.locate(prob.child, rows)))
            wiring.read(prob.value, rows, nodes, but=prob.child)
        levels = depths(wiring.count, *wiring.edges())
        families = [
            ProbRows(prob, reader, rows.take(own)) for prob, rows, nodes in listed for own in by_level(levels[nodes])
        ]
        return sorted(families, key=lambda family: levels[family.nodes[0]])


def _draw(family: ProbRows, sample: Sample, rng: np.random.Generator, stale: list[Hashable]) -> None:
    """The `stale` totals must then be read again."""
    if (hidden := family.seen < 0).any():
        lots = rng.random((len(sample.values), len(family.nodes)))
        sample.values[:, sample.columns[family.nodes[hidden]]] = family.drawn(sample, lots)[:, hidden]
        for name in stale:
            sample.totals.pop(name, None)


def _drawn_rows(prob: Prob, lowering: Lowering) -> Rows:
    """All but those whose child stands for a whole group and is not observed."""
    rows = lowering.rows(prob, prob.child, prob.value)
    return rows.take((lowering.known[lowering.variables.locate(prob.child, rows)] >= 0) | (rows.counts == 1))


class _Potential:
    def __init__(self, parfactor: Parfactor, reader: Reader) -> None:
        term = parfactor.value
        self._parfactor = parfactor
        self._rows = reader.lowering.rows(parfactor, term)
        self._is_logarithm = isinstance(term, Apply) and term.op == "exp"
        self._read = reader.term(term.operands[0] if isinstance(term, Apply) and term.op == "exp" else term, self._rows)

    def log_weight(self, sample: Sample) -> Floats:
        values = np.broadcast_to(self._read(sample), (len(sample.values), len(self._rows)))
        if not self._is_logarithm and (values < 0).any():
            message = f"the potential of {self._parfactor.name} is negative: {values.min():.12g}"
            raise ModelError.at(self._parfactor.span, message)
        return np.asarray((values if self._is_logarithm else np.log(values)) @ self._rows.counts)


def _has_tables(lowering: Lowering, statement: Prob | Parfactor) -> bool:
    return not isinstance(attempt(lambda: lowering.factors(statement)), Refusal)


def _quicker_without_tables(lowering: Lowering) -> set[Prob | Parfactor]:
    """A total that all of a group read has one table, but one for each of them once they are drawn one by one."""
    graph = lowering.graph()
    if is_weighted(graph) or groundings(graph) > limits.DRAWN_GROUNDINGS:
        return set()
    chosen = set[Prob | Parfactor]()
    for prob in (prob for prob in lowering.model.probs if has_total(prob.value)):
        sizes = [(instances(graph, each).sum(), each.table[0].size, len(each.nodes)) for each in lowering.factors(prob)]
        if sum((count - rows) * cells for count, cells, rows in sizes if cells > _FEW_CELLS) > _MANY_CELLS:
            chosen.add(prob)
    return chosen
