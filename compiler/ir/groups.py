"""Domains split into groups of alike individuals."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask, distinct, expand, joined, row_ids, run_starts
from pdecm.common.constants import Constants
from pdecm.common.frozen import Frozen, FrozenDict
from pdecm.compiler.ir.terms import Logvar
from pdecm.grammar.diagnostics import LimitError, Span


class Partition(Frozen):
    """One domain's groups, numbered in the order of their first members.

    A *segment* is a run of positions in one group, so a group of a billion is as cheap as a group of one.
    A member's *rank* is its place in its group, from 0.
    """

    def __init__(self, size: int, starts: Ints, segment_groups: Ints) -> None:
        runs = run_starts(segment_groups)
        self.size = size
        self.starts = starts[runs]
        self.segment_groups = segment_groups[runs]
        self.lengths = np.diff(self.starts, append=size)
        self.sizes = np.zeros(segment_groups.max(initial=-1) + 1, np.int64)
        np.add.at(self.sizes, self.segment_groups, self.lengths)
        self.all_single = len(self.sizes) == size
        self._freeze()

    @classmethod
    def whole(cls, size: int) -> Partition:
        first = np.zeros(min(size, 1), np.int64)
        return cls(size, first, first)

    @property
    def stored_bytes(self) -> int:
        return self.starts.nbytes + self.segment_groups.nbytes + self.lengths.nbytes + self.sizes.nbytes

    def group_of(self, positions: Ints) -> Ints:
        return positions if self.all_single else self.segment_groups[self._segment_of(positions)]

    def rank_of(self, positions: Ints) -> Ints:
        if self.all_single:
            return np.zeros_like(positions)
        segment = self._segment_of(positions)
        return self._segment_ranks[segment] + positions - self.starts[segment]

    def member(self, groups: Ints, ranks: Ints | int = 0) -> Ints:
        """The position of each group's member of this rank."""
        if self.all_single:
            return groups
        order, before, base = self._by_group
        wanted = base[groups] + ranks
        place = np.searchsorted(before, wanted, side="right") - 1
        return self.starts[order[place]] + wanted - before[place]

    def cuts_with(self, cuts: Ints) -> Ints:
        """The starts of the segments once they are also cut before these positions."""
        return distinct(np.concatenate([self.starts, cuts[(cuts > 0) & (cuts < self.size)]]))

    def refine(self, starts: Ints, keys: Sequence[NDArray[Any]]) -> Partition:
        """Split the groups by keys that are given for finer segments."""
        return Partition(self.size, starts, row_ids([self.group_of(starts), *keys], len(starts))[0])

    def single_out(self, positions: Ints) -> Partition:
        if self.all_single or not len(positions):
            return self
        starts = self.cuts_with(np.concatenate([positions, positions + 1]))
        key = np.full(len(starts), -1)
        key[np.searchsorted(starts, positions)] = positions
        return self.refine(starts, [key])

    def shatter(self, groups: Mask, span: Span | None) -> Partition:
        """Make every member of these groups a group of one."""
        if self.all_single or not groups.any():
            return self
        check_distinct(int(self.sizes[groups].sum()), span)
        if groups.all():
            return Partition(self.size, np.arange(self.size), np.arange(self.size))
        chosen = groups[self.segment_groups]
        segment, offset = expand(self.lengths[chosen])
        return self.single_out(self.starts[chosen][segment] + offset)

    def cut(self, groups: Ints, ranks: Ints) -> Partition:
        """Split each of these groups before its member of this rank. A group may be named more than once."""
        inside = (ranks > 0) & (ranks < self.sizes[groups])
        if not inside.any():
            return self
        base = self._by_group[2]
        starts = self.cuts_with(self.member(groups[inside], ranks[inside]))
        places = base[self.group_of(starts)] + self.rank_of(starts)
        return self.refine(starts, [np.searchsorted(np.sort((base[groups] + ranks)[inside]), places, side="right")])

    def _segment_of(self, positions: Ints) -> Ints:
        if self.size <= 8 * len(positions):
            return np.repeat(np.arange(len(self.starts)), self.lengths)[positions]
        return np.searchsorted(self.starts, positions, side="right") - 1

    @cached_property
    def _by_group(self) -> tuple[Ints, Ints, Ints]:
        """The segments sorted by group, and how many individuals come before each segment and group in that order."""
        order = np.argsort(self.segment_groups.astype(np.min_scalar_type(len(self.sizes))), kind="stable")
        return order, np.cumsum(self.lengths[order]) - self.lengths[order], np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _segment_ranks(self) -> Ints:
        order, before, base = self._by_group
        ranks = np.empty_like(order)
        ranks[order] = before - base[self.segment_groups[order]]
        return ranks


