"""What the model knows of each group of a domain: its observations, its fixed actions and its data."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, row_ids
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.evaluate import compute
from pdecm.compiler.ir.model import Model, Query
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Among, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import children
from pdecm.compiler.lifting.cuts import cuts_of
from pdecm.output.blocks import number
from pdecm.output.labels import Wording
from pdecm.output.vocabulary import having

MOST_SCANNED = 2_000_000  # individuals whose data is read only to name their groups
MOST_IN_SET = 3
_BITS = 52  # values of a range that one float has bits for


class Trait(Struct, frozen=True):
    """The least and the greatest value in each group; NaN if it is unknown.

    Where members differ in a value of a small range, `held` has a bit for each position that occurs.
    """

    name: str
    range: Constants | None
    low: Floats
    high: Floats
    held: Ints

    def signature(self) -> list[Floats | Ints]:
        return [self.held] if self.held.any() else [self.low, self.high]

    def phrases(self, groups: Ints, whose: Logvar | None, words: Wording) -> list[str]:
        """Empty for a group of which it says nothing. `whose` is given where a row has several logvars."""
        ids, firsts = row_ids([key[groups] for key in self.signature()], len(groups))
        everywhere = int(np.bitwise_or.reduce(self.held)), self.low.min(), self.high.max()
        subject = words.trait(self.name, whose)
        is_plain = words.is_plain(self.name)
        texts = [self._phrase(group, subject, is_plain, *everywhere) for group in groups[firsts].tolist()]
        return [texts[index] for index in ids.tolist()]

    def _phrase(self, group: int, subject: str, is_plain: bool, all_held: int, least: float, most: float) -> str:
        low = self.low[group]
        high = self.high[group]
        held = int(self.held[group])
        opening = f"{subject}:" if is_plain else subject
        if np.isnan(low):
            return f"{opening} unknown" if np.isnan(high) else ""
        if low == high:
            return having(subject, [self._label(low)], is_plain)
        if self.range is None or self.range.kind == "integer":
            return "" if (low, high) == (least, most) else f"{opening} from {_datum(low)} to {_datum(high)}"
        for is_negated, bits in sorted([(False, held), (True, all_held & ~held)], key=lambda way: way[1].bit_count()):
            if 0 < bits.bit_count() <= MOST_IN_SET and held != all_held:
                positions = np.flatnonzero(bits >> np.arange(_BITS) & 1)
                return having(subject, self.range.labels(positions), is_plain, is_negated)
        return ""

    def _label(self, value: float) -> str:
        return self.range.labels(self.range.positions(np.array([value])))[0] if self.range else _datum(value)


def _datum(value: float) -> str:
    """It tells one group from another, so it has more digits than a result: six, or all down to the cents."""
    return number(value, 6) if abs(value) < 1000 or abs(value) >= 1e15 else number(value, len(f"{abs(value):.0f}") + 2)


def traits(lowering: Lowering, domain: Constants) -> list[Trait]:
    """Those in which the domain's groups differ."""
    found = [*_known(lowering, domain), *_data(lowering, domain)]
    return [trait for trait in found if len(row_ids(trait.signature(), len(trait.low))[1]) > 1]


def _known(lowering: Lowering, domain: Constants) -> Iterator[Trait]:
    partition = lowering.groups[domain]
    firsts = partition.member(np.arange(len(partition.sizes)))
    observing = {variable.name for variable in lowering.model.variables if variable.given}
    for variable in lowering.model.variables:
        is_rule = variable.name in observing and not variable.given  # its value is a table's number, which says nothing
        if [logvar.domain for logvar in variable.logvars] == [domain] and not is_rule:
            nodes = lowering.variables.find(variable, [firsts], len(firsts))
            known = np.append(lowering.known, -1)[nodes]
            if (known >= 0).any():
                values = np.where(known < 0, np.nan, variable.range.values(known.clip(min=0)))
                is_silent = (nodes < 0) | ((known < 0) & (variable.kind == "action"))
                yield Trait(variable.name, variable.range, values, np.where(is_silent, 0, values), 0 * known)


def _data(lowering: Lowering, domain: Constants) -> Iterator[Trait]:
    partition = lowering.groups[domain]
    for name, term in data_terms(lowering.model).items():
        logvar = term.args[0]
        if not isinstance(logvar, Logvar) or logvar.domain is not domain:
            continue
        if (cuts := cuts_of(term, logvar)) is None and domain.size > MOST_SCANNED:
            continue
        at = np.arange(domain.size) if cuts is None else partition.cuts_with(cuts)
        values = np.broadcast_to(compute(term, lowering.grounder.scope(Rows({logvar: at}, np.ones(len(at))))), len(at))
        groups = partition.group_of(at)
        among = term.range if isinstance(term, Named) else term.facts.range
        low, high = np.full((2, len(partition.sizes)), [[np.inf], [np.nan]])
        with np.errstate(invalid="ignore"):
            np.minimum.at(low, groups, values)
        np.fmax.at(high, groups, values)
        held = np.zeros(len(low), np.int64)
        if among is not None and among.kind != "integer" and among.size <= _BITS and not np.isnan(low).any():
            np.bitwise_or.at(held, groups, 1 << among.positions(values))
        yield Trait(name, among, low, high, held)


def data_terms(model: Model, most_logvars: int = 1) -> dict[str, Lookup | Named]:
    """One mention of each piece of data over so many logvars, leaving out what only goes into other such data."""
    queries = [task for task in model.tasks if isinstance(task, Query)]
    stated = *model.probs, *model.parfactors, *model.utilities, *model.restricts, *model.requires, *queries
    pending: list[Term] = [term for statement in stated for term in terms_of(statement)]
    pending += [pin.where for pin in model.pins if pin.where is not None and not isinstance(pin.value, Lookup)]
    pending += [variable.where for variable in model.variables if variable.where is not None]
    pending.reverse()
    found: dict[str, Lookup | Named] = {}
    while pending:
        term = pending.pop()
        if isinstance(term, Among):
            continue
        if isinstance(term, Lookup | Named) and 0 < len(term.args) == len(_logvars_among(term.args)) <= most_logvars:
            found.setdefault(term.name if isinstance(term, Named) else term.facts.name, term)
        else:
            pending.extend(reversed(children(term)))
    return found


def _logvars_among(args: tuple[Term, ...]) -> set[Logvar]:
    return {arg for arg in args if isinstance(arg, Logvar)}
