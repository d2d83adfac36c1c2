"""For a page: a table about groups, with a line for each of their members, so that the browser's search finds an id."""

import numpy as np

from pdecm.common.arrays import Ints, starts_of
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.rows import Rows
from pdecm.output.blocks import PAGE_ROWS, Table
from pdecm.output.labels import Wording
from pdecm.output.members import MemberLines, member_lines
from pdecm.output.tables import Columns, cells, unused


def fitting_a_page(counts: Ints) -> Ints:
    """As many of each as a page has lines for, from the first on."""
    room: Ints = PAGE_ROWS - starts_of(counts.clip(max=PAGE_ROWS))
    return counts.clip(max=room.clip(min=0))


def id_columns(lines: MemberLines, words: Wording) -> Columns:
    """An id is a name, which takes no separator of thousands."""
    columns: Columns = {}
    for name, ids in lines.columns.items():
        columns[unused(words.name(name), columns)] = list(map(str, cells(ids)))
    return columns


def by_individual(lowering: Lowering, rows: Rows, about: dict[str, list[str]], words: Wording) -> Table:
    """`about` has a cell for each of the rows."""
    listed = fitting_a_page(rows.counts.clip(max=PAGE_ROWS).astype(np.int64))
    lines = member_lines(lowering.groups, rows, np.zeros_like(listed), listed)
    columns = id_columns(lines, words)
    for name, column in about.items():
        columns[unused(name, columns)] = np.array(column, object)[lines.origin]
    return Table("", columns, sum(lowering.grounder.exact_counts(rows).tolist()) - len(lines.origin))
