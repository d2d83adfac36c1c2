"""Queries, `solve`, and sampling tasks."""

from typing import Any

from msgspec import Struct

from pdecm.common.constants import BOOL
from pdecm.compiler.check import field_days, finds, values
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.params import word_of
from pdecm.compiler.check.scope import AlreadyReported, Namespace
from pdecm.compiler.ir.model import Model, Query, Sampling, Selection, Sites, Solve, Target
from pdecm.compiler.ir.terms import Apply, Const
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError, Span

SOLVERS = ("meu", "relia", "map", "logz")
CRITERIA = ("map", "mpm", "meu", "find")
_LEAST = {"steps": 0, "batch": 1, "budget": 0, "alpha": 0, "travel": 0, "spacing": 0, "crews": 1}
_ITEMS = ("sites", "reconstruct", "criterion", *_LEAST)


class Threshold(Struct, frozen=True):
    """`query utility < 0`, which waits until all utilities are read."""

    span: Span
    op: str
    level: float

    def query(self, model: Model) -> Query:
        from pdecm.compiler.rewriting.total_utility import total_utility

        term = Apply(self.op, (total_utility(model, self.span), Const(self.level)), self.span)
        return Query(self.span, (), None, (Target(f"utility {self.op} {self.level:.15g}", term, BOOL),))


def query(reader: Expressions, node: tree.Query) -> Query:
    with reader.constrained(node.where) as where:
        targets = tuple(_target(reader, target) for target in node.targets)
    return Query(node.span, tuple(reader.mentioned), where, targets)


def solve(scope: Namespace, node: tree.Solve) -> Solve:
    task = _one_of(scope, node.task.text, node.task, SOLVERS, "task")
    if node.targets and task != "map":
        raise ModelError.at(
            node.targets[0].span, f"`solve {task}` is about the whole model", "only `solve map` names PRVs"
        )
    return Solve(node.span, task, tuple(_selection(scope, node, target, node.where) for target in node.targets))


def sampling(scope: Namespace, node: tree.Sampling) -> Sampling:
    sites: list[Sites] = []
    targets: list[Selection] = []
    settings: dict[str, Any] = {}
    unread = len(node.items)
    for item in node.items:
        with scope.recovering():
            if isinstance(item, tree.Sites):
                sites.append(_sites(Expressions(scope), item))
            elif isinstance(item, tree.Reconstruct):
                targets.append(_selection(scope, item, item.target, item.where))
            elif isinstance(item, tree.Finds):
                _check_once(item, "criterion", settings)
                settings.update(criterion="find", finds=finds.finds(Expressions(scope), item))
            else:
                _set(Expressions(scope), item, settings)
            unread -= 1
    if unread:
        raise AlreadyReported
    _check_complete(node, sites, targets, settings)
    if "finds" in settings:
        targets = finds.mapped_sites(settings["finds"], sites, targets)
    task = Sampling(
        node.span,
        node.name.text,
        tuple(sites),
        tuple(targets),
        settings["criterion"],
        settings["steps"],
        settings.get("batch", 1),
        settings.get("budget"),
        settings.get("alpha", 0.0),
        settings.get("travel"),
        settings.get("start"),
        settings.get("returns", False),
        settings.get("budget ... per round"),
        settings.get("spacing", 0.0),
        settings.get("crews", 1),
        settings.get("finds"),
    )
    field_days.check(node, task)
    return task


def _target(reader: Expressions, node: tree.Expr) -> Target:
    value = reader.read(node)
    if isinstance(node, tree.Name) and node.text in reader.scope.bare_words:
        raise ModelError.at(node.span, f"{node.text} is a constant", "query the PRV that takes this value")
    if value.kind == "text":
        value = values.own_words(reader.scope, value)
    elif value.kind == "list":
        raise values.mismatch(reader.scope, value, "one value")
    return Target(reader.scope.text(node.span), value.term, BOOL if value.kind == "truth" else value.set)


