"""`expected` and `cvar` under one plan. Each is a query of its own, and the arithmetic on them is plain evaluation.

`cvar` is t + E max(0, loss - t) / (1 - level), at a quantile t: Rockafellar and Uryasev (2002), "Conditional
value-at-risk for general loss distributions". An error in t moves that only to the second order.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, find_rows, run_starts
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.evaluate import Scope, compute, evaluate
from pdecm.compiler.ir.model import Query, Statement, Target
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Exists, Measure, Term
from pdecm.compiler.ir.walk import children, conjuncts, free_logvars, has_measure, is_static, measures, rebuild, shape
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.exact.answers import Answer, Distributions, Estimate, combined
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal

_FEWEST_IN_A_TAIL = 20  # draws, below which their spread says little
_WIDEST_VARIANCE = 0.25  # of an event

BY_TERMS = "characteristic function"

AsTerm = Callable[[Lowering, Measure], float]  # NaN if it cannot tell
Guards = tuple[Term, ...]  # what all the groundings that are read pass


class Figures(Struct, frozen=True, eq=False):
    """A number for each grounding. Standard errors are added up, since the estimates share their draws."""

    values: Floats
    errors: Floats


def is_measured(lowering: Lowering, query: Query) -> bool:
    terms = [target.term for target in query.targets] or [utility.value for utility in lowering.model.utilities]
    return any(map(has_measure, terms))


def is_random(term: Term) -> bool:
    """Whether worlds decide it, outside its measures."""
    if isinstance(term, Atom):
        return term.variable.kind == "prv" or bool(term.variable.given or term.variable.queue)
    return not (isinstance(term, Measure) or is_static(term)) and any(map(is_random, children(term)))


def is_figure(query: Query) -> bool:
    """Whether its answer is one number for each grounding, and no distribution."""
    return bool(query.targets) and all(has_measure(each.term) and not is_random(each.term) for each in query.targets)


def first_query(lowering: Lowering, query: Query) -> Query:
    """The first that is put to inference, for a query that is measured."""
    terms = [target.term for target in query.targets] or query_terms(lowering, query)
    return _query_for(next(each for term in terms for each in measures(term)), tuple(conjuncts(query.where)))


def _query_for(measure: Measure, guards: Guards) -> Query:
    """Whose answer holds all that the measure needs."""
    logvars = free_logvars(measure)
    own = [guard for guard in guards if set(free_logvars(guard)) <= set(logvars)] if logvars else []
    where = Apply("and", (Const(1), *own), measure.span) if own else None
    term = measure if measure.function == "expected" and not isinstance(measure.body, Atom) else measure.body
    return Query(measure.span, logvars, where, (Target(measure.function, term, None),))


class Measuring:
    """`ask` answers a query without measures, or one for a single `expected`.

    `as_term` may give the exact value of a measure without free logvars, where that answer is only an estimate.
    """

    def __init__(
        self, lowering: Lowering, ask: Callable[[Lowering, Query], Answer], as_term: AsTerm | None = None
    ) -> None:
        self._as_term = as_term
        self._has_terms = False
        self._lowering = lowering
        self._ask = ask
        self._answers: dict[Hashable, Answer | Refusal] = {}
        self.estimates: list[Estimate] = []  # that the figures so far rest on

    def answer(self, query: Query) -> Answer:
        self.estimates = []
        self._has_terms = False
        terms = [target.term for target in query.targets] or query_terms(self._lowering, query)
        if any(map(is_random, terms)):  # the total utility, or a comparison of it
            target = query.targets[0] if query.targets else Target("utility", terms[0], None)
            settled = replace(target, term=self._settled(terms[0], query))
            found = self._ask(self._lowering, replace(query, targets=(settled,)))
            if not self.estimates:
                return replace(found, query=query)
            estimate = found.estimate or replace(combined(self.estimates), stderr=None)
            return replace(found, query=query, estimate=estimate, exact_means=None)
        lowering, rows, figures = self.figures(query, *terms)
        distributions = Distributions.sure([each.values for each in figures])
        if not self.estimates:
            return Answer(query, lowering.grounder, rows, distributions, method=BY_TERMS if self._has_terms else None)
        estimate = combined(self.estimates)
        errors = None if estimate.stderr is None else np.max([each.errors for each in figures], axis=0)
        estimate = replace(estimate, stderr=None if errors is None else float(errors.max(initial=0)))
        draws = max(
            (each.draws for each in self._answers.values() if isinstance(each, Answer) and each.draws), default=None
        )
        return Answer(query, lowering.grounder, rows, distributions, estimate, draws=draws, errors=errors)

    def figures(self, statement: Statement, *terms: Term) -> tuple[Lowering, Rows, list[Figures]]:
        """Of terms that no world decides, in the statement's groundings on the lowering that is returned."""
        lowering = self._lowering.split_for([statement])
        rows = lowering.rows(statement, *terms)
        guards = (*conjuncts(statement.where), *(Exists(term) for term in terms))
        return lowering, rows, [self._of(term, lowering, rows, guards, evaluate) for term in terms]

    def _settled(self, term: Term, query: Query) -> Term:
        """With numbers in the place of its parts that are made of measures."""
        if not has_measure(term):
            return term
        if is_random(term):
            return rebuild(term, [self._settled(child, query) for child in children(term)])
        return Const(float(self.figures(query, term)[2][0].values[0]))

    def _of(
        self, term: Term, lowering: Lowering, rows: Rows, guards: Guards, read: Callable[[Term, Scope], Floats]
    ) -> Figures:
        if not len(rows):
            return Figures(np.zeros(0), np.zeros(0))
        parts = [(part, self._of_part(part, lowering, rows, own)) for part, own in _parts(term, guards)]
        known = {id(part): found.values for part, found in parts}
        values = np.broadcast_to(read(term, lowering.grounder.scope(rows, known)), len(rows))
        errors = np.zeros(len(rows))
        for part, found in parts:
            for sign in (1, -1) if found.errors.any() else ():
                moved = known | {id(part): found.values + sign * found.errors}
                errors += np.nan_to_num(np.abs(compute(term, lowering.grounder.scope(rows, moved)) - values)) / 2
        return Figures(values, errors)

    def _of_part(self, part: Atom | Aggregate | Measure, lowering: Lowering, rows: Rows, guards: Guards) -> Figures:
        """NaN in a grounding that lacks it, which is one whose branch is not taken."""
        if isinstance(part, Measure):
            return self._of_measure(part, lowering, rows, guards)
        if isinstance(part, Aggregate):
            return self._of_aggregate(part, lowering, rows, guards)
        variables = lowering.variables
        nodes = variables.find(part.variable, variables.arguments(part, rows), len(rows))
        values = part.variable.range.values(np.append(lowering.known, 0)[nodes])
        return Figures(np.where(nodes < 0, np.nan, values), np.zeros(len(rows)))

    def _of_aggregate(self, total: Aggregate, lowering: Lowering, rows: Rows, guards: Guards) -> Figures:
        found = lowering.grounder.instances(total, rows)
        own = (*guards, *conjuncts(total.where), Exists(total.body))
        terms = self._of(total.body, lowering, found.terms, own, compute)

        values = found.totals(total.function, terms.values)
        moved = found.totals(total.function, terms.values + terms.errors)
        return Figures(values, np.nan_to_num(np.abs(moved - values)))

    def _of_measure(self, measure: Measure, lowering: Lowering, rows: Rows, guards: Guards) -> Figures:
        query = _query_for(measure, guards)
        numbers = {logvar: number for number, logvar in enumerate(query.logvars)}
        terms = query.targets[0].term, query.where or Const(1), *query.logvars
        key = lowering.groups, *(shape(term, numbers) for term in terms)
        if key not in self._answers:
            self._answers[key] = attempt(lambda: self._ask(lowering, query))
        answer = self._answers[key]
        if self._as_term and not numbers and (isinstance(answer, Refusal) or answer.estimate):
            value = attempt(partial(self._as_term, lowering, measure))
            if not isinstance(value, Refusal) and not np.isnan(value):
                self._has_terms = True
                return Figures(np.full(len(rows), value), np.zeros(len(rows)))
        if isinstance(answer, Refusal):
            raise LimitError(answer.cause)
        if not len(answer.rows):
            return Figures(np.full(len(rows), np.nan), np.zeros(len(rows)))
        from pdecm.compiler.interface import checked_levels

        # An earlier answer is over logvars of its own, in the same order.
        asked = Rows(
            {x: answer.rows.positions[y] for x, y in zip(numbers, answer.query.logvars, strict=True)},
            answer.rows.counts,
        )
        found = self._from_answer(measure, answer, checked_levels(answer.grounder, measure, asked))
        places = np.zeros(len(rows), np.int64)
        if numbers:
            wanted = answer.grounder.representatives(query.logvars, [rows.positions[x] for x in numbers])
            places = find_rows(list(asked.positions.values()), wanted)
        return Figures(np.append(found.values, np.nan)[places], np.append(found.errors, 0)[places])

    def _from_answer(self, measure: Measure, answer: Answer, levels: Floats) -> Figures:
        spread = answer.distributions
        if measure.function == "expected" and answer.exact_means is not None:
            return Figures(answer.exact_means, np.zeros(len(levels)))
        cuts = spread.cuts(levels) if measure.function == "cvar" else np.zeros(len(levels))
        excess = spread.values - cuts[spread.rows, None]
        spread = replace(spread, values=np.maximum(excess, 0) if measure.function == "cvar" else excess)
        values = cuts + spread.mean() / (1 - levels)
        if (estimate := answer.estimate) is None:
            return Figures(values, np.zeros(len(levels)))
        if answer.draws and answer.draws * (1 - levels.max()) < _FEWEST_IN_A_TAIL:
            report = f"{estimate.report}; too few fall in the tail"
            estimate = replace(estimate, converged=False, is_unconfirmed=False, report=report)
        self.estimates.append(estimate)
        return Figures(values, _errors_of_means(spread, answer) / (1 - levels))


