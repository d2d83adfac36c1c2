"""The methods for the posterior of one part, in order."""

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.walk import params_in
from pdecm.runtime.learning.posteriors import conjugate, quadrature
from pdecm.runtime.learning.posteriors.density import Density
from pdecm.runtime.learning.posteriors.joint import MOST_RULED, JointPosterior
from pdecm.runtime.learning.posteriors.parts import Part, PartPosterior
from pdecm.runtime.learning.posteriors.posterior import EFFECTIVE_DRAWS, Posterior
from pdecm.runtime.learning.posteriors.samples import Sampled, random_stream
from pdecm.runtime.learning.posteriors.verdicts import QUADRATURE
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import is_forced, not_exactly
from pdecm.runtime.planner.choice import Solved, first_answer
from pdecm.runtime.planner.solver import Cost, Guarantee, Prepared, Refusal, Solver, in_one_step
from pdecm.runtime.queries.posed import allowance

CONJUGATE = "conjugate prior"
ADAPTIVE = "adaptive importance sampling"
IMPORTANCE = "importance sampling"
_ESTIMATED = "the probability of the evidence is past the limit on exact work"
_SPARE_NODES = 8  # times the usual number, that a grid may always take
_MOST_DENSE = 300  # numbers, whose curvatures are all found
_MOST_IN_HIERARCHY = 50  # beyond which the funnel is never near enough to a normal distribution
_GRADIENTS_PER_DRAW = 15


def posterior_of(lowering: Lowering, budget: Budget) -> Posterior:
    """Of the model's uncertain params, given its evidence."""
    return JointPosterior(lowering, budget, lambda part: _solved(part, allowance(budget)), METHODS)


def _solved(part: Part, budget: Budget) -> Solved[PartPosterior]:
    if part.likelihood.is_exact or budget.options.exact:
        return first_answer(SOLVERS, part, budget)
    if part.surfaces.is_rough:
        solved = first_answer(SOLVERS, part, budget)
        found = solved.answer
        assert isinstance(found, Sampled)  # the exact methods decline
        convergence = replace(found.convergence, likelihood=part.surfaces.method)
        return replace(solved, answer=found.with_verdict(convergence, found.log_evidence))
    from pdecm.runtime.learning.posteriors.anchoring import Anchored

    anchored = Anchored(part, budget.child(0.5))
    solved = first_answer(SOLVERS, anchored.part, budget)
    assert isinstance(solved.answer, Sampled)  # the exact methods decline
    return replace(solved, answer=anchored.owned_up(solved.answer))


def _conjugate(part: Part, budget: Budget) -> Prepared[PartPosterior] | Refusal:
    if not part.likelihood.is_exact:
        return not_exactly(_ESTIMATED, budget)
    if (priors := conjugate.conjugate_priors(part)) is None:
        return Refusal.unsuited("the priors are not conjugate to the evidence")
    if (found := conjugate.updated(part, priors, random_stream(budget, CONJUGATE))) is None:
        return Refusal.unsuited("the evidence does not come to counts for the priors")
    return in_one_step(Cost(0), Guarantee.EXACT, lambda _: found)


def _quadrature(part: Part, budget: Budget) -> Prepared[PartPosterior] | Refusal:
    size = len(part.places)
    if not part.likelihood.is_exact:
        return not_exactly(_ESTIMATED, budget)
    if size > MOST_RULED:
        return not_exactly(f"the evidence ties {size:,} uncertain numbers together, and quadrature takes two", budget)
    if not quadrature.has_own_coordinates(part):
        return not_exactly("quadrature takes no Dirichlet prior, and none with uncertain bounds", budget)
    usual = quadrature.USUAL_NODES**size
    work = size * Density(part).work  # each number has a grid
    is_wanted = size == 1 or budget.options.exact or is_forced(QUADRATURE, budget)
    if not is_wanted and usual * work > limits.QUADRATURE_WORK:
        return not_exactly("quadrature would take far longer than draws, and --exact does not ask for it", budget)
    most = min(max(_SPARE_NODES * usual, limits.QUADRATURE_WORK / work), limits.QUADRATURE_NODES)
    rng = random_stream(budget, QUADRATURE)
    return in_one_step(Cost(usual * work), Guarantee.EXACT, lambda own: quadrature.Integrated(part, most, rng, own))


def _adaptive(part: Part, budget: Budget) -> Prepared[PartPosterior] | Refusal:
    if not (part.surfaces.is_rough or is_forced(ADAPTIVE, budget)):
        return Refusal.unsuited("the likelihood is cheap enough for more draws")
    from pdecm.runtime.learning.posteriors import pilot_sampling

    density = Density(part)
    if density.size > pilot_sampling.MOST_NUMBERS:
        return Refusal.unsuited(f"{density.size:,} uncertain numbers are too many to learn from so few draws")
    rng = random_stream(budget, ADAPTIVE, *part.names)
    cost = Cost(2 * pilot_sampling.wanted_draws(density) * density.work, _memory(part))
    return in_one_step(cost, Guarantee.HEURISTIC, lambda own: pilot_sampling.adaptively_sampled(density, rng, own))


def _importance(part: Part, budget: Budget) -> Prepared[PartPosterior] | Refusal:
    from pdecm.runtime.learning.posteriors.importance_sampling import importance_sampled

    density = Density(part)
    must_answer = is_forced(IMPORTANCE, budget)
    is_hierarchy = any(params_in(*prior.arguments[1:]) for prior in part.priors)
    if density.size > (_MOST_IN_HIERARCHY if is_hierarchy and not must_answer else _MOST_DENSE):
        return Refusal.unsuited(f"{density.size:,} uncertain numbers are too many for importance sampling")
    rng = random_stream(budget, IMPORTANCE, *part.names)
    cost = Cost(2 * EFFECTIVE_DRAWS * density.work, _memory(part))
    return in_one_step(cost, Guarantee.HEURISTIC, lambda own: importance_sampled(density, rng, own, must_answer))


def _nuts(part: Part, budget: Budget) -> Prepared[PartPosterior]:
    from pdecm.runtime.learning.posteriors.chains import sampled_by_chains

    density = Density(part)
    rng = random_stream(budget, "chains", *part.names)
    cost = Cost(_GRADIENTS_PER_DRAW * EFFECTIVE_DRAWS * 3 * density.work, _memory(part))
    return in_one_step(cost, Guarantee.HEURISTIC, lambda own: sampled_by_chains(density, rng, own))


def _memory(part: Part) -> float:
    return 32.0 * EFFECTIVE_DRAWS * part.layout.size


SOLVERS: tuple[Solver[Part, PartPosterior], ...] = (
    Solver(CONJUGATE, _conjugate),
    Solver(QUADRATURE, _quadrature),
    Solver(ADAPTIVE, _adaptive),
    Solver(IMPORTANCE, _importance),
    Solver("NUTS", _nuts),
)
METHODS = ("prior", *(solver.name for solver in SOLVERS))
