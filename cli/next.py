"""`pdecm next`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from pdecm.cli import flags
from pdecm.cli.session import opened
from pdecm.grammar.diagnostics import UsageError
from pdecm.output.files.outputs import Outputs

SheetFile = Annotated[Path | None, Option("--sheet", metavar="FILE", help="The visits so far, as CSV or Excel.")]
Append = Annotated[
    bool, Option("--append", help="Add the batch to the sheet, as rows to fill in. A missing sheet is created.")
]
NewRound = Annotated[
    bool, Option("--new-round", help="All crews are back: end the round, even if rows of it are skipped or empty.")
]


def command(
    file: flags.File,
    sheet: SheetFile = None,
    append: Append = False,
    new_round: NewRound = False,
    task: flags.Task = None,
    policy: flags.Policy = None,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    out: flags.Out = None,
    details: flags.Details = False,
    html: flags.Html = None,
    force: flags.Force = False,
    time_limit: flags.TimeLimit = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    cluster: flags.Cluster = None,
) -> None:
    """Say which sites of a survey to visit next, or to stop, and map what is known."""
    from pdecm.datafiles import split_sheet
    from pdecm.output.files.foreseen import survey_maps, survey_tables
    from pdecm.output.surveying.appending import taking_turns
    from pdecm.output.surveying.guide import find_task
    from pdecm.output.surveying.visits import Sheet, similar_file
    from pdecm.output.views.sampling import advised

    sheet_file = split_sheet(sheet)[0] if sheet else None
    outputs = Outputs(out, html, force, spared=[sheet_file], details=details)
    with opened(file, define, statements, as_json, outputs, memory_limit) as session:
        model = session.model
        if append and sheet is None:
            raise UsageError.at(None, "--append needs a sheet to add to", "name one with --sheet")
        sampling = find_task(model.checked, task)
        outputs.foresee(survey_tables(sampling), survey_maps(sampling))
        with taking_turns(sheet_file) if sheet_file and append else nullcontext():
            is_new = sheet_file is not None and not os.path.exists(sheet_file)
            with session.options(
                policy=policy, time_limit=time_limit, method=method, seed=seed, jobs=jobs, cluster=cluster
            ) as chosen:
                guide = model.guide(task, chosen)
                visits = Sheet(guide, sheet, creating=append, is_over=new_round)
                result = advised(visits.planner, visits.sites, visits.outcomes, visits.marks)
                result.work_out()
            result.interrupted = guide.budget.interrupted or visits.planner.budget.interrupted
            outputs.check(result)
            near = similar_file(sheet) if sheet and is_new else None  # before our own files stand beside it
            added = visits.append(result.advice) if append and not result.interrupted else 0
        try:
            session.present_run(model.run_of([result]))
        finally:
            session.bar.close()
            if sheet and added and (is_new or not as_json):
                print(f"\n{_addition(sheet, added, is_new, near)}", file=sys.stderr)


def _addition(sheet: Path, added: int, is_new: bool, near: str | None) -> str:
    rows = f"{added:,} {'row' if added == 1 else 'rows'}"
    if not is_new:
        return f"Added {rows} to {sheet}"
    return f"Created {sheet} with {rows}, as a new survey" + (f". To go on with {near}, name that." if near else "")