def _errors_of_means(spread: Distributions, answer: Answer) -> Floats:
    """The answer's own standard error is that of a probability, and allows for draws that depend on each other."""
    of_chance = (answer.estimate.stderr if answer.estimate else None) or 0.0
    if answer.draws:
        return np.asarray(spread.deviation() * max(answer.draws**-0.5, of_chance / _WIDEST_VARIANCE**0.5))
    starts = run_starts(spread.rows)
    values = spread.values[:, 0]
    return np.asarray(of_chance * (np.maximum.reduceat(values, starts) - np.minimum.reduceat(values, starts)))


def _parts(term: Term, guards: Guards) -> Iterator[tuple[Atom | Aggregate | Measure, Guards]]:
    """What the evaluator must be told."""
    if is_static(term):
        return
    if isinstance(term, Atom | Aggregate | Measure):
        yield term, guards
    elif isinstance(term, Cases):
        for condition, branch in zip(term.conditions, term.branches, strict=False):
            yield from _parts(condition, guards)
            yield from _parts(branch, (*guards, condition) if is_static(condition) else guards)
            guards = (*guards, Apply("not", (condition,), term.span)) if is_static(condition) else guards
        for branch in term.branches[len(term.conditions) :]:
            yield from _parts(branch, guards)
    else:
        for child in children(term):
            yield from _parts(child, guards)
