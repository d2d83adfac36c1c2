"""An expression, with a constant for each of its logvars, becomes a formula over ground atoms."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from naive.distributions import DISTRIBUTIONS
from naive.values import AGGREGATES, FUNCTIONS, OPERATORS, Atom, Invalid, TooLarge, finite, member, same, words
from pdecm.grammar import tree

MOST_CONSTANTS = 40


class Missing(Exception):
    """A grounding mentions something that does not exist."""


class Formula(NamedTuple):
    atoms: tuple[Atom, ...]
    value: Callable  # of a dict from those atoms to their values


class Measured(NamedTuple):
    """`expected` or `cvar`. It stands among a formula's atoms, and a plan gives it its value."""

    body: Formula
    level: float


def constant(value):
    return Formula((), lambda world: value)


def mentioned(formulas):
    return tuple(dict.fromkeys(atom for formula in formulas for atom in formula.atoms))


def apply(function, *formulas):
    return Formula(mentioned(formulas), lambda world: finite(function, *[f.value(world) for f in formulas]))


class Scope:
    """The names declared so far. `at` is everywhere a dict from logvars to their constants."""

    def __init__(self):
        self.params = {}
        self.domains = {}  # logvar -> its constants
        self.heads = {}  # any name that takes arguments -> its logvars
        self.ranges = {}  # ground PRV or action -> its values
        self.facts = {}  # data or relation -> a function from `at` to a formula
        self.lets = {}
        self.utilities = []  # the formula of each ground utility

    def free(self, node):
        """The logvars that a piece of syntax mentions outside an aggregate's binding."""
        match node:
            case tree.Name(text=text) if text in self.lets:
                found = [name for name in self.free(self.lets[text]) if name not in self.heads[text]]
            case tree.Name(text=text):
                found = [text] if text in self.domains else []
            case tree.Aggregate():
                found = [name for name in self.free((node.body, node.where)) if name not in self.free(node.bound)]
            case tree.ListOver():
                found = [name for name in self.free(node.item) if name != node.bound.text]
            case tree.Factor():
                found = self.free((node.args, node.value, node.where))
            case tree.Source():
                found = []
            case tree.Node():
                found = self.free(tuple(getattr(node, field) for field in node.__struct_fields__))
            case tuple():
                found = [name for part in node for name in self.free(part)]
            case _:
                found = []
        return list(dict.fromkeys(found))

    def groundings(self, logvars, where, build, outer=None):
        """What `build` makes of each tuple of constants that passes `where` and mentions only what exists."""
        built = []
        for constants in product(*(self.domains[logvar] for logvar in logvars)):
            at = (outer or {}) | dict(zip(logvars, constants, strict=True))
            try:
                if where is None or self.static(where, at):
                    built.append(build(at))
            except Missing:
                continue
        return built

    def static(self, node, at, picked=()):
        """`picked` has the values of the actions that it may mention."""
        formula = self.formula(node, at)
        if unknown := [atom for atom in formula.atoms if atom not in picked]:
            raise Invalid(f"{unknown[0]} stands where only known facts may")
        return formula.value(dict(picked))

    def constants(self, node, at):
        match node:
            case tree.Bool():
                return (False, True)
            case tree.Name(text=logvar):
                return self.domains[logvar]
            case tree.Interval():
                low, high = round(self.static(node.low, at)), round(self.static(node.high, at))
                if high - low >= MOST_CONSTANTS:
                    raise TooLarge(f"the set {low}..{high}")
                return tuple(range(low, high + 1))
        items = tuple(self.static(item, at) for item in node.items)
        return words(items) if any(isinstance(item, str) for item in items) else items

    def matches(self, value, pattern, at):
        match pattern:
            case tree.Wildcard():
                return True
            case tree.Interval() | tree.Enumeration():
                return member(value, self.constants(pattern, at)) is not None
        return same(value, self.static(pattern, at))

    def atom(self, node, at):
        """What a reference names, if all its arguments are in their domains."""
        if isinstance(node, tree.Name):
            return Atom(node.text)
        args = []
        for arg, logvar in zip(node.args, self.heads[node.name.text], strict=True):
            args.append(member(self.static(arg, at), self.domains[logvar]))
            if args[-1] is None:
                raise Missing if self.free(arg) else Invalid(f"an argument of {node.name.text} is outside its domain")
        return Atom(node.name.text, tuple(args))

    def variable(self, node, at):
        atom = self.atom(node, at)
        if atom not in self.ranges:
            raise Missing
        return atom

    def formula(self, node, at):
        match node:
            case tree.Number(text=text):
                return constant(int(text) if text.isdigit() else float(text))
            case tree.String(text=value) | tree.Truth(value=value):
                return constant(value)
            case tree.Name(text="utility"):
                return apply(lambda *parts: sum(parts), *self.utilities)
            case tree.Call(name=tree.Name(text="expected" | "cvar" as name)) if name not in self.heads:
                return self._measure(node, at)
            case tree.Name(text=name) if name not in self.heads:
                return constant(at[name] if name in self.domains else self.params.get(name, name))
            case tree.Call(name=name) if name.text not in self.heads:
                return apply((FUNCTIONS | DISTRIBUTIONS)[name.text], *(self.formula(arg, at) for arg in node.args))
            case tree.Name() | tree.Call():
                return self._reference(node, at)
            case tree.Unary(op=op):
                return apply((lambda x: -x) if op == "-" else (lambda x: not x), self.formula(node.operand, at))
            case tree.Binary(op=op):
                return apply(OPERATORS[op], self.formula(node.left, at), self.formula(node.right, at))
            case tree.Membership():
                return apply(lambda x: self.matches(x, node.set, at) != node.negated, self.formula(node.operand, at))
            case tree.ListOf():
                return apply(lambda *items: items, *(self.formula(item, at) for item in node.items))
            case tree.ListOver(bound=tree.Name(text=logvar)):
                values = self.domains[logvar]
                items = [self.formula(node.item, at | {logvar: value}) for value in values]
                return apply(lambda *entries: dict(zip(values, entries, strict=True)), *items)
            case tree.If():
                return self._branch(node, at)
            case tree.Aggregate():
                terms = self.groundings(self.free(node.bound), node.where, lambda at: self.formula(node.body, at), at)
                return apply(AGGREGATES[node.function.text], *terms)
        raise Invalid(f"{node} is no expression")

    def table(self, args, rows, at):
        """The entry of the first row that matches the values of `args`, which are formulas."""
        entries = [self.formula(row.value, at) for row in rows]

        def value(world):
            for row, entry in zip(rows, entries, strict=True):
                if all(self.matches(arg.value(world), p, at) for arg, p in zip(args, row.patterns, strict=True)):
                    return entry.value(world)
            raise Invalid(f"no row matches {world}")

        return Formula(mentioned([*args, *entries]), value)

    def _reference(self, node, at):
        name, args = (node.text, ()) if isinstance(node, tree.Name) else (node.name.text, node.args)
        if name in self.lets or name in self.facts:
            arguments = [self.formula(arg, at) for arg in args]
            if any(argument.atoms for argument in arguments):
                return self._looked_up(name, arguments, at)
        if name in self.lets:
            inner = {logvar: self.static(arg, at) for logvar, arg in zip(self.heads[name], args, strict=True)}
            return self.formula(self.lets[name], at | inner)
        if name in self.facts:
            return self.facts[name](dict(zip(self.heads[name], self.atom(node, at).args, strict=True)))
        atom = self.variable(node, at)
        return Formula((atom,), lambda world: world[atom])

    def _looked_up(self, name, arguments, at):
        """Data or a `let`, at arguments of which some are uncertain or chosen."""
        logvars = self.heads[name]
        options = []
        for logvar, argument in zip(logvars, arguments, strict=True):
            domain = self.domains[logvar]
            options.append(domain if argument.atoms else [member(argument.value({}), domain)])
            if None in options[-1]:
                raise Missing
        cells = {}
        for key in product(*options):
            inner = dict(zip(logvars, key, strict=True))
            cells[key] = self.facts[name](inner) if name in self.facts else self.formula(self.lets[name], at | inner)

        def value(world):
            key = tuple(member(argument.value(world), own) for argument, own in zip(arguments, options, strict=True))
            if None in key:
                raise Invalid(f"an argument of {name} is outside its domain")
            return cells[key].value(world)

        return Formula(mentioned([*arguments, *cells.values()]), value)

    def _measure(self, node, at):
        body = self.formula(node.args[0], at)
        level = self.static(node.args[1], at) if node.name.text == "cvar" else 0
        if not 0 <= level < 1:
            raise Invalid(f"{level} is no level")
        if not body.atoms:
            return constant(0 + body.value({}))
        measured = Measured(body, level)
        return Formula((measured,), lambda world: world[measured])

    def _branch(self, node, at):
        condition = self.formula(node.condition, at)
        if not condition.atoms:
            return self.formula(node.then if condition.value({}) else node.otherwise, at)
        then, otherwise = self.formula(node.then, at), self.formula(node.otherwise, at)
        atoms = mentioned([condition, then, otherwise])
        return Formula(atoms, lambda world: (then if condition.value(world) else otherwise).value(world))
