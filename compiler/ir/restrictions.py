"""Resources, `restrict`s and linear `require`s, as rows over how many ground actions of a node take each value."""

from typing import Literal

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, joined
from pdecm.common.frozen import read_only
from pdecm.common.sparse import Sparse
from pdecm.compiler.ir.graph import Factor
from pdecm.compiler.ir.model import Require, Resource, Restrict
from pdecm.compiler.ir.rows import Rows

Kind = Literal["resource", "at most", "at least", "require"]


class Summand(Struct, frozen=True, eq=False):
    """Each row of the factor adds its table to one row of the restrictions."""

    factor: Factor
    rows: Ints


class Block(Struct, frozen=True, eq=False):
    """The rows from `first` on, one for each of these groundings. Those of `at least` are negated."""

    statement: Resource | Restrict | Require
    kind: Kind
    groundings: Rows
    first: int

    @property
    def rows(self) -> slice:
        return slice(self.first, self.first + len(self.groundings))

    def name(self, limit: float | None = None, place: str = "") -> str:
        """Of a row with this limit and grounding, or of all its rows."""
        statement = self.statement
        if isinstance(statement, Resource):
            return f"{statement.name}({place})" if place else statement.name
        place = statement.span.place + (f", {place}" if place else "")
        if isinstance(statement, Require):
            return f"require ({place})"
        variable = statement.action.variable
        values = variable.range.labels(np.array(statement.values[:4], np.int64))
        listed = " or ".join(values) if len(values) < 4 else ", ".join([*values[:3], "..."])
        figure = "" if limit is None else f" {(limit if self.kind == 'at most' else -limit) + 0:,.12g}"
        return f"{variable.name} = {listed} {self.kind}{figure} ({place})"

    def places(self, rows: Ints) -> list[str]:
        """Each row's grounding: a resource's arguments, or else `W = north`."""
        is_resource = self.kind == "resource"
        positions = self.groundings.positions
        labels = {x: x.domain.labels(at[rows - self.first]) for x, at in positions.items()}
        columns = [
            labels[x] if is_resource else [f"{x.name} = {label}" for label in labels[x]]
            for x in (self.statement.logvars if is_resource else positions)
        ]
        return list(map(", ".join, zip(*columns, strict=True))) if columns else [""] * len(rows)


class OwnLimits(Struct, frozen=True, eq=False):
    """Limit `owners[i]`, which alike individuals each have, counts `sign` if `nodes[i]` takes one of `values`."""

    values: tuple[int, ...]
    sign: float
    limits: Floats
    members: Floats  # [limit]
    owners: Ints
    nodes: Ints
    statement: Restrict
    groundings: Rows


class Restrictions(Struct, frozen=True, eq=False):
    """A plan needs `uses.times(counts)`, plus the `summands`, to be `limits` at most in every row."""

    columns: Ints  # [node]: its value v is counted in column `columns[node] + v`; one more entry ends the last
    uses: Sparse
    limits: Floats
    blocks: tuple[Block, ...]
    summands: tuple[Summand, ...]  # terms of rows that depend on several actions
    forbidden: tuple[Factor, ...]  # tables over actions: -inf where a rule is broken, and 0 elsewhere
    uncertain: tuple[Require, ...]  # those that only inference can judge
    unfit: Ints  # plates with a limit that is left out, since it needs some of them to be single individuals
    own: tuple[OwnLimits, ...]  # as stated; each is also in `forbidden`, or in `unfit`

    def __post_init__(self) -> None:
        read_only(self.columns, self.limits, self.unfit, self.uses.row, self.uses.column, self.uses.amount)
        read_only(*(summand.rows for summand in self.summands))
        for own in self.own:
            read_only(own.limits, own.members, own.owners, own.nodes)
        for factor in (*self.forbidden, *(summand.factor for summand in self.summands)):
            factor.frozen()

    def nodes_of(self, columns: Ints) -> Ints:
        """The node whose value each of these counts."""
        return np.searchsorted(self.columns, columns, side="right") - 1

    def names(self, rows: Ints) -> list[str]:
        """Of these rows, which ascend."""
        names: list[str] = []
        for block in self.blocks:
            own = rows[(rows >= block.first) & (rows < block.rows.stop)]
            names += map(block.name, self.limits[own].tolist(), block.places(own))
        return names

    def of_kind(self, *kinds: Kind) -> Ints:
        """The rows of these kinds."""
        return joined(np.arange(block.first, block.rows.stop) for block in self.blocks if block.kind in kinds)
