"""A network as the text of a model."""

from collections import Counter
from collections.abc import Iterator, Sequence

from pdecm.common.arrays import Floats
from pdecm.grammar.diagnostics import LimitError
from pdecm.grammar.formatter import format_text
from pdecm.grammar.limits import MAX_CHARACTERS
from pdecm.importers.description import Statement, paragraphs
from pdecm.importers.names import one_line
from pdecm.importers.network import ImportedNetwork

_WORTH_A_DEFAULT = 4  # alike rows
_NO_TITLES = ("", "unknown", "unnamed", "network", "mynetwork")


def write_model(network: ImportedNetwork) -> str:
    title = "" if network.title.lower() in _NO_TITLES else f"{network.title}. "
    files = " and ".join(each.file for each in network.readings)
    heading = [f"# {one_line(line)}" for line in (f"{title}Imported from {files}.", *network.notes)]
    written = ([line for statement in paragraph for line in _lines(statement)] for paragraph in paragraphs(network))
    text = "\n\n".join(map("\n".join, (heading, *written))) + "\n"
    if len(text) <= MAX_CHARACTERS:
        text = format_text(text)
    if len(text) > MAX_CHARACTERS:
        message = f"the model would have {len(text):,} characters; the limit is {MAX_CHARACTERS:,}"
        raise LimitError.at(None, message, "run the file as it is, with `pdecm run`")
    return text


def _lines(statement: Statement) -> list[str]:
    comment = statement.comment and f"  # {statement.comment}"
    if (table := statement.table) is None:
        return [statement.text + comment]
    if not table.labels:
        return [f"{statement.text} = {_entry(table.numbers)}{comment}"]
    rows = [(pattern, _entry(entry)) for pattern, entry in _rows(table.labels, table.numbers)]
    common, count = Counter(entry for _, entry in rows).most_common(1)[0]
    if count >= max(_WORTH_A_DEFAULT, len(rows) / 3):
        rows = [*(row for row in rows if row[1] != common), (("_",) * len(table.labels), common)]
    return [f"{statement.text} {{{comment}", *(f"  {', '.join(pattern)}: {entry}" for pattern, entry in rows), "}"]


def _rows(labels: Sequence[Sequence[str]], table: Floats) -> Iterator[tuple[tuple[str, ...], Floats]]:
    if not labels:
        yield (), table
        return
    for label, part in zip(["_"] if (table == table[0]).all() else labels[0], table, strict=False):
        yield from (((label, *pattern), entry) for pattern, entry in _rows(labels[1:], part))


def _entry(entry: Floats) -> str:
    return "[" + ", ".join(map(_number, entry.tolist())) + "]" if entry.ndim else _number(float(entry))


def _number(value: float) -> str:
    """Fifteen digits keep any decimal that a person typed, and drop a float's noise."""
    return f"{value + 0.0:.15g}"
