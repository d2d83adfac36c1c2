"""`pdecm new`."""

import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pdecm.cli.starters import questions, start
from pdecm.grammar.diagnostics import UsageError


def command(
    name: Annotated[Path | None, Argument(metavar="NAME", help="Without one, the examples are listed.")] = None,
    example: Annotated[str | None, Option("--from", metavar="EXAMPLE", help="By default, delegation.")] = None,
) -> None:
    """Start the model NAME.pdecm, with its data, from an example."""
    if name is not None:
        written = start(name, example or "delegation")
        print(f"Wrote {', '.join(map(str, written))}\nNext: pdecm run {shlex.quote(str(written[0]))}")
    elif example:
        raise UsageError.at(None, "the new model needs a name", f"pdecm new NAME --from {example}")
    else:
        examples = questions()
        print("Start a model with `pdecm new NAME --from EXAMPLE`. The examples:\n")
        for each, question in examples.items():
            print(f"  {each:{max(map(len, examples))}}  {question}")
