"""Load a model, and run it."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdecm.compiler.ir import model as ir
from pdecm.grammar.diagnostics import PdecmError
from pdecm.grammar.source import Source
from pdecm.importers.files import SUFFIXES
from pdecm.output.runs import Run
from pdecm.running import methods
from pdecm.running.compiled import CompiledModel, Params, plain
from pdecm.running.opening import parsed, read, with_statements
from pdecm.running.tasks import Listener, answer_in, unheard
from pdecm.runtime.planner.budget import Budget
from pdecm.runtime.planner.options import Options, Progress

if TYPE_CHECKING:
    from pdecm.datafiles import Frame
    from pdecm.output.explanation import Explanation
    from pdecm.output.surveying.guide import Guide
    from pdecm.output.views.contrast import Contrast
    from pdecm.output.views.fit import FitResult
    from pdecm.output.views.sensitivity import Sensitivity
    from pdecm.output.views.why_queue import QueueContrast
    from pdecm.running.scenarios import Keep, Sweep
    from pdecm.running.sensitivity import Ends
    from pdecm.survey import Survey

Names = str | Sequence[str] | None
Values = str | Iterable[ir.ParamValue]


class Model(CompiledModel):
    """A checked model, with its params set and its data read."""

    def run(
        self,
        *,
        sweep: Mapping[str, Values] | None = None,
        exact: bool = False,
        time_limit: float | None = None,
        gap: float | None = None,
        method: Names = None,
        memory_limit: float | None = None,
        policy: Names = None,
        episodes: int | None = None,
        seed: int = 0,
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> Run:
        """Do the model's tasks, and again for each scenario. The arguments are the flags of `pdecm run`."""
        settings = {"exact": exact, "time_limit": time_limit, "gap": gap, "episodes": episodes, "seed": seed}
        model = self.within(memory_limit)
        with (
            located(self.source),
            model.configured(policy=policy, method=method, jobs=jobs, cluster=cluster, **settings) as options,
        ):
            run = model.run_with(options, list((sweep or {}).items()))
            if (failure := run.failure) is None:
                return run
            if isinstance(failure, PdecmError):
                run.errors = failure.diagnostics
                failure.run = run
            raise failure

    def survey(
        self,
        name: str | None = None,
        *,
        policy: str | None = None,
        time_limit: float | None = None,
        method: Names = None,
        memory_limit: float | None = None,
        seed: int = 0,
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> "Survey":
        """Begin the model's sampling task, or the one of that name. The arguments are the flags of `pdecm next`."""
        from pdecm.survey import Survey

        settings = {"policy": policy, "method": method, "time_limit": time_limit, "seed": seed}
        model = self.within(memory_limit)
        with located(self.source), ExitStack() as resources:
            options = resources.enter_context(model.configured(jobs=jobs, cluster=cluster, **settings))
            survey = Survey(model.guide(name, options), self.files)
            weakref.finalize(survey, resources.pop_all().close)  # workers serve for as long as the survey lasts
        return survey

    def guide(self, name: str | None, options: Options) -> "Guide":
        from pdecm.output.surveying.guide import Guide, find_task

        task = find_task(self.checked, name)
        methods.check_methods(options, methods.of_tasks(self.checked, [task]))
        options.report(Progress("Preparing the survey"))
        return Guide(self.context(options), task)

    def fit(
        self,
        *params: str,
        sheet: "str | Path | Frame | None" = None,
        exact: bool = False,
        method: Names = None,
        memory_limit: float | None = None,
        seed: int = 0,
    ) -> "FitResult":
        """Learn these params, or all that have a prior, from the evidence and that of a sheet. As `pdecm fit`."""
        model = self.within(memory_limit)
        with located(self.source), model.configured(exact=exact, method=method, seed=seed) as options:
            return model.fit_with(params, Path(sheet) if isinstance(sheet, str) else sheet, options)

    def fit_with(self, params: Sequence[str], sheet: "Path | Frame | None", options: Options) -> "FitResult":
        from pdecm.output.views.fit import answer

        methods.check_methods(options, methods.of_fit(self.checked))
        return answer(self.for_fitting(params).lowering, self.variant, self.files, params, sheet, Budget(options))

    def explain(
        self,
        *,
        exact: bool = False,
        time_limit: float | None = None,
        method: Names = None,
        memory_limit: float | None = None,
    ) -> "Explanation":
        """The groups, the groundings, and each task's methods, steps and cost. As `pdecm explain`."""
        model = self.within(memory_limit)
        with (
            located(self.source),
            model.configured(jobs=1, exact=exact, time_limit=time_limit, method=method) as options,
        ):
            return model.explain_with(options)

    def explain_with(self, options: Options) -> "Explanation":
        from pdecm.output.explanation import Explanation

        methods.check_methods(options, methods.of_tasks(self.checked, self.checked.tasks))
        return Explanation(self.source, self.lowering, Budget(options)).made_from(self.files)

    def run_with(
        self, options: Options, sweep: "Sweep" = (), keep: "Keep" = "all", listener: Listener = unheard
    ) -> Run:
        """Ctrl-C or an error raises only if nothing is done yet. After that, the run says how it ended."""
        methods.check_methods(options, methods.of_tasks(self.checked, self.checked.tasks))
        if sweep or self.checked.scenarios:
            from pdecm.running.scenarios import run_variants

            run = run_variants(self, options, sweep, keep, listener)
        else:
            answers = answer_in(self.context(options), listener)
            run = self.run_of(answers.results)
            run.interrupted = answers.interrupted
            run.failure = answers.failure
        if not run.results and not run.scenarios:
            if run.failure:
                raise run.failure
            if run.interrupted:
                raise KeyboardInterrupt
        return run

    def why(
        self,
        choice: str,
        *,
        time_limit: float | None = None,
        gap: float | None = None,
        method: Names = None,
        memory_limit: float | None = None,
    ) -> "Contrast | QueueContrast":
        """What it costs to force a choice, such as `"Icu(p2) = true"`, and what else changes. As `pdecm why`."""
        model = self.within(memory_limit)
        with located(self.source), model.configured(jobs=1, time_limit=time_limit, method=method, gap=gap) as options:
            return model.why_with(choice, options)

    def why_with(self, choice: str, options: Options) -> "Contrast | QueueContrast":
        from pdecm.output.views.why import why

        methods.check_methods(options, methods.of_plan(self.checked))
        budget = Budget(options)
        contrast = why(self.with_statement, choice, budget)
        contrast.interrupted = budget.interrupted
        return contrast.made_from(self.files)

    def sensitivity(
        self,
        *params: str,
        ranges: "Mapping[str, Ends] | None" = None,
        draws: int | None = None,
        exact: bool = False,
        time_limit: float | None = None,
        gap: float | None = None,
        method: Names = None,
        memory_limit: float | None = None,
        seed: int = 0,
        jobs: int | None = None,
        cluster: str | None = None,
    ) -> "Sensitivity":
        """How the best plan depends on these params, or else on the uncertain ones. As `pdecm sensitivity`."""
        settings = {"exact": exact, "time_limit": time_limit, "gap": gap, "seed": seed}
        model = self.within(memory_limit)
        with located(self.source), model.configured(method=method, jobs=jobs, cluster=cluster, **settings) as options:
            return model.sensitivity_with(params, ranges or {}, plain(draws), options)

    def sensitivity_with(
        self, params: Sequence[str], ranges: "Mapping[str, Ends]", draws: int | None, options: Options
    ) -> "Sensitivity":
        from pdecm.running.sensitivity import sensitivity

        methods.check_methods(options, methods.of_sensitivity(self.checked))
        return sensitivity(self, params, ranges, draws, self.context(options)).made_from(self.files)

    def __repr__(self) -> str:
        return f"<pdecm.Model {self.source.name}>"


def load(
    model: str | os.PathLike[str],
    params: Params | None = None,
    data: Mapping[str, object] | None = None,
    *,
    statements: str | Iterable[str] = (),
    memory_limit: float | None = None,
) -> Model:
    """Read and check a model, given as its path or as its text; or the path of any network that `pdecm import` takes.

    `params` overrides params, as `-D` does. `data` puts a pandas, polars or Arrow table in the place of a file, under
    the file's name as the model has it or the name of the param that holds it. `memory_limit`, in gigabytes, is
    `--memory-limit`, for compiling the model and for all that it is asked later.
    `statements` are added to the model, as by `--with`.
    """
    written = Source(model) if isinstance(model, str) and _is_text(model) else read(Path(model))
    added = [statements] if isinstance(statements, str) else list(statements)
    with located(written):
        source = with_statements(parsed(written), added, "<statements>")
    with located(source):
        tables = {name: _table(frame, name) for name, frame in (data or {}).items()}
        return Model(source, params or {}, tables, memory_limit)


@contextmanager
def located(source: Source) -> Iterator[None]:
    """Let the traceback of an error in the block show the model's lines too."""
    try:
        yield
    except PdecmError as error:
        for diagnostic in error.diagnostics:
            if diagnostic.span or diagnostic.hint:
                error.add_note(source.render(diagnostic))
        raise


def _table(frame: Any, name: str) -> object:
    """Read once, so that scenarios do not read it again, nor see later changes to it."""
    from pdecm.datafiles import open_table

    return open_table(frame, name=name)


def _is_text(model: str) -> bool:
    """Every statement has a space in it, but so may a path."""
    return "\n" in model or (" " in model and not model.endswith((".pdecm", *SUFFIXES)) and not os.path.exists(model))
