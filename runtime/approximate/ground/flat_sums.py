"""A count as one step for a Markov chain, in place of the tree of partial results that elimination needs."""

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Ints, arrows, joined
from pdecm.compiler.ir.graph import Link
from pdecm.runtime.approximate.ground.factor_kinds import LogFactorRows


class Sums(Struct, frozen=True, eq=False):
    """The position of each total is the sum of its terms' positions, or its last if that is less."""

    totals: Ints
    terms: Ints
    owners: Ints  # of each term: its place among the totals
    skipped: Ints  # the partial results, which nothing computes any more


def adds_positions(link: Link) -> bool:
    merge = link.merge
    left = np.arange(len(merge.left))
    right = np.arange(len(merge.right))
    if merge.index is None:
        return bool((merge.left == left).all() and (merge.right == right).all())
    return bool((merge.index == np.minimum(left[:, None] + right, len(merge.values) - 1)).all())


def is_copy(function: LogFactorRows) -> bool:
    return function.logs.ndim == 2 and bool((function.logs == np.arange(function.logs.shape[1])).all())


def flat_sums(sizes: Ints, joints: list[Ints], read: Ints) -> Sums:
    """The last node of each row of `joints` adds up the others. `read` has the nodes that anything else needs."""
    terms, results = arrows(joints)
    count = len(sizes)
    is_result = np.bincount(results, minlength=count) > 0
    is_cut_off = np.bincount(results, sizes[terms] - 1, count) > sizes - 1
    is_only_use = is_result[terms] & (np.bincount(joined([terms, read]), minlength=count)[terms] == 1)
    is_skipped = is_only_use & (~is_cut_off[terms] | (is_cut_off[results] & (sizes[terms] >= sizes[results])))
    total_of = np.arange(count)
    total_of[terms[is_skipped]] = results[is_skipped]
    while ((further := total_of[total_of]) != total_of).any():
        total_of = further
    is_result[terms[is_skipped]] = False
    totals = np.flatnonzero(is_result)
    return Sums(totals, terms[~is_skipped], totals.searchsorted(total_of[results[~is_skipped]]), terms[is_skipped])
