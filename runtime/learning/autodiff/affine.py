"""Arrays that are affine in the parameters, such as a linear predictor. All the points take one matrix product."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints, Mask

_DENSE_PLACES = 24  # up to so many places, a row of the matrix for each is quicker than a look-up
_DENSE_CELLS = 20_000  # and so it is for any number of places, in a matrix of this size


class Reading(Struct, frozen=True, eq=False):
    """In each cell, the point's value at a place, times a finite coefficient.

    That is kept as its factors, so a long column of data is not copied until it is cut into chunks.
    """

    places: Ints
    factors: tuple[Floats, ...] = ()

    @property
    def coefficients(self) -> Floats:
        return reduce(np.multiply, self.factors) if self.factors else np.ones(())


class Affine:
    """`offset` and the readings added up. They broadcast to [*cells, row]; the offset is NaN where it has no value."""

    operands: tuple[()] = ()

    def __init__(self, offset: Floats, readings: Sequence[Reading] = ()) -> None:
        self.offset = offset
        self.readings = tuple(readings)

    @property
    def arrays(self) -> list[NDArray[Any]]:
        return [self.offset, *(array for each in self.readings for array in (each.places, *each.factors))]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*{array.shape for array in self.arrays})

    def mapped(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Affine:
        readings = [Reading(change(each.places), tuple(map(change, each.factors))) for each in self.readings]
        return Affine(change(self.offset), readings)

    def plus(self, other: Affine) -> Affine:
        return Affine(self.offset + other.offset, self.readings + other.readings)

    def times(self, factor: Floats) -> Affine:
        offset = self.offset * factor if self.offset.any() else self.offset
        if not (is_finite := np.isfinite(factor)).all():
            offset = np.where(is_finite, offset, np.nan)
            factor = np.where(is_finite, factor, 0.0)
        return Affine(offset, [Reading(each.places, (*each.factors, factor)) for each in self.readings])

    def only(self, cells: Mask) -> Affine:
        """With 0 in the other cells, even where it has no value."""
        readings = [Reading(each.places, (each.coefficients * cells,)) for each in self.readings]
        return Affine(np.where(cells, self.offset, 0.0), [each for each in readings if each.coefficients.any()])

    def mark_places(self, reads: Mask) -> None:
        for each in self.readings:
            if each.places.size == 1:
                reads[each.places] |= each.coefficients.any()
            else:
                places, coefficients = np.broadcast_arrays(each.places, each.coefficients)
                reads[places[coefficients != 0]] = True

    @property
    def is_dense(self) -> bool:
        """Whether its `matrix` has all that it reads."""
        return not self._compiled[2]

    @property
    def matrix(self) -> tuple[Ints, Floats]:
        """The places, and the coefficients [place, cell]."""
        return self._compiled[:2]

    @cached_property
    def reach(self) -> Floats:
        """The size of the largest coefficient at each of those places."""
        matrix = self._compiled[1]
        return np.asarray(np.maximum(matrix.max(1), -matrix.min(1)))

    def at(self, points: Floats) -> Floats:
        """[point, *cells, row]."""
        dense, matrix, sparse, offset = self._compiled
        values = points.take(dense, axis=1) @ matrix
        for each in sparse:
            values += points.take(each.places, axis=1) * each.coefficients
        if offset is not None:
            values += offset
        return values.reshape(len(points), *self.shape)

    def pull(self, adjoint: Floats, gradient: Floats) -> None:
        """Add to the gradient, [point, place]."""
        dense, matrix, sparse, _ = self._compiled
        adjoint = adjoint.reshape(len(adjoint), -1)
        gradient[:, dense] += adjoint @ matrix.T
        for each in sparse:
            cells = each.places + np.arange(0, gradient.size, gradient.shape[1])[:, None]
            sums = np.bincount(cells.ravel(), (adjoint * each.coefficients).ravel(), gradient.size)
            gradient += sums.reshape(gradient.shape)

    @cached_property
    def _compiled(self) -> tuple[Ints, Floats, list[Reading], Floats | None]:
        """The places of the matrix, the matrix [place, cell], the other readings and the offset, with cells flat."""
        cells = math.prod(self.shape)
        most = max(_DENSE_PLACES, _DENSE_CELLS // max(cells, 1))
        in_matrix: list[Reading] = []
        sparse: list[Reading] = []
        dense: set[int] = set()
        for each in self.readings:
            if len(places := np.flatnonzero(np.bincount(each.places.ravel()))) <= most:
                in_matrix.append(each)
                dense.update(places.tolist())
            else:
                sparse.append(Reading(self._flat(each.places), (self._flat(each.coefficients),)))
        places = np.array(sorted(dense), np.int64)
        matrix = np.zeros((len(places), cells))
        for each in in_matrix:
            rows = np.searchsorted(places, each.places)
            where = rows.item() if rows.size == 1 else (self._flat(rows), np.arange(cells))
            matrix[where] += self._flat(each.coefficients)
        return places, matrix, sparse, self._flat(self.offset) if self.offset.any() else None

    def _flat(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(array, self.shape).reshape(-1)
