"""The ground model: every statement written out, once for each of its groundings."""

import graphlib
import math
from fractions import Fraction
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from naive.declarations import Declarations
from naive.distributions import Named, listed
from naive.formulas import Formula, Measured, Missing, Scope, apply, mentioned
from naive.priors import gauss_rule
from naive.values import Atom, Impossible, Invalid, TooLarge, member
from pdecm.grammar import tree
from pdecm.grammar.parser import parse

MOST_TABLE_CELLS = 2**14


class Table(NamedTuple):
    """A formula's value at every combination of its atoms' values; one axis for each atom."""

    line: int
    atoms: tuple[Atom, ...]
    cells: np.ndarray


class Pending(NamedTuple):
    """A formula with measures, which has a table only under a plan."""

    statement: tree.Statement
    formula: Formula
    kind: type


class Limit(NamedTuple):
    """least <= the sum of `amounts[action, value]` over what a plan picks <= most."""

    amounts: dict
    least: Fraction | float = -math.inf
    most: Fraction | float = math.inf

    def used(self, picks):
        return sum(self.amounts.get(pick, 0) for pick in picks.items())


def decimal(number):
    return Fraction(f"{number:.15g}")


def logarithm(potential):
    if potential < 0:
        raise Invalid(f"the potential {potential} is negative")
    return math.log(potential) if potential else -math.inf


def probability_of(value, entry, values, is_observed):
    if isinstance(entry, Named):
        return entry.exactly(value) if is_observed else entry.within(value, values)
    if isinstance(entry, str) and entry == "uniform" and entry not in values:
        return 1 / len(values)
    entry = listed(entry, values)
    if not isinstance(values[0], bool) and not isinstance(entry, tuple):
        if (certain := member(entry, values)) is None:
            raise Invalid(f"{entry} is none of {values}")
        return float(value == certain)
    entries = (1 - entry, entry) if not isinstance(entry, tuple) else entry
    if len(entries) != len(values) or min(entries) < -1e-12 or abs(sum(entries) - 1) > 1e-3 + 1e-12:
        raise Invalid(f"{entry} is no distribution over {values}")
    return max(entries[values.index(value)], 0) / sum(entries)


def summands(node):
    if isinstance(node, tree.Binary) and node.op in "+-":
        return [*summands(node.left), *summands(node.right)]
    return [node]


