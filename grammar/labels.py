"""Which comment is the label of which statement. docs/language.md states the rules."""

import re
from collections.abc import Iterator

from pdecm.grammar import tree
from pdecm.grammar.source import printable
from pdecm.grammar.tokens import STATEMENT_WORDS

LONGEST = 100  # characters of a label

_SHORT = 60  # characters of a label that directly follows the file's opening words
_LIMITS = tree.Restrict, tree.Require
_UNLABELLED = tree.Prob, tree.Pin, tree.Event, tree.Solve
_NAME = r"[^\W\d]\w*"
# These are compiled when first used, which a model with no comment never needs.
_CODE = (
    rf"(?:{'|'.join(STATEMENT_WORDS)}) (?:{_NAME}(?:\(| ?[=~|{{<>]| ?!=|: (?:bool|number|\{{|-?\d+\.\.))"
    rf"|{_NAME}(?:, {_NAME})* (?:in (?:\{{|\S+\.\.)|from (?:\"|\w+\[)))"
    r"|solve (?:meu|relia|map|logz)\b|query (?:utility|[A-Z]\w*)$|(?:TODO|FIXME|XXX)\b"
)
_BANNER = r"#|[-=*~_─═]{2}|.*[-=*~_#─═]{3}$"
_SECTION = (
    r"(?i)(?:the )?(?:param(?:eter)?s|settings|assumptions|inputs|data|domains|logvars|populations|(?:random )?"
    r"variables|prvs|actions|decisions|utilities|resources|restrictions|constraints|requirements|queries|scenarios)\.?"
)


def labelled(file: tree.File) -> Iterator[tuple[tree.Statement, str]]:
    """Each statement that has a label, with it."""
    if not file.comments:
        return
    comments = {comment.span.line: comment.text[1:].rstrip() for comment in file.comments}
    lines = file.text.split("\n")
    code = {comment.span.line: lines[comment.span.line - 1][: comment.span.column - 1] for comment in file.comments}
    statements = sorted((*file.statements, *file.set_aside), key=lambda statement: statement.span.line)
    for at, statement in enumerate(statements):
        if isinstance(statement, _UNLABELLED):
            continue
        following = statements[at + 1] if at + 1 < len(statements) else None
        top = statements[at - 1].span.end_line + 1 if at else 1
        beside = _words(comments.get(_line_beside(statement, following, code), ""))
        if label := beside or _above(statement, following, comments, top, opens_file=not at):
            yield statement, _shortened(label)


def _line_beside(statement: tree.Statement, following: tree.Statement | None, code: dict[int, str]) -> int:
    """The line whose closing comment is about the whole statement, or 0. `code` is what stands before each comment."""
    first, last = statement.span.line, statement.span.end_line
    taken = following.span.line if following else 0  # a comment belongs to the last statement on its line
    if first == last:
        return 0 if first == taken else first
    own = [line for line in range(first, last + 1) if code.get(line, "").strip() and line != taken]
    for line in own:
        if code[line].rstrip().endswith("{") or code[line].strip() == "}":
            return line
    is_within_set = own == [first] and code[first].count("{") > code[first].count("}")
    return own[0] if own in ([first], [last]) and not is_within_set else 0  # several are about its parts


def _above(
    statement: tree.Statement, following: tree.Statement | None, comments: dict[int, str], top: int, opens_file: bool
) -> str:
    """The comment on the line above, with the earlier lines of its sentence. None is higher than `top`."""
    end = start = statement.span.line - 1
    if end < top or end not in comments or re.match(_BANNER, comments[end].strip()) or statement.span.origin.line:
        return ""
    while start > top and _runs_on(comments.get(start - 1, ""), comments[start]):
        start -= 1
    text = _words(" ".join([comments[line] for line in range(start, end + 1)]))
    if start < end and _shortened(text).endswith("…"):  # an explanation
        return ""
    if opens_file and all(line in comments for line in range(min(comments), start)):
        is_prose = start == min(comments) or len(text) > _SHORT or re.search(r"[.?!:]", text)
        return "" if is_prose else text
    if text.endswith(":") or re.fullmatch(_SECTION, text):
        return "" if _heads_others(statement, following) or not text.endswith(":") else text
    is_sentence = text.endswith(".") and not isinstance(statement, _LIMITS)
    return "" if is_sentence and _heads_others(statement, following) else text


def _runs_on(before: str, line: str) -> bool:
    """Whether one sentence is wrapped over the two lines."""
    if not _words(before) or before.endswith((".", "?", "!", ":")) or re.match(_BANNER, before.strip()):
        return False
    return not line.lstrip()[:1].isupper() or before.endswith((",", ";")) or len(before) > _SHORT


def _heads_others(statement: tree.Statement, following: tree.Statement | None) -> bool:
    """Whether one more of its kind stands on the very next line."""
    if following is None or following.span.line > statement.span.end_line + 1:
        return False
    return type(following) is type(statement) and getattr(following, "kind", "") == getattr(statement, "kind", "")


def _words(comment: str) -> str:
    """Empty for code that is commented out, a reminder, or what has no letter."""
    text = " ".join(printable(comment).lstrip("# ").split())
    return text if any(map(str.isalpha, text)) and not re.match(_CODE, text) else ""


def _shortened(text: str) -> str:
    """Without its full stop. Of a long one, the first sentence or as many words as fit."""
    if len(text) > LONGEST:
        text = re.split(r"(?<=\w{3})[.;] ", text, maxsplit=1)[0]
    if len(text) > LONGEST:
        return text[:LONGEST].rsplit(" ", 1)[0].rstrip(",;:") + "…"
    return text if text.endswith("..") else text.rstrip(".:")
