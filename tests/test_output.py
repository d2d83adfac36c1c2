"""What `run`, `check`, `explain` and `new` print and write."""

import csv
import math
import subprocess
import sys

import pytest
from support import EXAMPLES, ROOT

import pdecm
from pdecm.output.blocks import number

DELEGATION = EXAMPLES / "delegation.pdecm"
SICK = """
param n = 4
logvar X in 1..n
prv Sick(X): bool
prv Level: {low, high}
prob Level = [0.75, 0.25]
prob Sick(X) = 0.25
observe Sick(1) = true
"""


def rows(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def test_version(process):
    assert process("--version").out == f"pdecm {pdecm.__version__}\n"


def test_help_lists_every_command(cli):
    assert all(f"  {name} " in cli("--help").out for name in ("run", "check", "explain", "new", "fmt", "lsp"))


def test_a_small_run_loads_no_heavy_library():
    script = "import sys; from pdecm.cli.main import invoke; invoke(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, "run", DELEGATION], text=True).split()
    heavy = {"highspy", "loky", "networkx", "numba", "pandas", "pyarrow", "pydantic", "rich", "scipy"}
    assert "numpy" in loaded
    assert not heavy.intersection(loaded)


def test_a_network_loads_nothing_that_only_populations_or_data_need(tmp_path):
    network = tmp_path / "pair.uai"
    network.write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    script = "import sys; from pdecm.cli.main import invoke; invoke(sys.argv[1:]); print(*sys.modules)"
    line = ["run", network, "--with", "observe X0 = 1", "--json"]
    loaded = subprocess.check_output([sys.executable, "-c", script, *line], text=True).split()
    ours = {"datafiles.opening", "compiler.lifting.joins", "compiler.verify.soundness", "compiler.rewriting.unrolling"}
    assert "pdecm.output.views.query" in loaded
    assert not {"lark", *(f"pdecm.{name}" for name in ours)}.intersection(loaded)


def test_the_plan_is_told_in_the_models_words(cli):
    out = cli("run", DELEGATION).out
    assert "10 of the 10 with overdue: yes" in out
    assert "99.6, proved optimal" in out


def test_a_plan_is_written_by_individual_or_by_range(cli, tmp_path):
    cli("run", DELEGATION, "--out", tmp_path)
    assert rows(tmp_path / "Delegate.csv") == [
        ["X", "Delegate"],
        *([str(x), str(x <= 15).lower()] for x in range(1, 101)),
    ]
    cli("run", DELEGATION, "--out", tmp_path, "-D", "tasks=1e9")
    assert rows(tmp_path / "Delegate.csv")[1:3] == [["1..15", "true"], ["16..100000000", "false"]]


def test_queries_and_the_most_probable_values_are_written(cli, model_file, tmp_path):
    cli("run", model_file(f"{SICK}query Sick(X)\nquery Sick(2), Level\nsolve map"), "--out", tmp_path)
    marginals = rows(tmp_path / "Sick.csv")
    assert marginals[0] == ["X", "false", "true"]
    assert [float(row[2]) for row in marginals[1:]] == pytest.approx([1, 0.25, 0.25, 0.25])
    assert rows(tmp_path / "Sick_Level.csv")[0] == ["false,low", "false,high", "true,low", "true,high"]
    assert rows(tmp_path / "Sick_2.csv") == [["X", "Sick"], ["2", "false"], ["3", "false"], ["4", "false"]]
    assert rows(tmp_path / "Level.csv") == [["Level"], ["low"]]


def test_a_number_has_its_spread():
    (answer,) = pdecm.load(f"{SICK}utility u = -0.1 * Sick(X)\nquery utility").run()[0].answers
    assert answer.distribution == pytest.approx({"-0.4": 1 / 64, "-0.3": 9 / 64, "-0.2": 27 / 64, "-0.1": 27 / 64})
    assert (answer.mean, answer.deviation) == pytest.approx((-0.175, 0.075))
    assert answer.quantiles["0.05"] == pytest.approx(-0.3)
    assert answer.mean_of_worst_5_percent == pytest.approx(-0.3 - 0.1 / 64 / 0.05)


def test_a_number_with_many_values_has_a_line_for_each():
    table = pdecm.load(f"{SICK}query count(Sick(X) for X)", {"n": 20_000}).run().to_pandas()
    assert list(table) == ["value", "probability"]
    assert (table["value"].astype(float) * table["probability"]).sum() == pytest.approx(1 + 19_999 / 4)


def test_map_and_logz(cli, model_file):
    found, total = cli("run", model_file(f"{SICK}solve map Sick(X)\nsolve logz"), "--json").json["results"]
    assert found["log_probability"] == pytest.approx(3 * math.log(0.75))
    assert found["values"] == [{"prv": "Sick", "value": "false", "count": 3, "group": "Sick unknown"}]
    assert total["log_z"] == pytest.approx(math.log(0.25))


def test_text_stays_short_for_many_distinct_individuals():
    text = "logvar X in 1..50000\nprv A(X): bool\naction B(X): bool\n"
    text += "prob A(X) = X / 60000\nutility u = B(X) * (A(X) - 0.4)\n"
    assert len(pdecm.load(f"{text}solve meu\nquery A(X)\nsolve map").run().text().splitlines()) < 100


def test_no_cell_is_a_formula(cli, model_file, tmp_path):
    ids = ["=1+1", "@SUM(A1)", "+cmd", "-5", "-2+3", "plain"]
    members = ", ".join(f'"{each}"' for each in ids)
    text = f'logvar X in {{{members}}}\nprv A(X): {{"=yes", no}}\nprob A(X) = [0.7, 0.3]\nquery A(X)\nsolve map'
    cli("run", model_file(text), "--out", tmp_path)
    assert rows(tmp_path / "A.csv")[0] == ["X", "'=yes", "no"]
    assert rows(tmp_path / "A_2.csv")[1:] == [
        [each if each in ("-5", "plain") else f"'{each}", "'=yes"] for each in ids
    ]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (99.60000000001, "99.6"),
        (-15999892.0000001, "-15,999,892"),
        (1234.56, "1,235"),
        (999.96, "1,000"),
        (0.541443, "0.5414"),
        (0.99996, "0.99996"),
        (2000, "2,000"),
        (-0.0, "0"),
        (1 - 1e-9, "0.999999999"),
        (1.5e-12, "1.5e-12"),
    ],
)
def test_figures(value, text):
    assert number(value) == text


