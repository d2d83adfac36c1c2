"""`pdecm explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pdecm.cli import flags
from pdecm.cli.session import opened
from pdecm.grammar.diagnostics import UsageError


def command(
    file: flags.File,
    dot: Annotated[Path | None, Argument(metavar="DOT", help="Where --graph writes; by default it prints.")] = None,
    graph: Annotated[bool, Option("--graph", help="Give the resource graph in Graphviz's DOT language.")] = False,
    define: flags.Define = None,
    statements: flags.With = None,
    as_json: flags.Json = False,
    force: flags.Force = False,
    exact: flags.Exact = False,
    time_limit: flags.TimeLimit = None,
    method: flags.Method = None,
    memory_limit: flags.MemoryLimit = None,
) -> None:
    """Show the groups, the groundings, and each task's methods, steps and cost, without solving."""
    if dot and not graph:
        raise UsageError.at(None, f"explain takes one model, so what is {dot}?", "put --graph before a file to write")
    if graph and as_json and not dot:
        raise UsageError.at(None, "--graph and --json cannot both print", "name a file after --graph")
    with opened(file, define, statements, as_json, memory_limit=memory_limit) as session:
        with session.options(jobs=1, exact=exact, time_limit=time_limit, method=method) as chosen:
            explanation = session.model.explain_with(chosen)
        if dot:
            explanation.save(dot, explanation.graph(), force=force)
        elif graph:
            drawing = explanation.graph()
            session.bar.close()
            print(drawing, end="")
            return
        session.present(explanation)
