"""The prizes collected in every state of a small survey, from the joint table of its sites."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.runtime.surveys.field import Field
from pdecm.runtime.surveys.joint_tables import JointTables, JointTabulator
from pdecm.runtime.surveys.layers import Layers
from pdecm.runtime.surveys.prizes import Prizes


class _Inferred(Struct, frozen=True, eq=False):
    """A part of a prize that the visit which collects it does not show, so that it takes a pass of its own."""

    sites: int  # a bit mask of those that collect it
    nodes: Ints
    table: Floats


class PrizeLayers:
    def __init__(self, field: Field, prizes: Prizes) -> None:
        self._sites = np.zeros(prizes.count, np.int64)  # a bit mask for each individual
        np.bitwise_or.at(self._sites, prizes.owners, 1 << prizes.sites)
        self._sure = np.zeros(prizes.count)
        self._shown = np.zeros((len(field.sites), field.width))  # what each outcome of each site collects
        self._inferred = []
        for each in prizes.tables:
            for owner, nodes, table in zip(each.owners, each.nodes, each.table, strict=True):
                sites = int(self._sites[owner])
                site = sites.bit_length() - 1
                if not len(nodes):
                    self._sure[owner] += table
                elif sites.bit_count() == 1 and nodes.tolist() == [field.sites[site]]:
                    self._shown[site, : len(table)] += table
                else:
                    self._inferred.append(_Inferred(sites, nodes, table))

    def cells(self, tables: JointTables) -> tuple[float, float]:
        """About how many cells `tabulate` holds at once, and how many it writes in all."""
        sizes = [1, *(each.table.size for each in self._inferred)]
        each = sum(tables.stages) * len(sizes) + tables.stages[0] * sum(sizes) + tables.table_work * len(sizes)
        held = max(*tables.stages, tables.stages[0] * max(sizes), tables.states)
        return held, tables.block_count * each + tables.states * (tables.reach + len(sizes))

    def tabulate(self, tables: JointTables, joint: JointTabulator) -> Layers:
        passes = 1 + len(self._inferred)
        mass = tables.layers(joint, tables.reach, passes)
        worth = [chances * known for chances, known in zip(mass, self._known(tables), strict=True)]
        for part in self._inferred:
            weighted = tables.layers(partial(_weighted, joint, part), tables.reach, passes)
            for layer, masks, more in zip(worth, tables.masks, weighted, strict=True):
                layer += more * (masks[:, None] & part.sites != 0)
        return Layers(tables.field.width, tables.masks, mass, worth)

    def _known(self, tables: JointTables) -> Iterator[Floats]:
        """For each layer, the prizes that need no inference."""
        is_sure = self._sure != 0
        for size, masks in enumerate(tables.masks):
            sites = np.nonzero(masks[:, None] >> np.arange(len(self._shown)) & 1)[1].reshape(len(masks), size)
            known = (masks[:, None] & self._sites[is_sure] != 0) @ self._sure[is_sure, None]
            for digit in sites.T:
                known = (known[:, :, None] + self._shown[digit][:, None]).reshape(len(masks), -1)
            yield known


def _weighted(
    joint: JointTabulator, part: _Inferred, nodes: Ints, *, maximised: Ints | None = None, calls: int = 1
) -> Floats:
    """The probability of each joint value of the nodes, times the part's mean given that value."""
    every = np.append(nodes, np.setdiff1d(part.nodes, nodes))
    axes = (every == part.nodes[:, None]).argmax(axis=1)
    shape = np.ones(len(every), np.int64)
    shape[axes] = part.table.shape
    product = joint(every, calls=calls) * part.table.transpose(np.argsort(axes)).reshape(shape)
    return np.asarray(product.sum(axis=tuple(range(len(nodes), len(every)))))
