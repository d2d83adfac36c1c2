"""Where a survey's reconstructed PRVs lie: each where a site with the same arguments does."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, find_rows
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.model import Sites
from pdecm.compiler.ir.terms import Aggregate, Exists, Logvar, Variable
from pdecm.compiler.ir.walk import free_logvars, subterms
from pdecm.output.surveying.guide import Guide


class Layer(Struct, frozen=True, eq=False):
    """The reconstructed groundings of one PRV."""

    variable: Variable
    own: Ints  # their places in a conclusion
    positions: list[Ints]  # for each logvar
    points: Floats

    @property
    def is_placed(self) -> Mask:
        return np.asarray(np.isfinite(self.points[:, 0]))

    def has_site_in(self, guide: Guide, sites: Sequence[int] | Ints) -> Mask:
        found = np.zeros(len(self.own), bool)
        for other, _, keys in guide.variables.among(guide.survey.layout.sites[np.asarray(sites, np.int64)]):
            pairs = _shared_logvars(other, self.variable)
            if other is self.variable or len(pairs) == min(len(keys), len(self.positions)) > 0:
                found |= _twins(keys, self.positions, pairs) >= 0
        return found


def layers(guide: Guide) -> Iterator[Layer]:
    for variable, own, positions in guide.variables.among(guide.survey.layout.reconstructed):
        yield Layer(variable, own, positions, points_of(guide, variable, positions, len(own)))


def points_of(guide: Guide, variable: Variable, positions: list[Ints], count: int) -> Floats:
    """[grounding, axis], as `at` gives them; NaN for one with no place."""
    layout = guide.survey.layout
    points = np.full((count, 2), np.nan)
    for other, sites, keys in guide.variables.among(layout.sites):
        pairs = _shared_logvars(other, variable)
        if other is variable or len(pairs) == len(keys) > 0:
            twins = _twins(keys, positions, pairs)
            is_new = (twins >= 0) & np.isnan(points[:, 0])
            points[is_new] = layout.rules.places[sites[twins[is_new]]]
    if len(rest := np.flatnonzero(np.isnan(points[:, 0]))):
        points[rest] = _as_if_sites(guide, variable, [at[rest] for at in positions], len(rest))
    return points


def _twins(keys: list[Ints], positions: list[Ints], pairs: dict[int, int]) -> Ints:
    """For each row of `positions`, one of `keys` that agrees with it in the paired arguments, or -1."""
    if not pairs:  # a PRV with no logvars
        return np.zeros(1, np.int64)
    rows, firsts = np.unique([keys[theirs] for theirs in pairs], return_index=True, axis=1)
    found = find_rows(list(rows), [positions[mine] for mine in pairs.values()])
    return np.where(found >= 0, firsts[found], -1)


def _shared_logvars(site: Variable, target: Variable) -> dict[int, int]:
    """From an argument of one to that of the other: in their order, if both have as many of that domain."""
    pairs: dict[int, int] = {}
    for domain in {logvar.domain for logvar in site.logvars}:
        theirs, mine = ([at for at, x in enumerate(each.logvars) if x.domain is domain] for each in (site, target))
        if len(theirs) == len(mine):
            pairs |= dict(zip(theirs, mine, strict=True))
        else:
            pairs |= {at: own for at in theirs for own in mine if site.logvars[at] is target.logvars[own]}
    return pairs


def _as_if_sites(guide: Guide, variable: Variable, positions: list[Ints], count: int) -> Floats:
    """The places of what is observed, or left out by a `where`, if the `sites` lines that can say agree."""
    points = np.full((count, 2), np.nan)
    is_disputed = np.zeros(count, bool)
    for sites in guide.task.sites:
        if sites.at and (scope := _scope(sites, variable, positions)):
            found = np.column_stack([np.broadcast_to(compute(term, scope), count) for term in sites.at])
            is_known = np.isfinite(found).all(axis=1)
            if guide.survey.rules.is_on_globe:  # such as -999, for unknown
                is_known &= np.all(np.abs(found) <= (360, 90), axis=1)
            is_disputed |= is_known & np.any(np.abs(found - points) > 0, axis=1)
            points[is_known] = found[is_known]
    points[is_disputed] = np.nan
    return points


def _scope(sites: Sites, variable: Variable, positions: list[Ints]) -> Scope | None:
    """The line's logvars, standing for these groundings. None if its `at` may not be meant for them."""
    terms = sites.at or ()
    args = sites.target.args
    bound = {
        arg: positions[mine]
        for theirs, mine in _shared_logvars(sites.target.variable, variable).items()
        if isinstance(arg := args[theirs], Logvar) and arg.domain is variable.logvars[mine].domain
    }
    needed = set(free_logvars(*terms))
    is_formula = not any(isinstance(part, Aggregate | Exists) for term in terms for part in subterms(term))
    is_general = all(isinstance(arg, Logvar) for arg in args) and len(set(args)) == len(args) and not sites.where
    if is_formula and needed and needed <= bound.keys() and (is_general or len(needed) == len(positions)):
        return Scope(bound)
    return None
