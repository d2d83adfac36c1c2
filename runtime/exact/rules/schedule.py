"""The order in which the rules are tried: sum-out and aggregation, then counting, and at last the single nodes."""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Mask
from pdecm.compiler.ir.slots import widen
from pdecm.runtime.exact.buckets import KEEP, TableRows, merged
from pdecm.runtime.exact.state import State
from pdecm.runtime.exact.tape import TooCostly
from pdecm.runtime.exact.transforms import Power
from pdecm.runtime.exact.variable_elimination import Eliminator, Vertices, is_irregular

_DENSE = 6  # pairs for each node, past which single nodes may be a uniform clique


def lift(state: State, count: bool) -> Mask:
    """Eliminate the nodes on plates, but for those that are kept. Returns those to which no rule applies."""
    if _is_plain_network(state):
        return np.zeros(len(state.sizes), bool)
    from pdecm.runtime.exact.rules.lifted_aggregation import gather_terms
    from pdecm.runtime.exact.rules.lifted_sum_out import sum_out

    while True:
        for depth in range(int(state.depths.max(initial=0)), 0, -1):
            sum_out(state, depth)
            gather_terms(state, depth)
        eliminate_single_nodes(state, only_cheap=True)
        state.blocks = merged(state.tape, state.blocks)
        lifted = [block.nodes[state.depth(block) > 0] for block in state.blocks]
        stuck = state.mask(nodes[(state.roles[nodes] != KEEP).any(1)] for nodes in lifted)
        stuck |= (state.held() | state.mask([link.nodes for link in state.links])) & (state.depths > 0)
        if not (count and _count(state, stuck)):
            return stuck


def eliminate_single_nodes(state: State, only_cheap: bool = False) -> None:
    if state.is_magnified:
        state.blocks = _levelled(state)
    ground, state.blocks = _ground_rows(state)
    free = (state.roles != KEEP) & ~state.held() & ~state.mask(block.nodes for block in state.blocks)
    eliminator = Eliminator(state.tape, ground, state.links, Vertices(state.sizes, state.roles, free, state.names))
    eliminator.run("ground", only_cheap, in_trees=not (only_cheap or state.by_buckets))
    if eliminator.links and not only_cheap:
        raise TooCostly(int(eliminator.links[0].nodes[0, 2]), np.inf)
    state.eliminated += eliminator.eliminated
    state.numbers += [(table, np.arange(len(last)), np.ones(len(last))) for table, last in eliminator.numbers]
    state.blocks += [replace(block, ranks=widen(block.ranks, state.width)) for block in eliminator.blocks]
    if state.is_magnified and not only_cheap:
        state.blocks = _levelled(state)


def _ground_rows(state: State) -> tuple[list[TableRows], list[TableRows]]:
    """And the others."""
    if not state.width:
        return state.blocks, []
    parts = [block.split(state.depth(block) == 0) for block in state.blocks]
    ground = [TableRows(b.table, b.rows, b.nodes, b.ranks[..., :0], b.is_merged) for own, _ in parts for b in own]
    return ground, [block for _, rest in parts for block in rest]


def _is_plain_network(state: State) -> bool:
    """No rule would apply, and a tree does better with the tables as they are."""
    is_ground = not (state.by_buckets or state.depths.any())
    return is_ground and is_irregular(state.blocks, state.links) and not _is_dense(state)


def _is_dense(state: State) -> bool:
    pairs = [block.nodes for block in state.blocks if block.table.shape[1:] == (2, 2)]
    return sum(map(len, pairs)) > _DENSE * int(state.mask(pairs).sum())


def _count(state: State, stuck: Mask) -> bool:
    """Whether a rule that counts individuals was applied. They are loaded late, since most models need none."""
    if not stuck.any() and not _is_dense(state):
        return False
    from pdecm.runtime.exact.rules.counting import count_one
    from pdecm.runtime.exact.rules.uniform_cliques import sum_clique

    return sum_clique(state) or (bool(stuck.any()) and count_one(state, stuck))


def _levelled(state: State) -> list[TableRows]:
    """With each row's peak taken out, or a huge weight that its cells share would swallow the small ones."""
    result = []
    for block in merged(state.tape, state.blocks):
        rows = np.arange(len(block.rows))
        if len(rows) * block.table.cells // block.table.shape[0] <= limits.DECIMAL_CELLS:
            power = Power([(block.table, block.rows)], rows, None, state.instances(block))
            block = replace(block, table=state.tape.add(power), rows=rows)
        result.append(block)
    return result
