"""The individuals that rows of groups stand for, as the user's own ids.

A row is first cut into *boxes*: a run of ranks in its group for each logvar. Each run then becomes runs of positions,
and those are spelt out one by one unless there are too many.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, expand, row_ids, starts_of
from pdecm.common.constants import Constants
from pdecm.compiler.ir.groups import Groups, Partition
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Logvar
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.tables import Coded, Columns, cells

Runs = dict[Logvar, tuple[Ints, Ints]]  # the first and the last of each line


class MemberLines(Struct, frozen=True, eq=False):
    columns: Columns  # of ids, for each logvar
    origin: Ints  # the row that each line came from
    runs: Runs  # of positions

    @property
    def sizes(self) -> Floats:
        """How many groundings each line spans."""
        return math.prod((last - first + 1.0 for first, last in self.runs.values()), start=np.ones(len(self.origin)))

    def taken(self, lines: Ints) -> "MemberLines":
        columns: Columns = {name: np.array(cells(each), object)[lines] for name, each in self.columns.items()}
        return MemberLines(columns, self.origin[lines], _taken(self.runs, lines))


def members(groups: Groups, rows: Rows, skip: Ints | None = None, take: Ints | None = None) -> tuple[Columns, Ints]:
    """The columns and the origins of `member_lines`."""
    lines = member_lines(groups, rows, skip, take)
    return lines.columns, lines.origin


def member_lines(groups: Groups, rows: Rows, skip: Ints | None = None, take: Ints | None = None) -> MemberLines:
    """In the order of the domains.

    With `skip` and `take`, a row stands only for that stretch of its groundings, in dictionary order.
    """
    one_by_one = np.sum(rows.counts if take is None else take, dtype=float) <= limits.MOST_LISTED
    if all(groups[logvar.domain].all_single for logvar in rows.positions):
        origin = np.arange(len(rows)) if take is None else np.flatnonzero(take)
        runs = {logvar: (at[origin], at[origin]) for logvar, at in rows.positions.items()}
    else:
        origin, runs = _boxes(groups, rows, skip, take)
        for logvar in rows.positions:
            origin, runs = _placed(groups, rows, logvar, origin, runs, one_by_one)
    is_kept = ~_clashes(rows, origin, runs)
    if pair := rows.unordered:
        low, high = (logvar.domain.values(runs[logvar][0]) for logvar in pair)
        is_kept &= (low <= high) | ~groups.are_together(rows.positions, pair)[origin]
        runs |= {x: _chosen(low <= high, runs[x], runs[y]) for x, y in (pair, pair[::-1])}
    kept = np.flatnonzero(is_kept)
    if runs:
        kept = kept[np.lexsort([first[kept] for first, _ in reversed(runs.values())])]
    origin = origin[kept]
    runs = _taken(runs, kept)
    columns: Columns = {logvar.name: _ids(logvar.domain, *run) for logvar, run in runs.items()}
    if not one_by_one and any(ties := relations(groups, rows)):
        columns["where"] = Coded(list(dict.fromkeys(ties)), row_ids([np.array(ties)], len(ties))[0][origin])
    return MemberLines(columns, origin, runs)


def entries_of(columns: Columns, origin: Ints, owners: Ints) -> tuple[Columns, Ints]:
    """Each line, repeated for every entry of its row; and those entries. `owners` has each entry's row, ascending."""
    lengths = np.bincount(owners, minlength=origin.max(initial=-1) + 1)
    line, step = _expanded(lengths[origin])
    arrays = {
        name: each if isinstance(each, np.ndarray) else np.array(cells(each), object) for name, each in columns.items()
    }
    return {name: array[line] for name, array in arrays.items()}, starts_of(lengths)[origin][line] + step


def relations(groups: Groups, rows: Rows) -> list[str]:
    """For each row, which logvars of one group are the same individual and which are not: `X != Y`."""
    texts = np.full(len(rows), "", object)
    for x, y in _alike_pairs(rows):
        partition = groups[x.domain]
        left = rows.positions[x]
        right = rows.positions[y]
        group = partition.group_of(left)
        shared = (group == partition.group_of(right)) & (partition.sizes[group] > 1)
        texts[shared & (texts != "")] += " and "
        texts[shared & (left == right)] += f"{x.name} == {y.name}"
        order = "!=" if {x, y} != set(rows.unordered or ()) else "<" if (x, y) == rows.unordered else ">"
        texts[shared & (left != right)] += f"{x.name} {order} {y.name}"
    return list(texts)


def orders(groups: Groups, rows: Rows) -> list[str]:
    """For rows of unordered pairs, a remark on those whose first group does not lie wholly before their second."""
    assert rows.unordered
    domain = rows.unordered[0].domain
    partition = groups[domain]
    low, high = (partition.group_of(rows.positions[logvar]) for logvar in rows.unordered)
    is_sorted = domain.values(partition.member(low, partition.sizes[low] - 1)) < domain.values(partition.member(high))
    is_sorted &= domain.is_consecutive | (np.maximum(partition.sizes[low], partition.sizes[high]) == 1)
    return ["" if each else "or the reverse" for each in (is_sorted | (low == high)).tolist()]


def _chosen(is_first: Mask, first: tuple[Ints, Ints], second: tuple[Ints, Ints]) -> tuple[Ints, Ints]:
    return np.where(is_first, first[0], second[0]), np.where(is_first, first[1], second[1])


