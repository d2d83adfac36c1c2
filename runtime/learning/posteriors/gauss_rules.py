"""Gauss rules. The nodes are the eigenvalues of the matrix of a distribution's orthogonal polynomials.

Golub and Welsch (1969), "Calculation of Gauss quadrature rules".
"""

from collections.abc import Sequence

import numpy as np

from pdecm.common.arrays import Floats

Rule = tuple[Floats, Floats]  # nodes, and weights that sum to 1
_EXHAUSTED = 1e-13  # what is left of a new polynomial, once the points can bear no more


def hermite(count: int) -> Rule:
    """For the standard normal distribution."""
    return _golub_welsch(np.zeros(count), np.sqrt(np.arange(1, count)))


def laguerre(count: int, shape: float) -> Rule:
    """For the gamma distribution of rate 1."""
    k = np.arange(count, dtype=np.float64)
    return _golub_welsch(2 * k + shape, np.sqrt(k * (k + shape - 1), where=k > 0, out=np.zeros(count))[1:])


def jacobi(count: int, a: float, b: float) -> Rule:
    """For the beta distribution, from the terms of its continued fraction."""
    k = np.arange(1, count)
    total = a + b + 2 * k
    odd = np.append(a / (a + b), (a + k) * (a + b + k - 1) / ((total - 1) * total))
    even = np.append(0.0, k * (b + k - 1) / ((total - 2) * (total - 1)))
    return _golub_welsch(odd + even, np.sqrt(odd[:-1] * even[1:]))


def condensed(points: Floats, weights: Floats, count: int) -> Rule:
    """For a distribution on many points, by the Lanczos iteration."""
    weights = weights / weights.sum()
    mean = weights @ points
    scale = np.sqrt(weights @ (points - mean) ** 2) or 1.0
    standard = (points - mean) / scale
    basis = np.zeros((count, len(points)))
    basis[0] = np.sqrt(weights)
    beside = []
    for degree in range(1, count):
        fresh = standard * basis[degree - 1]
        for _ in range(2):  # once leaves rounding errors that grow
            fresh -= (basis[:degree] @ fresh) @ basis[:degree]
        if (length := np.linalg.norm(fresh)) < _EXHAUSTED:
            break
        basis[degree] = fresh / length
        beside.append(length)
    nodes, masses = _golub_welsch(basis[: len(beside) + 1] ** 2 @ standard, np.array(beside))
    return np.clip(mean + scale * nodes, points.min(), points.max()), masses


def product(rules: Sequence[Rule]) -> Rule:
    """For independent distributions. All nodes are [node, number]."""
    nodes = np.zeros((1, 0))
    weights = np.ones(1)
    for own_nodes, own_weights in rules:
        nodes = np.column_stack([np.repeat(nodes, len(own_nodes), 0), np.tile(own_nodes, (len(nodes), 1))])
        weights = np.outer(weights, own_weights).ravel()
    return nodes, weights


def _golub_welsch(diagonal: Floats, beside: Floats) -> Rule:
    nodes, vectors = np.linalg.eigh(np.diag(diagonal - diagonal[0]) + np.diag(beside, -1))
    weights = vectors[0] ** 2
    return nodes[weights > 0] + diagonal[0], weights[weights > 0] / weights.sum()
