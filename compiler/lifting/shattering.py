"""Shattering: domains are split into groups, until every statement treats the members of a group alike.

It is done once, before inference, by refining each domain's partition with every constant, constraint and datum that
can tell individuals apart. A task's own statement splits the groups further for that task alone.

Poole (2003), "First-order probabilistic inference", where it is called splitting; de Salvo Braz, Amir and Roth (2005),
"Lifted first-order probabilistic inference".
"""

import math
from collections.abc import Hashable, Iterable

import numpy as np

from pdecm.common.arrays import Floats, Ints, distinct, row_ids
from pdecm.common.constants import Constants
from pdecm.compiler.ir.evaluate import Scope, compute
from pdecm.compiler.ir.groups import Groups, Partition, check_distinct
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import (
    Model,
    Selection,
    Statement,
)
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Exists, Facts, Logvar, Lookup, Named, Term
from pdecm.compiler.ir.walk import children, free_logvars, is_static, shape, subterms
from pdecm.compiler.lifting import memory
from pdecm.compiler.lifting.cuts import against_threshold, cuts_of
from pdecm.compiler.lifting.equal_rows import kinds_of_rows
from pdecm.compiler.lifting.existence import exists
from pdecm.grammar.diagnostics import Span

_LARGE = 10_000  # individuals
_VAST = 200_000
_ALIKE_PAIRS = 200


def model_groups(model: Model, host: Host) -> Groups:
    """The groups that every statement but the tasks treats alike."""
    if not model.logvars:
        return Groups({})
    declared = [Selection(v.span, v.logvars, v.where, Atom(v, v.logvars, v.span)) for v in model.variables]
    given = [Selection(v.span, v.logvars, None, atom) for v in model.variables for atom in v.given]
    factors = model.probs + model.parfactors + model.utilities
    statements = *declared, *given, *model.pins, *factors, *model.resources, *model.restricts, *model.requires
    groups = split_groups(Groups.whole(logvar.domain for logvar in model.logvars), statements, host, is_hasty=True)
    # Where nearly all differ, the few who happen to be alike save less than their groups cost.
    nearly_single = (p.size >= _LARGE and 2 * len(p.sizes) > p.size for p in groups.partitions.values())
    chosen = np.repeat(
        np.fromiter(nearly_single, bool), np.fromiter((len(p.sizes) for p in groups.partitions.values()), np.int64)
    )
    return groups.shatter(np.flatnonzero(chosen)) if (groups.sizes[chosen] > 1).any() else groups


def split_groups(groups: Groups, statements: Iterable[Statement], host: Host, is_hasty: bool = False) -> Groups:
    """The groups split further, until these statements treat their members alike. The same object if they do now.

    If it `is_hasty`, a vast domain is grounded as soon as a sample shows that most of its individuals differ.
    """
    if all(partition.all_single for partition in groups.partitions.values()):
        return groups
    splitter = _Splitter(groups, host, is_hasty)
    for statement in statements:
        splitter.span = statement.span
        for term in terms_of(statement):
            splitter.visit(term)
    splitter.finish()
    if all(len(splitter.partitions[domain].sizes) == len(old.sizes) for domain, old in groups.partitions.items()):
        return groups
    return Groups(splitter.partitions)


