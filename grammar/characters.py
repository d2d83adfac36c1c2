"""Why a stretch of text is no token, and what was probably meant."""

import re
import unicodedata

from pdecm.grammar.diagnostics import Diagnostic, Edit, Span
from pdecm.grammar.tokens import Token

_FOREIGN = {
    **{"&&": "and", "&": "and", "||": "or", "!": "not", "**": "^"},
    **{"<>": "!=", "=<": "<=", "->": "=>", ":=": "=", "...": "..", "//": "#", "/*": "#"},
}
_LOOKALIKES = {
    **dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-"),
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{DIVISION SIGN}": "/",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{HORIZONTAL ELLIPSIS}": "..",
    "\N{ELEMENT OF}": "in",
    "\N{LOGICAL AND}": "and",
    "\N{LOGICAL OR}": "or",
    "\N{NOT SIGN}": "not",
    "\N{RIGHTWARDS DOUBLE ARROW}": "=>",
    "\N{SUPERSCRIPT TWO}": "^2",
}
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019\u00ab\u00bb"


def replacement(message: str, span: Span, text: str, hint: str | None = None) -> Diagnostic:
    shown = text.strip()
    title = f"Write `{shown}`" if shown else "Remove it"
    return Diagnostic(message, span, hint or title[0].lower() + title[1:], fix=Edit(title, span, text))


def explain_bad(token: Token) -> Diagnostic:
    text = token.text
    span = token.span
    if text in _FOREIGN:
        meant = _FOREIGN[text]
        hint = "a comment starts with `#`, and runs to the end of its line" if meant == "#" else None
        return replacement(f"`{text}` is not part of the language", span, "not " if meant == "not" else meant, hint)
    if text[0] == '"':
        if text[-1] in _CURLY_QUOTES or any(quote in text for quote in _CURLY_QUOTES[:2]):
            return Diagnostic("this string ends with a curly quote", span, 'end it with a straight one: `"`')
        return Diagnostic("this string is never closed", span, 'end it with `"` on the same line')
    if text[0] == "'" and len(text) > 1:
        return replacement("a string takes double quotes", span, f'"{text[1:-1]}"')
    for offset, character in enumerate(text):
        if not f"a{character}".isidentifier() and not (character == "." and text[0].isdigit()):
            column = token.column + offset
            return _explain_character(character, Span(token.line, column, token.line, column + 1))
    if re.fullmatch(r"[0-9]+\.|[0-9_]+(\.[0-9]+)?", text):
        return replacement(f"`{text}` is not a number", span, text.replace("_", "").rstrip("."))
    return Diagnostic(
        f"`{text}` is neither a number nor a name",
        span,
        f'numbers look like 3, 0.5 or 1e-3, and a product needs its `*`; for a constant, write "{text}"',
    )


def _explain_character(character: str, span: Span) -> Diagnostic:
    code = f"U+{ord(character):04X}"
    name = f"{code}, {unicodedata.name(character, 'a control character').lower()}"
    if character in _CURLY_QUOTES:
        return replacement(f"`{character}` is a curly quote", span, '"', 'a string takes straight quotes: `"`')
    if not character.isprintable():
        return replacement(f"there is an invisible character here ({name})", span, "")
    message = f"`{character}` {'' if character.isascii() else f'({name}) '}is not part of the language"
    plain = _LOOKALIKES.get(character) or unicodedata.normalize("NFKC", character)
    if plain != character and plain.isascii():
        return replacement(message, span, f" {plain} " if plain.isalpha() else plain)
    hints = {
        "\\": "a statement may run over several lines as it is",
        ".": 'a range takes two dots, as in `1..5`; a file name takes quotes, as in `"staff.csv"`',
    }
    return Diagnostic(message, span, hints.get(character, "remove it, or put the text that holds it in double quotes"))
