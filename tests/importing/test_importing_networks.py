"""An imported model means what its file means, and what cannot be carried over is refused by name."""

import gzip
import json
from itertools import product

import naive
import numpy as np
import pytest
from support import SHARED

from pdecm.grammar.formatter import format_text
from pdecm.importers.names import identifiers

ANSWERS = SHARED / "formats" / "answers.json"
KNOWN = json.loads(ANSWERS.read_text()) if ANSWERS.exists() else {"absent": None}


@pytest.fixture
def imported(cli, model_file):
    def convert(text):
        finished = cli("import", model_file(text, "network.txt"))
        assert finished.code == 0, finished.err
        assert format_text(finished.out) == finished.out
        assert cli("check", model_file(finished.out)).code == 0
        return finished.out

    return convert


def marginals(model):
    return [result["answers"][0]["distribution"] for result in naive.run(model)["results"]]


def meu(model):
    return naive.run(model)["results"][0]["expected_utility"]


@pytest.mark.parametrize("name", KNOWN)
def test_other_tools_files_give_their_known_answers(cli, model_file, shared, name):
    model = cli("import", shared / "formats" / name).out
    if "meu" in KNOWN[name]:
        [result] = cli("run", model_file(model), "--json").json["results"]
        assert (result["status"], result["expected_utility"]) == ("optimal", pytest.approx(KNOWN[name]["meu"]))
        return
    queried = [line.split()[1] for line in model.splitlines() if line.startswith("query ")]
    assert sorted(queried) == sorted(identifiers(list(KNOWN[name]["cases"][0]["marginals"])))
    for case in KNOWN[name]["cases"]:
        evidence = "".join(
            f"observe {identifiers([variable])[0]} = "
            + (state if state in ("true", "false", "0", "1") else f'"{state}"')
            + "\n"
            for variable, state in case["evidence"].items()
        )
        *results, logz = cli("run", model_file(f"{model}{evidence}solve logz\n"), "--json").json["results"]
        found = {
            variable: result["answers"][0]["distribution"] for variable, result in zip(queried, results, strict=True)
        }
        for variable, expected in case["marginals"].items():
            distribution = dict.fromkeys(expected, 0) | found[identifiers([variable])[0]]
            assert distribution == pytest.approx(expected, abs=1e-6)
        if "log_z" in case:
            assert logz["log_z"] == pytest.approx(case["log_z"], abs=1e-6)


BIF = """network "Two causes" { property "made; by hand"; }
variable A { type discrete [ 2 ] { <5, very high }; property position = (1, 2); }
variable B { type discrete[3] { "x" "y" "z" }; } // no commas
variable C { type discrete [ 2 ] { (0_1], a/b }; }
probability ( A ) { table 0.2 0.8 ; }
probability ( "B" ) { table .5, 3e-1, /* the rest */ 0.2; }
"""
ROWS = """probability ( C | B, A ) {
  (z, very high) 0.6, 0.4; // (out of order)
  (x, <5) 0.1, 0.9; (x, very high) 0.2, 0.8; (y, <5) 0.3, 0.7; (y, very high) 0.4, 0.6; (z, <5) 0.5, 0.5;
}"""
TABLE = "0.1 0.9 0.2 0.8 0.3 0.7 0.4 0.6 0.5 0.5 0.6 0.4"
NET = f"""% a comment
net {{ node_size = (80 40); HR_Desc = "a ; b % c \\" d"; }}
discrete node A {{ label = "The first"; states = ("<5" "very high"); }}
node B {{ subtype = interval; state_values = (0 1 2 infinity); states = ("" "" ""); }}
node C {{ states = ("yes" "no"); }}
potential (A) {{ data = (1 4); }}
potential (B |) {{ data = (0.5 0.3 % 0.9;
  0.2); }}
potential (C | B A) {{ data = ((({TABLE}))); }}
"""


def xdsl(*nodes):
    return f'<?xml version="1.0" encoding="ISO-8859-1"?><smile id="N"><nodes>{"".join(nodes)}</nodes></smile>'


def node(tag, name, states="", **children):
    inner = "".join(f'<state id="{state}"/>' for state in states.split())
    return f'<{tag} id="{name}">{inner}' + "".join(f"<{k}>{v}</{k}>" for k, v in children.items()) + f"</{tag}>"


def xmlbif(variables, definitions):
    def each(tag, texts):
        return "".join(f"<{tag}>{text}</{tag}>" for text in texts)

    declared = (f'<VARIABLE TYPE="{k}"><NAME>{n}</NAME>{each("OUTCOME", s)}</VARIABLE>' for k, n, s in variables)
    defined = (f"<FOR>{n}</FOR>{each('GIVEN', given)}<TABLE>{table}</TABLE>" for n, given, table in definitions)
    prologue = "<!-- a comment --><!DOCTYPE BIF [ <!ELEMENT BIF ( NETWORK )*> ]>"
    return f"{prologue}<BIF><NETWORK>{''.join(declared)}{each('DEFINITION', defined)}</NETWORK></BIF>"


