"""When no world is possible: which statements are to blame."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model
from pdecm.grammar.diagnostics import InfeasibleError, ModelError
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.exact.outcomes import Outcome, log_gap, unchecked
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.shattering import lifted

T = TypeVar("T")

_MOST_TRIED = 40  # statements that are left out one at a time, each at the cost of a run
_LOG_Z: WeakKeyDictionary[Lowering, float] = WeakKeyDictionary()  # found by one task, for those that follow


def possible(outcome: Outcome, lowering: Lowering) -> Outcome:
    if outcome.log_z == -np.inf:
        raise impossible_evidence(lowering)
    if outcome.is_sum and outcome.long_log_z is None:  # otherwise it is yet to be checked for rounding
        _LOG_Z[lowering] = outcome.log_z
    return outcome


def exact_log_z(lowering: Lowering) -> float:
    if lowering in _LOG_Z:
        return _LOG_Z[lowering]
    return run_log_z(*lifted(lowering, lambda each: Elimination(each.graph())))


def known_log_z(lowering: Lowering) -> float | None:
    return _LOG_Z.get(lowering)


def run_log_z(lowering: Lowering, plan: Elimination) -> float:
    return possible(plan.run(lambda first, second: log_gap(first.log_z, second.log_z)), lowering).log_z


def impossible_evidence(lowering: Lowering) -> InfeasibleError:
    """For a model with Z = 0: an error that names statements which conflict, none of them needlessly."""
    model = lowering.model
    fixes = tuple(pin for pin in model.pins if pin.target.variable.kind == "action")
    observations = [pin for pin in model.pins if pin not in fixes]
    observed = _needed(lowering, observations, lambda kept: replace(model, pins=(*fixes, *kept)))
    model = replace(model, pins=(*fixes, *observed))
    are_few = len(model.parfactors) <= _MOST_TRIED  # a network's hundreds could be neither sifted nor listed
    suspects = model.parfactors if are_few else ()
    parfactors = _needed(lowering, suspects, lambda kept: replace(model, parfactors=tuple(kept)))
    named = [f"{pin.target.variable.name} ({pin.span.place})" for pin in observed]
    named += [f"parfactor {parfactor.name} ({parfactor.span.place})" for parfactor in parfactors]
    named += [] if are_few else [f"the {len(model.parfactors):,} parfactors"]
    spans = sorted(each.span for each in (*observed, *parfactors))
    what = "the evidence has probability zero" if observed else "no world is possible"
    hint = "a probability or potential of exactly 0 says that something cannot happen; use a small number for rare"
    return InfeasibleError.at(max(spans, default=None), f"{what}, given {', '.join(named)}", hint, tuple(spans[:-1]))


def _needed(lowering: Lowering, statements: Sequence[T], model_with: Callable[[Sequence[T]], Model]) -> list[T]:
    kept = list(statements)
    for statement in statements[:_MOST_TRIED]:
        fewer = [other for other in kept if other is not statement]
        # If the model cannot be evaluated without it, it stays among the suspects.
        with suppress(ModelError):
            if attempt(partial(_is_impossible, lowering, model_with(fewer))) is True:
                kept = fewer
    return kept


def _is_impossible(lowering: Lowering, model: Model) -> bool:
    plan = lifted(lowering.with_model(model), lambda each: Elimination(each.graph()))[1]
    return plan.run(unchecked).log_z == -np.inf
