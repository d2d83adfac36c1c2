"""What a plan uses of each resource, and the resource graph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Resource
from pdecm.compiler.ir.restrictions import Restrictions
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.output.blocks import ROWS, Bars, Block, Diagram, Table
from pdecm.output.naming import describe
from pdecm.output.tables import Columns
from pdecm.runtime.decisions.plan import Plan

if TYPE_CHECKING:
    import networkx


class Usage:
    """Each ground resource: its row of the restrictions, what the plan uses of it, and what is available."""

    def __init__(self, plan: Plan, slack: Floats | None = None) -> None:
        """`slack` is what each row has left, where the plan alone does not say."""
        self.restrictions: Restrictions = plan.lowering.restrictions
        self.rows = self.restrictions.of_kind("resource")
        self.available = self.restrictions.limits[self.rows]
        used = plan.used(self.restrictions)[self.rows]
        used = used if slack is None else self.available - slack[self.rows]
        for block in self.restrictions.blocks:
            if isinstance(resource := block.statement, Resource) and resource.spent is not None:
                used[block.rows] = _spent(plan, resource, resource.spent, block.groundings)
        self.used = np.minimum(_as_decimals(used), self.available)

    def names(self, first: int | None = None) -> list[str]:
        return self.restrictions.names(self.rows[:first])

    def records(self) -> list[dict[str, Any]]:
        columns = self.names(), self.used.tolist(), self.available.tolist()
        return [{"name": name, "used": used, "available": limit} for name, used, limit in zip(*columns, strict=True)]

    def summary(self) -> dict[str, float]:
        if len(self.rows) > 4:
            return {}
        return {f"{name} used": used for name, used in zip(self.names(), self.used.tolist(), strict=True)}

    def blocks(self, notes: Columns | None = None) -> Iterator[Block]:
        """`notes` has more columns, for the resources that are shown."""
        if len(self.rows):
            names = self.names(ROWS)
            used = self.used[:ROWS]
            available = self.available[:ROWS]
            yield Table(
                "",
                {"resource": names, "used": used, "available": available, **(notes or {})},
                len(self.rows) - len(names),
            )
            yield Bars("Resources used", names, used, available)


def _spent(plan: Plan, resource: Resource, spent: Term, rows: Rows) -> Floats:
    held = plan.lowering.under(plan.assignment)
    used = np.zeros(len(rows))
    for probe in held.probes([spent], rows, resource.span):
        used[probe.rows] = probe.values[0].reshape(len(probe.values[0]))
    return used


def _as_decimals(sums: Floats) -> Floats:
    """Without the float error that makes three of 0.1 more than 0.3."""
    rounded = np.round(sums, 9)
    return np.where(np.abs(rounded - sums) <= 1e-14 * np.abs(sums), rounded, sums)


def resource_diagram(lowering: Lowering, plan: Plan | None = None) -> Diagram:
    return Diagram("Resource graph", lambda: _graph(lowering, plan))


def resource_dot(lowering: Lowering) -> str:
    graph = _graph(lowering, None)
    shapes = {"group": "box", "value": "ellipse", "limit": "diamond", "resource": "cylinder"}
    lines = ["digraph resources {", "  rankdir=LR"]
    for node, about in graph.nodes(data=True):
        lines.append(f"  {_quoted(node)} [label={_quoted(about['label'])}, shape={shapes.get(about['kind'], 'plain')}]")
    for tail, head, about in graph.edges(data=True):
        lines.append(f"  {_quoted(tail)} -> {_quoted(head)} [label={_quoted(about['label'])}]")
    return "\n".join([*lines, "}", ""])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def _graph(lowering: Lowering, plan: Plan | None) -> "networkx.DiGraph[Any]":
    from pdecm.compiler.constraints.resource_graph import resource_graph

    restrictions = lowering.restrictions
    families = lowering.variables.families
    taken = None if plan is None else plan.taken(restrictions)
    return resource_graph(
        lowering.variables, restrictions, lambda v, rows: describe(lowering, families[v].rows.take(rows)), taken
    )
