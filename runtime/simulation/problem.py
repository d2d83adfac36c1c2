"""A decision as the search on samples sees it: terms for what the plan alone decides, and a simulator for the rest."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, Mask, distinct
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Utility
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.simulation.drawing import random_columns, wire
from pdecm.runtime.simulation.measures import SampledMeasures, SampledTails
from pdecm.runtime.simulation.simulator import Simulator
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.lowering import Flattened, Lowered, assembled, flatten, on_fitting_groups
from pdecm.runtime.terms.measure_limits import MeasureLimit


class Simulated(Struct, frozen=True, eq=False):
    """The simulator's outputs are the utilities, whether each estimated chance constraint fails, the excess in each
    grounding of the `limits`, and the losses of the `tails`.

    The `utilities` of the terms are the simulator's inputs, and their rows are all that need no estimate.
    """

    lowered: Lowered
    simulator: Simulator
    utilities: int
    risks: Floats  # the chance of each failure that is allowed, and then 0 for each excess
    limits: list[MeasureLimit]
    widths: Floats  # like `risks`: how far apart an excess can be in two worlds, and 0 for a failure
    tails: SampledTails

    @property
    def is_excess(self) -> Mask:
        return np.equal(self.risks, 0)

    def inputs(self, counts: Ints) -> Floats:
        terms = self.lowered.terms
        return terms.utilities.at(terms.columns(counts))


def lower_to_simulation(lowering: Lowering) -> Simulated:
    return on_fitting_groups(lowering, lambda each: _simulated(flatten(each, may_leave=True)))


def _simulated(flat: Flattened) -> Simulated:
    circuit = flat.algebra.circuit
    _require_individuals(circuit, Forms.stack([flat.utilities, flat.failures]))
    failing = attempt(lambda: flat.expectation.mean(flat.failures))
    failing = Forms.stack([]) if isinstance(failing, Refusal) else failing
    failures = flat.failures[np.arange(len(failing), len(flat.failures))]
    sampling = SampledMeasures(flat.quantities)
    utilities = flat.utilities
    for utility in (each for each in flat.unsettled if isinstance(each, Utility)):
        rows = circuit.lowering.rows(utility, utility.value)
        owners = np.full(len(rows), circuit.lowering.model.utilities.index(utility))
        utilities += sampling.forms(utility, utility.value, rows, owners).summed(owners, len(utilities))
    limits = [each for each in flat.unsettled if isinstance(each, MeasureLimit)]
    outputs = Forms.stack([utilities, failures])
    for limit in limits:
        owners = len(outputs) + np.arange(len(limit.groundings))
        outputs = Forms.stack([outputs, sampling.forms(limit.require, limit.excess, limit.groundings, owners)])
    tails = SampledTails.joined(sampling.tails)
    is_excess = np.arange(len(outputs)) >= len(utilities) + len(failures)
    if np.any(is_excess[tails.owners] & (tails.factors < 0)):
        raise LimitError.at(None, "a sample cannot show that a `cvar` is high enough")
    whole = Forms.stack([outputs, *sampling.losses])
    _require_individuals(circuit, whole)
    lower, upper = circuit.bounds(whole)
    widths, of_losses = np.split(upper - lower, [len(outputs)])
    widths = widths + np.bincount(tails.owners, np.abs(tails.factors) * of_losses / (1 - tails.levels), len(outputs))
    netlist = wire(circuit, whole)
    lowered = assembled(flat, netlist.inputs, failing)
    risks = np.append(flat.risks[len(failing) :], np.zeros(is_excess.sum()))
    widths = np.where(is_excess, widths, 0)[len(utilities) :]
    return Simulated(lowered, Simulator(netlist, len(tails)), len(utilities), risks, limits, widths, tails)


def _require_individuals(circuit: Circuit, outputs: Forms) -> None:
    """Each individual needs draws of its own."""
    plates = circuit.plate[random_columns(circuit, outputs)]
    if len(plates := distinct(plates[plates >= 0])):
        if (members := circuit.lowering.groups.sizes[plates].sum()) > limits.SIMULATED_MEMBERS:
            raise LimitError.at(None, f"{members:,} alike individuals are too many to simulate one by one")
        circuit.ground(plates)
