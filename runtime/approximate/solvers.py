"""The solvers that estimate marginals, and those that simulate any terms, in order. Each loads on demand."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.solver import Prepared, Refusal, Solver

if TYPE_CHECKING:
    from pdecm.runtime.approximate.marginals import EstimatedMarginals, Wanted
    from pdecm.runtime.approximate.simulation import Simulated, Simulation

_DRAWS = ("backward sampling", "forward sampling", "Gibbs sampling")  # of world_sources.py, which is slow to import


def _averages(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    from pdecm.runtime.approximate.marginals import by_monte_carlo

    return by_monte_carlo(wanted)


def _weighted_averages(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    from pdecm.runtime.approximate.marginals import by_mini_buckets

    return by_mini_buckets(wanted, budget)


def _weighted_draws(problem: Simulation, budget: Budget) -> Prepared[list[Simulated]] | Refusal:
    from pdecm.runtime.approximate.simulation import by_mini_buckets

    return by_mini_buckets(problem, budget)


def _ground_beliefs(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    from pdecm.runtime.approximate.propagated_marginals import by_ground_propagation

    return by_ground_propagation(wanted, budget)


def _lifted_beliefs(wanted: Wanted, budget: Budget) -> Prepared[EstimatedMarginals] | Refusal:
    from pdecm.runtime.approximate.propagated_marginals import by_lifted_propagation

    return by_lifted_propagation(wanted)


def _cutset_draws(problem: Simulation, budget: Budget, dependent: bool) -> Prepared[list[Simulated]] | Refusal:
    from pdecm.runtime.approximate.simulation import by_cutset

    return by_cutset(problem, dependent)


def _ground_draws(problem: Simulation, budget: Budget, few: bool) -> Prepared[list[Simulated]] | Refusal:
    from pdecm.runtime.approximate.simulation import by_monte_carlo

    return by_monte_carlo(problem, is_last_resort=few)


def _propagated_draws(problem: Simulation, budget: Budget) -> Prepared[list[Simulated]] | Refusal:
    from pdecm.runtime.approximate.simulation import by_propagation

    return by_propagation(problem)


BELIEFS: tuple[Solver[Wanted, EstimatedMarginals], ...] = (
    Solver("weighted mini-buckets", _weighted_averages),
    Solver("ground belief propagation", _ground_beliefs),
    Solver("Monte Carlo", _averages, nested=_DRAWS[1:]),
    Solver("belief propagation", _lifted_beliefs),
)
SIMULATIONS: tuple[Solver[Simulation, list[Simulated]], ...] = (
    Solver("cutset sampling", partial(_cutset_draws, dependent=False)),
    Solver("weighted mini-buckets", _weighted_draws),
    Solver("Monte Carlo", partial(_ground_draws, few=False), nested=_DRAWS),
    Solver("linear response", partial(_cutset_draws, dependent=True)),
    Solver("Monte Carlo with few draws", partial(_ground_draws, few=True), nested=_DRAWS),
    Solver("belief propagation", _propagated_draws),
)
