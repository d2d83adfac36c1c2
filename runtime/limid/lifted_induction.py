"""Backward induction by lifted inference, for a few decisions about whole populations, as a pilot and a launch are.

While an action's table is chosen, those before it take their values at random, so that every row can come up. Actions
that see nothing are kept as axes of every table, and chosen last.

Shachter (1986), "Evaluating influence diagrams".
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION, CHANCE, Factor, Graph
from pdecm.compiler.ir.means import is_plain_mean
from pdecm.compiler.ir.walk import atoms
from pdecm.runtime.decisions.choices import check_cells
from pdecm.runtime.decisions.formulate import problem_of
from pdecm.runtime.decisions.optimum import optimum
from pdecm.runtime.decisions.payoffs import UtilityTable
from pdecm.runtime.decisions.plan import plan_of
from pdecm.runtime.exact.lifted_elimination import Elimination
from pdecm.runtime.limid.assembly import fixed_followers, strategy_of
from pdecm.runtime.limid.solubility import Sights, Solubility
from pdecm.runtime.limid.strategy import Strategy
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import Bound, Cost, Guarantee, Prepared, Refusal
from pdecm.runtime.terms.sights import seen_nodes, sight

_MOST_ACTIONS = 30
_TIE = 1e-13  # of a row's utilities: within it, the earlier value is kept


def prepare(written: Lowering, budget: Budget) -> Prepared[Strategy] | Refusal:
    if refusal := _unsuited(written):
        return refusal
    induction = lifted(written, _Induction)[1]
    if induction.order is None:
        return Refusal.unsuited("an action forgets something that an earlier one saw or did")

    def run(budget: Budget, incumbent: Strategy | None) -> Iterator[Strategy | Bound]:
        budget.report("Backward induction")
        best = induction.best(budget)
        yield from () if best is None else (best,)
        yield Bound(-math.inf if best is None else best.value)

    return Prepared(induction.cost, Guarantee.EXACT, run)


def _unsuited(written: Lowering) -> Refusal | None:
    model = written.model
    families = written.variables.families
    actions = [each for each in model.variables if each.kind == "action"]
    rows = [families[each].rows for each in actions]
    if sum(map(len, rows)) > _MOST_ACTIONS or any((each.counts > 1).any() for each in rows):
        return Refusal.unsuited("it is for a few single decisions")
    limited = [each.action.variable for each in model.restricts]
    limited += [atom.variable for each in model.requires for atom in atoms(each.condition)]
    has_measures = not all(is_plain_mean(each.value) for each in model.utilities)
    if has_measures or written.restrictions.uncertain or any(each.kind == "prv" or each.given for each in limited):
        return Refusal.unsuited("it takes restrictions only on actions that see nothing, and no `expected` or `cvar`")
    return None


class _Induction:
    def __init__(self, written: Lowering) -> None:
        self._written = written
        self._seen: dict[int, list[int]] = {}  # a node for each `given` term, or -1
        for action, family in written.variables.families.items():
            if action.kind == "action":
                terms = seen_nodes(written, action) if action.given else np.zeros((len(family.rows), 0), np.int64)
                is_open = written.known[family.nodes] < 0
                self._seen.update(zip(family.nodes[is_open].tolist(), terms[is_open].tolist(), strict=True))
        unknown = {
            action: [node for node in dict.fromkeys(seen) if node >= 0 and written.known[node] < 0]
            for action, seen in self._seen.items()
        }
        self._blind = [action for action, seen in unknown.items() if not seen]
        self._sights: Sights = {action: seen for action, seen in unknown.items() if seen}
        self._graph = graph = written.graph(written.utility_factors())
        solubility = Solubility(graph, self._sights)
        self.order = None if solubility.bear_on_weights(list(unknown)) else solubility.last_first(self._blind)
        steps = [self._elimination({}, self._axes(action)).cost for action in self.order or ()]
        self.cost = Cost(2 * sum(each.work for each in steps), max((each.memory for each in steps), default=0))

    def best(self, budget: Budget) -> Strategy | None:
        tables: dict[int, Ints] = {}
        for action in self.order or ():
            worth = self._utilities(tables, self._axes(action))
            margin = _TIE * np.abs(np.where(np.isfinite(worth), worth, 0)).max(-1, keepdims=True)
            tables[action] = (worth >= worth.max(-1, keepdims=True) - margin).argmax(-1)
        nodes = np.array([self._blind], np.int64)
        whole = UtilityTable(self._utilities(tables, self._blind)[None], nodes, np.zeros((*nodes.shape, 0), np.int64))
        problem = problem_of(self._written, [whole])
        if (solution := optimum(problem, budget)) is None:
            return None
        values = plan_of(self._written, problem.choices, solution.counts).assignment.values
        stretches = fixed_followers(self._written)
        for action in self._seen:
            table = self._rows(action, tables, values)
            follower = np.array([action]), table[None], np.ones(1, np.int64)
            stretches[self._written.variables.variable_of(action)].append(follower)
        return strategy_of(self._written, stretches, solution.value)

    def _axes(self, action: int) -> list[int]:
        return [*dict.fromkeys([*self._blind, *self._sights[action]]), action]

    def _elimination(self, tables: dict[int, Ints], kept: list[int]) -> Elimination:
        graph = self._graph
        check_cells(math.prod(graph.nodes.sizes[kept].tolist()), limits.POLICY_CELLS)
        rules = [self._following(action, tables.get(action)) for action in self._seen]
        kinds = np.where(graph.nodes.kinds == ACTION, CHANCE, graph.nodes.kinds)
        keep = np.zeros(len(kinds), bool)
        keep[kept] = True
        whole: Graph = replace(graph, nodes=replace(graph.nodes, kinds=kinds), factors=(*graph.factors, *rules))
        return Elimination(whole, keep=keep)

    def _following(self, action: int, table: Ints | None) -> Factor:
        size = int(self._graph.nodes.sizes[action])
        span = self._written.variables.variable_of(action).span
        if table is None:
            return Factor(
                "prob", np.full((1, size), -math.log(size)), np.array([[action]]), np.zeros((1, 1, 0), int), span
            )
        nodes = np.array([self._axes(action)])
        logs = np.where(table[..., None] == np.arange(size), 0.0, -np.inf)
        return Factor("prob", logs[None], nodes, np.zeros((*nodes.shape, 0), np.int64), span)

    def _utilities(self, tables: dict[int, Ints], kept: list[int]) -> Floats:
        """The expected utility, given each joint value of these nodes; -inf where that cannot occur."""
        outcome = self._elimination(tables, kept).run()
        sizes = self._graph.nodes.sizes[kept]
        grid = np.indices(sizes.tolist(), sparse=True)
        total = np.full(sizes, outcome.utility if outcome.log_z > -np.inf else -np.inf)
        for rest in outcome.remainder:
            for nodes, weights, utilities in zip(rest.nodes.tolist(), rest.log_weight, rest.utility, strict=True):
                total += np.where(weights > -np.inf, utilities, -np.inf)[
                    tuple(grid[kept.index(node)] for node in nodes)
                ]
        return total

    def _rows(self, action: int, tables: dict[int, Ints], values: Ints) -> Ints:
        """Its table over all its `given` terms, once the actions that see nothing have these values."""
        shape = sight(self._written.variables.variable_of(action))
        if action not in tables:
            return np.full(math.prod(shape), values[action])
        grid = np.indices(shape).reshape(len(shape), -1)
        seen = self._seen[action]
        keys = (values[node] if node in self._blind else grid[seen.index(node)] for node in self._axes(action)[:-1])
        return np.asarray(np.broadcast_to(tables[action][tuple(keys)], math.prod(shape)))
