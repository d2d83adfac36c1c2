"""A ground graph as the flat arrays that a Markov chain runs on."""

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, joined, split_rows
from pdecm.compiler.ir.graph import Graph
from pdecm.runtime.approximate.ground.factor_kinds import LogFactorRows, incidence, is_function, sort_parts
from pdecm.runtime.approximate.ground.mcmc_kernels import McmcGraph

PENALTY = -1e7  # stands for the log of zero, so that a chain can climb out of an impossible start


def build_mcmc_graph(graph: Graph, drawn: Mask) -> McmcGraph:
    """`graph` mentions only the nodes that `drawn` marks."""
    sizes = graph.nodes.sizes
    functions = [LogFactorRows(link.nodes, link.merge.outcomes()[None].astype(float)) for link in graph.links]
    functions += [LogFactorRows(f.nodes, f.table.argmax(-1).astype(float)) for f in graph.factors if is_function(f)]
    free = drawn.copy()
    free[joined([block.nodes[:, -1] for block in functions])] = False
    parts = sort_parts(sizes, [LogFactorRows(f.nodes, f.table) for f in graph.factors if not is_function(f)])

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
    logs = np.concatenate(tables)
    outputs = joined([block.nodes[:, -1] for block in functions])
    bonding = np.concatenate([np.zeros(0), *(_bonding(block.logs).ravel() for block in bondable)])
    bonding = np.pad(bonding, (0, len(logs) - len(bonding)))
    with np.errstate(divide="ignore"):
        excess = np.maximum(logs + np.log(bonding), PENALTY)
    order, first = incidence(len(sizes), joined(owners))
    return McmcGraph(
        sizes=np.ascontiguousarray(sizes, np.int64),
        free=np.flatnonzero(free),
        first=first,
        factor=joined(factors)[order],
        stride=joined(strides)[order],
        origin=joined(origins),
        output=np.append(np.full(sum(map(len, origins)) - len(outputs), -1), outputs),
        pairs=joined([block.nodes for block in bondable]).reshape(-1, 2),
        tables=np.concatenate([logs, excess, np.zeros(len(logs))]),
        bonding=bonding,
        rigid=bool(functions) or bool(np.any(logs == PENALTY)),
        wide=bool(parts.wide) and bool(free.any()),
    )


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
