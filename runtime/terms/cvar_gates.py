"""From a random form to its `cvar`: condition on what ties its parts, until each branch is a tail's sum, or is sure."""

from __future__ import annotations

import numpy as np
from msgspec import Struct

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints, distinct, run_starts, spans, starts_of
from pdecm.runtime.terms.algebra import Algebra
from pdecm.runtime.terms.conditioning import Conditioning, Parts
from pdecm.runtime.terms.form_store import FormTable
from pdecm.runtime.terms.forms import Case, Forms, by_first
from pdecm.runtime.terms.gates import Kind, function_bounds
from pdecm.runtime.terms.hubs import hubs_of
from pdecm.runtime.terms.layers import may_have_layers, rising_layers
from pdecm.runtime.terms.substitution import given
from pdecm.runtime.terms.tail_gates import TailGates, is_tail

_MEMBER_BRANCHES = 64  # of a `cvar` that each of many alike individuals has


class _Branches(Struct, frozen=True, eq=False):
    """With the chance `weights[b]`, the form `owners[b]` is distributed as `values[b]`. The owners ascend."""

    owners: Ints
    weights: Forms
    values: Forms

    def of(self, chosen: Ints) -> _Branches:
        """Those of these forms, which are numbered anew."""
        lengths = np.bincount(self.owners)
        owners, own = spans(starts_of(lengths)[chosen], lengths[chosen])
        return _Branches(owners, self.weights[own], self.values[own])


class CvarGates:
    def __init__(self, algebra: Algebra, tails: TailGates) -> None:
        self._algebra = algebra
        self._circuit = algebra.circuit
        self._tails = tails
        self._conditioning = Conditioning(algebra, limits.CVAR_SCENARIOS)
        self._known = FormTable()

    def cvar(self, forms: Forms, levels: Floats) -> Forms:
        is_sure = ~forms.any(self._circuit.is_random[forms.column])
        cases: list[Case] = [(is_sure, lambda own, _: own), (may_have_layers(self._circuit, forms), self._by_layers)]
        return by_first(cases, self._of_random, forms, levels)

    def _by_layers(self, forms: Forms, levels: Floats) -> Forms:
        found = []
        for row in np.arange(len(forms))[:, None]:
            if (read := rising_layers(self._algebra, forms[row])) is None:
                found.append(self._of_random(forms[row], levels[row]))
                continue
            total, layers = read
            each = np.zeros(len(layers.kinks), np.int64)
            pieces = [self._of_random(total, levels[row])]
            if len(each):
                pieces.append(self._of_random(total[each] - layers.kinks, levels[row][each], Kind.RAMP))
            parts = self._algebra.product(Forms.stack([layers.slope, layers.bends]), Forms.stack(pieces))
            found.append(layers.sure + parts.summed(np.append(each, 0), 1))
        return Forms.stack(found)

    def _of_random(self, forms: Forms, levels: Floats, function: Kind = Kind.LINEAR) -> Forms:
        """A gate that holds the form and the level is their name, so a `cvar` that is written twice is one term."""
        circuit = self._circuit
        bounds = function_bounds(function, *circuit.bounds(forms), 0.0)
        names = circuit.gates(function, forms, bounds, parameter=levels)
        if len(new := distinct(names[~self._known.has(names)])):
            branches = self._branches(circuit.operand(new))
            is_members = np.zeros(len(new), bool)
            for each in branches.weights, branches.values:
                is_members[branches.owners[each.any(circuit.plate[each.column] >= 0)]] = True
            cases = [(is_members, lambda own: self._written_out(new[own], branches.of(own)))]
            self._known[new] = by_first(cases, lambda own: self._gates(new[own], branches.of(own)), np.arange(len(new)))
        return self._known[names]

    def _gates(self, names: Ints, branches: _Branches) -> Forms:
        parts = Parts(self._circuit, branches.values)
        return self._tails.add_mixtures(names, parts, branches.owners, branches.weights)

    def _written_out(self, names: Ints, branches: _Branches) -> Forms:
        """One member's, in ordinary gates, which its unit can tabulate. The least t is the value of some branch."""
        algebra = self._algebra
        circuit = self._circuit
        owners = branches.owners
        lengths = np.bincount(owners)
        if lengths.max() > _MEMBER_BRANCHES or circuit.is_random[branches.values.column].any():
            circuit.ground(circuit.plate[names])
        values = algebra.function(Kind(circuit.kind[names[0]]), branches.values)
        at, other = spans(run_starts(owners)[owners], lengths[owners])
        excesses = algebra.product(branches.weights[other], algebra.ramp(values[other] - values[at]))
        candidates = values + excesses.summed(at, len(owners)) * (1 / (1 - circuit.parameter[names][owners]))
        return -algebra.maximum(-candidates, owners, len(names))

    def _branches(self, forms: Forms) -> _Branches:
        circuit = self._circuit
        whole = _Branches(np.arange(len(forms)), Forms.constants(np.ones(len(forms))), forms)
        is_random = forms.any(circuit.is_random[forms.column])
        if not is_random.any():
            return whole
        parts = Parts(circuit, forms)
        is_sum = is_tail(parts)
        hubs = np.where(is_sum, hubs_of(parts), -1)
        done = np.flatnonzero(~is_random | (is_sum & (hubs < 0)))
        found = [_Branches(done, whole.weights[done], forms[done])]
        if len(rows := np.flatnonzero(hubs >= 0)):
            literals, owners = circuit.literals(hubs[rows])
            cases = self._branches(given(self._algebra, forms[rows], owners, literals))
            found.append(self._weighted(cases, Forms.columns(literals), rows[owners]))
        if len(rows := np.flatnonzero(is_random & ~is_sum)):
            dependence = (parts if len(rows) == len(forms) else Parts(circuit, forms[rows])).dependence
            cases, chances, owners = self._conditioning.branches(forms[rows], dependence, self._branches)
            found.append(self._weighted(cases, chances, rows[owners]))
        owners = np.concatenate([each.owners for each in found])
        order = np.argsort(owners, kind="stable")
        weights = Forms.stack([each.weights for each in found])[order]
        return _Branches(owners[order], weights, Forms.stack([each.values for each in found])[order])

    def _weighted(self, cases: _Branches, chances: Forms, owners: Ints) -> _Branches:
        """The branches of some cases, as those of the cases' owners."""
        weights = self._algebra.product(chances[cases.owners], cases.weights)
        can_occur = (weights.lengths > 0) | (weights.constant > 0)
        return _Branches(owners[cases.owners[can_occur]], weights[can_occur], cases.values[can_occur])
