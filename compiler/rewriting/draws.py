"""The same model with other draws of its parameters. The draws are one more shared cause."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.constants import Constants
from pdecm.compiler.ir.model import Model, Prob
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import Atom, Const, Parameter, Slot, Term
from pdecm.compiler.ir.walk import transformed


def with_draws(model: Model, values: Mapping[str, Floats], weights: Floats) -> Model:
    """`values` has [draw, position...] for each parameter; one that it lacks keeps its first draw.

    The `weights` sum to 1. They are the draws' chances before the model's evidence and parfactors.
    """
    old = model.draw
    assert old is not None
    count = len(weights)
    draw = replace(old, range=Constants("integer", count))
    picked = Atom(draw, (), old.span)
    parameters = {
        each.name: replace(each, values=values.get(each.name, np.broadcast_to(each.values[0], _shape(each, count))))
        for each in model.parameters
    }

    def change(term: Term) -> Term:
        if isinstance(term, Slot):
            return replace(term, parameter=parameters.get(term.parameter.name, term.parameter))
        return replace(term, variable=draw) if isinstance(term, Atom) and term.variable is old else term

    model = rewritten(model, lambda term: transformed(term, change))
    chance = Slot(Parameter("", (), weights, old.span), picked, (), old.span)
    return replace(
        model,
        draw=draw,
        parameters=tuple(parameters.values()),
        variables=tuple(draw if each is old else each for each in model.variables),
        probs=(
            Prob(old.span, (), None, picked, chance),
            *(each for each in model.probs if each.child.variable is not draw),
        ),
    )


def with_values(terms: Iterable[Term], values: Mapping[str, Floats]) -> list[Term]:
    """The terms, with these draws of some parameters."""

    def change(term: Term) -> Term:
        if isinstance(term, Slot) and term.parameter.name in values:
            return replace(term, parameter=replace(term.parameter, values=values[term.parameter.name]))
        return term

    return [transformed(term, change) for term in terms]


def at_first_draw(term: Term, names: Collection[str]) -> Term:
    """With these parameters, which have no logvars, as constants."""

    def change(part: Term) -> Term:
        is_named = isinstance(part, Slot) and part.parameter.name in names and not part.args
        return Const(float(part.parameter.values[0])) if isinstance(part, Slot) and is_named else part

    return transformed(term, change)


def _shape(parameter: Parameter, count: int) -> tuple[int, ...]:
    return count, *parameter.values.shape[1:]
