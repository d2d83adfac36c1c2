"""docs/architecture.md says what the code does."""

import re
from importlib import import_module

import pytest
from support import ROOT

PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
LISTS = {
    "queries/solvers": ["MARGINALS", "EXPRESSIONS", "LOG_Z", "MAP"],
    "queries/bounded_search": ["SEARCHES"],
    "meu": ["SOLVERS"],
    "limid/solvers": ["SOLVERS"],
    "limid/queues/solvers": ["SOLVERS"],
    "milp/solvers": ["SOLVERS"],
    "surveys/solvers": ["SOLVERS"],
    "learning/likelihood/solvers": ["SOLVERS"],
    "learning/sensitivity/solvers": ["SOLVERS"],
    "learning/predictive/solvers": ["SOLVERS"],
    "learning/predictive/each_draw": ["SOLVERS"],
    "surveys/queries": ["SOLVERS"],
    "surveys/learned_queries": ["SOLVERS"],
    "surveys/criteria/find": ["FOUND_SOLVERS"],
    "surveys/prequential": ["SOLVERS"],
    "learning/predictive/stand_ins": ["SOLVERS"],
    "learning/posteriors/solvers": ["SOLVERS"],
    "learning/posteriors/param_queries": ["SOLVERS"],
}


def test_every_path_exists():
    paths = set(re.findall(r"`((?:[\w.]+/)+[\w.]*)`", PAGE)) - {"build/"}
    assert len(paths) > 50
    assert [path for path in sorted(paths) if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("path", LISTS)
def test_each_list_of_solvers_is_given_in_order(path):
    module = import_module("pdecm.runtime." + path.replace("/", "."))
    lists = [", ".join(solver.name for solver in getattr(module, name)) for name in LISTS[path]]
    assert re.findall(rf"\| `runtime/{path}\.py` \| (.*) \|", PAGE) == lists
