"""What a survey can see and what it is to reconstruct, as nodes of a ground graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.slots import ways
from pdecm.runtime.structure.graph_structure import Structure

if TYPE_CHECKING:
    from pdecm.runtime.surveys.prizes import Prizes


class Field(Struct, frozen=True, eq=False):
    """Sites and targets are unobserved nodes. The sites that are targets too come after the others."""

    graph: Graph
    sites: Ints
    targets: Ints
    known: int = 0  # further targets that are already observed
    prizes: Prizes | None = None  # for criterion find, whose belief has the nodes that they read as its targets

    @property
    def sizes(self) -> Ints:
        """How many outcomes each site has."""
        return self.graph.nodes.sizes[self.sites]

    @property
    def width(self) -> int:
        return int(self.sizes.max(initial=1))

    @property
    def is_target(self) -> Mask:
        """For each site."""
        return np.isin(self.sites, self.targets)

    @property
    def hidden(self) -> Ints:
        """The targets that are no site."""
        return self.targets[~np.isin(self.targets, self.sites)]

    def pruned(self) -> Field:
        """Without the nodes that neither sites nor targets depend on."""
        return structs.replace(self, graph=Structure.of_weights(self.graph).pruned(np.append(self.sites, self.targets)))


def ground_size(graph: Graph) -> float:
    """How many nodes it has once it is grounded; but no more than can be, since grounding then has its own refusal."""
    return min(float(ways(graph.nodes.plates, graph.nodes.group_sizes).sum()), limits.SURVEY_SITES)
