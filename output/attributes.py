"""What a model has read about the individuals on some lines of a table: their data, and what was observed of them."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Logvar, Lookup, Named
from pdecm.output.group_labels import data_terms
from pdecm.output.labels import Wording
from pdecm.output.members import Runs
from pdecm.output.tables import Coded, Column


class Attribute(Struct, frozen=True, eq=False):
    name: str
    range: Constants | None  # None for a number
    values: Floats  # for each line; NaN where it is not known
    whose: Logvar | None  # where a line has two individuals that it could be about

    def title(self, words: Wording) -> str:
        return words.trait(self.name, self.whose)

    def column(self, words: Wording) -> Column:
        if self.range is None:
            return self.values
        positions, codes = np.unique(self.range.positions(self.values), return_inverse=True)
        labels = [words.value(self.name, label) for label in self.range.labels(positions[positions >= 0])]
        return Coded([""] * (len(positions) - len(labels)) + labels, codes)


def attributes(lowering: Lowering, runs: Runs) -> list[Attribute]:
    """A line that is a range of individuals has no data, since they may differ in some that the model does not use."""
    return [*_data(lowering, runs), *_observed(lowering, runs)] if runs else []


def _data(lowering: Lowering, runs: Runs) -> Iterator[Attribute]:
    model = lowering.model
    terms: dict[str, Lookup | Named] = {each.facts.name: each for each in model.data}
    terms |= {name: term for name, term in data_terms(model, len(runs)).items() if isinstance(term, Named)}
    for name, term in terms.items():
        logvars = [arg for arg in term.args if isinstance(arg, Logvar)]
        for own, whose in _matches(logvars, runs):
            positions = {logvar: runs[mine][0] for logvar, mine in zip(logvars, own, strict=True)}
            is_one = np.all([runs[mine][0] == runs[mine][1] for mine in own], axis=0)
            values = compute(term, lowering.grounder.scope(Rows(positions, np.ones(len(is_one)))))
            among = term.range if isinstance(term, Named) else term.facts.range
            yield Attribute(name, among, np.where(is_one, values, np.nan), whose)


def _observed(lowering: Lowering, runs: Runs) -> Iterator[Attribute]:
    for variable in dict.fromkeys(pin.target.variable for pin in lowering.model.pins):
        for own, whose in _matches(variable.logvars, runs) if variable.kind == "prv" else ():
            positions = [runs[mine][0] for mine in own]
            known = np.append(lowering.known, -1)[lowering.variables.find(variable, positions, len(positions[0]))]
            values = np.where(known < 0, np.nan, variable.range.values(known.clip(min=0)))
            yield Attribute(variable.name, variable.range, values, whose)


def _matches(logvars: Sequence[Logvar], runs: Runs) -> Iterator[tuple[Sequence[Logvar], Logvar | None]]:
    """The lines' logvars that can stand for these: each one of its domain, or for several the first that fit."""
    ways = product(*([mine for mine in runs if mine.domain is logvar.domain] for logvar in logvars))
    fitting = [way for way in ways if 0 < len(set(way)) == len(way)]
    if len(logvars) == 1 and len(fitting) > 1:
        yield from ((way, way[0]) for way in fitting)
    elif fitting:
        yield fitting[0], None
