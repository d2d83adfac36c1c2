"""A figure across scenarios or a sweep: bars, curves, or heat maps where the curves would be many."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.output.blocks import Bars, Block, Curves, Folded, HeatMap, Line
from pdecm.output.comparing.grid import Grid, told_apart
from pdecm.output.labels import Wording, in_series

MOST_CURVES = 6
MOST_MAPS = 24  # of one figure
_ALIKE = 0.1  # of the longest bar


class Charts:
    def __init__(self, grid: Grid, words: Wording) -> None:
        self._grid = grid
        self._words = words
        self._values = {name: _in_order(grid.params[name]) for name in grid.swept}
        # Numbers before names, and then the param with most values.
        axes = sorted(grid.swept, key=lambda name: (not self._is_numeric(name), -len(self._values[name])))
        self._axes = [name for name in axes if len(self._values[name]) > 1]

    def blocks(self) -> Iterator[Block]:
        """The criterion first. Another figure is drawn only if it varies."""
        grid = self._grid
        for figure in sorted(grid.headlines, key=lambda figure: figure != grid.criterion):
            if figure == grid.criterion or grid.varies(figure):
                yield from self._charts(figure)
            parts = grid.parts[figure]
            if parts and len(self._axes) == 1 and self._is_numeric(axis := self._axes[0]):
                series = {self._title(part): self._curve(part, range(len(grid.runs))) for part in parts}
                yield Curves("Expected utility by source", self._words.name(axis), "expected utility", series)
            elif parts and self._axes:
                yield Folded("Expected utility by source", partial(self._each, list(filter(grid.varies, parts))))

    def _each(self, figures: list[str]) -> Iterator[Block]:
        for figure in figures:
            yield from self._charts(figure)

    def _charts(self, figure: str) -> Iterator[Block]:
        grid, words, axes = self._grid, self._words, self._axes
        numbers = grid.numbers(figure)
        if len(numbers) < 2:
            return
        name = self._title(figure)
        title = f"{name[0].upper() + name[1:]}, by {in_series(list(map(words.name, axes))) if axes else 'scenario'}"
        curves = self._slices(axes[1:])
        if not axes or (len(axes) == 1 and not self._is_numeric(axes[0])):
            yield self._bars(title, numbers)
        elif len(curves) <= MOST_CURVES and self._is_numeric(axes[0]):
            series = {setting or name: self._curve(figure, rows) for setting, rows in curves.items()}
            yield Curves(title, words.name(axes[0]), name, series)
        else:
            yield from self._maps(name[0].upper() + name[1:], numbers)

    def _bars(self, title: str, numbers: dict[int, float]) -> Bars:
        """Scenarios whose bars would look alike are measured from the model as written."""
        labels, values = [self._grid.label(row, self._words) for row in numbers], np.array(list(numbers.values()))
        if not self._grid.swept and 0 in numbers and 0 < np.ptp(values) < _ALIKE * np.abs(values).max():
            return Bars(f"{title}: more or less than as written", labels[1:], values[1:] - values[0])
        return Bars(title, labels, values)

    def _maps(self, title: str, numbers: dict[int, float]) -> Iterator[Block]:
        """One for each setting of any further params, first the one that has the highest figure."""
        slices = self._slices(self._axes[2:])
        top = max(numbers, key=numbers.__getitem__)
        first, *others = sorted(slices, key=lambda setting: top not in slices[setting])

        def heat_map(setting: str) -> HeatMap:
            return self._heat_map(f"{title}, with {setting}" if setting else title, numbers, slices[setting])

        yield heat_map(first)
        further = in_series(list(map(self._words.name, self._axes[2:]))) if others else ""
        if len(others) >= MOST_MAPS:
            text = f"This map has the highest figure. The table has the other {len(others):,} settings of {further}."
            yield Line(text, "note")
        elif others:
            yield Folded(f"{title}, with other values of {further}", lambda: map(heat_map, others))

    def _heat_map(self, title: str, numbers: dict[int, float], rows: list[int]) -> HeatMap:
        grid, words = self._grid, self._words
        x, y = self._axes[:2]
        across, down = ({value: at for at, value in enumerate(self._values[name])} for name in (x, y))
        values = np.full((len(down), len(across)), np.nan)
        for row in rows:
            values[down[grid.params[y][row]], across[grid.params[x][row]]] = numbers.get(row, math.nan)
        xs, ys = ([grid.param_cell(name, value, words) for value in self._values[name]] for name in (x, y))
        return HeatMap(title, words.name(x), words.name(y), xs, ys, values)

    def _curve(self, figure: str, rows: Sequence[int]) -> tuple[Sequence[float] | Floats, Sequence[float] | Floats]:
        """With a gap where there is no figure."""
        xs, ys = self._grid.params[self._axes[0]], self._grid.figures[figure]
        rows = sorted(rows, key=lambda row: float(xs[row]))
        heights = [ys[row] if isinstance(ys[row], int | float) else math.nan for row in rows]
        return [float(xs[row]) for row in rows], heights

    def _slices(self, params: list[str]) -> dict[str, list[int]]:
        """The rows that share each setting of these params."""
        grid = self._grid
        slices: dict[tuple[Any, ...], list[int]] = {}
        for row, run in enumerate(grid.runs):
            slices.setdefault(tuple(run.params[name] for name in params), []).append(row)
        settings = (grid.setting(grid.runs[rows[0]], params, self._words) for rows in slices.values())
        return dict(zip(told_apart(settings), slices.values(), strict=True))

    def _title(self, figure: str) -> str:
        return self._grid.title(figure, self._words)

    def _is_numeric(self, param: str) -> bool:
        return not isinstance(self._values[param][0], str | bool)


def _in_order(values: list[Any]) -> list[Any]:
    """Numbers ascend, and names stay as they were given."""
    distinct = list(dict.fromkeys(values))
    return distinct if isinstance(distinct[0], str) else sorted(distinct)
