"""What a survey is for. Each criterion is a class in a file of its own, which is loaded only if a task names it."""

from pdecm.compiler.ir.model import Sampling
from pdecm.runtime.surveys.criteria.criterion import Criterion


def criterion_of(task: Sampling) -> Criterion:
    match task.criterion:
        case "mpm":
            from pdecm.runtime.surveys.criteria.mpm import Mpm

            return Mpm(task)
        case "map":
            from pdecm.runtime.surveys.criteria.map import Map

            return Map(task)
        case "meu":
            from pdecm.runtime.surveys.criteria.meu import Meu

            return Meu(task)
        case "find":
            from pdecm.runtime.surveys.criteria.find import Find

            return Find(task)
