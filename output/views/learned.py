"""What `pdecm fit` shows of the posterior of some uncertain params."""

from collections.abc import Iterator, Sequence

import numpy as np

from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import LimitError
from pdecm.output.views.spreads import LEVELS
from pdecm.runtime.learning.posteriors.posterior import marginals_of
from pdecm.runtime.learning.posteriors.solvers import posterior_of
from pdecm.runtime.planner.budget import Budget


class Learned:
    def __init__(self, lowering: Lowering, names: Sequence[str], budget: Budget) -> None:
        self._posterior = posterior = posterior_of(lowering, budget)
        self._parameters = {each.name: each for each in lowering.model.parameters}
        self.method = posterior.method(names)
        self.is_exact = all(posterior.marginals(name) is not None for name in names)
        if budget.options.exact and not self.is_exact:
            raise LimitError.at(None, "the posterior of these params can only be drawn", "leave out --exact")
        estimate = None if self.is_exact else posterior.estimate(names)
        self._report = f", with {estimate.report}" if estimate else ""
        self.converged = estimate is None or estimate.converged
        self.warnings = [f"{each.message[0].upper()}{each.message[1:]}; {each.hint}." for each in posterior.warnings]

    def values(self, name: str) -> Iterator[tuple[str, float, float, dict[str, float]]]:
        """The label, mean, deviation and quantiles of each of a param's values."""
        marginals = marginals_of(self._posterior, name)
        figures = marginals.mean(), marginals.deviation(), marginals.quantiles(np.array(LEVELS)).T
        lines = zip(self._parameters[name].labels(), *(each.tolist() for each in figures), strict=True)
        for label, mean, deviation, quantiles in lines:
            yield label, mean, deviation, dict(zip(map(str, LEVELS), quantiles, strict=True))

    def standing(self) -> str:
        return f"The posterior's mean and deviation are by {self.method}{self._report}."
