"""How a model would be solved, and at what cost, without solving it."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.statements import terms_of
from pdecm.grammar.diagnostics import Span
from pdecm.grammar.source import Source
from pdecm.output.blocks import ROWS, Block, Heading, Line, Table, number
from pdecm.output.cost_estimate import CostEstimate, cost_estimates
from pdecm.output.naming import describe
from pdecm.output.result import FORMAT, Presentable
from pdecm.output.tables import Columns
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.trace import Considered, Trace

MOST_LISTED = 200  # groups of a domain in the JSON, and statements or steps in the text
EXCERPT = 60


class Domain(Struct):
    logvars: list[str]
    size: int
    group_count: int
    groups: list[dict[str, Any]]  # the first ones


class StatementSize(Struct):
    line: int | None  # None if it is not from the file
    text: str
    groundings: int
    rows: int  # that stand for them, once alike individuals are grouped


class Explanation(Presentable):
    title = "How the model is solved"

    def __init__(self, source: Source, lowering: Lowering, budget: Budget) -> None:
        self._source = source
        self._lowering = lowering
        self._budget = budget

    def record(self) -> dict[str, Any]:
        tasks = [
            {
                "line": span.file_line,
                "text": self._excerpt(span),
                "method": found.trace.chosen and found.trace.chosen.method,
                "solvers": list(map(self._solver_record, found.trace.entries)),
                "steps": found.steps,
                "cells": found.cells,
                "notes": found.notes,
                "blocked": found.blocked and self._source.record(found.blocked),
                "estimated": found.is_estimated,
            }
            for span, found in self._estimates
        ]
        statements = list(self._statements())
        return {"format": FORMAT, "domains": list(_domains(self._lowering)), "statements": statements, "tasks": tasks}

    def blocks(self) -> Iterator[Block]:
        for domain in _domains(self._lowering):
            groups = f"{domain.group_count:,} group{'s' * (domain.group_count != 1)}"
            yield Heading(f"{', '.join(domain.logvars)}: {domain.size:,} in {groups} of alike individuals")
            if shown := domain.groups[:ROWS]:
                columns = {name: [group[name] for group in shown] for name in ("group", "size")}
                yield Table("", dict(columns), domain.group_count - len(shown))
        if statements := list(self._statements()):
            yield Heading("Statements")
            yield _table(statements, line="line", text="statement", groundings="groundings", rows="rows once grouped")
        if (restrictions := self._lowering.restrictions).blocks:
            rows = len(restrictions.limits)
            counts = restrictions.uses.width
            yield Line(f"The restrictions are {rows:,} linear row{'s' * (rows != 1)} over {counts:,} counts.")
        for span, found in self._estimates:
            if found.is_abridged:
                continue
            yield Heading(self._quoted(span))
            yield from _solver_blocks(found.trace)
            yield from map(Line, found.notes)
            if found.steps:
                yield _table(found.steps, rule="step", name="on", nodes="nodes", cells="cells")
                yield Line(f"Cost: {number(found.cells)} cells.", "answer")
            if blocked := found.blocked:
                yield Line(f"Past the limit on exact work: {blocked.message}.", "warning")
                if blocked.span:
                    yield Line(self._quoted(blocked.span))
                if blocked.hint:
                    yield Line(f"Hint: {blocked.hint}.", "note")
            if found.is_estimated and found.blocked:
                yield Line("So it would be estimated, with status approximate; --exact refuses it instead.", "answer")

    def graph(self) -> str:
        """The resource graph, in Graphviz's DOT language."""
        from pdecm.output.files.seals import BLANK, sealed
        from pdecm.output.views.resource_graph import resource_dot

        return sealed(resource_dot(self._lowering).replace("\n", f"\n  // {BLANK}\n", 1))

    @cached_property
    def _estimates(self) -> list[tuple[Span, CostEstimate]]:
        spans = (task.span for task in self._lowering.model.tasks)
        return list(zip(spans, cost_estimates(self._lowering, self._budget), strict=True))

    @cached_property
    def _lines(self) -> list[str]:
        return self._source.text.split("\n")

    def _solver_record(self, entry: Considered) -> dict[str, Any]:
        cost = entry.cost and {"work": entry.cost.work, "seconds": entry.cost.seconds, "memory": entry.cost.memory}
        reason = entry.refusal and self._source.record(entry.refusal.cause)
        return {
            "method": entry.method,
            "verdict": entry.verdict,
            "guarantee": entry.guarantee,
            "cost": cost,
            "reason": reason,
            "nested": list(entry.nested),
        }

    def _statements(self) -> Iterator[StatementSize]:
        model = self._lowering.model
        queries = [task for task in model.tasks if isinstance(task, Query)]
        probs = (each for each in model.probs if each.child.variable is not model.draw)
        factors = *probs, *model.parfactors, *model.utilities
        stated = *factors, *model.pins, *model.resources, *model.restricts, *model.requires, *queries
        for statement in sorted(stated, key=lambda each: each.span):
            lowering = self._lowering.split_for([statement]) if isinstance(statement, Query) else self._lowering
            rows = lowering.rows(statement, *(term for term in terms_of(statement) if term is not statement.where))
            groundings = int(lowering.grounder.exact_counts(rows).sum())
            yield StatementSize(statement.span.file_line, self._excerpt(statement.span), groundings, len(rows))

    def _quoted(self, span: Span) -> str:
        return f"{span.place.replace('line', 'Line', 1)}: {self._excerpt(span)}"

    def _excerpt(self, span: Span) -> str:
        end = span.end_column - 1 if span.end_line == span.line else None
        line = "".join(self._lines[span.line - 1 : span.line]).rstrip()
        text = line[span.column - 1 : end].rstrip(" {")
        return text if len(text) <= EXCERPT else text[: EXCERPT - 3] + "..."


