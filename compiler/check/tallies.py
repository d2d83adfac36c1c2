"""Evidence that names no PRV's value: a total or a `let`, as in a poll, or an event, such as `Count >= 3`.

It becomes an observed PRV that is true exactly where the report is, so every task treats it as any other evidence.
"""

import math

from pdecm.common.constants import BOOL
from pdecm.compiler.check import values
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.references import name_of
from pdecm.compiler.check.sources import Sources, is_filled
from pdecm.compiler.ir.model import Pin, Prob
from pdecm.compiler.ir.terms import Apply, Atom, Const, Lookup, Term, Variable
from pdecm.compiler.ir.walk import free_logvars, is_static
from pdecm.compiler.rewriting.fusing import guards_of
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span


def is_tally(reader: Expressions, node: tree.Pin) -> bool:
    if isinstance(node.target, tree.Aggregate):
        return True
    symbol = reader.scope.names.get(name_of(node.target).text)
    return node.kind == "observe" and symbol is not None and symbol.kind == "let"


def tally(reader: Expressions, node: tree.Pin, sources: Sources) -> tuple[Variable, Prob, Pin]:
    target = node.target
    span = node.span
    if node.kind == "fix":
        raise ModelError.at(target.span, "`fix` sets actions, not a total", "to set a total, use `require` with `==`")
    name = _name(target)
    guards: list[Term] = []
    with reader.constrained(node.where) as where:
        if isinstance(node.value, tree.Source):
            read = reader.read(target)
            keys = free_logvars(read.term)
            among = BOOL if read.kind == "truth" else read.set
            seen = Lookup(sources.facts(node.value, name, keys, among, math.nan), keys, node.value.span)
            term = read.term if among else values.as_number(reader.scope, read)
            holds: Term = Apply("==", (term, seen), span)
            guards.append(is_filled(seen))
        else:
            holds = reader.truth(tree.Binary(span, "==", target, node.value))
    return _observed(reader, target, holds, [*guards, *guards_of(where, holds, span)], span)


def event(reader: Expressions, node: tree.Event) -> tuple[Variable, Prob, Pin]:
    condition = node.condition
    target = condition.left if isinstance(condition, tree.Binary) else condition.operand
    assert isinstance(target, tree.Aggregate | tree.Name | tree.Call)
    if node.kind == "fix":
        hint = "write `fix ... = value`; to rule some values out, use `require`"
        raise ModelError.at(condition.span, "`fix` gives an action one value, not a condition", hint)
    if not isinstance(target, tree.Aggregate):
        reader.scope.expect(name_of(target), "prv", "let", hint="`observe` is for PRVs, and `require` for actions")
    with reader.constrained(node.where) as where:
        holds = reader.truth(condition)
    return _observed(reader, target, holds, guards_of(where, holds, node.span), node.span)


def _name(target: tree.Aggregate | tree.Reference) -> str:
    return (target.function if isinstance(target, tree.Aggregate) else name_of(target)).text


def _observed(
    reader: Expressions, target: tree.Aggregate | tree.Reference, holds: Term, guards: list[Term], span: Span
) -> tuple[Variable, Prob, Pin]:
    name = _name(target)
    if is_static(holds):
        raise ModelError.at(target.span, f"{name} depends on no PRV, so there is nothing to observe")
    logvars = tuple(reader.mentioned)
    stands = Apply("and", (Const(1), *guards), span)
    variable = Variable(f"{name} as observed", "prv", logvars, BOOL, stands, (), span)
    atom = Atom(variable, logvars, span)
    return variable, Prob(span, logvars, stands, atom, holds), Pin(span, logvars, stands, atom, Const(1))
