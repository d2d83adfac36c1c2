"""A sheet as the visits of a survey, or as the truth of a field."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.common.spelling import nearest
from pdecm.datafiles import Frame, split_sheet
from pdecm.grammar.diagnostics import InfeasibleError, ModelError
from pdecm.output.surveying.appending import append_rows
from pdecm.output.surveying.coordinates import Coordinates
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.sheets import Entries, columns_of, read_sheet
from pdecm.output.surveying.trip_columns import TripColumns
from pdecm.output.tables import cells
from pdecm.runtime.surveys.advice import Advice
from pdecm.runtime.surveys.history import PENDING, Marks, read_history
from pdecm.runtime.surveys.trip_log import UNMARKED


class Sheet:
    """The survey so far, as `sites` of `planner` and their `outcomes`. An empty file is a survey not begun.

    So is a missing one, if it is to be created. Visits count even where the model observes them too.
    """

    def __init__(self, guide: Guide, path: Path | None, creating: bool = False, is_over: bool = False) -> None:
        """`is_over` ends the last round, whatever is open in it."""
        self._path = path
        sheet = read_sheet(path, guide.sampled) if path and _is_begun(path, creating) else []
        self._found_by = columns_of([sheet[0].variable]) if sheet else []
        self._table = sheet[0].table if sheet else None
        parts = [_reports(guide, entries) for entries in sheet]
        rows, nodes, outcomes = np.concatenate([np.zeros((3, 0), np.int64), *parts], axis=1)
        self.planner, sites = guide.planner(nodes, outcomes)
        _note_reading(self.planner, sheet)
        rows, sites, outcomes = (part[sites >= 0] for part in (rows, sites, outcomes))
        filled = np.bincount(rows, outcomes != PENDING)[rows] > 0
        self._columns = TripColumns(self.planner, self._table)
        marks = self._columns.read(rows, is_over)
        self._blank = set(zip(sites[~filled].tolist(), marks.rounds[~filled].tolist(), strict=True))
        # A blank row that could be for several PRVs does not say which was asked for, so the policy is asked again.
        kept = np.flatnonzero((outcomes != PENDING) | (np.bincount(rows)[rows] == 1))
        order = kept[np.argsort(rows[kept], kind="stable")]
        self.sites = sites[order]
        self.outcomes = outcomes[order]
        self.marks = marks.take(order)

    def append(self, advice: Advice) -> int:
        """Add a blank row for each site that has none. Returns how many were added."""
        assert self._path
        batch = advice.batch
        crews = {
            site: crew for crew, trip in enumerate(advice.trips) for site in trip if not self._has_row(site, advice)
        }
        sites = list(crews)
        columns = self.planner.rows(sites)
        if self._found_by:  # it need not have a column for a PRV that is not asked for
            columns = {name: columns[name] for name in columns_of(list(map(self.planner.variable, batch)))}
        of_trips = self._of_trips(advice, crews)
        columns = {**columns, **of_trips}
        axes = Coordinates(self.planner).headings(self._table)
        places = self.planner.survey.rules.places[sites][:, list(axes.values())].tolist()
        located: dict[tuple[str, ...], list[float]] = {}  # sites that differ only in their PRV share a row
        for row, place in zip(zip(*map(cells, columns.values()), strict=True), places, strict=True):
            if row not in located or np.isnan(located[row]).any():
                located[row] = place
        rows = [[*row, *("" if math.isnan(each) else each for each in place)] for row, place in located.items()]
        append_rows(self._path, [*columns, *axes], rows, self._found_by, list(of_trips))
        return len(rows)

    def _has_row(self, site: int, advice: Advice) -> bool:
        """Where trips are kept apart, a blank row of an earlier round, or of a blank form, is none."""
        if not self.planner.survey.rules.has_field_rules:
            return (site, UNMARKED) in self._blank
        is_asked_again = (site, UNMARKED) in self._blank and site not in self.sites
        return is_asked_again or site in advice.history.pending or (site, advice.history.mark) in self._blank

    def _of_trips(self, advice: Advice, crews: dict[int, int]) -> dict[str, list[str]]:
        """The user's own sheet gets a column for the round only once it would be misread without."""
        rules = self.planner.survey.rules
        headings = self._columns
        columns = {}
        if rules.crews > 1:
            columns[headings.crew] = list(map(headings.name, crews.values()))
        if rules.has_field_rules and (
            not self._table or headings.has(headings.round) or self._is_misread(advice, crews)
        ):
            columns[headings.round] = [str(advice.history.mark + 1)] * len(crews)
        return columns

    def _is_misread(self, advice: Advice, crews: dict[int, int]) -> bool:
        rules = self.planner.survey.rules
        added = np.fromiter(crews, np.int64)
        named = np.fromiter(crews.values(), np.int64) if rules.crews > 1 else np.full(len(added), UNMARKED)
        marks = Marks(np.full(len(self.sites) + len(added), UNMARKED), np.append(self.marks.crews, named))
        outcomes = np.append(self.outcomes, np.full(len(added), PENDING))
        history = read_history(rules, np.append(self.sites, added), outcomes, marks)
        return (history.rounds, history.awaited) != (advice.history.rounds, advice.trips)


