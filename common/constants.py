"""A domain or a range: an ordered set of constants.

A constant has a *position*, its place in the set from 0, and a *value*, which is what expressions compute with:
the number itself in a set of integers, and the position in a set of words.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pdecm.common.arrays import Floats, Ints
from pdecm.common.frozen import Frozen

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}|-?10{15}")


def is_plain_integer(label: str) -> bool:
    """Whether a label is a number: it has no leading zero, and a float holds it exactly."""
    return _PLAIN_INTEGER.fullmatch(label) is not None


class Constants(Frozen):
    """Two logvars share a domain if they hold the same object. `listed` is None for `low..low + size - 1`."""

    kind: Literal["truth", "integer", "word"]
    size: int
    low: int
    listed: NDArray[Any] | None

    def __init__(
        self, kind: Literal["truth", "integer", "word"], size: int, low: int = 0, listed: NDArray[Any] | None = None
    ) -> None:
        vars(self).update(kind=kind, size=size, low=low, listed=listed)  # at a fifth of the cost of assigning each
        self._freeze()

    @property
    def is_consecutive(self) -> bool:
        """Whether each value is its position plus `low`."""
        return self.listed is None or self.kind != "integer"

    def values(self, positions: Ints | None = None) -> Floats:
        if positions is None:
            positions = np.arange(self.size)
        if self.listed is None or self.kind != "integer":
            return (positions + self.low).astype(np.float64)
        return np.asarray(self.listed[positions], np.float64)

    def positions(self, values: Floats) -> Ints:
        """The position of each value, or -1 where the set does not hold it."""
        if self.listed is None or self.kind != "integer":
            shifted = values - self.low
            inside = (shifted >= 0) & (shifted < self.size) & (shifted == np.floor(shifted))
            return np.where(inside, shifted, -1).astype(np.int64)
        if not self.size:
            return np.full(np.shape(values), -1)
        found = self._order[np.searchsorted(self.listed, values, sorter=self._order).clip(max=self.size - 1)]
        return np.where(self.listed[found] == values, found, -1)

    def positions_in(self, other: "Constants", positions: Ints | None = None) -> Ints:
        """Of the same constants in another set, or -1; by default for all of its own."""
        chosen = np.arange(self.size) if positions is None else positions
        if self.kind == other.kind == "integer" and other is not self:
            return other.positions(self.values(chosen))
        is_listed = self.listed is not None and other.listed is not None
        if other is self or (is_listed and np.array_equal(np.asarray(self.listed), np.asarray(other.listed))):
            return chosen
        return np.array(list(map(other.find, self.labels())), np.int64)[chosen]

    def labels(self, positions: Ints | None = None) -> list[str]:
        """The constants as the user wrote them."""
        chosen: Iterable[Any]
        if self.listed is not None:
            chosen = (self.listed if positions is None else self.listed[positions]).tolist()
        else:
            chosen = range(self.low, self.low + self.size) if positions is None else (positions + self.low).tolist()
        return list(map(str, chosen))

    def value(self, position: int) -> float:
        return float(position + self.low if self.listed is None or self.kind != "integer" else self.listed[position])

    def find(self, label: str) -> int:
        """The position of a word or an integer as written, or -1."""
        if self.listed is not None:
            return self._index.get(label, -1) if self.kind != "truth" else -1
        position = int(label) - self.low if is_plain_integer(label) else -1
        return position if 0 <= position < self.size else -1

    def __reduce__(self) -> str | tuple[Any, ...]:
        return "BOOL" if self is BOOL else (Constants, (self.kind, self.size, self.low, self.listed))

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.labels(), range(self.size), strict=True))

    @cached_property
    def _order(self) -> Ints:
        assert self.listed is not None
        return np.argsort(self.listed)


BOOL = Constants("truth", 2, listed=np.array(["false", "true"], dtype=object))
