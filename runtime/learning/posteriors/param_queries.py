"""Queries of the params alone: the mean, deviation and quantiles of a number, or the chances of a constant."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import sample_statistics
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Grounder, Lowering, with_values
from pdecm.compiler.ir.evaluate import Scope, argument, compute, evaluate
from pdecm.compiler.ir.model import Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Atom, Exists, Slot, Term
from pdecm.compiler.ir.walk import is_static, params_in, reads_slot, slots, subterms
from pdecm.grammar.diagnostics import Diagnostic, ModelError
from pdecm.runtime.exact.answers import Distributions, Estimate
from pdecm.runtime.learning.autodiff.smoothness import is_continuous
from pdecm.runtime.learning.posteriors.ancestral_sampling import unsupported
from pdecm.runtime.learning.posteriors.batches import errors_of_means
from pdecm.runtime.learning.posteriors.posterior import DRAWS, GAUSS_RULE, Draws, Marginals, Posterior
from pdecm.runtime.learning.posteriors.transformed import Transformed
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step

_AT_ONCE = 2_000_000  # draws times rows
_MOST_INTEGRATED = 50  # rows
_CHARTED = (np.arange(1000) + 0.5) / 1000  # levels


class Summary(Struct, frozen=True, eq=False):
    """Each array is [row]."""

    means: Floats
    deviations: Floats
    quantiles: Floats  # [level, row]
    errors: Floats | None = None  # of the means
    chances: Distributions | None = None  # in place of the quantiles, where it takes constants

    def worth(self) -> float | None:
        """How many independent draws would give such errors."""
        if self.errors is None or not self.errors.any():
            return None
        return float((self.deviations[self.errors > 0] / self.errors[self.errors > 0]).min() ** 2)

    def chart(self) -> Floats:
        """Equally likely values of a query that has one row."""
        return self.quantiles[-len(_CHARTED) :, 0]


class Asked:
    """A query whose one target reads params, and no PRV or action."""

    def __init__(self, lowering: Lowering, query: Query, posterior: Posterior, levels: Floats) -> None:
        self.lowering = lowering.split_for([query])
        self.query = query
        self.posterior = posterior
        self.term = query.targets[0].term
        self.is_continuous = is_continuous(self.term)
        self.names = params_in(self.term)
        self.rows = self.lowering.rows(query, self.term)
        self.wanted = len(levels)  # the others are for a chart
        self.levels = levels if query.logvars else np.append(levels, _CHARTED)

    def places(self, slot: Slot) -> Ints | None:
        """[row], in its param's array; None if they are not fixed."""
        if not all(map(is_static, slot.args)):
            return None
        scope = self.lowering.grounder.scope(self.rows)
        keys = [argument(*pair, scope) for pair in zip(slot.args, slot.parameter.domains, strict=True)]
        if any((key < 0).any() for key in keys):
            return None
        return np.broadcast_to(np.ravel_multi_index(keys, slot.parameter.values.shape[1:]), len(self.rows))

    def values(self, terms: list[Term], draws: dict[str, Floats], rows: Rows) -> list[Floats]:
        """[draw, row] for each. The first must have a value."""
        count = len(next(iter(draws.values())))
        scope = _scope(self.lowering.grounder, rows, count)
        first, *rest = with_values(terms, draws)
        try:
            with np.errstate(all="ignore"):
                found = [evaluate(first, scope), *(compute(term, scope) for term in rest)]
        except ModelError as fault:
            raise unsupported(fault, self.names) from None
        return [np.broadcast_to(each, (count, len(rows))) for each in found]


def summarised(asked: Asked, budget: Budget) -> tuple[Summary, Estimate | None]:
    if not len(asked.rows):
        nothing = np.zeros(0)
        return Summary(nothing, nothing, np.zeros((0, 0)), None, Distributions.of([], 1)), None
    asked.posterior.method(asked.names)  # if no solver gives the posterior, theirs is the refusal to show
    solved = first_answer(SOLVERS, asked, budget)
    if (errors := solved.answer.errors) is None:
        return solved.answer, None
    estimate = replace(asked.posterior.estimate(asked.names), stderr=float(errors.max()))
    return solved.answer, estimate


def _exactly(asked: Asked, budget: Budget) -> Prepared[Summary] | Refusal:
    unsuited = Refusal(Diagnostic("it has no closed form"))
    read = list(slots(asked.term))
    name = read[0].parameter.name
    if len(asked.names) > 1 or any(isinstance(part, Aggregate) for part in subterms(asked.term)):
        return unsuited
    place, *others = map(asked.places, read)
    if place is None or any(other is None or (other != place).any() for other in others):
        return unsuited
    if (marginals := asked.posterior.marginals(name)) is None:
        return unsuited
    if isinstance(asked.term, Slot):
        own = marginals.take(place)
        summary = Summary(own.mean(), own.deviation(), own.quantiles(asked.levels))
        return in_one_step(Cost(0), Guarantee.EXACT, lambda _: summary)
    if len(place) > _MOST_INTEGRATED:
        return unsuited
    rows = np.arange(len(place))[:, None]
    found = (_integrated(asked, read[0], marginals.take(place[row]), row) for row in rows)
    return in_one_step(Cost(0), Guarantee.EXACT, lambda _: _joined(list(found)))


