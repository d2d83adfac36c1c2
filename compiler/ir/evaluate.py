"""The one evaluator: a term to an array, whose last axis runs over groundings."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints, Mask, ascends, find_rows
from pdecm.common.constants import Constants
from pdecm.compiler.ir import operators
from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Facts,
    Logvar,
    Lookup,
    Named,
    Slot,
    Supplied,
    TableTerm,
    Term,
)
from pdecm.compiler.ir.walk import children, is_static
from pdecm.grammar.diagnostics import ModelError

_DENSER = 2  # cells of a table for each one that is wanted, up to which an index of them all beats a search
_MANY = 10_000  # rows, whose copy is worth avoiding


def _unknown(term: Term) -> Floats:
    raise TypeError(f"{term} has no value outside a grounding")


class Scope(Struct, frozen=True):
    positions: Mapping[Logvar, Ints] = {}
    resolve: Callable[[Term], Floats] = _unknown
    inside: Callable[[Aggregate, int], "Scope | None"] = lambda aggregate, row: None  # of its terms, if it has any

    def describe(self, row: int) -> str:
        """` for X = 2, Y = ann`, or nothing."""
        named = [f"{x.name} = {x.domain.labels(at[row : row + 1])[0]}" for x, at in self.positions.items()]
        return f" for {', '.join(named)}" if named else ""


def constant(term: Term) -> float:
    """The value of a term with no logvars."""
    return float(evaluate(term, Scope()).item())


def evaluate(term: Term, scope: Scope) -> Floats:
    """The term's values, or an error that names the cause of the first undefined one."""
    values = compute(term, scope)
    if (undefined := np.isnan(values)).any():
        raise fault(term, scope, first_cell(undefined))
    return values


def compute(term: Term, scope: Scope) -> Floats:
    """The term's values, with NaN where they are undefined. Axes that do not matter have length 1 or are absent."""
    match term:
        case Const():
            return np.array(float(term.value))
        case Logvar():
            return term.domain.values(scope.positions[term])
        case Supplied():
            return term.function([compute(operand, scope) for operand in term.operands])
        case Apply():
            return operators.apply(term.op, [compute(operand, scope) for operand in term.operands])
        case Named():
            return _computed(term, scope)
        case Lookup():
            return _look_up(term, scope)
        case Slot():
            return _drawn(term, scope)
        case Cases():
            return _choose(term, scope)
        case TableTerm():
            return _read(term, scope)
        case _:
            return scope.resolve(term)


def argument(term: Term, domain: Constants, scope: Scope) -> Ints:
    """The positions that an argument names in a domain; -1 outside it."""
    if isinstance(term, Logvar) and term.domain is domain:
        return scope.positions[term]
    return domain.positions(compute(term, scope))


def first_cell(mask: Mask) -> tuple[int, ...]:
    """The index of a true cell of the earliest grounding that has one."""
    flipped = np.atleast_1d(mask).T
    return tuple(map(int, np.unravel_index(flipped.argmax(), flipped.shape)))[::-1]


def cell(values: Floats | Ints, index: tuple[int, ...]) -> float:
    """One cell of an array that broadcasts to the shape that `index` is for."""
    padded = ((0,) * values.ndim + index)[len(index) :]
    return float(values[tuple(min(at, length - 1) for at, length in zip(padded, values.shape, strict=True))])


def _computed(term: Named, scope: Scope) -> Floats:
    values = compute(term.body, scope)
    for arg, domain in zip(term.args, term.domains, strict=True):
        if not isinstance(arg, Logvar | Atom) and not is_static(arg):
            values = np.where(argument(arg, domain, scope) < 0, np.nan, values)
    return values if term.range is None else np.where(term.range.positions(values) < 0, np.nan, values)


def _look_up(term: Lookup, scope: Scope) -> Floats:
    return cells_at(term.facts, [argument(*pair, scope) for pair in zip(term.args, term.facts.domains, strict=True)])


def cells_at(facts: Facts, keys: list[Ints]) -> Floats:
    """The values at positions that broadcast together; NaN where one is -1."""
    if facts.keys is None and len(keys) > 1:
        found = np.asarray(np.ravel_multi_index(keys, [domain.size for domain in facts.domains], mode="clip"))
    elif facts.keys is None:
        found = keys[0]
        if found.shape == facts.values.shape and len(found) > _MANY and found[0] == 0 and ascends(found):
            return facts.values  # a whole column, in its order
    elif keys:
        wanted = np.broadcast_arrays(*keys)
        sizes = [domain.size for domain in facts.domains]
        if 0 < math.prod(sizes) <= _DENSER * wanted[0].size:
            places = np.full(sizes, -1)
            places[tuple(facts.keys.T)] = np.arange(len(facts.keys))
            found = places[tuple(keys)]
        else:
            found = find_rows(list(facts.keys.T), [key.ravel() for key in wanted]).reshape(wanted[0].shape)
    else:
        found = np.array(len(facts.values) - 1)
    values = np.append(facts.values, facts.default)[found]
    outside = reduce(np.logical_or, (key < 0 for key in keys), np.zeros((), bool))
    return np.where(outside, np.nan, values) if outside.any() else np.asarray(values)


