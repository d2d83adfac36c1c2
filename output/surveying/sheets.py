"""A sheet has a column for each logvar and one named after each PRV. Other columns are not read."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from pdecm.common.arrays import Ints
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.lowering.variables import Variables
from pdecm.datafiles import DataTable, Frame, open_table_with_any
from pdecm.runtime.surveys.history import PENDING, SKIP
from pdecm.runtime.surveys.revisiting import pin_of


class Entries(Struct, frozen=True, eq=False):
    """The rows of a sheet that name a grounding of one PRV."""

    variable: Variable
    table: DataTable
    rows: Ints
    positions: list[Ints]  # for each logvar
    values: Ints  # a position in the range, PENDING for an empty cell, or SKIP

    def nodes(self, variables: Variables) -> Ints:
        """-1 for an empty or skipped cell of a PRV that does not exist."""
        nodes = variables.find(self.variable, self.positions, len(self.rows))
        for place in np.flatnonzero((nodes < 0) & (self.values >= 0))[:1]:
            raise self.table.error(int(self.rows[place]), f"the model has no {self.name(place)}")
        return nodes

    def name(self, place: int) -> str:
        pairs = zip(self.variable.logvars, self.positions, strict=True)
        args = ", ".join(logvar.domain.labels(at[place : place + 1])[0] for logvar, at in pairs)
        return f"{self.variable.name}({args})" if args else self.variable.name


def read_sheet(source: Path | Frame, variables: Sequence[Variable]) -> list[Entries]:
    """For each of the variables that has a column. At least one must."""
    table = open_table_with_any(source, [columns_of([variable]) for variable in variables])
    return [_entries(table, variable) for variable in variables if table.has(variable.name)]


def columns_of(variables: Sequence[Variable]) -> list[str]:
    logvars = dict.fromkeys(logvar.name for variable in variables for logvar in variable.logvars)
    return [*logvars, *(variable.name for variable in variables)]


def _entries(table: DataTable, variable: Variable) -> Entries:
    column = table.column(variable.name)
    what = f"the range of {variable.name}"
    skipped = column.marked("skip") & (variable.range.find("skip") < 0)
    values = (column.without("skip") if skipped.any() else column).positions(variable.range, what)
    values = np.where(skipped, SKIP, values)
    named = np.ones(table.size, bool)
    positions = []
    for logvar in variable.logvars:
        positions.append(table.column(logvar.name).positions(logvar.domain, f"the domain of {logvar.name}"))
        for row in np.flatnonzero((positions[-1] < 0) & (values != PENDING))[:1]:
            raise table.error(int(row), f"{variable.name} is filled in, but {logvar.name} is empty")
        named &= positions[-1] >= 0
    table.distinct_rows(positions or [np.zeros(table.size, np.int64)], values.clip(-1), columns_of([variable]))
    rows = np.flatnonzero(named)
    return Entries(variable, table, rows, [at[rows] for at in positions], values[rows])


def observed(model: Model, sheet: Sequence[Entries]) -> Model:
    """The model, with the sheet's filled cells as `observe` and `fix` statements. Its params may differ."""
    pins = []
    for entries in sheet:
        variable = next(variable for variable in model.variables if variable.name == entries.variable.name)
        filled = np.flatnonzero(entries.values >= 0)
        pins.append(pin_of(variable, [at[filled] for at in entries.positions], entries.values[filled]))
    return structs.replace(model, pins=(*model.pins, *pins))
