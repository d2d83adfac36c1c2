"""`pdecm why`."""

from typing import Annotated

from typer import Argument

from pdecm.cli import flags
from pdecm.cli.session import opened
from pdecm.output.files.outputs import Outputs

Choice = Annotated[str, Argument(metavar="CHOICE", help='What to force, as in a `fix`: "Icu(p2) = true".')]


def command(
    file: flags.File,
    choice: Choice,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    out: flags.Out = None,
    details: flags.Details = False,
    html: flags.Html = None,
    force: flags.Force = False,
    time_limit: flags.TimeLimit = None,
    gap: flags.Gap = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
) -> None:
    """Say what it would cost to force a choice, and what else would change."""
    from pdecm.output.files.foreseen import plan_tables

    outputs = Outputs(out, html, force, details=details)
    with opened(file, define, statements, as_json, outputs, memory_limit) as session:
        model = session.model
        outputs.foresee(plan_tables(model.checked))
        with session.options(time_limit=time_limit, method=method, gap=gap) as chosen:
            result = model.why_with(choice, chosen)
        session.present_run(model.run_of([result]))
