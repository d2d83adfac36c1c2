"""A network's file runs as the model that `import` prints of it does, and `--with` adds to any model."""

import gzip
import subprocess
import sys
from itertools import product

import numpy as np
import pytest

import pdecm
from pdecm.grammar.formatter import format_text

RAIN = """network n { }
variable Rain { type discrete [ 2 ] { yes, no }; }
variable Wet { type discrete [ 2 ] { true, false }; }
probability ( Rain ) { table 0.2, 0.8; }
probability ( Wet | Rain ) { (yes) 1, 0; (no) 0.25, 0.75; }
"""
PAIR = "MARKOV\n2\n2 3\n1\n2 0 1\n6\n1 2 3 4 5 6\n"
RANGES = [
    ("true", "false"),
    ("false", "true"),
    ("3", "-1", "10"),
    ("only",),
    ("V0", "if", "größer", "高い", "a b"),
    tuple(f"a_state_with_a_name_that_is_longer_than_any_column_{number}" for number in range(3)),
    tuple(f"({number}, {number + 1}]" for number in range(12)),
]


def added(*statements):
    return [word for statement in statements for word in ("--with", statement)]


def distributions(finished):
    assert finished.code == 0, finished
    return {result["query"]: result["answers"][0]["distribution"] for result in finished.json["results"]}


@pytest.mark.parametrize("seed", range(10))
def test_the_file_and_its_printed_model_give_the_product_of_its_tables(cli, model_file, seed):
    random = np.random.default_rng(seed)
    names = [f"V{number}" + "_long" * 12 * (seed % 3 == 1) for number in range(4)]
    states = [RANGES[at] for at in random.integers(len(RANGES), size=4)]
    text = "".join(
        f"variable {name} {{ type discrete [{len(own)}] {{ {', '.join(own)} }}; }}\n"
        for name, own in zip(names, states, strict=True)
    )
    operands = []
    for child in range(4):
        parents = random.permutation(child)[: random.integers(1, 3)].tolist()
        few = random.dirichlet(np.ones(len(states[child])), 3)
        table = few[random.choice(3, [len(states[parent]) for parent in parents], p=[0.6, 0.2, 0.2])]
        rows = [
            f"({', '.join(labels)})" * bool(parents) + "table" * (not parents) + f" {', '.join(map(str, row))};\n"
            for labels, row in zip(product(*(states[p] for p in parents)), table.reshape(-1, len(few[0])), strict=True)
        ]
        text += f"probability ({names[child]} | {', '.join(names[p] for p in parents)}) {{\n"
        text += "".join(random.permutation(rows)) + "}\n"
        operands += [table, [*parents, child]]
    file = model_file(text, "n.bif")
    printed = cli("import", file).out
    assert format_text(printed) == printed
    expected = {
        name: pytest.approx(dict(zip(own, np.einsum(*operands, [at]), strict=True)), abs=1e-12)
        for at, (name, own) in enumerate(zip(names, states, strict=True))
    }
    assert distributions(cli("run", file, "--json")) == expected
    assert distributions(cli("run", model_file(printed), "--json")) == expected


def test_a_tiny_chance_of_false_keeps_its_digits(cli, model_file):
    file = model_file(RAIN.replace("1, 0;", "1, 1e-20;").replace("0.25, 0.75", "1, 3e-20"), "n.bif")
    for each in file, model_file(cli("import", file).out):
        found = distributions(cli("run", each, *added("observe Wet = false"), "--json"))
        assert found["Rain"]["yes"] == pytest.approx(0.2 / 2.6)


@pytest.mark.parametrize("name", ["rain.bif", "rain.txt", "rain.bif.gz", "rain"])
def test_a_file_is_told_by_its_content(cli, tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(RAIN.encode()) if name.endswith("gz") else RAIN.encode())
    assert f"Read {name} (BIF, 2 variables)." in cli("run", tmp_path / name).out
    assert cli("check", tmp_path / name).code == 0
    assert [each["line"] for each in cli("explain", tmp_path / name, "--json").json["statements"]] == [4, 5, 2, 3]


def test_a_model_may_have_any_name_but_a_networks(cli, model_file):
    assert cli("run", model_file("utility u = 3\nsolve meu", "m.txt")).code == 0
    assert "no format that can be imported" in cli("run", model_file("prv A: bool", "m.bif")).err


def test_added_statements_keep_the_tasks_unless_one_is_a_task(cli, model_file):
    file = model_file(RAIN, "n.bif")
    for each in file, model_file(cli("import", file).out + "let Unused = Wet\nquery Unused  # the last line"):
        found = distributions(cli("run", each, *added("observe Wet = true"), "--json"))
        assert found["Rain"]["yes"] == pytest.approx(0.5)
        assert found["Wet"] == {"true": 1}
        record = cli("run", each, *added("query Wet and Rain == no", "solve logz"), "--json").json
        assert [result.get("query") for result in record["results"]] == ["Wet and Rain == no", None]
        assert record["warnings"] == []


