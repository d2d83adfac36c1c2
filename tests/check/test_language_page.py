"""The examples in docs/language.md do what the page says."""

import re

import pytest
from support import ROOT

from pdecm.compiler.check.calls import AGGREGATES, FUNCTIONS
from pdecm.grammar.tokens import RESERVED

PAGE = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```([^\n]+)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)
MODELS = [text for kind, text in BLOCKS if kind == "pdecm"]


@pytest.mark.parametrize("text", MODELS, ids=range(len(MODELS)))
def test_example_runs_without_a_warning(text, cli, model_file):
    for kind, rows in BLOCKS:
        if kind.startswith("csv "):
            model_file(rows, kind.removeprefix("csv "))
    done = cli("run", model_file(text), "--json")
    assert (done.code, done.err) == (0, "")
    proved = {"feasible"} if "by priority" in text else {"exact", "optimal"}  # of a queue, only the value is exact
    assert {result["status"] for result in done.json["results"]} <= proved


def test_wrong_example_gives_the_error_shown(cli, model_file, monkeypatch):
    at = [kind for kind, _ in BLOCKS].index("pdecm wrong")
    monkeypatch.chdir(model_file(BLOCKS[at][1]).parent)
    assert cli("check", "m.pdecm").err.strip() == BLOCKS[at + 1][1].strip()


def test_page_lists_the_reserved_words_and_the_functions():
    assert set(next(text for kind, text in BLOCKS if kind == "text").split()) == RESERVED
    assert [name for name in FUNCTIONS + AGGREGATES if f"`{name}`" not in PAGE] == []
