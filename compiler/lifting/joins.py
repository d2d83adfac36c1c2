"""Joins: constraints that tie a new logvar to those already chosen, solved without forming the cross product.

For an equality or a relation, one side is sorted by its key, and each row of the other finds its stretch by binary
search. For a bound on a distance, each row has a box around it. A join only proposes pairs; the constraint decides.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pdecm.common.arrays import Floats, Ints, joined, row_ids, sorted_rows
from pdecm.compiler.ir.evaluate import Scope, argument, compute
from pdecm.compiler.ir.operators import slack
from pdecm.compiler.ir.terms import Among, Apply, Cases, Const, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import conjuncts, free_logvars
from pdecm.compiler.lifting import memory, range_search
from pdecm.compiler.lifting.range_search import Pairs, Proposal, stretches
from pdecm.compiler.lifting.windows import Window, is_within, row_count, windows_of

Require = Callable[[float], None]  # so many bytes, for the next step

SMALL_PRODUCT = 20_000  # pairs, that are all tested sooner than their windows are found
_FEW_EACH = 16  # pairs for each row and candidate, past which a better join is looked for
_UNDEFINED_PAIRS = 500_000  # that are kept, so that the constraint itself reports a missing value


def join(
    constraints: Sequence[Term], logvar: Logvar, rows: Scope, candidates: Scope, require: Require
) -> Proposal | None:
    """Distinct pairs of a row and a position, among them all that may pass; None if that narrows nothing down."""
    parts = [part for constraint in constraints for part in _parts(constraint)]
    few = _FEW_EACH * (row_count(rows) + row_count(candidates))
    best = None
    for found in _proposals(parts, logvar, rows, candidates, require):
        if found is not None and (best is None or found.count < best.count):
            best = found
            if best.count <= max(few, range_search.FEW_PAIRS):
                break
    return best


def _parts(constraint: Term) -> Iterator[Term]:
    """Each of which must hold."""
    for part in conjuncts(constraint):
        match part:
            case Named(body=inner) | Cases(branches=(inner, Const(0))):
                yield from _parts(inner)
            case _:
                yield part


def _proposals(
    parts: Sequence[Term], logvar: Logvar, rows: Scope, candidates: Scope, require: Require
) -> Iterator[Proposal | None]:
    """The cheapest to find come first."""
    for part in parts:
        match part:
            case Apply(op="or"):
                found = (join([option], logvar, rows, candidates, require) for option in part.operands)
                options = [option for option in found if option]
                yield _union(options) if len(options) == len(part.operands) else None
            case Apply(op="==", operands=(left, right)):
                for new, old in ((left, right), (right, left)):
                    if is_within(new, candidates) and is_within(old, rows):
                        yield _on_values(_column(old, rows), _column(new, candidates), candidates.positions[logvar])
            case Among() if found_among := _among_few(part, logvar, rows, candidates):
                yield found_among
            case Lookup() if part.facts.default == 0 and logvar in part.args:
                yield _on_relation(part, logvar, rows)
    if row_count(rows) * row_count(candidates) > SMALL_PRODUCT:
        if not any(_may_be_a_window(part, logvar, rows) for part in parts):
            return
        require(max(row_count(rows), row_count(candidates)) * memory.WINDOW_BYTES)
        yield _in_windows(parts, logvar, rows, candidates, around_rows=True)
        yield _in_windows(parts, logvar, rows, candidates, around_rows=False)  # the radius may be the candidate's


def _may_be_a_window(part: Term, logvar: Logvar, rows: Scope) -> bool:
    used = free_logvars(part)
    return isinstance(part, Apply) and logvar in used and any(other in rows.positions for other in used)


def _column(term: Term, scope: Scope) -> Floats:
    return np.broadcast_to(compute(term, scope), row_count(scope))


def _union(options: Sequence[Proposal]) -> Proposal:
    def pairs() -> Pairs:
        return _without_repeats(*map(joined, zip(*(option.pairs() for option in options), strict=True)))

    return Proposal(sum(option.count for option in options), pairs)


def _on_values(wanted: Floats, keys: Floats, positions: Ints) -> Proposal:
    found = stretches(keys, wanted - 2 * slack(wanted), wanted + 2 * slack(wanted))

    def pairs() -> Pairs:
        row, index = found.pairs()
        # Each missing value keeps one pair, so that the constraint itself reports it.
        lost_rows = np.flatnonzero(np.isnan(wanted))
        lost_keys = positions[np.isnan(keys)]
        if not (len(wanted) and len(keys) and len(lost_rows) + len(lost_keys)):
            return row, positions[index]
        rows = joined([row, lost_rows, np.zeros_like(lost_keys)])
        return _without_repeats(rows, joined([positions[index], np.full(len(lost_rows), positions[0]), lost_keys]))

    return Proposal(found.count, pairs)


def _on_relation(lookup: Lookup, logvar: Logvar, rows: Scope) -> Proposal | None:
    facts = lookup.facts
    known = [column for column, arg in enumerate(lookup.args) if is_within(arg, rows)]
    if facts.keys is None or not known or facts.domains[lookup.args.index(logvar)] is not logvar.domain:
        return None
    count = row_count(rows)
    wanted = [np.broadcast_to(argument(lookup.args[c], facts.domains[c], rows), count) for c in known]
    columns = [np.concatenate([facts.keys[:, c], at]) for c, at in zip(known, wanted, strict=True)]
    ids = row_ids(columns, len(facts.keys) + count)[0]
    listed, positions = _without_repeats(ids[: len(facts.keys)], facts.keys[:, lookup.args.index(logvar)])
    return _on_values(ids[len(facts.keys) :].astype(float), listed.astype(float), positions)


def _among_few(among: Among, logvar: Logvar, rows: Scope, candidates: Scope) -> Proposal | None:
    """Where it narrows down only the rows, or only the candidates."""
    assert among.facts.keys is not None
    chosen = np.arange(row_count(rows))
    positions = candidates.positions[logvar]
    if is_within(among, rows):
        chosen = np.flatnonzero(_column(among, rows))
    elif logvar in among.args and not any(is_within(arg, rows) for arg in among.args):
        positions = np.unique(among.facts.keys[:, among.args.index(logvar)])
    else:
        return None
    return Proposal(
        len(chosen) * len(positions), lambda: (np.repeat(chosen, len(positions)), np.tile(positions, len(chosen)))
    )


def _in_windows(
    parts: Sequence[Term], logvar: Logvar, rows: Scope, candidates: Scope, around_rows: bool
) -> Proposal | None:
    windows, *sides = windows_of(parts, *((rows, candidates) if around_rows else (candidates, rows)))
    centres, partners = (np.flatnonzero(side.possible) for side in sides)
    possible = [Window(window.keys[partners], window.lower[centres], window.upper[centres]) for window in windows]
    if not windows or (found := range_search.within(possible)) is None:
        return None
    lost_centres, lost_partners = (np.flatnonzero(side.undefined) for side in sides)
    lost = [
        _first_of_product(lost_centres, joined([partners, lost_partners])),
        _first_of_product(lost_partners, centres)[::-1],
    ]

    def pairs() -> Pairs:
        centre, partner = found.pairs()
        ends = [joined(each) for each in zip((centres[centre], partners[partner]), *lost, strict=True)]
        row, candidate = ends if around_rows else ends[::-1]
        return _without_repeats(row, candidates.positions[logvar][candidate])  # in the cross product's order

    return Proposal(found.count, pairs)


def _first_of_product(lost: Ints, others: Ints) -> Pairs:
    """No such pair passes, so a few are enough."""
    lost = lost[: 1 + _UNDEFINED_PAIRS // max(len(others), 1)]
    return np.repeat(lost, len(others)), np.tile(others, len(lost))


def _without_repeats(rows: Ints, positions: Ints) -> Pairs:
    first = sorted_rows([rows, positions])
    return rows[first], positions[first]
