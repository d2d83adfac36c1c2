"""`pdecm why`: solve the model with one more `fix` and without it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.queues import has_queue
from pdecm.grammar.diagnostics import InfeasibleError, ModelError, UsageError
from pdecm.grammar.parser import parse
from pdecm.output.context import lazy_posterior
from pdecm.output.views.contrast import Contrast
from pdecm.output.views.meu import solved, solved_queue
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.decisions.conflict import name_of
from pdecm.runtime.planner.budget import Budget

if TYPE_CHECKING:
    from pdecm.output.views.why_queue import QueueContrast
    from pdecm.runtime.learning.posteriors.posterior import LazyPosterior

T = TypeVar("T")


def why(with_statement: Callable[[str], Model], choice: str, budget: Budget) -> "Contrast | QueueContrast":
    """`with_statement` gives the model with one more statement at its end."""
    choice = choice.strip()
    try:
        if len(parse(f"fix {choice}")[0].statements) > 1:
            raise ModelError.at(None, "it is more than one statement")
        model = with_statement(f"fix {choice}")
        *pins, pin = model.pins
        lowering = compile_model(model, budget.options.memory_limit)[0]
        if not len(lowering.rows(pin, pin.target, pin.value)):
            raise ModelError.at(None, "it covers no action")
    except (ModelError, InfeasibleError) as error:
        fault = error.diagnostics[0]
        if isinstance(error, InfeasibleError):
            raise InfeasibleError.at(fault.related[0], f"`{choice}` goes against this `fix`") from None
        hint = fault.hint or 'write it as after `fix`, such as "Treat(ann) = true"'
        raise UsageError.at(None, f"cannot force `{choice}`: {fault.message}", hint) from None
    free = replace(model, pins=tuple(pins))
    unforced = compile_model(free, budget.options.memory_limit)[0]
    if has_queue(model):
        from pdecm.output.views.why_queue import QueueContrast

        return QueueContrast(choice, *_both(solved_queue, unforced, lowering, choice, budget))
    plans = _both(solved, unforced, lowering, choice, budget)
    if any(variable.given for variable in model.variables):
        from pdecm.output.views.why_policy import PolicyContrast

        return PolicyContrast(choice, *plans)
    return Contrast(choice, *plans)


def _both(
    solve: Callable[[Lowering, Budget, "LazyPosterior"], T],
    unforced: Lowering,
    forced: Lowering,
    choice: str,
    budget: Budget,
) -> tuple[T, T]:
    """The two searches share the time limit, and the draws of any uncertain params."""
    posterior = lazy_posterior(unforced, budget)
    budget = budget.for_search()
    best = solve(unforced, budget.with_time_limit(budget.seconds / 2), posterior)
    try:
        return best, solve(forced, budget.with_time_limit(budget.seconds_left), posterior)
    except InfeasibleError as error:
        fault = error.diagnostics[0]
        message = fault.message.replace(name_of(forced.model.pins[-1]), f"`{choice}`")
        raise InfeasibleError.at(next(iter(fault.related), None), message, related=fault.related[1:]) from None
