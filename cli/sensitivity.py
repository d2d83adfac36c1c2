"""`pdecm sensitivity`."""

from typing import Annotated

from typer import Argument, Option

from pdecm.cli import flags
from pdecm.cli.session import assignment, opened
from pdecm.output.files.outputs import Outputs

Params = Annotated[
    list[str] | None, Argument(metavar="[PARAM...]", help="By default, the uncertain params without logvars.")
]
Ranges = Annotated[
    list[str] | None,
    Option("--range", metavar="NAME=LO..HI", help="Vary a plain param over this, and not by 20%. May repeat."),
]
Draws = Annotated[int | None, Option("--draws", metavar="N", help="How many draws of the uncertain params to weigh.")]


def command(
    file: flags.File,
    params: Params = None,
    ranges: Ranges = None,
    draws: Draws = None,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    out: flags.Out = None,
    html: flags.Html = None,
    force: flags.Force = False,
    exact: flags.Exact = False,
    time_limit: flags.TimeLimit = None,
    gap: flags.Gap = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    cluster: flags.Cluster = None,
) -> None:
    """Say how the best plan depends on the params, and what it is worth to learn them."""
    outputs = Outputs(out, html, force)
    with opened(file, define, statements, as_json, outputs, memory_limit) as session:
        model = session.model
        outputs.foresee(["sensitivity"])
        ends = dict(assignment(text, "--range") for text in ranges or ())
        with session.options(
            exact=exact, time_limit=time_limit, gap=gap, method=method, seed=seed, jobs=jobs, cluster=cluster
        ) as chosen:
            result = model.sensitivity_with(params or (), ends, draws, chosen)
        session.present_run(model.run_of([result]))
