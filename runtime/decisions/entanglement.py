"""Whether a model ties many distinct actions together, as far as its statements show before anything is tabulated."""

import math
from itertools import combinations

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.ancestry import Ancestry, affected_by_actions
from pdecm.compiler.ir.means import without_expected
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.terms import Aggregate, Lookup, Term, Variable
from pdecm.compiler.ir.walk import atoms, free_logvars, has_measure, subterms, table_cells

_FEW_PLANS = 1 << 14  # of one member of each group; so few are soon listed, and explain themselves best
_FEW_CELLS = 100_000  # of one grounding's table
_WIDE_MATRIX = 10_000  # cells
_FEW_ROWS = 16
_FEW_VALUES = 64  # of one action


def ties_many_actions(lowering: Lowering) -> bool:
    if _needs_terms(lowering):
        return True
    table = lowering.variables.nodes
    declared = lowering.variables.declared
    is_open = lowering.open_actions
    if np.log(table.sizes[:declared][is_open]).sum() <= math.log(_FEW_PLANS):
        return False
    model = lowering.model
    restrictions = lowering.restrictions
    if len(restrictions.limits) > _FEW_ROWS and table.sizes[:declared][is_open].max() > _FEW_VALUES:
        from pdecm.runtime.terms.actions import amounts_of

        if amounts_of(model):  # tables would have a column for each value, in every row
            return True
    if _hires_capacities(lowering):
        return True
    affected = affected_by_actions(model)
    terms = [piece.term for utility in model.utilities for piece in pieces(without_expected(utility.value))]
    if any(_joins_individuals(term) for term in terms):
        return True
    terms += [prob.value for prob in model.probs] + [require.condition for require in restrictions.uncertain]
    if any(table_cells(term) > _FEW_CELLS and _reads(term, affected) for term in terms):
        return True
    totals = (part for term in terms for part in subterms(term) if isinstance(part, Aggregate))
    if any(_reads(total, affected) for total in totals):
        return True
    ties = (*restrictions.forbidden, *(summand.factor for summand in restrictions.summands))
    return any(tie.nodes.shape[1] > 1 and not np.any(table.plates[tie.nodes] >= 0) for tie in ties)


def is_wide_chain(lowering: Lowering) -> bool:
    """Whether a state moves by a large matrix, each of whose cells would be a term in each period."""
    for prob in lowering.model.probs:
        lookups = (part for part in subterms(prob.value) if isinstance(part, Lookup))
        for matrix in (each for each in lookups if table_cells(each) > _WIDE_MATRIX):
            if any(atom.variable is prob.child.variable and atom != prob.child for atom in atoms(matrix)):
                return not (lowering.restrictions.uncertain or _needs_terms(lowering) or adds_up_choices(lowering))
    return False


def _needs_terms(lowering: Lowering) -> bool:
    """Whether it has a measure that no table holds."""
    values = [without_expected(utility.value) for utility in lowering.model.utilities]
    return any(map(has_measure, values + [require.condition for require in lowering.restrictions.uncertain]))


def _hires_capacities(lowering: Lowering) -> bool:
    """Whether many rows are like `Load(L) <= 150 * Hire(L)`, and can be overfilled, unlike a big-M."""
    restrictions = lowering.restrictions
    uses = restrictions.uses
    if len(restrictions.limits) <= _FEW_ROWS:
        return False
    is_hired = (restrictions.limits == 0) & (uses.by_row(np.add, (uses.amount < 0).astype(np.float64)) == 1)
    is_hired &= (uses.by_row(np.add, uses.amount) > 0) & (np.diff(uses.bounds()) > _FEW_ROWS)
    return int(is_hired.sum()) > _FEW_ROWS


def adds_up_choices(lowering: Lowering) -> bool:
    """Whether a `prob`, or a utility that is no plain sum, reads a total of parts that open actions bear on."""
    model = lowering.model
    families = lowering.variables.families
    actions = {each for each in families if each.kind == "action" and np.any(lowering.known[families[each].nodes] < 0)}
    affected = Ancestry(model).descendants(actions)
    terms = [piece.term for utility in model.utilities for piece in pieces(without_expected(utility.value))]
    parts = (part for term in (*terms, *(prob.value for prob in model.probs)) for part in subterms(term))
    return any(
        atom.variable in affected and not set(total.bound).isdisjoint(free_logvars(atom))
        for total in parts
        if isinstance(total, Aggregate)
        for atom in atoms(total)
    )


def _joins_individuals(term: Term) -> bool:
    """Whether it reads one action of two individuals, as a term on each edge of a graph does."""
    actions = [atom for atom in atoms(term) if atom.variable.kind == "action"]
    pairs = (pair for pair in combinations(actions, 2) if pair[0].variable is pair[1].variable)
    return any(all(len(free_logvars(atom)) < len(free_logvars(*pair)) for atom in pair) for pair in pairs)


def passes_on_effects(model: Model) -> bool:
    """Whether a PRV that actions bear on is a parent of another."""
    effects = {variable for variable in affected_by_actions(model) if variable.kind != "action"}
    return any(atom.variable in effects and atom != prob.child for prob in model.probs for atom in atoms(prob.value))


def _reads(term: Term, variables: set[Variable]) -> bool:
    return any(atom.variable in variables for atom in atoms(term))
