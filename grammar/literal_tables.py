"""A table of nothing but constants and numbers, read as a whole. A node for each number would take seconds."""

import re

from msgspec import DecodeError, json

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Span
from pdecm.grammar.plain import CONSTANT, NAME, with_table
from pdecm.grammar.tokens import RESERVED

_NAMES = rf"{NAME}(?:, {NAME})*+"
_HEAD = re.compile(rf"(?:prob ({NAME}) \| ({_NAMES})|parfactor ({NAME})\(({_NAMES})\)) \{{\n")
_ROW = re.compile(rf" *+((?:(?:{CONSTANT}), *+)*+(?:{CONSTANT})): *+(\[[^\]]*+\]|[-+.e0-9]++)\n")
_PATTERN = re.compile(CONSTANT)
_ENTRIES = json.Decoder(list[float | list[float]])  # JSON's numbers are among the language's
_NO_PATTERNS = RESERVED - {"true", "false", "_"}


def literal_table(text: str, line: int) -> tree.Statement | None:
    """The statement of this paragraph, if it is such a table with one row a line."""
    text = text.rstrip()
    if not (head := _HEAD.match(text)) or not RESERVED.isdisjoint(re.findall(NAME, head[0])[1:]):
        return None
    *parts, closing = _ROW.split(text[head.end() :])
    if closing != "}" or not parts or any(parts[::3]):
        return None
    try:
        entries = _ENTRIES.decode(f"[{','.join(parts[2::3])}]")
    except DecodeError:
        return None
    patterns = list(map(_PATTERN.findall, parts[1::3]))
    if not all(map(_NO_PATTERNS.isdisjoint, patterns)):
        return None
    span = Span(line, head.end() - 1, line + text.count("\n"), 2)
    return with_table(head[0].removesuffix(" {\n"), tree.LiteralTable(span, patterns, entries, text))
