"""`expected` and `cvar`."""

from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed
from pdecm.compiler.ir.terms import Const, Measure, Term
from pdecm.compiler.ir.walk import is_static, measures
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

FUNCTIONS = ("expected", "cvar")


def measure(reader: References, node: tree.Call) -> Typed:
    is_tail = node.name.text == "cvar"
    if len(node.args) != 1 + is_tail:
        wanted = "a loss and a level" if is_tail else "one expression"
        hint = "write cvar(Loss, 0.99) for the mean of the highest 1%" if is_tail else "write expected(Loss)"
        raise ModelError.at(node.span, f"`{node.name.text}` takes {wanted}", hint)
    body = reader.number(node.args[0])
    if inner := next(measures(body), None):
        message = f"`{inner.function}` cannot stand inside `{node.name.text}`"
        raise ModelError.at(inner.span, message, "`expected` and `cvar` do not nest; take the inner one outside")
    level = _level(reader, node.args[1]) if is_tail else Const(0.0)
    if is_static(body):
        return Typed(body, "number", node.span)
    function = "expected" if level == Const(0.0) else "cvar"
    return Typed(Measure(function, body, level, node.span), "number", node.span)  # type: ignore[arg-type]


def _level(reader: References, node: tree.Expr) -> Term:
    with reader.within(allows="facts", place="the level of a `cvar`"):
        level = reader.number(node)
    if isinstance(level, Const) and not 0 <= level.value < 1:
        hint = "write 99% as 0.99" if level.value > 1 else None
        raise ModelError.at(node.span, f"the level {level.value:.12g} must be at least 0, and less than 1", hint)
    return level
