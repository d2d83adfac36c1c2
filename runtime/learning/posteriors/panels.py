"""Adaptive Clenshaw-Curtis quadrature, on a product of one or two axes.

Each axis is cut into panels, on which a function is a Chebyshev series. A panel is halved while its last terms matter.
Trefethen (2013), "Approximation Theory and Approximation Practice", chapter 19.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.polynomial import chebyshev

from pdecm.common.arrays import Floats, Ints
from pdecm.grammar.diagnostics import LimitError

# From positions [position, axis]: the log density, and the numbers [position, number] whose moments are wanted.
Integrand = Callable[[Floats], tuple[Floats, Floats]]

ORDER = 23  # nodes of a panel. They include its ends, so that no jump can hide between two panels.
_NODES = chebyshev.chebpts2(ORDER)
_SERIES = np.linalg.inv(chebyshev.chebvander(_NODES, ORDER - 1))  # [term, node]
_ANTIDERIVATIVE = chebyshev.chebint(_SERIES, lbnd=-1)
_WEIGHTS = _ANTIDERIVATIVE.sum(0)
_TOLERANCE = 1e-10  # of the integral, for the last terms of all the panels
_NEGLIGIBLE = 1e-16  # of the integral, for what lies beyond an axis
_FARTHEST = 1e12
_ROUNDS = 80
_HALVINGS = 54


class Axis:
    def __init__(self, edges: Floats) -> None:
        self.edges = edges
        self.halves = np.diff(edges) / 2
        self.nodes = (edges[:-1, None] + self.halves[:, None] * (_NODES + 1)).ravel()
        self.weights = np.outer(self.halves, _WEIGHTS).ravel()

    def with_nodes(self, count: int) -> Axis:
        """At least so many."""
        steps = np.linspace(0, 2, math.ceil(count / len(self.nodes)), endpoint=False)
        return Axis(np.append(self.edges[:-1, None] + np.outer(self.halves, steps), self.edges[-1]))

    def inverse(self, heights: Floats, levels: Floats) -> Floats:
        """Where each share of the integral is reached. `heights` are [node], or [level, node]."""
        masses = heights.reshape(-1, len(self.halves), ORDER) * self.halves[:, None]
        masses = np.broadcast_to(masses, (len(levels), *masses.shape[1:]))
        each = np.arange(len(levels))
        own = np.maximum(masses @ _WEIGHTS, 0)
        reached = own.cumsum(1)
        wanted = levels * reached[:, -1]
        panels = (reached < wanted[:, None]).sum(1)
        series = _ANTIDERIVATIVE @ masses[each, panels].T
        left = wanted - (reached - own)[each, panels]
        at = bisected(lambda at: chebyshev.chebval(at, series, tensor=False), left, -1.0, 1.0)
        return np.asarray(self.edges[panels] + self.halves[panels] * (at + 1))

    def interpolated(self, heights: Floats, at: Floats) -> Floats:
        """[position, other], of [node, other]."""
        panels = self._panels(at)
        shares = chebyshev.chebvander((at - self.edges[panels]) / self.halves[panels] - 1, ORDER - 1) @ _SERIES
        found = np.empty((len(at), heights.shape[1]))
        for panel in np.flatnonzero(np.bincount(panels)).tolist():
            found[panels == panel] = shares[panels == panel] @ heights[panel * ORDER : (panel + 1) * ORDER]
        return found

    def refined(self, heights: Floats, others: Floats) -> Axis:
        """Itself if it suffices. `heights` are [function, node, other], with the weights `others` on the last."""
        heights = heights / (heights @ others @ self.weights).clip(min=np.finfo(float).tiny)[:, None, None]
        by_panel = heights.reshape(len(heights), len(self.halves), ORDER, -1)
        errors = (np.abs(_SERIES[-2:] @ by_panel).sum(2) @ others).max(0) * self.halves
        is_split = errors > (_TOLERANCE / len(errors) if errors.sum() > _TOLERANCE else math.inf)
        reaches = (self.edges[-1] - self.edges[0]) * np.array([-0.5, 0.5])
        is_open = (heights[:, [0, -1]] @ others).max(0) * np.abs(reaches) > _NEGLIGIBLE
        fresh = np.append((self.edges[:-1] + self.halves)[is_split], (self.edges[[0, -1]] + reaches)[is_open])
        return Axis(np.unique(np.append(self.edges, fresh))) if len(fresh) else self

    def _panels(self, at: Floats) -> Ints:
        return np.asarray(np.searchsorted(self.edges[1:-1], at), np.int64)


class Grid:
    """A density at the nodes of its axes. Arrays are [node of the first, node of the second or 0]."""

    def __init__(self, integrand: Integrand, axes: Sequence[Axis], coarser: Grid | None = None) -> None:
        self.integrand = integrand
        self.axes = axes
        nodes = np.stack(np.meshgrid(*(axis.nodes for axis in axes), indexing="ij"), -1)
        nodes = nodes.reshape(len(axes[0].nodes), -1, len(axes))
        self.others = axes[1].weights if len(axes) > 1 else np.ones(1)
        if coarser is None:
            logs, numbers = integrand(nodes.reshape(-1, len(axes)))
            self.logs: Floats = logs.reshape(nodes.shape[:2])
            self.numbers: Floats = numbers.reshape(*nodes.shape[:2], -1)
        else:
            self.logs, self.numbers = coarser._at(nodes)
        top = self.logs.max()
        if top == -np.inf:
            raise LimitError.at(None, "the evidence is impossible at every node of the quadrature")
        heights = np.exp(self.logs - top)
        integral = float(axes[0].weights @ heights @ self.others)
        self.log_integral = float(top + math.log(integral))
        self.heights = heights / integral
        self.masses = self.heights * np.outer(axes[0].weights, self.others)

    def moments(self) -> tuple[Floats, Floats]:
        """The means and deviations of its numbers."""
        masses = self.masses[self.masses > 0]
        numbers = self.numbers[self.masses > 0]
        means = numbers[masses.argmax()] + masses @ (numbers - numbers[masses.argmax()])
        return means, np.sqrt(masses @ (numbers - means) ** 2)

    def settled(self, most_nodes: float) -> Grid:
        """With its integral and its moments right to 1e-9. Raises LimitError if that takes more nodes."""
        grid = self
        for _ in range(_ROUNDS):
            with np.errstate(all="ignore"):
                means, deviations = grid.moments()
                scores = ((grid.numbers - means) / np.where(deviations > 0, deviations, 1) + 1) ** 2
                heights = np.stack([grid.heights, np.where(grid.heights > 0, grid.heights * scores.sum(2), 0)])
            if not np.isfinite(heights).all():
                break
            first, *rest = grid.axes
            axes = [first.refined(heights, grid.others), *(axis.refined(heights.mT, first.weights) for axis in rest)]
            if axes == list(grid.axes):
                return grid
            if math.prod(len(axis.nodes) for axis in axes) > most_nodes or axes[0].halves.sum() > _FARTHEST:
                break
            grid = Grid(self.integrand, axes, grid)
        raise LimitError.at(None, f"quadrature does not settle within {most_nodes:,.0f} nodes")

    def _at(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Only those that it lacks are evaluated."""
        places = [np.zeros(nodes.shape[:2], np.int64)] * 2
        is_new = np.zeros(nodes.shape[:2], bool)
        for number, axis in enumerate(self.axes):
            places[number] = np.searchsorted(axis.nodes[:-1], nodes[..., number])
            is_new |= axis.nodes[places[number]] != nodes[..., number]
        logs = self.logs[*places]
        numbers = self.numbers[*places]
        if is_new.any():
            logs[is_new], numbers[is_new] = self.integrand(nodes[is_new])
        return logs, numbers


def bisected(rising: Callable[[Floats], Floats], targets: Floats, low: float, high: float) -> Floats:
    """Where the function reaches each target."""
    at = np.full(len(targets), (low + high) / 2)
    for halving in range(2, _HALVINGS + 2):
        at += np.where(rising(at) < targets, high - low, low - high) / 2.0**halving
    return at
