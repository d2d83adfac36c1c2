"""Values that are converted without typer are those that typer would give, and so are the errors."""

from importlib import import_module

import pytest
import typer
from typer.core import TyperCommand

from pdecm.cli.main import COMMANDS
from pdecm.cli.plain_values import PlainValuesCommand

LINES = ["", "a", "a b", "a b c", "-- -a", "a --nothing"]
VALUES = ["3", "-2", "0.5", "1e3", "inf", "x=1", ""]


def parsed(command, line):
    try:
        values = command.make_context("pdecm", list(line)).params
    except typer.TyperException as error:
        return error.format_message()
    return {name: as_text(value) for name, value in values.items()}


def as_text(value):
    """Typer makes lists and paths only when it calls the function."""
    if isinstance(value, list | tuple):
        return list(map(as_text, value)) or None
    return value if isinstance(value, int | float | None) else str(value) or "."


@pytest.mark.parametrize("module", COMMANDS.values())
def test_every_parameter_is_read_as_typer_reads_it(module):
    def command_of(kind):
        app = typer.Typer(add_completion=False)
        app.command(cls=kind)(import_module(f"pdecm.cli.{module}").command)
        return typer.main.get_command(app)

    ours = command_of(PlainValuesCommand)
    typers = command_of(TyperCommand)
    lines = [line.split() for line in LINES]
    for flag in (name for parameter in typers.params for name in parameter.opts if name.startswith("-")):
        for start in ["a"], ["a", "b"]:
            lines += [[*start, flag], *([*start, flag, "1", flag, value] for value in VALUES)]
    for line in lines:
        assert parsed(ours, line) == parsed(typers, line), line
