"""Which individuals have equal rows in a sparse table.

Each cell gets a number, equal for equal cells. Neighbours in a row are then paired and numbered again, until one number
is left of each row. This is the renaming by doubling of Karp, Miller and Rosenberg (1972), "Rapid identification of
repeated patterns in strings, trees and arrays".
"""

import numpy as np

from pdecm.common.arrays import Ints, expand, row_ids
from pdecm.compiler.ir.terms import Facts


def kinds_of_rows(facts: Facts, column: int) -> tuple[Ints, Ints]:
    """The positions in this column with a cell other than the default, in order, and a number for each one's row."""
    assert facts.keys is not None
    is_default = np.isnan(facts.values) if np.isnan(facts.default) else facts.values == facts.default
    keys = facts.keys[~is_default]
    others = [keys[:, other] for other in range(keys.shape[1]) if other != column]
    order = np.lexsort((*others, keys[:, column]))
    contents = np.unique(facts.values[~is_default], return_inverse=True)[1]
    kinds = row_ids([*others, contents], len(keys))[0][order]
    listed, lengths = np.unique(keys[:, column], return_counts=True)
    while len(kinds) > len(listed):
        owners, ranks = expand(lengths)
        firsts = np.flatnonzero(ranks % 2 == 0)
        has_partner = ranks[firsts] + 1 < lengths[owners[firsts]]
        partners = np.where(has_partner, np.append(kinds, 0)[firsts + 1] + 1, 0)
        kinds = row_ids([kinds[firsts], partners], len(firsts))[0]
        lengths = (lengths + 1) // 2
    return listed, kinds
