"""What every answer can do: be read, be JSON, be tables, be a page."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from pdecm.compiler.ir.model import Labels
from pdecm.grammar.diagnostics import Diagnostic, UsageError
from pdecm.output import text
from pdecm.output.blocks import Block, Heading
from pdecm.output.json_encoding import encode
from pdecm.output.messages import warning_line
from pdecm.output.tables import Columns, frame

if TYPE_CHECKING:
    import pandas

    from pdecm.output.files.outputs import Outputs
    from pdecm.runtime.decisions.plan import Plan

FORMAT = 1


class Presentable(ABC):
    title: str
    inputs: Callable[[], Iterable[Path]] = tuple  # the files that it was made from

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """The JSON object, in which structs may still stand for dicts."""

    @abstractmethod
    def blocks(self) -> Iterable[Block]:
        """What a person reads, the answer first."""

    def made_from(self, files: Callable[[], Iterable[Path]]) -> Self:
        """Name the files that writing it must spare."""
        self.inputs = files
        return self

    def tables(self) -> dict[str, Columns]:
        """One row for each individual, under the name of the file that `write` gives it."""
        return {}

    def documents(self) -> dict[str, str]:
        """The texts of other files for `write`, by file name."""
        return {}

    def headline(self) -> str:
        """What a page or a workbook is called."""
        return self.title

    def section(self) -> Iterator[Block]:
        """The blocks, under whatever heading they need to stand alone."""
        yield from self.blocks()

    def report(self) -> Iterator[Block]:
        """What a page or a workbook's summary says."""
        return self.section()

    def text(self) -> str:
        """What the command line prints."""
        return text.render(self.section())

    def json(self) -> dict[str, Any]:
        """What `--json` prints, as dicts and lists."""
        return msgspec.json.decode(encode(self.record()), type=dict[str, Any])

    def html(self) -> str:
        """One page that needs no other file and no network."""
        from pdecm.output.report.page import page

        return page(self.title, self.report())

    def to_pandas(self, name: str | None = None, *, details: bool = False) -> "pandas.DataFrame":
        """The table of that name, or else the first. `details` adds an action's gains and data, or a map's chances."""
        tables = self.tables()
        name = next(iter(tables), None) if name is None else name
        if name not in tables:
            missing = "there is no table" + (f" named {name}" if name else "")
            raise UsageError.at(None, missing, f"the tables are {', '.join(tables)}" if tables else None)
        return frame(tables[name], details)

    def write(self, folder: str | os.PathLike[str], *, force: bool = False, details: bool = False) -> list[Path]:
        """Write each table as a CSV file, and `run.json`, in the place of earlier results; or to a name that ends in
        `.xlsx`, a workbook. As `--out`, `--force` and `--details`.
        """
        outputs = self._outputs(Path(folder), force, details)
        with outputs.attempt():
            return outputs.write(self)

    def write_html(self, path: str | os.PathLike[str], *, force: bool = False) -> Path:
        """Write the page. As `--html` and `--force`."""
        return self.save(path, self.html(), force=force)

    def save(self, path: str | os.PathLike[str], content: str, *, force: bool = False) -> Path:
        self._outputs(None, force).save(Path(path), content)
        return Path(path)

    def _outputs(self, folder: Path | None, force: bool, details: bool = False) -> "Outputs":
        from pdecm.output.files.outputs import Outputs

        outputs = Outputs(folder, None, force, details=details)
        outputs.inputs = self.inputs
        return outputs

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        from pdecm.output.report.page import fragment

        return fragment(self.section())


class Result(Presentable):
    """The answer to one task. `status` is `exact` or `optimal` only if that is proved."""

    task: str
    status: str
    method = ""  # the name of the solver that the planner chose
    interrupted = False  # whether Ctrl-C cut it short
    warnings: tuple[Diagnostic, ...] = ()  # about the model, if this task was the first to show them
    labels = Labels()  # of that model

    @abstractmethod
    def fields(self) -> dict[str, Any]:
        """Its JSON, after `standing`."""

    def essentials(self) -> dict[str, Any]:
        """The fields that each point of a sweep reports."""
        return self.fields()

    def summary(self) -> dict[str, float | str]:
        """Its cells in a comparison of scenarios, the main figure first."""
        return {}

    def parts(self) -> dict[str, float]:
        """What its main figure is the sum of, if that is more than one thing."""
        return {}

    def plain_plan(self) -> "Plan | None":
        """For a comparison: what it does with the actions that neither queue nor see anything."""
        return None

    def work_out(self) -> None:
        """Do now the long work that `fields` and `blocks` would do when they are first asked."""

    def record(self) -> dict[str, Any]:
        return self.standing() | self.fields()

    def standing(self) -> dict[str, Any]:
        """The fields that every result has."""
        interrupted = {"interrupted": True} if self.interrupted else {}
        return {"task": self.task, "status": self.status, "method": self.method, **interrupted}

    def page_title(self) -> str:
        """For a reader who does not know the model's notation."""
        return self.title

    def section(self) -> Iterator[Block]:
        yield Heading(self.title, self.page_title())
        yield from self.warned_blocks()

    def warned_blocks(self) -> Iterator[Block]:
        yield from (warning_line(warning, self.labels) for warning in self.warnings)
        yield from self.blocks()
