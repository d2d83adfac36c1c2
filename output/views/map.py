"""`solve map`: the most probable joint value."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Solve
from pdecm.output.blocks import ROWS, Block, Line, Table, number
from pdecm.output.context import Context
from pdecm.output.naming import describe, share
from pdecm.output.tables import Coded, Columns, unused
from pdecm.output.views.inferred import Inferred, under_plan
from pdecm.runtime.exact.answers import World
from pdecm.runtime.exact.marginal_map import individual_values
from pdecm.runtime.queries.solvers import most_probable

MOST_GROUPS = 10_000  # of one PRV that the JSON lists apart


def answer(task: Solve, context: Context) -> "MapResult":
    lowering = context.once(under_plan)
    if context.model.priors:
        from pdecm.runtime.learning.predictive.tasks import likeliest_world

        task, world = likeliest_world(lowering, task, context.posterior, context.budget)
    else:
        world = most_probable(lowering, task, context.budget)
    declared = {variable.name for variable in context.model.variables}  # a plan's model may have more
    shares = {variable: each for variable, each in world.shares.items() if variable.name in declared}
    return MapResult(lowering, task, replace(world, shares=shares))


class MapResult(Inferred):
    """`log_probability` is the natural logarithm of the joint value's probability, given the evidence."""

    task = "map"
    title = "Most probable values"

    def __init__(self, lowering: Lowering, solve: Solve, world: World) -> None:
        super().__init__(lowering, world.estimate, "optimal")
        self._solve = solve
        self._world = world
        self.log_probability = float(world.log_probability)

    def fields(self) -> dict[str, Any]:
        values = [
            {"prv": name, "value": value, "count": count, "group": group}
            for name, value, count, _, group in self._shares(MOST_GROUPS)
        ]
        return {"log_probability": self.log_probability, "values": values, **self._estimate_fields()}

    def summary(self) -> dict[str, float | str]:
        return {"ln P(map)": self.log_probability}

    def blocks(self) -> Iterator[Block]:
        yield from self._alarm()
        log = f"{self.log_probability + 0.0:,.9g}"
        probability = math.exp(self.log_probability)
        chance = f"{number(probability)} (natural logarithm {log})" if probability > 1e-300 else f"exp({log})"
        yield Line(f"Together these have probability {chance}.", "answer")
        shares = list(self._shares(ROWS))
        values = [f"{name} = {value}" for name, value, *_ in shares]
        whom = [share(count, total, group) for _, _, count, total, group in shares]
        if shares:
            yield Table("", {"value": values} | ({"for": whom} if any(whom) else {}))
        yield from self._standing()

    def tables(self) -> dict[str, Columns]:
        from pdecm.output.members import members

        assignment = individual_values(self._world, self._solve.targets)
        tables = {}
        for variable in self._world.shares:
            family = assignment.variables.families[variable]
            values = assignment.values[family.nodes]
            columns, origin = members(assignment.variables.grounder.groups, family.rows.take(values >= 0))
            columns[unused(variable.name, columns)] = Coded(variable.range.labels(), values[values >= 0][origin])
            tables[variable.name] = columns
        return tables

    def _shares(self, most_groups: int) -> Iterator[tuple[str, str, int, int, str]]:
        """A PRV, a value, how many of a group take it, the group's size and its name. Too many groups count as one."""
        lowering = self._world.lowering
        for variable, (nodes, shares) in self._world.shares.items():
            family = lowering.variables.families[variable]
            labels = variable.range.labels()
            rows = family.rows.take(nodes - family.first)
            counts = shares * rows.counts[:, None]
            sizes = lowering.grounder.exact_counts(rows)
            if len(rows) > most_groups:
                counts = counts.sum(0, keepdims=True)
                sizes = sizes.sum(keepdims=True)
                names = [""]
            else:
                names = describe(lowering, rows)
            for row, value in np.argwhere(counts >= 0.5).tolist():
                size = int(sizes[row])
                count = counts[row, value]
                yield variable.name, labels[value], size if count == float(size) else round(count), size, names[row]