@pytest.mark.parametrize(
    ("statements", "code", "place", "cause"),
    [
        (["solve logz", "observe Rain = yse"], 1, ("--with", 2, 16), "yse is not a value of Rain"),
        (["query (", "solve logz"], 1, ("--with", 1, 8), "expected a value"),
        (["prv Wet: bool"], 1, ("--with", 1, 5), "as a PRV on line 3"),
        (["observe Rain = yes", "observe Wet = false"], 3, ("--with", 2, 1), "Rain (line 1 of --with)"),
        ([" # nothing"], 2, None, "--with takes a statement"),
    ],
)
def test_an_error_points_at_the_added_statement(cli, model_file, statements, code, place, cause):
    finished = cli("run", model_file(RAIN, "n.bif"), *added(*statements), "--json")
    [error] = finished.json["errors"]
    assert (finished.code, place and (error["file"], error["line"], error["column"])) == (code, place)
    assert cause in error["message"]


def test_decisions_scenarios_and_reasons_may_be_added_to_a_network(cli, model_file, tmp_path):
    file = model_file(RAIN, "n.bif")
    choice = added("param fee = 1", "action Hat: bool", "utility u = Hat * (10 * Wet - fee)", "solve meu")
    files = ["--out", tmp_path / "out", "--html", tmp_path / "out.html"]
    record = cli("run", file, *choice, *added("scenario dear { fee = 3 }"), "--json", "-j", 1, *files).json
    assert [run["results"][0]["expected_utility"] for run in (record, *record["scenarios"])] == pytest.approx([3, 1])
    assert "Read n.bif" in (tmp_path / "out.html").read_text()
    swept = cli("run", file, *choice, "--sweep", "fee=2,5", "--json", "-j", 1).json["scenarios"]
    assert [run["results"][0]["expected_utility"] for run in swept] == pytest.approx([2, 0])
    assert cli("why", file, "Hat = false", *choice, "--json").json["results"][0]["loses"] == pytest.approx(3)


def test_python_loads_a_network_with_statements(model_file):
    file = model_file(RAIN, "n.bif")
    assert pdecm.load(file, statements=["observe Wet = true", "solve logz"]).run()[0].log_z == pytest.approx(
        np.log(0.4)
    )
    with pytest.raises(pdecm.ModelError, match="line 1 of <statements>: Dry is not declared"):
        pdecm.load(str(file), statements="observe Dry = true")


@pytest.mark.parametrize(
    ("name", "evidence", "weight"),
    [("p.uai.evid", "1 1 2", 9), ("p.evid", "1\n2 0 1 1 0\n", 4), ("p.uai.evid", "1\n0", 21), ("p.uai.evid", "", 21)],
)
def test_the_evidence_beside_a_uai_file_is_read(cli, model_file, name, evidence, weight):
    file = model_file(PAIR, "p.uai")
    model_file(evidence, name)
    for each in file, model_file(cli("import", file).out):
        [result] = cli("run", each, *added("solve logz"), "--json").json["results"]
        assert result["log_z"] == pytest.approx(np.log(weight))
    assert f"Read p.uai (UAI, 2 variables); {name} (" in cli("run", file).out
    assert cli("run", file, "--html", file.with_name(name), "--force").code == 2


@pytest.mark.parametrize(
    ("evidence", "cause"),
    [
        ("1 2 0", "variable 2, which the network does not have"),
        ("1 0 2", "its values are 0..1"),
        ("2 0 1 0 0", "two values"),
        ("2\n1 0 1\n1 0 0", "2 samples"),
        ("3 0 1", "not a count followed by"),
        ("1 0 yes", "`yes`"),
    ],
)
def test_wrong_evidence_is_named(cli, model_file, evidence, cause):
    model_file(evidence, "p.uai.evid")
    finished = cli("run", model_file(PAIR, "p.uai"))
    assert finished.code == 1
    assert "p.uai.evid" in finished.err
    assert cause in finished.err


def test_impossible_evidence_is_named_without_each_of_many_factors(cli, model_file):
    model_file("1 0 1", "p.uai.evid")
    finished = cli("run", model_file("MARKOV 1 2 50" + " 1 0" * 50 + " 2 1 0" * 50, "p.uai"))
    assert finished.code == 3
    assert "p.uai.evid), the 50 parfactors\n" in finished.err


def test_a_rounded_uai_file_means_the_product_of_its_tables(model_file):
    run = pdecm.load(model_file("BAYES 1 3 1 1 0 3 0.33333 0.33333 0.33333", "p.uai"), statements="solve logz").run()
    assert run[0].log_z == pytest.approx(np.log(0.99999), abs=1e-12)


def test_a_network_with_evidence_loads_no_parser(model_file):
    script = (
        "import sys, pdecm; pdecm.load(sys.argv[1], statements=['observe Rain = \"yes\"', 'solve map']);"
        "assert not {'lark', 'chardet', 'xml'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, model_file(RAIN, "n.bif")], check=True)
