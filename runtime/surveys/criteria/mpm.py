"""Criterion mpm, maximum posterior marginals: each target gets its likeliest value, and counts 1 if that is right.

Marroquin, Mitter and Poggio, 1987, "Probabilistic solution of ill-posed problems in computational vision".
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria.reconstruction import Reconstruction
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.joint_tables import JointTables, JointTabulator, splits
from pdecm.runtime.surveys.layers import Layers, fold
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
    from pdecm.runtime.surveys.exchangeable.census import Lifted
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer
    from pdecm.runtime.surveys.uncertain_fields import UncertainField


class Mpm(Reconstruction):
    measure = "expected number right"
    gains_by_covering = True
    other_softnesses = (0.3, 1.4)

    def describe(self, targets: int) -> str:
        return f"{self.measure} of {targets:,}"

    def solve(self, lowering: Lowering) -> float:
        return lifted(lowering, self._expected_right)[1]

    def value(self, belief: PropagatedBelief) -> Floats:
        from pdecm.runtime.surveys.beliefs.probes import smooth_maxima

        field = belief.field
        marginals = belief.target_marginals()
        sizes = field.graph.nodes.sizes[field.targets]
        maxima = [smooth_maxima(marginals, sizes, softness).sum(axis=1) for softness in SOFTNESS]
        return np.asarray(field.known + np.stack(maxima, axis=1))

    def gains(self, belief: PropagatedBelief) -> Floats:
        return belief.probed()

    def hedged_gains(self, belief: PropagatedBelief) -> Floats:
        """A site's own doubt, and the variance that it removes nearby. Which guesses it turns hangs on the params.

        That only ranks sites of one kind, so it does not serve where visits are charged for, or see only signs.
        """
        gains = self.gains(belief)
        if self.task.alpha or not belief.field.is_target.all():
            return gains
        doubts = 1 - fold(belief.chances(np.arange(gains.shape[1])[None]), 2, np.maximum)
        return np.broadcast_to((doubts[..., None] + gains[..., -1:]) / 2, gains.shape)

    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score:
        """The count right. Its control variates are the surprises of the guesses, plain and weighted by their doubt."""
        field = belief.field
        marginals = belief.target_marginals()
        guesses = marginals.argmax(axis=-1)[owners]
        confidence = marginals.max(axis=-1)[owners]
        surprises = belief.surprises(worlds, owners, guesses)
        earned = field.known + np.sum(worlds[:, field.targets] == guesses, axis=1, dtype=float)
        controls = np.stack([surprises, surprises * (1 - confidence)]).sum(axis=2).T
        return Score(earned, controls, field.known + confidence.sum(axis=1))

    def by_elimination(self, after: Survey, share: float) -> Conclusion:
        marginals, _ = exact.marginals(after.lowering, after.field.targets, share=share)
        return Conclusion(marginals.argmax(axis=1), marginals, None)

    def by_chains(self, survey: Survey, sites: Ints, outcomes: Ints, seed: int, work: float) -> Conclusion:
        from pdecm.runtime.surveys.chain_maps import ChainMaps

        return ChainMaps(survey.after(sites, outcomes), seed, work).each_likeliest()

    def by_draws(self, field: UncertainField, sites: Ints, outcomes: Ints) -> Conclusion:
        return field.each_likeliest(sites, outcomes)

    def guessing(self, lifted: Lifted, targets: Ints, known: float) -> Valuer:
        from pdecm.runtime.surveys.exchangeable.planned import planned
        from pdecm.runtime.surveys.value_of_information.linear_utility import guessing

        return planned(lifted, [guessing(lifted.lowering.graph(), targets, known)])

    def splits(self, field: Field, depth: int) -> Iterator[JointTables]:
        """A site that is a target but was not visited is judged from the next layer."""
        return splits(field, min(depth + int(field.is_target.any()), len(field.sites)))

    def table_cells(self, tables: JointTables) -> tuple[float, float]:
        sizes = tables.field.graph.nodes.sizes[tables.field.hidden].tolist()
        each = sum(tables.stages) * (1 + sum(sizes)) + tables.table_work * (1 + len(sizes))
        held = max(max(tables.stages) * max(sizes, default=1), tables.states)
        return held, tables.block_count * each + tables.states * tables.reach

    def tabulate(self, tables: JointTables, depth: int, joint: JointTabulator) -> Layers:
        field = tables.field
        passes = 1 + len(field.hidden)
        mass = tables.layers(joint, tables.reach, passes)
        worth = [_sites_right(field, tables.masks, mass, size) for size in range(depth + 1)]
        for target in field.hidden[:, None]:
            for layer, more in zip(worth, tables.layers(joint, depth, passes, target), strict=True):
                layer += more
        return Layers(field.width, tables.masks[: depth + 1], mass[: depth + 1], worth)

    def _expected_right(self, lowering: Lowering) -> float:
        """All the targets, less the chance that each unknown one is wrong."""
        from pdecm.runtime.exact.marginal_map import target_nodes

        table = lowering.variables.nodes
        targets = self.task.reconstruct
        probes = [lowering.marginals(variable, nodes) for variable, nodes in target_nodes(lowering, targets).items()]
        outcome = Elimination(lowering.graph(probes), work=exact.REPEATED * limits.EXACT_WORK).run()
        right = np.zeros(len(table.sizes))
        for target in targets:
            right[lowering.named(target)] = 1
        for probe in probes:
            right[probe.nodes[:, 0]] = outcome.posterior(probe).max(axis=1)
        return float(right @ ways(table.plates, table.group_sizes))


def _sites_right(field: Field, masks: list[Ints], mass: list[Floats], size: int) -> Floats:
    """How many targets are right, of those that are known or are sites. An unvisited one is read off the next layer."""
    targets = int(np.sum(1 << np.flatnonzero(field.is_target)))
    right: Floats = mass[size] * (field.known + np.bitwise_count(masks[size] & targets).astype(float))[:, None]
    if size + 1 == len(masks):
        return right
    larger = masks[size + 1]
    width = field.width
    for site in np.flatnonzero(field.is_target):
        holding = np.flatnonzero(larger >> site & 1)
        digits = np.bitwise_count(larger[holding] & (1 << site) - 1)
        for digit in range(size + 1):
            rows = holding[digits == digit]
            split = mass[size + 1][rows].reshape(len(rows), width**digit, width, width ** (size - digit))
            best = fold(split, 2, np.maximum).reshape(len(rows), width**size)
            right[np.searchsorted(masks[size], larger[rows] ^ 1 << site)] += best
    return right
