"""A ground graph as the flat arrays that a Markov chain runs on."""

import numpy as np

from pdecm.common import limits
from pdecm.common.arrays import NO_INTS, Floats, Ints, Mask, expand, joined, split_rows
from pdecm.compiler.ir.graph import DERIVED, Factor, Graph, Link
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.ground.constraints import no_constraints
from pdecm.runtime.approximate.ground.factor_kinds import LogFactorRows, incidence, sort_parts, split_functions
from pdecm.runtime.approximate.ground.flat_sums import Sums, adds_positions, flat_sums, is_copy
from pdecm.runtime.approximate.ground.mcmc_kernels import PENALTY, McmcGraph

_TABLE_COPIES = 4  # that a chain holds of each table


def build_mcmc_graph(graph: Graph, drawn: Mask, held: Ints = NO_INTS, wanted: Ints = NO_INTS) -> McmcGraph:
    """`graph` mentions only the nodes that `drawn` marks, and those that are `held` as they start.

    The partial results of a count stay at 0, unless they are `wanted`.
    """
    sizes = graph.nodes.sizes
    split = [split_functions(factor) for factor in graph.factors]
    weights = [LogFactorRows(factor.nodes, factor.table) for _, factor in split if factor]
    functions, sums = _functions(graph, [factor for factor, _ in split if factor], weights, wanted)
    outputs = joined([*(block.nodes[:, -1] for block in functions), sums.totals])
    free = drawn.copy()
    free[outputs] = free[sums.skipped] = False
    parts = sort_parts(sizes, weights)

    bondable = []
    weighted = list(parts.wide)
    for block in parts.pairs:
        both = free[block.nodes[:, 0]] & free[block.nodes[:, 1]]
        bondable.append(_centred(LogFactorRows(block.nodes[both], block.logs[both]), parts.prior, parts.starts))
        weighted.append(LogFactorRows(block.nodes[~both], block.logs[~both]))
    uneven = np.flatnonzero(drawn)
    for rows in split_rows([sizes[uneven]], len(uneven)):
        nodes = uneven[rows, None]
        logs = parts.prior[parts.starts[nodes] + np.arange(sizes[nodes[0, 0]])]
        tilted = logs.min(axis=1) != logs.max(axis=1)
        weighted.append(LogFactorRows(nodes[tilted], logs[tilted]))

    owners = []
    factors = []
    strides = []
    origins = list[Ints]()
    tables = [np.zeros(0)]
    blocks = [*bondable, *weighted, *(LogFactorRows(block.nodes[:, :-1], block.logs) for block in functions)]
    for block in (block for block in blocks if len(block.nodes)):
        rows = np.arange(len(block.nodes))
        shape = block.logs.shape[1:]
        for axis in range(len(shape)):
            owners.append(block.nodes[:, axis])
            factors.append(sum(map(len, origins)) + rows)
            strides.append(np.full(len(rows), np.prod(shape[axis + 1 :], dtype=np.int64)))
        origins.append(sum(map(len, tables)) + rows % len(block.logs) * block.logs[0].size)
        tables.append(np.maximum(block.logs, PENALTY).ravel())
    lengths = 1 + np.bincount(sums.owners, sizes[sums.terms] - 1, len(sums.totals)).astype(np.int64)
    owners.append(sums.terms)
    factors.append(sum(map(len, origins)) + sums.owners)
    strides.append(np.ones(len(sums.terms), np.int64))
    origins.append(sum(map(len, tables)) + np.cumsum(lengths) - lengths)
    total, reached = expand(lengths)
    logs = np.concatenate([*tables, np.minimum(reached, sizes[sums.totals][total] - 1)])
    bonding = np.concatenate([np.zeros(0), *(_bonding(block.logs).ravel() for block in bondable)])
    bonding = np.pad(bonding, (0, len(logs) - len(bonding)))
    with np.errstate(divide="ignore"):
        excess = np.maximum(logs + np.log(bonding), PENALTY)
    order, first = incidence(len(sizes), joined(owners))
    return McmcGraph(
        sizes=np.array(sizes, np.int64),  # a read-only array is another type, to be compiled for anew
        free=np.flatnonzero(free),
        given=np.append(np.flatnonzero(free), held),
        first=first,
        factor=joined(factors)[order],
        stride=joined(strides)[order],
        origin=joined(origins),
        output=np.append(np.full(sum(map(len, origins)) - len(outputs), -1), outputs),
        pairs=joined([block.nodes for block in bondable]).reshape(-1, 2),
        tables=np.concatenate([logs, excess, np.zeros(len(logs))]),
        bonding=bonding,
        sums=len(sums.totals),
        rigid=bool(len(outputs)) or bool(np.any(logs == PENALTY)),
        wide=bool(parts.wide) and bool(free.any()),
        constraints=no_constraints(),
    )


def _functions(
    graph: Graph, decided: list[Factor], weights: list[LogFactorRows], wanted: Ints
) -> tuple[list[LogFactorRows], Sums]:
    """What gives a node its value: tables of the last node's position, and sums."""
    adding = list[Link]()
    others = list[Link]()
    for link in graph.links:
        (adding if adds_positions(link) else others).append(link)
    if sum(len(link.merge.left) * len(link.merge.right) for link in others) > limits.STEP_CELLS / _TABLE_COPIES:
        raise LimitError.at(None, "an aggregate takes too many values for a Markov chain to follow")
    functions = [LogFactorRows(link.nodes, link.merge.outcomes()[None].astype(float)) for link in others]
    joints = [link.nodes for link in adding]
    for factor in decided:
        function = LogFactorRows(factor.nodes, factor.table.argmax(-1).astype(float))
        if is_copy(function):
            joints.append(factor.nodes)
        else:
            functions.append(function)
    declared = np.flatnonzero(graph.nodes.kinds != DERIVED)
    read = joined([wanted, declared, *(block.nodes for block in (*weights, *functions))])
    return functions, flat_sums(graph.nodes.sizes, joints, read)


def _centred(block: LogFactorRows, prior: Floats, starts: Ints) -> LogFactorRows:
    """Move what a table says of one node alone into the prior, so that only its coupling makes bonds."""
    logs = block.logs.copy()
    soft = np.isfinite(logs).all(axis=(1, 2))
    for side in range(2):
        means = logs[soft].mean(axis=2 - side, keepdims=True)
        logs[soft] -= means
        cells = starts[block.nodes[soft, side], None] + np.arange(logs.shape[1 + side])
        np.add.at(prior, cells, means.reshape(cells.shape))
    return LogFactorRows(block.nodes, logs)


def _bonding(logs: Floats) -> Floats:
    floored = np.maximum(logs, PENALTY)
    return np.asarray(-np.expm1(floored.min(axis=(1, 2), keepdims=True) - floored))
