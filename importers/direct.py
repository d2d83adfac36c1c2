"""A network as a syntax tree, whose tables are arrays: none of its numbers is written out or parsed again."""

from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Origin, Span
from pdecm.grammar.parser import parse
from pdecm.grammar.plain import plain_statement, with_table
from pdecm.importers.description import Statement, paragraphs
from pdecm.importers.network import ImportedNetwork


def syntax_tree(network: ImportedNetwork) -> tree.File:
    """Its text is an outline, with a line for each statement and no table. Each span knows its place in the file."""
    described = [statement for paragraph in paragraphs(network) for statement in paragraph]
    statements = [_parsed(statement, line, _origin(statement, network)) for line, statement in enumerate(described, 1)]
    comments = [
        tree.Comment(parsed.span, f"# {statement.comment}")
        for statement, parsed in zip(described, statements, strict=True)
        if statement.comment
    ]
    return tree.File(tuple(statements), tuple(comments), (), "\n".join([statement.text for statement in described]))


def _origin(statement: Statement, network: ImportedNetwork) -> Origin:
    if statement.is_evidence:
        return Origin(network.evidence_file, 1, 1)
    return Origin("", statement.span.line, statement.span.column) if statement.span else Origin("", 1, 1)


def _parsed(statement: Statement, line: int, origin: Origin) -> tree.Statement:
    if statement.table:
        span = Span(line, 1, line, len(statement.text) + 1, origin)
        return with_table(statement.text, tree.Numbers(span, statement.table.numbers))
    if plain := plain_statement(statement.text, line, origin):
        return plain
    file, errors = parse(statement.text)
    if errors:
        raise ModelError.at(statement.span, f"this cannot be imported: {errors[0].message}")
    [parsed] = tree.moved(file, line - 1, origin).statements
    return parsed
