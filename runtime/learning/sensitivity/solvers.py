"""The methods for what it is worth to learn the uncertain params, in order."""

from pdecm.runtime.learning.sensitivity import by_searching, on_tables
from pdecm.runtime.learning.sensitivity.study import Drawn, Study
from pdecm.runtime.planner.solver import Solver

SOLVERS: tuple[Solver[Study, Drawn], ...] = (
    Solver("regression on tables", on_tables.prepare),
    Solver("search for each draw", by_searching.prepare),
)
METHODS = tuple(solver.name for solver in SOLVERS)
