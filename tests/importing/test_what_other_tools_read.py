"""Files that are not quite as their format says, but that other tools write or read."""

from itertools import product

import numpy as np
import pytest

import pdecm

PRIOR = "probability ( A ) { table 0.4, 0.6; }\n"
ROWS = "probability ( B | A ) { (a) 0.5, 0.5; (b) 0.9, 0.1; }\n"
BIF = "variable A { type discrete [2] { a, b }; }\nvariable B { type discrete [2] { x, y }; }\n" + PRIOR + ROWS
NET = """node A { states = ("a" "b"); } node B { states = ("x" "y"); }
potential (A) { data = (0.4 0.6); } potential (B | A) { data = ((0.5 0.5) (0.9 0.1)); }"""
XML = """<BIF VERSION="0.3" xmlns="urn:example"><NETWORK>
<VARIABLE><NAME>A</NAME><OUTCOME>a</OUTCOME><OUTCOME>b</OUTCOME></VARIABLE>
<VARIABLE><NAME>B</NAME><OUTCOME>x</OUTCOME><OUTCOME>y</OUTCOME></VARIABLE>
<DEFINITION><FOR>A</FOR><TABLE>0.4 0.6</TABLE></DEFINITION>
<DEFINITION><FOR>B</FOR><GIVEN>A</GIVEN><TABLE>0.5 0.5 0.9 0.1</TABLE></DEFINITION></NETWORK></BIF>"""


def with_states(first, second):
    return BIF.replace("a, b", f"{first}, {second}").replace("(a)", f"( {first} )").replace("(b)", f"({second})")


def marginals(model_file, text):
    return [result.answers[0].distribution for result in pdecm.load(model_file(text, "n.txt")).run()]


ALIKE = {
    "intervals": with_states("(17.9, 40.0]", "(40.0, 90.0]"),
    "intervals of R": with_states("[0,1]", "(1,1e+03)"),
    "intervals of aGrUM": with_states("[0;1.5[", "[1.5;inf]"),
    "intervals of Weka": with_states("'(-inf-5.5]'", "'(5.5-inf)'"),
    "commas in states": with_states("1,000", "2,000"),
    "escaped quotes": with_states(r'"5\" disk; or }"', '"b"'),
    "properties": BIF.replace("{ type", '{ property "a \\" b" ; property size = 5" ; property "C:\\";\n type'),
    "spaces in names": BIF.replace("A", "the cause"),
    "per cent": BIF.replace("0.4, 0.6", "40, 60").replace("0.9, 0.1", "90%, 10%"),
    "rounded": BIF.replace("0.5, 0.5", "0.497, 0.497"),
    "a table twice": BIF + BIF,
    "a row twice": BIF.replace("(a) 0.5, 0.5;", "(a) 0.5, 0.5; (a) .5 .5;"),
    "no last semicolon": BIF.replace("; }", " }"),
    "a potential twice": NET + " potential (A) { data = (0.4 0.6); }",
    "unquoted states": NET.replace('"a" "b"', "[0;1.5[ [1.5;3]"),
    "decimal commas": XML.replace("0.4 0.6", "0,4 0,6"),
    "commas between numbers": XML.replace("0.4 0.6", "0.4, 0.6"),
}


@pytest.mark.parametrize("form", ALIKE)
def test_each_form_means_the_same(model_file, form):
    found = [value for each in marginals(model_file, ALIKE[form]) for value in each.values()]
    assert found == pytest.approx([0.4, 0.6, 0.74, 0.26])


def test_states_keep_their_spelling(model_file):
    assert list(marginals(model_file, ALIKE["intervals"])[0]) == ["(17.9, 40.0]", "(40.0, 90.0]"]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (BIF + PRIOR.replace("0.4, 0.6", "0.6, 0.4"), 5, "`A` is defined twice, differently"),
        (BIF + "variable A { type discrete [2] { b, a }; }", 5, "`A` is declared twice, differently"),
        (BIF.replace("(b)", "\n(a) 0.1, 0.9; (b)"), 5, "`B` has this row twice, differently"),
        (BIF.replace("(b) 0.9, 0.1", "\n(b) 0.9, 0.1, 0"), 5, "`B` has 3 numbers where 2 are needed"),
        (BIF.replace("0.9, 0.1", "0, 0"), 4, "sum to 0, not 1, where A = b, which can occur"),
        (BIF.replace("0.4, 0.6", "0, 0"), 3, "`A` has probabilities that sum to 0, not 1"),
        (BIF.replace("0.9, 0.1", "1, NaN"), 4, "`NaN`, which is not a finite number"),
        (BIF.replace("(a)", "a:"), 4, "this is not BIF"),
        (NET.replace("(0.4 0.6);", "(0.4 0.6)"), 2, "this is not Hugin's NET language"),
        (XML.replace("0.9 0.1", "80 10"), 5, "sum to 90, not 1, where A = b"),
        ("MARKOV\n1\n2\n1\n1 0\n\n2\n1 -1", 7, "`f0` has the negative entry -1"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_cannot_be_read_has_its_line(cli, model_file, text, line, cause):
    [error] = cli("run", model_file(text, "n.txt"), "--json").json["errors"]
    assert cause in error["message"]
    assert error["line"] == line


def test_the_line_says_what_was_guessed_and_changed(cli, tmp_path):
    text = BIF.replace("0.4, 0.6", "100, 0").replace("0.9, 0.1", "NaN, NaN").replace("x, y", "größer, übel")
    (tmp_path / "n.bif").write_bytes(text.encode("cp1252"))
    for command in "run", "import":
        said = cli(command, tmp_path / "n.bif").out
        assert "n.bif (BIF, 2 variables, encoding guessed to be cp125" in said
        assert "read as per cent, in A." in said
        assert "cannot occur were made even, in B." in said


@pytest.mark.parametrize("seed", range(12))
def test_a_row_of_zeros_is_an_error_just_if_it_can_occur(cli, model_file, seed):
    random = np.random.default_rng(seed)
    sizes = [2, 3, 1, 3, 2, 3, 3]
    text = "".join(f"variable V{v} {{ type discrete [{n}] {{ {' '.join('abc'[:n])} }}; }}" for v, n in enumerate(sizes))
    operands = []
    for child, size in enumerate(sizes):
        parents = sorted(random.permutation(child)[:2].tolist())
        rows = np.eye(size)[random.integers(size, size=(2, *(sizes[parent] for parent in parents)))]
        table = rows.mean(0) if child < 2 else rows[0]
        text += f"probability (V{child} {' '.join(f'V{parent}' for parent in parents)}) "
        text += f"{{ table {' '.join(map(str, np.moveaxis(table, -1, 0).ravel()))}; }}"
        operands += [table, [*parents, child]]
    text += "variable Last { type discrete [2] { a b }; } probability (Last | V5, V6) { default 0.5 0.5; %s }"
    occurs = np.einsum(*operands, [5, 6]) > 0
    labels = np.array([f"({first}, {second}) 0 0;" for first, second in product("abc", repeat=2)]).reshape(3, 3)
    assert cli("import", model_file(text % " ".join(labels[~occurs]), "n.bif")).code == 0
    for row in labels[occurs]:
        assert "which can occur" in cli("import", model_file(text % row, "n.bif")).err
