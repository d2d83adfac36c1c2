"""Criterion map, maximum a posteriori: the targets get their likeliest joint value, and count only if all are right."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.runtime.surveys import exact
from pdecm.runtime.surveys.beliefs import SOFTNESS, Score
from pdecm.runtime.surveys.conclusions import Conclusion
from pdecm.runtime.surveys.criteria.criterion import Payoffs
from pdecm.runtime.surveys.criteria.reconstruction import Reconstruction
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.joint_tables import JointTables, JointTabulator, splits
from pdecm.runtime.surveys.layers import MOST_SITES, Layers
from pdecm.runtime.surveys.survey import Survey

if TYPE_CHECKING:
    from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief
    from pdecm.runtime.surveys.exchangeable.census import Lifted
    from pdecm.runtime.surveys.exchangeable.valuers import Valuer
    from pdecm.runtime.surveys.uncertain_fields import UncertainField

_PASSES = 2  # over the joint tables: for the chance of each state, and for its best map
_RIVALS = 32  # the commonest whole maps, among which a second opinion chooses


class Map(Reconstruction):
    measure = "probability that the whole map is right"
    is_probability = True

    def solve(self, lowering: Lowering) -> float:
        from pdecm.runtime.exact.marginal_map import MarginalMap

        best = exact.LogWeight(MarginalMap(lowering, self.task.reconstruct).plan)
        return min(best.less(exact.log_z_of_all_plans(lowering)), 0.0)

    def value(self, belief: PropagatedBelief) -> Floats:
        return np.repeat(np.exp(belief.decimated()[1])[:, None], len(SOFTNESS), axis=1)

    def gains(self, belief: PropagatedBelief) -> Floats:
        """A visit gains by what it tells of any one target. Only priced visits need the scale of the value."""
        probed = belief.probed()
        scale = self.value(belief)[:, None] if self.task.alpha > 0 else np.ones(len(SOFTNESS))
        return np.asarray(scale * np.maximum(np.expm1(probed[..., :1]), probed[..., 1:]))

    def score(self, belief: PropagatedBelief, worlds: Ints, owners: Ints) -> Score:
        guesses, logs = belief.decimated()
        right = np.all(worlds[:, belief.field.targets] == guesses[owners], axis=1)
        return Score(right.astype(float), np.zeros((len(owners), 0)), np.exp(logs[owners]), logs[owners])

    def propagated(self, survey: Survey) -> PropagatedBelief:
        from pdecm.runtime.surveys.beliefs.probes import INFORMATION
        from pdecm.runtime.surveys.beliefs.propagated import PropagatedBelief

        return PropagatedBelief(self.propagated_field(survey), self, INFORMATION)

    def payoffs(self, belief: PropagatedBelief, truths: Ints) -> Payoffs:
        from pdecm.runtime.surveys.chain_maps import commonest

        is_right = commonest(truths, _RIVALS)[1][:, None, None] == np.arange(_RIVALS)
        return is_right.astype(np.float32), lambda means: means.argmax(axis=2)

    def by_elimination(self, after: Survey, share: float) -> Conclusion:
        targets = after.field.targets
        marginals, total = exact.marginals(after.lowering, targets, share=share)
        chosen, best = exact.marginals(after.lowering, targets, maximise=True, share=share)
        return Conclusion(chosen.argmax(axis=1), marginals, best.less(total))

    def by_chains(self, survey: Survey, sites: Ints, outcomes: Ints, seed: int, work: float) -> Conclusion:
        from pdecm.runtime.surveys.chain_maps import ChainMaps

        def decimated() -> Ints:
            belief = survey.once(self.propagated).take(np.zeros(1, np.int64))
            belief.observe_all(sites, outcomes)
            return np.asarray(belief.decimated()[0][0, ~np.isin(belief.field.targets, belief.field.sites[sites])])

        return ChainMaps(survey.after(sites, outcomes), seed, work).likeliest_together(decimated)

    def by_draws(self, field: UncertainField, sites: Ints, outcomes: Ints) -> Conclusion:
        return field.likeliest_together(sites, outcomes, self.propagated)

    def guessing(self, lifted: Lifted, targets: Ints, known: float) -> Valuer:
        from pdecm.runtime.surveys.exchangeable.map_criterion import likeliest

        return likeliest(lifted, targets)

    def splits(self, field: Field, depth: int) -> Iterator[JointTables]:
        """Targets outside a block are maximised first, which is wrong if a site within is still to be summed out."""
        is_mixed = field.is_target.any() and not field.is_target.all()
        return islice(splits(field, min(depth, len(field.sites))), 1 if is_mixed else None)

    def table_cells(self, tables: JointTables) -> tuple[float, float]:
        field = tables.field
        if len(field.hidden) > MOST_SITES:
            return math.inf, math.inf
        summed = int(np.sum(~field.is_target[tables.largest_block]))
        choices = math.prod(field.graph.nodes.sizes[field.hidden].tolist())
        stages = [stage * (choices if site <= summed else 1) for site, stage in enumerate(tables.stages)]
        return max(*stages, tables.states), _PASSES * tables.block_count * (sum(stages) + tables.table_work)

    def tabulate(self, tables: JointTables, depth: int, joint: JointTabulator) -> Layers:
        mass = tables.layers(joint, depth, _PASSES)
        worth = tables.layers(joint, depth, _PASSES, tables.field.hidden, guesses_all=True)
        return Layers(tables.field.width, tables.masks, mass, worth)
