"""What interval arithmetic calls sound has a value in every world, by the naive interpreter."""

import re
from collections import Counter
from pathlib import Path

import naive
import pytest
from generate import DECISIONS
from generate.totals import totals
from properties.search import try_out
from support import quick_or_long

from pdecm.compiler.check import check
from pdecm.compiler.interface import Lowering
from pdecm.compiler.lifting.shattering import model_groups
from pdecm.compiler.verify.soundness import is_sound
from pdecm.grammar.diagnostics import PdecmError
from pdecm.grammar.parser import parse
from pdecm.runtime.compiling import RuntimeHost

FAMILIES = {"totals": totals, "others": lambda random: random.choice(list(DECISIONS.values()))(random)}
HAZARDS = (
    "log({} + {})",
    "sqrt({} + {})",
    "1 / ({} - {})",
    "3 % ({} - {})",
    "({} - {})^0.5",
    "({} - {})^(-1)",
    "(-2)^({} / {})",
    "exp(400 * {} * {})",
    "{} * {}",
    "{} + {}",
    "{} - {}",
    "min(1, {} * {})",
    "(if {0} > {1} then log({0}) else sqrt({1} - {0}))",
)


def with_hazard(text, random):
    """One formula is put where it may have no value, or be no probability."""
    formulas = list(re.finditer(r"(?m)^(?:utility \w+|prob \w+(?:\(\w+\))?) = ((?:(?! where )[^\n\[{])+)$", text))
    if not formulas:
        return text
    start, end = random.choice(formulas).span(1)
    hazard = random.choice(HAZARDS).format(f"({text[start:end]})", random.choice(("0.1", "0.5", "1", "2", "30")))
    return text[:start] + hazard + text[end:]


def is_called_sound(text):
    """None if the model is at fault in another way."""
    try:
        tree, syntax = parse(text)
        model = check(tree, Path(), syntax=syntax)
        host = RuntimeHost(None, 0)
        lowering = Lowering(model, model_groups(model, host), host=host)
        return all(is_sound(lowering, each) for each in (*model.probs, *model.utilities, *model.requires))
    except PdecmError:
        return None


def is_valid(text):
    try:
        naive.Model(text)
    except naive.Invalid:
        return False
    except naive.Impossible as error:
        raise naive.TooLarge(error) from None
    return True


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_that_is_called_sound_has_no_error(family):
    verdicts = Counter()

    def assert_sound_is_valid(text, random):
        if not is_valid(text):
            raise naive.TooLarge("it was wrong before the hazard")
        text = with_hazard(text, random)
        verdict = is_called_sound(text), is_valid(text)
        verdicts[verdict] += 1
        assert verdict != (True, False), text

    try_out(FAMILIES[family], f"intervals {family}", quick_or_long(70, 120), assert_sound_is_valid)
    assert verdicts[True, True] >= 10
    assert verdicts[False, False] >= 10


def shares(random):
    """A probability that is a ratio of sums, as in a choice model, and that may pass 1."""
    term = random.choice(("X * A(X)", "(if A(X) then X else 0)", "X * A(X) * B(X)", "X * (not A(X))", "(A(X) + B(X))"))
    other = random.choice((term, term, term, "X * B(X)", "0.5 * X * A(X)", "X * A(X - 1)")).replace("X", "Y")
    other += random.choice(("", "", " * A(X)", " * B(X)", " - A(Y)"))
    where = random.choice(("", "", "", " where Y > 1"))
    divisor = f"{random.choice((0.1, 1))} + sum({other} for Y{where})"
    head = "logvar X, Y in 1..3\naction A(X): bool\naction B(X): bool\nprv Buys(X): bool\n"
    return head + f"prob Buys(X) = {term} / ({divisor})\nutility u = Buys(X) - A(X) - B(X)\nsolve meu\n"


def test_a_share_of_a_sum_is_called_a_probability_only_if_it_is_one():
    verdicts = Counter()

    def assert_sound_is_valid(text, _):
        verdicts[verdict := (is_called_sound(text), is_valid(text))] += 1
        assert verdict != (True, False), text

    try_out(shares, "intervals shares", 150, assert_sound_is_valid)
    assert verdicts[True, True] >= 10
    assert verdicts[False, False] >= 10