def _solver_blocks(trace: Trace) -> Iterator[Block]:
    """Those that can run, side by side; then why the others cannot."""
    if able := [(entry, entry.cost) for entry in trace.entries if entry.cost and entry.verdict != "declines"]:
        columns: Columns = {
            "method": [entry.method for entry, _ in able],
            "verdict": [entry.verdict for entry, _ in able],
            "guarantee": [entry.guarantee for entry, _ in able],
            "work": [_rounded(cost.work) for _, cost in able],
            "seconds": [_rounded(cost.seconds) for _, cost in able],
            "memory in MB": [_rounded(cost.memory / 1e6) for _, cost in able],
        }
        yield Table("", columns)
    for entry in trace.entries:
        if entry.verdict == "declines" and entry.refusal:
            yield Line(f"{entry.method} declines: {entry.refusal.cause.message}.", "note")
    if trace.chosen:
        yield Line(f"A run begins with {trace.chosen.method}.", "answer")
        if trace.chosen.nested:
            yield Line(f"It chooses among these methods: {', '.join(trace.chosen.nested)}.", "note")
    elif trace.entries:
        yield Line("Every method declines, so a run would fail.", "warning")


def _rounded(estimate: float) -> float:
    return float(f"{estimate:.2g}")


def _domains(lowering: Lowering) -> Iterator[Domain]:
    for domain, partition in lowering.groups.partitions.items():
        logvars = [logvar for logvar in lowering.model.logvars if logvar.domain is domain]
        sizes = partition.sizes[:MOST_LISTED]
        names = describe(lowering, Rows({logvars[0]: partition.member(np.arange(len(sizes)))}, sizes.astype(float)))
        groups = [{"group": name, "size": size} for name, size in zip(names, sizes.tolist(), strict=True)]
        yield Domain([logvar.name for logvar in logvars], domain.size, len(partition.sizes), groups)


def _table(rows: Sequence[Any], /, **titles: str) -> Table:
    shown = rows[:MOST_LISTED]
    columns = {title: [getattr(row, field) for row in shown] for field, title in titles.items()}
    return Table("", dict(columns), len(rows) - len(shown))
