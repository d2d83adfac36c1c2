"""A query on its own ancestors, as a reduction: on the groundings that bear on it, grouped as coarsely as they allow.

Alike groundings have one answer, so it is enough to ask about the first of each row.
"""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import entries_of, find_rows
from pdecm.compiler.interface import Grounder, Lowering, model_groups, only_ancestors
from pdecm.compiler.ir.model import Query, Solve, Task
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Among
from pdecm.runtime.exact.answers import Answer, Distributions
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.questions import ExactPlan, Question

_FEW_ROWS = 30  # of a query, whose first groundings are singled out

_NO_GAIN = Refusal.unsuited("the task needs the whole model")


class AncestralQuestion(Question):
    """Its exact plan is for the smaller model, and its answers are on the rows of its own."""

    def planned_anew(self) -> ExactPlan | Refusal:
        if not may_be_narrowed(self.lowering):
            return _NO_GAIN
        self._rows = [self._rows_of(query) for query in self.queries]
        firsts = [_about_firsts(query, rows) for query, (_, rows) in zip(self.queries, self._rows, strict=True)]
        if (narrow := _narrowed(self.lowering, firsts)) is None:
            return _NO_GAIN
        return Question(narrow, [task for task in narrow.model.tasks if isinstance(task, Query)]).planned_anew()

    def inverted(self, answers: list[Answer]) -> list[Answer]:
        triples = zip(answers, self.queries, self._rows, strict=True)
        return [_on_rows(answer, query, *rows) for answer, query, rows in triples]

    def _rows_of(self, query: Query) -> tuple[Grounder, Rows]:
        grounder = self.lowering.grounder_for([query])
        return grounder, grounder.rows(query.logvars, query.where, query.span, query_terms(self.lowering, query))


def may_be_narrowed(lowering: Lowering) -> bool:
    """Without logvars, the graph's own pruning does as much. A plan or a draw is known by its groups."""
    model = lowering.model
    has_actions = any(variable.kind == "action" for variable in model.variables)
    return bool(model.logvars) and not (lowering.given or model.draw or has_actions)


def for_evidence(lowering: Lowering) -> Lowering | None:
    """A smaller one with the same ln Z."""
    spans = [variable.span for variable in lowering.model.variables]
    return _narrowed(lowering, [Solve(spans[0], "logz", ())]) if spans and may_be_narrowed(lowering) else None


def _narrowed(lowering: Lowering, tasks: Sequence[Task]) -> Lowering | None:
    asked = replace(lowering.model, tasks=tuple(tasks))
    model = only_ancestors(asked, lowering.host)
    groups = model_groups(model, lowering.host)
    is_coarser = len(groups.sizes) < len(lowering.groups.sizes)
    if model is asked and not is_coarser:
        return None
    narrow = lowering.with_model(model, groups)
    return narrow if is_coarser or _groundings(narrow) < _groundings(lowering) else None


def _groundings(lowering: Lowering) -> int:
    counts = (lowering.grounder.exact_counts(family.rows) for family in lowering.variables.families.values())
    return sum(sum(each.tolist()) for each in counts)


def _about_firsts(query: Query, rows: Rows) -> Query:
    if not query.logvars or len(rows) > _FEW_ROWS:
        return query
    keys = np.column_stack([rows.positions[logvar] for logvar in query.logvars])
    return replace(query, where=Among.of(query.logvars, keys, query.span))


def _on_rows(answer: Answer, query: Query, grounder: Grounder, rows: Rows) -> Answer:
    found = answer.distributions
    if query.logvars:
        own = answer.grounder.groups.in_order(rows.positions, answer.rows.unordered)
        wanted = answer.grounder.representatives(query.logvars, [own[logvar] for logvar in query.logvars])
        chosen = find_rows([answer.rows.positions[logvar] for logvar in query.logvars], wanted)
        row, entry = entries_of(found.rows, chosen)
        found = Distributions(row, found.values[entry], found.probabilities[entry])
    return replace(answer, query=query, grounder=grounder, rows=rows, distributions=found)
