"""Groups in the model's own words."""

from collections.abc import Iterable

import numpy as np

from pdecm.common.arrays import Ints, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.groups import Partition
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Logvar
from pdecm.output.labels import NOTATION, Wording
from pdecm.output.vocabulary import with_details

MOST_NAMED = 3  # ids in the name of a group


def describe(lowering: Lowering, rows: Rows, words: Wording = NOTATION) -> list[str]:
    """For each row, such as `Overdue = true`, `X = alice` or `X in 11..100`; empty if there is no logvar."""
    parts = [_names(lowering, logvar, at, len(rows.positions) > 1, words) for logvar, at in rows.positions.items()]
    if len(parts) < 2:
        return parts[0] if parts else [""] * len(rows)
    from pdecm.output.members import orders, relations

    remarks = [orders(lowering.groups, rows)] if rows.unordered else []
    related = relations(lowering.groups, rows)
    worded = {text: words.expression(text) if text and words.on_page else text for text in set(related)}
    return _joined([*parts, [worded[text] for text in related], *remarks])


def share(count: int, total: int, group: str, words: Wording = NOTATION) -> str:
    """`10 of the 10 with Overdue = true`, or on a page `(overdue: yes)`. A single individual is just named."""
    if total == 1:
        return group
    some = f"{count:,} of the {total:,}"
    return with_details(some, [group]) if words.on_page or not group else f"{some} with {group}"


def _names(lowering: Lowering, logvar: Logvar, at: Ints, among_others: bool, words: Wording) -> list[str]:
    partition = lowering.groups[logvar.domain]
    groups = partition.group_of(at)
    crowded = np.flatnonzero(partition.sizes[groups] > 1)
    names = words.individuals(logvar, at)
    if not len(crowded):
        return names
    ids, firsts = row_ids([groups[crowded]], len(crowded))
    texts = np.array(names, object)
    named = _group_names(lowering, logvar, groups[crowded[firsts]], among_others, words)
    texts[crowded] = np.array(named, object)[ids]
    return list(texts)


def _group_names(lowering: Lowering, logvar: Logvar, groups: Ints, among_others: bool, words: Wording) -> list[str]:
    """By what is known of them, and by their ids as well if that would fit another group too."""
    from pdecm.output.group_labels import traits

    partition = lowering.groups[logvar.domain]
    known = traits(lowering, logvar.domain) if len(partition.sizes) > 1 else []
    phrases = [trait.phrases(groups, logvar if among_others else None, words) for trait in known]
    names = _joined(phrases) if phrases else [""] * len(groups)
    kinds, _ = row_ids([key for trait in known for key in trait.signature()], len(partition.sizes))
    vague = np.flatnonzero((np.bincount(kinds)[kinds[groups]] > 1) | [not name for name in names])
    for index, ids in zip(vague.tolist(), _ids(partition, logvar, groups[vague], words), strict=True):
        names[index] = f"{names[index]}, {ids}" if names[index] else ids
    return names


def _ids(partition: Partition, logvar: Logvar, groups: Ints, words: Wording) -> list[str]:
    domain = logvar.domain
    sizes = partition.sizes[groups]
    first = partition.member(groups)
    last = partition.member(groups, sizes - 1)
    is_run = (last - first + 1 == sizes) & (domain.listed is None)
    leaders = (domain.labels(partition.member(groups, np.minimum(rank, sizes - 1))) for rank in range(MOST_NAMED))
    texts = []
    for run, size, end, *named in zip(is_run.tolist(), sizes.tolist(), domain.labels(last), *leaders, strict=True):
        rest = [] if size <= MOST_NAMED else [end] if size == MOST_NAMED + 1 else ["...", end]
        texts.append(words.members(logvar, [named[0], end] if run else named[:size] + rest, is_run=run))
    return texts


def _joined(parts: Iterable[list[str]]) -> list[str]:
    return [", ".join(filter(None, row)) for row in zip(*parts, strict=True)]
