import re
import shutil

import pytest
from hypothesis import given, settings
from known_answers.runs import CASES
from sentences import files
from support import quick_or_long

from pdecm.grammar.diagnostics import ModelError
from pdecm.grammar.formatter import content, format_text
from pdecm.grammar.parser import parse

UNTIDY = """

# Staff
param  n=-3^2 #first
param longer = 2   # second


logvar X in 1 .. n
prv Level( X ):{low, # mild
 high,}
prob Level(X)|A,B{true,_:[0.1,0.9];false,{a,b}:[1,0]}
utility u(病,B){

  病,true:10.5 # best
  # the rest

  other,_:-1
}
restrict A(X)=true
   uses(1+n)of Budget
sampling s{sites A(X)cost -1 at(X,0);steps(2)}
scenario lean {
  n=1
  longer=3
}
# end"""
TIDY = """# Staff
param n = -3^2    #first
param longer = 2  # second

logvar X in 1..n
prv Level(X): {
  low,  # mild
  high
}
prob Level(X) | A, B {
  true,  _:      [0.1, 0.9]
  false, {a, b}: [1, 0]
}
utility u(病, B) {
  病,    true: 10.5  # best
  # the rest

  other, _:    -1
}
restrict A(X) = true uses (1 + n) of Budget
sampling s {
  sites A(X) cost -1 at (X, 0)
  steps (2)
}
scenario lean { n = 1; longer = 3 }
# end
"""


def test_layout():
    assert format_text(UNTIDY) == TIDY
    assert format_text(" \n") == ""


def test_long_statements_break_at_their_loosest_joints():
    branches = " else ".join(f"if Level(X) == {level} then {'0.1 * Worth(X) + ' * 2}1" for level in "abc")
    assert format_text(f"utility u = {branches} else 0 where X > 1").splitlines() == [
        "utility u = if Level(X) == a then 0.1 * Worth(X) + 0.1 * Worth(X) + 1",
        "    else if Level(X) == b then 0.1 * Worth(X) + 0.1 * Worth(X) + 1",
        "    else if Level(X) == c then 0.1 * Worth(X) + 0.1 * Worth(X) + 1",
        "    else 0",
        "  where X > 1",
    ]
    lines = format_text("utility u(A) { _: " + " + ".join(["2 * Worth(X)"] * 500) + " }").splitlines()
    assert max(map(len, lines)) <= 120
    assert all(line.endswith("+") for line in lines[1:-2])


@settings(max_examples=quick_or_long(300, 600), derandomize=True, deadline=None)
@given(files())
def test_formatting_keeps_the_tree_and_the_comments_and_is_idempotent(text):
    formatted = format_text(text)
    assert content(parse(formatted)[0]) == content(parse(text)[0])
    assert re.findall(r"# [a-z]{3,}", formatted) == re.findall(r"# [a-z]{3,}", text)
    assert format_text(formatted) == formatted


def test_output_that_parses_differently_is_refused(monkeypatch):
    monkeypatch.setattr("pdecm.grammar.formatter.render", lambda _: "param a = 2\n")
    with pytest.raises(ModelError, match="would change"):
        format_text("param a = 1")


def test_formatting_keeps_the_tree_of_every_shared_model(shared):
    for path in shared.rglob("*.pdecm"):
        file, errors = parse(path.read_text(encoding="utf-8"))
        assert errors or content(parse(format_text(file.text))[0]) == content(file)


def test_formatting_keeps_answers(cli, tmp_path):
    def answers(path):
        return re.sub(r"line \d+", "", str(cli("run", path, "--json").json["results"]))

    for path in (CASES / "corners").glob("*.pdecm"):
        copy = shutil.copyfile(path, tmp_path / path.name)
        assert cli("fmt", copy).code == 0
        assert answers(copy) == answers(path)


def test_the_command_checks_then_rewrites_and_leaves_bad_files_alone(cli, model_file, tmp_path):
    bad, good = model_file("prv  A bool", "a.pdecm"), model_file(UNTIDY, "b.pdecm")
    checked = cli("fmt", "--check", good)
    assert (checked.code, good.read_text(encoding="utf-8")) == (1, UNTIDY)
    assert "b.pdecm" in checked.err
    done = cli("fmt", tmp_path / "absent.pdecm", tmp_path)
    assert (done.code, bad.read_text(), good.read_text(encoding="utf-8")) == (1, "prv  A bool", TIDY)
    assert "a.pdecm:1:8" in done.err
    assert "absent.pdecm" in done.err
    assert cli("fmt", "--check", good).code == 0


def test_windows_line_ends_stay(cli, tmp_path):
    (path := tmp_path / "m.pdecm").write_bytes(b"param a=1\r\nparam b=2")
    assert cli("fmt", path).code == cli("fmt", "--check", path).code == 0
    assert path.read_bytes() == b"param a = 1\r\nparam b = 2\r\n"
