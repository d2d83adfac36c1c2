"""From a lowered model to terms: flatten it to a circuit, take the means, and assemble what is left."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, joined
from pdecm.compiler.interface import Lowering, require_sound
from pdecm.compiler.ir.means import is_plain_mean, without_expected
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Term
from pdecm.compiler.ir.walk import atoms
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.milp.programme import Solution
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import NeedsGrounding, lifted
from pdecm.runtime.terms.actions import Actions, amounts_of, define_actions
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.assembly import assemble
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.expectation import Expectation
from pdecm.runtime.terms.factoring import factored
from pdecm.runtime.terms.flattening import Flattener
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.lines import as_compiled
from pdecm.runtime.terms.measure_limits import MeasureLimit, Standing, measure_limits
from pdecm.runtime.terms.network import define_prvs
from pdecm.runtime.terms.quantities import Quantities
from pdecm.runtime.terms.requirements import forbidding_rows, simplified, stated_rows
from pdecm.runtime.terms.risks import RISK_ROUNDING, allowed_failure
from pdecm.runtime.terms.terms import Terms
from pdecm.runtime.terms.units import Units
from pdecm.runtime.terms.worst_case import WorstCase

T = TypeVar("T")

_SMALL_GROUP = 16  # members, who are more likely alike by accident than by design
_FEW_MEMBERS = 2_000  # of all small groups together


class Flattened(Struct, frozen=True, eq=False):
    """A decision as a circuit, whose forms are still random."""

    algebra: Algebra
    expectation: Expectation
    actions: Actions
    utilities: Forms  # the total of each statement
    stated: Forms  # a row for each of `origins`
    origins: Ints  # among the compiler's restrictions, or -1
    sure: Forms  # more rows, which must hold in every world too
    failures: Forms  # of the chance constraints
    risks: Floats  # the chance of each failure that is allowed
    sources: Ints  # for each of `sure` and then of `failures`: its place among the model's `require`s, or -1
    limits: dict[MeasureLimit, int]  # with the first of its rows in `sure`
    quantities: Quantities
    unsettled: list[Utility | MeasureLimit]  # whose measures are no terms; such a utility counts as 0 here


class Lowered(Struct, frozen=True, eq=False):
    lowering: Lowering  # on the groups that the terms are for
    terms: Terms
    units: Units
    sources: Ints  # [row]: the place among the model's of a `require` that was flattened, or -1
    limits: dict[MeasureLimit, Ints]  # the row of each grounding, or -1 if it has none of its own

    def standings(self, solution: Solution) -> tuple[Standing, ...]:
        if not self.limits:
            return ()
        slack = np.append(-self.terms.rows.at(self.terms.reported_columns(solution.counts)), np.nan)
        prices = np.append(solution.prices, np.nan)
        return tuple(Standing(limit, slack[rows], prices[rows]) for limit, rows in self.limits.items())


def lower_to_terms(lowering: Lowering) -> Lowered:
    return on_fitting_groups(lowering, lambda each: _lowered(flatten(each)))


def on_fitting_groups(lowering: Lowering, build: Callable[[Lowering], T]) -> T:
    """What `build` makes, once the groups that it cannot count are told apart."""
    sizes = lowering.groups.sizes
    small = np.flatnonzero((sizes > 1) & (sizes <= _SMALL_GROUP))
    if 0 < sizes[small].sum() <= max(_FEW_MEMBERS, len(sizes)):
        lowering = lowering.regrouped(lowering.groups.shatter(small))

    def within_limit(each: Lowering) -> T:
        try:
            return build(each)
        except NeedsGrounding as need:
            if (members := each.groups.sizes[need.plates].min()) > limits.TERM_GROUNDINGS:
                message = f"the actions of {members:,} alike individuals are tied in a way that terms cannot count"
                raise LimitError.at(None, message, "use a smaller population") from None
            raise

    return lifted(lowering, within_limit)[1]


def flatten(lowering: Lowering, may_leave: bool = False) -> Flattened:
    """It `may_leave` the measures that are no terms to the caller."""
    model = lowering.model
    quantities = Quantities(Algebra(circuit := Circuit(lowering)))
    amounts = amounts_of(model)
    plain = as_compiled(lowering, amounts)
    is_as_stated = len(plain) == len(model.requires)
    restrictions = (lowering if is_as_stated else lowering.with_model(replace(model, requires=plain))).restrictions
    plates = lowering.variables.nodes.plates[: lowering.variables.declared]
    if len(unfit := joined([restrictions.unfit, plates[np.any(plates[:, 1:] >= 0, axis=1)]])):
        circuit.ground(unfit)
    actions = define_actions(quantities, restrictions, amounts)
    requires = [each for each in model.requires if each not in plain or each in restrictions.uncertain]
    read = [*(each.value for each in model.utilities), *(each.condition for each in requires)]
    define_prvs(quantities, {atom.variable for term in read for atom in atoms(term)}, actions.tables)

    unsettled: list[Utility | MeasureLimit] = []

    def settled(part: Utility | MeasureLimit, build: Callable[[], Forms]) -> Forms | None:
        if isinstance(found := attempt(build) if may_leave else build(), Forms):
            return found
        unsettled.append(part)
        return None

    utilities = []
    for utility in model.utilities:
        rows = lowering.rows(utility, utility.value)
        build = partial(_forms, quantities, utility, without_expected(utility.value), rows)
        worth = build() if is_plain_mean(utility.value) else settled(utility, build)
        worth = Forms.constants(np.zeros(len(rows))) if worth is None else quantities.algebra.pooled(worth, rows.counts)
        utilities.append(worth.summed(np.zeros(len(rows), np.int64), 1))
    sure = [forbidding_rows(quantities, factor) for factor in restrictions.forbidden]
    sure_sources = [np.full(sum(map(len, sure)), -1)]
    failures = []
    failure_sources = []
    risks = [np.zeros(0)]
    firsts = {}
    for require in requires:
        if (own := measure_limits(lowering, require)) is not None:
            for limit in own:
                if (excess := settled(limit, partial(_excess, quantities, limit))) is not None:
                    firsts[limit] = sum(map(len, sure))
                    sure.append(excess)
                    sure_sources.append(np.full(len(excess), model.requires.index(require)))
            continue
        rows = lowering.rows(require, require.condition)
        fails = _forms(quantities, require, require.condition, rows).complement
        allowed = allowed_failure(lowering, require, rows)
        sure.append(fails[allowed == 0])
        failures.append(fails[allowed > 0])
        risks.append(allowed[allowed > 0])
        sure_sources.append(np.full(len(sure[-1]), model.requires.index(require)))
        failure_sources.append(np.full(len(failures[-1]), model.requires.index(require)))

    origins = np.delete(np.arange(len(restrictions.limits)), actions.exclusive_rows)
    stated = stated_rows(quantities, restrictions)[origins]
    if not is_as_stated:
        left_out = {id(each) for each in model.requires if each not in plain}
        blocks = (block for block in lowering.restrictions.blocks if id(block.statement) not in left_out)
        origins = joined(np.arange(block.first, block.rows.stop) for block in blocks)[origins]
    forms = Forms.stack(utilities), stated, origins, Forms.stack(sure), Forms.stack(failures)
    sources = joined(sure_sources + failure_sources)
    rest = np.concatenate(risks), sources, firsts, quantities, unsettled
    return Flattened(quantities.algebra, quantities.expectation, actions, *forms, *rest)


def _excess(quantities: Quantities, limit: MeasureLimit) -> Forms:
    excess = _forms(quantities, limit.require, limit.excess, limit.groundings)
    return excess + limit.margins(excess.constant, np.nan_to_num(excess.least(np.abs(excess.amount)), posinf=0))


def _forms(quantities: Quantities, statement: Utility | Require, term: Term, rows: Rows) -> Forms:
    flattener = Flattener(quantities, statement)
    flattener.plates(rows)
    require_sound(quantities.lowering, statement)
    return flattener.forms(term, rows)


def _lowered(flat: Flattened) -> Lowered:
    expectation = flat.expectation
    utilities = factored(flat.algebra, expectation.mean(flat.utilities))
    return assembled(flat, utilities, expectation.mean(flat.failures))


def assembled(flat: Flattened, utilities: Forms, failing: Forms) -> Lowered:
    """Neither of these is random. `failing` has the chance of each failure, or of none if those are to be estimated."""
    algebra = flat.algebra
    worst = WorstCase(algebra)
    risky = failing - (flat.risks[: len(failing)] + RISK_ROUNDING)
    sure, cases = worst.rows(flat.sure)
    sources = np.append(flat.sources[cases], flat.sources[len(flat.sure) :][: len(risky)])
    others, sources, places = _simplified_apart(algebra, Forms.stack([sure, risky]), sources)
    kept = np.append(cases, np.full(len(risky) + 1, -1))[places]
    stated, cases = worst.rows(flat.stated)
    rows = Forms.stack([stated, others])
    origins = np.append(flat.origins[cases], np.full(len(others), -1))
    terms, units = assemble(algebra.circuit, flat.actions, utilities, rows, origins, flat.expectation.tails.records)
    numbers = np.full(len(flat.sure) + 1, -1)
    numbers[kept] = len(stated) + np.arange(len(kept))
    own = {limit: numbers[first : first + len(limit.groundings)] for limit, first in flat.limits.items()}
    return Lowered(algebra.circuit.lowering, terms, units, np.append(np.full(len(stated), -1), sources), own)


def _simplified_apart(algebra: Algebra, rows: Forms, sources: Ints) -> tuple[Forms, Ints, Ints]:
    """The new rows, the source of each, and its place among the old ones or -1."""
    parts = {source: simplified(algebra, rows[sources == source]) for source in dict.fromkeys(sources.tolist())}
    places = joined(np.append(np.flatnonzero(sources == source), -1)[kept] for source, (_, kept) in parts.items())
    sources = joined(np.full(len(own), source) for source, (own, _) in parts.items())
    return Forms.stack([own for own, _ in parts.values()]), sources, places
