"""`solve map` as the search for the best world of one ground graph."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Mask, components, joined
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import CHANCE, Factor, Graph
from pdecm.compiler.ir.model import Selection
from pdecm.compiler.ir.slots import is_plated
from pdecm.compiler.ir.terms import Variable
from pdecm.runtime.approximate.graphs import grounded, model_graph
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.marginal_map import MarginalMap, target_nodes
from pdecm.runtime.most_probable.weights import collapsed, levelled
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Refusal
from pdecm.runtime.structure.components import Components, variables_of, weights
from pdecm.runtime.structure.graph_structure import Structure

_FEW_BITS = 20  # of a part's joint values, so that it is surely easy


class Ground(Struct, frozen=True, eq=False):
    """A world's ln weight is that in `graph`, plus `ceiling`."""

    lowering: Lowering
    graph: Graph
    ceiling: float
    summed: Mask  # the nodes that are still to be summed out, and that a method on `graph` maximises instead


def ground_problem(lowering: Lowering, targets: Sequence[Selection]) -> Ground:
    """With a node for each individual. Those that are no targets are summed out first, where that is quick."""
    singles = grounded(lowering)
    graph = model_graph(singles)
    summed = summed_nodes(singles, graph, targets)
    if summed.any():
        structure = Structure(graph)
        kept = structure.mask(joined(target_nodes(singles, targets).values()))
        has_no_prob = summed & ~structure.mask(joined(rows[:, -1] for rows in graph.definitions))
        needed = structure.needed(kept | has_no_prob)
        summed &= needed
        graph = structure.restricted(needed)
        if summed.any() and not isinstance(rest := attempt(lambda: _summed_out(graph, kept)), Refusal):
            graph = rest
            summed = np.zeros_like(summed)
    level, ceiling = levelled(graph)
    if is_plated(graph.nodes.plates)[summed].any():
        ceiling = math.inf  # the graph has one node for all their instances, so its sums bound nothing
    return Ground(singles, collapsed(level), ceiling, summed)


def summed_nodes(lowering: Lowering, graph: Graph, targets: Sequence[Selection]) -> Mask:
    """Those that are neither known, nor targets, nor decided by others."""
    summed: Mask = graph.nodes.kinds == CHANCE  # past the declared nodes, these are the trials of noisy gates
    summed[: len(lowering.known)] = lowering.known < 0
    summed[joined(target_nodes(lowering, targets).values())] = False
    return summed


def hard_part(lowering: Lowering) -> Lowering:
    """The model without the independent parts that elimination can maximise; if that leaves nothing, the whole."""
    parts = _connected(lowering)
    if len(parts) < 2:
        return lowering
    whole = Components(lowering)

    def alone(variables: list[Variable]) -> Lowering:
        return whole.lowering(whole.cores(variables), variables)

    hard = [part for part in parts if _bits(lowering, part) > _FEW_BITS]
    if len(hard) > 1:
        hard = [part for part in hard if _is_past_elimination(alone(part))]
    return alone([variable for part in hard for variable in part]) if hard else lowering


def _is_past_elimination(lowering: Lowering) -> bool:
    return isinstance(attempt(lambda: MarginalMap(lowering, ())), Refusal)


def _connected(lowering: Lowering) -> list[list[Variable]]:
    """The variables that are not all known, in sets that no statement ties. To a maximum, no `prob` is barren."""
    hidden = [v for v, family in lowering.variables.families.items() if (lowering.known[family.nodes] < 0).any()]
    numbers = {variable: number for number, variable in enumerate(hidden)}
    scopes = [[numbers[v] for v in variables_of(each) if v in numbers] for each in weights(lowering.model)]
    ties = np.array([(scope[0], other) for scope in scopes for other in scope], np.int64).reshape(-1, 2)
    parts: dict[int, list[Variable]] = {}
    for variable, root in zip(hidden, components(len(hidden), *ties.T).tolist(), strict=True):
        parts.setdefault(root, []).append(variable)
    return list(parts.values())


def _bits(lowering: Lowering, variables: list[Variable]) -> float:
    families = lowering.variables.families
    return sum(float(families[each].rows.counts.sum()) * math.log2(each.range.size) for each in variables)


def _summed_out(graph: Graph, kept: Mask) -> Graph:
    outcome = Elimination(graph, keep=kept, count=False, work=WORK_PER_SECOND).run()
    span = graph.factors[0].span
    factors = [Factor("potential", each.log_weight, each.nodes, each.ranks, span) for each in outcome.remainder]
    none = np.zeros((1, 0), np.int64)
    constant = Factor(
        "potential", np.array([outcome.log_z]), none, np.zeros((1, 0, graph.nodes.plates.shape[1]), np.int64), span
    )
    return replace(graph, factors=(*factors, constant), links=(), gathers=())
