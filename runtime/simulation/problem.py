"""A decision as the search on samples sees it: terms for what the plan alone decides, and a simulator for the rest."""

from __future__ import annotations

from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct
from pdecm.compiler.interface import Lowering
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.simulation.drawing import random_columns, wire
from pdecm.runtime.simulation.simulator import Simulator
from pdecm.runtime.terms.circuit import Circuit
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.lowering import Flattened, Lowered, assembled, flatten, on_fitting_groups


class Simulated(Struct, frozen=True, eq=False):
    """The simulator's outputs are the utilities, and then whether each estimated chance constraint fails.

    The `utilities` of the terms are the simulator's inputs, and their rows are all that need no estimate.
    """

    lowered: Lowered
    simulator: Simulator
    utilities: int
    risks: Floats  # the chance of each failure that is allowed

    def inputs(self, counts: Ints) -> Floats:
        terms = self.lowered.terms
        return terms.utilities.at(terms.columns(counts))


def lower_to_simulation(lowering: Lowering) -> Simulated:
    return on_fitting_groups(lowering, lambda each: _simulated(flatten(each)))


def _simulated(flat: Flattened) -> Simulated:
    circuit = flat.algebra.circuit
    _require_individuals(circuit, Forms.stack([flat.utilities, flat.failures]))
    failing = attempt(lambda: flat.expectation.mean(flat.failures))
    if isinstance(failing, Refusal):
        netlist = wire(circuit, Forms.stack([flat.utilities, flat.failures]))
        failing = Forms.stack([])
    else:
        netlist = wire(circuit, flat.utilities)
    lowered = assembled(flat, netlist.inputs, failing)
    return Simulated(lowered, Simulator(netlist), len(flat.utilities), flat.risks[len(failing) :])


def _require_individuals(circuit: Circuit, outputs: Forms) -> None:
    """Each individual needs draws of its own."""
    plates = circuit.plate[random_columns(circuit, outputs)]
    if len(plates := distinct(plates[plates >= 0])):
        if (members := circuit.lowering.groups.sizes[plates].sum()) > limits.SIMULATED_MEMBERS:
            raise LimitError.at(None, f"{members:,} alike individuals are too many to simulate one by one")
        circuit.ground(plates)
