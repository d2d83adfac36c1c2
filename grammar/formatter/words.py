"""A file's tokens, each with its comments, the space before it, and how good a place that is to break a line."""

from msgspec import Struct

from pdecm.grammar.formatter.lines import CodeLine
from pdecm.grammar.tokens import (
    CLOSERS,
    OPERAND_ENDS,
    Token,
    opens_block,
    scan,
    with_breaks,
    with_keywords,
    without_comments,
)
from pdecm.grammar.tree import File

# Where to break, best first. A row ends at a line break unless an operator or a comma trails, so those trail always.
CLAUSE = 0
BRANCH = 1
NEVER = 1_000_000
_BEFORE = {"where": CLAUSE, "for": CLAUSE, "else": BRANCH, "then": 3}
_CLAUSE_WORDS = ("from", "given", "by", "uses", "at", "per", "with")  # outside rows only
_AFTER = {
    ",": 2,
    **{"=>": 4, "or": 5, "and": 6},
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), 7),
    **{"+": 8, "-": 8, "*": 9, "/": 9, "%": 9, "=": 10},
}
COSTS_A_DEPTH = 11


class SpacedWord(Struct):
    kind: str  # a token's, or BLOCK and END_BLOCK for the braces round rows
    text: str
    depth: int  # of brackets, within its statement or row; a bracket counts as outside itself
    space: int
    break_cost: int
    above: list[CodeLine]  # comments on their own lines, and blank lines
    comment: str = ""


def statements_of(file: File) -> tuple[list[list[SpacedWord]], list[CodeLine]]:
    """The words of each statement, and the comments that follow the last."""
    tokens = scan(file.text)
    code = with_keywords(with_breaks(without_comments(tokens)))
    starts = {(statement.span.line, statement.span.column) for statement in file.statements}
    groups: list[list[Token]] = []
    for token, following in zip(code, [*code[1:], None], strict=False):
        if (token.line, token.column) in starts and token.kind != "BREAK":
            groups.append([])
        if not (token.kind == "," and following and following.kind in "]}"):
            groups[-1].append(token)
    statements = [_words(group) for group in groups]
    placed = {
        (token.line, token.column): word
        for group, words in zip(groups, statements, strict=True)
        for token, word in zip(group, words, strict=True)
        if token.kind != "BREAK"
    }
    return statements, _attach_comments(tokens, placed)


def _attach_comments(tokens: list[Token], words: dict[tuple[int, int], SpacedWord]) -> list[CodeLine]:
    above: list[CodeLine] = []
    last_word = None
    last_word_line = 0
    last_line = 0
    for token in tokens:
        word = words.get((token.line, token.column))
        if token.line > last_line + 1 and (not above or above[-1].comment) and (word or token.kind == "COMMENT"):
            above.append(CodeLine())
        last_line = token.line
        if word:
            word.above = above
            above = []
            last_word = word
            last_word_line = token.line
        elif token.kind == "COMMENT":
            if last_word and last_word_line == token.line:
                last_word.comment = token.text
            else:
                above.append(CodeLine(comment=token.text))
    return above


def _words(tokens: list[Token]) -> list[SpacedWord]:
    words: list[SpacedWord] = []
    depth = 0
    in_rows = False
    is_sign = False
    for last, token in zip([tokens[0], *tokens], tokens, strict=False):
        kind = token.kind
        if not depth and (kind == "}" or (kind == "{" and not in_rows and opens_block(last))):
            in_rows = kind == "{"
            kind = "BLOCK" if in_rows else "END_BLOCK"
        depth -= kind in ")]}"
        cost = None if is_sign else _break_cost(last, token, in_rows and not depth)
        space = 0 if is_sign or (kind == token.kind and _is_tight(last, token)) else 1
        words.append(
            SpacedWord(kind, token.text, depth, space, NEVER if cost is None else depth * COSTS_A_DEPTH + cost, [])
        )
        depth += kind in CLOSERS
        is_sign = kind == "-" and last.kind not in OPERAND_ENDS
    return words


def _is_tight(last: Token, token: Token) -> bool:
    return (
        last.kind in ("(", "[", "{", "^")
        or (last.kind == ".." and not token.text.startswith("."))
        or token.kind in (")", "]", "}", ",", ":", "..", "^")
        or (token.kind in "([" and last.kind in ("NAME", "STRING"))
        or (token.kind == "(" and last.text == "lonlat")
    )


def _break_cost(last: Token, token: Token, in_row: bool) -> int | None:
    if token.text in _CLAUSE_WORDS and token.kind != "NAME" and not in_row:
        return CLAUSE
    return _BEFORE.get(token.kind, _AFTER.get(last.kind))
