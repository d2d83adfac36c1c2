"""`pdecm replay`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from pdecm.cli import flags
from pdecm.cli.session import opened
from pdecm.output.files.outputs import Outputs

Truth = Annotated[Path, Option("--truth", metavar="FILE", help="A sheet with the whole field's values.")]


def command(
    file: flags.File,
    truth: Truth,
    task: flags.Task = None,
    policy: flags.Policy = None,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    out: flags.Out = None,
    html: flags.Html = None,
    force: flags.Force = False,
    time_limit: flags.TimeLimit = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    cluster: flags.Cluster = None,
) -> None:
    """Play sampling policies against a field that is fully known."""
    from pdecm.datafiles import split_sheet
    from pdecm.output.surveying.visits import read_truth
    from pdecm.output.views.sampling import replays_of

    outputs = Outputs(out, html, force, spared=[split_sheet(truth)[0]])
    with opened(file, define, statements, as_json, outputs, memory_limit) as session:
        model = session.model
        outputs.foresee(["policies"])
        with session.options(
            policy=policy, time_limit=time_limit, method=method, seed=seed, jobs=jobs, cluster=cluster
        ) as chosen:
            guide = model.guide(task, chosen)
            replays = replays_of(guide, read_truth(guide, truth))
        if guide.budget.interrupted:  # a policy that was cut short would be misjudged
            raise KeyboardInterrupt
        session.present(replays)
