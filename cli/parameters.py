"""How a command declares its parameters, and their values on a command line that is plainly right.

Importing typer would take a sixth of a small run, and converting a value with it a third. So it gets only the lines
that are not read here: those that are wrong, unusual or ask for help. A parameter has a type in `_CONVERTERS`, or is a
list of one.
"""

import os
from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, get_args, get_origin

Command = Callable[..., None]


class Argument:
    """Stands for typer's class of that name, and takes the same."""

    def __init__(self, *flags: str, **settings: Any) -> None:
        self.flags = flags
        self.settings = settings


class Option(Argument):
    """Likewise."""


def plain_values(command: Command, line: Sequence[str]) -> dict[str, Any] | None:
    """The values that the line gives, by name. None if it takes typer to tell."""
    parameters = list(signature(command).parameters.values())
    try:
        values = {each.name: _converted(each, texts) for each, texts in _split(parameters, line).items()}
    except (LookupError, ValueError):
        return None
    return values if all(each.name in values or each.default is not each.empty for each in parameters) else None


def _split(parameters: list[Parameter], line: Sequence[str]) -> dict[Parameter, list[str]]:
    options = {flag: each for each in parameters for flag in get_args(each.annotation)[1].flags}
    arguments = [each for each in parameters if each not in options.values()]
    given: dict[Parameter, list[str]] = {}
    words = list(line)
    while words:
        text = words.pop(0)
        if not text.startswith("-"):
            parameter = arguments[0] if _is_list(arguments[0]) else arguments.pop(0)
        elif text in options:
            parameter = options[text]
            text = text if bool in _types(parameter) else words.pop(0)
        else:
            flag, text = text.split("=", 1) if text.startswith("--") else (text[:2], text[2:])
            if bool in _types(parameter := options[flag]):
                raise ValueError(flag)
        given.setdefault(parameter, []).append(text)
    return given


def _converted(parameter: Parameter, texts: list[str]) -> Any:
    convert = _CONVERTERS[_types(parameter)[-1]]
    return list(map(convert, texts)) if _is_list(parameter) else convert(texts[-1])


def _types(parameter: Parameter) -> list[Any]:
    """`Annotated[list[T] | None, ...]`, and each that is inside it, down to T."""
    found = [parameter.annotation]
    while inner := get_args(found[-1]):
        found.append(inner[0])
    return found


def _is_list(parameter: Parameter) -> bool:
    return any(get_origin(each) is list for each in _types(parameter))


def _readable_path(text: str) -> Path:
    if os.path.exists(text) and not os.access(text, os.R_OK):
        raise ValueError(text)
    return Path(text)


_CONVERTERS: dict[type, Callable[[str], Any]] = {bool: bool, int: int, float: float, str: str, Path: _readable_path}
