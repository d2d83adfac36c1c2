"""The posterior of one or two numbers, on panels that begin around its modes.

With two, the second coordinate is sheared by its regression on the first, so that a narrow ridge fills the grid.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from msgspec import Struct

from pdecm.common.arrays import Floats, Ints
from pdecm.compiler.ir.walk import params_in
from pdecm.runtime.exact.answers import LogZ
from pdecm.runtime.learning.posteriors import gauss_rules
from pdecm.runtime.learning.posteriors.closed_forms import latin_hypercubes
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.gauss_rules import Rule
from pdecm.runtime.learning.posteriors.modes import Mode, modes_of
from pdecm.runtime.learning.posteriors.panels import ORDER, Axis, Grid, bisected
from pdecm.runtime.learning.posteriors.parts import Part
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.planner.budget import Budget

_EDGES = np.array([-11, -4.5, -1.5, 1.5, 4.5, 11])  # in deviations
USUAL_NODES = 8 * ORDER  # of one axis
_NODES_PER_NODE = 4  # of the grid, for each of a Gauss rule
_LEAST_MASS = 1e-30  # of a node on which a Gauss rule is built
_AT_ONCE = 2_000  # draws


def has_own_coordinates(part: Part) -> bool:
    """Whether each value rises with one coordinate, and reads no other."""
    return not any(
        prior.family == "dirichlet" or (prior.family in ("uniform", "triangular") and params_in(*prior.arguments))
        for prior in part.priors
    )


class _View:
    """A grid whose first axis is one of the coordinates itself, so that it gives that one's marginal."""

    def __init__(self, density: Density, modes: Sequence[Mode], first: int, most_nodes: float) -> None:
        self._density = density
        self._first = first
        self._shear = np.eye(density.size)[::-1] if first else np.eye(density.size)  # [axis, coordinate]
        self._shear[0] = modes[0].covariance[first] / modes[0].covariance[first, first]
        back = np.linalg.inv(self._shear)
        centres = np.array([mode.centre @ back for mode in modes])
        spreads = np.sqrt([np.diag(back.T @ mode.covariance @ back) for mode in modes])
        if density.size == 1:  # there it costs little to look all over the prior
            centres, spreads = map(np.vstack, zip((centres, spreads), density.middle(), strict=True))
        edges = (centres + _EDGES[:, None, None] * spreads).reshape(-1, density.size)
        self.grid = Grid(self._integrand, [Axis(np.unique(each)) for each in edges.T]).settled(most_nodes)

    def quantiles(self, levels: Floats) -> Floats:
        return self._values(self.grid.axes[0].inverse(self.grid.heights @ self.grid.others, levels))

    def positions(self, levels: Floats) -> Floats:
        """At the quantile of the first axis, and then at that of the second given the first."""
        grid = self.grid
        at = [grid.axes[0].inverse(grid.heights @ grid.others, levels[:, 0])]
        at += [axis.inverse(grid.axes[0].interpolated(grid.heights, at[0]), levels[:, 1]) for axis in grid.axes[1:]]
        return np.column_stack(at) @ self._shear

    def rule(self, nodes: int) -> Rule:
        """For its own number."""
        first, *rest = self.grid.axes
        grid = Grid(self._integrand, [first.with_nodes(_NODES_PER_NODE * nodes), *rest], self.grid)
        return _condensed(grid.numbers[:, 0, self._first], grid.masses.sum(1), nodes)

    def joint_rule(self, nodes: int) -> Rule:
        """At each node of its own, the rule for the other number given that."""
        values, weights = self.rule(nodes)
        first, second = self.grid.axes
        second = second.with_nodes(_NODES_PER_NODE * nodes)
        rules = []
        for value, at in zip(values, bisected(self._values, values, *first.edges[[0, -1]]), strict=True):
            logs, numbers = self._integrand(np.column_stack([np.full(len(second.nodes), at), second.nodes]))
            others, shares = _condensed(numbers[:, 1], np.exp(logs - logs.max()) * second.weights, nodes)
            rules.append((np.column_stack([np.full(len(others), value), others]), shares))
        masses = [weight * shares for weight, (_, shares) in zip(weights, rules, strict=True)]
        return np.concatenate([points for points, _ in rules]), np.concatenate(masses)

    def _values(self, at: Floats) -> Floats:
        return self._density.values(np.outer(at, self._shear[0]))[:, self._first]

    def _integrand(self, at: Floats) -> tuple[Floats, Floats]:
        positions = at @ self._shear
        return self._density.log_at(positions), self._density.values(positions)


class Integrated:
    """A `PartPosterior`."""

    convergence = None

    def __init__(self, part: Part, most_nodes: float, rng: np.random.Generator, budget: Budget) -> None:
        self._density = density = Density(part, centring=1.0)
        modes = modes_of(density, rng, budget)
        self._views = [_View(density, modes, first, most_nodes) for first in range(density.size)]
        self._rule = cache(self._rule_for)

    def log_evidence(self) -> LogZ:
        return LogZ(self._views[0].grid.log_integral)

    def draws_worth(self, count: int) -> int:
        return count

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        pieces = np.array_split(latin_hypercubes(count, self._density.size, rng), count // _AT_ONCE + 1)
        positions = np.concatenate([self._views[0].positions(levels) for levels in pieces])
        return self._density.draws(positions, np.full(count, 1 / count))

    def marginals(self, name: str) -> _Marginals:
        return _Marginals(self._views, self._numbers([name]))

    def rule(self, names: list[str], nodes: int) -> Rule:
        return self._rule(tuple(self._numbers(names).tolist()), nodes)

    def _rule_for(self, numbers: tuple[int, ...], nodes: int) -> Rule:
        if len(numbers) > 1:
            return self._views[0].joint_rule(nodes)
        values, weights = self._views[numbers[0]].rule(nodes)
        return values[:, None], weights

    def _numbers(self, names: list[str]) -> Ints:
        part = self._density.part
        return np.flatnonzero(np.isin(part.places, np.r_[*(part.layout.places[name] for name in names)]))


class _Marginals(Struct, frozen=True, eq=False):
    views: Sequence[_View]
    numbers: Ints

    def mean(self) -> Floats:
        return self.views[0].grid.moments()[0][self.numbers]

    def deviation(self) -> Floats:
        return self.views[0].grid.moments()[1][self.numbers]

    def quantiles(self, levels: Floats) -> Floats:
        numbers, places = np.unique(self.numbers, return_inverse=True)
        return np.column_stack([self.views[number].quantiles(levels) for number in numbers.tolist()])[:, places]

    def take(self, places: Ints) -> _Marginals:
        return _Marginals(self.views, self.numbers[places])


def _condensed(values: Floats, masses: Floats, nodes: int) -> Rule:
    kept = masses > _LEAST_MASS * masses.sum()
    return gauss_rules.condensed(values[kept], masses[kept], nodes)
