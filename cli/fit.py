"""`pdecm fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pdecm.cli import flags
from pdecm.cli.session import opened

Params = Annotated[
    list[str] | None, Argument(metavar="[PARAM]...", help="The params to fit; by default, all that have a prior.")
]
Sheet = Annotated[Path | None, Option("--sheet", metavar="FILE", help="More evidence, as CSV or Excel.")]


def command(
    file: flags.File,
    params: Params = None,
    sheet: Sheet = None,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    exact: flags.Exact = False,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
    seed: flags.Seed = 0,
) -> None:
    """Learn params from the evidence."""
    with opened(file, define, statements, as_json, memory_limit=memory_limit, fitted=params or ()) as session:
        with session.options(exact=exact, method=method, seed=seed) as chosen:
            result = session.model.fit_with(params or (), sheet, chosen)
        session.present(result)
