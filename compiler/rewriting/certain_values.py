"""A PRV whose `prob` is a certain value, read as that value, as if it were a `let`.

Its own table has an axis for the PRV beside those of its parents, and all but one cell along that axis is 0.
Shachter (1988), "Probabilistic inference and influence diagrams", calls this deterministic propagation.
"""

from msgspec.structs import replace

from pdecm.compiler.ir.entries import at_atom, covers_all
from pdecm.compiler.ir.model import Model, Prob, Sampling
from pdecm.compiler.ir.terms import Apply, Atom, Logvar, Named, Term
from pdecm.compiler.ir.walk import atoms, has_total, slots, table_cells, transformed

_FEW_CELLS = 1_000  # of one grounding's table


def without_certain_values(model: Model) -> Model:
    """Every plan is worth the same in it. Those PRVs are still declared, but nothing reads them or weighs them."""
    if any(isinstance(task, Sampling) for task in model.tasks):  # it may come to observe them
        return model
    for child in [prob.child for prob in model.probs]:
        prob = next(each for each in model.probs if each.child is child)
        if (value := _certain_value(model, prob)) is not None:
            model = _propagated(model, prob, value)
    return model


def with_certain_values(model: Model) -> Model:
    """With their `prob`s again, for a task that may ask for them."""
    return replace(model, probs=model.probs + model.propagated, propagated=())


def _certain_value(model: Model, prob: Prob) -> Term | None:
    """If it is that of all the PRV's groundings, and only utilities, `prob`s and `require`s read them."""
    child = prob.child
    variable = child.variable
    if not (isinstance(prob.value, Apply) and prob.value.op == "==" and prob.value.operands[0] == child):
        return None
    value = prob.value.operands[1]
    if not covers_all(prob):
        return None
    if any(atom.variable is variable for atom in atoms(value)):
        return None
    if table_cells(prob.value) <= _FEW_CELLS or has_total(value) or any(slots(value)):
        return None
    held = [each.value for each in model.parfactors] + [pin.target for pin in model.pins]
    held += [seen for action in model.variables for seen in action.given]
    is_read = any(atom.variable is variable for term in held for atom in atoms(term))
    return None if is_read or sum(each.child.variable is variable for each in model.probs) > 1 else value


def _propagated(model: Model, prob: Prob, value: Term) -> Model:
    """Unless a table would then outgrow the one that goes."""
    variable = prob.child.variable
    domains = tuple(logvar.domain for logvar in variable.logvars)
    largest = table_cells(prob.value)
    is_cheaper = True

    def in_place(term: Term) -> Term:
        if not (isinstance(term, Atom) and term.variable is variable):
            return term
        body = at_atom(value, prob, term)
        if all(isinstance(arg, Logvar) for arg in term.args):
            return body
        return Named(variable.name, domains, term.args, body, None, term.span)  # it exists where the PRV did

    def read(term: Term) -> Term:
        nonlocal is_cheaper
        changed = transformed(term, in_place)
        is_cheaper &= changed is term or table_cells(changed) <= largest
        return changed

    reduced = replace(
        model,
        propagated=(*model.propagated, prob),
        probs=tuple(replace(each, value=read(each.value)) for each in model.probs if each is not prob),
        utilities=tuple(replace(each, value=read(each.value)) for each in model.utilities),
        requires=tuple(replace(each, condition=read(each.condition)) for each in model.requires),
    )
    return reduced if is_cheaper else model
