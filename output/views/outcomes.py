"""The values that a query can take, by name."""

import numpy as np

from pdecm.common.arrays import Floats, Ints, row_ids
from pdecm.common.constants import Constants
from pdecm.runtime.exact.answers import Answer

WHOLE_RANGE = 1000  # a range of up to this many values is named in full, also those that cannot occur


class LabelledOutcomes:
    """Entry i of the answer's distributions is for the value `labels[codes[i]]`. Labels are in the values' order."""

    def __init__(self, answer: Answer) -> None:
        self._entries = answer.distributions
        self._count = len(answer.rows)
        ranges = [target.range for target in answer.query.targets] or [None]
        values = self._entries.values
        if len(ranges) == 1 and (whole := ranges[0]) and whole.size <= WHOLE_RANGE:
            own = values[:, 0]
            self.labels = whole.labels()
            self.codes = own.astype(np.int64) - whole.low if whole.is_consecutive else whole.positions(own)
            return
        ids, firsts = row_ids(list(values.T), len(values))
        order = np.lexsort(values[firsts].T[::-1])
        named = (_labels(among, column) for among, column in zip(ranges, values[firsts[order]].T, strict=True))
        self.labels = list(map(",".join, zip(*named, strict=True)))
        self.codes = np.argsort(order)[ids]
        if len(set(self.labels)) < len(self.labels):  # numbers that differ only by rounding
            merged, kept = row_ids([np.array(self.labels)], len(self.labels))
            self.labels, self.codes = [self.labels[index] for index in kept], merged[self.codes]

    def matrix(self, rows: Ints) -> Floats:
        """[row, label] for these rows."""
        width = len(self.labels)
        if self._count == len(rows) == 1:
            return np.bincount(self.codes, self._entries.probabilities, width)[None].astype(float)
        place = np.full(self._count, -1)
        place[rows] = np.arange(len(rows))
        own = place[self._entries.rows]
        cells = (own * width + self.codes)[own >= 0]
        masses = self._entries.probabilities[own >= 0]
        return np.bincount(cells, masses, len(rows) * width).reshape(len(rows), width).astype(float)

    def average(self, weights: Floats) -> Floats:
        masses = self._entries.probabilities * weights[self._entries.rows]
        return np.bincount(self.codes, masses, len(self.labels)).astype(float)

    def dicts(self) -> list[dict[str, float]]:
        found: list[dict[str, float]] = [{} for _ in range(self._count)]
        entries = self._entries.rows.tolist(), self.codes.tolist(), self._entries.probabilities.tolist()
        for row, code, probability in zip(*entries, strict=True):
            label = self.labels[code]
            found[row][label] = found[row].get(label, 0.0) + probability
        return found


def _labels(among: Constants | None, values: Floats) -> list[str]:
    if among is not None:
        return among.labels(among.positions(values))
    return [
        str(round(value)) if value.is_integer() else f"{value:.{12 if abs(value) < 1e9 else 15}g}"
        for value in values.tolist()
    ]