_UNGROUPED = Partition.whole(0)  # only its `all_single` is ever read


def check_distinct(count: int, span: Span | None) -> None:
    if count > limits.DISTINCT_INDIVIDUALS:
        raise LimitError.at(
            span,
            f"this tells {count:,} individuals apart one by one; the limit is {limits.DISTINCT_INDIVIDUALS:,}",
            "split a large population by comparisons, such as `X <= n / 10`, which leave groups of alike individuals",
        )


class Groups(Frozen):
    """Every domain's partition. A group's *plate* is its number among the groups of all domains."""

    def __init__(self, partitions: Mapping[Constants, Partition]) -> None:
        self.partitions: Mapping[Constants, Partition] = FrozenDict(partitions)
        sizes = [partition.sizes for partition in self.partitions.values()]
        firsts = np.cumsum([0, *map(len, sizes)]).tolist()
        self.first_plate: Mapping[Constants, int] = FrozenDict(zip(self.partitions, firsts, strict=False))
        self._copies: dict[Constants, Constants] = {}
        self.sizes: Ints = joined(sizes)
        self._freeze()

    @classmethod
    def whole(cls, domains: Iterable[Constants]) -> Groups:
        return cls({domain: Partition.whole(domain.size) for domain in domains})

    def __getitem__(self, domain: Constants) -> Partition:
        return self.partitions.get(domain, _UNGROUPED)

    def ungrouped(self, domain: Constants) -> Constants:
        """A copy of a domain in which each individual stands for itself alone."""
        return self._copies.setdefault(domain, copy.copy(domain))

    def shatter(self, plates: Ints | None = None, span: Span | None = None) -> Groups:
        """Ground these plates, or all."""
        chosen = np.zeros(len(self.sizes), bool)
        chosen[slice(None) if plates is None else plates] = True
        return Groups({d: p.shatter(chosen[self._plates(d)], span) for d, p in self.partitions.items()})

    def cut(self, plates: Ints, ranks: Ints) -> Groups:
        """Split each of these plates before its member of this rank."""
        partitions = {}
        for domain, partition in self.partitions.items():
            own = self._plates(domain)
            here = (plates >= own.start) & (plates < own.stop)
            partitions[domain] = partition.cut(plates[here] - own.start, ranks[here])
        return Groups(partitions)

    def are_in_order(self, positions: Mapping[Logvar, Ints], pair: tuple[Logvar, Logvar]) -> Mask:
        """Whether the first's group is no later than the second's."""
        low, high = (self[logvar.domain].group_of(positions[logvar]) for logvar in pair)
        return low <= high

    def are_together(self, positions: Mapping[Logvar, Ints], pair: tuple[Logvar, Logvar]) -> Mask:
        return self.are_in_order(positions, pair) & self.are_in_order(positions, (pair[1], pair[0]))

    def in_order(self, positions: Mapping[Logvar, Ints], pair: tuple[Logvar, Logvar] | None) -> Mapping[Logvar, Ints]:
        """With the individuals of an unordered pair in the order of their groups."""
        if pair is None:
            return positions
        stays = self.are_in_order(positions, pair)
        return {**positions, **{x: np.where(stays, positions[x], positions[y]) for x, y in (pair, pair[::-1])}}

    def _plates(self, domain: Constants) -> slice:
        return slice(self.first_plate[domain], self.first_plate[domain] + len(self[domain].sizes))
