"""Hover and signature help."""

import re

import numpy as np
from lsprotocol import types

from pdecm.compiler.check import Symbol
from pdecm.compiler.check.wording import describe
from pdecm.compiler.ir.terms import Logvar
from pdecm.editor.cursor import Cursor, commas
from pdecm.editor.document import Document
from pdecm.editor.vocabulary import FUNCTIONS, KEYWORDS, UNIFORM
from pdecm.grammar.tokens import RESERVED

MOST_LINES = 12  # of a declaration
MOST_GROUPS = 8

_FACTORS = ("parfactor", "utility")  # whose names have a name space of their own


def hover(cursor: Cursor) -> str | None:
    """Markdown for the word under the cursor."""
    word = cursor.word.text
    if symbol := cursor.symbol:
        document = cursor.document
        populations = [_population(document, logvar) for logvar in dict.fromkeys(symbol.logvars)]
        parts = fenced(_declaration(document, symbol), "pdecm"), _escaped(_comment(document, symbol)), *populations
        return "\n\n".join(filter(None, (*parts, _value(document, symbol))))
    is_called = cursor.document.line(cursor.line)[cursor.word.end_column - 1 :].lstrip().startswith("(")
    if word in FUNCTIONS and is_called:
        arguments, meaning = FUNCTIONS[word]
        return fenced(f"{word}({', '.join(arguments)})", "pdecm") + f"\n\n{meaning}"
    if word == "uniform" and cursor.at(0).kind == "prob" and not cursor.document.has_value(word):
        return UNIFORM
    return KEYWORDS.get(word) if word in RESERVED or cursor.is_keyword else None


def signature_help(cursor: Cursor) -> types.SignatureHelp | None:
    for bracket in reversed(cursor.open_brackets):
        name = cursor.at(bracket - 1)
        if cursor.at(bracket).kind != "(" or name.kind != "NAME" or cursor.at(bracket - 2).kind in _FACTORS:
            continue
        if (symbol := cursor.named(name)) and symbol.kind != "logvar" and symbol.logvars:
            arguments = tuple(f"{logvar.name} in {describe(logvar.domain)}" for logvar in symbol.logvars)
            result = f": {describe(symbol.range)}" if symbol.range else ""
            meaning = _comment(cursor.document, symbol)
        elif name.text in FUNCTIONS:
            (arguments, meaning) = FUNCTIONS[name.text]
            result = ""
        else:
            continue
        signature = types.SignatureInformation(
            f"{name.text}({', '.join(arguments)}){result}", meaning, [types.ParameterInformation(a) for a in arguments]
        )
        return types.SignatureHelp([signature], 0, min(commas(cursor.before[bracket + 1 :]), len(arguments) - 1))
    return None


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def _escaped(text: str) -> str:
    """An author's words stay words: no link, picture or markup comes of them."""
    return re.sub(r"([\\`*_\[\]<>#!&|~])", r"\\\1", text)


def _declaration(document: Document, symbol: Symbol) -> str:
    span = symbol.statement
    lines = document.lines[span.line - 1 : span.end_line]
    lines[-1] = lines[-1][: span.end_column - 1]
    lines[0] = lines[0][span.column - 1 :]
    return "\n".join(lines if len(lines) <= MOST_LINES else [*lines[: MOST_LINES - 1], "  ..."])


def _comment(document: Document, symbol: Symbol) -> str:
    """The comment lines just above the declaration, and the one that ends its last line."""
    first = line = symbol.statement.line
    while document.line(line - 1).lstrip().startswith("#"):
        line -= 1
    comments = [
        comment.text.lstrip("#").strip()
        for comment in document.parsed[0].comments
        if line <= comment.span.line < first or comment.span.line == symbol.statement.end_line
    ]
    return " ".join(comments)


def _population(document: Document, logvar: Logvar) -> str:
    domain = logvar.domain
    text = f"{logvar.name} in {describe(domain)}: {domain.size:,} member{'s' * (domain.size != 1)}"
    if domain.size > 1 and (partition := document.groups.get(logvar.name)):
        sizes = partition.sizes
        if len(sizes) == 1:
            text += ", all alike"
        elif partition.all_single:
            text += ", each a group of its own"
        else:
            largest = ", ".join(f"{size:,}" for size in np.sort(sizes)[::-1][:MOST_GROUPS].tolist())
            text += f" in {len(sizes):,} groups, of {largest}{', ...' * (len(sizes) > MOST_GROUPS)}"
    return _escaped(text)


def _value(document: Document, symbol: Symbol) -> str:
    """A param's value, unless its declaration shows it already."""
    is_computed = symbol.kind == "param" and symbol.signature not in _declaration(document, symbol)
    return _escaped(symbol.signature) if is_computed else ""