def _drawn(term: Slot, scope: Scope) -> Floats:
    keys = [argument(*pair, scope) for pair in zip(term.args, term.parameter.domains, strict=True)]
    values = np.asarray(term.parameter.values[compute(term.draw, scope).astype(np.int64), *keys])
    outside = reduce(np.logical_or, (key < 0 for key in keys), np.zeros((), bool))
    return np.where(outside, np.nan, values) if outside.any() else values


def _choose(term: Cases, scope: Scope) -> Floats:
    has_default = len(term.branches) > len(term.conditions)
    result = compute(term.branches[-1], scope) if has_default else np.array(np.nan)
    for condition, branch in reversed(list(zip(term.conditions, term.branches, strict=False))):
        holds = compute(condition, scope)
        result = np.where(holds == 0, result, compute(branch, scope))
        if (undefined := np.isnan(holds)).any():
            result = np.where(undefined, np.nan, result)
    return result


def _chosen(term: TableTerm, scope: Scope) -> Ints:
    """Each cell's entry; -1 where an argument is undefined."""
    keys = tuple(argument(*pair, scope) for pair in zip(term.args, term.ranges, strict=True))
    chosen = np.asarray(term.choice[keys])
    for key in keys:
        if (key < 0).any():
            chosen = np.where(key < 0, -1, chosen)
    return chosen


def _read(term: TableTerm, scope: Scope) -> Floats:
    chosen = _chosen(term, scope)
    fixed = [entry.value if isinstance(entry, Const) else np.nan for entry in term.entries]
    result = np.asarray(np.array([*fixed, np.nan])[chosen])
    for number, entry in enumerate(term.entries):
        if not isinstance(entry, Const):
            result = _put(result, chosen == number, compute(entry, scope))
    return result


def _put(result: Floats, cells: Mask, values: Floats) -> Floats:
    """As `np.where`, but in place where the cells are one slice, so that a long list takes one pass over its table."""
    if np.count_nonzero(cells) != 1 or np.broadcast_shapes(result.shape, values.shape) != result.shape:
        return np.where(cells, values, result)
    place = np.unravel_index(cells.argmax(), cells.shape)
    index: Any = (..., *(at if length > 1 else slice(None) for at, length in zip(place, cells.shape, strict=True)))
    result[index] = np.broadcast_to(values, result.shape)[index]
    return result


def _is_inside(term: Named, at: Callable[[Term], float]) -> bool:
    return all(domain.positions(np.array(at(arg))) >= 0 for arg, domain in zip(term.args, term.domains, strict=True))


def fault(term: Term, scope: Scope, index: tuple[int, ...]) -> ModelError:
    """Why the term is undefined in this cell."""

    def at(part: Term) -> float:
        return cell(compute(part, scope), index)

    suspects = children(term)
    if isinstance(term, Cases):
        taken = next((i for i, test in enumerate(term.conditions) if at(test) != 0), len(term.conditions))
        suspects = term.conditions[taken : taken + 1] + term.branches[taken : taken + 1]
    elif isinstance(term, TableTerm):
        suspects = (*term.args, term.entries[int(cell(_chosen(term, scope), index))])
    elif isinstance(term, Aggregate):
        suspects = ()
    culprit = next((part for part in suspects if np.isnan(at(part))), None)
    is_gap = isinstance(term, Named) and isinstance(culprit, Cases) and not any(map(at, culprit.conditions))
    if culprit is not None and not (is_gap and len(children(culprit)) % 2 == 0):
        return fault(culprit, scope, index)
    place = scope.describe(index[-1])
    match term:
        case Named() if culprit is None and _is_inside(term, at):
            advice = "every value of what it reads counts, even an impossible one; clamp it with `max` or `min`"
            message = f"{term.name} = {at(term.body):.12g} is not in its range{place}"
            return ModelError.at(term.span, message, None if is_static(term) else advice)
        case Supplied():
            return ModelError.at(term.span, f"this has no value for some values of the uncertain params{place}")
        case Apply():
            return ModelError.at(term.span, operators.complaint(term.op, list(map(at, term.operands))) + place)
        case Slot():
            return ModelError.at(term.span, f"an argument of {term.parameter.name} is outside its domain{place}")
        case Lookup() | Named():
            name, domains = (
                (term.name, term.domains) if isinstance(term, Named) else (term.facts.name, term.facts.domains)
            )
            keys = [d.positions(np.array([at(arg)])) for arg, d in zip(term.args, domains, strict=True)]
            if any(key[0] < 0 for key in keys):
                return ModelError.at(term.span, f"an argument of {name} is outside its domain{place}")
            labels = ", ".join(d.labels(key)[0] for d, key in zip(domains, keys, strict=True))
            hint = "add its row or fill its cell; data from a file can also take an `else` value"
            return ModelError.at(term.span, f"{name}({labels}) has no value", hint)
        case Aggregate() if inner := scope.inside(term, index[-1]):
            if (undefined := np.isnan(compute(term.body, inner))).any():
                return fault(term.body, inner, first_cell(undefined))
            return ModelError.at(term.span, f"the result of `{term.function}` is too large for a number{place}")
        case Aggregate():
            hint = "guard it with an `if`, such as `if any(...) then ... else 0`"
            return ModelError.at(term.span, f"`{term.function}` of no terms has no value{place}", hint)
    return ModelError.at(getattr(term, "span", None), f"this has no value{place}")
