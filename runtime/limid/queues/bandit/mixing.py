"""Alike individuals who should fare differently.

At the best prices several moves may net the same, and only a mixture of them fills all the limits. Alike members have
the same scores, so they cannot mix. Each group is therefore cut into *sections*, whose rewards are perturbed a little
for the ranking (random utility: McFadden 1974, "Conditional logit analysis of qualitative choice behavior").
"""

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import expand, joined
from pdecm.compiler.interface import Lowering
from pdecm.runtime.limid.queues.bandit.arms import Arms, Bandit, Stage
from pdecm.runtime.limid.queues.bandit.individuals import Names

_SECTIONS = 64  # of one group
_MOST_UNITS = 512
_LEAST_MEMBERS = 30  # of all; fewer lose more by chance
_NOISE = 0.03  # of what is at stake in a typical move


def in_sections(lowering: Lowering, populations: list[Names], bandit: Bandit) -> Lowering | None:
    """None if the groups are many already, or the queue mixes by itself, as one move under a stage's limit does."""
    market = bandit.market
    has_rivals = any(stage.reward.shape[2] > 2 for arms in bandit.arms for stage in arms.stages)
    if not (has_rivals or np.any(market.is_scarce & (market.stages == 0))):
        return None
    members = np.concatenate([arms.members for arms in bandit.arms])
    count = min(_SECTIONS, _MOST_UNITS // len(members))
    if not count or members.sum() < _LEAST_MEMBERS:
        return None
    groups = lowering.groups
    naming = (logvars for names in populations for logvars in names.values() if logvars)
    domains = dict.fromkeys(max((x.domain for x in own), key=lambda domain: domain.size) for own in naming)
    plates = joined(groups.first_plate[domain] + np.arange(len(groups[domain].sizes)) for domain in domains)
    owners, section = expand(np.full(len(plates), count))
    ranks = (groups.sizes[plates[owners]] * (section / count)).astype(np.int64)
    return lowering.regrouped(groups.cut(plates[owners], ranks))


def perturbed(bandit: Bandit, stake: float, seed: int) -> Bandit:
    """A move that can gain nothing is left as it is."""
    random = np.random.default_rng(seed)

    def of(arms: Arms, stage: Stage) -> Stage:
        noise = _NOISE * stake * random.gumbel(size=(*stage.reward.shape[:3], len(arms.members)))
        idle = [stage.idle_move]
        is_felt = (stage.chances != stage.chances[:, :, :, idle]).any(axis=(1, 4))
        is_felt = is_felt | (stage.reward > stage.reward[:, :, idle])
        return replace(stage, reward=stage.reward + is_felt * (noise - noise[:, :, idle]))

    return replace(
        bandit, arms=[replace(arms, stages=[of(arms, each) for each in arms.stages]) for arms in bandit.arms]
    )
