"""Names that a module hands on from others, which load only when one is asked for. Start-up is most of a small run."""

from collections.abc import Callable, Mapping
from importlib import import_module


def handed_on(module: str, homes: Mapping[str, str]) -> Callable[[str], object]:
    """A `__getattr__` for the module (PEP 562). `homes` has the module that defines each name."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(import_module(homes[name]), name)

    return find
