"""The part of a model that bears on a task once the params are known.

Past records usually tell about the task only through the params. The posterior has taken that in, so they are left
out, and no table of records by draws is ever made.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from pdecm.common.arrays import NO_INTS, Ints, Mask, joined, reachable
from pdecm.compiler.interface import Dependencies, Lowering, mentioned_nodes
from pdecm.compiler.ir.model import Model, Parfactor, Pin, Prob, Statement
from pdecm.compiler.ir.statements import terms_of
from pdecm.compiler.ir.terms import Apply, Const, Exists, Logvar, Term, Variable
from pdecm.compiler.ir.walk import atoms, slots, substitute, variables_in


class Relevant(Struct, frozen=True):
    model: Model
    evidence: tuple[Prob | Parfactor, ...]  # those of its statements that weigh the worlds


class _Weights(Struct, frozen=True, eq=False):
    """The groundings of one statement, as vertices from `first` on, and the nodes that each mentions."""

    statement: Prob | Parfactor
    first: int
    rows: Ints
    nodes: Ints
    is_evidence: Mask  # [row]
    children: Ints | None

    @property
    def vertices(self) -> slice:
        return slice(self.first, self.first + len(self.is_evidence))


def relevant_to(lowering: Lowering, readers: Sequence[Statement]) -> Relevant:
    """Every action is kept, with what it sees. The groups must treat the readers' individuals alike."""
    model = lowering.model
    weights = _weights(lowering)
    read = _read_by(lowering, readers)
    matters = _connected(lowering, weights, read)
    for each in weights:
        read[each.nodes[matters[each.vertices][each.rows]]] = True
    statements = []
    evidence = []
    for each in weights:
        if (own := matters[each.vertices]).any():
            statement = each.statement
            if isinstance(statement, Prob) and each.is_evidence.any() and not (own & each.is_evidence).any():
                statement = _unobserved_part(statement, model.pins) or statement
            statements.append(statement)
            if statement is each.statement and each.is_evidence.any():
                evidence.append(statement)
    kept = _closure(model, [*readers, *statements])
    probs = [each for each in statements if isinstance(each, Prob)]
    defined = {each.statement for each in weights if matters[each.vertices].any()}
    for each in weights:  # what is kept for a few of its groundings must have a `prob` for the others
        if not isinstance(prob := each.statement, Prob) or prob in defined or each.is_evidence.all():
            continue
        if all(atom.variable in kept for atom in (prob.child, *atoms(prob.value))):
            probs += filter(None, [_unobserved_part(prob, model.pins) if each.is_evidence.any() else prob])
    return Relevant(
        replace(
            model,
            variables=tuple(each for each in model.variables if each in kept),
            probs=tuple(probs),
            parfactors=tuple(each for each in statements if isinstance(each, Parfactor)),
            pins=tuple(each for each in model.pins if each.target.variable in kept),
        ),
        tuple(evidence),
    )


def _weights(lowering: Lowering) -> list[_Weights]:
    variables = lowering.variables
    found = []
    first = variables.declared
    for statement in lowering.model.probs + lowering.model.parfactors:
        if isinstance(statement, Prob):
            rows = lowering.rows(statement, statement.child, statement.value)
            at, nodes = mentioned_nodes(variables, statement.value, rows, but=statement.child)
            children = variables.locate(statement.child, rows)
            pairs = np.append(at, np.arange(len(rows))), np.append(nodes, children)
            found.append(_Weights(statement, first, *pairs, lowering.known[children] >= 0, children))
        else:
            rows = lowering.rows(statement, statement.value)
            pairs = mentioned_nodes(variables, statement.value, rows)
            found.append(_Weights(statement, first, *pairs, np.ones(len(rows), bool), None))
        first += len(rows)
    return found


def _read_by(lowering: Lowering, readers: Sequence[Statement]) -> Mask:
    read = np.zeros(lowering.variables.declared, bool)
    for statement in readers:
        terms = [term for term in terms_of(statement) if any(atoms(term))]
        rows = lowering.rows(statement, *terms)
        read[joined(mentioned_nodes(lowering.variables, term, rows)[1] for term in terms)] = True
    read[Dependencies(lowering).seen()] = True
    return read


def _connected(lowering: Lowering, weights: list[_Weights], read: Mask) -> Mask:
    """For each vertex, whether unknown nodes tie it to one that is read. A barren grounding ties nothing.

    Evidence that no param bears on is kept too, since only the task finds out whether it is impossible.
    """
    assert lowering.model.draw is not None
    draw = lowering.variables.families[lowering.model.draw].first
    count = weights[-1].vertices.stop
    is_open = lowering.known < 0
    is_open[draw] = False
    is_evidence = np.concatenate([np.zeros(len(read), bool), *(each.is_evidence for each in weights)])
    seeds = np.append(read & is_open, np.zeros(count - len(read), bool))
    vertices = joined(each.first + each.rows[is_open[each.nodes]] for each in weights)
    nodes = joined(each.nodes[is_open[each.nodes]] for each in weights)
    defined = joined(NO_INTS if each.children is None else each.children for each in weights)
    defining = joined(np.arange(count)[each.vertices] for each in weights if each.children is not None)
    needed = reachable(seeds | is_evidence, np.append(vertices, defined), np.append(nodes, defining))
    ends = vertices[needed[vertices]], nodes[needed[vertices]]
    edges = np.concatenate(ends), np.concatenate(ends[::-1])
    is_uncertain = np.zeros(count, bool)
    for each in weights:
        is_uncertain[each.vertices] = any(slots(each.statement.value))
    uncertain = reachable(is_uncertain & needed, *edges)
    return reachable(seeds | (is_evidence & ~uncertain), *edges) & needed


def _closure(model: Model, statements: Sequence[Statement]) -> set[Variable]:
    actions = [each for each in model.variables if each.kind == "action"]
    seen = {atom.variable for action in actions for atom in action.given}
    named = variables_in(*(term for each in statements for term in terms_of(each)))
    return {*actions, *seen, *named}


def _unobserved_part(prob: Prob, pins: Sequence[Pin]) -> Prob | None:
    """None if an `observe` picks its groundings in a way that a `where` cannot repeat."""
    span = prob.span
    conditions = [] if prob.where is None else [prob.where]
    for pin in (pin for pin in pins if pin.target.variable is prob.child.variable):
        own: dict[Logvar, Term] = {}
        tests: list[Term] = [Const(1.0)]
        for written, arg in zip(pin.target.args, prob.child.args, strict=True):
            if isinstance(written, Logvar) and written not in own:
                own[written] = arg
            else:
                tests.append(Apply("==", (arg, written), span))
        if not own.keys() >= set(pin.logvars):
            return None
        for term in (pin.value, pin.where) if pin.where is not None else (pin.value,):
            tests.append(Exists(term))
        tests += [] if pin.where is None else [pin.where]
        conditions.append(Apply("not", (Apply("and", tuple(substitute(test, own) for test in tests), span),), span))
    return replace(prob, where=Apply("and", (Const(1.0), *conditions), span))
