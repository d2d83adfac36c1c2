"""What may be typed at the cursor."""

import numpy as np
from lsprotocol import types
from lsprotocol.types import CompletionItemKind as Kind

from pdecm.compiler.check import Symbol
from pdecm.compiler.check.recoding import stranger
from pdecm.compiler.check.tasks import CRITERIA, SOLVERS
from pdecm.compiler.check.wording import spell
from pdecm.compiler.ir.priors import ARGUMENTS as PRIORS
from pdecm.datafiles import header_names
from pdecm.editor.cursor import Cursor, commas, outermost
from pdecm.editor.vocabulary import FUNCTIONS, KEYWORDS, SAMPLING_ITEMS, STYLES, UNIFORM
from pdecm.grammar import tree
from pdecm.grammar.tokens import DECLARATION_WORDS, RESERVED, STATEMENT_WORDS

Items = list[types.CompletionItem]
MOST_VALUES = 200  # of a domain, which may have a million

_KINDS_AFTER = {
    **dict.fromkeys(("prob", "observe", "sites", "reconstruct"), ("prv",)),
    **dict.fromkeys(("fix", "restrict"), ("action",)),
    **dict.fromkeys(("for", "per", "over"), ("logvar",)),
    "of": ("resource",),
    "from": ("param",),
}
_NEW_NAME_AFTER = (*DECLARATION_WORDS, "parfactor", "utility", "sampling", "scenario")


def complete(cursor: Cursor) -> Items:
    """The likeliest come first."""
    if cursor.in_comment:
        return []
    items = next(found for ask in (_columns, _patterns, _settings, _general) if (found := ask(cursor)) is not None)
    replaced = cursor.document.range(cursor.word.span)
    in_string = cursor.word.text.startswith('"')
    if in_string:
        items = [item for item in items if item.kind in (Kind.Field, Kind.EnumMember)]
    if cursor.word.kind == "BAD":  # a string that is not closed runs to the end of its line
        replaced.end.character = cursor.document.character(cursor.line, cursor.column)
    for rank, item in enumerate(items):
        item.sort_text = f"{rank:05}"
        item.filter_text = f'"{bare}"' if (bare := item.label.strip('"')) and in_string else bare
        item.text_edit = types.TextEdit(replaced, item.label)
    return items


def _columns(cursor: Cursor) -> Items | None:
    bracket = cursor.open_brackets[-1] if cursor.open_brackets else 0
    if bracket < 2 or cursor.at(bracket).kind != "[" or cursor.at(bracket - 2).kind != "from":
        return None
    file = cursor.at(bracket - 1)
    name = file.text[1:-1] if file.kind == "STRING" else _string_params(cursor).get(file.text)
    headers = header_names(cursor.document.source.folder / name) if name else []
    return [
        types.CompletionItem(
            header if header.isidentifier() and header not in RESERVED else f'"{header}"', kind=Kind.Field, detail=name
        )
        for header in headers
        if header
    ]


def _string_params(cursor: Cursor) -> dict[str, str]:
    strings: dict[str, str] = {}
    for statement in cursor.document.parsed[0].statements:
        match statement:
            case tree.Param(name=name, value=tree.String(text=text)):
                strings[name.text] = text
            case tree.Param(name=name, value=tree.Name(text=other)) if other in strings:
                strings[name.text] = strings[other]
    return strings


def _patterns(cursor: Cursor) -> Items | None:
    """The values of the table's argument whose pattern is being typed."""
    keyword = cursor.at(0).kind
    row = cursor.row
    if row is None or keyword in ("sampling", "scenario") or any(token.kind == ":" for token in row):
        return None
    kinds = [token.kind for token in cursor.before[: cursor.open_brackets[0]]]
    opener = "|" if keyword == "prob" else "("
    head = outermost(cursor.before[kinds.index(opener) + 1 : len(kinds)]) if opener in kinds else []
    arguments = [token for last, token in zip([None, *head], head, strict=False) if not last or last.kind == ","]
    if commas(row) >= len(arguments):
        return []
    return _values(cursor, cursor.named(arguments[commas(row)])) + _keywords("_")


def _settings(cursor: Cursor) -> Items | None:
    last = cursor.at(-1)
    keyword = cursor.at(0).kind
    if last.kind == "~":
        return [item for item in _functions() if item.label in PRIORS]
    if last.kind == "solve":
        return _keywords(*SOLVERS)
    if last.kind == "KEYWORD" and last.text == "criterion":
        return _keywords(*CRITERIA)
    if cursor.row == [] and keyword == "sampling":
        return _keywords(*SAMPLING_ITEMS)
    if cursor.row == [] and keyword == "scenario":
        return _names(cursor, "param")
    if keyword == "data" and last.kind == ":" and not cursor.open_brackets:
        return _keywords("number", "bool") + _names(cursor, "logvar")
    if keyword in ("prv", "action") and last.kind == ":" and not cursor.open_brackets:
        return _keywords("bool") + _names(cursor, "logvar", "param")
    return None


