"""The model, rewritten so that choosing a table is a plain action.

Each action with `given` gets a *rule*: a plain action on the same logvars, whose value is a place in a *menu* of
tables. The action itself then follows from its rule and from what it sees, by a `prob` that is 0 or 1.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Ints, Mask, distinct, row_ids
from pdecm.common.constants import Constants
from pdecm.compiler.interface import Assignment, Lowering
from pdecm.compiler.ir.model import Model, Pin, Prob, Restrict, Use
from pdecm.compiler.ir.statements import with_swapped
from pdecm.compiler.ir.terms import Apply, Atom, Cases, Const, Exists, Facts, Lookup, TableTerm, Term, Variable
from pdecm.compiler.ir.walk import atoms, transformed
from pdecm.grammar.diagnostics import LimitError, Span
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.terms.sights import seen_nodes, sight

Menus = dict[Variable, Ints]  # [table, row]: a position in the action's range
_MANY_VALUES = 16
COUNTED_ROWS = 40  # past these, an action's tables are beyond every limit, and their number might overflow


def observing(model: Model) -> list[Variable]:
    return [variable for variable in model.variables if variable.given]


def has_long_range(action: Variable) -> bool:
    return action.range.kind == "integer" and action.range.size > _MANY_VALUES


def require_listable(written: Lowering) -> None:
    """For the methods that list tables."""
    for action in observing(written.model):
        require_few_cells(action, action.range.size**2)


def constant_tables(action: Variable) -> Ints:
    require_few_cells(action, action.range.size**2)
    return np.repeat(np.arange(action.range.size)[:, None], math.prod(sight(action)), axis=1)


def require_few_cells(action: Variable, per_row: int) -> None:
    rows = math.prod(sight(action))
    if rows * per_row > limits.POLICY_CELLS:
        message = (
            f"a table for {action.name} has {rows:,} rows of {action.range.size:,} values, which is past the limit"
        )
        raise LimitError.at(action.span, message, "let it see fewer PRVs, or one PRV that sums them up")


def menu_of(action: Variable, tables: Ints) -> tuple[Ints, Ints]:
    """A menu in which table v always gives the value v, and these follow; and the place of each in it."""
    menu, places = menu_with(np.vstack([constant_tables(action), tables]))
    return menu, places[action.range.size :]


def menu_with(tables: Ints) -> tuple[Ints, Ints]:
    """A menu that has only these tables, and the place of each in it. None is empty."""
    places, firsts = row_ids(list(tables.T), len(tables))
    return tables[firsts] if len(tables) else np.zeros((1, tables.shape[1]), np.int64), places


def count_tables(written: Lowering, action: Variable) -> float:
    return float(action.range.size ** min(math.prod(_open_sight(written, action)), COUNTED_ROWS))


def full_menu(written: Lowering, action: Variable) -> Ints:
    size = action.range.size
    shape = _open_sight(written, action)
    check_cells(count_tables(written, action) * math.prod(sight(action)) * size, limits.POLICY_CELLS)
    tables = every_table(size, math.prod(shape)).reshape(-1, *shape)
    return menu_of(action, np.broadcast_to(tables, (len(tables), *sight(action))).reshape(len(tables), -1))[0]


def every_table(size: int, rows: int) -> Ints:
    return np.asarray(np.arange(size**rows)[:, None] // size ** np.arange(rows)[::-1] % size)


def _open_sight(written: Lowering, action: Variable) -> list[int]:
    """With 1 for a term that is known or missing wherever the action is not fixed."""
    seen = seen_nodes(written, action)[written.known[written.variables.families[action].nodes] < 0]
    return list(np.where(np.any(np.append(written.known, 0)[seen] < 0, axis=0), sight(action), 1).tolist())


def row_seen(action: Variable) -> Term:
    """The number of the table's row that applies. A term that does not exist counts as its first value."""
    span = action.span
    zero = Const(0)
    terms: list[Term] = [zero]
    for place, atom in enumerate(action.given):
        digit = Cases((Exists(atom),), (_position(atom, atom.variable.range, span), zero), span)
        terms.append(Apply("*", (digit, Const(math.prod(sight(action)[place + 1 :]))), span))
    return Apply("+", tuple(terms), span)


def with_rules(written: Lowering, menus: Menus, booked: bool = False) -> Lowering:
    """On the same groups and with the same numbers for nodes; those of the rules follow.

    It has no restrictions unless they are `booked`: made to hold whichever rows of the tables come up.
    """
    model = written.model
    rules = {action: _rule(action, len(menu)) for action, menu in menus.items()}
    model = replace(
        model,
        variables=(*model.variables, *rules.values()),
        probs=(*model.probs, *(_following(action, rules[action], menu) for action, menu in menus.items())),
        pins=(*model.pins, *_fixed_rules(model, rules, menus)),
        resources=model.resources if booked else (),
        restricts=tuple(_booked(model, rules, menus)) if booked else (),
        requires=model.requires if booked else (),
    )
    ruled = written.with_model(model, given=())
    return holding(ruled, written.known) if written.given else ruled