def _selection(scope: Namespace, node: tree.Node, target: tree.Reference, constraint: tree.Expr | None) -> Selection:
    reader = Expressions(scope)
    with reader.constrained(constraint) as where:
        atom = reader.atom(target, "prv")
    return Selection(node.span, tuple(reader.mentioned), where, atom)


def _sites(reader: Expressions, node: tree.Sites) -> Sites:
    with reader.constrained(node.where) as where:
        atom = reader.atom(node.target, "prv")
        usual = None if node.at_least or node.at_most else Const(1.0)
        cost = usual if node.cost is None else reader.known(node.cost, "a cost")
        at = (reader.known(node.at.x, "a place"), reader.known(node.at.y, "a place")) if node.at else None
    is_on_globe = bool(node.at and node.at.is_on_globe)
    quota = field_days.quota(reader, node)
    return Sites(node.span, tuple(reader.mentioned), where, atom, cost, at, is_on_globe, *quota)


def _set(reader: Expressions, node: tree.Setting | tree.Travel, settings: dict[str, Any]) -> None:
    if isinstance(node, tree.Travel):
        name = "travel"
        written = node.cost
        settings.update(start=field_days.start(reader, node), returns=node.returns)
    else:
        name = _one_of(reader.scope, node.name.text, node.name, _ITEMS, "setting")
        written = node.value
    key = field_days.scoped(node, name)
    _check_once(node, key, settings)
    if name == "criterion":
        settings[name] = _criterion(reader, written)
        return
    read = reader.whole_number if name in ("steps", "batch", "crews") else reader.fixed_number
    settings[key] = number = read(written, f"`{name}`")
    if number < _LEAST[name]:
        raise ModelError.at(written.span, f"`{name}` must be {_LEAST[name]} or more, but is {number:.12g}")


def _check_once(node: tree.Node, key: str, settings: dict[str, Any]) -> None:
    if key in settings:
        raise ModelError.at(node.span, f"`{key}` is given twice")


def _criterion(reader: Expressions, node: tree.Expr) -> Any:
    word = reader.scope.text(node.span)
    is_plain = word in CRITERIA and not (word == "find" and word in reader.scope.names)
    if not is_plain and (value := reader.fixed(node, "`criterion`")).kind == "text":
        word = word_of(value).text
    if word == "find":
        raise ModelError.at(node.span, "`criterion find` does not say what to find", finds.HINT)
    return _one_of(reader.scope, word, node, CRITERIA, "criterion")


def _one_of(scope: Namespace, word: str, node: tree.Node, choices: tuple[str, ...], what: str) -> Any:
    if word not in choices:
        hint = f"choose {', '.join(choices[:-1])} or {choices[-1]}"
        raise scope.misspelt(f"{word} is not a {what}", word, node.span, choices, hint)
    return word


def _check_complete(
    node: tree.Sampling, sites: list[Sites], targets: list[Selection], settings: dict[str, Any]
) -> None:
    criterion = settings.get("criterion")
    needs = {
        "sites": (sites, "name the PRVs that can be sampled, as in `sites Seen(X)`"),
        "criterion": (criterion, "add `criterion map`, `criterion mpm`, `criterion meu` or `criterion find Sick(X)`"),
        "steps": ("steps" in settings, "give the rounds of sampling, as in `steps 10`"),
        "reconstruct": (
            targets or criterion in ("meu", "find"),
            "name the PRVs to be found out, as in `reconstruct Weed(X)`",
        ),
    }
    for item, (is_met, hint) in needs.items():
        if not is_met:
            raise ModelError.at(node.name.span, f"the sampling task {node.name.text} has no `{item}`", hint)
    if criterion == "meu" and targets:
        hint = "its aim is the best plan; remove this line, or choose criterion map or mpm"
        raise ModelError.at(targets[0].span, "criterion meu reconstructs nothing", hint)
