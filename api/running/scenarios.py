"""Run a model once for each of its scenarios, or each point of a sweep."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from pdecm.compiler.ir import model as ir
from pdecm.datafiles.reading import Reading
from pdecm.grammar.diagnostics import Diagnostic, InfeasibleError
from pdecm.output.comparing.digest import Digest
from pdecm.output.context import Context
from pdecm.output.result import Result
from pdecm.output.runs import Run
from pdecm.running.compiled import CompiledModel, blaming
from pdecm.running.tasks import Listener, answer_in, unheard
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.parallel.executors import MapInterrupted
from pdecm.runtime.planner.options import Options, Progress, unreported

if TYPE_CHECKING:
    from pdecm.running.resource_sweep import Stock
    from pdecm.runtime.decisions.formulate import PlanEvaluator

Keep = Literal["all", "json", "summary"]  # of the results at each point of a sweep
Sweep = Sequence[tuple[str, str | Iterable[ir.ParamValue]]]
Variants = dict[str, Callable[[Options], Context]]  # each holds all its data, so that any machine can solve it

_OWN = ""  # the name of the model as it is written, among its variants


class _Outcome(Struct, frozen=True):
    params: dict[str, ir.ParamValue]
    readings: tuple[Reading, ...]
    model: ir.Model | None  # None where no full result is kept
    results: tuple[Result, ...]
    errors: tuple[Diagnostic, ...] = ()
    interrupted: bool = False


class _Home:
    """What the variants that are solved in the caller's process share with the caller. A worker gets a blank one."""

    def __init__(
        self, listener: Listener = unheard, report: Callable[[Progress], None] = unreported, title: str = ""
    ) -> None:
        self.listener = listener
        self.own_results: tuple[Result, ...] = ()
        self.interrupted = False
        self._report = report
        self._title = title
        self._done = 0.0
        self._step = Progress("Starting")

    def __reduce__(self) -> tuple[type["_Home"], tuple[()]]:
        return _Home, ()

    def report(self, step: Progress) -> None:
        """The step that runs here, beside the fraction of all variants that is done."""
        self._step = step
        self._report(replace(step, activity=f"{self._title}: {step.activity}", done=self._done))

    def advance(self, done: float) -> None:
        self._done = done
        self.report(self._step)


def run_variants(model: CompiledModel, options: Options, sweep: Sweep, keep: Keep, listener: Listener) -> Run:
    """A sweep takes the place of the model's own scenarios. All are checked before any is solved."""
    variants = _swept(model, sweep, options) if sweep else _stated(model, options)
    items = [(_OWN, partial(Context, model.lowering)), *variants.items()]
    if sweep:  # its answer comes at its end, and is not that for the params as written
        listener = _work_out if keep == "json" else unheard
    home = _Home(listener, options.report, "Sweep" if sweep else "Scenarios")
    solve = partial(_solve, replace(options, report=home.report), bool(sweep), keep, home)
    try:
        outcomes = dict(enumerate(options.executor.map(solve, items, home.advance, lambda: home.interrupted)))
    except MapInterrupted as stop:
        outcomes = stop.finished
    except Exception as failure:
        run = model.run_of(home.own_results)
        run.failure = failure
        return run
    runs = {items[place][0]: _run_of(model, outcomes[place]) for place in sorted(outcomes)}
    run = runs.pop(_OWN) if _OWN in runs else model.run_of(home.own_results)
    run.scenarios = runs
    run.unfinished = len(variants) - sum(not each.interrupted for each in runs.values())
    run.interrupted = len(outcomes) < len(items) or any(each.interrupted for each in outcomes.values())
    run.swept = tuple(name for name, _ in sweep)
    swept = [{name: each.params[name] for name in run.swept} for each in runs.values()]
    return run.made_from(partial(model.files, swept))


def _run_of(model: CompiledModel, outcome: _Outcome) -> Run:
    checked = outcome.model or replace(model.checked, params=outcome.params, readings=outcome.readings)
    run = Run(model.source, checked, outcome.results, model.warnings, outcome.errors)
    run.interrupted = outcome.interrupted
    return run


def _stated(model: CompiledModel, options: Options) -> Variants:
    return _checked({each.name: partial(model.variant, {}, each) for each in model.checked.scenarios}, options)


def _swept(model: CompiledModel, sweep: Sweep, options: Options) -> Variants:
    from pdecm.running.resource_sweep import stocks
    from pdecm.running.sweeps import points

    named = {", ".join(f"{name}={value}" for name, value in point.items()): point for point in points(sweep)}
    options.report(Progress("Preparing the sweep"))
    if shortcut := stocks(model, list(named.values()), options):
        evaluator, own = shortcut
        return {name: partial(_restocked, evaluator, stock) for name, stock in zip(named, own, strict=True)}
    return _checked({name: partial(model.variant, point) for name, point in named.items()}, options)


def _checked(checks: Mapping[str, Callable[[], ir.Model]], options: Options) -> Variants:
    variants: Variants = {}
    for name, check in checks.items():
        options.report(Progress(f"Checking {name}", len(variants) / len(checks)))
        with blaming(name):
            variants[name] = partial(_compiled, check())
    return variants


def _compiled(model: ir.Model, options: Options) -> Context:
    options.report(Progress("Compiling the model"))
    return Context(compile_model(model, options.memory_limit)[0], options)


def _restocked(evaluator: "PlanEvaluator", stock: "Stock", options: Options) -> Context:
    from pdecm.runtime.decisions.resource_amounts import restocked

    evaluator = restocked(evaluator, stock.params, stock.amounts)
    return Context(evaluator.lowering, options, evaluator)


def _solve(
    options: Options, is_sweep: bool, keep: Keep, home: _Home, variant: tuple[str, Callable[[Options], Context]]
) -> _Outcome:
    """That a what-if has no feasible plan is its answer, and no reason to lose the others."""
    name, prepare = variant
    is_own = name == _OWN
    with blaming(name):
        context = prepare(options)
        is_shown_in_full = keep != "all" and not is_sweep
        answers = answer_in(context, home.listener if is_own else _work_out if is_shown_in_full else unheard)
        if is_own:
            home.own_results = answers.results
        params = context.model.params
        readings = context.model.readings
        if isinstance(answers.failure, InfeasibleError) and (is_sweep or not is_own):
            return _Outcome(params, readings, None, answers.results if is_own else (), answers.failure.diagnostics)
        if answers.failure:
            raise answers.failure
    home.interrupted |= answers.interrupted
    if answers.interrupted and not answers.results:
        raise KeyboardInterrupt
    if is_sweep and not is_own and keep != "all":
        digests = tuple(Digest(each, keep == "json") for each in answers.results)
        return _Outcome(params, readings, None, digests, interrupted=answers.interrupted)
    return _Outcome(params, readings, context.model, answers.results, interrupted=answers.interrupted)


def _work_out(result: Result) -> None:
    result.work_out()
