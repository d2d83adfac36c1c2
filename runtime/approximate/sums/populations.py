"""Draw the single nodes and the sums that an expression reads, without drawing the individuals.

Where terms depend on each other, a sum's variance is how fast its mean responds to a small weight on it: linear
response (Welling and Teh 2004, "Linear response algorithms for approximate inference in graphical models").
"""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate
from pdecm.runtime.approximate.sums.cutset_conditioning import GivenHubs
from pdecm.runtime.approximate.sums.extremes import draw_largest
from pdecm.runtime.approximate.sums.multinomial_draws import DrawnTotals, Units, power
from pdecm.runtime.approximate.sums.summands import EXTREMES, Terms, finished, terms_of
from pdecm.runtime.approximate.world_evaluation import Sample, key
from pdecm.runtime.exact.answers import Estimate

_SLIGHT = 0.02  # a change in a spread

Tilted = Callable[[Sequence[Floats]], list[Floats]]


class Drawn(Struct, frozen=True, eq=False):
    nodes: Ints
    values: Ints  # [world, node]
    totals: dict[Hashable, Floats]
    estimate: Estimate
    weights: Floats | None = None  # where the worlds are listed, and not drawn
    means: dict[Hashable, Floats] | None = None  # exact


class Population:
    """`nodes` are single, and the aggregates add up their terms. `row` grounds the free logvars of these."""

    def __init__(self, lowering: Lowering, nodes: Ints, aggregates: Sequence[Aggregate], row: Rows) -> None:
        self._lowering = lowering
        self._nodes = nodes
        self._aggregates = aggregates
        self._row = row
        self._terms = list(terms_of(lowering, aggregates, row)) if aggregates else []

    @property
    def graph(self) -> Graph:
        return self._lowering.graph(each.probe for each in self._terms)

    def conditioned(self) -> GivenHubs:
        return GivenHubs(self._lowering, self._terms, self._nodes)

    def exactly(self, given: GivenHubs, draws: int, rng: np.random.Generator) -> Drawn:
        units, means = given.units()
        worlds, values, situations = given.draw(draws, rng)
        tilted = None if given.is_independent else given.tilted
        estimate = worlds.estimate(draws, 0.0)
        totals, note, is_sound = self._totals(units, situations, given.situations, tilted, rng)
        method = "cutset sampling" if given.is_independent else "linear response"
        converged = estimate.converged and is_sound
        estimate = replace(estimate, method=method, report=estimate.report + note, converged=converged)
        estimate = estimate if given.is_independent else estimate.unconfirmed()
        exact = self._finished(np.broadcast_to(means, (1, len(self._aggregates))))
        return Drawn(given.hubs, values, totals, estimate, means=exact)

    def by_propagation(self, must_draw: bool, draws: int, rng: np.random.Generator) -> Drawn:
        from pdecm.runtime.approximate.lifted.modes import LiftedPropagation

        lowering = self._lowering
        probes = [each.probe for each in self._terms if each.probe.nodes.size]
        held = [lowering.marginals(lowering.variables.variable_of(node), np.array([node])) for node in self._nodes]
        propagation = LiftedPropagation(lowering, lowering.graph([*probes, *held]), rng)
        values = propagation.branch(self._nodes, rng)
        weights = propagation.scenarios.weights
        if not (self._aggregates or must_draw):
            return Drawn(self._nodes, values, {}, propagation.estimate().unconfirmed(), weights)

        def tilted(logs: Sequence[Floats] = ()) -> list[Floats]:
            """A constant for each scenario is all that tells their weights apart, so the first one's serve."""
            tilts = [
                replace(each.probe, kind="potential", table=own.T[: len(each.counts)].reshape(each.values.shape[1:]))
                for each, own in zip(self._terms, logs, strict=False)
            ]
            found = iter(propagation.posteriors(probes, lowering.graph([*probes, *held, *tilts]) if tilts else None))
            sizes = [len(weights) * len(each.counts) for each in self._terms]
            return [
                (next(found) if each.probe.nodes.size else np.ones(size)).reshape(size, -1).T
                for each, size in zip(self._terms, sizes, strict=True)
            ]

        units = [_in_each(len(weights), *pair) for pair in zip(self._terms, tilted(), strict=True)]
        scenarios = rng.choice(len(weights), draws, p=weights)
        totals, note, is_sound = self._totals(units, scenarios[:, None], len(weights), tilted, rng)
        estimate = propagation.estimate()
        report = f"{estimate.report}; then {draws:,} draws{note}"
        estimate = replace(estimate, report=report, converged=estimate.converged and is_sound).unconfirmed()
        return Drawn(self._nodes, values[scenarios], totals, estimate)

    def _totals(
        self, units: Sequence[Units], situations: Ints, count: int, tilted: Tilted | None, rng: np.random.Generator
    ) -> tuple[dict[Hashable, Floats], str, bool]:
        """Also what was assumed of them, in words, and whether that is safe."""
        sign = next((EXTREMES[each.function] for each in self._aggregates if each.function in EXTREMES), 0)
        if not units:
            return self._finished(np.full((len(situations), len(self._aggregates)), np.nan if sign else 0.0)), "", True
        if sign:
            note = ", with terms drawn apart though they depend on each other" if tilted else ""
            return self._finished(draw_largest(units, sign, situations, rng)[:, None]), note, not tilted
        totals = DrawnTotals(units, situations, count)
        deviations = totals.deviations(rng)
        note = ", with the many small terms of a sum taken together as normal" if totals.is_sketched else ""
        is_sound = True
        if tilted:
            stretch = power(_covariance(totals, tilted), 0.5) @ power(totals.covariance, -0.5)
            independent = deviations
            deviations = deviations @ stretch.T
            note = ", with a sum's terms drawn apart, and its spread then corrected for how they depend on each other"
            # Only a sum of many terms has much the same shape whether they are independent or not.
            is_changed = (deviations - independent).std(0) > _SLIGHT * independent.std(0)
            if not (is_sound := not (is_changed & (deviations.std(0) > 0) & totals.is_lumpy()).any()):
                note += "; but a few of them dominate it, so its shape is a guess"
        lowest, highest = totals.bounds()
        values = (totals.means + deviations).clip(lowest, highest)
        is_whole = np.all([(each.values == np.round(each.values)).all((1, 2)) for each in units], axis=0)
        digits = 11 - np.ceil(np.log10(np.maximum(np.abs(values).max(0), 1e-200)))
        scale = np.where(is_whole, 1, 10.0**digits)  # so that equal sums are equal, whatever the order of adding
        return self._finished(np.round(values * scale) / scale), note, is_sound

    def _finished(self, totals: Floats) -> dict[Hashable, Floats]:
        pairs = zip(self._aggregates, totals.T, strict=True)
        return {key(each): finished(self._lowering, each, self._row, own[:, None]) for each, own in pairs}


