"""A survey of a population too large to list. An exact policy can only ever visit the first few of each group."""

import numpy as np

from pdecm.common.arrays import distinct, expand
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.surveys.layout import lay_out
from pdecm.runtime.surveys.survey import Survey

_LISTED = 20_000  # individuals


def abridged(lowering: Lowering, task: Sampling) -> Survey | Refusal:
    """With only those sites listed. It serves to name the sites of an optimum over counts, and for nothing else."""
    if any(sites.at for sites in task.sites):
        return Refusal.unsuited("places tell the sites apart")
    origin = lowering.split_for(task.statements)
    nodes = [origin.named(sites) for sites in task.sites]
    plates = origin.variables.nodes.plates[np.concatenate(nodes)]
    groups = distinct(plates[plates >= 0])
    sizes = origin.groups.sizes[groups]
    reached = np.minimum(sizes, min(task.most_visits, _LISTED))
    if np.any(plates[:, 1:] >= 0):
        return Refusal.unsuited("some sites belong to pairs of individuals")
    if not reached.sum() < _LISTED:
        return Refusal.unsuited("the survey can reach too many sites")
    if sizes.sum() <= _LISTED:
        return Refusal.unsuited("the sites are few enough to list")
    group, rank = expand(reached)
    fine = origin.regrouped(origin.groups.cut(groups[group], rank + 1))
    return Survey(fine, task, lay_out(fine, task), origin)
