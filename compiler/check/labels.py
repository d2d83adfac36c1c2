"""The author's words for a model's names and statements."""

from collections import Counter

from pdecm.compiler.check.scope import Namespace, declared_names
from pdecm.compiler.ir.model import Labels
from pdecm.grammar import tree
from pdecm.grammar.labels import labelled

_OWN_NAMES = ("utility", "parfactor", "sampling", "scenario")  # kinds whose names another declaration may have too
_SHOWN_APART = ("param", "logvar", "resource", *_OWN_NAMES)
_READ_OUT = tree.Require, tree.UncertainParam
_FURTHER = ("", "other ", "third ", "fourth ")


def labels_of(scope: Namespace) -> Labels:
    file = scope.file
    asked: dict[str, str] = {}
    found: list[tuple[str, str, str]] = []
    statements = {}
    for statement, label in labelled(file):
        if declared := declared_names(statement):
            kind, names = declared
            found += [(kind, name.text, own) for name, own in zip(names, _each(label, len(names)), strict=True)]
        else:
            statements[statement.span] = label
            if isinstance(statement, tree.Query) and len(statement.targets) == 1 and not statement.where:
                [target] = statement.targets
                asked |= {} if isinstance(target, tree.Name) else {scope.text(target.span): label}
    uses = Counter((_shown_among(kind), label) for kind, _, label in found)
    labels = {
        f"{kind} {name}" if kind in _OWN_NAMES else name: (
            label if uses[_shown_among(kind), label] == 1 else f"{label} ({name})"
        )
        for kind, name, label in found
    }
    written = {each.span: each for each in file.statements if isinstance(each, _READ_OUT)}
    heads: list[tree.Head] = [each.head for each in file.statements if hasattr(each, "head")]
    logvars = {head.name.text: tuple(logvar.text for logvar in head.logvars) for head in heads if head.logvars}
    populations = (each.names for each in file.statements if isinstance(each, tree.Logvars))
    namesakes = {name.text: len(names) for names in populations for name in names}
    return Labels(labels, statements, asked, written, logvars, namesakes)


def _shown_among(kind: str) -> str:
    return kind if kind in _SHOWN_APART else "values"


def _each(label: str, count: int) -> list[str]:
    """For `logvar X, Y`: a label each, if commas part as many; or else `person` and `other person`."""
    if count == 1:
        return [label]
    parts = [part.strip() for part in label.split(",")]
    if len(parts) == count and all(parts):
        return parts
    return [(_FURTHER[at] if at < len(_FURTHER) else "") + label for at in range(count)]
