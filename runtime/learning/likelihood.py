"""The probability of a model's evidence, as a function of its parameters."""

from typing import Protocol

from pdecm.common.arrays import Floats, Mask


class LogLikelihood(Protocol):
    """ln Z with the evidence, less ln Z without. Points are [point, place], as `Layout` has them, in any number.

    It is -inf at a point where the evidence is impossible, or a statement that it rests on has no value.
    """

    reads: Mask  # [place]: it does not depend on the others
    work: float  # counted cells, for each point
    is_exact: bool

    def at(self, points: Floats) -> Floats: ...

    def with_gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """[point], and [point, place]."""
