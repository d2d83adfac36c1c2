"""Text to a syntax tree, with one diagnostic for each statement that does not parse."""

from typing import Any

from pdecm.grammar import limits
from pdecm.grammar.diagnostics import Diagnostic, ModelError, Span
from pdecm.grammar.plain import plain_statement
from pdecm.grammar.tokens import Token, paragraphs, scan, with_breaks, with_plain_line_ends, without_comments
from pdecm.grammar.tree import Comment, Expr, File, moved

Parsed = tuple[File, tuple[Diagnostic, ...]]
ParagraphCache = dict[tuple[str, int], Parsed]

_LONG = 10_000  # characters, which take Lark about a twentieth of a second


def parse(text: str, cache: ParagraphCache | None = None) -> Parsed:
    """A bad statement is left out, and what it would declare is in `File.lost`. Raises only LimitError.

    An editor passes the same `cache` for each version of a file, so that only what changed is parsed again.
    """
    limits.check_size(len(text))
    text = with_plain_line_ends(text)
    cache = {} if cache is None else cache
    without_errors = {code: (file, line) for (code, line), (file, errors) in cache.items() if not errors}

    def parsed(code: str, line: int) -> Parsed:
        if code in without_errors:
            file, old_line = without_errors[code]
            return moved(file, line - old_line), ()
        return _parse_paragraph(code, line)

    parts = {paragraph: cache.get(paragraph) or parsed(*paragraph) for paragraph in paragraphs(text)}
    cache.clear()
    cache.update(parts)
    return _join(list(parts.values()), text)


def parse_to_run(text: str) -> Parsed:
    """As `parse`, but a long model's tables of literals are read as wholes, which an editor has no use for."""
    if len(text) < _LONG:
        return parse(text)
    from pdecm.grammar.literal_tables import literal_table

    limits.check_size(len(text))
    text = with_plain_line_ends(text)
    parts: list[Parsed] = []
    for code, line in paragraphs(text):
        table = literal_table(code, line)
        parts.append((File((table,), ()), ()) if table else _parse_paragraph(code, line))
    return _join(parts, text)


def parse_expression(text: str) -> Expr:
    """Raises ModelError, with spans that count within `text`."""
    limits.check_size(len(text))
    expression: Expr = _run("expression", scan(with_plain_line_ends(text)))
    return expression


def _parse_paragraph(text: str, line: int) -> Parsed:
    limits.check_length(text, line)
    before, sign, label = (text.rstrip(), "", "") if '"' in text else text.rstrip().partition("#")
    if "\n" not in before + label and (plain := plain_statement(before.rstrip(), line)):
        span = Span(line, len(before) + 1, line, len(before) + len(label) + 2)
        return File((plain,), (Comment(span, sign + label),) if sign else ()), ()
    code = scan(text, line)
    comments: tuple[Comment, ...] = ()
    if "#" in text:
        comments = tuple(Comment(token.span, token.text) for token in code if token.kind == "COMMENT")
        code = without_comments(code)
    if "{" in text:
        code = with_breaks(code)
    try:
        return File(tuple(_run("statements", code)) if code else (), comments), ()
    except ModelError as error:
        from pdecm.grammar.recovery import declared_names, whole_lines_before

        good = whole_lines_before(error.diagnostics[0], code)
        statements = tuple(_run("statements", code[:good])) if good else ()
        return File(statements, comments, declared_names(code[good:])), error.diagnostics


def _join(parts: list[Parsed], text: str) -> Parsed:
    file = File(
        tuple([statement for part, _ in parts for statement in part.statements]),
        tuple([comment for part, _ in parts for comment in part.comments]),
        tuple([name for part, _ in parts for name in part.lost]),
        text,
    )
    return file, tuple([diagnostic for _, diagnostics in parts for diagnostic in diagnostics])


def _run(start: str, code: list[Token]) -> Any:
    from pdecm.grammar.lalr import UnexpectedTokenError, lalr_parser

    line, column = (code[-1].line, code[-1].end_column) if code else (1, 1)
    tokens = [*code, Token("END", "", line, column, column)]
    deep = limits.may_be_deep(code)
    if deep:
        limits.check_brackets(code)
    try:
        result = lalr_parser().run(start, tokens)
    except UnexpectedTokenError as error:
        from pdecm.grammar.mistakes import explain

        raise ModelError(explain(start, tokens, tokens.index(error.token))) from None
    if deep:
        limits.check_depth(result if isinstance(result, list) else [result])
    return result
