"""`pdecm sensitivity`: whether to act now or to learn more first, and then each param's part in that."""

import math
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from pdecm.output.blocks import PAGE_ROWS, ROWS, Bars, Block, Gloss, Line, Table, Tornado, number
from pdecm.output.context import Context
from pdecm.output.estimates import ERROR_GLOSS, not_converged
from pdecm.output.labels import NOTATION, Wording
from pdecm.output.result import Result
from pdecm.output.tables import Columns
from pdecm.output.views.best_plan import UTILITY_GLOSS
from pdecm.output.views.meu import view_of
from pdecm.output.vocabulary import having
from pdecm.runtime.learning.sensitivity.analysis import Range, analyse
from pdecm.runtime.learning.sensitivity.findings import Findings, Influence, Information, Move, Switch
from pdecm.runtime.learning.sensitivity.numbers import Number

_SHOWN_MOVES = 4
_ROUGH_DRAWS = 100
_FEWEST_DRAWS = 30  # on which advice is given
_LEAST_SHARE = 0.01  # of the worth of learning all: a param that is worth less is not singled out
_LEARNING_GLOSS = Gloss(
    "“Worth learning” is how much the expected utility would rise if the true value were known before the plan is "
    "chosen. It is the most that a study of it is worth."
)


def answer(context: Context, asked: dict[str, Number | Range], draws: int | None) -> "Sensitivity":
    budget = context.budget
    known = context.posterior() if context.model.priors else None
    result = Sensitivity(analyse(context.lowering, known, asked, draws, budget), known is not None)
    result.interrupted = budget.interrupted
    result.warnings = tuple(budget.warnings)
    return result


