"""Take the mean of a form over all worlds, as a form that depends on the plan alone.

A sum's mean is that of its entries. That of a product of independent parts is the product of theirs, which in
logarithms is again a sum: so `any` of independent PRVs, a noisy-OR, comes to one exponential. Any other function of a
sum of independent parts is a tail. Where parts are not independent, what they share is conditioned on.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from pdecm.common.arrays import Floats, Ints, Mask, distinct, row_ids, run_starts, split_rows
from pdecm.runtime.terms.algebra import FEW_CELLS, Algebra
from pdecm.runtime.terms.cells import Cells, cell_counts, on_one_variable
from pdecm.runtime.terms.conditioning import Conditioning, Dependence, Parts
from pdecm.runtime.terms.cvar_gates import CvarGates
from pdecm.runtime.terms.form_store import FormTable
from pdecm.runtime.terms.forms import Case, Forms, by_first
from pdecm.runtime.terms.gates import Kind
from pdecm.runtime.terms.guards import chances_beside
from pdecm.runtime.terms.hubs import by_hub, hubs_of
from pdecm.runtime.terms.logic import at_least_value, conjunction
from pdecm.runtime.terms.short_sums import LONG_LIST, convolved, is_one_list, is_short, listed_values
from pdecm.runtime.terms.tail_gates import TailGates, crossed_by_any, is_tail, outcomes_of

_FEW_FACTORS = 3  # on one level
_SHALLOW = 24  # levels, through which recursion may go


class Expectation:
    def __init__(self, algebra: Algebra) -> None:
        self._algebra = algebra
        self._circuit = algebra.circuit
        self._means = FormTable()
        self._conditioning = Conditioning(algebra)
        self.tails = TailGates(algebra, self.mean)
        self.cvars = CvarGates(algebra, self.tails)

    def mean(self, forms: Forms) -> Forms:
        circuit = self._circuit
        if circuit.level[forms.column].max(initial=0) > _SHALLOW:
            below = circuit.below(0 * forms.row, forms.column, circuit.is_random)[1]
            self._work_out(circuit.literals(below[circuit.kind[below] == Kind.OUTCOME])[0])
        return self._mean(forms)

    def _mean(self, forms: Forms) -> Forms:
        if not (is_random := self._circuit.is_random[forms.column]).any():
            return forms
        random = forms.only(is_random).varying
        self._work_out(distinct(random.column))
        return forms.only(~is_random) + random.replaced(self._means[random.column])

    def _work_out(self, columns: Ints) -> None:
        circuit = self._circuit
        columns = columns[~self._means.has(columns)]
        columns = columns[np.argsort(circuit.level[columns], kind="stable")]
        for alike in split_rows([circuit.level[columns], circuit.kind[columns]], len(columns)):
            own = columns[alike]
            self._means[own] = self._algebra.within(self._of_kind(own), circuit.lower[own], circuit.upper[own])

    def _of_kind(self, columns: Ints) -> Forms:
        circuit = self._circuit
        match Kind(circuit.kind[columns[0]]):
            case Kind.OUTCOME:
                return self._mean(circuit.chance(columns))
            case Kind.LINEAR:
                return self._mean(circuit.operand(columns))
            case Kind.POOL:
                return self._algebra.pooled(self._mean(circuit.operand(columns)), circuit.parameter[columns])
            case Kind.CONJUNCTION:
                return by_first([(self._is_chained(columns), self._of_monomials)], self._of_conjunctions, columns)
            case Kind.PRODUCT:
                return self._of_products(columns)
            case Kind.MAXIMUM:
                return self._of_dependent_operands(columns)
            case Kind.EXP:
                return self._of_exponentials(columns)
        return self._of_functions(columns)

    def _is_chained(self, conjunctions: Ints) -> Mask:
        """Whether each is a product of a few PRVs' literals, or of some that may be the causes of others."""
        circuit = self._circuit
        literals, owners = circuit.factors(conjunctions)
        is_random = circuit.is_random[literals]
        firsts = row_ids([owners[is_random], circuit.level[literals[is_random]]], int(is_random.sum()))[1]
        levels = np.bincount(owners[is_random][firsts], minlength=len(conjunctions))
        factors = np.bincount(owners[is_random], minlength=len(conjunctions))
        return np.asarray(circuit.is_monomial[conjunctions] & (factors <= _FEW_FACTORS * levels))

    def _of_monomials(self, columns: Ints) -> Forms:
        """By the chain rule: the latest PRV's literal gives way to its chance."""
        circuit = self._circuit
        algebra = self._algebra
        literals, owners = circuit.factors(columns)
        is_random = circuit.is_random[literals]
        order = np.lexsort((-circuit.level[literals], ~is_random, owners))
        latest = order[run_starts(owners[order])]
        is_earlier = is_random.copy()
        is_earlier[latest] = False

        def product_of(chosen: Mask) -> Forms:
            return conjunction(circuit, owners[chosen], literals[chosen], chosen[chosen], len(columns))

        def alone(own: Ints, _: Forms) -> Forms:
            return self._mean(Forms.columns(own))

        def chained(own: Ints, earlier: Forms) -> Forms:
            return self._mean(algebra.product(chances_beside(circuit, own, earlier), earlier))

        earlier = product_of(is_earlier)
        chances = by_first([(earlier.lengths == 0, alone)], chained, literals[latest], earlier)
        return algebra.product(product_of(~is_random), chances)

    def _of_conjunctions(self, columns: Ints) -> Forms:
        circuit = self._circuit

        def factored(_: Ints, parts: Parts) -> Forms:
            chances = self._multiplied(self._mean(at_least_value(circuit, parts.forms)), parts, parts.rest * 0.0)
            return self._algebra.product(at_least_value(circuit, parts.rest), chances)

        return self._by_parts(columns, factored, Parts.are_apart)

    def _of_exponentials(self, columns: Ints) -> Forms:
        def factored(_: Ints, parts: Parts) -> Forms:
            return self._multiplied(self._mean(self._algebra.function(Kind.EXP, parts.forms)), parts, parts.rest)

        return self._by_parts(columns, factored, Parts.are_apart)

    def _of_functions(self, columns: Ints) -> Forms:
        def of_sums(own: Ints, parts: Parts) -> Forms:
            def parts_of(gates: Ints) -> Parts:
                return parts if len(gates) == len(own) else Parts.of_gates(self._circuit, gates)

            def listed(gates: Ints) -> Forms:
                return self._of_short_sums(gates, parts_of(gates))

            hubs = hubs_of(parts)
            cases: list[Case] = [
                (is_short(parts), lambda gates, _: listed(gates)),
                (hubs >= 0, partial(by_hub, self._algebra, self._mean)),
            ]
            return by_first(cases, lambda gates, _: self._of_long_sums(gates, parts_of(gates)), own, hubs)

        def of_others(own: Ints) -> Forms:
            return self._by_parts(own, of_sums, is_tail)

        sums = self._circuit.operand(columns)
        if sums.lengths.max(initial=0) <= LONG_LIST:
            return of_others(columns)
        return by_first([(is_one_list(Parts(self._circuit, sums)), self._of_lists)], of_others, columns)

    def _of_lists(self, gates: Ints) -> Forms:
        parts = Parts.of_gates(self._circuit, gates)
        rows, values, literals = listed_values(parts)
        return self._over_values(gates, parts, rows, values, self._mean(Forms.columns(literals)))

    def _of_long_sums(self, gates: Ints, parts: Parts) -> Forms:
        """A step that any one part can cross, from either end, is a noisy-OR. All else is a tail."""
        circuit = self._circuit
        outcomes = owners, values, indicators = outcomes_of(parts)
        if circuit.kind[gates[0]] == Kind.STEP:
            for side in (1, -1):
                is_crossed, is_extreme = crossed_by_any(parts, owners, values, side)
                if is_crossed.all():
                    stays = self._multiplied(self._mean(indicators[is_extreme]), parts, parts.rest * 0.0)
                    return stays.complement if side > 0 else stays
                if is_crossed.any():

                    def apart(own: Ints) -> Forms:
                        return self._of_long_sums(own, Parts.of_gates(circuit, own))

                    return by_first([(is_crossed, apart)], apart, gates)
        return self.tails.add(gates, parts, outcomes)

    def _of_short_sums(self, gates: Ints, parts: Parts) -> Forms:
        owners, values, indicators = outcomes_of(parts)
        return self._over_values(gates, parts, *convolved(self._algebra, parts, owners, values, self._mean(indicators)))

    def _over_values(self, gates: Ints, parts: Parts, rows: Ints, sums: Floats, chances: Forms) -> Forms:
        """The random parts of the gate in each of these rows come to that sum with that chance."""
        circuit = self._circuit
        kind = Kind(circuit.kind[gates[0]])
        worth = self._algebra.function(kind, parts.rest[rows] + sums, circuit.parameter[gates][rows])
        return self._algebra.product(chances, worth).summed(rows, len(gates))

    def _by_parts(self, columns: Ints, rule: Callable[[Ints, Parts], Forms], suits: Callable[[Parts], Mask]) -> Forms:
        """By the rule, for the gates whose sums it suits. The others are conditioned."""
        whole = Parts.of_gates(self._circuit, columns)

        def parts_of(own: Ints) -> Parts:
            return whole if len(own) == len(columns) else Parts.of_gates(self._circuit, own)

        cases = [(suits(whole), lambda own: rule(own, parts_of(own)))]
        return by_first(cases, lambda own: self._conditioned(own, parts_of(own).dependence), columns)

    def _of_products(self, columns: Ints) -> Forms:
        circuit = self._circuit

        def apart(own: Ints) -> Forms:
            return self._algebra.product(*(self._mean(circuit.operand(own, side)) for side in (0, 1)))

        parts = Dependence.of_operands(circuit, columns).parts
        return by_first([(parts[::2] != parts[1::2], apart)], self._of_dependent_operands, columns)

    def _of_dependent_operands(self, columns: Ints) -> Forms:
        return self._conditioned(columns, Dependence.of_operands(self._circuit, columns))

    def _conditioned(self, columns: Ints, dependence: Dependence) -> Forms:
        means, chances, owners = self._conditioning.branches(columns, dependence, self.mean)
        return self._algebra.product(chances, means).summed(owners, len(columns))

    def _multiplied(self, means: Forms, parts: Parts, exponents: Forms) -> Forms:
        """For each row, the product of its parts' means, which are never negative, and of e to its exponent."""
        algebra = self._algebra
        circuit = self._circuit
        count = len(exponents)
        is_alone = parts.counts[parts.rows] == 1
        is_listed = ~is_alone & (on_one_variable(circuit, means) | (cell_counts(circuit, means) <= FEW_CELLS))
        is_truth = ~is_alone & ~is_listed & circuit.are_whole(means) & (circuit.bounds(means)[1] <= 1)
        is_positive = ~(is_alone | is_listed | is_truth) & (circuit.bounds(means)[0] > 0)
        is_other = ~(is_listed | is_truth | is_positive)

        def total(*pieces: tuple[Mask, Forms]) -> Forms:
            forms = Forms.gathered(len(means), [(np.flatnonzero(chosen), piece) for chosen, piece in pieces])
            return parts.pooled(algebra, forms).summed(parts.rows, count)

        cells = Cells(circuit, means[is_listed])
        zeros = algebra.countable(cells.polynomials((cells.values <= 0).astype(np.float64)))
        logarithms = cells.polynomials(np.log(np.where(cells.values > 0, cells.values, 1)))
        is_zero = algebra.step(total((is_listed, zeros), (is_truth, algebra.countable(means[is_truth].complement))))
        exponents += total((is_listed, logarithms), (is_positive, algebra.function(Kind.LOG, means[is_positive])))
        if np.any(parts.plates[is_other] >= 0):
            circuit.ground(parts.plates[is_other])
        others = algebra.products(means[is_other], parts.rows[is_other], count)
        return algebra.product(algebra.product(is_zero.complement, algebra.function(Kind.EXP, exponents)), others)
