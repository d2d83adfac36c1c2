"""The `pdecm` command. Each subcommand is a module with a function `command`, loaded only when it is asked for."""

import atexit
import codecs
import gc
import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

COMMANDS = {
    "run": "run",
    "check": "check",
    "explain": "explain",
    "why": "why",
    "sensitivity": "sensitivity",
    "next": "next",
    "replay": "replay",
    "fit": "fit",
    "new": "new",
    "fmt": "fmt",
    "import": "import_",
    "lsp": "lsp",
}
INTERRUPTED = 130
_REUSED_BYTES = 30_000_000  # glibc heeds no block over 32 MiB


def main() -> None:
    code: int | None = None

    @atexit.register
    def leave() -> None:
        """Registered first, so it runs last. Freeing each object would take a twentieth of a small run."""
        if code is None:  # it ended in another way
            return
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError):
                stream.flush()
        os._exit(code)

    _tune_process()
    # A stream that the caller has closed is None.
    sys.stdout, sys.stderr = (stream or io.TextIOWrapper(io.BytesIO()) for stream in (sys.stdout, sys.stderr))
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # ASCII means that nobody chose an encoding. Models are UTF-8, and their names should come out as typed.
            is_ascii = codecs.lookup(stream.encoding).name == "ascii"
            stream.reconfigure(encoding="utf-8" if is_ascii else None, errors="backslashreplace")
    try:
        code = invoke(sys.argv[1:])
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        code = INTERRUPTED
    sys.exit(code)


def _tune_process() -> None:
    """For a short life. Only the command does this: a program that imports pdecm keeps its own settings."""
    # Imports make many objects and no garbage, so collecting at the usual rate would only slow the start.
    gc.set_threshold(200_000, 20, 20)
    # OpenBLAS's idle threads spin for 2**28 cycles, on numpy's import too, on cores that other work could have.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "22")
    # Arrow's own allocator begins by clearing huge pages, and what it frees is of no use to numpy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # glibc maps fresh pages for every array that is larger than any block freed so far: see M_MMAP_THRESHOLD in
    # mallopt(3). This block is never touched, so it costs nothing, and temporary arrays then reuse their memory.
    bytes(_REUSED_BYTES)


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    import typer

    from pdecm.cli.failures import guarded
    from pdecm.cli.plain_values import PlainValuesCommand
    from pdecm.common.version import VERSION

    def print_version(wanted: bool) -> None:
        if wanted:
            print(f"pdecm {VERSION}")
            raise typer.Exit

    def pdecm(
        version: bool = typer.Option(False, "--version", callback=print_version, help="Print the version."),
    ) -> None:
        """Decisions under uncertainty about whole populations."""

    def dispatch() -> int:
        app = typer.Typer(add_completion=False, rich_markup_mode=None, callback=pdecm)
        first = arguments[0] if arguments else None
        for name in [first] if first in COMMANDS else ["run"] if first == "--version" else COMMANDS:
            app.command(name, cls=PlainValuesCommand)(import_module(f"pdecm.cli.{COMMANDS[name]}").command)
        group = typer.main.get_command(app)
        try:
            # A flag that has a value needs no converting, for which typer would import pydantic.
            with group.make_context("pdecm", list(arguments or ["--help"]), default_map={"help": False}) as context:
                group.invoke(context)
        except typer.Exit as stop:
            return stop.exit_code
        return 0

    return guarded(dispatch, as_json="--json" in arguments)
