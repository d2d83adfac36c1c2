"""Values that are read without typer are those that typer would give, and a line that it would refuse is left to it."""

from functools import wraps
from importlib import import_module
from inspect import signature
from typing import get_args

import pytest
import typer

from pdecm.cli.main import COMMANDS
from pdecm.cli.parameters import plain_values
from pdecm.cli.typer_app import _for_typer

LINES = ["", "a", "a b", "a b c", "a --nothing", "a --js", "a --help"]
VALUES = ["3", "-2", "0.5", "1e3", "inf", "x=1", "", "--json"]


@pytest.mark.parametrize("module", COMMANDS.values())
def test_every_parameter_is_read_as_typer_reads_it(module):
    command = import_module(f"pdecm.cli.{module}").command
    parameters = signature(command).parameters
    defaults = {name: each.default for name, each in parameters.items()}
    heard = []
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(_for_typer(wraps(command)(lambda **values: heard.append(values))))
    typers = typer.main.get_command(app)

    def by_typer(line):
        try:
            typers.invoke(typers.make_context("pdecm", list(line)))
        except (typer.TyperException, typer.Exit):
            return None
        return heard.pop()

    lines = [line.split() for line in LINES]
    start = ["a", "b"] if module == "why" else ["a", "--truth", "b"] if module == "replay" else ["a"]
    for flag in (flag for each in parameters.values() for flag in get_args(each.annotation)[1].flags):
        joined = f"{flag}=1" if flag.startswith("--") else f"{flag}1"
        lines += [[*start, flag], [flag, *start], [*start, joined], *([*start, flag, "1", flag, v] for v in VALUES)]
    for line in lines:
        ours = plain_values(command, line)
        assert (None if ours is None else defaults | ours) == by_typer(line), line
