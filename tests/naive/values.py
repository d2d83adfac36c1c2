"""Values, ground atoms, the operators on them, and the ways in which a model fails."""

import math
import operator
from typing import NamedTuple


class Invalid(Exception):
    """The model is wrong."""

    exit_code = 1


class Impossible(Exception):
    """No plan is feasible, or the evidence cannot happen."""

    exit_code = 3


class TooLarge(Exception):
    """There is too much to enumerate."""


class Word(str):
    """A constant of a set that is not all integers. It knows that set's order."""

    order: tuple[str, ...]


def words(texts):
    order = tuple(map(str, texts))
    members = tuple(map(Word, order))
    for member in members:
        member.order = order
    return members


def show(value):
    """A value as the JSON output spells it."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        return str(value)
    return str(round(value)) if same(value, round(value)) else f"{value:.12g}"


class Atom(NamedTuple):
    """A ground PRV, action or resource."""

    name: str
    args: tuple = ()

    def __str__(self):
        return f"{self.name}({', '.join(map(show, self.args))})" if self.args else self.name


def same(a, b):
    if isinstance(a, str) or isinstance(b, str):
        return str(a) == str(b)
    return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-12)


def less(a, b):
    for word in (a, b):
        if isinstance(word, Word):
            return word.order.index(str(a)) < word.order.index(str(b))
    return a < b and not same(a, b)


def member(value, constants):
    """The constant of the set that equals the value, or None."""
    return next((constant for constant in constants if same(constant, value)), None)


def whole(rounding):
    return lambda x: round(x) if same(x, round(x)) else rounding(x)


def finite(function, *args):
    try:
        result = function(*args)
    except (ArithmeticError, ValueError) as problem:
        raise Invalid(f"{problem}: {args}") from None
    if isinstance(result, float) and not math.isfinite(result):
        raise Invalid(f"{result}: {args}")
    return result


def metres(*degrees):
    """From the chord between the two points, on a sphere."""
    lon1, lat1, lon2, lat2 = map(math.radians, degrees)
    ends = [
        (math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat))
        for lon, lat in ((lon1, lat1), (lon2, lat2))
    ]
    return 2 * 6_371_009 * math.asin(min(1, math.dist(*ends) / 2))


OPERATORS = {
    "=>": lambda a, b: not a or bool(b),
    "or": lambda a, b: bool(a or b),
    "and": lambda a, b: bool(a and b),
    "==": same,
    "!=": lambda a, b: not same(a, b),
    "<": less,
    ">": lambda a, b: less(b, a),
    "<=": lambda a, b: not less(b, a),
    ">=": lambda a, b: not less(a, b),
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": operator.mod,
    "^": math.pow,
}

FUNCTIONS = {
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "abs": abs,
    "floor": whole(math.floor),
    "ceil": whole(math.ceil),
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)) if x > 0 else math.exp(x) / (1 + math.exp(x)),
    "sin": math.sin,
    "cos": math.cos,
    "distance": lambda x1, y1, x2, y2: math.hypot(x1 - x2, y1 - y2),
    "metres": metres,
    "min": lambda *numbers: 0 + min(numbers),
    "max": lambda *numbers: 0 + max(numbers),
}

AGGREGATES = {
    "count": lambda *truths: sum(truths),
    "share": lambda *truths: sum(truths) / len(truths) if truths else 0,
    "any": lambda *truths: any(truths),
    "all": lambda *truths: all(truths),
    "sum": lambda *numbers: sum(numbers),
    "prod": lambda *numbers: math.prod(numbers),
    "mean": lambda *numbers: sum(numbers) / len(numbers),
    "min": FUNCTIONS["min"],
    "max": FUNCTIONS["max"],
}
