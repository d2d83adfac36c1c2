"""A very large graph is refused from a piece of it, but only if that is far too wide."""

import numpy as np
import pytest

import pdecm
from pdecm.runtime.exact import crossovers, wide_pieces
from pdecm.runtime.exact.tape import TooCostly

FIELD = """logvar R in 1..{rows}
logvar C in 1..{columns}
prv Weed(R, C): bool
parfactor down = exp(Weed(R, C) == Weed(R + 1, C))
parfactor right = exp(Weed(R, C) == Weed(R, C + 1))
"""
SPREAD = """logvar X in 1..{people}
logvar K in {{-7, -1, 1, 7}}
logvar T in 1..{days}
data Met(X, K): X = (X + K - 1) % {people} + 1
prv Sick(X, T): bool
prob Sick(X, 1) = 0.02
prob Sick(X, T) = 1 - 0.85^count(Sick(Met(X, K), T - 1) for K) where T > 1
"""
TREE = """logvar X, Y in 1..3000
data Up(X): X = max(floor(X / 3), 1)
prv On(X): bool
parfactor tie = exp(On(X) == On(Up(X)))
"""


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        (FIELD.format(rows=40, columns=40), True),
        (FIELD.format(rows=8, columns=200), False),
        (SPREAD.format(people=300, days=8), True),
        (SPREAD.format(people=900, days=2), False),
        (TREE, False),
    ],
)
def test_only_a_wide_graph_is_refused(text, is_refused, monkeypatch):
    monkeypatch.setattr(crossovers, "PIECED_NODES", 500)
    monkeypatch.setattr(wide_pieces, "_PIECE", 700)
    graph = pdecm.load(text).lowering.graph()
    try:
        wide_pieces.check_a_piece(graph, np.zeros(len(graph.nodes.sizes), bool), 2_000)
    except TooCostly:
        assert is_refused
    else:
        assert not is_refused
