"""The posterior of the uncertain params, which all the tasks of a run share."""

from pdecm.output.context import Context
from pdecm.runtime.learning.posterior import Posterior


def posterior(context: Context) -> Posterior:
    return context.once(_posterior)


def _posterior(context: Context) -> Posterior:
    from pdecm.runtime.learning.posteriors.solvers import posterior_of

    return posterior_of(context.lowering, context.budget)
