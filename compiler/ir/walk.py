"""Ways through a term."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from pdecm.compiler.ir.terms import (
    Aggregate,
    Apply,
    Atom,
    Cases,
    Const,
    Either,
    Exists,
    Logvar,
    Lookup,
    Measure,
    Named,
    Slot,
    Supplied,
    TableTerm,
    Term,
    Variable,
)


def children(term: Term) -> tuple[Term, ...]:
    match term:
        case Const() | Logvar():
            return ()
        case Apply():
            return term.operands
        case Atom() | Lookup():
            return term.args
        case Slot():
            return (term.draw, *term.args)
        case Measure():
            return term.body, term.level
        case Named():
            return (*term.args, term.body)
        case Cases():
            return term.conditions + term.branches
        case TableTerm():
            return term.args + term.entries
        case Aggregate():
            return (term.body,) if term.where is None else (term.body, term.where)
        case Exists():
            return (term.term,)


def rebuild(term: Term, parts: Sequence[Term]) -> Term:
    """The term with these in the place of its children."""
    new = tuple(parts)
    match term:
        case Const() | Logvar():
            return term
        case Apply():
            return replace(term, operands=new)
        case Atom() | Lookup():
            return replace(term, args=new)
        case Slot():
            return replace(term, draw=new[0], args=new[1:])
        case Measure():
            return replace(term, body=new[0], level=new[1])
        case Named():
            return replace(term, args=new[:-1], body=new[-1])
        case Cases():
            return replace(term, conditions=new[: len(term.conditions)], branches=new[len(term.conditions) :])
        case TableTerm():
            return replace(term, args=new[: len(term.args)], entries=new[len(term.args) :])
        case Aggregate():
            return replace(term, body=new[0], where=new[1] if len(new) > 1 else None)
        case Exists():
            return Exists(new[0])


def transformed(term: Term, change: Callable[[Term], Term]) -> Term:
    """With `change` applied to each part, innermost first. A part in which nothing changes stays the same object."""
    old = children(term)
    new = [transformed(child, change) for child in old]
    return change(term if all(map(operator.is_, old, new)) else rebuild(term, new))


def with_variables(term: Term, new: Mapping[Variable, Variable]) -> Term:
    """With these variables in the place of the old ones."""
    return transformed(term, lambda part: swapped(part, new) if isinstance(part, Atom) else part)


def swapped(atom: Atom, new: Mapping[Variable, Variable]) -> Atom:
    return replace(atom, variable=new[atom.variable]) if atom.variable in new else atom


def subterms(term: Term) -> Iterator[Term]:
    """The term and all within it, from left to right."""
    pending = [term]
    while pending:
        yield (current := pending.pop())
        if not isinstance(current, Const):
            pending.extend(reversed(children(current)))


def atoms(term: Term) -> Iterator[Atom]:
    return (part for part in subterms(term) if isinstance(part, Atom))


def variables_in(*terms: Term) -> set[Variable]:
    return {atom.variable for term in terms for atom in atoms(term)}


def slots(term: Term) -> Iterator[Slot]:
    return (part for part in subterms(term) if isinstance(part, Slot))


def params_in(*terms: Term) -> set[str]:
    """The names of those that have slots."""
    return {slot.parameter.name for term in terms for slot in slots(term)}


def reads_slot(term: Term) -> bool:
    """Whether its value may depend on a parameter. Whether something exists does not."""
    return isinstance(term, Slot) or (not isinstance(term, Const | Exists) and any(map(reads_slot, children(term))))


def varies_by_draw(term: Term) -> bool:
    """Whether it has a slot outside its measures, each of which is one number for all the draws."""
    return isinstance(term, Slot) or (not isinstance(term, Measure) and any(map(varies_by_draw, children(term))))


def measures(term: Term) -> Iterator[Measure]:
    """Those that its value depends on."""
    pending = [term]
    while pending:
        if isinstance(current := pending.pop(), Measure):
            yield current
        elif not isinstance(current, Const | Exists):
            pending.extend(reversed(children(current)))


def has_measure(term: Term) -> bool:
    if isinstance(term, Atom) and not term.args:  # as each of a network's many queries is
        return False
    return next(measures(term), None) is not None


def is_static(term: Term) -> bool:
    """Whether logvars and data alone decide its value."""
    if isinstance(term, Const | Exists):
        return True
    return not isinstance(term, Atom | Measure) and all(map(is_static, children(term)))


def has_total(term: Term) -> bool:
    """Whether it holds an aggregate over PRVs or actions, or a measure, which is a total over worlds."""
    return any(isinstance(part, Aggregate | Measure) and not is_static(part) for part in subterms(term))


def reads_logvars(term: Term) -> bool:
    """Whether its table may differ from one grounding to another."""
    return isinstance(term, Logvar) or (not isinstance(term, Atom) and any(map(reads_logvars, children(term))))


def table_cells(term: Term) -> int:
    """Of its table, in one grounding."""
    return math.prod({shape(atom, {}): atom.variable.range.size for atom in atoms(term)}.values())


def free_logvars(*terms: Term | None) -> tuple[Logvar, ...]:
    """In order of first mention."""
    found: dict[Logvar, None] = {}
    for term in terms:
        if isinstance(term, Logvar):
            found[term] = None
        elif term is not None and not isinstance(term, Const):
            bound = term.bound if isinstance(term, Aggregate) else ()
            found.update((logvar, None) for logvar in free_logvars(*children(term)) if logvar not in bound)
    return tuple(found)


def substitute(term: Term, values: Mapping[Logvar, Term]) -> Term:
    """Put terms in the place of free logvars. Aggregates get fresh logvars, so nothing is captured."""
    if isinstance(term, Logvar):
        return values.get(term, term)
    if isinstance(term, Aggregate):
        fresh = tuple(Logvar(logvar.name, logvar.domain) for logvar in term.bound)
        values = {**values, **dict(zip(term.bound, fresh, strict=True))}
        term = replace(term, bound=fresh)
    return rebuild(term, [substitute(child, values) for child in children(term)])


def count_of_terms(total: Aggregate) -> Term:
    """With logvars of its own."""
    return substitute(replace(total, function="count", body=Exists(total.body)), {})


def shape(term: Term, numbers: Mapping[Logvar, int]) -> Hashable:
    """Equal for terms that differ only in their place in the file and in the names of numbered or bound logvars."""
    head: Hashable
    match term:
        case Const():
            return term
        case Logvar():
            return (numbers[term], term.domain) if term in numbers else term
        case Supplied():
            head = term.function
        case Apply():
            head = term.op
        case Atom():
            head = term.variable
        case Lookup():
            head = term.facts
        case Slot():
            head = term.parameter
        case Measure():
            head = term.function
        case Named():
            head = term.domains
        case Cases() | Exists():
            head = type(term)
        case TableTerm():
            head = term.choice.shape, term.choice.tobytes()
        case Aggregate():
            numbers = {**numbers, **{logvar: len(numbers) + i for i, logvar in enumerate(term.bound)}}
            head = term.function, tuple(logvar.domain for logvar in term.bound)
    return head, *(shape(child, numbers) for child in children(term))


def conjuncts(term: Term | None) -> Iterator[Term]:
    if isinstance(term, Apply) and term.op == "and":
        for operand in term.operands:
            yield from conjuncts(operand)
    elif term is not None:
        yield term


def strict_order(test: Term) -> tuple[Term, Term] | None:
    """The lower and the higher side of a `<` or `>` between logvars or constants."""
    if isinstance(test, Apply) and test.op in ("<", ">") and all(isinstance(x, Logvar | Const) for x in test.operands):
        left, right = test.operands
        return (left, right) if test.op == "<" else (right, left)
    return None


def unordered_pair(where: Term | None) -> tuple[Logvar, Logvar] | None:
    """The logvars of its `Either`, the lower first."""
    for test in conjuncts(where):
        match test:
            case Either(operands=(Logvar() as low, Logvar() as high)):
                return low, high
    return None


def unordered_places(variable: Variable) -> tuple[int, int] | None:
    """Those of the two arguments that may come in either order."""
    pair = unordered_pair(variable.where)
    return pair and (variable.logvars.index(pair[0]), variable.logvars.index(pair[1]))
