"""The uncertain params as single numbers, and which of those are independent under the posterior."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, components
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.terms import Parameter
from pdecm.compiler.ir.walk import params_in
from pdecm.runtime.learning.posteriors.parts import parts_of
from pdecm.runtime.learning.posteriors.posterior import Draws, Marginals, Posterior, marginals_of
from pdecm.runtime.planner.budget import Budget


class Number(Struct, frozen=True):
    param: str
    place: int  # in the param's array, flattened

    def marginal(self, posterior: Posterior) -> Marginals:
        return marginals_of(posterior, self.param).take(np.array([self.place]))

    def drawn(self, draws: Draws) -> Floats:
        return draws.values[self.param].reshape(len(draws.weights), -1)[:, self.place]


def numbers_of(parameter: Parameter) -> Iterator[tuple[str, Number]]:
    """Each under its name, such as `Effect(admin)`."""
    return ((label, Number(parameter.name, place)) for place, label in enumerate(parameter.labels()))


class Ties:
    """Priors that read each other tie params, and so does evidence that bears on both."""

    def __init__(self, lowering: Lowering, budget: Budget) -> None:
        priors = lowering.model.priors
        self._sizes = {each.name: each.values[0].size for each in lowering.model.parameters}
        places = {name: place for place, name in enumerate(self._sizes)}
        tied = [part.mentioned for part in parts_of(lowering, budget)]
        tied += [
            {prior.name, *read}
            for prior in priors
            if (read := params_in(*prior.arguments)) or prior.simplex is not None
        ]
        pairs = [(places[min(names)], places[name]) for names in tied for name in names]
        kinds = components(len(places), *np.array(pairs, np.int64).reshape(-1, 2).T)
        self._kinds = {name: int(kinds[places[name]]) for names in tied for name in names}

    def is_alone(self, number: Number) -> bool:
        kind = self._kinds.get(number.param)
        return kind is None or sum(self._sizes[name] for name, own in self._kinds.items() if own == kind) == 1

    def kinds(self, numbers: Sequence[Number]) -> Ints:
        """Numbers of different kinds are independent."""
        return np.array([self._kinds.get(each.param, -1 - place) for place, each in enumerate(numbers)], np.int64)
