"""Who gets what: the individuals of a plan, with what each one's action gains, its rank, and their data."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask
from pdecm.compiler.ir.queues import idle_position
from pdecm.output.attributes import Attribute, attributes
from pdecm.output.blocks import Block, Gloss, Table
from pdecm.output.digits import as_typed
from pdecm.output.labels import NOTATION, Wording
from pdecm.output.members import MemberLines, member_lines
from pdecm.output.tables import Coded, Column, Columns, Expandable, unused
from pdecm.output.views.individuals import fitting_a_page
from pdecm.output.views.stretches import ActionStretches
from pdecm.runtime.decisions.plan import Plan

Gains = Callable[[], Floats]  # over the idle value, for each stretch of a plan; NaN where that is not known

_FEW_VALUES = 20  # of a column by which a plan is summed
_FEW_NUMBERS = 6  # likewise, where they are measurements
_FEW_CHOICES = 6  # values of an action that each get a column there
_GAIN = "The gain is the expected utility that would be lost if this one were left alone, and all else stayed as it is."


class Roster:
    """Of one action."""

    def __init__(self, plan: Plan, part: ActionStretches, gains: Gains | None) -> None:
        self._lowering = plan.lowering
        self._part = part
        self._action = part.action
        self._skips = plan.skips[part.stretches]
        self._all_gains = gains
        self._idle = idle_position(plan.lowering.model, part.action)
        self._is_active: Mask = part.values != self._idle

    def table(self) -> Expandable:
        """In the model's notation, with a line for each individual."""
        everyone = self._lines(self._part.counts)
        is_on_pairs = len(self._action.logvars) > 1

        def detailed(for_sheet: bool) -> Columns:
            lines = self._active if for_sheet and is_on_pairs else everyone
            ranks = np.full(len(lines.origin), None, object)
            order = self._best_first(lines)
            ranks[order] = np.arange(1, len(order) + 1).tolist()
            columns = self._plain(lines, NOTATION)
            columns[unused("gain", columns)] = self._gains[lines.origin]
            columns[unused("rank", columns)] = ranks
            for each in attributes(self._lowering, lines.runs):
                columns[unused(each.title(NOTATION), columns)] = each.column(NOTATION)
            return columns

        return Expandable(self._plain(everyone, NOTATION), detailed)

    def page_blocks(self) -> Iterator[Block]:
        if self._action.logvars and self._is_active.any():
            words = Wording(self._lowering.model, on_page=True)
            yield from self._listing(words)
            yield from self._sums(words)

    @cached_property
    def _gains(self) -> Floats:
        known = self._all_gains()[self._part.stretches] if self._all_gains else np.nan
        return np.where(self._is_active, known, 0.0)

    @cached_property
    def _active(self) -> MemberLines:
        return self._lines(self._part.counts * self._is_active)

    def _lines(self, counts: Ints) -> MemberLines:
        """Of the first so many members of each stretch."""
        return member_lines(self._lowering.groups, self._part.rows, self._skips, counts)

    def _best_first(self, lines: MemberLines) -> Ints:
        """Those that are not idle. Ties, and those whose gain is not known, stay in the order of their ids."""
        active = np.flatnonzero(self._is_active[lines.origin])
        return active[np.argsort(-self._gains[lines.origin[active]], kind="stable")]

    def _plain(self, lines: MemberLines, words: Wording) -> Columns:
        columns: Columns = {}
        for name, ids in lines.columns.items():
            columns[unused(words.name(name), columns)] = ids
        values, codes = self._part.taken()
        columns[unused(words.name(self._action.name), columns)] = Coded(
            words.values(self._action, values), codes[lines.origin]
        )
        return columns

    def _listing(self, words: Wording) -> Iterator[Block]:
        counts = self._part.counts * self._is_active
        order = np.argsort(-self._gains, kind="stable")
        listed = np.zeros_like(counts)
        listed[order] = fitting_a_page(counts[order])
        lines = self._lines(listed)
        lines = lines.taken(self._best_first(lines))
        gains = self._gains[lines.origin]
        is_ranked = not np.isnan(gains).all()
        # An id is a name, which takes no separator of thousands.
        columns: Columns = {name: _as_names(column) for name, column in self._plain(lines, words).items()}
        if is_ranked:
            columns[unused("rank", columns)] = np.arange(1, len(gains) + 1)
            columns[unused("gain", columns)] = gains
        for each in attributes(self._lowering, lines.runs):
            if not np.isnan(each.values).all():
                columns[unused(each.title(words), columns)] = readable(each, words)
        total = sum(counts.tolist())
        extent = f"all {total:,}{', best first' * is_ranked}" if total > 1 else "the only one"
        yield Table(f"Who gets what ({words.name(self._action.name)}): {extent}", columns, total - len(gains))
        yield from [Gloss(_GAIN)] if is_ranked else []

    def _sums(self, words: Wording) -> Iterator[Table]:
        """By each attribute with a few values. Pairs are counted only where they are not idle."""
        is_on_pairs = len(self._action.logvars) > 1
        lines = self._active if is_on_pairs else self._lines(self._part.counts)
        counted = self._counted(lines, words)
        if not is_on_pairs:
            counted[unused("in all", counted)] = lines.sizes
        keys = attributes(self._lowering, lines.runs)
        for logvar, (first, last) in lines.runs.items() if is_on_pairs else ():
            values = np.where(first == last, logvar.domain.values(first), np.nan)
            keys.append(Attribute(logvar.name, logvar.domain, values, None))
        for key in keys:
            values, owners = np.unique(key.values, return_inverse=True)
            most = _FEW_NUMBERS if key.range is None else _FEW_VALUES
            if 1 < len(values) <= min(most, lines.sizes.sum() / 2):
                names = readable(Attribute(key.name, key.range, values, key.whose), words, "unknown")
                columns: Columns = {key.title(words): names}
                for name, amounts in counted.items():
                    columns[unused(name, columns)] = np.bincount(owners, amounts, len(values))
                yield Table(f"Totals by “{key.title(words)}”", columns)

    def _counted(self, lines: MemberLines, words: Wording) -> dict[str, Floats]:
        """What each line adds to each column of a sum."""
        action = self._action
        values = self._part.values[lines.origin]
        taken = np.unique(self._part.values[self._is_active])
        if action.range.kind != "integer" and len(taken) <= _FEW_CHOICES:
            names = [words.setting(action.name, label) for label in action.range.labels(taken)]
            return {name: lines.sizes * (values == value) for name, value in zip(names, taken, strict=True)}
        counted = {f"acted on ({words.name(action.name)})": lines.sizes * self._is_active[lines.origin]}
        if action.range.kind == "integer":
            counted[f"total {words.name(action.name)}"] = lines.sizes * action.range.values(values)
        return counted


def _as_names(column: Column) -> Column:
    return column.astype(str) if isinstance(column, np.ndarray) else column


def readable(attribute: Attribute, words: Wording, missing: str = "") -> Column:
    """For a person."""
    column = attribute.column(words)
    if isinstance(column, Coded):
        return Coded([label or missing for label in column.labels], column.codes)
    return [each if each == each else missing or None for each in as_typed(attribute.values.tolist())]
