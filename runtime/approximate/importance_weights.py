"""What the weights of independent draws say of Z, and whether to believe them."""

import math

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats
from pdecm.common.pareto_smoothing import RELIABLE_K, smoothed
from pdecm.common.sample_statistics import UNSEEN_DRAWS
from pdecm.runtime.exact.answers import Estimate, LogZ

# Effective draws:
FEWEST = 200  # on which an error can be judged
ENOUGH = 2_500
AMPLE = 40_000

_OFTEN = 10  # draws of one weight
_REFUTED = 4  # standard errors outside a bound


class ImportanceWeights:
    def __init__(self, log_bound: float = math.inf) -> None:
        """No weight can pass the bound."""
        self.draws = 0
        self._log_bound = log_bound
        self._logs: list[Floats] = []  # of those that are not 0
        self._total = -math.inf  # the ln of their sum
        self._squares = -math.inf

    def add(self, logs: Floats) -> None:
        self.draws += len(logs)
        self._logs.append(logs := logs[logs > -np.inf])
        self._total = float(np.logaddexp.reduce(logs, initial=self._total))
        self._squares = float(np.logaddexp.reduce(2 * logs, initial=self._squares))

    @property
    def log_mean(self) -> float:
        return self._total - math.log(self.draws)

    @property
    def effective(self) -> float:
        """How many draws of even weight they are worth."""
        return math.exp(2 * self._total - self._squares) if self._total > -math.inf else 0.0

    @property
    def error(self) -> float:
        """Of `log_mean`. The last term stands for weights too rare to have been drawn."""
        return math.sqrt(max(1 / self.effective - 1 / self.draws, 0) + (UNSEEN_DRAWS / self.effective) ** 2)

    def are_worth(self, effective: float) -> bool:
        """So many draws, by an account that can be trusted.

        The bound may show that no one weight could matter. If not, the largest must be a common one, or else the
        tail must fall off fast enough.
        """
        if self.effective < effective:
            return False
        if self._log_bound - self.log_mean <= math.log(self.draws / math.sqrt(self.effective)):
            return True
        logs = np.concatenate(self._logs)
        return int(np.sum(logs == logs.max())) >= _OFTEN or smoothed(logs)[1] <= RELIABLE_K

    def estimate(self, method: str, stderr: float) -> Estimate:
        report = f"{self.draws:,} weighted draws, which are worth {self.effective:,.0f} of even weight"
        if self.are_worth(FEWEST):
            return Estimate(method, True, report, stderr)
        doubt = "too few" if self.effective < FEWEST else "the largest weights are too far apart"
        return Estimate(method, False, f"{report}: {doubt} to judge the error by", stderr)


def bounded(value: float, estimate: Estimate, lower: float, upper: float) -> LogZ:
    """A value that its bounds refute has not converged, however even its weights look."""
    margin = _REFUTED * (estimate.stderr or 0)
    if estimate.converged and not lower - margin <= value <= upper + margin:
        estimate = replace(estimate, converged=False, report=f"{estimate.report}, but they miss what the bounds prove")
    return LogZ(value, estimate).within(lower, upper)