class _Splitter:
    def __init__(self, groups: Groups, host: Host, is_hasty: bool) -> None:
        self._host = host
        self._is_hasty = is_hasty
        self._put_off: dict[Constants, list[tuple[Term, Logvar]]] = {}
        self._sampled: dict[Constants, Ints] = {}  # the kind of each of a sample, by the features that are put off
        self.partitions: dict[Constants, Partition] = dict(groups.partitions)
        self.span: Span | None = None
        self._seen: set[Hashable] = set()

    def visit(self, term: Term) -> None:
        if isinstance(term, Const) or all(partition.all_single for partition in self.partitions.values()):
            return
        if not any(isinstance(part, Atom | Aggregate) for part in subterms(term)):
            logvars = free_logvars(term)
            if len(logvars) == 1:
                self._split_by(term, logvars[0])
            if len(logvars) < 2:
                return
        match term:
            case Atom():
                self._visit_atom(term)
            case Apply(op="==" | "!=", operands=(Logvar() as x, Logvar() as y)) if x.domain is y.domain:
                pass  # representatives of one group are different individuals, so they answer for all
            case Apply(op="==" | "!=" | "<" | "<=" | ">" | ">=") if sides := against_threshold(term):
                for side in sides:
                    self.visit(side)
            case Lookup():
                self._visit_lookup(term)
            case Named():
                for part in (*(arg for arg in term.args if not isinstance(arg, Logvar)), term.body):
                    self.visit(part)
            case _:
                for child in children(term):
                    self.visit(child)

    def finish(self) -> None:
        for features in self._put_off.values():
            for feature, logvar in features:
                if not (partition := self.partitions[logvar.domain]).all_single:
                    self._refine(feature, logvar, np.arange(partition.size))

    def _visit_atom(self, atom: Atom) -> None:
        for arg, declared in zip(atom.args, atom.variable.logvars, strict=True):
            domain = declared.domain
            if isinstance(arg, Const):
                position = domain.positions(np.array([arg.value]))
                self.partitions[domain] = self.partitions[domain].single_out(position[position >= 0])
            elif not (isinstance(arg, Logvar) and arg.domain is domain):
                self._split_by(declared, declared)
                self.visit(arg)

    def _visit_lookup(self, lookup: Lookup) -> None:
        keys = lookup.facts.keys
        for column, (arg, domain) in enumerate(zip(lookup.args, lookup.facts.domains, strict=True)):
            if isinstance(arg, Logvar) and arg.domain is domain and keys is not None:
                if all(map(is_static, lookup.args)):
                    self.partitions[domain] = self.partitions[domain].single_out(keys[:, column])
                else:
                    self._split_by_rows(lookup.facts, column)
            else:
                self.visit(arg)

    def _split_by_rows(self, facts: Facts, column: int) -> None:
        """Individuals stay alike if all their cells are equal, whichever of those the other arguments pick."""
        domain = facts.domains[column]
        partition = self.partitions[domain]
        if partition.all_single or (facts, column) in self._seen:
            return
        self._seen.add((facts, column))
        listed, kinds = kinds_of_rows(facts, column)
        if len(listed):
            starts = partition.cuts_with(np.concatenate([listed, listed + 1]))
            at = np.searchsorted(listed, starts).clip(max=len(listed) - 1)
            self.partitions[domain] = partition.refine(starts, [np.where(listed[at] == starts, kinds[at], -1.0)])

    def _split_by(self, feature: Term, logvar: Logvar) -> None:
        partition = self.partitions[logvar.domain]
        if partition.all_single or (key := shape(feature, {logvar: 0})) in self._seen:
            return
        self._seen.add(key)
        if feature is logvar:
            self._check_one_by_one(partition, feature)
            self.partitions[logvar.domain] = partition.shatter(partition.sizes > 0, self.span)
            return
        cuts = cuts_of(feature, logvar)
        if cuts is None:
            self._check_one_by_one(partition, feature)
        if cuts is None and self._is_hasty and partition.size >= _VAST:
            self._try_on_sample(feature, logvar)
        else:
            self._refine(feature, logvar, np.arange(partition.size) if cuts is None else partition.cuts_with(cuts))

    def _refine(self, feature: Term, logvar: Logvar, starts: Ints) -> None:
        self.partitions[logvar.domain] = self.partitions[logvar.domain].refine(starts, _keys(feature, logvar, starts))

    def _try_on_sample(self, feature: Term, logvar: Logvar) -> None:
        """As in the birthday problem: with half as many groups as individuals, a sample has many alike pairs."""
        domain = logvar.domain
        count = math.isqrt(2 * _ALIKE_PAIRS * domain.size)
        sample = distinct(np.random.default_rng(0).integers(domain.size, size=count))
        earlier = self._sampled.get(domain, 0 * sample)
        self._sampled[domain], firsts = row_ids([earlier, *_keys(feature, logvar, sample)], len(sample))
        self._put_off.setdefault(domain, []).append((feature, logvar))
        if len(sample) - len(firsts) < _ALIKE_PAIRS / 2:
            partition = self.partitions[domain]
            self.partitions[domain] = partition.shatter(partition.sizes > 0, self.span)

    def _check_one_by_one(self, partition: Partition, feature: Term) -> None:
        check_distinct(partition.size, self.span)
        held = sum(other.stored_bytes for other in self.partitions.values())
        working = partition.size * memory.INDIVIDUAL_BYTES + memory.operand_bytes(partition.size, feature)
        self._host.allow(held, working, self.span)


def _keys(feature: Term, logvar: Logvar, positions: Ints) -> list[Floats]:
    """What tells these individuals apart."""
    scope = _with_existence({logvar: positions})
    keys = [np.broadcast_to(compute(term, scope), len(positions)) for term in (feature, Exists(feature))]
    return [key for key in keys if (key != key[0]).any()]


def _with_existence(positions: dict[Logvar, Ints]) -> Scope:
    """It does not refer to itself, so that its arrays are freed as soon as it is dropped."""
    return Scope(positions, lambda term: exists(children(term)[0], _with_existence(positions)).astype(float))
