"""Marginal MAP: the most probable joint value of some PRVs, the rest summed out before those are maximised.

Park and Darwiche (2004), "Complexity results and approximation strategies for MAP explanations".
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct, row_ids
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Selection
from pdecm.compiler.ir.terms import Variable
from pdecm.grammar.diagnostics import Span
from pdecm.runtime.exact.answers import World
from pdecm.runtime.exact.evidence import possible
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.marginals import probe_key
from pdecm.runtime.exact.outcomes import Outcome, log_gap, steady
from pdecm.runtime.planner.shattering import lifted

_PURE = 1 - 1e-15


def target_nodes(lowering: Lowering, targets: Sequence[Selection]) -> dict[Variable, Ints]:
    """The unobserved nodes of the targets, or with none of all PRVs."""
    wanted = np.full(len(lowering.known), not targets)
    for target in targets:
        wanted[lowering.named(target)] = True
    wanted &= lowering.known < 0
    return {variable: nodes for variable, nodes in lowering.variables.by_variable(wanted) if variable.kind == "prv"}


class _Probes:
    """On the nodes of each variable. `places` has its probe, which others may share, and its rows there."""

    def __init__(self, lowering: Lowering, wanted: dict[Variable, Ints]) -> None:
        sharing: dict[Hashable, list[Variable]] = {}
        for variable in wanted:
            sharing.setdefault(probe_key(variable), []).append(variable)
        self.factors: list[Factor] = []
        places: dict[Variable, tuple[Factor, slice]] = {}
        for alike in sharing.values():
            nodes = [wanted[variable] for variable in alike]
            self.factors.append(probe := lowering.marginals(alike[0], np.concatenate(nodes)))
            bounds = pairwise(accumulate(map(len, nodes), initial=0))
            places |= {variable: (probe, slice(*rows)) for variable, rows in zip(alike, bounds, strict=True)}
        self.places = {variable: places[variable] for variable in wanted}


class MarginalMap:
    def __init__(self, lowering: Lowering, targets: Sequence[Selection]) -> None:
        self.targets = targets
        self.lowering, (self.plan, self._probes) = lifted(lowering.split_for(targets), self._plan)

    def world(self) -> World:
        """Without its probability, which takes Z."""
        return self._world(possible(self.plan.run(), self.lowering))

    def world_among(self, whole: Elimination, span: Span) -> World:
        """For huge weights: its probability is the difference of two ln Zs, which floats would lose."""

        def trial(cells: float, number: int) -> tuple[World, bool]:
            best, is_best_rounded = self.plan.trial(cells, number)
            total, is_total_rounded = whole.trial(cells, number)
            possible(best, self.lowering)
            assert best.long_log_z is not None and total.long_log_z is not None
            world = replace(self._world(best), log_probability=min(float(best.long_log_z - total.long_log_z), 0.0))
            return world, is_best_rounded or is_total_rounded

        return steady(trial, lambda first, second: log_gap(first.log_probability, second.log_probability), span)

    def _world(self, outcome: Outcome) -> World:
        posteriors = {probe: outcome.posterior(probe) for probe in self._probes.factors}
        places = self._probes.places.items()
        shares = {variable: (probe.nodes[rows, 0], posteriors[probe][rows]) for variable, (probe, rows) in places}
        return World(self.lowering, shares, outcome.log_z)

    def _plan(self, lowering: Lowering) -> tuple[Elimination, _Probes]:
        probes = _Probes(lowering, target_nodes(lowering, self.targets))
        graph = lowering.graph(probes.factors)
        maximise = np.zeros(len(graph.nodes.sizes), bool)
        for probe in probes.factors:
            maximise[probe.nodes] = True
        return Elimination(graph, maximise=maximise), probes


def individual_values(world: World, targets: Sequence[Selection]) -> Assignment:
    """A value for every individual. Where a group's members differ, it is split, and the rest follows from that."""
    settled: list[Assignment] = []
    while True:
        lowering = world.lowering
        values = np.full(len(world.lowering.known), -1)
        mixed: list[tuple[Ints, Floats]] = []
        for nodes, shares in world.shares.values():
            is_pure = shares.max(1) >= _PURE
            values[nodes[is_pure]] = shares.argmax(1)[is_pure]
            mixed += [] if is_pure.all() else [(nodes[~is_pure], shares[~is_pure])]
        settled.append(pure := Assignment(lowering.variables, values))
        if not mixed:
            break
        table = lowering.variables.nodes
        on_one = [((table.plates[nodes] >= 0).sum(1) == 1, nodes, shares) for nodes, shares in mixed]
        if (first := next((each for each in on_one if each[0].any()), None)) is None:
            plates = distinct(np.concatenate([table.plates[nodes].ravel() for nodes, _ in mixed]))
            finer = lowering.regrouped(lowering.groups.shatter(plates[plates >= 0]))
        else:
            settled.append(_spread(lowering, first[1][first[0]], first[2][first[0]]))
            finer = lowering.under(settled[-1])
        world = MarginalMap(finer.under(Assignment(finer.variables, pure.on(finer.variables))), targets).world()
    return Assignment(lowering.variables, np.maximum.reduce([each.on(lowering.variables) for each in settled]))


def _spread(lowering: Lowering, nodes: Ints, shares: Floats) -> Assignment:
    """One of a variable's nodes in each group, with its values dealt out to the members in order."""
    groups = lowering.groups
    variable = lowering.variables.variable_of(int(nodes[0]))
    plates = lowering.variables.nodes.plates[nodes, 0]
    first = row_ids([plates], len(plates))[1]
    nodes = nodes[first]
    plates = plates[first]
    ends = np.round(np.cumsum(shares[first], 1) * groups.sizes[plates, None]).astype(np.int64)
    finer = lowering.variables_on(groups.cut(np.repeat(plates, ends.shape[1]), ends.ravel()))
    family = finer.families[variable]
    positions = [family.rows.positions[logvar] for logvar in variable.logvars]
    row_of = np.full(lowering.variables.declared, -1)
    row_of[nodes] = np.arange(len(nodes))
    rows = row_of[lowering.variables.find(variable, positions, len(family.rows))]
    ranks = lowering.variables.slots(variable.logvars, positions, len(rows))[1][:, 0]
    values = np.full(finer.declared, -1)
    values[family.nodes] = np.where(rows >= 0, (ranks[:, None] >= ends[rows]).sum(1), -1)
    return Assignment(finer, values)
