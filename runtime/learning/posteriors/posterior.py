"""What the tasks ask of the uncertain params, once the evidence has been weighed."""

from collections.abc import Callable, Collection
from typing import Protocol

from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.common.sample_statistics import deviations, quantiles
from pdecm.grammar.diagnostics import Diagnostic
from pdecm.runtime.exact.answers import Estimate, LogZ

EFFECTIVE_DRAWS = 4_000
FEWEST_EFFECTIVE = 1_000  # of draws that count as converged
DRAWS = "posterior draws"  # the two methods by which anything is averaged over a posterior
GAUSS_RULE = "posterior quadrature"
BATCHES = 10  # of equal length, into which draws fall


class Draws(Struct, frozen=True, eq=False):
    """Weighted values of the params."""

    values: dict[str, Floats]  # [draw, position in each domain...]
    weights: Floats  # they sum to 1

    def marginals(self, name: str) -> "Marginals":
        """Of a param's values, in the order of its array."""
        return _DrawnMarginals(self.values[name].reshape(len(self.weights), -1), self.weights)


class Convergence(Struct, frozen=True, omit_defaults=True):
    """The diagnostics of draws that only approach a posterior. Each is the worst over the params."""

    effective_draws: float
    converged: bool
    r_hat: float | None = None
    pareto_k: float | None = None
    divergences: int | None = None
    modes: int = 1
    worlds: int | None = None  # from which the likelihood is estimated
    disagreement: float | None = None  # of two such estimates, in the logarithm
    likelihood: str | None = None  # the method of one that is approximate, with no worlds drawn


class Marginals(Protocol):
    """The distribution of each of some numbers on its own."""

    def mean(self) -> Floats: ...

    def deviation(self) -> Floats: ...

    def quantiles(self, levels: Floats) -> Floats:
        """[level, number]."""

    def take(self, places: Ints) -> "Marginals": ...


class _DrawnMarginals(Struct, frozen=True, eq=False):
    values: Floats  # [draw, number]
    weights: Floats

    def mean(self) -> Floats:
        return self.weights @ self.values

    def deviation(self) -> Floats:
        return deviations(self.values, self.weights)

    def quantiles(self, levels: Floats) -> Floats:
        return quantiles(self.values, self.weights, levels)

    def take(self, places: Ints) -> "_DrawnMarginals":
        return _DrawnMarginals(self.values[:, places], self.weights)


class Posterior(Protocol):
    """Nothing is worked out until it is asked for. Where `names` is None, it stands for all the params."""

    @property
    def converged(self) -> bool:
        """Whether every diagnostic of its draws has passed."""

    @property
    def warnings(self) -> tuple[Diagnostic, ...]: ...

    def method(self, names: Collection[str] | None = None) -> str:
        """The solver that gave these params' posterior; of several, the last in the list."""

    def convergence(self, names: Collection[str] | None = None) -> Convergence | None:
        """None if their draws are from the posterior itself."""

    def estimate(self, names: Collection[str] | None = None) -> Estimate:
        """How an answer from draws of these params owns up, but for its `stderr`."""

    def log_evidence(self) -> LogZ:
        """ln of the probability of the evidence."""

    def marginals(self, name: str) -> Marginals | None:
        """Of a param's values, in the order of its array, if they are known to 1e-9."""

    def draws(self, count: int = EFFECTIVE_DRAWS) -> Draws:
        """Of all the params, worth about so many independent ones. The same count gives the same draws.

        Each tenth of them, in order, is a sample of its own and nearly independent of the others, so batch means give
        a standard error.
        """

    def rule(self, names: Collection[str], nodes: int) -> Draws | None:
        """A Gauss rule for the joint posterior of just these params, with at most `nodes` along each dimension.

        None unless they come to one or two numbers, whose posterior is known to 1e-9.
        """

    def exact_means(self, names: Collection[str]) -> dict[str, Floats] | None:
        """[position in each domain...] for each, if all are known to 1e-9."""


LazyPosterior = Callable[[], Posterior]  # a task that no param bears on never asks for it


def marginals_of(posterior: Posterior, name: str) -> Marginals:
    """The exact ones, or else those of its draws."""
    return posterior.marginals(name) or posterior.draws().marginals(name)
