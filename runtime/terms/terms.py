"""A decision as terms: what every solver in `runtime/search` works on."""

from __future__ import annotations

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, Mask, joined, run_lengths
from pdecm.runtime.milp.programme import Programme, Solution
from pdecm.runtime.terms.cvar import Cvars
from pdecm.runtime.terms.forms import Forms
from pdecm.runtime.terms.gates import Kind, gate_values
from pdecm.runtime.terms.tails import Tails

_ROUNDING = 4e-15  # of a row's terms, by which it may be over


class Gates(Struct, frozen=True, eq=False):
    """Gates of one kind, none of which reads another. Gate g is the column `first + g`."""

    kind: Kind
    first: int
    operands: Forms
    starts: Ints  # [gate]: its first operand
    parameter: Floats  # [gate]

    @property
    def columns(self) -> slice:
        return slice(self.first, self.first + len(self.starts))

    @property
    def arities(self) -> Ints:
        return run_lengths(self.starts, len(self.operands))

    @property
    def readers(self) -> Ints:
        """The gate of each operand."""
        return np.repeat(np.arange(len(self.starts)), self.arities)

    def outputs(self, columns: Floats) -> Floats:
        return gate_values(self.kind, self.operands.at(columns), self.starts, self.parameter)


Block = Gates | Tails | Cvars


def sums_of(block: Tails | Cvars) -> Tails:
    return block if isinstance(block, Tails) else block.branches


def with_sums(block: Tails | Cvars, sums: Tails) -> Tails | Cvars:
    return sums if isinstance(block, Tails) else replace(block, branches=sums)


class Terms(Struct, frozen=True, eq=False):
    """Give each member of each unit one of the unit's options, for the highest `objective` with no row above 0.

    A plan is `counts[option]`, as in an integer programme, and those are the first columns. Each later column is a gate
    over earlier ones. An integer action with a long range is a unit with two options, and a member for each step.
    """

    sizes: Ints  # [unit]
    unit: Ints  # [option], ascending
    starts: Ints  # [unit]: its first option
    gates: tuple[Block, ...]
    lower: Floats  # [column], in any plan
    upper: Floats
    is_whole: Mask
    objective: Forms  # one form: the expected utility
    utilities: Forms  # that of each `utility` statement
    rows: Forms
    origins: Ints  # [row]: its number among the compiler's restrictions, or -1; one may have a row for each scenario

    @property
    def options(self) -> int:
        return len(self.unit)

    @property
    def width(self) -> int:
        return len(self.lower)

    @property
    def widest_tail(self) -> int:
        """The most summands of one tail whose copies depend on the plan."""
        return max((int(np.bincount(each.tails[each.copies.row]).max(initial=0)) for each in self.sums), default=0)

    @property
    def sums(self) -> list[Tails]:
        """Those of the tails, and of the branches of the `cvar`s."""
        return [sums_of(gates) for gates in self.gates if not isinstance(gates, Gates)]

    @property
    def widths(self) -> Ints:
        """How many options each unit has."""
        return run_lengths(self.starts, self.options)

    def wires(self) -> tuple[Ints, Ints]:
        """Each gate's column, beside each column that it reads."""
        readers = joined(gates.first + gates.readers[gates.operands.row] for gates in self.gates)
        return readers, joined(gates.operands.column for gates in self.gates)

    def read_gates(self, forms: Forms) -> Mask:
        """Whether each reads a gate, and so is not linear in the counts."""
        return forms.any(forms.column >= self.options)

    def least_ends(self, forms: Forms) -> Floats:
        """For each entry, the end of its column's range at which it adds least."""
        return np.where(forms.amount > 0, self.lower[forms.column], self.upper[forms.column])

    def solution(self, counts: Ints, value: float) -> Solution:
        """With no bound and no prices."""
        return Solution(counts, value, np.inf, np.full(len(self.rows), np.nan))

    def programme(self, objective: Forms, rows: Forms) -> Programme:
        """Over the same plans, for forms that read no gate."""
        gains = objective.matrix(self.options).dense()[0]
        uses = rows.matrix(self.options)
        return Programme(self.sizes, self.unit, self.starts, gains, uses, -rows.constant, float(objective.constant[0]))

    def columns(self, counts: Ints) -> Floats:
        """The value of every column under a plan."""
        columns = np.zeros(self.width)
        columns[: self.options] = counts
        for gates in self.gates:
            columns[gates.columns] = gates.outputs(columns)
        return columns

    def too_fine_in_utilities(self) -> list[Block]:
        """The blocks of the gates that keep a plan's value from being exact."""
        is_read = np.zeros(self.width, bool)
        is_read[self.utilities.column] = True
        found: list[Block] = []
        for gates in reversed(self.gates):
            if (own := is_read[gates.columns]).any():
                if not isinstance(gates, Gates) and np.any(own & gates.are_too_fine(self.upper)):
                    found.append(gates)
                is_read[gates.operands.column] = True
        return found

    def reported_columns(self, counts: Ints) -> Floats:
        """As `columns`, but NaN for a tail that may be too fine to be exact."""
        columns = np.zeros(self.width)
        columns[: self.options] = counts
        for gates in self.gates:
            if not isinstance(gates, Gates) and (is_fine := gates.are_too_fine(self.upper)).any():
                sums = sums_of(gates)
                is_kept = ~sums.are_too_fine(self.upper)[sums.tails]
                rest = with_sums(gates, replace(sums, copies=sums.copies * is_kept.astype(np.float64)))
                columns[gates.columns] = np.where(is_fine, np.nan, rest.outputs(columns))
            else:
                columns[gates.columns] = gates.outputs(columns)
        return columns

    def value(self, columns: Floats) -> float:
        objective = self.objective
        return float(objective.constant[0] + np.sum(objective.amount * columns[objective.column]))

    def excess(self, columns: Floats) -> Floats:
        """For each row, by how much it is broken, or 0 if by no more than rounding."""
        rows = self.rows
        over = rows.constant + rows.matrix(self.width).times(columns)
        return np.where(over > _ROUNDING * rows.gross(columns), over, 0.0)
