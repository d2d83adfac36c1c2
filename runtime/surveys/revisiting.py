"""Visits as `observe` statements, put into a model or taken out of it.

A visit costs the same whether or not the model observes its outcome too, so that site is made a site again.
"""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import structs

from pdecm.common.arrays import Ints
from pdecm.common.constants import BOOL
from pdecm.compiler.interface import Lowering, Variables, model_groups
from pdecm.compiler.ir.model import Pin
from pdecm.compiler.ir.terms import Apply, Atom, Facts, Lookup, Variable


def observing(lowering: Lowering, variables: Variables, nodes: Ints, values: Ints) -> Lowering:
    """The model with an `observe` of these ground nodes of `variables`. Its own nodes are numbered afresh."""
    if not len(nodes):
        return lowering
    pins = (pin_of(variable, positions, values[own]) for variable, own, positions in variables.among(nodes))
    model = structs.replace(lowering.model, pins=(*lowering.model.pins, *pins))
    return lowering.with_model(model, model_groups(model, lowering.host), given=())


def pin_of(variable: Variable, positions: Sequence[Ints], values: Ints) -> Pin:
    """That some groundings have these values, which are positions in the variable's range."""
    keys, firsts = np.unique(np.reshape(positions, (len(positions), len(values))).T, True, axis=0)
    domains = tuple(x.domain for x in variable.logvars)
    numbers = variable.range.values(values[firsts])
    facts = Facts(variable.name, domains, keys.astype(np.int64), numbers, math.nan, variable.range)
    is_filled = structs.replace(facts, values=np.ones(len(numbers)), default=0.0, range=BOOL)
    where, value = (Lookup(known, variable.logvars, variable.span) for known in (is_filled, facts))
    return Pin(variable.span, variable.logvars, where, Atom(variable, variable.logvars, variable.span), value)


def unobserved(lowering: Lowering, nodes: Ints) -> Lowering:
    """The model with no `observe` of these nodes, which are distinct and ground. Its nodes are numbered afresh."""
    pins = (_without(lowering, pin, nodes) for pin in lowering.model.pins)
    model = structs.replace(lowering.model, pins=tuple(pin for pin in pins if pin))
    return lowering.with_model(model, model_groups(model, lowering.host), given=())


def _without(lowering: Lowering, pin: Pin, nodes: Ints) -> Pin | None:
    pinned = lowering.variables.locate(pin.target, lowering.rows(pin, pin.target, pin.value))
    if not (own := nodes[np.isin(nodes, pinned)]).size:
        return pin
    if np.isin(pinned, own).all():
        return None
    [(variable, _, positions)] = lowering.variables.among(own)
    domains = tuple(logvar.domain for logvar in variable.logvars)
    others = Facts(variable.name, domains, np.column_stack(positions), np.zeros(len(own)), 1.0, BOOL)
    stays = Lookup(others, pin.target.args, pin.span)
    return structs.replace(pin, where=stays if pin.where is None else Apply("and", (pin.where, stays), pin.span))
