"""Every way in which a command can fail ends here, as a message and an exit code."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

import typer

from pdecm.grammar.diagnostics import Diagnostic, LimitError, PdecmError, UsageError
from pdecm.grammar.source import Source
from pdecm.output.json_encoding import encode

MOST_SHOWN = 50
INTERRUPTED = 130
CLOSED_PIPE = 141  # what a shell reports for any program whose reader has left
NO_SOURCE = Source("")

_ADVICE = {
    errno.ENOSPC: "free some space, or write somewhere else",
    errno.EACCES: "check the permissions of the file and its folder, and that no other program has it open",
    errno.EEXIST: "name a folder there, not a file",
    errno.EISDIR: "name a file there, not a folder",
    errno.EROFS: "write somewhere else",
}


class Unwritten(KeyboardInterrupt):
    """Ctrl-C came while the files were written. The answer's JSON, if that is wanted, can still be printed."""

    def __init__(self, record: dict[str, object] | None) -> None:
        self.record = record


def guarded(work: Callable[[], int], as_json: bool) -> int:
    """The exit code of the work, whatever happens to it."""
    try:
        with reporting(as_json):
            code = work()
            sys.stdout.flush()
            return code
    except typer.Exit as stop:
        return stop.exit_code
    except BrokenPipeError:
        _drop_output()
        return CLOSED_PIPE
    except KeyboardInterrupt as stop:
        if as_json:
            record = stop.record if isinstance(stop, Unwritten) else None
            with suppress(OSError):
                print_json((record or {"format": 1}) | {"interrupted": True})
        raise


@contextmanager
def reporting(as_json: bool = False, source: Source = NO_SOURCE) -> Iterator[None]:
    """Report a failure of the block against this source, and exit."""
    try:
        yield
    except (typer.Exit, BrokenPipeError):
        raise
    except Exception as problem:
        error = explained(problem)
        try:
            if as_json:
                print_json({"format": 1, "errors": _records(source, error.diagnostics)})
            sys.stdout.flush()
        except OSError:
            _drop_output()
            as_json = False
        if not as_json:
            warn(source, error.diagnostics)
        raise typer.Exit(error.exit_code) from None


def warn(source: Source, diagnostics: Sequence[Diagnostic]) -> None:
    for diagnostic in diagnostics[:MOST_SHOWN]:
        head, newline, rest = source.render(diagnostic).partition("\n")
        if coloured(sys.stderr.isatty()):
            head = typer.style(head, fg="red" if diagnostic.severity == "error" else "yellow", bold=True)
        print(head + newline + rest, file=sys.stderr)
    if len(diagnostics) > MOST_SHOWN:
        print(f"... and {len(diagnostics) - MOST_SHOWN:,} more", file=sys.stderr)


def print_json(record: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(encode(record))
    sys.stdout.buffer.write(b"\n")


def coloured(is_terminal: bool) -> bool:
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def _records(source: Source, diagnostics: Iterable[Diagnostic]) -> list[dict[str, str | int | None]]:
    records = [source.record(diagnostic) for diagnostic in diagnostics if diagnostic.severity == "error"]
    return [record | {"file": None} for record in records] if source is NO_SOURCE else records


def explained(problem: Exception) -> PdecmError:
    if isinstance(problem, PdecmError):
        return problem
    if isinstance(problem, typer.TyperException):
        context = getattr(problem, "ctx", None)
        hint = f"see `{context.command_path if context else 'pdecm'} --help`"
        return UsageError.at(None, problem.format_message(), hint)
    if os.environ.get("PDECM_DEBUG"):
        raise problem
    if isinstance(problem, OSError):
        place = problem.filename or "the output"
        return PdecmError.at(None, f"{place}: {problem.strerror or problem}", _ADVICE.get(problem.errno or 0))
    if isinstance(problem, MemoryError):
        hint = "allow it more, or use smaller domains, on which `pdecm explain` shows the statement that costs most"
        return LimitError.at(None, "out of memory", hint)
    if isinstance(problem, RecursionError):
        return LimitError.at(None, "the model nests too deeply", "split its longest expression")
    hint = "this is a fault in pdecm; set PDECM_DEBUG=1 to see where, and please report it"
    return PdecmError.at(None, f"internal error: {type(problem).__name__}: {problem}", hint)


def _drop_output() -> None:
    """Keep the interpreter from failing once more on what is left in the buffer."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
