"""The comparison as it is read: the verdict, and then every run in a table and in charts."""

from collections.abc import Iterable, Iterator
from typing import Any

from pdecm.output.blocks import Block, Folded, Gloss, Heading, Line, Table
from pdecm.output.comparing.digest import Tally, tallies_of
from pdecm.output.comparing.grid import Grid, told_apart
from pdecm.output.comparing.winner import verdict
from pdecm.output.labels import Wording, in_series
from pdecm.output.tables import Columns, cells

MOST_ROWS = 100  # in a terminal
MOST_FIGURES = 10
MOST_ABREAST = 5  # scenarios that each get a column of a page
_VERDICT = Heading("Which scenario does best")
_SIDE_BY_SIDE = Heading("Comparison of scenarios")
_STATUSES = {"optimal": "optimal plan", "feasible": "best plan found", "approximate": "estimate"}
_INFEASIBLE = Gloss("“Infeasible” means that the limits and requirements cannot all be met.")

_Named = list[tuple[str, list[Any]]]


def terminal_blocks(grid: Grid) -> Iterator[Block]:
    words = Wording(grid.base.model)
    yield Heading(f"Sweep of {', '.join(grid.swept)}") if grid.swept else _VERDICT
    yield from verdict(grid, words)
    yield from [] if grid.swept else [_SIDE_BY_SIDE]
    hidden = grid.details[max(MOST_FIGURES - len(grid.headlines), 0) :]
    columns = grid.columns() | {figure: grid.cells(figure) for figure in grid.headlines}
    columns |= {name: _param_cells(grid, name, words) for name in grid.params}
    names = [name for name in columns if name not in hidden]
    titles = told_apart(words.column(name) if name == "EU" else name for name in names)
    shown: Columns = {title: cells(columns[name], slice(MOST_ROWS)) for title, name in zip(titles, names, strict=True)}
    yield Table("", shown, max(len(grid.runs) - MOST_ROWS, 0))
    if hidden:
        yield Line(f"--html and --out have {len(hidden):,} more column{'s' * (len(hidden) > 1)}.", "note")


def page_blocks(grid: Grid, details: Iterable[Block]) -> Iterator[Block]:
    """The verdict's folds come after the runs' details, since paper has them open."""
    from pdecm.output.comparing.charts import Charts

    words = Wording(grid.base.model, on_page=True)
    yield Heading(f"Varying {in_series(list(map(words.name, grid.swept)))}") if grid.swept else _VERDICT
    findings = list(verdict(grid, words))
    yield from (block for block in findings if not isinstance(block, Folded))
    yield from [_INFEASIBLE] if "infeasible" in grid.statuses else []
    if "meu" in grid.tasks:
        from pdecm.output.views.best_plan import UTILITY_GLOSS

        yield UTILITY_GLOSS
    if grid.swept:
        yield from Charts(grid, words).blocks()
        yield _table("Every case that was tried", _columns(grid, words))
    else:
        yield _SIDE_BY_SIDE
        yield _scenario_table(grid, words)
        yield from Charts(grid, words).blocks()
    yield from details
    yield from (block for block in findings if isinstance(block, Folded))


def _scenario_table(grid: Grid, words: Wording) -> Table:
    """A few scenarios stand abreast, since there are more figures than a sheet has room for across."""
    labels = [grid.label(row, words) for row in range(len(grid.runs))]
    columns = _columns(grid, words)
    if len(labels) > MOST_ABREAST:
        return _table("", [("scenario", labels), *columns])
    across = ([column[row] for _, column in columns] for row in range(len(labels)))
    return _table("", [("", [name for name, _ in columns]), *zip(labels, across, strict=True)])


def _table(title: str, columns: _Named) -> Table:
    names = told_apart(name for name, _ in columns)
    return Table(title, {name: column for name, (_, column) in zip(names, columns, strict=True)})


def _columns(grid: Grid, words: Wording) -> _Named:
    columns = [(words.name(name), _param_cells(grid, name, words)) for name in grid.params]
    for figure in grid.headlines:
        columns.append((grid.title(figure, words), grid.cells(figure)))
        columns += [(f"of which {grid.title(part, words)}", grid.figures[part]) for part in grid.parts[figure]]
    tallies = _tallies(grid)
    for name, column in tallies.items():
        columns += _action_columns(name, column, words)
    for figure in grid.details:
        position, key = grid.origins[figure]
        if grid.tasks[position] != "meu" or key.partition(" = ")[0] not in tallies:
            columns.append((grid.title(figure, words), grid.figures[figure]))
    return [*columns, ("status", [_status(grid, row) for row in range(len(grid.runs))])]


def _status(grid: Grid, row: int) -> str:
    """The plan's, if there is one, and then whether anything else is estimated."""
    status = grid.statuses[row]
    ranked = grid.answer(grid.runs[row], grid.origins[grid.criterion][0]) if grid.criterion else None
    if not ranked or status in ("infeasible", "interrupted"):
        return _STATUSES.get(status, status)
    has_estimates = ranked.status != "approximate" and any(
        result.status == "approximate" for result in grid.runs[row].results
    )
    return _STATUSES.get(ranked.status, ranked.status) + ", with estimates" * has_estimates


def _param_cells(grid: Grid, name: str, words: Wording) -> list[Any]:
    shown = {value: grid.param_cell(name, value, words) for value in set(grid.params[name])}
    return list(map(shown.__getitem__, grid.params[name]))


def _tallies(grid: Grid) -> dict[str, list[Tally | None]]:
    if "meu" not in grid.tasks:
        return {}
    answers = (grid.answer(run, grid.tasks.index("meu")) for run in grid.runs)
    rows = [tallies_of(answer) if answer else {} for answer in answers]
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _action_columns(name: str, tallies: list[Tally | None], words: Wording) -> _Named:
    known = list(filter(None, tallies))
    if known[0].only is not None:
        return [(words.name(name), [each and words.value(name, each.only or "") for each in tallies])]
    if known[0].total is not None:
        return [(f"{words.name(name)}, in all", [each and each.total for each in tallies])]
    return [
        (
            f"{words.name(name) if value == 'true' else words.setting(name, value)} (how many)",
            [each and each.counts.get(value, 0) for each in tallies],
        )
        for value in dict.fromkeys(value for each in known for value in each.counts)
    ]
