"""The resource graph: for a reader, what each choice draws on; and in full, in Graphviz's language."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.output.blocks import Diagram, number
from pdecm.output.labels import NOTATION, Wording
from pdecm.output.naming import describe
from pdecm.output.views.resources import Usage
from pdecm.output.vocabulary import with_details
from pdecm.runtime.decisions.plan import Plan

if TYPE_CHECKING:
    import networkx

_MOST_GROUPS = 6  # with more, a diagram leaves out who gets each choice
_MOST_ROWS = 6  # of one statement; more are one box


def resource_diagram(lowering: Lowering, plan: Plan | None = None, title: str = "Resource graph") -> Diagram:
    return Diagram(f"{title}: what each choice draws on", lambda: _for_reader(lowering, plan))


def _for_reader(lowering: Lowering, plan: Plan | None) -> "networkx.DiGraph[Any]":
    """With no source and no sink, whose figures go in the boxes, and no choice that nothing limits."""
    words = Wording(lowering.model, on_page=True)
    graph = _graph(lowering, plan, words)
    nodes = graph.nodes
    for node, about in nodes(data=True):
        if about["kind"] == "value":
            name, value = about["variable"].name, about["value"]
            about["label"] = words.name(name) if value is None else words.setting(name, value)
            if plan is not None:
                count = sum(edge["flow"] for edge in graph.pred[node].values())
                is_single = not about["variable"].logvars
                about["remark"] = "not chosen" if not count else "chosen" if is_single else f"{count:,.0f} chosen"
        elif about["kind"] == "group":
            about.update(label=about["who"], remark=f"{about['members']:,.0f} in all" * int(about["members"] > 1))
    _word_limits(graph, lowering, plan, words)
    graph.remove_nodes_from(["source", "sink"])
    graph.remove_nodes_from([node for node in graph if nodes[node]["kind"] == "value" and not graph.succ[node]])

    for tail, head, edge in list(graph.edges(data=True)):
        flow = edge.get("flow")
        if nodes[tail]["kind"] == "group":
            edge.update(kind="member", label=number(flow) if flow else "")
            graph.remove_edges_from([(tail, head)] if flow == 0 else [])
        elif nodes[head]["kind"] == "limit":
            edge.update(kind="rule", label="")
        else:
            each = " to ".join(dict.fromkeys(map(number, edge["amounts"])))
            is_plain = flow and each in ("1", number(flow))
            edge.update(kind="unused" if flow == 0 else "use", label=number(flow) if flow else f"{each} each")
            edge["remark"] = f"{each} each" if flow and not is_plain else ""
    groups = [node for node in graph if nodes[node]["kind"] == "group"]
    graph.remove_nodes_from(node for node in groups if not graph.succ[node] or nodes[node]["is_only"])
    graph.remove_nodes_from(groups if sum(node in graph for node in groups) > _MOST_GROUPS else [])
    return graph


def _word_limits(graph: "networkx.DiGraph[Any]", lowering: Lowering, plan: Plan | None, words: Wording) -> None:
    restrictions = lowering.restrictions
    used = np.zeros(len(restrictions.limits))
    if plan is not None:
        usage = Usage(plan)
        used[usage.rows] = usage.used
    for _, about in graph.nodes(data=True):
        if "rows" in about:
            rows = about["rows"]
            several = with_details(words.limit(about["block"]), [f"{len(rows):,} of them"])
            about["label"] = words.limits(restrictions, rows)[0] if len(rows) == 1 else several
            if about["kind"] == "resource":
                limit = number(restrictions.limits[rows].sum())
                amount = f"{limit} available" if plan is None else f"{number(used[rows].sum())} of {limit} used"
                about["remark"] = amount + " in all" * (len(rows) > 1)


def resource_dot(lowering: Lowering) -> str:
    graph = _graph(lowering, None, NOTATION)
    shapes = {"group": "box", "value": "ellipse", "limit": "diamond", "resource": "cylinder"}
    lines = ["digraph resources {", "  rankdir=LR"]
    for node, about in graph.nodes(data=True):
        lines.append(f"  {_quoted(node)} [label={_quoted(about['label'])}, shape={shapes.get(about['kind'], 'plain')}]")
    for tail, head, about in graph.edges(data=True):
        lines.append(f"  {_quoted(tail)} -> {_quoted(head)} [label={_quoted(about['label'])}]")
    return "\n".join([*lines, "}", ""])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def _graph(lowering: Lowering, plan: Plan | None, words: Wording) -> "networkx.DiGraph[Any]":
    from pdecm.compiler.constraints.resource_graph import DRAWN, resource_graph

    restrictions = lowering.restrictions
    families = lowering.variables.families
    taken = None if plan is None else plan.taken(restrictions)
    return resource_graph(
        lowering.variables,
        restrictions,
        lambda v, rows: describe(lowering, families[v].rows.take(rows), words),
        taken,
        _MOST_ROWS if words.on_page else DRAWN,
    )