def _general(cursor: Cursor) -> Items:
    expected = cursor.expected
    last = cursor.at(-1)
    starts_line = last.line < cursor.line and not cursor.open_brackets
    if not expected:  # after a mistake
        return _keywords(*STATEMENT_WORDS) if starts_line else _names(cursor) + _functions()
    words = sorted(word for word in expected if word.islower() and word not in STATEMENT_WORDS)
    if starts_line and (cursor.word.column == 1 or "param" in expected):
        return _keywords(*STATEMENT_WORDS, *(words if cursor.word.column > 1 else ()))
    keywords = _keywords(*words, *(["utility"] if last.kind == "query" else []))
    if "NAME" not in expected or last.kind in _NEW_NAME_AFTER:
        return keywords
    if last.kind != "NAME" and last.text in _KINDS_AFTER:
        return _names(cursor, *_KINDS_AFTER[last.text])
    if "NUMBER" not in expected:
        in_head = cursor.at(0).kind in DECLARATION_WORDS and cursor.open_brackets == [2]
        return (_names(cursor, "logvar") if in_head else _names(cursor)) + keywords
    values = _values(cursor, _compared(cursor))
    offered = {item.label for item in values}
    if cursor.at(0).kind == "prob" and last.kind in ("=", ":", "then", "else"):
        keywords.append(types.CompletionItem("uniform", kind=Kind.Function, documentation=UNIFORM))
    return values + _arguments(cursor) + _functions() + [item for item in keywords if item.label not in offered]


def _compared(cursor: Cursor) -> Symbol | None:
    """What stands to the left of the `=`, the comparison or the `in {` that the cursor follows."""
    in_set = cursor.open_brackets and cursor.at(cursor.open_brackets[-1]).kind == "{"
    operator = cursor.open_brackets[-1] - 1 if in_set else len(cursor.before) - 1
    kind = cursor.at(operator).kind
    if kind not in ("==", "!=", "in") and not (kind == "=" and cursor.at(0).kind in ("observe", "fix", "restrict")):
        return None
    depth = 0
    for token in reversed(cursor.before[:operator]):
        depth += (token.kind == ")") - (token.kind == "(")
        if not depth and token.kind not in ("(", "not"):
            return cursor.named(token)
    return None


def _arguments(cursor: Cursor) -> Items:
    """The names, led by the logvars and constants that fit if this is the start of an argument."""
    bracket = cursor.open_brackets[-1] if cursor.open_brackets else 0
    called = cursor.named(cursor.at(bracket - 1)) if cursor.at(bracket).kind == "(" else None
    index = commas(cursor.before[bracket + 1 :])
    if not called or index >= len(called.logvars) or cursor.at(-1).kind not in "(,":
        return _names(cursor)
    logvar = called.logvars[index]
    names = cursor.document.names
    fitting = [item for item in _names(cursor, "logvar", "data") if names[item.label].range is logvar.domain]
    if called.kind not in ("prv", "action", "resource"):
        ranges = ((item, names[item.label].range) for item in _names(cursor, "prv", "action"))
        fitting += [item for item, among in ranges if among is not None and stranger(among, logvar.domain) is None]
    constants = _values(cursor, names.get(logvar.name)) if logvar.domain.kind == "word" else []
    return fitting + constants + _names(cursor, "param")


def _values(cursor: Cursor, symbol: Symbol | None) -> Items:
    if symbol is None or (among := symbol.range) is None:
        return []
    labels = among.labels(np.arange(min(among.size, MOST_VALUES)))
    spelt = [f'"{label}"' if label in cursor.document.names else spell(label, among) for label in labels]
    return [types.CompletionItem(label, kind=Kind.EnumMember, detail=symbol.name) for label in spelt]


def _names(cursor: Cursor, *kinds: str) -> Items:
    return [
        types.CompletionItem(symbol.name, kind=STYLES[symbol.kind].item, detail=f"{symbol.kind} {symbol.signature}")
        for symbol in cursor.document.names.values()
        if (not kinds or symbol.kind in kinds) and (symbol.span.line, symbol.span.column) < (cursor.line, cursor.column)
    ]


def _functions() -> Items:
    return [
        types.CompletionItem(name, kind=Kind.Function, detail=f"{name}({', '.join(arguments)})", documentation=meaning)
        for name, (arguments, meaning) in FUNCTIONS.items()
    ]


def _keywords(*words: str) -> Items:
    return [types.CompletionItem(word, kind=Kind.Keyword, documentation=KEYWORDS.get(word)) for word in words]
