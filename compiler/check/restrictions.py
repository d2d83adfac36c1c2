"""`restrict`, `require`, `fix` and `observe`."""

import math

from pdecm.compiler.check import sets
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.references import name_of
from pdecm.compiler.check.sources import Sources, is_filled
from pdecm.compiler.ir.model import Pin, Require, Resource, Restrict, Use
from pdecm.compiler.ir.terms import Apply, Atom, Const, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import atoms, free_logvars, has_total, shape
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError


def restrict(reader: Expressions, node: tree.Restrict) -> Restrict:
    with reader.constrained(node.where) as where:
        hint = "`restrict` counts actions; for any other condition, use `require`"
        action = reader.atom(node.action, "action", hint=hint)
        own = tuple(reader.mentioned)
        among = action.variable.range
        name = action.variable.name
        intervals = [(0, among.size)] if node.value is None else sets.pattern(reader, node.value, among, name)
        chosen = {at for ends in intervals or () for at in range(*ends)}
        uses = tuple(_use(reader, use, action) for use in node.uses)
        per = reader.logvars(node.per)
        at_most, at_least = (_limit(reader, limit, per) for limit in (node.at_most, node.at_least))
    if at_most is not None or at_least is not None:
        _check_not_pooled(reader, (*own, *per))
    elif per:
        hint = "for an amount for each, give the resource a logvar"
        raise ModelError.at(node.per[0].span, "`per` needs `at most` or `at least`", hint)
    for logvar, written in zip(per, node.per, strict=True):
        if logvar not in reader.mentioned:
            hint = f"say which actions belong to each {logvar.name}, with a `where`"
            reader.scope.warn(written.span, f"the limit for each {logvar.name} counts the same actions", hint)
            reader.mentioned[logvar] = written.span
    positions = tuple(sorted(set(range(among.size)) - chosen if node.op == "!=" else chosen))
    return Restrict(node.span, tuple(reader.mentioned), where, action, positions, uses, at_most, at_least, per)


def require(reader: Expressions, node: tree.Require) -> Require:
    with reader.constrained(node.where) as where:
        condition = reader.truth(node.condition)
        probability = None if node.probability is None else reader.known(node.probability, "a probability")
    if node.probability and isinstance(probability, Const) and not 0 <= probability.value <= 1:
        message = f"the probability {probability.value:.12g} is not between 0 and 1"
        raise ModelError.at(node.probability.span, message, "write 90% as 0.9" if probability.value > 1 else None)
    return Require(node.span, tuple(reader.mentioned), where, condition, probability)


def pin(reader: Expressions, node: tree.Pin, sources: Sources) -> Pin:
    assert not isinstance(node.target, tree.Aggregate)
    with reader.constrained(node.where) as where:
        hint = "`observe` is for PRVs, and `fix` for actions"
        target = reader.atom(node.target, "prv" if node.kind == "observe" else "action", hint=hint)
        variable = target.variable
        span = node.value.span
        if isinstance(node.value, tree.Source):
            keys = free_logvars(target)
            has_keys = bool(keys) and len(node.value.columns) in (1, len(keys) + 1)
            keys, args = (keys, keys) if has_keys else (variable.logvars, target.args)
            # A survey's sheet says `skip` where nothing was seen.
            skip = "skip" if node.kind == "observe" and variable.range.find("skip") < 0 else None
            facts = sources.facts(node.value, variable.name, keys, variable.range, math.nan, blank=skip)
            filled = is_filled(cells := Lookup(facts, args, span))
            value: Term = cells
            where = filled if where is None else Apply("and", (filled, where), span)
        else:
            with reader.within(allows="facts", place=f"the value that `{node.kind}` gives"):
                given = reader.read(node.value)
            value = reader.value_in(given, variable.range, variable.name)
            if variable.range.kind == "integer" and not isinstance(value, Const):
                value = Named(variable.name, (), (), value, variable.range, span)
    return Pin(node.span, tuple(reader.mentioned), where, target, value)


def _use(reader: Expressions, node: tree.Use, action: Atom) -> Use:
    with reader.within(allows="facts", place="an amount", exempt=action.variable):
        amount = reader.number(node.amount)
    if any(shape(atom, {}) != shape(action, {}) for atom in atoms(amount)) or has_total(amount):
        message = f"an amount can mention only `{reader.scope.text(action.span)}` itself, and in no aggregate"
        raise ModelError.at(node.amount.span, message, "for a limit on several actions together, use `require`")
    name = name_of(node.resource)
    symbol = reader.scope.expect(name, "resource", hint="declare what is available with `resource`")
    assert isinstance(symbol.meaning, Resource)
    return Use(amount, symbol.meaning, reader.arguments(symbol, node.resource), node.span)


def _limit(reader: Expressions, node: tree.Expr | None, per: tuple[Logvar, ...]) -> Term | None:
    if node is None:
        return None
    limit = reader.known(node, "a limit")
    for logvar in free_logvars(limit):
        if logvar not in per:
            hint = f"for one limit for each {logvar.name}, add `per {logvar.name}`"
            message = f"this limit is shared by every {logvar.name}, so it cannot depend on it"
            raise ModelError.at(node.span, message, hint)
    if isinstance(node, tree.Number) and not float(node.text).is_integer():
        hint = "for a share of the actions, multiply it by their number"
        reader.scope.warn(node.span, f"a limit counts actions, and {node.text} is not a whole number", hint)
    return limit


def _check_not_pooled(reader: Expressions, allowed: tuple[Logvar, ...]) -> None:
    for logvar, span in reader.mentioned.items():
        if logvar not in allowed:
            name = logvar.name
            hint = f"add `per {name}` for a limit for each {name}, or write `where any(... for {name})` for one in all"
            raise ModelError.at(span, f"{name} is in neither the action nor `per`, so the limit is ambiguous", hint)
