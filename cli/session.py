"""The steps that every command on a model takes: load it, set the options, show what came out."""

import gc
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from pdecm.cli.failures import INTERRUPTED, Unwritten, coloured, explained, print_json, reporting, warn
from pdecm.grammar.diagnostics import UsageError
from pdecm.grammar.source import Source
from pdecm.output.files.outputs import Outputs

if TYPE_CHECKING:
    from pdecm.cli.progress import Bar
    from pdecm.model import Model
    from pdecm.output.blocks import Block
    from pdecm.output.result import Presentable, Result
    from pdecm.output.runs import Run
    from pdecm.runtime.planner.options import Options

_STYLES: dict[str, dict[str, Any]] = {
    "heading": {"bold": True, "underline": True},
    "answer": {"bold": True},
    "warning": {"bold": True, "fg": "yellow"},
    "note": {"dim": True},
}


@contextmanager
def opened(
    file: Path,
    defines: Sequence[str] | None = None,
    statements: Sequence[str] | None = None,
    as_json: bool = False,
    outputs: Outputs | None = None,
    memory_limit: float | None = None,
    fitted: Sequence[str] = (),
) -> Iterator["Session"]:
    """Whatever fails in loading the model, or in the block, is shown at its place in the file."""
    from pdecm.cli.progress import Bar
    from pdecm.model import Model
    from pdecm.running.opening import parsed, read, with_statements

    _set_modules_aside()
    outputs = outputs or Outputs(None, None)
    with outputs.attempt():
        with reporting(as_json, Source("", file)):
            written = read(file)
        with reporting(as_json, written):
            source = with_statements(parsed(written), statements or (), "--with")
        with reporting(as_json, source), closing(Bar()) as bar:
            bar.open()
            params = dict(assignment(text, "-D") for text in defines or ())
            model = Model(source, params, {}, memory_limit, bar.show, fitted)
            if model.warnings and not as_json:
                with bar.hidden():
                    warn(source, model.warnings)
            outputs.inputs = model.files
            outputs.foresee(())
            yield Session(model, as_json, outputs, bar)


@cache
def _set_modules_aside() -> None:
    """What has been imported stays to the end, so the garbage collector need not go through it again and again."""
    gc.freeze()


def assignment(text: str, flag: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name.strip():
        raise UsageError.at(None, f"{flag} takes NAME=VALUE, not `{text}`")
    return name.strip(), value


class Session:
    """Files are written even if nobody reads the text, and the text is shown even if a file cannot be written."""

    def __init__(self, model: "Model", as_json: bool, outputs: Outputs, bar: "Bar") -> None:
        from pdecm.output.text import Transcript

        self.model = model
        self.bar = bar
        self._as_json = as_json
        self._outputs = outputs
        self._transcript = Transcript(_paint)
        self._results_shown = 0
        self._is_all_shown = as_json
        self._unprintable: OSError | None = None

    def options(self, **settings: Any) -> AbstractContextManager["Options"]:
        """The runtime's options, with the progress bar and the cores or cluster to work on."""
        return self.model.configured(report=self.bar.show, **settings)

    def show(self, result: "Result") -> None:
        """One of a run's results, before its later tasks begin."""
        self.phase("Describing the result")
        if self._as_json:
            result.work_out()
        else:
            self._print(result.section())
            self._results_shown += 1

    def phase(self, activity: str) -> None:
        from pdecm.runtime.planner.options import Progress

        self.bar.show(Progress(activity))

    def present(self, answer: "Presentable") -> None:
        self._deliver(answer, *self._prepare(answer, answer.section()))

    def present_run(self, run: "Run") -> None:
        """What `show` has left, and the files. The command ends as the run did: done, interrupted or failed."""
        error = explained(run.failure) if run.failure else None
        if error:
            run.errors = error.diagnostics
            self._outputs = Outputs(None, None)  # a part of a run must not take the place of an earlier whole one
        try:
            record, page = self._prepare(run, run.blocks_after(self._results_shown))
        except KeyboardInterrupt:
            if run.interrupted:
                raise
            run.interrupted = True  # which makes its page a quick one
            record, page = self._prepare(run, run.blocks_after(self._results_shown))
        self._deliver(run, record, page)
        if error:
            if not self._as_json:
                warn(run.source, error.diagnostics)
            raise typer.Exit(error.exit_code)
        if run.interrupted:
            print("interrupted", file=sys.stderr)
            raise typer.Exit(INTERRUPTED)

    def _prepare(self, answer: "Presentable", blocks: Iterable["Block"]) -> tuple[dict[str, Any] | None, str | None]:
        """Print the text, and make the JSON and the page if they are wanted."""
        self.phase("Describing the result")
        if not self._is_all_shown:
            self._print(blocks)
            self._is_all_shown = True
        record = answer.record() if self._as_json else None
        if not self._outputs.html:
            return record, None
        self.phase("Writing the report")
        return record, answer.html()

    def _deliver(self, answer: "Presentable", record: dict[str, Any] | None, page: str | None) -> None:
        outputs = self._outputs
        self.phase("Writing the files")
        try:
            written = outputs.write(answer, record, page)
        except KeyboardInterrupt as stop:
            raise Unwritten(record) from stop
        self.bar.close()
        if self._unprintable:
            raise self._unprintable
        if self._as_json:
            print_json(record)
        elif written:
            print("\nWrote " + ", ".join(map(str, written)), file=sys.stderr)
        if outputs.removed and not self._as_json:
            print("Removed an earlier run's " + ", ".join(map(str, outputs.removed)), file=sys.stderr)
        for path in outputs.kept:
            print(f"Kept {path}, which is from an earlier run", file=sys.stderr)

    def _print(self, blocks: Iterable["Block"]) -> None:
        if self._unprintable or not (text := self._transcript.continued(blocks)):
            return
        try:
            with self.bar.hidden():
                print(text, flush=True)
        except OSError as problem:
            self._unprintable = problem
            if not (self._outputs.out or self._outputs.workbook or self._outputs.html):
                raise


def _paint(text: str, tone: str) -> str:
    return typer.style(text, **_STYLES[tone]) if tone in _STYLES and coloured(sys.stdout.isatty()) else text
