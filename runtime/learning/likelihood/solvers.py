"""How ln Z of the hidden nodes becomes a function of the params. It is chosen twice: without the evidence, and with."""

from typing import TYPE_CHECKING, cast

from msgspec import Struct

from pdecm.common import limits
from pdecm.compiler.interface import Lowering
from pdecm.runtime.learning.layout import Layout
from pdecm.runtime.learning.likelihood.exact_likelihood import Recording
from pdecm.runtime.learning.likelihood.monte_carlo_likelihood import GroundField
from pdecm.runtime.learning.likelihood.pilots import Pilot, pilot_of
from pdecm.runtime.learning.likelihood.records import in_chunks
from pdecm.runtime.learning.likelihood.sides import sides_of
from pdecm.runtime.learning.likelihood.sums import Summand
from pdecm.runtime.learning.likelihood.surfaces import Surfaces
from pdecm.runtime.learning.likelihood.weights import Weights
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.candidates import is_forced
from pdecm.runtime.planner.choice import first_answer
from pdecm.runtime.planner.shattering import lifted
from pdecm.runtime.planner.solver import WORK_PER_SECOND, Cost, Guarantee, Prepared, Refusal, Solver, in_one_step

if TYPE_CHECKING:
    from pdecm.runtime.learning.likelihood.bethe_likelihood import BetheLogZ

EXACT = "exact likelihood"
BETHE = "Bethe likelihood"
FEWEST_WORLDS = 200  # enough to come near the peak
_MOST_WORLDS = 4_000
_SURFACE_CELLS = 4_000_000  # worlds times factor rows, for one Monte Carlo surface
_POINTS = 200  # at which a fit of a few params asks for ln Z
_EXACT_SECONDS = 20.0  # of counted work, past which an estimate is preferred
_PILOT_CELLS = 100_000  # of one exact ln Z, past which that of a pilot is Bethe's
_PILOT_WIDTH = 20  # or so many times the cells of its tables, as on a long strip

_Hidden = tuple[Weights, Summand | GroundField]  # the weights are on the groups that the method needs


class _Side(Struct, frozen=True, eq=False):
    weights: Weights
    pilot: Pilot | None
    other: str | None  # the method of the other side, if that is chosen


def surfaces_of(lowering: Lowering, budget: Budget) -> Surfaces:
    is_demanded = budget.options.exact or bool(budget.options.methods)
    surfaces = Surfaces(Layout(lowering.model.parameters).size, EXACT)
    with budget.in_force():
        sides = sides_of(lowering)
        surfaces.pilot = pilot_of(sides[0][1], sides[1][1]) if len(sides) == 2 else None
        other = None
        for sign, weights in reversed(sides):
            if weights.has_hidden:
                own = budget if is_demanded else budget.renewed(_EXACT_SECONDS)
                solved = first_answer(SOLVERS, _Side(weights, surfaces.pilot, other), own)
                weights, hidden = solved.answer
                if solved.method == BETHE and not other:
                    surfaces.bethe = cast("BetheLogZ", hidden)
                other = solved.method
                surfaces.method = max(surfaces.method, solved.method, key=METHODS.index)
                surfaces.is_exact &= solved.method == EXACT
                if isinstance(hidden, GroundField):
                    surfaces.fields.append((sign, hidden))
                else:
                    surfaces.lasting.append((sign, hidden))
            surfaces.lasting += [(sign, chunk) for records in weights.records for chunk in in_chunks(*records)]
            surfaces.constant += sign * weights.constant
    return surfaces


def _exact_likelihood(side: _Side, budget: Budget) -> Prepared[_Hidden] | Refusal:
    if side.other == BETHE:
        return Refusal.unsuited("the error of a Bethe ln Z cancels only against another")
    weights = side.weights
    work = min(limits.EXACT_WORK, budget.seconds * WORK_PER_SECOND / _POINTS)
    if side.pilot and not (side.other or budget.options.exact or is_forced(EXACT, budget)):
        work = min(work, max(_PILOT_CELLS, _PILOT_WIDTH * side.pilot.cells))
    recording = lifted(weights.lowering, lambda each: Recording(weights.on(each), work))[1]
    cost = Cost(_POINTS * recording.plan.cells, recording.plan.cost.memory)
    return in_one_step(cost, Guarantee.EXACT, lambda _: (recording.weights, recording.log_z()))


def _bethe(side: _Side, budget: Budget) -> Prepared[_Hidden] | Refusal:
    """Its bias grows with what is seen, while the noise of drawn worlds matters more when little is."""
    if not (is_forced(BETHE, budget) or (side.pilot and side.other in (None, BETHE))):
        return Refusal.unsuited("the evidence is no pilot, on at most half of a field")
    from pdecm.runtime.learning.likelihood.bethe_likelihood import BetheLogZ  # which loads numba

    ground = _ground(side.weights)
    log_z = BetheLogZ(ground)
    return in_one_step(Cost(log_z.work, log_z.memory), Guarantee.HEURISTIC, lambda _: (ground, log_z))


def _monte_carlo(side: _Side, budget: Budget) -> Prepared[_Hidden]:
    ground = _ground(side.weights)
    rows = max(1, sum(len(factor.nodes) for factor in ground.hidden[0].factors))
    worlds = min(max(_SURFACE_CELLS // rows, FEWEST_WORLDS), _MOST_WORLDS)
    cost = Cost(_POINTS * worlds * rows, 8 * worlds * rows)
    return in_one_step(cost, Guarantee.HEURISTIC, lambda own: (ground, GroundField(ground, worlds, own.options.seed)))


def _ground(weights: Weights) -> Weights:
    return weights.on(weights.lowering.regrouped(weights.lowering.groups.shatter()))


SOLVERS: tuple[Solver[_Side, _Hidden], ...] = (
    Solver(EXACT, _exact_likelihood),
    Solver(BETHE, _bethe),
    Solver("Monte Carlo maximum likelihood", _monte_carlo),
)
METHODS = tuple(solver.name for solver in SOLVERS)
