"""From the params and ranges that a user names to those of a sensitivity analysis."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from numbers import Real

from msgspec.structs import replace

from pdecm.common import limits
from pdecm.common.spelling import nearest
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.queues import has_queue
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError, UsageError
from pdecm.output.context import Context
from pdecm.output.views.sensitivity import Sensitivity, answer
from pdecm.running.compiled import CompiledModel
from pdecm.running.param_uses import ParamUses
from pdecm.running.sweeps import NUMBER
from pdecm.runtime.compiling import compile_model
from pdecm.runtime.learning.sensitivity.analysis import Range
from pdecm.runtime.learning.sensitivity.numbers import Number, numbers_of

Ends = str | Sequence[float]

_USUAL_CHANGE = 0.2
_FEWEST_DRAWS = 10
_OF_PLANS_ALONE = tree.Resource, tree.Restrict, tree.Require, tree.Query


def sensitivity(
    model: CompiledModel, names: Sequence[str], ranges: Mapping[str, Ends], draws: int | None, context: Context
) -> Sensitivity:
    checked = model.checked
    if not any(variable.kind == "action" for variable in checked.variables):
        raise UsageError.at(None, "the model has no action, so it has no plan to be sensitive", "try `run --sweep`")
    if has_queue(checked):
        raise UsageError.at(None, "`sensitivity` does not take a queue (`by priority`)", "try `run --sweep`")
    if draws is not None and not (isinstance(draws, int) and draws >= _FEWEST_DRAWS):
        raise UsageError.at(None, f"draws must be a whole number, {_FEWEST_DRAWS} or more, not {draws}")
    if (draws or 0) > limits.SENSITIVITY_DRAWS:
        raise LimitError.at(None, f"the limit on draws is {limits.SENSITIVITY_DRAWS:,}", "ask for fewer")
    if not (names or ranges or checked.priors):
        plain = [name for name, value in checked.params.items() if not isinstance(value, str | bool)]
        hint = f"name some of {', '.join(plain)}" if plain else "declare one, as in `param rate ~ beta(2, 8)`"
        raise UsageError.at(None, "the model has no uncertain param, and no other is named", hint)
    usual = [each.name for each in checked.parameters if not each.domains]
    every = (
        pair for name in dict.fromkeys([*(names or usual), *ranges]) for pair in _asked(model, name, ranges.get(name))
    )
    asked = dict(islice(every, limits.SENSITIVITY_PARAMS + 1))
    if len(asked) > limits.SENSITIVITY_PARAMS:
        message = f"the limit on the params of one analysis is {limits.SENSITIVITY_PARAMS} numbers"
        raise LimitError.at(None, message, 'name fewer, or single values such as "Effect(north)"')
    return answer(context, asked, draws)


def _asked(model: CompiledModel, name: str, ends: Ends | None) -> Iterator[tuple[str, Number | Range]]:
    head = name.partition("(")[0].strip()
    uncertain = {each.name: each for each in model.checked.parameters}
    if head in uncertain and ends is not None:
        hint = f"to vary it as a plain param, pin it with -D {head}=VALUE"
        raise UsageError.at(None, f"{head} is uncertain, so its range comes from its posterior", hint)
    if name in uncertain:
        yield from numbers_of(uncertain[name])
    elif head in uncertain:
        wanted = re.sub(r'[\s"]', "", name)
        found = next((pair for pair in numbers_of(uncertain[head]) if re.sub(r"\s", "", pair[0]) == wanted), None)
        if found is None:
            first = next(numbers_of(uncertain[head]), (head,))[0]
            raise UsageError.at(None, f"{head} has no value {name}", f'name one such as "{first}", or all as {head}')
        yield found
    elif name in model.checked.params:
        yield name, _range(model, name, ends)
    elif any(symbol.kind == "param" and symbol.name == name for symbol in model.analysis().symbols):
        raise UsageError.at(None, f"{name} is computed from uncertain params", "name those instead")
    else:
        known = [*uncertain, *model.checked.params]
        near = nearest(name, known)
        listed = f"its params are {', '.join(known)}" if known else None
        raise UsageError.at(None, f"the model has no param {name}", f"did you mean {near}?" if near else listed)


def _range(model: CompiledModel, name: str, ends: Ends | None) -> Range:
    present = model.checked.params[name]
    if isinstance(present, str | bool):
        raise UsageError.at(None, f"{name} is not a number, so it has no range", "compare values with `run --sweep`")
    uses = ParamUses(model, [name])
    hint = f"give it as --range {name}=LO..HI"
    if ends is None and (present == 0 or uses.stands_in_a_set()):
        raise UsageError.at(None, f"{name} {'stands in a set' if present else 'is 0'}, so it needs a range", hint)

    @lru_cache(2)
    def lowered_at(value: float) -> Lowering:
        try:
            return compile_model(model.variant({name: value}), model.memory_limit)[0]
        except ModelError as error:
            fault = error.diagnostics[0]
            narrower = f"choose a range in which the model has a meaning, with --range {name}=LO..HI"
            raise ModelError(
                replace(fault, message=f"{fault.message} (with {name} = {value:g})", hint=narrower)
            ) from None

    def allows(value: float) -> bool:
        with suppress(ModelError):
            return bool(lowered_at(value))
        return False

    usual = sorted(float(f"{present * (1 + side * _USUAL_CHANGE):.15g}") for side in (-1, 1))
    low, high = usual if ends is None else _ends(name, ends)
    is_whole = isinstance(present, int) and not any(allows(present + side * 1e-3 * math.e) for side in (-1, 1))
    if is_whole:
        low, high = (math.floor(low), math.ceil(high)) if ends is None else (math.ceil(low), math.floor(high))
    elif ends is None and present <= 1 < high and not allows(high):  # a probability
        high = 1.0
    for end in low, high:
        lowered_at(end)
    moves_posterior = not all(map(_is_about_plans, uses.statements()))
    return Range(low, present, high, is_whole, lowered_at, moves_posterior)


def _is_about_plans(statement: tree.Statement) -> bool:
    return statement.kind == "utility" if isinstance(statement, tree.Factor) else isinstance(statement, _OF_PLANS_ALONE)


def _ends(name: str, given: Ends) -> tuple[float, float]:
    ends: Sequence[object] = ()
    if isinstance(given, str):
        ends = list(map(float, found.groups())) if (found := re.fullmatch(rf"{NUMBER}\.\.{NUMBER}", given)) else ()
    elif isinstance(given, Sequence):
        ends = given
    numbers = [float(end) for end in ends if isinstance(end, Real) and math.isfinite(end)]
    if len(ends) != 2 or len(numbers) != 2 or numbers[0] >= numbers[1]:
        hint = f"write the lower end and then the higher, as in {name}=0.1..0.4"
        raise UsageError.at(None, f"`{given}` is not a range for {name}", hint)
    return numbers[0], numbers[1]