class Model:
    def __init__(self, text, params=None, folder=".", with_evidence=True):
        file, diagnostics = parse(text)
        if diagnostics:
            raise Invalid(diagnostics[0].message)
        self.scope = Scope()
        self.ranges = self.scope.ranges
        self.prvs = []
        self.uncertain = {}  # ground param, which ranges over the nodes of a Gauss rule for its prior -> their weights
        self.source = text, params, folder
        self.actions = {}  # ground action -> the atoms that it is given
        self.stages = {}  # ground action `by priority` -> its stage
        self.parents = {}  # ground PRV with a `prob` -> the atoms that it depends on
        self.pinned = {}  # observed PRV or fixed action -> its value
        self.log_weights, self.utilities = [], []  # Tables
        self.losses = []  # Tables of what a named distribution puts outside the range of a PRV that is not observed
        self.requirements = []  # (Table, the least probability or None)
        self.resources = {}  # ground resource -> Limit
        self.limits = []
        self.bodies = {}  # Measured -> the table of its body, once a plan has asked
        self.tasks = [s for s in file.statements if isinstance(s, tree.Query | tree.Solve | tree.Sampling)]
        self.scenarios = [s for s in file.statements if isinstance(s, tree.Scenario)]
        self._declarations = Declarations(self.scope, params or {}, Path(folder))
        self._in_parfactors, self._clashes = set(), []
        for statement in file.statements:
            if isinstance(statement, tree.Pin) and statement.kind == "observe" and not with_evidence:
                continue
            self._declarations.enter(statement)
            self._add(statement)
        for s in file.statements:
            if isinstance(s, tree.Prob):  # it matters whether its child is observed, so it waits for the evidence
                self.log_weights += self.each(s, lambda at, s=s: self._prob(s, at))
            if isinstance(s, tree.Require):  # it may read `utility`, so it waits for all of those
                self.requirements += self.each(s, lambda at, s=s: self._requirement(s, at))
        for statement in file.statements:
            if isinstance(statement, tree.Variable) and statement.given:
                self._add_given(statement)
        self._verify()

    def each(self, statement, build):
        return self.scope.groundings(self.scope.free(statement), getattr(statement, "where", None), build)

    def tabulate(self, statement, formula, kind=float):
        if any(isinstance(atom, Measured) for atom in formula.atoms):
            if not isinstance(statement, tree.Require | tree.Query) and getattr(statement, "kind", "") != "utility":
                raise Invalid(f"a measure on line {statement.span.line}")
            return Pending(statement, formula, kind)
        ranges = [self.ranges[atom] for atom in formula.atoms]
        shape = [len(values) for values in ranges]
        if math.prod(shape) > MOST_TABLE_CELLS:
            raise TooLarge(f"a table over {len(shape)} atoms")
        cells = [formula.value(dict(zip(formula.atoms, values, strict=True))) for values in product(*ranges)]
        return Table(statement.span.line, formula.atoms, np.array(cells, dtype=kind).reshape(shape))

    def _add(self, s):
        scope = self.scope
        match s:
            case tree.Variable():
                for atom, _ in self._instances(s.head, s.where):
                    self.ranges[atom] = scope.constants(s.range, {})
                    self.prvs.append(atom) if s.kind == "prv" else self.actions.setdefault(atom, ())
                if s.queue:
                    over = s.queue.over
                    self.stages |= {atom: at[over.text] if over else 0 for atom, at in self._instances(s.head, s.where)}
            case tree.UncertainParam():
                for atom, at in self._instances(s.head, None):
                    nodes, weights = gauss_rule(s.prior.name.text, *(scope.static(x, at) for x in s.prior.args))
                    self.ranges[atom] = tuple(nodes.tolist())
                    self.uncertain[atom] = weights
            case tree.Resource():
                for atom, at in self._instances(s.head, None):
                    self.resources[atom] = Limit({}, most=decimal(scope.static(s.amount, at)))
            case tree.Event():
                self.log_weights += self.each(s, lambda at: self._evidence(s, s.condition, at))
            case tree.Factor(kind="parfactor"):
                self.log_weights += self.each(s, lambda at: self._parfactor(s, at))
            case tree.Factor(kind="utility"):
                self.utilities += self.each(s, lambda at: self._utility(s, at))
            case tree.Pin(target=tree.Aggregate()):
                self.log_weights += self.each(s, lambda at: self._tally(s, at))
            case tree.Pin() if getattr(s.target, "name", s.target).text in scope.lets:
                self.log_weights += self.each(s, lambda at: self._tally(s, at))
            case tree.Pin():
                self.each(s, lambda at: self._pin(s, at))
            case tree.Restrict():
                self._restrict(s)

    def _instances(self, head, where):
        logvars = self.scope.heads[head.name.text]
        return self.scope.groundings(logvars, where, lambda at: (Atom(head.name.text, tuple(at.values())), at))

    def _add_given(self, s):
        for action, at in self._instances(s.head, s.where):
            seen = []
            for term in s.given:
                others = [logvar for logvar in self.scope.free(term) if logvar not in at]
                seen += self.scope.groundings(others, None, lambda at, term=term: self.scope.variable(term, at), at)
            self.actions[action] = tuple(dict.fromkeys(seen))

    def _entry(self, args, value, at):
        args = [self.scope.formula(arg, at) for arg in args]
        if isinstance(value, tree.Table):
            return self.scope.table(args, value.rows, at)
        formula = self.scope.formula(value, at)
        return Formula(mentioned([*args, formula]), formula.value)

    def _prob(self, s, at):
        child = self.scope.variable(s.child, at)
        entry = self._entry(s.parents, s.value, at)
        if child in self.parents:
            raise Invalid(f"{child} has two probs")
        self.parents[child] = entry.atoms
        values, is_observed = self.ranges[child], child in self.pinned
        if not is_observed:
            lost = self.tabulate(s, apply(lambda e: e.outside(values) if isinstance(e, Named) else 0, entry))
            self.losses += [lost] if np.any(lost.cells) else []
        chance = apply(lambda v, e: probability_of(v, e, values, is_observed), self.scope.formula(s.child, at), entry)
        return self.tabulate(s, Formula(chance.atoms, lambda world: logarithm(chance.value(world))))

    def _parfactor(self, s, at):
        if isinstance(s.value, tree.Call) and s.value.name.text == "exp":
            formula = self.scope.formula(s.value.args[0], at)
        else:
            entry = self._entry(s.args, s.value, at)
            formula = Formula(entry.atoms, lambda world: logarithm(entry.value(world)))
        self._in_parfactors.update(formula.atoms)
        return self.tabulate(s, formula)

    def _utility(self, s, at):
        try:
            self.scope.utilities.append(formula := self._entry(s.args, s.value, at))
            return self.tabulate(s, formula)
        except Missing:
            for term in [] if s.args else summands(s.value):
                if any(self.scope.groundings([], None, lambda at, term=term: self.scope.formula(term, at).atoms, at)):
                    raise Invalid(f"utility {s.name.text} loses a whole term at {at}") from None
            raise

    def _pin(self, s, at):
        atom = self.scope.variable(s.target, at)
        if isinstance(s.value, tree.Source):
            value = self._declarations.cell(s.value, {x: at[x] for x in self.scope.free(s.target)}, self.ranges[atom])
        elif (value := member(self.scope.static(s.value, at), self.ranges[atom])) is None:
            raise Invalid(f"a value of {atom} is not in its range")
        if value is not None and self.pinned.setdefault(atom, value) != value:
            self._clashes.append(atom)

    def _tally(self, s, at):
        return self._evidence(s, tree.Binary(s.span, "==", s.target, s.value), at)

    def _evidence(self, s, condition, at):
        holds = self.scope.formula(condition, at)
        return self.tabulate(s, Formula(holds.atoms, lambda world: logarithm(holds.value(world))))

    def _requirement(self, s, at):
        least = None if s.probability is None else self.scope.static(s.probability, at)
        return self.tabulate(s, self.scope.formula(s.condition, at), bool), least

    def _restrict(self, s):
        scope = self.scope

        def grounding(at):
            action = scope.variable(s.action, at)
            values = [v for v in self.ranges[action] if not s.op or scope.matches(v, s.value, at) != (s.op == "!=")]
            for use in s.uses:
                scope.formula(use.amount, at)  # it must exist, even if no value is covered
            amounts = [{(action, v): scope.static(use.amount, at, {action: v}) for v in values} for use in s.uses]
            resources = [scope.atom(use.resource, at) for use in s.uses]
            return at, [(action, v) for v in values], list(zip(resources, amounts, strict=True))

        covered = self.each(s, grounding)
        for item, use in enumerate(s.uses):
            logvars = scope.free((s.action, use))
            paid_once = {tuple(at[x] for x in logvars): uses[item] for at, _, uses in covered}
            for resource, by_pick in paid_once.values():
                if any(amount < 0 for amount in by_pick.values()):
                    raise Invalid(f"an amount of {resource} is negative")
                amounts = self.resources[resource].amounts
                amounts |= {pick: amounts.get(pick, 0) + decimal(amount) for pick, amount in by_pick.items()}

        def limit(per):
            amounts = {pick: 1 for at, picks, _ in covered if per.items() <= at.items() for pick in picks}
            bounds = {"least": s.at_least, "most": s.at_most}
            return Limit(amounts, **{end: decimal(scope.static(node, per)) for end, node in bounds.items() if node})

        if s.at_least or s.at_most:
            self.limits += scope.groundings(scope.free(s.per), None, limit)

    def _verify(self):
        try:
            self.order = list(graphlib.TopologicalSorter(self.parents | self.actions).static_order())
        except graphlib.CycleError as cycle:
            raise Invalid(f"a cycle: {cycle.args[1]}") from None
        for prv in self.prvs:
            if prv not in self.pinned and prv not in self.parents and prv not in self._in_parfactors:
                raise Invalid(f"{prv} has no distribution")
        undecided = {action for action in self.actions if action not in self.pinned}
        for atom in self.order:
            if undecided.intersection(self.parents.get(atom, ())):
                if atom in self.pinned:
                    raise Invalid(f"{atom} is observed before the action that it depends on")
                undecided.add(atom)
        if self._clashes:
            raise Impossible(f"{self._clashes[0]} has two values")
