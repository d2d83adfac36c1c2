"""Parfactors, utilities and conditional distributions."""

from functools import partial

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.constants import BOOL, Constants
from pdecm.compiler.check import distributions, lists, values
from pdecm.compiler.check.expressions import Expressions, cases
from pdecm.compiler.check.literal_tables import unpacked
from pdecm.compiler.check.references import Formula, name_of
from pdecm.compiler.check.tables import array_table, factor_table
from pdecm.compiler.check.wording import counted, describe
from pdecm.compiler.ir.entries import is_named
from pdecm.compiler.ir.model import Parfactor, Prob, Utility
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Logvar, Lookup, Named, TableTerm, Term
from pdecm.compiler.ir.walk import atoms, free_logvars, shape, subterms
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError


def factor(reader: Expressions, node: tree.Factor) -> Parfactor | Utility:
    node = unpacked(reader.scope, node)
    assert not isinstance(node.value, tree.LiteralTable)
    with reader.constrained(node.where) as where:
        if isinstance(node.value, tree.Table):
            value: Term = factor_table(reader, node.args, node.value, reader.number, "01"[node.kind == "parfactor"])
        elif isinstance(node.value, tree.Numbers):
            value = array_table(reader, node.args, node.value, None)
        else:
            value = reader.number(node.value)
        logvars = tuple(reader.mentioned)
    _check_not_repeated(reader, logvars, node.kind)
    return (Parfactor if node.kind == "parfactor" else Utility)(node.span, logvars, where, node.name.text, value)


def prob(reader: Expressions, node: tree.Prob) -> Prob:
    node = unpacked(reader.scope, node)
    assert not isinstance(node.value, tree.LiteralTable)
    with reader.constrained(node.where) as where:
        child = reader.atom(node.child, "prv", hint="only a PRV has a distribution")
        entry = partial(_entry, reader, child)
        if isinstance(node.value, tree.Table):
            size = child.variable.range.size
            blank = "0.5" if child.variable.range is BOOL else f"[{', '.join([f'1 / {size}'] * size)}]"
            if not node.parents:
                hint = f"without parents, write `= {blank}`; a table's rows are for the parents after `|`"
                raise ModelError.at(node.value.span, "this table has no parents to match", hint)
            _check_rows_match_parents(node.value, len(node.parents), child)
            table = factor_table(reader, node.parents, node.value, entry, blank)
            _check_not_own_parent(child, table.args)
            value: Term = table
        elif isinstance(node.value, tree.Numbers):
            value = array_table(reader, node.parents, node.value, child)
        else:
            parents = [reader.read(parent) for parent in node.parents]
            value = entry(node.value)
            _check_parents_matter(reader, parents, value)
        logvars = tuple(reader.mentioned)
    _check_not_repeated(reader, logvars, "prob")
    return Prob(node.span, logvars, where, child, value)


def _entry(reader: Expressions, child: Atom, node: tree.Expr) -> Term:
    name = child.variable.name
    among = child.variable.range
    if distributions.is_uniform(reader, node, among):
        return Const(1 / max(among.size, 1))
    if isinstance(node, tree.If) and _spreads(reader, node, among):
        conditions, branches = reader.branches(node, partial(_entry, reader, child))
        _check_not_own_parent(child, tuple(conditions))
        return cases(conditions, branches, node.span)
    value = reader.read(node)
    if not isinstance(value.term, Const):
        _check_not_own_parent(child, (value.term,))
    if among is BOOL:
        if value.kind == "list":
            what = "named distribution" if values.is_distribution(value) else "list"
            raise ModelError.at(node.span, f"{name} is a bool, so it takes no {what}", "give one number, P(true)")
        return values.as_number(reader.scope, value)
    order = f"one for each of {describe(among)}"
    if _is_certain(value, among):
        certain = reader.value_in(value, among, name)
        is_vast = among.size**2 > limits.FACTOR_CELLS and any(isinstance(part, Aggregate) for part in subterms(certain))
        if is_vast and not any(atom.variable.kind == "action" for atom in atoms(certain)):  # a plan needs no table
            hint = "name the total with `let`, which needs no table, and can be observed and queried"
            raise LimitError.at(node.span, f"{name} has too many values for a table against this total", hint)
        if among.kind == "integer" and not isinstance(certain, Const):
            certain = Named(name, (), (), certain, among, node.span)
        return Apply("==", (child, certain), node.span)
    if value.kind != "list":
        values.reject_bare(reader.scope, value)
        message = f"{name} needs a list of {among.size} probabilities"
        hint = f"write them in [ ], {order}"
        if each := [logvar for logvar in free_logvars(value.term) if logvar not in free_logvars(child)]:
            hint = f"to match them to its values, write [{reader.scope.text(node.span)} for {each[-1].name}]"
        raise ModelError.at(node.span, message, hint)

    def over_child(branch: Term) -> Term:
        if is_named(branch) and branch.op == "softmax":
            [scores] = branch.operands
            assert isinstance(scores, TableTerm)
            own = lists.in_order(reader.scope, scores, child)
            return replace(branch, operands=(own, *own.entries))
        if is_named(branch):
            return distributions.of_child(branch, child)
        assert isinstance(branch, TableTerm)
        return lists.entry_of(reader.scope, branch, child)

    return values.map_branches(value.term, over_child)


