"""A model's parameters as one vector."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.terms import Parameter


class Layout:
    """A *point* has every value of each parameter, in the order of declaration and then in that of its array."""

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self.parameters = tuple(parameters)
        self.shapes = {each.name: each.values.shape[1:] for each in parameters}
        self.places: dict[str, slice] = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self.places[name] = slice(self.size, self.size + math.prod(shape))
            self.size = self.places[name].stop

    @property
    def typical(self) -> Floats:
        """The point at which the model was checked."""
        return np.asarray(self.points({each.name: each.values[:1] for each in self.parameters})[0])

    def values(self, points: Floats) -> dict[str, Floats]:
        """[point, place] as each parameter's [point, position...]."""
        return {name: points[:, place].reshape(len(points), *self.shapes[name]) for name, place in self.places.items()}

    def points(self, values: Mapping[str, Floats]) -> Floats:
        return np.concatenate([values[name].reshape(len(values[name]), -1) for name in self.places], axis=1)