CAUSES = node("cpt", "A", "a b", probabilities="0.2 0.8") + node("cpt", "B", "x y z", probabilities="0.5 0.3 0.2")
SAME_NETWORK = {
    "bif rows": BIF + ROWS,
    "bif default": BIF + ROWS.replace("(z, very high)", "default"),
    "bif table": BIF + 'probability ( "C" "B" "A" ) { table .1 .2 .3 .4 .5 .6 .9 .8 .7 .6 .5 .4; }',
    "net": NET,
    "net class": f"class Whole {{ inputs = (); {NET} }}",
    "xdsl": xdsl(CAUSES, node("cpt", "C", "t f", parents="B A", probabilities=TABLE)),
    "xmlbif": xmlbif(
        [("nature", "A", "ab"), ("nature", "B", "xyz"), ("nature", "C", "tf")],
        [("C", "BA", TABLE), ("A", "", "0.2 0.8"), ("B", "", "0.5 0.3 0.2")],
    ),
    "uai bayes": f"BAYES 3 2 3 2 3  3 1 0 2  1 0  1 1  12 {TABLE} 2 0.2 0.8 3 5e-1 0.3 0.2",
    "uai bayes, not normalised": f"BAYES 3 2 3 2 3  3 1 0 2  1 0  1 1  12 {TABLE} 2 1 4 3 0.5 0.3 0.2",
    "uai markov": f"MARKOV 3 2 3 2 4  3 1 0 2  1 0  1 1  0  12 {TABLE} 2 1 4 3 5 3 2  1 7",
}


@pytest.mark.parametrize("spelling", SAME_NETWORK)
def test_each_format_orders_its_tables_in_its_own_way(imported, spelling):
    found = [value for distribution in marginals(imported(SAME_NETWORK[spelling])) for value in distribution.values()]
    assert found == pytest.approx([0.2, 0.8, 0.5, 0.3, 0.2, 0.32, 0.68])


def test_names_that_the_language_would_not_take(imported):
    states = ["if", 'say "hi"', "say 'hi'", "data_", "a\nsolve map", "7", "true", "_", "é"]
    names = ["data", "data_", "2nd go", "a-b", "a_b", "_", "é", "max", "?"]
    table = " ".join(str(number / 45) for number in range(1, 10))
    variables = [("nature", "Many", states), *(("nature", name, ["data_", "max"]) for name in names)]
    model = imported(xmlbif(variables, [("Many", "", table), *((name, "", "0.25 0.75") for name in names)]))
    assert "prv data__2: " in model
    assert "# 2nd go" in model
    many, *others = marginals(model)
    assert list(many.values()) == pytest.approx(np.arange(1, 10) / 45)
    assert others == [pytest.approx({"data_": 0.25, "max": 0.75})] * len(names)


def test_the_model_is_one_that_a_person_would_write(imported):
    variables = [
        ("nature", "wet-grass", ["true", "false"]),
        ("nature", "Rain", "012"),
        ("nature", "Hose", ["on", "off"]),
    ]
    tables = [
        ("wet-grass", ["Rain", "Hose"], ".9 .1 0 1 1 0 .8 .2 1 0 1 0"),
        ("Rain", "", ".7 .2 .1"),
        ("Hose", "", ".50 .50"),
    ]
    assert [" ".join(line.split()) for line in imported(xmlbif(variables, tables)).splitlines() if line] == [
        "# Imported from network.txt (XMLBIF, 3 variables).",
        *("prv Rain: 0..2", "prv Hose: {on, off}", "prv wet_grass: bool # wet-grass"),
        *("prob Rain = [0.7, 0.2, 0.1]", "prob Hose = [0.5, 0.5]", "prob wet_grass | Rain, Hose {"),
        *("0, on: 0.9", "0, off: 0", "1, on: 1", "1, off: 0.8", "2, _: 1", "}"),
        *("query wet_grass", "query Rain", "query Hose"),
    ]


@pytest.mark.parametrize("seed", range(8))
def test_shortened_tables_keep_every_entry(imported, seed):
    table = np.random.default_rng(seed).choice([1, 2, 3], (3, 2, 3), p=[0.7, 0.2, 0.1])
    model = imported("MARKOV 4 3 2 3 2  1  3 0 1 2  18 " + " ".join(map(str, table.ravel())))
    *_, free, joint = marginals(model + "query X0, X1, X2")
    assert free == pytest.approx({"0": 0.5, "1": 0.5})
    assert joint == pytest.approx({f"{a},{b},{c}": w / table.sum() for (a, b, c), w in np.ndenumerate(table)})


