"""The belief of a large survey, by loopy belief propagation that is updated locally after each visit.

Murphy, Weiss and Jordan, 1999, "Loopy belief propagation for approximate inference: an empirical study". The belief
keeps the marginals, and measures how far a visit would move them. What that is worth is for the criterion to say.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.ground import propagation_kernels
from pdecm.runtime.approximate.ground.belief_propagation import Propagation, propagate
from pdecm.runtime.approximate.ground.factor_kinds import conditionals, penalised
from pdecm.runtime.approximate.ground.propagation_graph import build_network
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score, probes
from pdecm.runtime.surveys.field import Field

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs.choices import ActionChoices

_TOLERANCE = 5e-4  # of messages after a visit
_SWEEPS = 30
_PROBE_TOLERANCE = 6e-3  # of messages after an imagined visit
_PROBE_REACH = 60
_SHORTEST_REACH = 16
_PROBING_WORK = 300_000  # sites times their reach, past which that is shortened
_DRIFT = 6e-3
_UPDATE_SECONDS = 6e-8
_CHOICE_UPDATE_SECONDS = 2e-7
_CELLS_AT_ONCE = 1 << 20  # of the states that one call of a kernel works on, since Ctrl-C is heard only between calls


class Valuation(Protocol):
    """The criterion's part of `Belief.worth`, `Belief.gains` and `Belief.score`."""

    def value(self, belief: PropagatedBelief) -> Floats: ...

    def gains(self, belief: PropagatedBelief) -> Floats: ...

    def hedged_gains(self, belief: PropagatedBelief) -> Floats: ...

    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score: ...


