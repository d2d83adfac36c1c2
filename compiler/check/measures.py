"""`expected` and `cvar`: their arguments, and the `utility` that they may read."""

from msgspec.structs import replace

from pdecm.common.constants import BOOL
from pdecm.compiler.check.references import References
from pdecm.compiler.check.values import Typed
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.statements import rewritten
from pdecm.compiler.ir.terms import Apply, Atom, Const, Measure, Term, Variable
from pdecm.compiler.ir.walk import atoms, has_measure, is_static, measures, transformed
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span
from pdecm.grammar.tokens import MEASURES

FUNCTIONS = MEASURES
PLACES = "`expected` and `cvar` may stand in a `require`, a utility, a query or a `let`"
UTILITY = Variable("utility", "prv", (), BOOL, None, (), Span(1, 1, 1, 1))  # a stand-in, until all utilities are read


def measure(reader: References, node: tree.Call) -> Typed:
    name = node.name.text
    is_tail = name == "cvar"
    if reader.context.allows != "anything":
        raise ModelError.at(node.span, f"{reader.context.place} cannot hold `{name}`", PLACES)
    if len(node.args) != 1 + is_tail:
        wanted = "a loss and a level" if is_tail else "one expression"
        hint = "write cvar(Loss, 0.99) for the mean of the highest 1%" if is_tail else "write expected(Loss)"
        raise ModelError.at(node.span, f"`{name}` takes {wanted}", hint)
    body = reader.number(node.args[0])
    if inner := next(measures(body), None):
        message = f"`{inner.function}` cannot stand inside `{name}`"
        raise ModelError.at(inner.span, message, "`expected` and `cvar` do not nest; take the inner one outside")
    level = _level(reader, node.args[1]) if is_tail else Const(0.0)
    if is_static(body) and isinstance(level, Const):
        return Typed(body, "number", node.span)
    return Typed(Measure("expected" if level == Const(0.0) else "cvar", body, level, node.span), "number", node.span)


def _level(reader: References, node: tree.Expr) -> Term:
    with reader.within(allows="facts", place="the level of a `cvar`"):
        level = reader.number(node)
    if isinstance(level, Const) and not 0 <= level.value < 1:
        hint = "write 99% as 0.99" if level.value > 1 else None
        raise ModelError.at(node.span, f"the level {level.value:.12g} must be at least 0, and less than 1", hint)
    return level


def utility(node: tree.Name) -> Typed:
    return Typed(Atom(UTILITY, (), node.span), "number", node.span)


def reads_utility(term: Term) -> bool:
    return any(atom.variable is UTILITY for atom in atoms(term))


def with_total_utility(model: Model) -> Model:
    """With the sum of the utilities in the place of its stand-in."""
    return rewritten(model, lambda term: transformed(term, lambda part: _with_total(model, part)))


def _with_total(model: Model, part: Term) -> Term:
    """The utilities' own measures are the same in every world, so they move outside this one."""
    if not isinstance(part, Measure) or not reads_utility(part.body):
        return part
    from pdecm.compiler.rewriting.fusing import signed_summands
    from pdecm.compiler.rewriting.total_utility import random_utility, sure_utility

    span = part.span
    body = transformed(part.body, lambda each: random_utility(model, span) if _is_utility(each) else each)
    within = body if is_static(body) else replace(part, body=body)
    if not any(has_measure(each.value) for each in model.utilities):
        return within
    summands = [(factor, term) for factor, term in signed_summands(part.body, 1) if reads_utility(term)]
    if not all(_is_utility(term) for _, term in summands):
        message = "the utilities hold `expected` or `cvar`, which do not nest"
        raise ModelError.at(
            span, message, "here `utility` can only be negated, scaled or added to; name a loss by `let`"
        )
    scale = Const(sum(factor for factor, _ in summands))
    return Apply("+", (within, Apply("*", (scale, sure_utility(model, span)), span)), span)


def _is_utility(term: Term) -> bool:
    return isinstance(term, Atom) and term.variable is UTILITY
