"""Text to tokens. Any text can be split: what belongs to no token becomes one of kind BAD, which no rule accepts."""

import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from pdecm.grammar.diagnostics import Span

DECLARATION_WORDS = ("param", "logvar", "prv", "action", "data", "relation", "let", "resource")
STATEMENT_WORDS = (
    *DECLARATION_WORDS,
    *("prob", "parfactor", "utility", "restrict", "require", "fix", "observe"),
    *("query", "solve", "sampling", "scenario"),
)
MEASURES = ("expected", "cvar")
OPERATOR_WORDS = ("in", "if", "then", "else", "and", "or", "not")
RESERVED = frozenset((*STATEMENT_WORDS, *OPERATOR_WORDS, "where", "from", "for", "true", "false", "bool", "_"))
OPERATORS = frozenset(("=>", "==", "!=", "<=", ">=", "..", *"<>+-*/%^=|~"))
OPERAND_ENDS = frozenset(("NAME", "NUMBER", "STRING", "true", "false", "bool", "_", *")]}"))
CLOSERS = {"(": ")", "[": "]", "{": "}"}

# Anything beyond ASCII may be part of a word, since `\w` leaves out combining marks; `str.isidentifier` then decides.
_LETTER = r"[^\s\x00-/:-@\[-^`{-\x7f]"
_NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
# These two are compiled when first used, which a network never needs.
_TOKEN = (
    rf"(\s*)(?:({_NUMBER})(?!{_LETTER}|\.(?!\.))|(\.\.+|[=!<>]=|=>|[0-9](?:{_LETTER}|\.(?!\.))*|{_LETTER}+"
    r"""|"[^"]*"?|'[^']*'|#.*|&&|\|\||\*\*|//|/\*|<>|=<|->|:=|\S))"""
)
_STATEMENT = "|".join(STATEMENT_WORDS)
# No statement starts at a `utility` that is an operand, or at a reserved word that is misused as a constant.
_START = (
    rf"\n[^\S\n]*+(?!utility(?:\s|#.*)*+(?:\Z|[-+*/^<>)]|[=!]=|(?:{_STATEMENT})\s))"
    rf"(?:{_STATEMENT})(?!{_LETTER}|\s*[,:=}}\])])"
)

_FIXED = {text: text for text in (*RESERVED, *OPERATORS, *"()[]{},:;")}
_BEFORE_SET = frozenset(("in", ":", "=", "!=", ",", "{", "BREAK"))
_ROW_GOES_ON_AFTER = frozenset((*OPERATORS, *OPERATOR_WORDS, "where", "from", ",", ":", "{", "BREAK"))
_ROW_GOES_ON_BEFORE = frozenset(("then", "else", "and", "or", "where", "}", ";"))


class Token(Struct, gc=False):
    kind: str  # NAME, NUMBER, STRING, COMMENT, BREAK, END, BAD, or the text of a reserved word or a symbol
    text: str
    line: int
    column: int
    end_column: int

    @property
    def span(self) -> Span:
        return Span(self.line, self.column, self.line, self.end_column)


