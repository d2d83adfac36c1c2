"""`pdecm run`."""

from typing import Annotated

from typer import Option

from pdecm.cli import flags
from pdecm.cli.session import assignment, opened
from pdecm.output.files.outputs import Outputs

Sweep = Annotated[
    list[str] | None,
    Option("--sweep", metavar="NAME=VALUES", help="Run for each of 0..40:5, or of 1,2,5. Several make a grid."),
]


def command(
    file: flags.File,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    out: flags.Out = None,
    details: flags.Details = False,
    html: flags.Html = None,
    force: flags.Force = False,
    sweep: Sweep = None,
    exact: flags.Exact = False,
    time_limit: flags.TimeLimit = None,
    gap: flags.Gap = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
    policy: flags.Policy = None,
    episodes: flags.Episodes = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    cluster: flags.Cluster = None,
) -> None:
    """Do a model's tasks, and those of its scenarios."""
    from pdecm.compiler.ir.model import Query
    from pdecm.output.files.foreseen import run_tables

    outputs = Outputs(out, html, force, details=details)
    with opened(file, define, statements, as_json, outputs, memory_limit) as session:
        model = session.model
        outputs.foresee(["scenarios"] if sweep else run_tables(model.checked))
        with session.options(
            exact=exact,
            time_limit=time_limit,
            gap=gap,
            method=method,
            policy=policy,
            episodes=episodes,
            seed=seed,
            jobs=jobs,
            cluster=cluster,
        ) as chosen:
            swept = [assignment(text, "--sweep") for text in sweep or ()]
            # A query on individuals would make run.json as large as the points times the data.
            is_recorded = out and not any(isinstance(task, Query) and task.logvars for task in model.checked.tasks)
            run = model.run_with(chosen, swept, "json" if as_json or is_recorded else "summary", session.show)
        session.present_run(run)