def read_truth(guide: Guide, source: Path | Frame) -> Ints:
    """A value or -1 for each declared node."""
    reconstructed = [selection.target.variable for selection in guide.task.reconstruct]
    if guide.criterion.ends_in_plan or guide.task.finds:  # any PRV may bear on what a plan earns, or on what is found
        reconstructed = [*guide.sampled, *(each for each in guide.variables.families if each.kind == "prv")]
    truth = np.full(guide.variables.declared, -1)
    sheet = read_sheet(source, list(dict.fromkeys([*reconstructed, *guide.sampled])))
    _note_reading(guide, sheet)
    for entries in sheet:
        nodes = _checked_nodes(guide, entries)
        filled = entries.values >= 0
        truth[nodes[filled]] = entries.values[filled]
    return truth


def similar_file(path: Path) -> str | None:
    """The name of another file in the same folder, of which this one's may be a mistyping."""
    return nearest(path.name, [other.name for other in path.parent.glob("[!.]*") if other.name != path.name])


def _note_reading(guide: Guide, sheet: Sequence[Entries]) -> None:
    if sheet and (reading := sheet[0].table.reading()) not in guide.readings:
        guide.readings = (*guide.readings, reading)


def _is_begun(source: Path, creating: bool) -> bool:
    path = split_sheet(source)[0]
    if os.path.exists(path):
        return not path.is_file() or path.stat().st_size > 0
    if creating:
        return False
    hint = "to begin a survey, add --append, which creates the sheet"
    if near := similar_file(path):
        hint = f"did you mean `{near}`? Or, {hint}"
    raise ModelError.at(None, f"{path} does not exist", hint)


def _reports(guide: Guide, entries: Entries) -> Ints:
    """The row, the node and the outcome of each cell."""
    nodes = _checked_nodes(guide, entries)
    sites = guide.sites_of(nodes)
    for place in np.flatnonzero((sites < 0) & (entries.values >= 0) & (guide.survey.lowering.known[nodes] < 0))[:1]:
        message = f"{entries.name(place)} is not a site of {guide.task.name}"
        raise entries.table.error(int(entries.rows[place]), message, "`observe` it in the model, or widen `sites`")
    return np.stack([entries.rows, nodes, entries.values])


def _checked_nodes(guide: Guide, entries: Entries) -> Ints:
    lowering = guide.survey.lowering
    nodes = entries.nodes(guide.variables)
    known = lowering.known[nodes]
    for place in np.flatnonzero((entries.values >= 0) & (known >= 0) & (known != entries.values))[:1]:
        here, there = entries.variable.range.labels(np.array([entries.values[place], known[place]]))
        error = entries.table.error(int(entries.rows[place]), f"{entries.name(place)} is {here} there")
        span = lowering.model.pins[lowering.pinned_by[nodes[place]]].span
        raise InfeasibleError.at(span, f"{error}, but is observed to be {there} here")
    return nodes
