"""`pdecm fit`: the plain params of highest likelihood, and the posterior of the uncertain ones."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pdecm.common.spelling import nearest
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import ACTION
from pdecm.compiler.ir.model import Model, ParamValue
from pdecm.datafiles import Frame, Reading, split_sheet
from pdecm.grammar.diagnostics import ModelError, UsageError
from pdecm.output.blocks import Block, Gloss, Line, Table, number
from pdecm.output.digits import to_error
from pdecm.output.estimates import ERROR_GLOSS
from pdecm.output.labels import Wording
from pdecm.output.readings import reading_blocks
from pdecm.output.result import FORMAT, Presentable
from pdecm.output.tables import Columns
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.learning.fitting.maximum_likelihood import MARGINAL, Fit, fit
from pdecm.runtime.planner.budget import Budget

if TYPE_CHECKING:
    from pdecm.output.views.learned import Learned

_SHOWN_LEVELS = {"2.5%": "0.025", "97.5%": "0.975"}
_RANGE_GLOSS = Gloss("Given the data, the true value is between “low” and “high” with a chance of 95%.")
_FOR_AUTHOR = re.compile(r" (?:Give (?:it|them) |Priors that ).*|; .*`.*(?=\.$)")  # a warning's advice


def answer(
    lowering: Lowering,
    variant: Callable[[Mapping[str, ParamValue]], Model],
    files: Callable[[], list[Path]],
    names: Sequence[str],
    sheet: Path | Frame | None,
    budget: Budget,
) -> "FitResult":
    """The named params are slots in `lowering`. `variant` checks the model anew, and `files` lists what it reads."""
    model = lowering.model
    uncertain = [prior.name for prior in model.priors]
    names = _checked(list(dict.fromkeys(names or uncertain)), model)
    evidence = _Evidence(model, sheet, budget)
    lowering = evidence.compiled(model) if evidence.entries else lowering
    variables = lowering.variables
    if not ((variables.nodes.kinds[: variables.declared] != ACTION) & (lowering.known >= 0)).any():
        raise ModelError.at(None, "there is no evidence to fit to", "give a sheet with --sheet, or `observe` some PRVs")
    found = learned = None
    if set(names).difference(uncertain):
        found = fit(lowering, lambda values: evidence.compiled(variant(values)), budget)
    if wanted := [name for name in names if name in uncertain]:
        from pdecm.output.views.learned import Learned

        if found:
            lowering = evidence.compiled(variant(dict(zip(found.names, found.peak.point.tolist(), strict=True))))
        learned = Learned(lowering, wanted, budget)
    readings = [*model.readings, *(each.table.reading() for each in evidence.entries[:1])]
    sheets = [split_sheet(sheet)[0]] if isinstance(sheet, Path) else []
    return FitResult(names, found, learned, readings, Wording(model, on_page=True)).made_from(
        lambda: [*files(), *sheets]
    )


def _checked(names: list[str], model: Model) -> list[str]:
    if not names:
        raise UsageError.at(None, "name the params to fit", "or give some a prior, as in `param rate ~ beta(1, 1)`")
    slots = [parameter.name for parameter in model.parameters]
    for name in names:
        if name not in slots:
            hint = f"did you mean {near}?" if (near := nearest(name, [*model.params, *slots])) else None
            raise UsageError.at(None, f"the model has no param {name}", hint)
    return names


class _Evidence:
    """What a sheet adds to a model."""

    def __init__(self, model: Model, sheet: Path | Frame | None, budget: Budget) -> None:
        self._memory_limit = budget.options.memory_limit
        self.entries = []
        variables = sorted((v for v in model.variables if v is not model.draw), key=lambda v: v.kind != "prv")
        if sheet is not None and variables:
            from pdecm.output.surveying.sheets import read_sheet

            self.entries = read_sheet(sheet, variables)

    def compiled(self, model: Model) -> Lowering:
        from pdecm.output.surveying.sheets import observed

        return compile_model(observed(model, self.entries), self._memory_limit)[0]


class FitResult(Presentable):
    """`params` has each value, and `stderrs` its standard error, or None where there is none.

    For an uncertain param they are the posterior's mean and deviation, and `quantiles` has its quantiles.
    """

    title = "Fitted values"

    def __init__(
        self,
        names: Sequence[str],
        found: Fit | None,
        learned: "Learned | None",
        readings: Sequence[Reading],
        words: Wording,
    ) -> None:
        self._words = words
        self.readings = readings
        self._fit = found
        self._learned = learned
        self.params: dict[str, float] = {}
        self.stderrs: dict[str, float | None] = {}
        self.quantiles: dict[str, dict[str, float]] = {}
        for name in names:
            if found and name in found.names:
                place = found.names.index(name)
                self.params[name] = float(found.peak.point[place])
                self.stderrs[name] = None if math.isnan(error := float(found.peak.errors[place])) else error
            elif learned:
                for label, mean, deviation, quantiles in learned.values(name):
                    self.params[label] = mean
                    self.stderrs[label] = deviation
                    self.quantiles[label] = quantiles
        self.converged = (not found or found.peak.converged) and (not learned or learned.converged)
        is_estimate = (found and not found.is_exact) or (learned and not learned.is_exact)
        self.status = "approximate" if is_estimate or not self.converged else "exact"
        self.method = ", ".join(each.method for each in (found, learned) if each)

    def record(self) -> dict[str, Any]:
        params: dict[str, dict[str, Any]] = {
            name: {"value": value, "stderr": self.stderrs[name]} for name, value in self.params.items()
        }
        for name, quantiles in self.quantiles.items():
            params[name]["quantiles"] = quantiles
        log = self._fit.peak.value if self._fit and self._fit.is_exact else None
        facts = {"status": self.status, "method": self.method, "converged": self.converged}
        notes = {"read": self.readings, "warnings": list(self._warnings())}
        return {"format": FORMAT, "params": params, **facts, "log_likelihood": log, **notes}

    def blocks(self) -> Iterator[Block]:
        yield Table("", self.tables()["params"], whole=self._page_table)
        yield ERROR_GLOSS
        yield from [_RANGE_GLOSS] if self.quantiles else []
        if self._fit:
            yield Line(_standing(self._fit), on_page=_standing(self._fit).replace("ln Z", "the exact likelihood"))
        if self._learned:
            yield Line(self._learned.standing(), on_page=self._words.message(self._learned.standing()))
        yield from reading_blocks(self.readings)
        yield from (Line(text, "warning", self._words.message(_FOR_AUTHOR.sub("", text))) for text in self._warnings())
        if plain := [name for name in self.params if name not in self.quantiles]:
            yield Line(" ".join(f"-D {name}={self._rounded(name)}" for name in plain), "answer", on_page="")

    def _page_table(self) -> Table:
        found = self.tables()["params"]
        errors = np.nan_to_num(np.array(found["stderr"], np.float64))
        columns: Columns = {"quantity": list(map(self._words.expression, self.params))}
        for name, title in {"value": "estimate", "stderr": "standard error", "2.5%": "low", "97.5%": "high"}.items():
            if name in found:
                columns[title] = to_error(np.array(found[name], np.float64).tolist(), errors)
        return Table("", columns)

    def tables(self) -> dict[str, Columns]:
        columns: Columns = {
            "param": [*self.params],
            "value": [*self.params.values()],
            "stderr": [*self.stderrs.values()],
        }
        for heading, level in _SHOWN_LEVELS.items() if self.quantiles else ():
            columns[heading] = [self.quantiles.get(name, {}).get(level) for name in self.params]
        return {"params": columns}

    def _rounded(self, name: str) -> str:
        """To a thousandth of a standard error, and in full where there is none, so that it stays inside an edge."""
        value = self.params[name]
        error = self.stderrs[name]
        digits = 4 + math.floor(math.log10(max(abs(value) / error, 1))) if error else 17
        return repr(float(f"{value:.{min(digits, 17)}g}"))

    def _warnings(self) -> Iterator[str]:
        yield from (f"{reading.file} has no rows." for reading in self.readings if not reading.rows)
        yield from _doubts(self._fit) if self._fit else ()
        yield from self._learned.warnings if self._learned else ()


def _standing(found: Fit) -> str:
    if found.method == MARGINAL:
        return f"By {found.method}, on {found.draws:,} draws of the uncertain params a step."
    if found.draws:
        return f"By {found.method}, on {found.draws:,} worlds a step, since ln Z costs too much."
    if not found.is_exact:
        return f"By {found.method}, an approximation. The log likelihood is about {found.peak.value:.2f}."
    return f"By {found.method}. The log likelihood is {number(found.peak.value)}."


def _doubts(found: Fit) -> Iterator[str]:
    peak = found.peak
    if not (peak.converged or peak.runs_off.any()):
        yield "The search did not converge: these are the values that it reached."
    if found.has_phases:
        yield (
            "At these values the whole field tends to one pattern. The approximation is poor there, and may be off by "
            "two standard errors or more. Priors that keep the coupling weaker avoid that."
        )
    if not found.mixed:
        yield "The Markov chains did not mix, so these values may be far off."
    for name, error, at_edge, way in zip(found.names, peak.errors, peak.at_edge, peak.runs_off, strict=True):
        if way:
            yield (
                f"{name} runs off to {'infinity' if way > 0 else 'minus infinity'}: the likelihood has no peak, and "
                f"the value is only where the search stopped. Give it a prior, such as `param {name} ~ normal(0, 2.5)`."
            )
        elif at_edge:
            yield f"{name} is at the edge of what the model allows, so it has no standard error."
        elif math.isnan(error) and found.loose is None:
            yield f"The evidence does not settle {name}: other values fit as well, so it is not identified."
    if found.loose is not None and (loose := _loose(found)):
        yield (
            f"These observations do not pin down {' or '.join(loose)}: quite other values fit about as well. "
            f"Give {'it a prior' if len(loose) == 1 else 'them priors'}, with `~` in place of `=`, so that a survey "
            "keeps that doubt and learns from its visits."
        )


def _loose(found: Fit) -> list[str]:
    """Of a pilot. One that runs off has its own advice."""
    assert found.loose is not None
    peak = found.peak
    is_lost = not (peak.converged or peak.runs_off.any() or found.has_phases)
    facts = zip(found.names, found.loose, peak.errors, peak.runs_off, strict=True)
    return [name for name, is_loose, error, way in facts if not way and (is_lost or is_loose or math.isnan(error))]
