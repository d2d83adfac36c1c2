"""A model's influence diagram, in its author's words."""

from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx

from pdecm.compiler.ir.model import Model, Parfactor
from pdecm.compiler.ir.terms import Logvar, Term, Variable
from pdecm.compiler.ir.walk import atoms, slots
from pdecm.output.labels import Wording


def influence_diagram(model: Model) -> "nx.DiGraph[Any]":
    graph: nx.DiGraph[Any] = nx.DiGraph()
    words = Wording(model, on_page=True)

    def add(node: object, label: str, kind: str, logvars: Iterable[Logvar]) -> None:
        plate = " and ".join(f"{words.name(logvar.name)} ({logvar.domain.size:,})" for logvar in logvars)
        graph.add_node(node, label=label, kind=kind, remark=plate and f"per {plate}", repeats=bool(plate))

    def link(parents: Iterable[Variable | str], child: object, kind: str = "cause") -> None:
        graph.add_edges_from(((parent, child) for parent in parents), kind=kind)

    observed = {pin.target.variable for pin in model.pins}
    for prior in model.priors:
        add(name := prior.name, words.name(name), "prv", prior.logvars)
        link((parent for each in prior.arguments for parent in _read(each) if parent != name), name)
    for variable in (each for each in model.variables if each is not model.draw):
        kind = "observed" if variable.kind == "prv" and variable in observed else variable.kind
        add(variable, words.name(variable.name), kind, variable.logvars)
    for variable in model.variables:
        link((seen.variable for seen in variable.given), variable, "known")
    for prob in (each for each in model.probs if each.child.variable is not model.draw):
        child = prob.child.variable  # an imported table is looked up by its own PRV too
        link((parent for parent in _read(prob.value) if parent is not child or child.logvars), child)
    for factor in model.parfactors + model.utilities:
        role, arrow = ("parfactor", "tie") if isinstance(factor, Parfactor) else ("utility", "cause")
        add(factor, words.name(factor.name, role), role, factor.logvars)
        link(_read(factor.value), factor, arrow)
    graph.remove_nodes_from([node for node, about in graph.nodes(data=True) if not about])
    return graph


def signature(variable: Variable) -> str:
    return variable.name + _arguments(variable.logvars)


def _arguments(logvars: Sequence[Logvar]) -> str:
    return f"({', '.join(logvar.name for logvar in logvars)})" if logvars else ""


def _read(term: Term) -> Iterable[Variable | str]:
    """Its PRVs and actions, and the names of its uncertain params."""
    draws = {atom.variable for slot in slots(term) for atom in atoms(slot.draw)}
    variables = (atom.variable for atom in atoms(term) if atom.variable not in draws)
    return dict.fromkeys([*variables, *(slot.parameter.name for slot in slots(term))])
