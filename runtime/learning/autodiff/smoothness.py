"""Whether a term is a smooth function of the params, as Gauss rules and conjugate forms need."""

from pdecm.compiler.ir.distributions import FAMILIES
from pdecm.compiler.ir.terms import Aggregate, Apply, Cases, Measure, Named, Slot, TableTerm, Term
from pdecm.compiler.ir.walk import children, reads_slot, subterms, varies_by_draw
from pdecm.runtime.learning.autodiff.slopes import STEPPED

_SMOOTH = ("+", "-", "*", "/", "^", "neg", "exp", "log", "sqrt", "sigmoid", "sin", "cos", "softmax", *FAMILIES)


def is_smooth(term: Term) -> bool:
    if isinstance(term, Measure):
        return is_smooth(term.body)
    if varies_by_draw(term):
        match term:
            case Apply() if term.op not in _SMOOTH:
                return False
            case Cases() if any(map(varies_by_draw, term.conditions)):
                return False
            case Slot() | TableTerm() | Named() if any(map(varies_by_draw, term.args)):
                return False
            case Aggregate() if term.function not in ("sum", "prod"):
                return False
    return all(map(is_smooth, children(term)))


def has_jumps(term: Term) -> bool:
    return any(isinstance(part, Apply) and part.op in STEPPED and reads_slot(part) for part in subterms(term))


def is_continuous(term: Term) -> bool:
    """False if it changes with the params only by steps, as a count does."""
    match term:
        case Apply() if term.op not in STEPPED:
            return any(map(is_continuous, term.operands))
        case Aggregate() if term.function in ("sum", "prod", "min", "max"):
            return is_continuous(term.body)
        case Named() if term.range is None:
            return is_continuous(term.body)
        case Cases():
            return any(map(is_continuous, term.branches))
        case TableTerm():
            return any(map(is_continuous, term.entries))
    return isinstance(term, Slot)
