"""`pdecm fmt`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from pdecm.cli.failures import reporting
from pdecm.grammar.source import Source

Paths = Annotated[list[Path], typer.Argument(metavar="FILE...", help="Models, or folders to search for them.")]
Check = Annotated[bool, typer.Option("--check", help="Change nothing; exit 1 if a file is not in the layout.")]
Force = Annotated[bool, typer.Option("--force", help="Rewrite a read-only file too.")]


def command(paths: Paths, check: Check = False, force: Force = False) -> None:
    """Rewrite models in the canonical layout. A file with a syntax error is left as it is."""
    code = 0
    for path in paths:
        for file in sorted(path.rglob("*.pdecm")) if path.is_dir() else [path]:
            try:
                if _format(file, write=not check, force=force):
                    print(f"{'would format' if check else 'formatted'} {file}", file=sys.stderr)
                    code = max(code, int(check))
            except typer.Exit as failure:
                code = max(code, failure.exit_code)
    raise typer.Exit(code)


def _format(file: Path, write: bool, force: bool) -> bool:
    """Whether the layout differs."""
    from pdecm.grammar.formatter import format_text
    from pdecm.output.files.writing import write_text

    with reporting():
        source = Source.read(file)
    with reporting(source=source):
        formatted = format_text(source.text)
        if write and formatted != source.text:
            write_text(file, formatted.replace("\n", "\r\n") if b"\r\n" in file.read_bytes() else formatted, force)
    return formatted != source.text
