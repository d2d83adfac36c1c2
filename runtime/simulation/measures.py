"""`expected` and `cvar` that no term stands for, as means over simulated worlds.

A `cvar` is the mean of t + max(0, loss - t) / (1 - level), with the sample's own quantile for t. An error in t moves
that only to the second order, so its standard error is that of a plain mean: Manistre and Hancock (2005), "Variance of
the CTE estimator".
"""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import NO_INTS, Floats, Ints, joined
from pdecm.compiler.interface import signed_summands
from pdecm.compiler.ir.means import without_expected
from pdecm.compiler.ir.model import Require, Utility
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Measure, Term
from pdecm.compiler.ir.walk import has_measure
from pdecm.runtime.planner.candidates import attempt
from pdecm.runtime.planner.solver import Refusal
from pdecm.runtime.simulation.array_steps import WORD
from pdecm.runtime.terms.flattening import Flattener
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.quantities import Quantities


class SampledTails(Struct, frozen=True, eq=False):
    """Each is a `cvar`, of which a multiple is added to one of the simulator's outputs."""

    owners: Ints
    factors: Floats
    levels: Floats

    def __len__(self) -> int:
        return len(self.owners)

    @staticmethod
    def joined(parts: list[SampledTails]) -> SampledTails:
        factors = np.concatenate([np.zeros(0), *(each.factors for each in parts)])
        levels = np.concatenate([np.zeros(0), *(each.levels for each in parts)])
        return SampledTails(joined([NO_INTS, *(each.owners for each in parts)]), factors, levels)

    def add_to(self, outputs: Floats, losses: Floats) -> None:
        """To [output, plan, word], from [tail, plan, world]."""
        for owner, factor, level, own in zip(self.owners, self.factors, self.levels, losses, strict=True):
            rank = int(level * own.shape[1])
            cuts = np.partition(own, rank, axis=1)[:, rank, None]
            excess = np.maximum(own - cuts, 0).reshape(len(own), -1, WORD).mean(axis=2)
            outputs[owner] += factor * (cuts + excess / (1 - level))


class SampledMeasures:
    """Flattens sums of measures, and keeps the loss of each `cvar` that has to be simulated."""

    def __init__(self, quantities: Quantities) -> None:
        self._quantities = quantities
        self.losses: list[Forms] = []
        self.tails: list[SampledTails] = []

    def forms(self, statement: Utility | Require, term: Term, rows: Rows, owners: Ints) -> Forms:
        """Whose means are the term, but for its tails. Those go to the outputs `owners`."""
        flattener = Flattener(self._quantities, statement)
        plates = flattener.plates(rows)
        if np.any(plates >= 0):  # each individual needs draws of its own
            self._quantities.algebra.circuit.ground(plates[plates >= 0])
        total = Forms.constants(np.zeros(len(rows)))
        for factor, part in signed_summands(without_expected(term), 1):
            found = self._exact(flattener, part, rows) if has_measure(part) else flattener.forms(part, rows)
            if isinstance(found, Forms):
                total += found * factor
                continue
            assert isinstance(part, Measure)
            levels = np.broadcast_to(self._quantities.lowering.grounder.evaluate(part.level, rows), len(rows))
            self.losses.append(flattener.forms(part.body, rows))
            self.tails.append(SampledTails(owners, np.full(len(rows), factor), levels))
        return total

    @staticmethod
    def _exact(flattener: Flattener, part: Term, rows: Rows) -> Forms | Refusal:
        """Only a `cvar` by itself may decline: other arithmetic on estimates is past this method."""
        return (
            attempt(lambda: flattener.forms(part, rows)) if isinstance(part, Measure) else flattener.forms(part, rows)
        )
