"""The posterior of a field's params, given the model's evidence and some more nodes that have been seen since.

A draw's weight is its density under the model's own evidence, times Z with those nodes observed over Z without. Both Z
are Bethe's, by belief propagation, which also gives every node's chances under that draw.
"""

from __future__ import annotations

import math
from functools import cached_property
from itertools import pairwise

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import effective_count, systematic_sample
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import InfeasibleError
from pdecm.runtime.approximate.ground.bethe_kernels import LANES
from pdecm.runtime.learning.fields.method_names import PROPAGATION_UNDER_DRAWS
from pdecm.runtime.learning.fields.varying_field import MOST_UNSETTLED, VaryingField
from pdecm.runtime.learning.posteriors import ancestral_sampling
from pdecm.runtime.learning.posteriors.adaptive_sampling import Generations
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.parts import Part
from pdecm.runtime.learning.posteriors.posterior import BATCHES, Draws
from pdecm.runtime.learning.posteriors.samples import random_stream
from pdecm.runtime.planner.budget import Budget

FEWEST_EFFECTIVE = 15  # draws that count as converged
_ENOUGH_FOR_CENTRE = 20  # effective draws
_USUAL = 40, 500  # effective draws: the least, and the most where they are cheap
_USUAL_WORK = 1e6  # effective draws times the cells of a sweep
_MOST_GENERATIONS = 12  # beyond twice those that would do if every draw counted
_MOST_WORK = 1e7  # sweeps times their cells, past which a few effective draws will do
_ROUGH = 8  # those few
_MOST_SWEEPS = 600  # that are allowed however large the field
_RESAMPLED_CELLS = 1e6  # draws times targets
_RESAMPLED = 200, 2_000  # draws: the least and the most
_MOST_FORECASTS = 4  # times that the visits are forecast anew
_FORECAST_WORK = 4e4  # blocks of draws times the cells of a sweep
_DRAW_SECONDS = 6e-8  # for each cell of a sweep


class FieldLearning:
    """The lowering is ground, and has its priors. `sites` may be observed, and `targets` get their chances."""

    def __init__(self, lowering: Lowering, sites: Ints, targets: Ints, budget: Budget) -> None:
        self.lowering = lowering
        self.sites = sites
        self.targets = targets
        self.budget = budget
        self.field = VaryingField(lowering, np.append(sites, targets))
        part = Part(lowering, (*lowering.model.pins, *lowering.model.parfactors), budget)
        part.read = part.read | self.field.read
        self.density = Density(part)
        effort = budget.options.effort
        self.wanted = effort * float(np.clip(_USUAL_WORK / self.field.work, *_USUAL))
        self.most_sweeps = effort * max(_MOST_WORK / self.field.work, _MOST_SWEEPS)
        self.generation = LANES * max(2, math.ceil(self.density.size**2 / 10))
        self._last: Learned | None = None

    @property
    def seconds(self) -> float:
        """About how long it takes to find the `centre` after some visits."""
        return 4 * self.generation * (_DRAW_SECONDS * self.field.work + 6e-5)

    def after(self, sites: Ints, outcomes: Ints) -> Learned:
        """It is a function of the visits and the seed alone."""
        last = self._last
        if not (last and np.array_equal(last.sites, sites) and np.array_equal(last.outcomes, outcomes)):
            last = self._last = Learned(self, sites.copy(), outcomes.copy())
        return last


