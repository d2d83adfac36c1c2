"""Decisions under uncertainty about whole populations: `pdecm.load("model.pdecm").run()`."""

from typing import TYPE_CHECKING

from pdecm.common.lazy import handed_on
from pdecm.common.version import VERSION

if TYPE_CHECKING:
    from pdecm.grammar.diagnostics import Diagnostic, InfeasibleError, LimitError, ModelError, PdecmError, UsageError
    from pdecm.model import Model, load
    from pdecm.output.result import Result
    from pdecm.output.runs import Run
    from pdecm.survey import Survey

__version__ = VERSION
__all__ = [
    "Diagnostic",
    "InfeasibleError",
    "LimitError",
    "Model",
    "ModelError",
    "PdecmError",
    "Result",
    "Run",
    "Survey",
    "UsageError",
    "load",
]

if not TYPE_CHECKING:
    # Every subpackage imports this one, and the formatter should not have to wait for numpy.
    _HOMES = dict.fromkeys(__all__, "pdecm.grammar.diagnostics") | {
        "Model": "pdecm.model",
        "Result": "pdecm.output.result",
        "Run": "pdecm.output.runs",
        "Survey": "pdecm.survey",
        "load": "pdecm.model",
    }
    __getattr__ = handed_on(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__