def test_noisy_max_and_deterministic_nodes(imported):
    by_a, by_b = {0: [0, 0, 1], 1: [0.5, 0.2, 0.3]}, {1: [0.6, 0.3, 0.1], 2: [0.1, 0.4, 0.5], 0: [0, 0, 1]}
    leak = [0.01, 0.09, 0.9]
    parameters = " ".join(map(str, by_a[1] + by_a[0] + by_b[1] + by_b[2] + by_b[0] + leak))
    noisy = node("noisymax", "C", "high low none", parents="A B", strengths="1 0 1 2 0", parameters=parameters)
    copy = node("deterministic", "D", "some nothing", parents="C", resultingstates="some some nothing")
    expected = np.zeros(3)
    for a, b, i, j, k in product(range(2), *[range(3)] * 4):
        expected[min(i, j, k)] += [0.2, 0.8][a] * [0.5, 0.3, 0.2][b] * by_a[a][i] * by_b[b][j] * leak[k]
    *_, c, d = marginals(imported(xdsl(CAUSES, noisy, copy)))
    assert list(c.values()) == pytest.approx(expected)
    assert d["nothing"] == pytest.approx(expected[2])


def test_a_genie_diagram_has_weights_and_forgets_nothing(imported):
    diagram = xdsl(
        node("cpt", "A", "a b", probabilities="0.2 0.8"),
        node("decision", "First", "only", parents="A"),
        node("decision", "Guess", "a b", parents="First"),
        node("utility", "Right", parents="A Guess", utilities="1 0 0 1"),
        node("utility", "Fee", utilities="-1"),
        node("mau", "Part", parents="Right", weights="5"),
        node("mau", "Whole", parents="Part Fee", weights="2 3"),
    )
    assert meu(imported(diagram)) == pytest.approx(10 - 3)


def test_a_hugin_diagram(imported):
    diagram = """decision D { states = ("go" "stay"); } utility U { } potential (D | C) { }
    potential (U | D C) { data = ((10 -5) (0 1)); }"""
    assert meu(imported(NET + diagram)) == pytest.approx(0.32 * 10 + 0.68)


def test_a_packed_file_in_a_legacy_encoding(cli, tmp_path):
    (tmp_path / "n.net.gz").write_bytes(
        gzip.compress(NET.replace("yes", "größer").replace("\n", "\r\n").encode("cp1252"))
    )
    assert "{größer, no}" in cli("import", tmp_path / "n.net.gz").out


WIDE = [f"V{number}" for number in range(40)]


@pytest.mark.parametrize(
    ("text", "code", "causes"),
    [
        (NET + "continuous node G { } function F { }", 1, ["`G` cannot be imported: it is continuous", "`F`"]),
        (NET + "instance I : Other (x = A; y = B) { }", 1, ["`I` cannot be imported: it is an instance"]),
        (NET.replace("data = (1 4)", "model_nodes = (); model_data = (Binomial (1, 0.3))"), 1, ["`A`", "expression"]),
        (xdsl(CAUSES, node("equation", "E"), node("noisyadder", "N")), 1, ["`E`", "equation", "`N`", "noisy adder"]),
        (xdsl(CAUSES.replace('id="B"', 'id="B" dynamic="plate"')), 1, ["`B`", "dynamic"]),
        (xdsl(CAUSES, node("mau", "M", expression="U*V")), 1, ["`M`", "by an expression"]),
        (SAME_NETWORK["xdsl"].replace("</nodes>", '</nodes><genie app="aGrUM 3"/>'), 1, ["`C`", "by aGrUM"]),
        ("BAYES\n3\n2 2 2\n3\n1 0   # a\n1 1   # b\n3 0 1 2   # c\n", 1, ["`c`", "by aGrUM"]),
        (xdsl(CAUSES)[:-5], 1, ["not well-formed XML"]),
        (BIF + "variable G { type continuous; }", 1, ["`G` cannot be imported: it is continuous"]),
        (BIF, 1, [":4:10:", "`C` has no table"]),
        (BIF + ROWS.replace("(x, <5) 0.1, 0.9;", ""), 1, ["`C` has no probabilities where B = x, A = <5"]),
        (BIF + ROWS.replace("0.1, 0.9", "0.1, 0.8"), 1, ["sum to 0.9, not 1, where B = x, A = <5"]),
        (BIF + ROWS.replace("0.1, 0.9", "-0.1, 1.1"), 1, ["`C` has the negative entry -0.1"]),
        (BIF + ROWS.replace("(x, <5)", "(w, <5)"), 1, [":9:3:", "does not name a state of each parent"]),
        (BIF + ROWS.replace("B, A", "B, E"), 1, ["the parent `E`, which is never declared"]),
        (BIF + ROWS[:-1], 1, ["ends too soon"]),
        (NET.replace("(A)", "(A | C)").replace("1 4", "1 4 1 4"), 1, ["on a cycle: A -> C -> A"]),
        ("MARKOV 1 2 1 1 0 2 1", 1, ["`f0` has 1 numbers where 2 are needed"]),
        ("MARKOV 1 2 1 1 0 2 1 nan", 1, ["`nan`, which is not a finite number"]),
        ("MARKOV 1 99999999999", 4, ["limit"]),
        (xmlbif([("nature", name, "ab") for name in WIDE], [("V0", WIDE[1:], "")]), 4, ["limit"]),
        ("prv A: bool", 1, ["no format that can be imported"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_refusals(cli, model_file, text, code, causes):
    finished = cli("import", model_file(text, "network.txt"))
    assert (finished.code, finished.out) == (code, "")
    assert all(cause in finished.err for cause in causes), finished.err
