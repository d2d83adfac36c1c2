"""The picture of the restrictions: source -> group -> action=value -> limit -> resource -> sink."""

from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

from pdecm.common.arrays import NO_INTS, Floats, Ints
from pdecm.common.sparse import Sparse
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.lowering.variables import Variables

DRAWN = 30  # groups or values of one action, or rows of one statement; more are drawn as one node
Describe = Callable[[Variable, Ints], list[str]]  # rows of an action's family, in the model's words


def resource_graph(
    variables: Variables,
    restrictions: Restrictions,
    describe: Describe,
    taken: Sparse | None = None,
    most_rows: int = DRAWN,
) -> "nx.DiGraph[Any]":
    """Nodes have a `kind` and a `label`. Edges have a `label`, a `capacity` if any, and under a plan a `flow`.

    The other attributes say what a label does, for those who would word it otherwise.
    `taken` has one row: the plan's count in each column of the restrictions.
    """
    graph: nx.DiGraph[Any] = nx.DiGraph()
    graph.add_node("source", kind="source", label="source")
    graph.add_node("sink", kind="sink", label="sink")
    counts = taken or Sparse(NO_INTS, NO_INTS, np.zeros(0), 1, restrictions.uses.width)

    def connect(tail: str, head: str, flow: float, label: str = "", **more: object) -> None:
        graph.add_edge(tail, head, label=label, **more, **({} if taken is None else {"flow": float(flow)}))

    value_nodes: list[str] = []
    first_value_node = np.zeros(variables.declared, np.int64)
    is_listed = variables.nodes.sizes[: variables.declared] <= DRAWN
    widths: list[int] = []  # how many columns each of the value nodes stands for

    def places(columns: Ints) -> tuple[Ints, Ints]:
        """Each one's node in the model, and its value node."""
        nodes = restrictions.nodes_of(columns)
        return nodes, first_value_node[nodes] + is_listed[nodes] * (columns - restrictions.columns[nodes])

    for variable, family in variables.families.items():
        if variable.kind != "action" or not len(family.rows):
            continue
        first_value_node[family.nodes] = first = len(value_nodes)
        size = variable.range.size
        labels = variable.range.labels() if size <= DRAWN else [f"one of {size:,} values"]
        values = [f"{variable.name} = {label}" for label in labels]
        widths += [len(family.rows) * size // len(values)] * len(values)
        value_nodes += values
        for value, label in zip(values, labels, strict=True):
            graph.add_node(value, kind="value", label=value, variable=variable, value=label if size <= DRAWN else None)
        sizes = family.rows.counts
        flows = np.zeros((len(sizes), len(values)))
        nodes, sources = places(counts.column)
        own = family.holds(nodes)
        np.add.at(flows, (nodes[own] - family.first, sources[own] - first), counts.amount[own])
        if len(sizes) > DRAWN:
            names = [f"{len(sizes):,} groups"]
            sizes = sizes.sum(keepdims=True)
            flows = flows.sum(0, keepdims=True)
        else:
            names = describe(variable, np.arange(len(sizes)))
        for number, (name, members, sent) in enumerate(zip(names, sizes, flows, strict=True)):
            group = f"{variable.name} group {number + 1}"
            graph.add_node(group, kind="group", label=f"{variable.name}: {name}" if name else variable.name)
            graph.add_node(group, who=name, members=members, is_only=len(names) == 1)
            connect("source", group, members, _figure(members), capacity=float(members))
            for value, flow in zip(values, sent, strict=True):
                connect(group, value, flow)

    # A value reaches the resources that it uses through its `at most`, if it has a single one that covers all of it.
    uses = restrictions.uses
    used = uses.times_row(counts)
    exits = dict(enumerate(value_nodes))
    for block in sorted(restrictions.blocks, key=lambda block: block.kind == "resource"):
        rows = np.arange(block.rows.start, block.rows.stop)
        for part in rows[:, None] if len(rows) <= most_rows else [rows]:
            node = f"row {part[0] + 1}"
            sign = -1 if block.kind == "at least" else 1
            name = restrictions.names(part[:1])[0] if len(part) == 1 else f"{len(part):,} of {block.name()}"
            limit = float(sign * restrictions.limits[part].sum())
            entries = uses.rows(part)
            graph.add_node(node, kind="resource" if block.kind == "resource" else "limit", label=name)
            graph.add_node(node, block=block, rows=part)
            source_of_entry = places(entries.column)[1]
            drawn_on = sorted(set(source_of_entry.tolist()))
            for source in drawn_on:
                own = source_of_entry == source
                amounts = sign * entries.amount[own]
                flows = counts.of_columns(entries.column[own])
                if block.kind == "at most" and len(part) == 1:
                    connect(value_nodes[source], node, flows.sum(), f"at most {_figure(limit)}", capacity=limit)
                    if len(drawn_on) == 1 and own.sum() == widths[source]:
                        exits[source] = node
                else:
                    tail = exits[source] if block.kind == "resource" else value_nodes[source]
                    connect(tail, node, amounts @ flows, f"x {_span(amounts)}", amounts=(amounts.min(), amounts.max()))
            label = (
                _figure(limit)
                if block.kind == "resource"
                else f"{'at least' if sign < 0 else 'at most'} {_figure(limit)}"
            )
            connect(node, "sink", sign * used[part].sum(), label, **({"capacity": limit} if sign > 0 else {}))
    for source, node in exits.items():
        if node != value_nodes[source] and len(graph.succ[node]) > 1:
            graph.remove_edge(node, "sink")
        elif not graph.succ[node]:
            connect(node, "sink", counts.amount[places(counts.column)[1] == source].sum())
    return graph


def _figure(number: float) -> str:
    return f"{number + 0.0:,.12g}"


def _span(amounts: Floats) -> str:
    least = _figure(amounts.min())
    most = _figure(amounts.max())
    return least if least == most else f"{least} to {most}"
