"""The groundings of a statement, as rows of representative individuals."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import force_setattr

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.common.frozen import FrozenDict, read_only
from pdecm.compiler.ir.terms import Logvar


class Rows(Struct, frozen=True, eq=False):
    """A row names the first members of groups, and stands for `counts` groundings that differ only within groups."""

    positions: Mapping[Logvar, Ints]
    counts: Floats
    unordered: tuple[Logvar, Logvar] | None = None  # a row holds each pair of these once, in the order of their groups

    def __post_init__(self) -> None:
        read_only(self.counts, *self.positions.values())
        force_setattr(self, "positions", FrozenDict(self.positions))

    def __len__(self) -> int:
        return len(self.counts)

    def take(self, chosen: Ints | Mask) -> Rows:
        if chosen.dtype == bool and chosen.all():
            return self
        return Rows({logvar: at[chosen] for logvar, at in self.positions.items()}, self.counts[chosen], self.unordered)


class Instances(Struct, frozen=True, eq=False):
    """An aggregate on some rows: the different groundings of its free logvars, and the terms of each."""

    of_row: Ints
    rows: Rows
    terms: Rows  # `counts` are for one grounding of the instance
    of_term: Ints

    def totals(self, function: str, values: Floats) -> Floats:
        """From [..., term] to [..., row]."""
        return aggregated(function, values, self.terms.counts, self.of_term, len(self.rows))[..., self.of_row]


class Family(Struct, frozen=True, eq=False):
    """A variable's nodes: `first + i` stands for the groundings of row i."""

    first: int
    rows: Rows

    @property
    def nodes(self) -> Ints:
        return self.first + np.arange(len(self.rows))

    def holds(self, nodes: Ints) -> Mask:
        return (nodes >= self.first) & (nodes < self.first + len(self.rows))


def fold(function: str, values: Floats, copies: Floats, owner: Ints, count: int) -> Floats:
    """Aggregate known values by owner. `share` is left as a count; `min` and `max` of none are infinite."""
    if function in ("count", "share", "sum"):
        with np.errstate(over="ignore"):  # an infinite total is undefined, which its user reports
            return np.bincount(owner, values * copies, count).astype(np.float64)
    totals = np.full(count, {"any": 0.0, "all": 1.0, "max": -np.inf, "min": np.inf}[function])
    with np.errstate(invalid="ignore"):
        (np.maximum if function in ("any", "max") else np.minimum).at(totals, owner, values)
    return totals


def aggregated(function: str, values: Floats, copies: Floats, owner: Ints, count: int) -> Floats:
    """From [..., term] to [..., owner]: the aggregate's own value, and NaN where it has none."""
    cases = math.prod(values.shape[:-1])
    owners = (np.arange(cases)[:, None] * count + owner).ravel() if cases != 1 else owner
    totals = fold(function, values.ravel(), np.tile(copies, cases) if cases != 1 else copies, owners, cases * count)
    totals = totals.reshape(*values.shape[:-1], count)
    if function == "share":
        totals = totals / np.maximum(np.bincount(owner, copies, count), 1)
    return np.where(np.isinf(totals), np.nan, totals)