def _spreads(reader: Expressions, node: tree.Expr, among: Constants) -> bool:
    """Whether a branch is a list or a named distribution. Each is then an entry of its own kind."""
    while isinstance(node, tree.If):
        if _spreads(reader, node.then, among):
            return True
        node = node.otherwise
    if isinstance(node, tree.Name | tree.Call):
        if symbol := reader.scope.find(name_of(node)):
            formula = symbol.meaning if symbol.kind == "let" else None
            return isinstance(formula, Formula) and _spreads(reader, formula.cases[0][1], among)
        if isinstance(node, tree.Call):
            return node.name.text in distributions.NAMES
    return isinstance(node, tree.ListOf | tree.ListOver) or distributions.is_uniform(reader, node, among)


def _is_certain(value: values.Typed, among: Constants) -> bool:
    """Whether an entry is the child's value itself. A fraction is a probability, which was meant to be in a list."""
    if value.kind != "number":
        return value.kind in ("word", "text")
    return among.kind == "integer" and not (isinstance(value.term, Const) and value.term.value % 1)


def _check_rows_match_parents(table: tree.Table, parents: int, child: Atom) -> None:
    """Other tools give the child a column of its own."""
    if table.rows and all(len(row.patterns) == parents + 1 for row in table.rows):
        entry = "P(true)" if child.variable.range is BOOL else "the list of its probabilities"
        hint = f"{child.variable.name} has no column: a row matches the parents, and its entry is {entry}"
        message = f"these rows have {parents + 1} patterns, for {counted(parents, 'parent')}"
        raise ModelError.at(table.rows[0].span, message, hint)


def _check_parents_matter(reader: Expressions, parents: list[values.Typed], value: Term) -> None:
    used = {atom.variable for atom in atoms(value)} if parents else set()
    for parent in parents:
        values.reject_bare(reader.scope, parent)
        if isinstance(parent.term, Atom) and parent.term.variable not in used:
            hint = "a `prob` with `=` depends only on what its expression mentions"
            reader.scope.warn(parent.span, f"the parent {parent.name} is not in the expression", hint)


def _check_not_own_parent(child: Atom, terms: tuple[Term, ...]) -> None:
    for term in terms:
        for atom in atoms(term):
            if atom.variable is child.variable and _spelling(atom) == _spelling(child):
                hint = "a `prob` gives the chances of its PRV's values, from other PRVs and actions"
                if any(isinstance(part, Lookup | Named) and atom in part.args for part in subterms(term)):
                    hint = "to read a table at each of its values, put a logvar there: [Move(State(T), S2) for S2]"
                raise ModelError.at(atom.span, f"{child.variable.name} depends on itself, which is a cycle", hint)


def _spelling(atom: Atom) -> object:
    return [shape(arg, {}) for arg in atom.args]


def _check_not_repeated(reader: Expressions, logvars: tuple[Logvar, ...], kind: str) -> None:
    for logvar, span in reader.mentioned.items():
        if logvar not in logvars:
            message = f"{logvar.name} is in the `where` alone, which would repeat this {kind} for each {logvar.name}"
            raise ModelError.at(span, message, f"write `where any(... for {logvar.name})`")