class Sensitivity(Result):
    """`evpi` is what it would add to learn all the uncertain params before choosing, and `stderr` is its error.

    `chance_best` is the probability that no plan is better under their true values.
    """

    task = "sensitivity"
    title = "Sensitivity of the best plan"

    def __init__(self, findings: Findings, is_uncertain: bool) -> None:
        self._decision = decision = findings.decision
        self._information = known = findings.information
        self._influences = findings.influences
        self._is_uncertain = is_uncertain
        self._words = Wording(decision.plan.lowering.model, on_page=True)
        self.best = view_of(decision)
        self.expected_utility: float = decision.expected_utility
        self.evpi = known.evpi if known else None if is_uncertain else 0.0
        self.stderr = known.stderr if known else None if is_uncertain else 0.0
        self.chance_best = known.chance_best if known else None if is_uncertain else 1.0
        self.method = (known and known.method) or decision.method
        is_proved = all(each.is_proved and each.switches is not None for each in self._influences)
        is_estimated = is_uncertain or decision.estimate
        self.status = "approximate" if is_estimated else "optimal" if is_proved and decision.is_optimal else "feasible"

    @property
    def params(self) -> list[dict[str, Any]]:
        """One for each param, in the order asked for."""
        return [
            {
                "name": each.name,
                "low": each.low,
                "high": each.high,
                "at_low": each.at_low,
                "at_high": each.at_high,
                "switches": [switch.value for switch in each.switches or ()],
                "evppi": each.evppi,
                "centre": each.centre,
                "beyond": [_beyond(switch) for switch in each.switches or ()],
                "proved": each.is_proved,
                "finished": _is_finished(each),
            }
            for each in self._influences
        ]

    def fields(self) -> dict[str, Any]:
        known = self._information
        drawn = known and {
            "draws": known.draws,
            "unproved_draws": known.unproved,
            "converged": known.estimate.converged,
        }
        return {
            "expected_utility": self.expected_utility,
            "evpi": self.evpi,
            "stderr": self.stderr,
            "chance_best": self.chance_best,
            **(drawn or {}),
            "advice": self.advice,
            "params": self.params,
            "plan": self.best.essentials()["plan"],
        }

    def tables(self) -> dict[str, Columns]:
        influences = self._influences
        columns: Columns = {"param": [each.name for each in influences]}
        for name in "low", "centre", "high", "at_low", "at_high":
            columns[name] = [getattr(each, name) for each in influences]
        columns["switch_below"] = [_nearest(each, -1) for each in influences]
        columns["switch_above"] = [_nearest(each, 1) for each in influences]
        return {"sensitivity": columns | {"evppi": [each.evppi for each in influences]}}

    @property
    def advice(self) -> str:
        """The one sentence that the text begins with."""
        return self._advice(NOTATION)

    def _advice(self, words: Wording) -> str:
        known = self._information
        if self._is_uncertain and known is None:
            return "The analysis was stopped before it could say whether to learn more first."
        plain = [each for each in self._influences if not each.is_uncertain]
        if known and (len(plain) < len(self._influences) or not plain):
            return self._on_learning(known, words)
        moved = [(each, switch) for each in plain for switch in each.switches or ()]
        if moved:
            nearest = min(moved, key=lambda pair: abs(pair[1].value - pair[0].centre) / (pair[0].high - pair[0].low))[0]
            return f"Keep the plan only {_while(nearest, words)}; it is now {number(nearest.centre)}."
        if not all(map(_is_finished, plain)):
            return "The analysis was stopped before it found any value at which to change the plan."
        ranges = " or ".join(f"{_name(each, words)} from {number(each.low)} to {number(each.high)}" for each in plain)
        is_proved = self._decision.is_optimal and all(each.is_proved for each in plain)
        return f"Keep the plan: no other {'is' if is_proved else 'was found'} better for {ranges}."

    def _on_learning(self, known: Information, words: Wording) -> str:
        if known.draws < min(known.wanted, _FEWEST_DRAWS):
            return "Allow more time: too few draws were weighed to say whether to learn more first."
        if not known.evpi and known.unproved:
            return (
                f"No better plan was found in {known.draws:,} draws, but the searches did not prove that none exists."
            )
        if not known.evpi:
            return f"Go ahead with the plan: it is the best in all {known.draws:,} draws, so learning adds nothing."
        first = max(self._influences, key=lambda each: each.evppi or 0, default=None)
        name, worth = _all(words), known.evpi
        if first and first.evppi and first.evppi > _LEAST_SHARE * known.evpi:
            name, worth = _name(first, words), first.evppi
        return f"Learn {name} first if that costs under about {_rough(worth)}; otherwise go ahead with the plan."

    def blocks(self) -> Iterator[Block]:
        words = self._words
        yield Line(self.advice, "answer", self._advice(self._words))
        about = "about " if self._decision.estimate else ""
        yield Line(f"The plan's expected utility is {about}{number(self.expected_utility)}.")
        if (known := self._information) and known.evpi:
            worth = f"{_rough(known.evpi, 3)} ± {_rough(known.stderr)}"
            chance = f"It has {_chance(known.chance_best)} chance of being the very best"
            text, on_page = (f"{chance}, and learning {_all(w)} first would add {worth}." for w in (NOTATION, words))
            yield Line(text, on_page=on_page)
        yield UTILITY_GLOSS
        yield from [ERROR_GLOSS] if known and known.evpi else []
        for line, worded in zip(self._warnings(NOTATION), self._warnings(words), strict=True):
            yield Line(line, "warning", worded)
        ranked = sorted(self._influences, key=lambda each: (-(each.evppi or 0), -_swing(each)))
        if ranked:
            yield replace(self._table(ranked, NOTATION), whole=lambda: self._table(ranked, words))
            yield from [_LEARNING_GLOSS] if any(each.evppi is not None for each in ranked) else []
            yield from self._charts()
        if changes := [(each, switch) for each in ranked for switch in each.switches or ()]:
            yield replace(_change_table(changes, NOTATION), whole=lambda: _change_table(changes, words))
        yield Line("The plan:")
        yield from self.best.plan_blocks()
        if known and known.method:
            ends = " Low and high are the 2.5% and 97.5% points." if any(each.is_uncertain for each in ranked) else ""
            text = f"Estimated from {known.draws:,} draws, by {known.method}.{ends}"
            yield Line(text, "note", words.message(text))

    def _table(self, ranked: list[Influence], words: Wording) -> Table:
        shown = ranked[: PAGE_ROWS if words.on_page else ROWS]
        name, utility = ("assumption", "expected utility") if words.on_page else ("param", "EU")
        columns: Columns = {
            name: [words.expression(each.name) for each in shown],
            "low": [_shown(each, each.low) for each in shown],
            "high": [_shown(each, each.high) for each in shown],
            f"{utility} at low": [_end(each, each.at_low) for each in shown],
            f"{utility} at high": [_end(each, each.at_high) for each in shown],
        }
        if any(each.evppi is not None for each in shown):
            least = 1e-4 * (self.evpi or 0)
            columns["worth learning"] = [
                each.evppi and float(f"{each.evppi * (each.evppi > least):.3g}") for each in shown
            ]
        return Table("", columns, len(ranked) - len(shown))

    def _charts(self) -> Iterator[Block]:
        named = self._words.expression
        if ended := sorted((each for each in self._influences if each.has_ends), key=_swing, reverse=True):
            labels = [f"{named(e.name)}: {number(_shown(e, e.low))} to {number(_shown(e, e.high))}" for e in ended]
            lows, highs = [each.at_low for each in ended], [each.at_high for each in ended]
            yield Tornado(
                "The plan's expected utility, as each assumption varies", labels, lows, highs, self.expected_utility
            )
        worth = sorted(((each.evppi, each.name) for each in self._influences if each.evppi is not None), reverse=True)
        if worth and self.evpi:
            values = [
                float(f"{value * (value > 1e-4 * self.evpi):.3g}") for value in (self.evpi, *(v for v, _ in worth))
            ]
            yield Bars("What it is worth to learn", ["all of them", *(named(name) for _, name in worth)], values)

    def _warnings(self, words: Wording) -> Iterator[str]:
        known = self._information
        if known and not known.estimate.converged:
            yield not_converged(f"the posterior may be far off ({known.estimate.report}).")
        if known and known.draws < _ROUGH_DRAWS:
            yield "With so few draws, these figures are very rough."
        if not self._decision.is_optimal:
            yield "The plan itself is not proved the best, so some of its rivals may simply be better."
        if known and known.unproved:
            more = f"up to {_rough(known.doubt)} more" if known.doubt < math.inf else "more"
            message = f"The plans for {known.unproved:,} of {known.draws:,} draws are not proved the best"
            yield f"{message}, so learning may be worth {more}, and the chance be less."
        if doubtful := [_name(each, words) for each in self._influences if not each.is_proved]:
            yield f"The rival plans along {_few(doubtful, words)} are not all proved the best."
        cause, remedy = ("Ctrl-C", "") if self.interrupted else ("The time limit", " Allow more with --time-limit.")
        if words.on_page:
            cause, remedy = "An interruption" if self.interrupted else cause, ""
        if known and known.draws < known.wanted:
            yield f"{cause} left {known.draws:,} of {known.wanted:,} draws.{remedy}"
        for each in self._influences:
            if each.obstacle:
                yield f"The work on {_name(each, words)} is not finished: {words.message(each.obstacle)}."
        if unfinished := [_name(each, words) for each in self._influences if not (_is_finished(each) or each.obstacle)]:
            yield f"{cause} cut short the work on {_few(unfinished, words)}.{remedy}"


