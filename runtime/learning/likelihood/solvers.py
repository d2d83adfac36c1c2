"""How ln Z of the hidden nodes becomes a function of the params. It is chosen twice: with the evidence, and without."""

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.exact_likelihood import Recording
from pdecm.runtime.learning.likelihood.monte_carlo_likelihood import GroundField
from pdecm.runtime.learning.likelihood.records import in_chunks
from pdecm.runtime.learning.likelihood.sides import sides_of
from pdecm.runtime.learning.likelihood.sums import Summand
from pdecm.runtime.learning.likelihood.surfaces import Surfaces
from pdecm.runtime.learning.likelihood.weights import Weights
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Solver, in_one_step

FEWEST_WORLDS = 200  # enough to come near the peak
_MOST_WORLDS = 4_000
_SURFACE_CELLS = 4_000_000  # worlds times factor rows, for one Monte Carlo surface
_POINTS = 200  # at which a fit of a few params asks for ln Z
_EXACT_SECONDS = 20.0  # of counted work, past which an estimate is preferred

_Hidden = tuple[Weights, Summand | GroundField]  # the weights are on the groups that the method needs


def surfaces_of(lowering: Lowering, budget: Budget) -> Surfaces:
    is_demanded = budget.options.exact or bool(budget.options.methods)
    surfaces = Surfaces(Layout(lowering.model.parameters).size, METHODS[0])
    with budget.in_force():
        for sign, weights in sides_of(lowering):
            if weights.has_hidden:
                solved = first_answer(SOLVERS, weights, budget if is_demanded else budget.renewed(_EXACT_SECONDS))
                weights, hidden = solved.answer
                if isinstance(hidden, GroundField):
                    surfaces.fields.append((sign, hidden))
                    surfaces.method = solved.method
                else:
                    surfaces.exact.append((sign, hidden))
            surfaces.exact += [(sign, chunk) for records in weights.records for chunk in in_chunks(*records)]
            surfaces.constant += sign * weights.constant
    return surfaces


def _exact_likelihood(weights: Weights, budget: Budget) -> Prepared[_Hidden]:
    work = min(limits.EXACT_WORK, budget.seconds * WORK_PER_SECOND / _POINTS)
    recording = lifted(weights.lowering, lambda each: Recording(weights.on(each), work))[1]
    cost = Cost(_POINTS * recording.plan.cells, recording.plan.cost.memory)
    return in_one_step(cost, Guarantee.EXACT, lambda _: (recording.weights, recording.log_z()))


def _monte_carlo(weights: Weights, budget: Budget) -> Prepared[_Hidden]:
    ground = weights.on(weights.lowering.regrouped(weights.lowering.groups.shatter()))
    rows = max(1, sum(len(factor.nodes) for factor in ground.hidden[0].factors))
    worlds = min(max(_SURFACE_CELLS // rows, FEWEST_WORLDS), _MOST_WORLDS)
    cost = Cost(_POINTS * worlds * rows, 8 * worlds * rows)
    return in_one_step(cost, Guarantee.HEURISTIC, lambda own: (ground, GroundField(ground, worlds, own.options.seed)))


SOLVERS: tuple[Solver[Weights, _Hidden], ...] = (
    Solver("exact likelihood", _exact_likelihood),
    Solver("Monte Carlo maximum likelihood", _monte_carlo),
)
METHODS = tuple(solver.name for solver in SOLVERS)