def test_check_warns_and_solves_nothing(cli, model_file):
    path = model_file("param idle = 1\naction A: bool\nrestrict A = true at least 2\nsolve meu\n")
    done = cli("check", path)
    assert (done.code, done.out) == (0, f"{path}: no errors, 1 warning\n")
    assert cli("check", path, "--json").json["warnings"][0]["line"] == 1


def test_explain_counts_groundings_and_its_cost_ignores_the_population(cli):
    sizes = 100, 10**9, 10**14
    small, huge, vast = (cli("explain", DELEGATION, "--json", "-D", f"tasks={n}").json for n in sizes)
    assert [group["size"] for group in huge["domains"][0]["groups"]] == [10**8, 9 * 10**8]
    assert (huge["statements"][0]["groundings"], huge["statements"][0]["rows"]) == (10**9, 2)
    # Huge weights take a few steps more, which keep their digits.
    assert 0 < vast["tasks"][0]["cells"] == huge["tasks"][0]["cells"] < 2 * small["tasks"][0]["cells"]


def test_explain_names_the_statement_that_blocks_lifting(cli, model_file):
    text = (
        "logvar X, Y, Z in 1..999\nprv K(X, Y): bool\nparfactor closed = exp(K(X, Y) * K(Y, Z) * K(X, Z))\nsolve logz"
    )
    assert "Line 3: parfactor closed" in cli("explain", model_file(text)).out


def test_explain_gives_the_resource_graph(cli, tmp_path):
    printed = cli("explain", DELEGATION, "--graph").out
    cli("explain", DELEGATION, "--graph", tmp_path / "graph.dot")
    assert printed.startswith("digraph") and "Employee" in printed
    assert (tmp_path / "graph.dot").read_text() == printed


@pytest.mark.parametrize("example", sorted(path.stem for path in EXAMPLES.glob("*.pdecm")))
def test_each_example_asks_a_question_and_starts_a_sound_model(cli, tmp_path, example):
    assert cli("new", tmp_path / "study" / "mine", "--from", example).code == 0
    path = tmp_path / "study" / "mine.pdecm"
    assert "?" in path.read_text(encoding="utf-8").partition("\n")[0]
    assert cli("check", path) == (0, f"{path}: no errors\n", "")
    assert cli("explain", path).code == 0


def test_new_overwrites_nothing(cli, tmp_path):
    (tmp_path / "renewals.csv").write_text("my own")
    assert cli("new", tmp_path / "mine", "--from", "renewals").code == 2
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("renewals.csv", "my own")]
    assert "delegation" in cli("new", tmp_path / "mine", "--from", "delegate").err


def test_the_readme_shows_the_example_and_its_output_as_they_are(cli):
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert DELEGATION.read_text(encoding="utf-8") in readme
    assert cli("run", DELEGATION).out in readme