def _name(influence: Influence, words: Wording) -> str:
    """In a sentence, where a label needs setting off."""
    return f"“{words.expression(influence.name)}”" if words.on_page else influence.name


def _all(words: Wording) -> str:
    return "all the uncertain assumptions" if words.on_page else "all the uncertain params"


def _change_table(changes: list[tuple[Influence, Switch]], words: Wording) -> Table:
    shown = changes[: PAGE_ROWS if words.on_page else ROWS]
    columns: Columns = {"if": [_where(each, switch, words) for each, switch in shown]}
    columns["then"] = [_beyond(switch, words) for _, switch in shown]
    return Table("Where the plan changes", columns, len(changes) - len(shown))


def _is_finished(influence: Influence) -> bool:
    return influence.switches is not None and (influence.evppi is not None or not influence.is_uncertain)


def _nearest(influence: Influence, side: int) -> float | None:
    return next((each.value for each in influence.switches or () if each.side in (side, 0)), None)


def _swing(influence: Influence) -> float:
    low, high = influence.at_low, influence.at_high
    return 0.0 if not influence.has_ends else math.inf if low is None or high is None else abs(high - low)


def _end(influence: Influence, value: float | None) -> float | str | None:
    if value is None:
        return "infeasible" if influence.has_ends else None
    return float(f"{value:.5g}") if influence.is_uncertain else value


def _shown(influence: Influence, value: float) -> float:
    """With the digits that tell places in its range apart."""
    width = influence.high - influence.low
    return round(value, (2 if influence.is_uncertain else 4) - math.floor(math.log10(width))) if width > 0 else value


def _where(influence: Influence, switch: Switch, words: Wording) -> str:
    value = number(_shown(influence, switch.value))
    if not switch.side:
        return f"{_name(influence, words)} is known, even as {value}"
    if switch.is_inclusive:
        return f"{_name(influence, words)} is {value} or {'more' if switch.side > 0 else 'less'}"
    return f"{_name(influence, words)} is {'above' if switch.side > 0 else 'below'} {value}"


def _while(influence: Influence, words: Wording) -> str:
    sides = {(-1, True): "above", (-1, False): "at least", (1, True): "below", (1, False): "at most"}
    limits = [
        f"{sides[each.side, each.is_inclusive]} {number(_shown(influence, each.value))}"
        for each in influence.switches or ()
        if each.side
    ]
    outside = f"outside {number(influence.low)} to {number(influence.high)}"
    return f"while {_name(influence, words)} is {' and '.join(limits) or outside}"


def _beyond(switch: Switch, words: Wording = NOTATION) -> str:
    moves = [_move(move, words) for move in switch.moves]
    if switch.is_infeasible:
        return "the plan is infeasible" + (f"; instead {_few(moves, words)}" if moves else "")
    return _few(moves, words) if moves else "other rules are better"


def _move(move: Move, words: Wording) -> str:
    others = "" if move.count is None else " for one other" if move.count == 1 else f" for {move.count:,} others"
    return having(words.expression(move.action), [move.value], words.on_page) + others


def _few(names: list[str], words: Wording) -> str:
    if words.on_page:
        return "; ".join(names)
    rest = len(names) - _SHOWN_MOVES
    return ", ".join(names[:_SHOWN_MOVES]) + (f" and {rest:,} more" if rest > 0 else "")


def _rough(value: float, digits: int = 2) -> str:
    return number(float(f"{value:.{digits}g}"))


def _chance(chance: float) -> str:
    percent = round(100 * chance)
    if percent in (0, 100):
        return "over a 99%" if percent else "under a 1%"
    return f"{'an' if percent in (8, 11, 18) or 80 <= percent < 90 else 'a'} {percent}%"
