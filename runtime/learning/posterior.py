"""What the tasks ask of the uncertain params, once the evidence has been weighed."""

from collections.abc import Collection
from typing import Protocol

from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.grammar.diagnostics import Diagnostic

EFFECTIVE_DRAWS = 4_000


class Draws(Struct, frozen=True, eq=False):
    """Weighted values of the params."""

    values: dict[str, Floats]  # [draw, position in each domain...]
    weights: Floats  # they sum to 1


class Posterior(Protocol):
    converged: bool  # every diagnostic of its draws has passed
    warnings: tuple[Diagnostic, ...]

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
