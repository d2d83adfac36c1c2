"""A model's influence diagram, with its plates."""

from collections.abc import Iterable, Sequence
from typing import Any

import networkx as nx

from pdecm.compiler.ir.model import Model, Parfactor
from pdecm.compiler.ir.terms import Logvar, Term, Variable
from pdecm.compiler.ir.walk import atoms, slots


def influence_diagram(model: Model) -> "nx.DiGraph[Any]":
    graph: nx.DiGraph[Any] = nx.DiGraph()
    declared = {logvar.domain: logvar for logvar in reversed(model.logvars)}

    def add(node: object, text: str, kind: str, logvars: Iterable[Logvar]) -> None:
        plates = sorted((declared.get(logvar.domain, logvar).name, logvar.domain.size) for logvar in logvars)
        plate = " \N{MULTIPLICATION SIGN} ".join(f"{name} ({size:,})" for name, size in plates)
        graph.add_node(node, label=text, kind=kind, plate=plate and f"for each {plate}")

    observed = {pin.target.variable for pin in model.pins}
    for prior in model.priors:
        add(name := prior.name, name + _arguments(prior.logvars), "prv", prior.logvars)
        graph.add_edges_from((parent, name) for each in prior.arguments for parent in _read(each) if parent != name)
    for variable in (each for each in model.variables if each is not model.draw):
        kind = "observed" if variable.kind == "prv" and variable in observed else variable.kind
        add(variable, signature(variable), kind, variable.logvars)
    for variable in model.variables:
        graph.add_edges_from((seen.variable, variable) for seen in variable.given)
    for prob in (each for each in model.probs if each.child.variable is not model.draw):
        graph.add_edges_from((parent, prob.child.variable) for parent in _read(prob.value))
    for factor in model.parfactors + model.utilities:
        undirected = isinstance(factor, Parfactor)
        add(factor, factor.name, "parfactor" if undirected else "utility", factor.logvars)
        graph.add_edges_from(((parent, factor) for parent in _read(factor.value)), undirected=undirected)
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