def _in_each(scenarios: int, terms: Terms, chances: Floats) -> Units:
    values = terms.values.reshape(*terms.values.shape[:2], -1).swapaxes(1, 2)
    situations = np.repeat(np.arange(scenarios), len(terms.counts))
    return Units(np.tile(terms.counts, scenarios), situations, chances, np.tile(values, scenarios))


def _covariance(totals: DrawnTotals, tilted: Tilted) -> Floats:
    """Of the totals given the hubs: how fast their means move when worlds are weighted by each of them."""
    covariance = np.zeros(totals.covariance.shape)
    centred = totals.centred
    for number in np.flatnonzero(np.diagonal(totals.covariance) > 0):
        largest = max(np.abs(units.values[number]).max() for units in centred)
        step = min(0.01 / largest, 0.1 / np.sqrt(totals.covariance[number, number]))
        ends = [tilted([side * step * units.values[number] for units in centred]) for side in (-1, 1)]
        for units, low, high in zip(centred, *ends, strict=True):
            weights = units.counts * totals.frequencies[units.situations]
            covariance[number] += ((high - low) * units.values).sum(1) @ weights / (2 * step)
    return (covariance + covariance.T) / 2


def sample_of(drawn: Drawn, wanted: Ints, count: int) -> Sample:
    """With a column also for each wanted node that is not drawn yet. `count` is the number of all nodes."""
    nodes = np.append(drawn.nodes, wanted[~np.isin(wanted, drawn.nodes)])
    columns = np.zeros(count, np.int64)
    columns[nodes] = np.arange(len(nodes))
    return Sample(np.pad(drawn.values, ((0, 0), (0, len(nodes) - len(drawn.nodes)))), columns, drawn.totals)
