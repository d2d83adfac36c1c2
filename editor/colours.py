"""Semantic tokens. They cover keywords and literals too, so an editor needs no grammar of its own."""

from lsprotocol import types

from pdecm.editor.document import Document
from pdecm.editor.vocabulary import FUNCTIONS, STYLES
from pdecm.grammar.tokens import OPERATORS, RESERVED, Token, classified

_BY_KIND = {
    **dict.fromkeys((*RESERVED, "KEYWORD"), "keyword"),
    **dict.fromkeys(("true", "false", "_"), "enumMember"),
    **dict.fromkeys(OPERATORS, "operator"),
    **{"bool": "type", "NUMBER": "number", "STRING": "string", "COMMENT": "comment"},
}
LEGEND = types.SemanticTokensLegend(
    sorted({*_BY_KIND.values(), *(style.token for style in STYLES.values())}), ["declaration"]
)
_NUMBERS = {name: number for number, name in enumerate(LEGEND.token_types)}


def semantic_tokens(document: Document) -> types.SemanticTokens:
    data: list[int] = []
    last_line = 1
    last_start = 0
    for token in classified(document.parsed[0].text):
        colour, is_declaration = _of_name(document, token) if token.kind == "NAME" else (_BY_KIND.get(token.kind), 0)
        if colour:
            start = document.character(token.line, token.column)
            length = document.character(token.line, token.end_column) - start
            offset = start - last_start if token.line == last_line else start
            data += token.line - last_line, offset, length, _NUMBERS[colour], is_declaration
            last_line = token.line
            last_start = start
    return types.SemanticTokens(data)


def _of_name(document: Document, token: Token) -> tuple[str, int]:
    span = token.span
    if symbol := document.symbols_by_place.get(span) or document.names.get(token.text):
        return STYLES[symbol.kind].token, int(span == symbol.span)
    is_call = token.text in FUNCTIONS and document.line(token.line).startswith("(", token.end_column - 1)
    is_uniform = token.text == "uniform" and not document.has_value(token.text)
    return "function" if is_call or is_uniform else "enumMember", 0
