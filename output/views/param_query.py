"""A `query` of the uncertain params alone. A number is continuous, so it has quantiles and no distribution."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.terms import Slot
from pdecm.grammar.diagnostics import ModelError
from pdecm.output.blocks import PAGE_ROWS, ROWS, Block, HistogramChart, Line, Table
from pdecm.output.context import Context
from pdecm.output.digits import to_error
from pdecm.output.files.foreseen import table_name
from pdecm.output.labels import Wording, worded_table
from pdecm.output.naming import describe
from pdecm.output.tables import Columns, unused
from pdecm.output.views import query
from pdecm.output.views.inferred import Inferred
from pdecm.output.views.query import (
    QUANTILE_GLOSS,
    SPREAD_GLOSS,
    QueryResult,
    group_columns,
    percent,
    quantile_table,
    title_of,
)
from pdecm.output.views.spreads import LEVELS
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.learning.posteriors.param_queries import Asked, Summary, summarised
from pdecm.runtime.learning.predictive.readers import is_about_params

_SHOWN_LEVELS = 0.025, 0.5, 0.975


def answer(task: Query, context: Context) -> Inferred:
    """Any query of a model with uncertain params."""
    if not asks_for_params(task):
        return query.answer(task, context)
    asked = Asked(context.lowering, task, context.posterior(), np.array(LEVELS))
    summary, estimate = summarised(asked, context.budget)
    result = result_of(asked, summary, estimate)
    result.method = estimate.method if estimate else asked.posterior.method(asked.names)
    return result


def asks_for_params(task: Query) -> bool:
    """Whether it has one target, which reads params alone."""
    for target in task.targets if len(task.targets) > 1 else ():
        if isinstance(target.term, Slot):
            message = f"{target.text} is continuous, so it has no table of joint values"
            raise ModelError.at(task.span, message, "give it a `query` of its own, or compare it with a number")
    return len(task.targets) == 1 and is_about_params(task)


def result_of(asked: Asked, summary: Summary, estimate: Estimate | None) -> Inferred:
    if summary.chances is None:
        return ParamResult(asked, summary, estimate)
    found = Answer(asked.query, asked.lowering.grounder, asked.rows, summary.chances, estimate, draws=summary.worth())
    return QueryResult(asked.lowering, found)


class ParamAnswer(Struct, omit_defaults=True, gc=False):
    """For each of `count` alike groundings."""

    count: int
    group: str
    mean: float
    deviation: float
    quantiles: dict[str, float]
    mean_stderr: float | None = None


class ParamResult(Inferred):
    task = "query"

    def __init__(self, asked: Asked, found: Summary, estimate: Estimate | None) -> None:
        super().__init__(asked.lowering, estimate)
        self._lowering = asked.lowering
        self._task = asked.query
        self._rows = asked.rows
        self._found = found
        self._erring = "of a mean at most" if asked.query.logvars else "of the mean"
        self.query = asked.query.targets[0].text
        self.title = title_of(asked.query, self.labels)

    @cached_property
    def answers(self) -> list[ParamAnswer]:
        found = self._found
        quantiles = [dict(zip(map(str, LEVELS), row, strict=True)) for row in found.quantiles[: len(LEVELS)].T.tolist()]
        fields = [self._counts().tolist(), describe(self._lowering, self._rows), found.means.tolist()]
        fields += [found.deviations.tolist(), quantiles, *([] if found.errors is None else [found.errors.tolist()])]
        return list(map(ParamAnswer, *fields))

    def page_title(self) -> str:
        return f"What is known: {Wording(self.labels, on_page=True).query(self._task)}"

    def fields(self) -> dict[str, Any]:
        return {"query": self.query, "answers": self.answers, **self._estimate_fields()}

    def summary(self) -> dict[str, float | str]:
        return {f"mean {self.query}": float(np.average(self._found.means, weights=self._rows.counts))}

    def blocks(self) -> Iterator[Block]:
        yield from self._alarm()
        found = self._found
        if self._task.logvars:
            yield worded_table(self.labels, self._by_group)
        else:
            error = None if found.errors is None else float(found.errors[0])
            mean, deviation = to_error([float(found.means[0]), float(found.deviations[0])], error)
            yield Line(f"Mean {mean}, standard deviation {deviation}.", "answer")
            chart = found.chart()
            subject = Wording(self.labels, on_page=True).query(self._task)
            yield HistogramChart("Distribution", subject, chart, np.full(len(chart), 1 / len(chart)), {"mean": mean})
            yield quantile_table(found.quantiles[: len(LEVELS), 0], error)
        yield from (SPREAD_GLOSS, QUANTILE_GLOSS)
        yield from self._standing()

    def tables(self) -> dict[str, Columns]:
        from pdecm.output.members import members

        columns, origin = members(self._lowering.groups, self._rows)
        for name, column in self._figures(LEVELS, origin).items():
            columns[unused(name, columns)] = column
        return {table_name(self._task): columns}

    def _by_group(self, words: Wording) -> Table:
        is_long = len(self._rows) > ROWS
        order = np.argsort(-self._found.means, kind="stable") if is_long else np.arange(len(self._rows))
        shown = order[: PAGE_ROWS if words.on_page else ROWS]
        columns = group_columns(describe(self._lowering, self._rows.take(shown), words), self._counts()[shown], words)
        errors = None if self._found.errors is None else self._found.errors[shown]
        for name, column in self._figures(_SHOWN_LEVELS, shown).items():
            title = "standard deviation" if words.on_page and name == "deviation" else name
            columns[title] = to_error(column.tolist(), errors)
        return Table("Largest first" if is_long else "", columns, len(self._rows) - len(shown))

    def _figures(self, levels: tuple[float, ...], rows: Ints) -> dict[str, Floats]:
        figures = {"mean": self._found.means, "deviation": self._found.deviations}
        figures |= {percent(level): self._quantile(level) for level in levels}
        return {name: column[rows] for name, column in figures.items()}

    def _quantile(self, level: float) -> Floats:
        return np.asarray(self._found.quantiles[LEVELS.index(level)])

    def _counts(self) -> Ints:
        return self._lowering.grounder.exact_counts(self._rows)
