"""The methods for the posterior of one part, in order."""

from pdecm.compiler.interface import Lowering
from pdecm.runtime.learning.posterior import Posterior
from pdecm.runtime.learning.posteriors.joint import JointPosterior
from pdecm.runtime.learning.posteriors.parts import Part, PartPosterior
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.solver import Solver


def posterior_of(lowering: Lowering, budget: Budget) -> Posterior:
    """Of the model's uncertain params, given its evidence."""
    return JointPosterior(lowering, budget, lambda part: first_answer(SOLVERS, part, budget), METHODS)


SOLVERS: tuple[Solver[Part, PartPosterior], ...] = ()
METHODS = ("prior",)