def _position_runs(partition: Partition, group: Ints, first: Ints, last: Ints) -> tuple[Ints, Ints, Ints]:
    """The members of rank `first` to `last` of each group, as runs of positions: each run's owner, first and last."""
    low = partition.member(group, first)
    high = partition.member(group, last)
    order = np.argsort(partition.segment_groups, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    start, end = (place[np.searchsorted(partition.starts, at, side="right") - 1] for at in (low, high))
    owner, step = _expanded(end - start + 1)
    segment = order[start[owner] + step]
    starts = partition.starts[segment]
    return owner, np.maximum(starts, low[owner]), np.minimum(starts + partition.lengths[segment] - 1, high[owner])


def _boxes(groups: Groups, rows: Rows, skip: Ints | None, take: Ints | None) -> tuple[Ints, Runs]:
    logvars = list(rows.positions)
    at = np.stack(list(rows.positions.values()), 1)
    plates = np.stack([groups[x.domain].group_of(rows.positions[x]) + groups.first_plate[x.domain] for x in logvars], 1)
    sizes = groups.sizes[plates]
    if skip is None or take is None:
        return np.arange(len(rows)), {x: (0 * sizes[:, i], sizes[:, i] - 1) for i, x in enumerate(logvars)}

    # A grounding's place in its row is a number with one digit for each different individual, the first plate leading.
    earlier = np.tri(len(logvars), k=-1, dtype=bool) & (plates[:, :, None] == plates[:, None, :])
    repeated = (earlier & (at[:, :, None] == at[:, None, :])).any(2)
    rivals = earlier & ~repeated[:, None, :]
    bases = np.where(repeated, 1, sizes - rivals.sum(2))
    follows = (plates[:, :, None] < plates[:, None, :]) | earlier.transpose(0, 2, 1)
    places = np.where(follows, bases[:, None, :], 1).prod(2)

    start = skip[:, None]
    stop = (skip + take)[:, None]
    cuts = np.sort(np.hstack([start, stop, -(-start // places) * places, stop // places * places]).clip(start, stop))
    origin, box = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
    first, last = (
        index[:, None] // places[origin] % bases[origin] for index in (cuts[origin, box], cuts[origin, box + 1] - 1)
    )
    whole = last - first + 1 == bases[origin]
    for i in range(len(logvars)):  # a digit counts only the members that are still free
        for used in np.sort(np.where(rivals[origin, i], first, np.iinfo(np.int64).max)).T:
            first[:, i] += first[:, i] >= used
            last[:, i] += last[:, i] >= used
    first = np.where(whole, 0, first)
    last = np.where(whole, sizes[origin] - 1, last)
    return origin, {x: (first[:, i], last[:, i]) for i, x in enumerate(logvars)}


def _placed(
    groups: Groups, rows: Rows, logvar: Logvar, origin: Ints, runs: Runs, one_by_one: bool
) -> tuple[Ints, Runs]:
    """Turn one logvar's ranks into positions. Where it repeats an earlier logvar, it just follows that one."""
    partition = groups[logvar.domain]
    at = rows.positions[logvar]
    twins = [(x, rows.positions[x] == at) for x, y in _alike_pairs(rows) if y is logvar]
    first, last = runs[logvar]
    for _, same in twins:
        last = np.where(same[origin], first, last)
    line, first, last = _position_runs(partition, partition.group_of(at)[origin], first, last)
    if one_by_one or logvar.domain.listed is not None:
        run, step = _expanded(last - first + 1)
        line = line[run]
        first = first[run] + step
        last = first
    origin = origin[line]
    runs = _taken(runs, line)
    for x, same in twins:
        first = np.where(same[origin], runs[x][0], first)
        last = np.where(same[origin], runs[x][1], last)
    return origin, runs | {logvar: (first, last)}


def _clashes(rows: Rows, origin: Ints, runs: Runs) -> Mask:
    """Lines that put one individual where the row has two."""
    clashes = np.zeros(len(origin), bool)
    for x, y in _alike_pairs(rows):
        differ = (rows.positions[x] != rows.positions[y])[origin]
        clashes |= differ & (runs[x][0] == runs[y][1]) & (runs[x][1] == runs[y][0])
    return clashes


def _alike_pairs(rows: Rows) -> list[tuple[Logvar, Logvar]]:
    return [(x, y) for x, y in combinations(rows.positions, 2) if x.domain is y.domain]


def _taken(runs: Runs, lines: Ints) -> Runs:
    return {logvar: (first[lines], last[lines]) for logvar, (first, last) in runs.items()}


def _expanded(lengths: Ints) -> tuple[Ints, Ints]:
    if (lines := lengths.sum(dtype=float)) > limits.MOST_WRITTEN:
        message = f"this table would have {lines:,.0f} lines; the limit is {limits.MOST_WRITTEN:,}"
        raise LimitError.at(None, message, "narrow it with `where`, or read the answer by group from --json")
    return expand(lengths)


def _ids(domain: Constants, first: Ints, last: Ints) -> NDArray[Any] | list[str]:
    if domain.listed is not None:
        return domain.listed[first]
    if np.array_equal(first, last):
        return first + domain.low
    ends = zip(domain.labels(first), domain.labels(last), strict=True)
    return [low if low == high else f"{low}..{high}" for low, high in ends]
