"""The command line as typer reads it, for help, for `--version`, and for the message about a wrong line."""

from collections.abc import Mapping, Sequence
from functools import wraps
from inspect import signature
from typing import Annotated, Any, get_args

import typer

from pdecm.cli.failures import Exit
from pdecm.cli.parameters import Command, Option
from pdecm.common.version import VERSION
from pdecm.grammar.diagnostics import UsageError


def invoke_by_typer(commands: Mapping[str, Command], arguments: Sequence[str]) -> None:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, callback=_pdecm)
    for name, command in commands.items():
        app.command(name)(_for_typer(command))
    group = typer.main.get_command(app)
    try:
        # A flag that has a value needs no converting, for which typer would import pydantic.
        with group.make_context("pdecm", list(arguments or ["--help"]), default_map={"help": False}) as context:
            group.invoke(context)
    except typer.Exit as stop:
        raise Exit(stop.exit_code) from None
    except typer.TyperException as problem:
        place = getattr(problem, "ctx", None)
        hint = f"see `{place.command_path if place else 'pdecm'} --help`"
        raise UsageError.at(None, problem.format_message(), hint) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"pdecm {VERSION}")
        raise typer.Exit


def _pdecm(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    """Decisions under uncertainty about whole populations."""


def _for_typer(command: Command) -> Command:
    """The same, with typer's own `Option` and `Argument` in its annotations."""

    @wraps(command)
    def translated(**values: Any) -> None:
        command(**values)

    declared = signature(command)
    parameters = [each.replace(annotation=_translated(each.annotation)) for each in declared.parameters.values()]
    translated.__annotations__ = {each.name: each.annotation for each in parameters}
    vars(translated)["__signature__"] = declared.replace(parameters=parameters)
    return translated


def _translated(annotation: Any) -> Any:
    kind, ours = get_args(annotation)
    theirs: Any = typer.Option if isinstance(ours, Option) else typer.Argument
    return Annotated[kind, theirs(*ours.flags, **ours.settings)]
