"""Where `expected` and `cvar` may stand, and beside what."""

import math
from collections.abc import Iterator

from pdecm.compiler.check.measures import PLACES, reads_utility
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.ir.means import without_expected
from pdecm.compiler.ir.model import Model, Query, Require, Sampling, Statement, Utility
from pdecm.compiler.ir.pieces import pieces
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Cases, Const, Measure, Slot, Term
from pdecm.compiler.ir.walk import children, has_measure, measures
from pdecm.grammar.diagnostics import ModelError

_RISING = frozenset(["+", "min", "max", "and", "or", "exp", "log", "sqrt", "sigmoid", "floor", "ceil"])
_SIGNS = {"neg": (-1,), "not": (-1,), "-": (1, -1), ">": (1, -1), ">=": (1, -1)}
_SIGNS |= dict.fromkeys(("<", "<=", "=>"), (-1, 1))


def check_measures(scope: Namespace, statement: Statement) -> None:
    first = next((each for term in terms_of(statement) for each in measures(term)), None)
    if first is None:
        return
    name = first.function
    match statement:
        case Utility():
            if reads_utility(statement.value):
                hint = "a utility cannot depend on the sum of them all; name the loss with `let`, and use that"
                raise ModelError.at(statement.span, f"{statement.name} mentions `utility`, of which it is a part", hint)
            for piece in pieces(statement.value):
                if own := next(measures(piece.term), None):
                    _check_sure(piece.term, own)
            _warn_of_rewards(scope, statement.value, "this utility rewards a plan for")
        case Require():
            if statement.probability is not None:
                message = f"`{name}` is one number for all worlds, so a limit on it has no probability"
                raise ModelError.at(statement.span, message, "remove `with probability`")
            _check_sure(statement.condition, first)
            _warn_of_rewards(scope, statement.condition, "this `require` asks for")
        case Query():
            for target in statement.targets:
                _check_sure(target.term, first)
        case _:
            message = f"`{name}` cannot stand here, since it is worked out from the whole model"
            raise ModelError.at(first.span if first.span >= statement.span else statement.span, message, PLACES)


def check_surveys(model: Model) -> None:
    """A survey chooses a plan for each of its outcomes, and so cannot hold a mean over all of them to a limit."""
    if not any(isinstance(task, Sampling) and task.criterion == "meu" for task in model.tasks):
        return
    terms = [*(each.condition for each in model.requires), *(without_expected(each.value) for each in model.utilities)]
    if first := next((each for term in terms for each in measures(term)), None):
        message = f"a survey with `criterion meu` cannot plan with this `{first.function}`"
        raise ModelError.at(
            first.span, message, "it chooses a plan for each outcome alone; charge a price in a utility instead"
        )


def _check_sure(term: Term, beside: Measure) -> None:
    """Outside its measures, the term must be the same in every world."""
    name = beside.function
    match term:
        case Measure():
            return
        case Slot():
            what = f"the uncertain param {term.parameter.name}"
        case Atom() if term.variable.kind == "prv":
            what = f"the PRV {term.variable.name}"
        case Atom() if term.variable.queue:
            what = f"{term.variable.name}, which depends on who else is in the queue,"
        case Atom() if term.variable.given:
            what = f"{term.variable.name}, which depends on what it sees,"
        case _:
            if not isinstance(term, Apply | Cases | Aggregate) and has_measure(term):
                raise ModelError.at(
                    beside.span, f"`{name}` cannot be an argument", "use it in arithmetic, or in an `if`"
                )
            for child in children(term):
                _check_sure(child, beside)
            return
    hint = f"`{name}` is one number for all worlds; put this inside `expected` too, or in a statement of its own"
    raise ModelError.at(term.span, f"{what} cannot stand beside `{name}`", hint)


def _warn_of_rewards(scope: Namespace, term: Term, subject: str) -> None:
    for tail in _raised_tails(term, 1):
        hint = "`cvar` is the mean of the worst losses, so subtract it or limit it from above; negate a gain inside it"
        scope.warn(tail.span, f"{subject} a high `cvar`", hint)


def _raised_tails(term: Term, sign: float) -> Iterator[Measure]:
    """The `cvar`s with which `sign` times the term rises, as far as params tell."""
    signed: list[tuple[Term, float]] = []
    match term:
        case Measure(function="cvar") if sign > 0:
            yield term
        case Apply() if term.op in _RISING:
            signed = [(operand, 1) for operand in term.operands]
        case Apply() if term.op in _SIGNS:
            signed = list(zip(term.operands, _SIGNS[term.op], strict=True))
        case Apply(op="/", operands=(dividend, Const(divisor))):
            signed = [(dividend, divisor)]
        case Apply(op="*") if len(varying := [each for each in term.operands if not isinstance(each, Const)]) == 1:
            signed = [(varying[0], math.prod(each.value for each in term.operands if isinstance(each, Const)))]
        case Cases():
            signed = [(branch, 1) for branch in term.branches]
        case Aggregate():
            signed = [(term.body, 1)]
    for part, factor in signed:
        yield from _raised_tails(part, sign * factor)
