"""A typer command that starts without pydantic.

Typer 0.35 imports pydantic to convert any parameter but a flag, even one that is not given. That takes a
third of a small run. So typer's parser splits the command line, and values that are plainly right are converted here.
Any other line, and so every message and the help, is left to typer.
"""

import os
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any, get_args

from typer.core import TyperCommand


class PlainValuesCommand(TyperCommand):
    """For parameters of the types in `_CONVERTERS`, or lists of them, with no range, prompt or callback."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, unused, _ = self.make_parser(ctx).parse_args(list(args))
        if unused or "help" in given:
            return super().parse_args(ctx, args)
        try:
            ctx.params.update(self._converted(given))
        except ValueError:
            return super().parse_args(ctx, args)
        return []

    def _converted(self, given: dict[str, Any]) -> dict[str, Any]:
        assert self.callback
        declared = signature(self.callback).parameters
        values = {}
        for parameter in self.params:
            assert parameter.name
            written = given.get(parameter.name)
            if written in (None, ()):
                if parameter.required:
                    raise ValueError(parameter.name)
                values[parameter.name] = parameter.default
                continue
            convert = _converter(declared[parameter.name].annotation)
            is_list = isinstance(written, list | tuple)
            values[parameter.name] = list(map(convert, written)) if is_list else convert(written)
        return values


def _readable_path(text: str) -> Path:
    if os.path.exists(text) and not os.access(text, os.R_OK):
        raise ValueError(text)
    return Path(text)


_CONVERTERS: dict[type, Callable[[Any], Any]] = {bool: bool, int: int, float: float, str: str, Path: _readable_path}


def _converter(annotation: Any) -> Callable[[Any], Any]:
    """That of the type inside `Annotated[list[T] | None, ...]`, or inside a part of that."""
    while inner := get_args(annotation):
        annotation = inner[0]
    return _CONVERTERS[annotation]
