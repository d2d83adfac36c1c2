"""PRVs on unordered pairs, in a graph whose rows stand for ordered ones.

A pair from two groups has one node, like any other. A node for the pairs within one group stands for each of them
twice, so its two copies are held equal, and each takes the square root of the pair's `prob`.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Ints, Mask
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.rows import Instances, Rows
from pdecm.compiler.ir.terms import Aggregate, Logvar, Mirrored
from pdecm.compiler.ir.walk import conjuncts, free_logvars
from pdecm.compiler.lifting.grounding import Grounder
from pdecm.compiler.lowering.variables import Variables


def with_mirrors(weights: Iterable[Factor], variables: Variables, known: Ints) -> Iterator[Factor]:
    is_doubled = np.zeros(variables.declared, bool)
    for variable, family in variables.families.items():
        if (pair := family.rows.unordered) is not None:
            chosen = variables.grounder.groups.are_together(family.rows.positions, pair) & (known[family.nodes] < 0)
            if chosen.any():
                nodes = family.nodes[chosen]
                is_doubled[nodes] = True
                at = family.rows.take(chosen).positions
                mirrored = {**at, pair[0]: at[pair[1]], pair[1]: at[pair[0]]}
                sides = ([own[logvar] for logvar in variable.logvars] for own in (at, mirrored))
                ranks = np.stack([variables.slots(variable.logvars, side, len(nodes))[1] for side in sides], 1)
                equal = np.where(np.eye(variable.range.size, dtype=bool), 0.0, -np.inf)[None]
                yield Factor("potential", equal, np.column_stack([nodes, nodes]), ranks, variable.span).frozen()
    for factor in weights:
        if factor.kind != "prob" or not (doubled := is_doubled[factor.nodes[:, -1]]).any():
            yield factor
            continue
        if not doubled.all():
            yield factor.take(~doubled)
        whole = factor.take(doubled)
        half = whole.table / 2
        origin = whole.origin and replace(whole.origin, table=half, powers=np.array([0.5]))
        yield replace(whole, kind="potential", table=half, origin=origin).frozen()


def mirrored_pair(total: Aggregate, grounder: Grounder) -> tuple[Logvar, Logvar] | None:
    """Two logvars whose terms are equal either way round, if it is enough to take one of the two."""
    for test in conjuncts(total.where):
        match test:
            case Mirrored(operands=(Logvar() as low, Logvar() as high)) if {low, high} <= set(total.bound):
                others = [logvar for logvar in (*total.bound, *free_logvars(total)) if logvar not in (low, high)]
                if all(grounder.groups[logvar.domain].all_single for logvar in others):
                    return low, high
    return None


def one_way_round(found: Instances, pair: tuple[Logvar, Logvar], grounder: Grounder) -> tuple[Instances, Mask]:
    """With one term for each unordered pair; and which of them lie within one group."""
    kept = grounder.groups.are_in_order(found.terms.positions, pair)
    terms = found.terms.take(kept)
    together = grounder.groups.are_together(terms.positions, pair)
    halved = Rows(terms.positions, terms.counts / (1 + together))
    return replace(found, terms=halved, of_term=found.of_term[kept]), together
