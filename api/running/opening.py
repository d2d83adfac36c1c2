"""From a path to a syntax tree: a model's file or another tool's network, with any statements that are added."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from pdecm.datafiles.reading import Reading
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, Origin, UsageError
from pdecm.grammar.parser import parse, parse_to_run
from pdecm.grammar.source import Source
from pdecm.importers.files import NetworkFile, read_model_or_network

_TASKS = tree.Query, tree.Solve, tree.Sampling


class ParsedSource(Source, frozen=True, kw_only=True):
    """`text` is what the tree's spans count in. A span with an origin is shown as coming from there."""

    file: tree.File
    syntax: tuple[Diagnostic, ...] = ()
    readings: tuple[Reading, ...] = ()  # of a network's files
    beside: tuple[Path, ...] = ()  # those of them that were not named


def read(path: Path) -> Source:
    """A name that ends in `.pdecm` is a model's. Any other file is told by its content."""
    return Source.read(path) if path.suffix == ".pdecm" else read_model_or_network(path)


def parsed(source: Source) -> ParsedSource:
    if isinstance(source, ParsedSource):
        return source
    if isinstance(source, NetworkFile):
        from pdecm.importers.direct import syntax_tree
        from pdecm.importers.formats import read_network

        network = read_network(source)
        file = syntax_tree(network)
        beside = (source.evidence.path,) if source.evidence and source.evidence.path else ()
        return ParsedSource(file.text, source.path, file=file, readings=tuple(network.readings), beside=beside)
    file, syntax = parse_to_run(source.text)
    return ParsedSource(source.text, source.path, file=file, syntax=syntax)


def with_statements(source: ParsedSource, statements: Sequence[str], name: str) -> ParsedSource:
    """If one is a task, the model's own are set aside. Messages count the statements as the lines of a file `name`."""
    if not statements:
        return source
    own = source.file
    texts = [own.text]
    added: list[tree.File] = []
    syntax = list(source.syntax)
    for number, statement in enumerate(statements, 1):
        file, errors = parse(statement)
        if not file.statements and not errors:
            raise UsageError.at(None, f"{name} takes a statement, such as `solve map`, and not `{statement}`")
        lines = sum(text.count("\n") + 1 for text in texts)
        added.append(tree.moved(file, lines, Origin(name, number)))
        syntax += (tree.moved(error, lines, Origin(name, number)) for error in errors)
        texts.append(file.text)
    new = [statement for file in added for statement in file.statements]
    dropped = _TASKS if any(isinstance(statement, _TASKS) for statement in new) else ()
    whole = tree.File(
        (*(statement for statement in own.statements if not isinstance(statement, dropped)), *new),
        (*own.comments, *(comment for file in added for comment in file.comments)),
        (*own.lost, *(lost for file in added for lost in file.lost)),
        "\n".join(texts),
        (*own.set_aside, *(statement for statement in own.statements if isinstance(statement, dropped))),
    )
    return replace(source, text=whole.text, file=whole, syntax=tuple(syntax))
