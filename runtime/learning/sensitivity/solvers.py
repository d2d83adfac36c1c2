"""The methods for what it is worth to learn the uncertain params, in order."""

from functools import partial

from pdecm.runtime.learning.sensitivity import by_searching, on_tables
from pdecm.runtime.learning.sensitivity.study import Drawn, Study
from pdecm.runtime.planner.solver import Solver

SOLVERS: tuple[Solver[Study, Drawn], ...] = (
    Solver("regression on tables", partial(on_tables.prepare, True)),
    Solver("regression on single tables", partial(on_tables.prepare, False)),
    Solver("search for each draw", by_searching.prepare),
)
METHODS = tuple(solver.name for solver in SOLVERS)
