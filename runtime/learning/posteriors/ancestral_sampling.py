"""Draws from the priors: each value after those that its prior reads."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import with_values
from pdecm.compiler.ir import priors
from pdecm.compiler.ir.evaluate import Scope, compute, evaluate, first_cell
from pdecm.compiler.ir.model import Prior
from pdecm.compiler.ir.priors import members_of
from pdecm.compiler.ir.terms import Term
from pdecm.compiler.ir.walk import params_in
from pdecm.grammar.diagnostics import ModelError
from pdecm.runtime.learning.posteriors.closed_forms import ClosedForm, closed_form


def drawn(
    wanted: Iterable[Prior], known: Mapping[str, Floats], count: int, rng: np.random.Generator, is_stratified: bool
) -> dict[str, Floats]:
    """The known draws of some params, with as many of each of the others."""
    values = dict(known)
    for prior in wanted:
        if (name := prior.name) in values:
            continue
        if form := closed_form(prior):
            values[name] = form.draws(count, rng, is_stratified).reshape(count, *priors.shape_of(prior))
            continue
        values[name] = np.full((count, *priors.shape_of(prior)), np.nan)
        terms = with_values(prior.arguments, {each: array.view() for each, array in values.items()})
        for wave in waves(prior):
            form = _given(prior, terms, wave, count)
            values[name].reshape(count, -1)[:, wave.ravel()] = form.draws(count, rng, is_stratified)
    return values


def waves(prior: Prior) -> Iterator[Ints]:
    """Places whose priors read only earlier waves, as [distribution, outcome]. A random walk has one for each step."""
    typical = prior.param.parameter.values
    pending = members_of(prior)
    pending = np.arange(typical.size)[:, None] if pending is None else pending
    known = np.full(typical.shape, np.nan)
    terms = with_values(prior.arguments, {prior.name: known.view()})
    scope = priors.every_value(prior)
    while len(pending):
        is_waiting = np.broadcast_to(np.isnan(sum(compute(term, scope) for term in terms)), typical.size)
        is_ready = ~is_waiting[pending].any(1)
        yield (wave := pending[is_ready])
        known.flat[wave] = typical.flat[wave]
        pending = pending[~is_ready]


def _scope_of(prior: Prior, places: Ints, count: int) -> Scope:
    """In which a term has the values [draw, place]."""
    positions = np.unravel_index(places, priors.shape_of(prior)) if prior.logvars else ()
    return Scope(
        dict(zip(prior.logvars, positions, strict=True)), lambda draw: np.arange(count, dtype=np.float64)[:, None]
    )


def _given(prior: Prior, terms: list[Term], wave: Ints, count: int) -> ClosedForm:
    scope = _scope_of(prior, wave.ravel(), count)
    try:
        arguments = [np.broadcast_to(evaluate(term, scope), (count, wave.size)) for term in terms]
    except ModelError as fault:
        raise unsupported(fault, params_in(*prior.arguments)) from None
    is_proper = arguments[0] >= 0 if prior.simplex else priors.is_proper(prior, arguments)
    if not is_proper.all():
        cell = first_cell(~is_proper)
        written = ", ".join(f"{argument[cell]:.6g}" for argument in arguments)
        improper = ModelError.at(prior.span, f"{prior.family}({written}) is no distribution{scope.describe(cell[1])}")
        raise unsupported(improper, params_in(*prior.arguments))
    members = np.arange(wave.size).reshape(wave.shape) if prior.simplex else None
    return ClosedForm(prior.family, tuple(arguments), members)


def unsupported(fault: ModelError, names: Iterable[str]) -> ModelError:
    """The fault, blamed on the priors of the params that led to it."""
    cause = fault.diagnostics[0]
    message = f"the prior of {' or '.join(sorted(names))} allows values at which this fails: {cause.message}"
    hint = "give a probability a `beta` prior or a `sigmoid`, and a rate or a spread a `gamma` or `lognormal` prior"
    return ModelError.at(cause.span, message, hint)