class PropagatedBelief:
    """Its probe `measures` GUESSES, INFORMATION, or CHOICES: those `choices` that the field's targets bear on."""

    exact = False
    learns = False

    def __init__(self, field: Field, valuation: Valuation, measures: int, choices: ActionChoices | None = None) -> None:
        self.field = field
        self.choices = choices
        self._valuation = valuation
        self._net = build_network(field.graph, np.append(field.sites, field.targets))
        self.seen: Ints = np.full((1, len(field.sites)), -1)
        is_target = np.zeros(len(field.graph.nodes.sizes), bool)
        is_target[field.targets] = True
        softness = np.array(SOFTNESS)
        reach = min(max(_PROBING_WORK // max(len(field.sites), 1), _SHORTEST_REACH), _PROBE_REACH)
        self._probe = probes.ProbeSettings(
            measures, field.sites, is_target, softness, _PROBE_TOLERANCE, reach, _DRIFT, probes.stakes_of(field)
        )
        self.slopes = choices.slopes(self.target_marginals()) if choices else probes.no_slopes()
        self._measured_at = np.full((*self.seen.shape, field.width), -1.0)
        self._gains = np.zeros((*self.seen.shape, 2 if measures == probes.INFORMATION else len(SOFTNESS)))

    @cached_property
    def _propagation(self) -> Propagation:
        return propagate(self._net)

    @cached_property
    def _reach(self) -> float:
        """The updates for each site, when all are first measured."""
        return self._measure() / max(len(self.field.sites), 1)

    @property
    def cells(self) -> int:
        arrays = (self._propagation.states, self._propagation.clamps, self.seen, self._measured_at, self._gains)
        return sum(array[0].size for array in arrays) + (self.choices.cells if self.choices else 0)

    def seconds(self, with_gains: bool) -> float:
        if self.choices is None:
            return self._propagation_seconds(with_gains)
        probing = with_gains * len(self.field.sites) * self._reach * _CHOICE_UPDATE_SECONDS
        return self._propagation_seconds(with_gains=False) + probing + self.choices.seconds(with_gains)

    def take(self, rows: Ints) -> Self:
        _ = self._reach  # so that no copy measures everything again
        other = copy(self)
        other._propagation = self._propagation.take(rows)
        other.seen = self.seen[rows]
        other._measured_at = self._measured_at[rows]
        other._gains = self._gains[rows]
        return other

    def observe(self, sites: Ints, outcomes: Ints) -> None:
        rows = np.flatnonzero(sites >= 0)
        self.seen[rows, sites[rows]] = outcomes[rows]
        nodes = np.where(sites >= 0, self.field.sites[sites], -1)
        self._propagation.observe(nodes[:, None], outcomes[:, None], _TOLERANCE, _SWEEPS)
        if self.choices:  # the resources' prices carry news to every site
            self._measured_at[rows] = -1
        else:
            probes.expire(self._propagation.net, self._probe, self._propagation.states, self._measured_at)

    def observe_all(self, sites: Ints, outcomes: Ints) -> None:
        """Starts afresh, since outcomes that come one at a time can leave messages stuck with the early ones."""
        self.seen[0, sites] = outcomes
        clamps = np.full(len(self.field.graph.nodes.sizes), -1)
        clamps[self.field.sites] = self.seen[0]
        self._propagation = propagate(self._net, clamps, _TOLERANCE / 100)
        self._measured_at[:] = -1

    def end_round(self) -> None:
        pass

    def chances(self, sites: Ints) -> Floats:
        return self._propagation.marginals(self.field.sites[sites], self.field.width)

    def worth(self) -> Floats:
        return self._valuation.value(self)

    def gains(self) -> Floats:
        return self._valuation.gains(self)

    def hedged_gains(self) -> Floats:
        return self._valuation.hedged_gains(self)

    def score(self, worlds: Ints, owners: Ints) -> Score:
        return self._valuation.score(self, worlds, owners)

    def probed(self) -> Floats:
        """[state, site, kind]: what the probe measures of a visit to each unvisited site."""
        self._measure()
        return self._gains

    def target_marginals(self) -> Floats:
        """[state, target, value]"""
        width = int(self.field.graph.nodes.sizes[self.field.targets].max(initial=1))
        return self._propagation.marginals(self.field.targets[None], width)

    def surprises(self, worlds: Ints, owners: Ints, values: Ints) -> Floats:
        """[world, target]: whether an unvisited target has that value, less its chance given the rest of the world.

        It averages zero whatever the policy, and however wrong this belief is, so it serves as a control variate.
        """
        targets = self.field.targets
        unvisited = self._propagation.clamps[:, targets][owners] < 0
        chances = conditionals(self.field.graph, worlds, targets, values)
        return np.asarray(unvisited * ((worlds[:, targets] == values) - chances))

    def decimated(self) -> tuple[Ints, Floats]:
        """A likely joint value of the targets, found by fixing the surest first, and its log probability."""
        run = self._propagation.take(np.arange(len(self.seen)))
        orders = self.field.targets[np.argsort(-self.target_marginals().max(axis=-1), axis=1, kind="stable")]
        logs = np.empty(len(orders))
        work = run.scratch()
        for rows in self._chunks():
            propagation_kernels.decimate(
                run.net, work, run.states[rows], run.clamps[rows], orders[rows], _TOLERANCE, run.updates(2), logs[rows]
            )
        return run.clamps[:, self.field.targets], logs

    def conditioned(self) -> Graph:
        """The graph given what the only state has seen."""
        sites = np.flatnonzero(self.seen[0] >= 0)
        return penalised(self.field.graph, self.field.sites[sites], self.seen[0, sites], np.inf)

    def _propagation_seconds(self, with_gains: bool) -> float:
        net = self._propagation.net
        count = len(self.field.sites)
        arithmetic = (len(net.other) * self.field.width + int(net.wide[:, 1] @ net.wide[:, 3])) / max(len(net.first), 1)
        probes = 3 + with_gains * min(count / 2, self._reach / self.field.width)
        return probes * self._reach * _UPDATE_SECONDS * max(arithmetic / 8, 0.5) + self.cells * (1 + with_gains) * 1e-9

    def _measure(self) -> int:
        run = self._propagation
        work = run.scratch(_PROBE_REACH)
        trial = np.empty(run.states.shape[1])
        nets = self.choices.nets(self.target_marginals()) if self.choices else np.zeros((len(self.seen), 0, 0))
        updates = 0
        for rows in self._chunks():
            own = run.states[rows], run.clamps[rows], nets[rows], self._measured_at[rows], self._gains[rows]
            updates += probes.measure(run.net, work, self._probe, self.slopes, trial, *own)
        return updates

    def _chunks(self) -> Iterator[slice]:
        size = max(1, _CELLS_AT_ONCE // self.cells)
        return (slice(first, first + size) for first in range(0, len(self.seen), size))