def as_plain(written: Lowering, menus: Menus) -> Lowering:
    """With booked rules as its only actions: what follows a rule is a PRV like any other."""
    model = with_rules(written, menus, booked=True).model
    following = {action: replace(action, kind="prv", given=()) for action in menus}
    pins = tuple(pin for pin in model.pins if pin.target.variable not in following)
    return written.with_model(with_swapped(replace(model, pins=pins), following))


def rules_of(ruled: Lowering) -> dict[Variable, Variable]:
    actions = observing(ruled.model)
    return dict(zip(actions, ruled.model.variables[-len(actions) :], strict=True))


def holding(lowering: Lowering, values: Ints) -> Lowering:
    """With the first nodes known to have these values, where they are not -1."""
    padded = np.append(values, np.full(lowering.variables.declared - len(values), -1))
    return lowering.under(Assignment(lowering.variables, padded))


def _rule(action: Variable, tables: int) -> Variable:
    return Variable(action.name, "action", action.logvars, Constants("integer", tables), action.where, (), action.span)


def _following(action: Variable, rule: Variable, menu: Ints) -> Prob:
    span = action.span
    child = Atom(action, action.logvars, action.span)
    ranges = rule.range, Constants("integer", menu.shape[1])
    used = distinct(menu.ravel())
    entries = tuple(map(Const, action.range.values(used).tolist()))
    args = Atom(rule, rule.logvars, span), row_seen(action)
    chosen = TableTerm(args, ranges, np.searchsorted(used, menu), entries, span)
    value: Term = chosen if action.range.kind == "truth" else Apply("==", (child, chosen), span)
    return Prob(span, action.logvars, None, child, value)


def _fixed_rules(model: Model, rules: dict[Variable, Variable], menus: Menus) -> Iterator[Pin]:
    for pin in model.pins:
        if (action := pin.target.variable) in rules:
            target = replace(pin.target, variable=rules[action])
            menu = menus[action]
            constant = np.flatnonzero(np.all(menu == menu[:, :1], axis=1))
            places = np.zeros(action.range.size, np.int64)
            places[menu[constant, 0]] = constant
            entries = tuple(map(Const, range(len(menu))))
            yield replace(pin, target=target, value=TableTerm((pin.value,), (action.range,), places, entries, pin.span))


def _booked(model: Model, rules: dict[Variable, Variable], menus: Menus) -> Iterator[Restrict]:
    for restrict in model.restricts:
        if (action := restrict.action.variable) not in rules:
            yield restrict
            continue
        takes = np.isin(menus[action], restrict.values)
        rule = replace(restrict.action, variable=rules[action])
        may, must = (tuple(np.flatnonzero(tables).tolist()) for tables in (takes.any(axis=1), takes.all(axis=1)))
        uses = tuple(_dearest(use, rule, menus[action], takes) for use in restrict.uses)
        yield replace(restrict, action=rule, values=may, at_least=None, uses=uses)
        if restrict.at_least is not None:
            yield replace(restrict, action=rule, values=must, at_most=None, uses=tuple(map(_free, uses)))


def _dearest(use: Use, rule: Atom, menu: Ints, takes: Mask) -> Use:
    """An amount that mentions its action is booked at the most that a row of the table asks for."""
    action = next(atoms(use.amount), None)
    if action is None:
        return use
    some_taken = np.where(takes, menu, -1).max(axis=1, keepdims=True).clip(0)
    ordered = np.sort(np.where(takes, menu, some_taken), axis=1)
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0, axis=1).astype(np.int64)
    different = np.repeat(some_taken, ranks.max() + 1, axis=1)
    np.put_along_axis(different, ranks, ordered, axis=1)
    amounts = []
    for positions in different.T:
        facts = Facts("", (rule.variable.range,), None, action.variable.range.values(positions), math.nan, None)
        amounts.append(_with_action(use.amount, Lookup(facts, (rule,), use.span)))
    return replace(use, amount=Apply("max", tuple(amounts), use.span) if len(amounts) > 1 else amounts[0])


def _with_action(amount: Term, value: Term) -> Term:
    return transformed(amount, lambda part: value if isinstance(part, Atom) else part)


def _free(use: Use) -> Use:
    """It uses nothing, yet leaves out the same groundings."""
    return replace(use, amount=Apply("*", (Const(0), use.amount), use.span))


def _position(value: Term, among: Constants, span: Span) -> Term:
    return TableTerm((value,), (among,), np.arange(among.size), tuple(map(Const, range(among.size))), span)
