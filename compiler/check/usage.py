"""Which declarations are used, and where."""

from contextlib import suppress

from msgspec.structs import asdict

from pdecm.compiler.check.scope import AlreadyReported, Namespace
from pdecm.grammar import tree

# Fields whose words are not references, although they may be spelt like a declared name.
_LABELS = {
    (tree.Source, "columns"),
    (tree.Aggregate, "function"),
    (tree.Solve, "task"),
    (tree.Factor, "name"),
    (tree.Head, "name"),
    (tree.Param, "name"),
    (tree.Logvars, "names"),
    (tree.Sampling, "name"),
    (tree.Scenario, "name"),
}


def note_references(scope: Namespace, statement: tree.Statement) -> None:
    """The references of a statement that was not read to its end, which a rename must still find."""
    labels = _LABELS | {(tree.Setting, "name")} if isinstance(statement, tree.Sampling) else _LABELS
    pending: list[object] = [statement]
    while pending:
        node = pending.pop()
        if isinstance(node, tree.Name):
            with suppress(AlreadyReported):
                scope.find(node)
        elif isinstance(node, tuple):
            pending += node
        elif isinstance(node, tree.Node):
            pending += [part for field, part in asdict(node).items() if (type(node), field) not in labels]


def warn_of_unused(scope: Namespace) -> None:
    for task in scope.file.set_aside:
        note_references(scope, task)
    scenarios = [statement for statement in scope.file.statements if isinstance(statement, tree.Scenario)]
    assigned = {setting.name.span for scenario in scenarios for setting in scenario.settings}
    for symbol in scope.names.values():
        if symbol.references <= assigned:
            scope.warn(
                symbol.span,
                f"the {symbol.kind.replace('prv', 'PRV')} {symbol.name} is never used",
                "use it or remove it",
            )
