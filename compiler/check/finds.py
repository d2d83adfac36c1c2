"""`criterion find`, and what it asks of the rest of its task."""

from collections.abc import Sequence

from pdecm.compiler.check.expressions import Expressions
from pdecm.compiler.check.measure_places import check_measures
from pdecm.compiler.ir.model import Finds, Selection, Sites
from pdecm.compiler.ir.walk import slots
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import ModelError

HINT = "add what each visit is worth, as in `criterion find Sick(P)`"


def finds(reader: Expressions, node: tree.Finds) -> Finds:
    with reader.constrained(None):
        value = reader.number(node.value)
    found = Finds(node.span, tuple(reader.mentioned), None, value, reader.scope.text(node.value.span))
    check_measures(reader.scope, found)
    if slot := next(slots(value), None):
        message = f"what a survey finds cannot depend on the uncertain param {slot.parameter.name}"
        raise ModelError.at(node.value.span, message, "put the param in the `prob` of a PRV, and find that PRV")
    return found


def mapped_sites(found: Finds, sites: Sequence[Sites], targets: Sequence[Selection]) -> list[Selection]:
    """What such a survey maps. Each `sites` line must say which individual a visit is to."""
    if targets:
        hint = "its map is of the sites; remove this line, or choose criterion map or mpm"
        raise ModelError.at(targets[0].span, "criterion find takes no `reconstruct`", hint)
    for line in sites:
        if lacking := [logvar.name for logvar in found.logvars if logvar not in line.logvars]:
            message = f"`criterion find` has the logvar {lacking[0]}, but these sites do not"
            hint = f"a visit must say which {lacking[0]} it is to; use the same logvars in both lines"
            raise ModelError.at(line.span, message, hint, (found.span,))
    return [Selection(line.span, line.logvars, line.where, line.target) for line in sites]
