"""Lists, and how they meet the range of a PRV: a plain one by position, and `[... for S]` by value.

Until then a plain list is a table without arguments, and the other is a table of one entry over its logvar.
"""

import numpy as np

from pdecm.compiler.check.choosing import at_value, for_each
from pdecm.compiler.check.recoding import recoded, stranger
from pdecm.compiler.check.references import References
from pdecm.compiler.check.scope import Namespace
from pdecm.compiler.check.values import Typed
from pdecm.compiler.check.wording import counted, describe
from pdecm.compiler.ir.terms import Apply, Atom, Const, Logvar, TableTerm, Term
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError


def plain(reader: References, node: tree.ListOf) -> Typed:
    entries = tuple([reader.number(item) for item in node.items])
    return Typed(TableTerm((), (), np.arange(len(entries)), entries, node.span), "list", node.span)


def over_logvar(reader: References, node: tree.ListOver) -> Typed:
    [declared] = reader.logvars((node.bound,))
    bound = Logvar(declared.name, declared.domain)
    with reader.within(bindings={**reader.context.bindings, bound.name: bound}):
        item = reader.number(node.item)
    reader.mentioned.pop(bound, None)
    choice = np.broadcast_to(np.int64(0), bound.domain.size)
    return Typed(TableTerm((bound,), (bound.domain,), choice, (item,), node.span), "list", node.span)


def entry_of(scope: Namespace, listed: TableTerm, child: Atom) -> Term:
    """The list's entry for the child's own value."""
    among = child.variable.range
    if not listed.args:
        return in_order(scope, listed, child)
    bound = _bound(listed, child)
    span = listed.span
    entry = at_value(listed.entries[0], bound, recoded(child, among, bound.domain, span), span, is_child=True)
    is_test = isinstance(entry, Apply) and entry.op == "=="  # which would pass for a certain value, known to sum to 1
    return Apply("*", (Const(1.0), entry), span) if is_test else entry


def in_order(scope: Namespace, listed: TableTerm, child: Atom) -> TableTerm:
    """The list as a table over the child, with an entry for each of its values."""
    entries = _entries(scope, listed, child)
    return TableTerm((child,), (child.variable.range,), np.arange(len(entries)), entries, listed.span)


def _entries(scope: Namespace, listed: TableTerm, child: Atom) -> tuple[Term, ...]:
    name = child.variable.name
    among = child.variable.range
    if listed.args:
        bound = _bound(listed, child)
        values = bound.domain.values(among.positions_in(bound.domain)).tolist()
        return for_each(listed.entries[0], bound, values, listed.span)
    if logvar := scope.from_files.get(among):
        message = f"the range of {name} comes from a file, so it takes no plain list"
        hint = f"its order is the file's; match the entries by value, with [... for {logvar}]"
        raise ModelError.at(listed.span, message, hint)
    if (found := len(listed.entries)) != among.size:
        numbers = [entry.value for entry in listed.entries if isinstance(entry, Const)]
        has_commas = found > among.size and max(numbers, default=0) > 1
        hint = "write a decimal with a point: 0.5, not 0,5" if has_commas else f"give one for each of {describe(among)}"
        raise ModelError.at(listed.span, f"{name} has {counted(among.size, 'value')}, but this list has {found}", hint)
    return listed.entries


def _bound(listed: TableTerm, child: Atom) -> Logvar:
    [bound] = listed.args
    assert isinstance(bound, Logvar)
    name = child.variable.name
    if (value := stranger(child.variable.range, bound.domain)) is not None:
        message = f"{name} can be {value}, but this list has no entry for that"
        raise ModelError.at(listed.span, message, f"{bound.name} is in {describe(bound.domain)}")
    return bound
