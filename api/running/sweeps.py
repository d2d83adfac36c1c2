"""The points of `--sweep staff=0..40:5 --sweep rate=0.1,0.2`."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal

from pdecm.common.limits import MOST_SWEEP_POINTS
from pdecm.compiler.ir.model import ParamValue
from pdecm.grammar.diagnostics import LimitError, UsageError
from pdecm.running.compiled import plain

NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*"
_RANGE = re.compile(rf"{NUMBER}\.\.{NUMBER}(?::{NUMBER})?")
_FORMS = "write a range such as 0..40 or 0..1:0.25, or a list such as 1,2,5"


def points(sweep: Sequence[tuple[str, str | Iterable[ParamValue]]]) -> list[dict[str, ParamValue]]:
    """Every combination, with the last param changing fastest."""
    axes: dict[str, list[ParamValue]] = {}
    for name, given in sweep:
        if name in axes:
            raise UsageError.at(None, f"{name} is swept twice", "give all its values in one list")
        if not isinstance(given, Iterable):
            raise UsageError.at(None, f"the sweep of {name} is not a range or a list", _FORMS)
        values = _parsed(given) if isinstance(given, str) else given
        axes[name] = list(dict.fromkeys(map(plain, itertools.islice(values, MOST_SWEEP_POINTS + 1))))
        if not axes[name]:
            raise UsageError.at(None, f"the sweep of {name} has no value", _FORMS)
    if math.prod(map(len, axes.values())) > MOST_SWEEP_POINTS:
        raise LimitError.at(None, f"the sweep has more than {MOST_SWEEP_POINTS:,} points", "take larger steps")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def _parsed(text: str) -> Iterable[str]:
    for item in filter(None, map(str.strip, text.split(","))):
        if bounds := _RANGE.fullmatch(item):
            yield from _steps(Decimal(bounds[1]), Decimal(bounds[2]), Decimal(bounds[3] or 1))
        elif re.match(rf"{NUMBER}\.\.", item):
            raise UsageError.at(None, f"`{item}` is not a range", _FORMS)
        else:
            yield item


def _steps(first: Decimal, last: Decimal, step: Decimal) -> Iterable[str]:
    """In decimals, so that 0..0.3:0.1 ends at 0.3."""
    if not step or (last - first) / step < 0:
        raise UsageError.at(None, f"steps of {step} do not lead from {first} to {last}", _FORMS)
    return (f"{(first + index * step).normalize():f}" for index in range(int((last - first) / step) + 1))
