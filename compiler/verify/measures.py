"""Errors within `expected` and `cvar`, which have no tables of their own."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Cases, Measure, Term
from pdecm.compiler.ir.walk import children, has_measure, is_static
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.grammar.diagnostics import ModelError


def grounded_measures(grounder: Grounder, term: Term, rows: Rows) -> Iterator[tuple[Measure, Rows]]:
    """Each measure in the term, with the groundings in which logvars and data do not rule out its branch."""
    if not len(rows) or not has_measure(term):
        return
    match term:
        case Measure():
            yield term, rows
        case Aggregate():
            aggregate, outer = grounder.anchored(term, rows)
            yield from grounded_measures(grounder, aggregate.body, grounder.instances(aggregate, outer).terms)
        case Cases():
            for condition, branch in zip(term.conditions, term.branches, strict=False):
                yield from grounded_measures(grounder, condition, rows)
                if is_static(condition) and len(rows):
                    holds = grounder.evaluate(condition, rows) != 0
                    yield from grounded_measures(grounder, branch, rows.take(holds))
                    rows = rows.take(~holds)
                else:
                    yield from grounded_measures(grounder, branch, rows)
            for branch in term.branches[len(term.conditions) :]:
                yield from grounded_measures(grounder, branch, rows)
        case _:
            for child in children(term):
                yield from grounded_measures(grounder, child, rows)


def checked_levels(grounder: Grounder, measure: Measure, rows: Rows) -> Floats:
    levels = grounder.evaluate(measure.level, rows)
    if np.any(outside := (levels < 0) | (levels >= 1)):
        place = grounder.scope(rows).describe(int(outside.argmax()))
        message = f"the level is {levels[outside][0]:.12g}{place}"
        raise ModelError.at(measure.span, message, "it must be at least 0, and less than 1")
    return levels
