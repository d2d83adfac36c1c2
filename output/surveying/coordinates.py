"""What the columns of a survey's coordinates are called: in the files that it writes, and in a user's sheet."""

import math
import re
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.compiler.ir.model import Sites
from pdecm.compiler.ir.terms import Const, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import subterms
from pdecm.datafiles import DataTable
from pdecm.datafiles.header import fold
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.places import points_of
from pdecm.output.surveying.sheets import columns_of
from pdecm.output.tables import Column, Columns, Detailed, cells, height, unused

_ON_GLOBE = (("lon", "long", "lng", "longitude", "decimallongitude"), ("lat", "latitude", "decimallatitude"))
_ON_PLANE = (("x", "east", "easting"), ("y", "north", "northing"))
_UNIT = re.compile(r"[(\[].*|[_ ](?:m|dd|deg|degrees|wgs ?84)$|[\W_]")


class Axis(Struct, frozen=True):
    column: str | None  # None where the logvars' columns say it already
    spellings: tuple[str, ...]  # in the model and its files, if `at` reads data as they are


class Coordinates:
    def __init__(self, guide: Guide) -> None:
        self._rules = guide.survey.rules
        lines = [sites for sites in guide.task.sites if sites.at]
        self._taken = {*map(fold, columns_of(list(guide.variables.families))), "confidence", "round", "crew", "order"}
        own = [_spellings(lines, axis) for axis in range(2)]
        if own[0][:1] == own[1][:1]:  # as in (Place(P, east), Place(P, north))
            own = [(), ()]
        # A column named after data that `at` only computes with would pass for those data.
        read = {name for sites in lines for term in sites.at or () for part in subterms(term) for name in _names(part)}
        self._taken |= set(map(fold, read)) - {fold(name) for names in own for name in names}
        self._axes: list[Axis] = []
        for axis, spellings in enumerate(own if lines else ()):
            names = [*spellings, *self._plain_names(own)[axis]]
            taken = dict.fromkeys([*self._taken, *(each.column or "" for each in self._axes)])
            column = next((name for name in names if unused(name, taken) == name), unused(names[-1], taken))
            self._axes.append(Axis(None if _is_logvar(lines, axis) or _is_transect(lines, axis) else column, spellings))

    def columns(self, points: Floats) -> Columns:
        """Empty if the sites have no places. A point with none has empty cells."""
        return {
            axis.column: _with_gaps(values) for axis, values in zip(self._axes, points.T, strict=False) if axis.column
        }

    def headings(self, table: DataTable | None) -> dict[str, int]:
        """The axis of each of a sheet's columns that is for a coordinate. One that is yet to be made gets them all."""
        named = {axis.column: number for number, axis in enumerate(self._axes) if axis.column}
        if table is None or not self._axes:
            return named
        free = [name for name in table.header if fold(name) not in self._taken and table.header.count(name) == 1]
        own = {
            name: number
            for number, axis in enumerate(self._axes)
            for name in free
            if fold(name) in map(fold, axis.spellings) or name == axis.column
        }
        found = dict(own)
        for words in self._usual_words():
            guesses = {name: axis for axis in range(2) for name in free if _word(name) in words[axis]}
            guesses = {name: axis for name, axis in guesses.items() if name not in own and axis not in found.values()}
            if len({*found.values(), *guesses.values()}) == 2:  # a `y` alone is something else
                found |= guesses
        return {name: axis for name, axis in found.items() if self._may_hold(table, name, axis)}

    def _plain_names(self, own: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
        """Both axes get the longer name if one of the short ones means something else."""
        short = ("lon", "lat") if self._rules.is_on_globe else ("x", "y")
        is_free = not self._taken.union(fold(name) for names in own for name in names) & set(short)
        return [(name if is_free else f"at_{name}", f"at_{name}") for name in short]

    def _usual_words(self) -> list[Sequence[Sequence[str]]]:
        """Metres must not be taken for degrees, nor may data called Y, given first, fill a column `x`."""
        words = [{_word(name) for name in axis.spellings} for axis in self._axes]
        usual: list[Sequence[Sequence[str]]] = []
        for kind in _ON_GLOBE, _ON_PLANE:
            if words[0] & set(kind[1]) and words[1] & set(kind[0]):
                usual.append(kind[::-1])
            elif kind is _ON_PLANE or self._rules.is_on_globe or words[0] & set(kind[0]):
                usual.append(kind)
        return usual

    def _may_hold(self, table: DataTable, name: str, axis: int) -> bool:
        """Not if most of what stands in the column is of another kind: words, or numbers far from every site."""
        from pdecm.datafiles.numbers import possible_numbers
        from pdecm.datafiles.spellings import is_missing

        written = table.grid.cells(table.header.index(name))
        places = self._rules.places[np.isfinite(self._rules.places[:, 0])]
        if not (len(places) and (count := np.sum(~is_missing(written)))):
            return True
        low, high = places[:, axis].min(), places[:, axis].max()
        slack = max(np.ptp(places, axis=0).max(), 1.0)
        near = (np.sum((low - slack <= each) & (each <= high + slack)) for each in possible_numbers(written))
        return bool(2 * max(near, default=0) >= count)


def with_coordinates(guide: Guide, tables: dict[str, Columns]) -> dict[str, Columns]:
    """For the tables of a plan or of queries, where each row is about the individuals of a site."""
    if not any(sites.at for sites in guide.task.sites):
        return tables
    return {name: each if isinstance(each, Detailed) else _located(guide, name, each) for name, each in tables.items()}


def _located(guide: Guide, name: str, columns: Columns) -> Columns:
    own = (variable for variable in guide.variables.families if variable.name == name)
    domains = {logvar.domain for variable in guide.sampled for logvar in variable.logvars}
    for variable in (*own, *guide.sampled):
        if domains & {x.domain for x in variable.logvars} and all(x.name in columns for x in variable.logvars):
            ids = {x: map(str, cells(columns[x.name])) for x in variable.logvars}
            positions = [np.fromiter(map(x.domain.find, ids[x]), np.int64) for x in variable.logvars]
            if all(np.all(at >= 0) for at in positions):  # and no range of ids
                points = points_of(guide, variable, positions, height(columns))
                found = Coordinates(guide).columns(points) if np.isfinite(points).any() else {}
                return Detailed(columns, {unused(axis, columns): values for axis, values in found.items()})
    return columns


def _with_gaps(values: Floats) -> Column:
    return [None if math.isnan(each) else each for each in values.tolist()] if np.isnan(values).any() else values


def _names(term: Term) -> tuple[str, ...]:
    """Of the data that it is, and of their column in a file."""
    names = (term.facts.name, term.facts.column) if isinstance(term, Lookup) else ()
    return (term.name,) if isinstance(term, Named) else tuple(filter(None, names))


def _spellings(lines: Sequence[Sites], axis: int) -> tuple[str, ...]:
    found = {_names(sites.at[axis]) for sites in lines if sites.at}
    return found.pop() if len(found) == 1 else ()


def _is_logvar(lines: Sequence[Sites], axis: int) -> bool:
    """Whether one logvar's column has this coordinate of every site."""
    columns = [
        {x.name for x, arg in zip(sites.target.variable.logvars, sites.target.args, strict=True) if arg is term}
        for sites in lines
        if isinstance(term := sites.at and sites.at[axis], Logvar)
    ]
    return len(columns) == len(lines) and bool(set.intersection(*columns))


def _is_transect(lines: Sequence[Sites], axis: int) -> bool:
    """As the second axis of `at (T, 0)` is, which says nothing."""
    terms = [sites.at[axis] for sites in lines if sites.at]
    return _is_logvar(lines, 1 - axis) and all(isinstance(term, Const) and term == terms[0] for term in terms)


def _word(heading: str) -> str:
    """`Longitude (°E)` and `long.` without their units and marks."""
    return _UNIT.sub("", fold(heading))
