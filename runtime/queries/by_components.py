"""Independent components, as a reduction: a query needs only the parts of the model that bear on it.

A hard part then leaves the others exact. Shachter 1986, "Evaluating influence diagrams", drops what is barren likewise.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import variables_in
from pdecm.runtime.exact.evidence import exact_log_z
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.queries.by_ancestors import AncestralQuestion, for_evidence, may_be_narrowed
from pdecm.runtime.queries.questions import Likeliest, Question, cost_of, obstacle, planned
from pdecm.runtime.structure.components import Components

_MOST_FAILURES = 24  # plans that are refused in the search for queries that are exact by themselves


class Unasked(Struct, frozen=True, eq=False):
    """The parts of a model that no task needs."""

    components: Components
    cores: frozenset[int]

    def check(self, budget: Budget) -> None:
        """Impossible evidence is an error even there, where it is within reach to find."""
        for core in sorted(self.cores):
            planned(partial(exact_log_z, self.components.lowering([core])), budget)


def split_question(whole: Question, budget: Budget) -> tuple[list[Question], Unasked]:
    """Each part's queries; and among those for single PRVs, the ones that are exact apart from the rest."""
    components = Components(whole.lowering)
    by_cores: dict[frozenset[int], list[Query]] = {}
    for query in whole.queries:
        by_cores.setdefault(components.cores(_asked(whole.lowering, [query])), []).append(query)

    def posed(cores: frozenset[int], queries: Sequence[Query]) -> Question:
        part = components.lowering(cores, _asked(whole.lowering, queries))
        return whole if part is whole.lowering and len(queries) == len(whole.queries) else Question(part, queries)

    def exactly(question: Question) -> Question | None:
        options = question, AncestralQuestion(question.lowering, question.queries)
        return next((each for each in options if _fits(each, budget)), None)

    def exact_among(cores: frozenset[int], queries: Sequence[Query]) -> Iterator[Question]:
        """By bisection of queries that are not exact together, the larger sets first."""
        pending = deque(_halves(_bundles(queries, components, whole.lowering)))
        failures = 0
        while pending and failures < _MOST_FAILURES:
            half = pending.popleft()
            if found := exactly(posed(cores, [query for bundle in half for query in bundle])):
                yield found
            else:
                failures += 1
                pending += _halves(half)

    parts = list[Question]()
    for cores, queries in by_cores.items():
        part = posed(cores, queries)
        if (found := exactly(part)) or len(queries) == 1 or _within_reach(components.lowering(cores), budget) is None:
            parts.append(found or part)
            continue
        exact = list(exact_among(cores, queries))
        answered = {query for each in exact for query in each.queries}
        parts += exact
        if hard := [query for query in queries if query not in answered]:
            parts.append(posed(cores, hard) if exact else part)
    return parts, Unasked(components, components.cores() - frozenset().union(*by_cores))


def split_evidence(whole: Lowering, budget: Budget) -> list[Lowering]:
    """Models whose Zs multiply to the whole's."""
    parts = Components(whole).separately()
    return [_within_reach(part, budget) or part for part in parts] if may_be_narrowed(whole) else parts


def split_likeliest(whole: Likeliest) -> tuple[Likeliest, Unasked]:
    components = Components(whole.lowering)
    cores = components.cores(whole.variables)
    part = Likeliest(components.lowering(cores, whole.variables), whole.targets)
    return part, Unasked(components, components.cores() - cores)


def blamed(question: Question, refusal: Refusal, budget: Budget) -> Refusal:
    """Where a query seems to be what is too hard, the model may be so without it, which the user should hear first."""
    span = refusal.cause.span
    if span and not any(query.span.line <= span.line <= query.span.end_line for query in question.queries):
        return refusal
    components = Components(question.lowering)
    core = components.lowering(components.cores(_asked(question.lowering, question.queries)))
    return Refusal(cause) if (cause := obstacle(core, budget)) else refusal


def _bundles(queries: Sequence[Query], components: Components, lowering: Lowering) -> list[list[Query]]:
    """Each query alone, but for those on single PRVs of the core: one of them needs all that the others do."""
    bundles: dict[Query | None, list[Query]] = {}
    for query in queries:
        is_shared = all(not each.logvars and components.is_in_core(each) for each in _asked(lowering, [query]))
        bundles.setdefault(None if is_shared else query, []).append(query)
    return list(bundles.values())


def _halves(bundles: list[list[Query]]) -> list[list[list[Query]]]:
    middle = len(bundles) // 2
    return [bundles[:middle], bundles[middle:]] if middle else []


def _within_reach(lowering: Lowering, budget: Budget) -> Lowering | None:
    """It, or else the ancestors of its evidence alone, if there is a plan for their ln Z."""
    if not obstacle(lowering, budget):
        return lowering
    narrow = planned(partial(for_evidence, lowering), budget)
    return narrow if isinstance(narrow, Lowering) and not obstacle(narrow, budget) else None


def _asked(lowering: Lowering, queries: Sequence[Query]) -> set[Variable]:
    return variables_in(*(term for query in queries for term in query_terms(lowering, query)))


def _fits(question: Question, budget: Budget) -> bool:
    plan = question.plan(budget)
    return not isinstance(plan, Refusal) and cost_of(plan).seconds <= budget.seconds
