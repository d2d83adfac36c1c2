"""`query`: a distribution for each group, and for a number its spread."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.queues import follows_queue
from pdecm.compiler.ir.terms import Measure
from pdecm.output.blocks import ROWS, Bars, Block, HistogramChart, Line, Table, number
from pdecm.output.context import Context
from pdecm.output.files.foreseen import table_name
from pdecm.output.json_encoding import LongList
from pdecm.output.naming import describe
from pdecm.output.tables import Coded, Columns, cells, unused
from pdecm.output.views.inferred import Inferred, under_plan
from pdecm.output.views.outcomes import LabelledOutcomes
from pdecm.output.views.spreads import LEVELS, Spread, is_number, shared_spreads
from pdecm.runtime.exact.answers import Answer
from pdecm.runtime.queries.measures import is_figure
from pdecm.runtime.queries.solvers import answer_queries

WORST = 0.05
MOST_SHOWN_VALUES = 8  # as columns of a table that is read
MOST_RECORDED = 10_000  # groups in run.json; past it, only the CSV file has them
MOST_VALUE_COLUMNS = 1000  # of a table that is written; past it, each value has a line

_LEVEL_NAMES = tuple(map(str, LEVELS))


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def answer(task: Query, context: Context) -> "QueryResult":
    if context.model.priors:
        from pdecm.runtime.learning.predictive.tasks import answer_query

        lowering = context.once(under_plan)
        return QueryResult(lowering, answer_query(lowering, task, context.posterior, context.budget))
    return QueryResult(context.once(under_plan), *context.once(_all_answers)[task])


def _all_answers(context: Context) -> dict[Query, tuple[Answer, Spread | None]]:
    queries = [
        task for task in context.model.tasks if isinstance(task, Query) and not follows_queue(context.model, task)
    ]
    answers = answer_queries(context.once(under_plan), queries, context.budget, _as_term)
    spreads = shared_spreads(answers)
    return {query: (found, spreads.get(found.query)) for query, found in zip(queries, answers, strict=True)}


def _as_term(lowering: Lowering, measure: Measure) -> float:
    from pdecm.runtime.terms.figures import exact_figure

    return exact_figure(lowering, measure)


class GroupAnswer(Struct, omit_defaults=True, gc=False):
    """The distribution for each of `count` alike groundings. The other fields are for a number."""

    count: int
    group: str
    distribution: dict[str, float]
    mean: float | None = None
    deviation: float | None = None
    quantiles: dict[str, float] | None = None
    mean_of_worst_5_percent: float | None = None
    mean_stderr: float | None = None  # where the distribution is drawn; 0 if the mean is exact all the same


class QueryResult(Inferred):
    task = "query"
    _erring = "of a probability at most"

    def __init__(self, lowering: Lowering, found: Answer, spread: Spread | None = None) -> None:
        super().__init__(lowering, found.estimate)
        self._lowering = lowering
        self._found = found
        self._figures = spread or Spread.alone(found)
        self.method = found.method or self.method
        targets = found.query.targets
        self.query = ", ".join(target.text for target in targets) or "utility"
        self.title = f"Query {self.query}" if targets else "Risk: the total utility"
        self._is_figure = is_figure(found.query)
        self._erring = "at most" if self._is_figure else self._erring
        self._is_number = is_number(found.query)

    @cached_property
    def answers(self) -> list[GroupAnswer]:
        """One for each group of alike groundings."""
        found = self._found
        count = len(found.rows)
        sizes = found.grounder.exact_counts(found.rows).tolist() if found.rows.positions else [1] * count
        fields: list[Any] = [sizes, self._groups(), self._outcomes.dicts()]
        if self._is_number and count:
            quantiles = [dict(zip(_LEVEL_NAMES, row, strict=True)) for row in self._figures.quantiles.tolist()]
            fields += [self._means.tolist(), self._figures.deviations.tolist(), quantiles]
            for extra in (
                None if found.query.targets else found.distributions.mean_of_lowest(WORST),
                self._mean_errors,
            ):
                fields.append([None] * count if extra is None else extra.tolist())
        return list(map(GroupAnswer, *fields))

    def fields(self) -> dict[str, Any]:
        is_long = len(self._found.rows) > MOST_RECORDED
        answers = LongList(lambda: self.answers) if is_long else self.answers
        return {"query": self.query, "answers": answers, **self._estimate_fields()}

    def essentials(self) -> dict[str, Any]:
        return self.fields() | {"answers": self.answers}

    def summary(self) -> dict[str, float | str]:
        """Over all its groundings, on average."""
        found = self._found
        if not len(found.rows):
            return {}
        weights = found.rows.counts / found.rows.counts.sum()
        if not found.query.targets:
            worst = found.distributions.mean_of_lowest(WORST)
            return {"worst 5%": float(worst[0]), "spread": float(found.distributions.deviation()[0])}
        if self._is_number:
            return {self.query if self._is_figure else f"mean {self.query}": float(weights @ self._means)}
        chances = dict(zip(self._outcomes.labels, self._outcomes.average(weights).tolist(), strict=True))
        if self._outcomes.labels == ["false", "true"]:
            return {f"P({self.query})": chances["true"]}
        return {f"P({self.query} = {label})": chances[label] for label in self._outcomes.labels[:MOST_SHOWN_VALUES]}

    def blocks(self) -> Iterator[Block]:
        yield from self._alarm()
        if not len(self._found.rows):
            yield Line("It has no grounding.")
        elif self._found.query.logvars:
            yield self._by_group()
        else:
            yield from self._spread() if self._is_number else self._chances()
        yield from self._standing()

    def tables(self) -> dict[str, Columns]:
        from pdecm.output.members import entries_of, members

        found = self._found
        outcomes = self._outcomes
        columns, origin = members(found.grounder.groups, found.rows)
        if self._is_number and self._is_figure:
            columns[unused("mean", columns)] = self._means[origin]
        elif len(outcomes.labels) <= (MOST_VALUE_COLUMNS if found.query.logvars else MOST_SHOWN_VALUES):
            for label, column in zip(outcomes.labels, outcomes.matrix(np.arange(len(found.rows))).T, strict=True):
                columns[unused(label, columns) if label in columns else label] = column[origin]
            if self._is_number:
                columns[unused("mean", columns)] = self._means[origin]
        else:
            columns, entries = entries_of(columns, origin, found.distributions.rows)
            columns[unused("value", columns)] = Coded(outcomes.labels, outcomes.codes[entries])
            columns[unused("probability", columns)] = found.distributions.probabilities[entries]
        return {table_name(found.query): columns}

    def _by_group(self) -> Table:
        found = self._found
        outcomes = self._outcomes
        title, shown = self._foremost()
        columns: Columns = {"group": self._groups(shown)}
        if max(counts := found.grounder.exact_counts(found.rows)[shown].tolist()) > 1:
            columns["count"] = counts
        if self._is_number and self._is_figure:
            columns["value"] = self._means[shown]
            columns |= {} if found.errors is None else {"standard error": found.errors[shown]}
        elif self._is_number:
            figures = {"mean": self._means, "deviation": found.distributions.deviation()}
            figures |= {f"{level:.0%}": found.distributions.quantile(level) for level in (0.05, 0.5, 0.95)}
            columns |= {name: column[shown] for name, column in figures.items()}
        elif len(outcomes.labels) <= MOST_SHOWN_VALUES:
            columns |= zip((f"P({label})" for label in outcomes.labels), outcomes.matrix(shown).T, strict=True)
        else:
            matrix = outcomes.matrix(shown)
            columns |= {"most likely": Coded(outcomes.labels, matrix.argmax(1)), "probability": matrix.max(1)}
        return Table(title, columns, len(found.rows) - len(shown))

    def _foremost(self) -> tuple[str, Ints]:
        """The rows to show. Where some must be left out, those that stand out come first."""
        count = len(self._found.rows)
        if count <= ROWS or not (self._is_number or self._outcomes.labels == ["false", "true"]):
            return "", np.arange(min(count, ROWS))
        order = np.argsort(-self._means.astype(np.float32), kind="stable")  # rounding errors do not break ties
        return "Largest first" if self._is_number else "Likeliest first", order[:ROWS]

    def _chances(self) -> Iterator[Block]:
        chances = self._outcomes.matrix(np.arange(1))[0]
        shown = np.sort(np.argsort(-chances, kind="stable")[:ROWS]) if len(chances) > ROWS else np.arange(len(chances))
        labels = cells(Coded(self._outcomes.labels, shown))
        if labels == ["false", "true"]:
            yield Line(f"It is true with probability {number(chances[1])}.", "answer")
        else:
            yield Table("", {"value": labels, "probability": chances[shown]}, len(chances) - len(shown))
            yield Bars("Probabilities", labels, chances[shown])

    def _spread(self) -> Iterator[Block]:
        spread = self._found.distributions
        mean = float(self._means[0])
        if self._is_figure:
            yield Line(f"It is {number(mean)}.", "answer")
            return
        yield Line(f"Mean {number(mean)}, standard deviation {number(self._figures.deviations[0])}.", "answer")
        marks = {"mean": mean}
        if not self._found.query.targets:
            marks["mean of the worst 5%"] = worst = float(spread.mean_of_lowest(WORST)[0])
            yield Line(f"The worst 5% of outcomes average {number(worst)}.")
        if self._found.exact_means is not None:
            yield Line("The mean is exact.")
        elif (errors := self._mean_errors) is not None:
            yield Line(f"The mean has a standard error of {errors[0]:.2g}.")
        yield HistogramChart("Distribution", self.query, spread.values[:, 0], spread.probabilities, marks)
        if len(spread.rows) <= MOST_SHOWN_VALUES:
            yield Table("", {"value": spread.values[:, 0], "probability": spread.probabilities})
        else:
            yield Table("Quantiles", dict(zip(map(percent, LEVELS), self._figures.quantiles.T, strict=True)))

    def _groups(self, chosen: Ints | None = None) -> list[str]:
        rows = self._found.rows if chosen is None else self._found.rows.take(chosen)
        return describe(self._lowering.regrouped(self._found.grounder.groups), rows)

    @cached_property
    def _outcomes(self) -> LabelledOutcomes:
        return LabelledOutcomes(self._found)

    @property
    def _mean_errors(self) -> Floats | None:
        found = self._found
        if found.errors is not None:
            return found.errors
        if found.exact_means is not None:
            return np.zeros(len(found.rows))
        return found.distributions.deviation() / found.draws**0.5 if found.draws else None

    @property
    def _means(self) -> Floats:
        return self._figures.means if self._found.exact_means is None else self._found.exact_means