def _integrated(asked: Asked, slot: Slot, marginal: Marginals, row: Ints) -> Summary:
    """Every part of the term is watched, so that no narrow window between two comparisons is missed."""
    parts = [part for part in subterms(asked.term) if reads_slot(part)]
    shape = slot.parameter.values.shape[1:]

    def at_levels(levels: Floats) -> Floats:
        draws = marginal.quantiles(levels).reshape(-1, *[1] * len(shape))
        everywhere = {slot.parameter.name: np.broadcast_to(draws, (len(levels), *shape))}
        values = np.hstack(asked.values(parts, everywhere, asked.rows.take(row)))
        return np.where(np.isnan(values), 0, values)

    function = Transformed(at_levels)
    if not asked.is_continuous:
        chances = _chances(function.values[:, None], function.masses)
        return Summary(function.mean, function.deviation, np.zeros((0, 1)), None, chances)
    return Summary(function.mean, function.deviation, function.quantiles(asked.levels, asked.wanted)[:, None])


def _by_draws(asked: Asked, budget: Budget) -> Prepared[Summary]:
    def errors(values: Floats, weights: Floats) -> Floats:
        found = errors_of_means(values, weights)
        if (convergence := asked.posterior.convergence(asked.names)) and convergence.worlds:
            found = np.hypot(found, sample_statistics.deviations(values, weights) / convergence.worlds**0.5)
        return found

    return in_one_step(Cost(0), Guarantee.HEURISTIC, lambda _: over_draws(asked, asked.posterior.draws(), errors))


def over_draws(asked: Asked, draws: Draws, errors_of: Callable[[Floats, Floats], Floats]) -> Summary:
    """`errors_of` gives those of the means, from the values [draw, row] and the weights."""
    weights = draws.weights

    def summary(rows: Ints) -> Summary:
        [values] = asked.values([asked.term], draws.values, asked.rows.take(rows))
        means = weights @ values
        deviations = sample_statistics.deviations(values, weights)
        errors = errors_of(values, weights)
        if not asked.is_continuous:
            return Summary(means, deviations, np.zeros((0, len(rows))), errors, _chances(values, weights))
        return Summary(means, deviations, sample_statistics.quantiles(values, weights, asked.levels), errors)

    count = len(asked.rows)
    pieces = max(min(count * len(weights) // _AT_ONCE + 1, count), 1)
    return _joined([summary(rows) for rows in np.array_split(np.arange(count), pieces)])


def _joined(pieces: list[Summary]) -> Summary:
    """Of their rows, in order."""
    arrays = zip(*((each.means, each.deviations, each.quantiles) for each in pieces), strict=True)
    means, deviations, quantiles = map(np.hstack, arrays)
    errors = [each.errors for each in pieces if each.errors is not None]
    starts = accumulate((len(each.means) for each in pieces), initial=0)
    listed = [
        (own.rows + start, own.values, own.probabilities)
        for each, start in zip(pieces, starts, strict=False)
        if (own := each.chances)
    ]
    chances = Distributions(*map(np.concatenate, zip(*listed, strict=True))) if listed else None
    return Summary(means, deviations, quantiles, np.concatenate(errors) if errors else None, chances)


def _chances(values: Floats, weights: Floats) -> Distributions:
    """Of [draw, row]."""
    return Distributions.of([(np.arange(values.shape[1]), [values.T], np.broadcast_to(weights, values.T.shape))], 1)


def _scope(grounder: Grounder, rows: Rows, count: int) -> Scope:
    """In which a term has the values [draw, row]."""
    plain = grounder.scope(rows)

    def resolve(term: Term) -> Floats:
        if isinstance(term, Atom):
            return np.arange(count, dtype=np.float64)[:, None]
        if isinstance(term, Exists) or not reads_slot(term):
            return plain.resolve(term)
        assert isinstance(term, Aggregate)
        found = grounder.instances(*grounder.anchored(term, rows))
        body = np.broadcast_to(compute(term.body, _scope(grounder, found.terms, count)), (count, len(found.terms)))
        return found.totals(term.function, body)

    return Scope(rows.positions, resolve)


SOLVERS: tuple[Solver[Asked, Summary], ...] = (
    Solver(GAUSS_RULE, _exactly),
    Solver(DRAWS, _by_draws),
)
