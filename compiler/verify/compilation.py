"""Which form of a model is compiled: as written, on unordered pairs, or only the part that its tasks need."""

from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.host import Host
from pdecm.compiler.ir.model import Model
from pdecm.compiler.ir.walk import conjuncts, strict_order, unordered_pair
from pdecm.compiler.lowered_model import Lowering
from pdecm.compiler.verify.whole_model import groups_of, verified
from pdecm.grammar.diagnostics import Diagnostic, LimitError

_FEW_GROUPS = 30  # among which no statement is costly


def compile_with(written: Model, host: Host) -> tuple[Lowering, tuple[Diagnostic, ...]]:
    """The model on its own groups, and the warnings of the whole model. Raises all the errors that it finds."""
    model = written
    if model.logvars and any(any(map(strict_order, conjuncts(each.where))) for each in model.variables):
        from pdecm.compiler.rewriting.unordered_pairs import with_unordered_pairs

        model = with_unordered_pairs(written)
    try:
        groups = groups_of(model, host)
        if len(groups.sizes) > _FEW_GROUPS:
            from pdecm.compiler.verify.affordable import pruned_if_costly

            if pruned := pruned_if_costly(model, groups, host):
                return pruned
        if model is not written and _are_pairs_distinct(model, groups):
            return verified(written, groups_of(written, host), host)
        return verified(model, groups, host)
    except LimitError:
        from pdecm.compiler.verify.affordable import pruned_if_possible

        if pruned := pruned_if_possible(model, host):
            return pruned
        raise


def _are_pairs_distinct(model: Model, groups: Groups) -> bool:
    pairs = filter(None, (unordered_pair(variable.where) for variable in model.variables))
    return all(groups[low.domain].all_single for low, _ in pairs)
