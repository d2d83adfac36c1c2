"""Belief propagation from several starts, and the mixture of the modes that it finds."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.approximate.lifted.counting_belief_propagation import (
    CELL_WORK,
    FEWEST_SWEEPS,
    LiftedNetwork,
    Settled,
)
from pdecm.runtime.approximate.lifted.partial_elimination import reduced
from pdecm.runtime.approximate.pacing import paced
from pdecm.runtime.exact.answers import ASKED_FOR, Estimate
from pdecm.runtime.exact.evidence import impossible_evidence
from pdecm.runtime.planner.shattering import Blocked
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.structure.cutset import greedy_cutset

METHOD = "belief propagation"

_FEWEST_STARTS = 2
_MOST_STARTS = 48
_CELLS_A_SWEEP = 200_000  # over all states, within which more starts and more hubs are tried
_MOST_HUB_VALUES = 32  # joint values of the hubs
_HUB_DEGREE = 8
_LEAN = 6.0  # of a start, towards one value of each node
_SAME = 1e-3  # beliefs that differ by less are one mode
_NEGLIGIBLE = 1e-6  # the weight of a mode
_WEIGHABLE = 0.02  # the rounding of ln Z at which modes can still be weighed against each other
_USUAL_SWEEPS = 100
_CONVOLVING = 10  # cells visited for each value of a sum over a group
_CELL_BYTES = 220  # of one cell of a table, with the messages and beliefs of the fewest starts


def propagation_cost(graph: Graph) -> Cost:
    """At most, since what lifts is summed out first."""
    cells = sum(len(factor.nodes) * math.prod(factor.table.shape[1:]) for factor in graph.factors)
    sums = sum(len(each.parts) * len(each.values) * each.copies for each in graph.gathers if each.op == "add")
    usual = min(_USUAL_SWEEPS * max(_FEWEST_STARTS * cells, _CELLS_A_SWEEP), limits.PROPAGATION_WORK)
    visited = max(paced(usual, CELL_WORK), FEWEST_SWEEPS * _FEWEST_STARTS * (cells + _CONVOLVING * sums))
    return Cost(CELL_WORK * visited, _CELL_BYTES * (cells + sums))


class Scenarios(Struct, frozen=True, eq=False):
    """Fixed points, each with its probability. Each is a mode, with some single nodes held at one value."""

    weights: Floats
    beliefs: Floats  # [cell, scenario]
    allowed: Mask

    def take(self, chosen: Ints) -> Scenarios:
        return Scenarios(self.weights[chosen], self.beliefs[:, chosen], self.allowed[:, chosen])


class LiftedPropagation:
    """A hub, which bears on a whole population, is held at each of its values in turn, since beliefs would pick one."""

    def __init__(self, lowering: Lowering, graph: Graph, rng: np.random.Generator) -> None:
        self._start(lowering, graph, rng, averages=False)
        if self._is_unstable:
            self._start(lowering, graph, rng, averages=True)

    def _start(self, lowering: Lowering, graph: Graph, rng: np.random.Generator, averages: bool) -> None:
        self._averages = averages
        self._plan, self._network, constant = reduced(graph, averages)
        net = self._network
        if net.work > limits.PROPAGATION_WORK / 5:
            raise Blocked(Diagnostic("it is too large for belief propagation too"))
        allowed = self._held_hubs(lowering)
        self._starts = int(np.clip(_CELLS_A_SWEEP / (1 + net.work) / allowed.shape[1], _FEWEST_STARTS, _MOST_STARTS))
        leanings = rng.integers(net.sizes[:, None], size=(len(net.sizes), self._starts))
        leanings[:, 0] = 0
        leanings[:, 1] = net.sizes - 1
        leanings[:, 2:3] = -1  # to no value
        start = np.tile(_LEAN * (leanings[net.node_of] == net.value_of[:, None]), allowed.shape[1])
        allowed = np.repeat(allowed, self._starts, axis=1)
        settled = net.settle(start, allowed, is_rough=True)
        if constant + settled.log_z.max() == -np.inf:
            raise impossible_evidence(lowering)

        states = self._distinct(settled)
        logs = settled.log_z[states] - settled.log_z[states].max()
        self.log_z = constant + float(settled.log_z[states].max() + np.log(np.exp(logs).sum()))
        kept = states[likely := logs > math.log(_NEGLIGIBLE) - settled.rounding]
        self._weighty, self._modes = (int(np.bincount(some // self._starts).max()) for some in (kept, states))
        self._unsettled = int((~settled.converged).reshape(-1, self._starts).sum(1).max())
        self._is_weighed = len(kept) == 1 or settled.rounding < _WEIGHABLE
        self._converged = bool(settled.converged[kept].all())
        self._change = float(settled.change[kept].max())
        self._sweeps = settled.sweeps
        self._is_unstable = net.is_unstable(settled, kept)
        weights = np.exp(logs[likely])
        self.scenarios = Scenarios(weights / weights.sum(), settled.beliefs[:, kept], allowed[:, kept])

    def branch(self, nodes: Ints, rng: np.random.Generator) -> Ints:
        """Hold these single nodes too, one after another. Returns their values, [scenario, place]."""
        net = self._network
        values = np.zeros((len(self.scenarios.weights), 0), np.int64)
        most = int(np.clip(10 * _CELLS_A_SWEEP / (1 + net.work), 16, 1024))
        for node in nodes:
            cells = net.node_of == node
            chances = self.scenarios.weights[:, None] * np.exp(self.scenarios.beliefs[cells].T)
            if np.count_nonzero(chances) > most:
                chances = rng.multinomial(most, chances.ravel() / chances.sum()).reshape(chances.shape) / most
            parents, own = np.nonzero(chances)
            held = self.scenarios.take(parents)
            held.allowed[cells] = net.value_of[cells, None] == own
            settled = self._resettled(net, held)
            weights = chances[parents, own] * (settled.log_z > -np.inf)
            self.scenarios = Scenarios(weights / weights.sum(), settled.beliefs, held.allowed)
            values = np.column_stack([values[parents], own])
        return values

    def posteriors(self, probes: Sequence[Factor], tilted: Graph | None = None) -> list[Floats]:
        """For each probe, [scenario, row, value...]. `tilted` is the graph with more weights on the probes' nodes."""
        plan, net = (self._plan, self._network) if tilted is None else reduced(tilted, self._averages)[:2]
        settled = self._resettled(net, self.scenarios)
        found = [plan.posteriors(net.table_beliefs(settled, state), probes) for state in range(len(settled.log_z))]
        return [np.stack(own) for own in zip(*found, strict=True)]

    def estimate(self, cause: Diagnostic = ASKED_FOR) -> Estimate:
        if not self._converged:
            report = f"beliefs still moved by {self._change:.1g} after {self._sweeps} sweeps"
        elif self._weighty > 1:
            report = f"{self._starts} starts settled on {self._modes} different modes, which are mixed by weight"
        elif self._modes > 1:
            report = f"{self._starts} starts settled on {self._modes} different modes, and one far outweighs the rest"
        else:
            report = f"settled by sweep {self._sweeps}, on one mode from {self._starts} starts"
        if self._converged and self._unsettled:
            report += f", leaving out {self._unsettled} that did not settle"
        if not self._is_weighed:
            report += "; ln Z is too large to weigh the alternatives against each other"
        if self._is_unstable:
            report += "; but neighbours are too strongly tied for the method to hold"
        elif self._averages:
            report += ", with ties that are both dense and strong taken by mean field"
        return Estimate(
            METHOD, self._converged and self._is_weighed and not self._is_unstable, report, None, cause, self._modes
        )

    def _resettled(self, net: LiftedNetwork, scenarios: Scenarios) -> Settled:
        settled = net.settle(scenarios.beliefs, scenarios.allowed)
        if not settled.converged.all():
            self._converged = False
            self._change = float(settled.change.max())
            self._sweeps = settled.sweeps
        return settled

    def _held_hubs(self, lowering: Lowering) -> Mask:
        """[cell, joint value of the hubs]: the cells that it allows."""
        net = self._network
        candidates = np.zeros(len(self._network.sizes), bool)
        for variable, family in lowering.variables.families.items():
            candidates[family.nodes] = all(lowering.groups[logvar.domain].all_single for logvar in variable.logvars)
        most = float(np.clip(_CELLS_A_SWEEP / (1 + net.work), 2, _MOST_HUB_VALUES))
        hubs = greedy_cutset(net.degrees * (candidates & (net.sizes > 1)), net.sizes, _HUB_DEGREE, most)
        held = np.full((len(net.sizes), math.prod(net.sizes[hubs])), -1)
        held[hubs] = np.indices(net.sizes[hubs].tolist()).reshape(len(hubs), held.shape[1])
        return np.asarray((held[net.node_of] < 0) | (held[net.node_of] == net.value_of[:, None]))

    def _distinct(self, settled: Settled) -> Ints:
        """For each value of the hubs, one state for each fixed point; or if no start settled, the one nearest to it."""
        beliefs = np.exp(settled.beliefs)
        found = []
        for states in np.arange(len(settled.log_z)).reshape(-1, self._starts):
            if (settled.log_z[states] == -np.inf).any():
                continue
            pending = states[settled.converged[states]]
            pending = pending if len(pending) else states[[settled.change[states].argmin()]]
            while len(pending):
                found.append(pending[0])
                pending = pending[np.abs(beliefs[:, pending] - beliefs[:, pending[:1]]).max(0, initial=0) > _SAME]
        return np.array(found, np.int64)
