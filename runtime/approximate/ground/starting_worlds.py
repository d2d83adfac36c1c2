"""Where chains start: far apart, and under hard constraints in worlds that keep them."""

import numpy as np

from pdecm.common.arrays import NO_INTS, Ints, Mask, expand, reachable
from pdecm.runtime.approximate.ground import decimation
from pdecm.runtime.approximate.ground.constraints import Scopes
from pdecm.runtime.approximate.ground.mcmc_kernels import McmcGraph
from pdecm.runtime.approximate.ground.mcmc_sweeps import are_possible, run_chain, sweep_work
from pdecm.runtime.planner.budget import budget_in_force

CHAINS = 4
_MANY_CHAINS = 16  # under hard constraints, which can cut the worlds into parts that only the starts reveal
_FEW_NODES = 5_000  # among more, even a few starts differ in some such part
_ATTEMPTS = 4  # for each chain
_SEARCH_WORK = 30_000_000  # cells, that one attempt may revise
_REPAIR_WORK = 20_000_000  # edges, that a chain visits to mend what an attempt has left broken
_REPAIR_ROUNDS = 9  # each of twice as many sweeps


class StartingWorlds:
    """`worlds` is [chain, node]: all first values, all last ones, and random ones, as far as constraints allow.

    Each of the random ones is given a value that no other start has. If no feasible world is found, the chains are
    left to look for one.
    """

    def __init__(self, network: McmcGraph, rng: np.random.Generator) -> None:
        sizes = network.sizes
        self._rules = network.constraints
        is_constrained = bool(len(self._rules.members))
        count = _MANY_CHAINS if is_constrained and len(network.free) <= _FEW_NODES else CHAINS
        self.worlds = rng.integers(sizes, size=(count, len(sizes)))
        self.worlds[0] = 0
        self.worlds[1] = sizes - 1
        self._is_open = np.zeros(len(sizes), bool)  # whether arc consistency leaves the node a choice
        if is_constrained:
            search = _FeasibleSearch(network, rng)
            self._is_open = search.is_open
            if found := search.worlds(self.worlds):
                self.worlds = np.resize(found, self.worlds.shape)

    def is_stuck(self, drawn: Ints) -> bool:
        """Whether some constraint's nodes are the same in all starts and draws, though nothing shows that they must be.

        Chains would agree on those whatever the other worlds weigh.
        """
        if not self._is_open.any():
            return False
        support = self._rules.support
        worlds = (self.worlds, drawn.reshape(-1, drawn.shape[-1]))
        has_varied = np.any([(each != self.worlds[0]).any(axis=0) for each in worlds], axis=0)
        lengths = np.diff(self._rules.first)
        owners = expand(lengths)[0]
        is_open = np.bincount(owners, self._is_open[support], len(lengths)) > 0
        is_live = np.bincount(owners, has_varied[support], len(lengths)) > 0
        return bool((is_open & ~is_live & (lengths > 1)).any())


class _FeasibleSearch:
    def __init__(self, network: McmcGraph, rng: np.random.Generator) -> None:
        self._network = network
        self._rng = rng
        self._root = _fresh_search(network)
        decimation.decimate(network, self._root, NO_INTS.copy(), decimation.ANY, -1, -1, 0)
        self._owners = expand(network.sizes)[0]
        self.is_open: Mask = np.bincount(self._owners, self._root.is_left) > 1

    def worlds(self, defaults: Ints) -> list[Ints]:
        """Up to as many as there are `defaults`, which give the nodes that no constraint reads."""
        root = self._root
        members = self._network.constraints.members
        is_unseen = root.is_left & np.isin(self._owners, members)
        found = list[Ints]()
        for attempt in range(0 if root.counters[decimation.CONFLICTS] else _ATTEMPTS * len(defaults)):
            budget_in_force().check()
            node = value = -1
            if attempt >= decimation.ANY and found and is_unseen.any():
                is_unseen[cell := self._rng.choice(np.flatnonzero(is_unseen))] = False
                node = int(self._owners[cell])
                value = int(cell - root.starts[node])
            world = self._decimated(min(attempt, decimation.ANY), node, value)
            if (feasible := self._repaired(np.where(world < 0, defaults[len(found)], world))) is not None:
                found.append(feasible)
                is_unseen[root.starts[members] + feasible[members]] = False
                if len(found) == len(defaults):
                    break
        return found

    def _decimated(self, leaning: int, node: int, value: int) -> Ints:
        """Constraints that are next to each other in the model mostly share nodes, so their order is kept."""
        root = self._root
        changing = ("is_left", "is_active", "is_pending", "room", "queue", "world", "counters")
        search = root._replace(**{name: getattr(root, name).copy() for name in changing})
        search.counters[decimation.WORK_LEFT] = _SEARCH_WORK
        factors = self._network.constraints.factors
        factors = np.roll(factors, self._rng.integers(len(factors)))
        decimation.decimate(self._network, search, factors, leaning, node, value, int(self._rng.integers(2**32)))
        return search.world

    def _repaired(self, world: Ints) -> Ints | None:
        """A chain never breaks more constraints than it mends, so it wanders towards a feasible world."""
        for sweeps in (0, *(2**power for power in range(_REPAIR_ROUNDS))):
            if sweeps > 1 and 2 * sweeps * sweep_work(self._network) > _REPAIR_WORK:
                break
            drawn, energies = run_chain(self._network, world, self._rng, 1, sweeps)
            world = drawn[0]
            if are_possible(energies)[0]:
                return np.asarray(world)
        return None


def _fresh_search(network: McmcGraph) -> decimation.Search:
    """With all values left, and all factors that matter pending."""
    scopes = Scopes(network)
    factors = np.arange(len(network.origin))
    readers, inputs = scopes.members(factors)
    definers = scopes.definer[inputs]
    is_constraint = np.isin(factors, network.constraints.factors)
    is_active = reachable(is_constraint, readers[definers >= 0], definers[definers >= 0])
    pending = np.flatnonzero(is_active)
    values = int(network.sizes.sum())
    return decimation.Search(
        first=scopes.first,
        nodes=scopes.nodes,
        strides=scopes.strides,
        cells=scopes.cells,
        definer=scopes.definer,
        starts=np.append(0, np.cumsum(network.sizes)),
        is_left=np.ones(values, bool),
        is_met=np.zeros(values, bool),
        is_active=is_active,
        is_pending=is_active.copy(),
        room=np.full((len(factors), 2), -1),
        queue=np.append(pending, 0),
        stack=np.zeros(2 * len(scopes.nodes), np.int64),
        world=np.full(len(network.sizes), -1),
        counters=np.array([0, len(pending), 0, _SEARCH_WORK]),
    )
