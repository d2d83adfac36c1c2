"""`query`: a distribution for each group, and for a number its spread."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Labels, Query
from pdecm.compiler.ir.queues import follows_queue
from pdecm.compiler.ir.terms import Measure
from pdecm.output.blocks import PAGE_ROWS, ROWS, Bars, Block, Figure, Gloss, HistogramChart, Line, Table, error_text
from pdecm.output.context import Context
from pdecm.output.digits import apart, to_error
from pdecm.output.files.foreseen import table_name
from pdecm.output.json_encoding import LongList
from pdecm.output.labels import NOTATION, Wording, worded_table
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

SPREAD_GLOSS = Gloss(
    "The mean is the average over all that may happen, and the standard deviation a typical distance from it."
)
QUANTILE_GLOSS = Gloss("The figure under a percentage, a quantile, is one that is not exceeded with that chance.")

_MOST_CELLS = 2_000_000  # of the chances from which a page picks each group's likeliest value
_TRUTHS = ["false", "true"]
_LEVEL_NAMES = tuple(map(str, LEVELS))


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def title_of(task: Query, labels: Labels) -> str:
    """For a terminal, which has the query as it was written too."""
    written, worded = NOTATION.query(task), Wording(labels).query(task)
    return f"Query {written}" if worded == written else f"Query {written}: {worded}"


def group_columns(groups: list[str], counts: Ints, words: Wording) -> Columns:
    """Whom each row is about, and how many they are unless each is alone."""
    who, how_many = ("for", "how many") if words.on_page else ("group", "count")
    return {who: groups, how_many: counts.tolist()} if counts.max() > 1 else {who: groups}


def quantile_table(quantiles: Floats, stderr: float | None) -> Table:
    """A count's quantiles are counts, however they were found."""
    is_whole = bool(np.all(quantiles == np.round(quantiles)))
    figures = to_error(quantiles.tolist(), stderr) if stderr and not is_whole else apart(quantiles.tolist())
    return Table("Quantiles", {percent(level): [figure] for level, figure in zip(LEVELS, figures, strict=True)})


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
        self.title = title_of(found.query, self.labels) if targets else "Risk: the total utility"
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

    def page_title(self) -> str:
        if not self._found.query.targets:
            return self.title
        return f"{'What to expect' if self._is_number else 'Chances'}: {self._subject()}"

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
        if self._outcomes.labels == _TRUTHS:
            return {f"P({self.query})": chances["true"]}
        return {f"P({self.query} = {label})": chances[label] for label in self._outcomes.labels[:MOST_SHOWN_VALUES]}

    def blocks(self) -> Iterator[Block]:
        yield from self._alarm()
        if not len(self._found.rows):
            yield Line("It has no grounding.", on_page="There is nothing that it applies to.")
        elif self._found.query.logvars:
            yield worded_table(self.labels, self._by_group)
            yield from [SPREAD_GLOSS, QUANTILE_GLOSS] if self._is_number and not self._is_figure else []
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

    def _by_group(self, words: Wording) -> Table:
        found = self._found
        outcomes = self._outcomes
        widest = 1 if self._is_number else len(outcomes.labels)
        title, shown = self._foremost(max(min(PAGE_ROWS, _MOST_CELLS // widest), ROWS) if words.on_page else ROWS)
        columns = group_columns(self._groups(shown, words), found.grounder.exact_counts(found.rows)[shown], words)
        errors = None if self._mean_errors is None else self._mean_errors[shown]
        if self._is_number and self._is_figure:
            columns["value"] = to_error(self._means[shown].tolist(), errors)
            columns |= (
                {} if found.errors is None else {"standard error": to_error(found.errors[shown].tolist(), errors)}
            )
        elif self._is_number:
            columns["mean"] = to_error(self._means[shown].tolist(), errors)
            deviations = to_error(found.distributions.deviation()[shown].tolist(), errors)
            columns["standard deviation" if words.on_page else "deviation"] = deviations
            columns |= {f"{level:.0%}": found.distributions.quantile(level)[shown] for level in (0.05, 0.5, 0.95)}
        elif words.on_page and outcomes.labels == _TRUTHS:
            columns["probability"] = self._probabilities(outcomes.matrix(shown)[:, 1])
        elif len(outcomes.labels) <= MOST_SHOWN_VALUES:
            for value, chances in zip(outcomes.labels, outcomes.matrix(shown).T, strict=True):
                name = f"chance of {self._value(value, words)}" if words.on_page else f"P({value})"
                columns[unused(name, columns) if name in columns else name] = self._probabilities(chances)
        else:
            matrix = outcomes.matrix(shown)
            columns["most likely"] = Coded([self._value(each, words) for each in outcomes.labels], matrix.argmax(1))
            columns["probability"] = self._probabilities(matrix.max(1))
        return Table(title, columns, len(found.rows) - len(shown))

    def _foremost(self, most: int) -> tuple[str, Ints]:
        """The rows to show. Where they are many, those that stand out come first."""
        count = len(self._found.rows)
        if count <= ROWS or not (self._is_number or self._outcomes.labels == _TRUTHS):
            return "", np.arange(min(count, most))
        order = np.argsort(-self._means.astype(np.float32), kind="stable")  # rounding errors do not break ties
        return "Largest first" if self._is_number else "Likeliest first", order[:most]

    def _chances(self) -> Iterator[Block]:
        chances = self._outcomes.matrix(np.arange(1))[0]
        if self._outcomes.labels == _TRUTHS:
            [chance] = self._probabilities(chances[1:])
            yield Line(f"It is true with probability {chance}.", "answer", f"The probability is {chance}.")
            return

        def likeliest(most: int, words: Wording) -> tuple[list[str], list[Figure]]:
            shown = np.sort(np.argsort(-chances, kind="stable")[:most])
            values = cells(Coded(self._outcomes.labels, shown))
            return [self._value(value, words) for value in values], self._probabilities(chances[shown])

        def table(words: Wording) -> Table:
            values, probabilities = likeliest(PAGE_ROWS if words.on_page else ROWS, words)
            return Table("", {"value": values, "probability": probabilities}, len(chances) - len(values))

        yield worded_table(self.labels, table)
        yield Bars("Probabilities", *likeliest(ROWS, Wording(self.labels, on_page=True)))

    def _spread(self) -> Iterator[Block]:
        found = self._found
        spread = found.distributions
        errors = self._mean_errors
        [mean] = to_error(self._means[:1].tolist(), None if errors is None else errors[:1])
        if self._is_figure:
            yield Line(f"It is {mean}.", "answer")
            return
        # Draws leave each figure of the spread at least as unsure as they would leave the mean.
        error = float(self._figures.deviations[0] / found.draws**0.5) if found.draws else None
        [deviation] = to_error(self._figures.deviations[:1].tolist(), error)
        yield Line(f"Mean {mean}, standard deviation {deviation}.", "answer")
        marks: dict[str, float] = {"mean": mean}
        if not found.query.targets:
            [worst] = to_error(spread.mean_of_lowest(WORST)[:1].tolist(), error and error / WORST**0.5)
            marks["mean of the worst 5%"] = worst
            yield Line(f"The worst 5% of outcomes average {worst}.")
        if found.exact_means is not None:
            yield Line("The mean is exact.")
        elif errors is not None:
            yield Line(f"The mean has a standard error of {error_text(errors[0])}.")
        yield HistogramChart("Distribution", self._subject(), spread.values[:, 0], spread.probabilities, marks)
        if len(spread.rows) <= MOST_SHOWN_VALUES:
            values = apart(spread.values[:, 0].tolist())
            yield Table("", {"value": values, "probability": self._probabilities(spread.probabilities)})
        else:
            yield quantile_table(self._figures.quantiles[0], error)
            yield QUANTILE_GLOSS
        yield SPREAD_GLOSS

    def _subject(self) -> str:
        return Wording(self.labels, on_page=True).query(self._found.query) or "total utility"

    def _value(self, value: str, words: Wording) -> str:
        """A joint value has commas between its parts."""
        if not words.on_page:
            return value
        parts = value.split(",") if len(self._found.query.targets) > 1 else [value]
        return ", ".join([words.value("", part) for part in parts])

    def _probabilities(self, chances: Floats) -> list[Figure]:
        return to_error(chances.tolist(), self.stderr)

    def _groups(self, chosen: Ints | None = None, words: Wording = NOTATION) -> list[str]:
        rows = self._found.rows if chosen is None else self._found.rows.take(chosen)
        return describe(self._lowering.regrouped(self._found.grounder.groups), rows, words)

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
