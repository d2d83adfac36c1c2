"""Draws for a task that speaks of a chance so small that ordinary draws would not show it."""

from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Require, Statement
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Apply, Const, Measure, Term
from pdecm.compiler.ir.walk import conjuncts, free_logvars, is_static, measures
from pdecm.runtime.learning.posteriors.batches import Batched
from pdecm.runtime.learning.posteriors.posterior import BATCHES


def smallest_chance(lowering: Lowering, statements: Sequence[Statement]) -> float:
    """That a `require` may fail with, or of the tail of a `cvar`; 1 if there is none."""
    chances = [1.0]
    for statement in statements:
        for term in (each for each in _levels(statement) if set(free_logvars(each)) <= set(statement.logvars)):
            rest = 1 - lowering.grounder.evaluate(term, lowering.split_for([statement]).rows(statement, term))
            chances.append(float(rest[rest > 0].min(initial=1)))
    return min(chances)


def _levels(statement: Statement) -> Iterator[Term]:
    yield from (measure.level for term in terms_of(statement) for measure in measures(term))
    if isinstance(statement, Require):
        if statement.probability is not None:
            yield statement.probability
        yield from filter(None, map(_level_of_expected, conjuncts(statement.condition)))


def _level_of_expected(condition: Term) -> Term | None:
    """`expected(event) <= risk` is a chance constraint too."""
    match condition:
        case Apply(op="<" | "<=" | ">" | ">=", operands=(left, right)):
            small, large = (left, right) if condition.op[0] == "<" else (right, left)
            if isinstance(small, Measure) and is_static(large):
                return Apply("-", (Const(1.0), large), condition.span)
            if isinstance(large, Measure) and is_static(small):
                return small
    return None


def with_extremes(many: Batched, names: set[str], count: int, rng: np.random.Generator) -> Batched:
    """So many of them, among which are all the most extreme in these params. Their weights make up for that.

    Half are spread evenly, and half in inverse proportion to their rank: systematic sampling with unequal
    probabilities (Madow 1949), weighted as by Horvitz and Thompson (1952).
    """
    batches = np.array(many.batches())
    numbers = np.concatenate([many.values[name].reshape(len(many.weights), -1) for name in sorted(names)], axis=1)
    wanted = count // BATCHES
    chances = _inclusion_chances(batches.shape[1], wanted)
    chosen = []
    for batch in batches:  # in any order, since a task may use only the beginning of each
        ranks = np.searchsorted(chances.cumsum(), rng.permutation(wanted) + rng.random())
        chosen.append((batch[np.argsort(_typicality(numbers[batch]))[ranks]], chances[ranks]))
    places, included = map(np.concatenate, zip(*chosen, strict=True))
    weights = many.weights[places] / included
    return Batched({name: each[places] for name, each in many.values.items()}, weights / weights.sum(), True)


def _typicality(numbers: Floats) -> Floats:
    """Of [draw, number]: the logarithms of the two-sided tail shares, summed, as in Fisher's method."""
    ranks = numbers.argsort(0).argsort(0) + 0.5
    varies = np.ptp(numbers, axis=0) > 0
    return np.asarray(np.log(np.minimum(ranks, len(numbers) - ranks)) @ varies)


def _inclusion_chances(length: int, wanted: int) -> Floats:
    """By rank. They sum to `wanted`, and what a chance has over 1 goes to the later ranks."""
    shares = 1 / np.arange(1, length + 1)
    reached = np.cumsum(shares / shares.sum() + 1 / length) * wanted / 2
    return np.asarray(np.diff(np.minimum(reached, np.arange(1, length + 1)), prepend=0))