class Learned:
    """Draws are made as they are needed: a few for `centre`, and more for the rest."""

    def __init__(self, learning: FieldLearning, sites: Ints, outcomes: Ints) -> None:
        self.sites = sites
        self.outcomes = outcomes
        self._learning = learning
        self._nodes = learning.sites[sites]
        self._sizes = learning.lowering.variables.nodes.sizes
        self._log_priors: list[Floats] = []  # each less ln Z without the visits
        self._chances: list[Floats] = []  # [draw, target, value]
        self._tipped: list[Floats] = []
        self._restless: list[Floats] = []
        self._sweeps = 0
        rng = random_stream(learning.budget, PROPAGATION_UNDER_DRAWS)
        self._generations = Generations(self._log_target, *learning.density.middle(), learning.generation, rng)
        self._grow(_ENOUGH_FOR_CENTRE)
        middle = _truncated(self._generations.weights) @ self._generations.positions
        self.centre = learning.field.layout.values(learning.density.points(middle[None]))  # one typical draw

    @cached_property
    def weights(self) -> Floats:
        self._grow(self._learning.wanted)
        return _truncated(self._generations.weights)

    @cached_property
    def draws(self) -> Draws:
        """Of all the params. Those that nothing informs follow their priors."""
        weights = self.weights
        return Draws(self._values(self._generations.positions, weights), weights)

    def resampled(self) -> tuple[Batched, Floats]:
        """Many draws of even weight, for the sake of the params that nothing informs, and their targets' chances.

        It is systematic resampling in a random order. So the copies of one draw lie together, and batches are apart.
        """
        rng = random_stream(self._learning.budget, PROPAGATION_UNDER_DRAWS, "resampled")
        count = int(np.clip(round(_RESAMPLED_CELLS / max(len(self._learning.targets), 1), -1), *_RESAMPLED))
        order = rng.permutation(np.flatnonzero(self.weights))
        picks = order[systematic_sample(self.weights[order], count, rng)]
        weights = np.full(count, 1 / count)
        draws = Batched(self._values(self._generations.positions[picks], weights), weights, True)
        return draws, np.concatenate(self._chances)[picks]

    def _values(self, positions: Floats, weights: Floats) -> dict[str, Floats]:
        learning = self._learning
        known = learning.density.draws(positions, weights).values
        rng = random_stream(learning.budget, PROPAGATION_UNDER_DRAWS, "others")
        is_stratified = len(weights) % BATCHES == 0
        return ancestral_sampling.drawn(learning.lowering.model.priors, known, len(weights), rng, is_stratified)

    @property
    def informed(self) -> list[str]:
        """The params that the visits bear on."""
        return [name for name in self._learning.density.part.names if name in self._learning.field.read]

    @property
    def effective(self) -> float:
        return effective_count(self.weights)

    @property
    def converged(self) -> bool:
        unsettled = self.weights @ np.concatenate(self._restless)
        return bool(self._generations.effective >= FEWEST_EFFECTIVE and unsettled <= MOST_UNSETTLED)

    @property
    def tipped(self) -> float:
        """The weight of the draws under which the field, before any visit, falls into one state as a whole."""
        return float(self.weights @ np.concatenate(self._tipped))

    def chances(self) -> tuple[Floats, Floats]:
        """[target, value]: the mean over the draws, and its standard error."""
        blocks = list(zip(self.weights.reshape(-1, LANES), self._chances, strict=True))
        mean = sum(np.tensordot(weights, chances, 1) for weights, chances in blocks)
        variance = sum(np.tensordot(weights**2, (chances - mean) ** 2, 1) for weights, chances in blocks)
        return np.asarray(mean / np.sum(mean, axis=1, keepdims=True)), np.sqrt(variance)

    def chances_under_each(self) -> list[Floats]:
        """[draw, target, value], for a few draws at a time."""
        self._grow(self._learning.wanted)
        return self._chances

    def right(self, values: Ints) -> Floats:
        """[draw]: how many of the targets are expected to have these values."""
        self._grow(self._learning.wanted)
        places = np.arange(len(values))
        return np.concatenate([chances[:, places, values].sum(axis=1, dtype=np.float64) for chances in self._chances])

    def log_chances(self, values: Ints) -> Floats:
        """[draw]: ln of the chance that all the targets have these values."""
        learning = self._learning
        counted = np.flatnonzero(self.weights > 0)
        logs = []
        for lanes in learning.field.lanes(self._points(counted), self._nodes, self.outcomes):
            before = lanes.log_z
            lanes.observe(learning.targets, values)
            logs.append(lanes.log_z - before)
        found = np.full(len(self.weights), -np.inf)
        found[counted] = np.concatenate(logs).clip(max=0)
        return found

    def forecasts(self, ends: Ints) -> Floats:
        """[visit, outcome]: the chances of the visits from `ends[0]` on, given only some that came before.

        `ends` ascend, and are the numbers of visits after which a forecast may be made. A few of them are used. A
        few draws from each generation serve, weighed by those earlier visits alone.
        """
        starts = np.unique(ends[np.linspace(0, len(ends), _MOST_FORECASTS, endpoint=False).astype(int)]).tolist()
        stages = list(pairwise([*starts, len(self._nodes)]))
        count = len(self.weights)
        blocks = int(np.clip(_FORECAST_WORK / self._learning.field.work, 1, count // LANES))
        draws = np.linspace(0, count, blocks * LANES, endpoint=False).astype(int)
        width = int(self._sizes[self._learning.sites].max())
        logs: list[list[Floats]] = [[] for _ in stages]
        chances: list[list[Floats]] = [[] for _ in stages]
        for lanes in self._learning.field.lanes(
            self._points(draws), self._nodes[: starts[0]], self.outcomes[: starts[0]]
        ):
            for stage, (start, end) in enumerate(stages):
                logs[stage].append(lanes.log_z)
                chances[stage].append(lanes.marginals(self._nodes[start:end], width))
                if end < len(self._nodes):
                    lanes.observe(self._nodes[start:end], self.outcomes[start:end])
        priors = np.concatenate(self._log_priors)[draws]
        weights = [self._generations.weighed(draws, _or_nothing(priors + np.concatenate(own))) for own in logs]
        return np.concatenate(
            [np.tensordot(w, np.concatenate(own), 1) for w, own in zip(weights, chances, strict=True)]
        )

    def _points(self, draws: Ints) -> Floats:
        return self._learning.density.points(self._generations.positions[draws])

    @property
    def _has_done_enough(self) -> bool:
        """Near a tipping point messages settle slowly, and the posterior has narrow ridges that few draws hit."""
        is_near = self._generations.effective > 0 and effective_count(_truncated(self._generations.weights)) > _ROUGH
        return is_near and self._sweeps > self._learning.most_sweeps

    def _grow(self, effective: float) -> None:
        generations = self._generations
        most = 2 * effective + _MOST_GENERATIONS * generations.size
        while generations.effective < effective and len(generations.logs) < most and not self._has_done_enough:
            self._learning.budget.report("Learning the params")
            generations.grow()
        if not generations.effective:
            message = "what was seen is impossible, whatever the uncertain params are"
            raise InfeasibleError.at(None, message, "check the values that were entered")

    def _log_target(self, positions: Floats) -> Floats:
        learning = self._learning
        width = int(self._sizes[learning.targets].max(initial=1))
        priors = learning.density.log_at(positions).reshape(-1, LANES)
        logs = []
        for lanes, prior in zip(learning.field.lanes(learning.density.points(positions)), priors, strict=True):
            self._tipped.append(lanes.tipped)
            with np.errstate(invalid="ignore"):
                self._log_priors.append(prior - lanes.log_z)
                if len(self._nodes):
                    lanes.observe(self._nodes, self.outcomes)
                logs.append(_or_nothing(self._log_priors[-1] + lanes.log_z))
            self._chances.append(lanes.marginals(learning.targets, width).astype(np.float32))
            self._sweeps += lanes.sweeps
            self._restless.append(lanes.restless)
        return np.concatenate(logs)


def _truncated(weights: Floats) -> Floats:
    """So that no one draw decides: Ionides (2008), "Truncated importance sampling". Even weights are not changed."""
    weights = np.minimum(weights, len(weights) ** -0.5)
    return np.asarray(weights / weights.sum())


def _or_nothing(logs: Floats) -> Floats:
    """A draw at which the model has no value gets no weight."""
    return np.where(np.isfinite(logs), logs, -np.inf)
