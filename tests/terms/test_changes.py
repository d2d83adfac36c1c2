"""The change from a move is the difference between two plans, as the naive interpreter values them."""

import numpy as np
import pytest
from properties.search import try_out
from support import quick_or_long
from term_models import FAMILIES, lowered_beside_worlds, outcome_of

from pdecm.runtime.search.changes import Position, Reach
from pdecm.runtime.search.moves import Moves, alternatives, random_plan
from pdecm.runtime.search.wiring import Wiring


def stacked(parts):
    tops = np.cumsum([0, *(part.count for part in parts)])
    entries = [(part.move + top, part.option, part.amount) for part, top in zip(parts, tops, strict=False)]
    return Moves(*map(np.concatenate, zip(*entries, strict=True)), int(tops[-1]))


def some_moves(terms, counts, plans):
    """Simple moves of one member and of all, pairs of those, and jumps to other plans."""
    sources, targets = alternatives(terms, np.flatnonzero(counts))
    simple = stacked([Moves.between(sources, targets), Moves.between(sources, targets, counts[sources])])
    units = np.tile(terms.unit[sources], 2)
    jumps = np.array(plans) - counts
    far = Moves(*np.nonzero(jumps), jumps[jumps != 0], len(jumps))
    return stacked([simple, simple.paired(*np.nonzero(units[:, None] < units)), far])


def assert_changes_agree(text, random):
    lowered, worlds = lowered_beside_worlds(text)
    terms = lowered.terms
    counts, *plans = (
        random_plan(terms, np.random.default_rng(random.randrange(10**9)), 0 * terms.unit) for _ in range(5)
    )
    moves = some_moves(terms, counts, plans)
    moves = moves[np.array(random.sample(range(moves.count), min(moves.count, 30)))]
    before = terms.columns(counts)
    position = Position(Wiring(terms), counts)
    changes = Reach(position.wiring, moves).changes(position, moves.amount)
    gains = changes.gains
    allowed = position.allows(changes)
    start = outcome_of(lowered, worlds, counts)
    for move in range(moves.count):
        plan = moves.made(counts, np.array([move]))
        after = terms.columns(plan)
        assert gains[move] == pytest.approx(terms.value(after) - terms.value(before), rel=1e-9, abs=1e-7)
        own = changes.move == move
        shifts = np.bincount(changes.row[own], changes.amount[own], len(terms.rows))
        assert shifts == pytest.approx(terms.rows.at(after) - terms.rows.at(before), rel=1e-9, abs=1e-7)
        if move < 4:
            outcome = outcome_of(lowered, worlds, plan)
            assert allowed[move] == outcome.is_feasible()
            if start.is_feasible() and allowed[move]:
                assert gains[move] == pytest.approx(
                    outcome.expected_utility() - start.expected_utility(), rel=1e-9, abs=1e-7
                )


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "pairing"])  # which is too large to judge
def test_changes_agree_with_the_naive_interpreter(family):
    try_out(
        FAMILIES[family],
        f"changes {family}",
        quick_or_long(60, 200) if family == "totals" else quick_or_long(4, 10),
        assert_changes_agree,
    )
