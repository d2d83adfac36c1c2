"""Cutset sampling: draw the hubs, and take the terms of sums given those by exact inference.

Bidyuk and Dechter 2007, "Cutset sampling for Bayesian networks".
"""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, split_rows
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor, Graph, Nodes
from pdecm.grammar.diagnostics import Diagnostic, LimitError
from pdecm.runtime.approximate.cutset_sampling import MOST_SITUATIONS, Clusters, hubs_of
from pdecm.runtime.approximate.graphs import Core
from pdecm.runtime.approximate.sums.multinomial_draws import Units
from pdecm.runtime.approximate.sums.summands import Terms
from pdecm.runtime.approximate.worlds import Worlds
from pdecm.runtime.exact.evidence import impossible_evidence, possible
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.tape import ratio
from pdecm.runtime.planner.shattering import Blocked
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.structure.graph_structure import Structure


class _Widened(Struct, frozen=True, eq=False):
    """Terms whose probe has the hubs that they depend on as its first axes."""

    terms: Terms
    scopes: Ints  # of each row: the number of its set of hubs
    situations: int  # of each row


class GivenHubs:
    """Raises Blocked if a term depends on too many hubs. The `asked` nodes are hubs too."""

    def __init__(self, lowering: Lowering, terms: Sequence[Terms], asked: Ints) -> None:
        self._lowering = lowering
        graph = lowering.graph(each.probe for each in terms)
        needed = np.zeros(len(graph.nodes.sizes), bool)
        needed[asked] = True
        graph = Structure(graph).pruned(needed)
        is_hub = needed | hubs_of(graph)
        self.hubs = np.flatnonzero(is_hub)
        self._sizes = graph.nodes.sizes
        clusters = Clusters(graph, is_hub)
        self.is_independent = clusters.separate([each.probe.nodes for each in terms])
        self._scopes, scopes = clusters.scopes([each.probe.nodes for each in terms])
        self._widened = [part for pair in zip(terms, scopes, strict=True) for part in self._widen(*pair)]
        self._probes = [each.terms.probe for each in self._widened if each.terms.probe.nodes.size]
        lengths = np.append(self._sizes, 1)[self._scopes].prod(1)
        self._firsts = np.cumsum(lengths) - lengths
        self.situations = int(lengths.sum())
        self._plan: Elimination | None = None

    def cost(self) -> Cost:
        """Of the terms' distributions. Raises Blocked if those have no exact plan."""
        self._plan = self._plan or self._planned()
        return self._plan.cost

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Worlds, Ints, Ints]:
        """The source, the values [world, hub], and the situations [world, scope]."""
        graph = self._lowering.graph()
        keep = np.zeros(len(self._sizes), bool)
        hubs = self.hubs
        if count * self._sizes[hubs].sum() > limits.EXACT_WORK / 10:
            raise LimitError.at(None, "the shared causes have too many values to draw so often")
        keep[hubs] = True
        factors = []
        for part in (
            possible(Elimination(graph, keep, count=False).run(), self._lowering).remainder if len(hubs) else ()
        ):
            nodes = np.searchsorted(hubs, part.nodes)
            span = graph.factors[0].span
            factors.append(Factor("potential", part.log_weight, nodes, part.ranks[..., :0], span))
        table = Nodes(self._sizes[hubs], graph.nodes.kinds[hubs], graph.nodes.plates[hubs, :0], graph.nodes.group_sizes)
        worlds = Worlds(self._lowering, Core(Graph(table, tuple(factors), (), ()), np.arange(len(hubs))), rng)
        values = np.concatenate(list(worlds.chunks(count, fewest=count)))
        situations = np.zeros((count, len(self._scopes)), np.int64)
        for own in self._scopes.T:
            used = own >= 0
            situations[:, used] = situations[:, used] * self._sizes[own[used]] + values[:, hubs.searchsorted(own[used])]
        return worlds, values, situations + self._firsts

    def units(self) -> tuple[list[Units], Floats]:
        """Also the exact mean of each total."""
        found = []
        mean = np.zeros(())
        for each, joint in zip(self._widened, self._joints(), strict=True):
            terms = each.terms
            situations = self._firsts[each.scopes] + np.arange(each.situations)[:, None]
            values = _by_unit(terms.values.reshape(len(terms.values), *joint.shape))
            counts = np.tile(terms.counts, each.situations)
            chances = _by_unit(joint)
            mean = mean + (chances * values).sum(1) @ counts
            found.append(Units(counts, situations.ravel(), ratio(chances, chances.sum(0)), values))
        return found, mean

    def tilted(self, logs: Sequence[Floats]) -> list[Floats]:
        """The units' chances, with these log weights [cell, unit] on each of their terms."""
        tilts = []
        for each, own in zip(self._widened, logs, strict=True):
            probe = each.terms.probe
            table = own.reshape(len(own), each.situations, -1).T.reshape(-1, *probe.table.shape[1:])
            tilts.append(replace(probe, kind="potential", table=table))
        joints = map(_by_unit, self._joints(tilts))
        return [ratio(joint, joint.sum(0)) for joint in joints]

    def _planned(self, tilts: Sequence[Factor] = ()) -> Elimination:
        return Elimination(self._lowering.graph([*self._probes, *tilts]), count=False)

    def _joints(self, tilts: Sequence[Factor] = ()) -> Iterator[Floats]:
        """[row, situation, cell]."""
        plan = self._planned(tilts) if tilts or self._plan is None else self._plan
        self._plan = None  # it holds its tables once it has run
        outcome = plan.run()
        if outcome.log_z == -np.inf:
            raise impossible_evidence(self._lowering)
        for each in self._widened:
            probe = each.terms.probe
            rows = len(each.scopes)
            yield (outcome.posterior(probe) if probe.nodes.size else np.ones(rows)).reshape(rows, each.situations, -1)

    def _widen(self, terms: Terms, scopes: Ints) -> Iterator[_Widened]:
        probe = terms.probe
        hubs = self._scopes[scopes]
        if not hubs.size:
            yield _Widened(terms, scopes, 1)
            return
        matches = probe.nodes[:, :, None] == hubs[:, None]
        sizes = np.append(self._sizes, 0)[hubs]
        places = np.where(matches.any(2), matches.argmax(2), -1)
        for rows in split_rows([*places.T, *sizes.T], len(hubs)):
            lead = sizes[rows[0]][sizes[rows[0]] > 0].tolist()
            own = places[rows[0]]
            private = np.flatnonzero(own < 0)
            shape = (*lead, *(probe.table.shape[1 + axis] for axis in private))
            if np.prod(lead, dtype=float) > MOST_SITUATIONS or len(rows) * np.prod(shape) > limits.FACTOR_CELLS / 4:
                raise Blocked(Diagnostic("its terms depend on too many shared variables", probe.span))
            axes = np.where(own < 0, len(lead) + np.cumsum(own < 0) - 1, own)
            values = terms.values[:, rows].transpose(0, 1, *(2 + np.argsort(axes)))
            values = np.expand_dims(values, [2 + axis for axis in range(len(shape)) if axis not in axes])
            nodes = np.column_stack([hubs[rows, : len(lead)], probe.nodes[rows][:, private]])
            ranks = np.pad(probe.ranks[rows][:, private], ((0, 0), (len(lead), 0), (0, 0)))
            wide = Factor("probe", np.zeros((1, *shape)), nodes, ranks, probe.span)
            values = np.broadcast_to(values, (*values.shape[:2], *shape))
            yield _Widened(Terms(wide, terms.counts[rows], values), scopes[rows], int(np.prod(lead)))


def _by_unit(array: Floats) -> Floats:
    """[..., row, situation, cell] as [..., cell, unit]."""
    return np.ascontiguousarray(array.swapaxes(-1, -3)).reshape(*array.shape[:-3], array.shape[-1], -1)
