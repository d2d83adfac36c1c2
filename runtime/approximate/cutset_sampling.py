"""The cutset that sums are sampled on. Its nodes are the *hubs*: a few, such as a shared cause, that bear on many."""

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Ints, Mask, distinct, expand, joined, row_ids
from pdecm.compiler.ir.graph import Graph
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.planner.shattering import Blocked
from pdecm.runtime.structure.cutset import greedy_cutset
from pdecm.runtime.structure.graph_structure import Structure, anchor_nodes

MOST_HUBS = 256
MOST_SITUATIONS = 2**14  # joint values of the hubs that one term depends on: room for the draws of uncertain params

_MOST_IN_SCOPE = 10  # hubs that one term depends on
_HUB_DEGREE = 16
_STANDS_OUT = 4  # times the degree of the last of MOST_HUBS


def hubs_of(graph: Graph) -> Mask:
    degrees = Structure(graph).degrees
    # Where there are very many, no one of them shapes the total, unless it stands out.
    hubs = greedy_cutset(degrees, graph.nodes.sizes, _HUB_DEGREE)
    least = _HUB_DEGREE if len(hubs) <= MOST_HUBS else _STANDS_OUT * degrees[hubs[MOST_HUBS - 1]]
    return np.asarray(degrees >= least)


class Clusters:
    """What hangs together once the hubs are known. A cluster is named by one of its nodes."""

    def __init__(self, graph: Graph, is_hub: Mask) -> None:
        self._graph = graph
        self._is_hub = is_hub
        structure = Structure(graph)
        self._roots = structure.parts(is_hub)
        inner = joined(np.repeat(self._anchors(nodes), nodes.shape[1]) for nodes in structure.scopes)
        members = joined(structure.scopes)
        touching = is_hub[members] & (inner >= 0)
        self._contacts = self._roots[inner[touching]], members[touching]

    def separate(self, probes: Sequence[Ints]) -> bool:
        """Whether no two of the terms, on different rows or different individuals, are in one cluster."""
        anchors = joined([self._anchors(nodes) for nodes in probes])
        plates = self._graph.nodes.plates
        terms = np.bincount(self._roots[anchors[anchors >= 0]], minlength=len(self._roots))
        members = joined(list(probes))
        repeats = np.zeros(len(terms), bool)  # of each cluster: whether its term stands for many
        repeats[self._roots[members[(plates[members] >= 0).any(1)]]] = True
        spanning = [gather.terms for gather in self._graph.gathers]
        for factor in (f for f in self._graph.factors if f.nodes.size and repeats.any()):
            slots = np.concatenate([plates[factor.nodes], factor.ranks], axis=2)
            anchor = slots[np.arange(len(slots)), np.where(self._is_hub[factor.nodes], -1, factor.nodes).argmax(1)]
            differs = ((slots != anchor[:, None]).any(2) & ~self._is_hub[factor.nodes]).any(1)
            spanning.append(self._anchors(factor.nodes[differs]))
        return bool(terms.max(initial=0) <= 1 and not repeats[self._roots[joined(spanning)]].any())

    def scopes(self, probes: Sequence[Ints]) -> tuple[Ints, list[Ints]]:
        """The sets of hubs that rows depend on, [scope, place] with -1 after the last; and each row's."""
        count = len(self._is_hub)
        ends = np.cumsum([len(nodes) for nodes in probes], dtype=np.int64)
        if not self._is_hub.any():
            return np.zeros((1, 0), np.int64), [np.zeros(len(nodes), np.int64) for nodes in probes]
        anchors = joined([self._anchors(nodes) for nodes in probes])
        owners = np.where(anchors >= 0, self._roots[anchors], count + np.arange(len(anchors)))
        members = joined([nodes.ravel() for nodes in probes])
        row = np.repeat(owners, joined([np.full(len(nodes), nodes.shape[1]) for nodes in probes]))
        is_used = np.zeros(count + len(anchors), bool)
        is_used[owners] = True
        owner = np.append(self._contacts[0], row)
        hub = np.append(self._contacts[1], members)
        owner, hub = np.divmod(distinct((owner * count + hub)[self._is_hub[hub] & is_used[owner]]), count)
        places = expand(np.bincount(owner))[1]
        if places.max(initial=0) >= _MOST_IN_SCOPE:
            raise Blocked(Diagnostic("its terms depend on too many shared variables"))
        table = np.full((len(is_used), places.max(initial=-1) + 1), -1)
        table[owner, places] = hub
        ids, first = row_ids(list(table[owners].T), len(owners))
        return table[owners[first]], np.split(ids, ends)[:-1]

    def _anchors(self, nodes: Ints) -> Ints:
        return anchor_nodes(self._is_hub, nodes)
