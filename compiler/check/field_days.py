"""The lines of a sampling task that say where trips go: places, quotas, the way back and budgets for a round."""

from pdecm.common import limits
from pdecm.common.globe import LONLAT_HINT, off_the_globe
from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.ir.model import Sampling
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import LimitError, ModelError


def quota(reader: Expressions, node: tree.Sites) -> tuple[int | None, int | None]:
    least = None if node.at_least is None else _count(reader, node.at_least, "`at least`")
    most = None if node.at_most is None else _count(reader, node.at_most, "`at most`")
    if least and most is not None and least > most:
        raise ModelError.at(node.span, f"no number of visits is at least {least:,} and at most {most:,}")
    return least, most


def start(reader: Expressions, node: tree.Travel) -> tuple[float, float] | None:
    match node.cost:
        case tree.Binary(op="and", right=tree.Name(text="back") as back):
            hint = "say where, as in `travel 0.02 from (0, 0) and back`"
            raise ModelError.at(back.span, "`and back` needs a start to come back to", hint)
    if node.start is None:
        return None
    x, y = (reader.fixed_number(part, "the start") for part in (node.start.x, node.start.y))
    if node.start.is_on_globe and off_the_globe(x, y):
        raise ModelError.at(node.start.span, f"the start, at ({x:.12g}, {y:.12g}), is not on the globe", LONLAT_HINT)
    return x, y


def scoped(node: tree.Setting | tree.Travel, name: str) -> str:
    """What a line sets: a budget for each round may stand beside a plain one."""
    if isinstance(node, tree.Travel) or node.per is None:
        return name
    if name != "budget":
        raise ModelError.at(node.per.span, f"`{name}` takes no `per`", "only a budget does: `budget 240 per round`")
    if node.per.text != "round":
        hint = "write `per round`, which limits each crew's trip"
        raise ModelError.at(node.per.span, f"there is no budget per {node.per.text}", hint)
    return "budget ... per round"


def check(node: tree.Sampling, task: Sampling) -> None:
    if task.crews > limits.SURVEY_CREWS:
        message = f"this survey has {task.crews:,} crews; the limit is {limits.SURVEY_CREWS:,}"
        raise LimitError.at(node.name.span, message, "survey one part at a time")
    points = [item.at for item in node.items if isinstance(item, tree.Sites) and item.at]
    points += [item.start for item in node.items if isinstance(item, tree.Travel) and item.start]
    plain, on_globe = ([point.span for point in points if point.is_on_globe == kind] for kind in (False, True))
    if plain and on_globe:
        hint = "write `lonlat(...)` for every place and for the start, or for none"
        raise ModelError.at(plain[0], "this place is on a plane, but another is on the globe", hint, (on_globe[0],))
    placed = {sites.target.variable for sites in task.sites if sites.at}
    for sites in task.sites:
        has_place = sites.at or (sites.has_quota and sites.target.variable in placed)
        if not has_place and (task.travel is not None or task.spacing):
            setting = "spacing" if task.travel is None else "travel"
            raise ModelError.at(sites.span, f"with `{setting}`, every site needs a place", "add `at (x, y)`")
        if sites.at_least and sites.at_least > task.most_visits:
            message = f"this asks for at least {sites.at_least:,} visits, but the survey has {task.most_visits:,}"
            raise ModelError.at(sites.span, message, "lower the quota, or raise `steps`, `batch` or `crews`")


def _count(reader: Expressions, node: tree.Expr, what: str) -> int:
    if (number := reader.whole_number(node, what)) < 0:
        raise ModelError.at(node.span, f"{what} must be 0 or more, but is {number}")
    return number