def with_plain_line_ends(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def paragraphs(text: str) -> Iterator[tuple[str, int]]:
    """Cut before each line that starts a statement, so that a slip stays in its piece. Gives each one's first line."""
    start = 0
    line = 1
    for match in re.finditer(_START, text):
        piece = text[start : match.start()]
        yield piece, line
        start = match.start() + 1
        line = line + piece.count("\n") + 1
    yield text[start:], line


def scan(text: str, first_line: int = 1) -> list[Token]:
    """Every token as written, comments too."""
    tokens = []
    pattern = re.compile(_TOKEN)
    for line, content in enumerate(text.split("\n"), first_line):
        end = 1
        for space, number, other in pattern.findall(content.rstrip()):
            column = end + len(space)
            written = number or other
            end = column + len(written)
            kind = "NUMBER" if number else _FIXED.get(other) or ("NAME" if other.isidentifier() else _kind(other))
            tokens.append(Token(kind, written, line, column, end))
    if "utility" in text and any(name in text for name in MEASURES):
        _name_the_total_utility(tokens)
    return tokens


def _name_the_total_utility(tokens: list[Token]) -> None:
    """Within the brackets of `expected` or `cvar`, the word `utility` is a name."""
    depth = 0
    for before, token in pairwise(without_comments(tokens)):
        if token.kind == "(" and (depth or before.text in MEASURES):
            depth += 1
        elif token.kind == ")" and depth:
            depth -= 1
        elif token.kind == "utility" and depth:
            token.kind = "NAME"


def _kind(text: str) -> str:
    if text[0] == "#":
        return "COMMENT"
    return "STRING" if len(text) > 1 and text[0] == text[-1] == '"' else "BAD"


def without_comments(tokens: list[Token]) -> list[Token]:
    return [token for token in tokens if token.kind != "COMMENT"]


def opens_block(before: Token) -> bool:
    """Whether a `{` after this token starts rows, and not a set."""
    return before.kind not in _BEFORE_SET


def with_breaks(code: list[Token]) -> list[Token]:
    """Put one BREAK between two rows of a block, in the place of the line breaks and `;` there."""
    marked: list[Token] = []
    in_block = False
    depth = 0
    last = Token("BREAK", "", 0, 0, 0)
    for token in code:
        kind = token.kind
        if in_block and depth == 1:
            if kind == ";":
                if last.kind not in ("{", "BREAK"):
                    marked.append(last := Token("BREAK", ";", token.line, token.column, token.end_column))
                continue
            if kind == "}" and last.kind == "BREAK":
                marked.pop()
            elif token.line != last.line and last.kind not in _ROW_GOES_ON_AFTER and kind not in _ROW_GOES_ON_BEFORE:
                marked.append(last := Token("BREAK", "", last.line, last.end_column, last.end_column))
        if kind in CLOSERS:
            if not depth:
                in_block = kind == "{" and opens_block(last)
            depth += 1
        elif kind in ")]}":
            depth -= 1
        marked.append(last := token)
    return marked


def with_keywords(code: list[Token]) -> list[Token]:
    """Give the kind KEYWORD to each unreserved word that is used as one. `code` has its breaks, and need not parse."""
    marked: list[Token] = []
    statement = None
    last = Token("BREAK", "", 0, 0, 0)
    for token in code:
        if token.kind in STATEMENT_WORDS:
            statement = token.kind
        elif token.kind == "NAME" and (
            last.kind in OPERAND_ENDS
            or last.kind == "solve"
            or (last.kind == "KEYWORD" and last.text in ("at", "with", "criterion"))
            or (last.kind == "KEYWORD" and (last.text, token.text) in (("by", "priority"), ("priority", "over")))
            or (statement == "sampling" and last.kind in ("{", "BREAK") and marked[-2:][0].kind != "in")
            or (statement == "sampling" and _ends_a_phrase(marked, token))
            or (statement == "data" and last.kind == ":" and token.text == "number")
        ):
            token = Token("KEYWORD", token.text, token.line, token.column, token.end_column)
        marked.append(last := token)
    return marked


def _ends_a_phrase(before: list[Token], word: Token) -> bool:
    """`from lonlat`, `per round` or `(0, 0) and back`."""
    last = before[-1]
    if (last.text, word.text) == ("and", "back"):
        return next(token.text for token in reversed(before) if token.kind in ("from", "BREAK", "sampling")) == "from"
    return last.kind != "NAME" and (last.text, word.text) in (("from", "lonlat"), ("per", "round"))


def classified(text: str) -> list[Token]:
    """Every token as written, with the keywords marked: what colouring needs."""
    tokens = []
    for paragraph, line in paragraphs(text):
        written = scan(paragraph, line)
        marked = with_keywords(with_breaks(without_comments(written)))
        keywords = {(token.line, token.column): token for token in marked if token.kind == "KEYWORD"}
        tokens += [keywords.get((token.line, token.column), token) for token in written] if keywords else written
    return tokens
