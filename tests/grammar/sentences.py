"""Random files that parse, drawn from the grammar itself, with comments and line breaks wherever they may stand."""

import re
from functools import cache

from hypothesis import assume
from hypothesis import strategies as st
from lark import Lark

from pdecm.grammar.lalr import GRAMMAR, OPTIONS
from pdecm.grammar.parser import parse

TERMINALS = {
    "NAME": ["A", "x1", "Größe", "病", "steps", "map", "most", "of", "at", "uses", "cost", "a_long_name_" * 3],
    "NUMBER": ["0", "12", "0.25", ".5", "1e-3"],
    "STRING": ['""', '"a # b"', r'"C:\data"', '"{ ; 😀"'],
    "BREAK": [";", "\n", "\n\n", " ;\n", "  # row\n", "\n# above\n\n"],
}
GAPS = ["\n", "\t", "\n\n  ", " # why\n", "\n  # note {\n", "\n\n# apart\n\n"]
EXPRESSION_LEVELS = re.compile("expr|implication|.*junction|negation|sum|product|signed|atom")
FOR_BETTER_MESSAGES = re.compile("given twice|takes no logvars")  # what the grammar allows only to say what is wrong


@cache
def grammar():
    lark = Lark(GRAMMAR.read_text(encoding="utf-8"), **OPTIONS)
    rules = {}
    for rule in lark.rules:
        rules.setdefault(rule.origin.name, []).append(rule)
    heights = {}
    while len(heights) < len(rules):
        for name, options in rules.items():
            if known := [height(rule, heights) for rule in options if height(rule, heights)]:
                heights.setdefault(name, min(known))
    literals = {terminal.name: [terminal.pattern.value] for terminal in lark.terminals}
    return rules, heights, literals | TERMINALS


def height(rule, heights):
    below = [0 if symbol.is_term else heights.get(symbol.name) for symbol in rule.expansion]
    return None if None in below else 1 + max(below)


def words(random, name, in_row=False):
    """Each token's text, and whether a line may end before it."""
    rules, heights, terminals = grammar()
    options = rules[name]
    if name != "statement" and random.random() < (0.75 if EXPRESSION_LEVELS.fullmatch(name) else 0.4):
        options = [rule for rule in options if height(rule, heights) <= heights[name]]
    rule = random.choice(options)
    for symbol in rule.expansion:
        if symbol.is_term:
            yield random.choice(terminals[symbol.name]), not in_row
        else:
            yield from words(random, symbol.name, in_row or symbol.name.startswith("lines{"))


@st.composite
def files(draw):
    random = draw(st.randoms(use_true_random=True))
    text, last = "", ""
    untidiness = random.choice([0, 0.05, 0.4])
    for _ in range(random.randint(1, 4)):
        for word, may_break in words(random, "statement"):
            may_break = may_break or last in ("(", "[", ",", ":", "+", "and", "then")
            text += (random.choice(GAPS) if may_break and random.random() < untidiness else " ") + word
            last = word
        text += random.choice(["\n", "\n", " ", "\n\n\n", "  # done\n"])
    assume(not any(FOR_BETTER_MESSAGES.search(error.message) for error in parse(text)[1]))
    return text
