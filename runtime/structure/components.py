"""The parts of a model that do not bear on each other, so that a hard one leaves the others exact."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Mask, components, reachable
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.model import Model, Parfactor, Prob
from pdecm.compiler.ir.terms import Variable
from pdecm.compiler.ir.walk import variables_in


def variables_of(statement: Prob | Parfactor) -> set[Variable]:
    return variables_in(statement.value, *([statement.child] if isinstance(statement, Prob) else []))


def weights(model: Model) -> list[Prob | Parfactor]:
    return [*model.probs, *model.parfactors]


class Components:
    """The *core* is what evidence and parfactors bear on. Any other `prob` sums to 1, until something asks about it."""

    def __init__(self, lowering: Lowering) -> None:
        self._lowering = lowering
        model = lowering.model
        variables = lowering.variables
        self._numbers = {v: number for number, (v, _) in enumerate(variables.by_variable(lowering.known < 0))}
        seen = {variable for variable, _ in variables.by_variable(lowering.known >= 0)}
        self._scopes = {each: self._hidden(variables_of(each)) for each in weights(model)}
        arcs = [(child, v) for p in model.probs for child in self._hidden([p.child.variable]) for v in self._scopes[p]]
        self._arcs = np.array(arcs, np.int64).reshape(-1, 2).T
        weighing = (s for s in self._scopes if isinstance(s, Parfactor) or s.child.variable in seen)
        core = self._ancestry([number for statement in weighing for number in self._scopes[statement]])
        ties = [(scope[0], other) for scope in self._within(core).values() for other in scope]
        self._roots = np.where(core, components(len(core), *np.array(ties, np.int64).reshape(-1, 2).T), -1)

    def cores(self, asked: Iterable[Variable] | None = None) -> frozenset[int]:
        """The independent parts of the core that bear on these variables; by default all."""
        if asked is None:
            return frozenset(self._roots[self._roots >= 0].tolist())
        return frozenset[int]().union(*(self._cores_above[number] for number in self._hidden(asked)))

    def is_in_core(self, variable: Variable) -> bool:
        """Or else known."""
        return all(self._roots[number] >= 0 for number in self._hidden([variable]))

    def separately(self) -> list[Lowering]:
        """Models whose Zs multiply to the whole's."""
        cores = [[core] for core in sorted(self.cores())] or [[]]
        return [self.lowering(own, constants=not number) for number, own in enumerate(cores)]

    def lowering(self, cores: Iterable[int], asked: Iterable[Variable] = (), constants: bool = True) -> Lowering:
        """The model cut down to these parts and what is asked. `constants` are the weights on known values alone."""
        kept = self._ancestry(self._hidden(asked)) | np.isin(self._roots, list(cores))
        whole = self._lowering
        model = self._lowering.model
        if kept.all() and (constants or all(self._scopes.values())):
            return whole
        statements = {s for s, scope in self._within(kept).items() if scope or constants}
        variables = {v: None for v in model.variables if v not in self._numbers or kept[self._numbers[v]]}
        part = replace(
            model,
            variables=tuple(variables),
            probs=tuple(prob for prob in model.probs if prob in statements),
            parfactors=tuple(parfactor for parfactor in model.parfactors if parfactor in statements),
            pins=tuple(pin for pin in model.pins if pin.target.variable in variables),
        )
        # On another object of groups, a given plan is read by variable, and not by the number of a node.
        return whole.with_model(part, Groups(whole.groups.partitions))

    def _hidden(self, variables: Iterable[Variable]) -> list[int]:
        return sorted(self._numbers[variable] for variable in variables if variable in self._numbers)

    def _ancestry(self, numbers: list[int]) -> Mask:
        seeds = np.zeros(len(self._numbers), bool)
        seeds[numbers] = True
        return reachable(seeds, *self._arcs)

    def _within(self, kept: Mask) -> dict[Prob | Parfactor, list[int]]:
        """The statements on these variables alone, with their scopes."""
        numbers = set(np.flatnonzero(kept).tolist())
        return {statement: scope for statement, scope in self._scopes.items() if numbers.issuperset(scope)}

    @cached_property
    def _cores_above(self) -> list[set[int]]:
        """For each variable, the parts among its ancestors. Those of a part's own variable are all in that part."""
        roots: list[int] = self._roots.tolist()
        found = [{root} if root >= 0 else set() for root in roots]
        children: list[list[int]] = [[] for _ in roots]
        for child, parent in self._arcs.T.tolist():
            if roots[child] < 0:
                children[parent].append(child)
        pending = [(number, root) for number, root in enumerate(roots) if root >= 0]
        while pending:
            parent, root = pending.pop()
            for child in children[parent]:
                if root not in found[child]:
                    found[child].add(root)
                    pending.append((child, root))
        return found
