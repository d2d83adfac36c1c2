"""A term as a function of the parameters, at many points at once, with its derivatives."""

from pdecm.compiler.ir.evaluate import Scope
from pdecm.compiler.ir.terms import Term
from pdecm.runtime.learning.autodiff.expressions import expression_of
from pdecm.runtime.learning.autodiff.reverse_mode import Function
from pdecm.runtime.learning.layout import Layout


class Differentiable(Function):
    """What reads no slot is evaluated once, in the scope. The scope is never asked for the draw."""

    def __init__(self, term: Term, scope: Scope, layout: Layout) -> None:
        super().__init__(expression_of(term, scope, layout), layout.size)
