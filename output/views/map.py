"""`solve map`: the most probable joint value."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Solve
from pdecm.output.blocks import ROWS, Block, Line, Table, number
from pdecm.output.context import Context
from pdecm.output.digits import logarithm
from pdecm.output.labels import NOTATION, Wording, worded_table
from pdecm.output.naming import describe, share
from pdecm.output.tables import Coded, Columns, unused
from pdecm.output.views.inferred import Inferred, under_plan
from pdecm.runtime.exact.answers import World
from pdecm.runtime.exact.marginal_map import individual_values
from pdecm.runtime.queries.posed import EXACT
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
    """`log_weight` and `log_probability` are natural logarithms of the joint value's weight, and of that over Z.

    `status` speaks of the values. Unless it is `optimal`, none has more than `log_weight_bound`, or than the ln
    probability `bound`. A figure that is not known is None.
    """

    task = "map"
    title = "Most probable values"

    def __init__(self, lowering: Lowering, solve: Solve, world: World) -> None:
        super().__init__(lowering, world.estimate, "optimal")
        self._solve = solve
        self._world = world
        self.estimated_by = None  # the method for Z, where only that is estimated
        if world.is_proved:
            self.status = "optimal"
            self.method = world.method or EXACT
            self.estimated_by = world.estimate.method if world.estimate else None
        self.log_probability = _known(world.log_probability)
        self.log_weight = _known(world.log_weight)
        self.log_weight_bound = None if world.is_proved else _known(world.weight_bound)
        self.bound = None if world.is_proved else _known(world.probability_bound)

    def fields(self) -> dict[str, Any]:
        values = [
            {"prv": name, "value": value, "count": count, "group": group}
            for name, value, count, _, group in self._shares(MOST_GROUPS)
        ]
        optional = {"log_weight_bound": self.log_weight_bound, "bound": self.bound, "estimated_by": self.estimated_by}
        return {
            "log_probability": self.log_probability,
            "log_weight": self.log_weight,
            **{name: figure for name, figure in optional.items() if figure is not None},
            "values": values,
            **self._estimate_fields(),
        }

    def summary(self) -> dict[str, float | str]:
        return {"ln P(map)": "unknown" if self.log_probability is None else self.log_probability}

    def blocks(self) -> Iterator[Block]:
        if not self._world.is_proved:
            yield from self._alarm()
        yield Line(self._headline(_logarithm), "answer", self._headline(logarithm))
        if (table := worded_table(self.labels, self._table)).columns["value"]:
            yield table
        yield from self._footing()

    def _table(self, words: Wording) -> Table:
        shares = list(self._shares(MOST_GROUPS if words.on_page else ROWS, words))
        values = [words.setting(name, value) for name, value, *_ in shares]
        whom = [share(count, total, group, words) for _, _, count, total, group in shares]
        return Table("", {"value": values} | ({"for": whom} if any(whom) else {}))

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

    def _headline(self, written: Callable[[float], str]) -> str:
        sentences = []
        if self.log_probability is not None:
            log = written(self.log_probability)
            probability = math.exp(self.log_probability)
            chance = f"{number(probability)} (natural logarithm {log})" if probability > 1e-300 else f"exp({log})"
            sentences.append(f"Together these have probability {'about ' if self.estimated_by else ''}{chance}.")
        if self.log_weight is not None:
            bound = self.log_weight_bound
            most = "" if bound is None else f", and no values have more than {written(bound)}"
            sentences.append(f"Their ln weight is {written(self.log_weight)}{most}.")
        return " ".join(sentences) or "These are the values."

    def _footing(self) -> Iterator[Line]:
        world = self._world
        if world.is_proved and (world.method or world.estimate or world.no_z):
            plan = ", under the best plan" if self._is_planned else ""
            yield Line(f"Proved the most probable by {self.method}{plan}.", "note")
            if world.estimate:
                yield Line("Only their probability is estimated, since Z is.", "note")
                yield from self._alarm()
        if world.estimate or not (world.method or world.no_z):
            yield from self._standing()
        if world.no_z:
            yield self._warning(f"Their probability is not known, since Z is not: {world.no_z.message}.")

    def _shares(self, most_groups: int, words: Wording = NOTATION) -> Iterator[tuple[str, str, int, int, str]]:
        """A PRV, a value, how many of a group take it, the group's size and its name. Too many groups count as one."""
        lowering = self._world.lowering
        for variable, (nodes, shares) in self._world.shares.items():
            labels = variable.range.labels()
            if not variable.logvars and len(nodes):
                yield variable.name, labels[shares.argmax()], 1, 1, ""
                continue
            family = lowering.variables.families[variable]
            rows = family.rows.take(nodes - family.first)
            counts = shares * rows.counts[:, None]
            sizes = lowering.grounder.exact_counts(rows)
            if len(rows) > most_groups:
                counts = counts.sum(0, keepdims=True)
                sizes = sizes.sum(keepdims=True)
                names = [""]
            else:
                names = describe(lowering, rows, words)
            for row, value in np.argwhere(counts >= 0.5).tolist():
                size = int(sizes[row])
                count = counts[row, value]
                yield variable.name, labels[value], size if count == float(size) else round(count), size, names[row]


def _known(figure: float) -> float | None:
    return float(figure) if math.isfinite(figure) else None


def _logarithm(figure: float) -> str:
    return f"{figure + 0.0:,.9g}"
