"""How large the table of coupled plans must be, from the graph's shape alone.

Summing out a connected set of nodes leaves one table on all their neighbours, whatever the order (Rose, Tarjan and
Lueker, 1976, "Algorithmic aspects of vertex elimination on graphs"). So a hopeless table needs no planning to decline.
"""

import math

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, joined, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.ancestry import parents
from pdecm.compiler.ir.graph import Gather, Graph, Link
from pdecm.compiler.ir.means import plain_utilities
from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.slots import is_plated
from pdecm.compiler.ir.terms import Apply
from pdecm.compiler.ir.walk import atoms, variables_in
from pdecm.grammar.diagnostics import LimitError, Span
from pdecm.runtime.decisions.averaging import averaged_utilities
from pdecm.runtime.planner.solver import Cost
from pdecm.runtime.structure.graph_structure import Structure, anchor_nodes

_LONG = 4  # arcs from an action
_FEW_SCHEDULES = 200  # of one part
_FEW_OPTIONS = 50_000  # of all parts together
_WORK_PER_STATE = 10  # of the chain, for each option


def refuse_hopeless_coupling(graph: Graph) -> None:
    """Only where there are aggregates, whose elimination is slow to plan."""
    totals: list[Gather | Link] = [*graph.gathers, *graph.links]
    if not totals:
        return
    part, log_cells = coupled_parts(graph)
    if log_cells.max() > math.log(limits.EXACT_WORK):
        is_tied = part == log_cells.argmax()
        span = next((total.span for total in totals if is_tied[total.nodes].any()), None)
        if span is not None:
            raise _hopeless(span)


def has_chains(model: Model) -> bool:
    """Whether some PRV follows from an earlier period."""
    probs = (prob for prob in model.probs if parents(prob))
    return any(prob.child.variable in variables_in(prob.value) or _looks_back(prob) for prob in probs)


def cost_of_long_chains(lowering: Lowering) -> Cost | None:
    """About what the tables take, if actions have consequences over many periods. Raises LimitError if it is hopeless.

    Those tables grow exponentially with the periods, and even planning them takes longer than solving by prices.
    """
    if not has_chains(lowering.model):
        return None
    graph = lowering.graph(averaged_utilities(lowering, plain_utilities(lowering.model.utilities)))
    structure = Structure(graph)
    parents, children = structure.arcs
    reached = structure.actions
    for _ in range(_LONG):
        reached = structure.mask(children[reached[parents]])
    if graph.joins or not reached.any():
        return None
    part, owners, actions, _ = _actions_of_parts(graph)
    firsts = row_ids([owners, actions], len(actions))[1]
    log_cells = np.bincount(owners[firsts], np.log(graph.nodes.sizes[actions[firsts]]), len(part))
    if log_cells.max() > math.log(limits.EXACT_WORK):
        chains = (
            each for each in graph.factors if each.kind == "prob" and np.any(part[each.nodes] == log_cells.argmax())
        )
        raise _hopeless(next((each.span for each in chains if each.nodes.shape[1] > 1), None))
    cells = np.exp(log_cells)
    total = float(cells[cells > _FEW_SCHEDULES].sum())
    return Cost(_WORK_PER_STATE * total * float(graph.nodes.sizes[reached].mean())) if total > _FEW_OPTIONS else None


def _looks_back(prob: Prob) -> bool:
    """Whether some argument is an offset, such as `T + 1`."""
    return any(isinstance(arg, Apply) for atom in (prob.child, *atoms(prob.value)) for arg in atom.args)


def _hopeless(span: Span | None) -> LimitError:
    message = "exact inference needs too many cells: this statement ties too many variables together"
    return LimitError.at(span, message, "make the model smaller, or its dependencies fewer")


def _actions_of_parts(graph: Graph) -> tuple[Ints, Ints, Ints, Mask]:
    """Each node's part among the PRVs that actions affect; pairs of a part and an action of it; and those PRVs."""
    whole = Structure(graph)
    structure = Structure(whole.pruned(whole.actions))
    outside = structure.actions | ~structure.affected
    part = structure.parts(outside)
    scopes = [nodes for nodes in structure.scopes if nodes.shape[1] > 1]
    actions = joined(scopes)
    anchors = joined(np.repeat(anchor_nodes(outside, nodes), nodes.shape[1]) for nodes in scopes)
    touches = structure.actions[actions] & (anchors >= 0)
    return part, part[anchors[touches]], actions[touches], ~outside


def coupled_parts(graph: Graph) -> tuple[Ints, Floats]:
    """Each node's part among those that actions affect, and for each part the least ln cells of its table."""
    part, owners, actions, inside = _actions_of_parts(graph)
    table = graph.nodes
    plated = is_plated(table.plates)
    cells = np.where(plated[actions], 1, table.sizes[actions])
    axes = actions
    # A single node sees a whole group, as a histogram, unless a potential's zeros leave that few values.
    if plated.any() and not any(factor.kind == "potential" for factor in graph.factors):
        is_counted = plated[actions] & Structure(graph).mask(part[inside & ~plated])[owners]
        is_counted &= table.sizes[actions] > 1
        groups = table.plates[actions, 0]
        cells = np.where(is_counted, table.group_sizes[groups] + 1, cells)
        axes = np.where(is_counted, len(part) + groups, actions)
    firsts = row_ids([owners, axes], len(axes))[1]
    return part, np.bincount(owners[firsts], np.log(cells[firsts]), len(part)).astype(np.float64)
