"""A checked model: statements over terms, with its params set and its data read. Nothing is grouped yet."""

from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from pdecm.common.constants import Constants
from pdecm.common.frozen import FrozenDict
from pdecm.compiler.ir.terms import Atom, Logvar, Lookup, Parameter, Slot, Term, Variable
from pdecm.datafiles.reading import Reading
from pdecm.grammar import tree
from pdecm.grammar.diagnostics import Diagnostic, Span

ParamValue = bool | int | float | str


class Statement(Struct, frozen=True, eq=False):
    """It stands once for each tuple of its free `logvars`, in order of first mention, that passes `where`."""

    span: Span
    logvars: tuple[Logvar, ...]
    where: Term | None


class Prior(Statement, frozen=True, eq=False):
    """Of each value of an uncertain param. A Dirichlet has one argument, the weight, and runs over `simplex`."""

    param: Slot  # over the statement's logvars
    family: Literal["normal", "lognormal", "gamma", "beta", "uniform", "triangular", "dirichlet"]
    arguments: tuple[Term, ...]
    simplex: Logvar | None

    @property
    def name(self) -> str:
        return self.param.parameter.name


class Prob(Statement, frozen=True, eq=False):
    """For a `bool` child, `value` is P(true). Otherwise it is the child's own probability, not yet rescaled."""

    child: Atom
    value: Term


class Parfactor(Statement, frozen=True, eq=False):
    name: str
    value: Term
    power: float = 1.0  # to which each grounding's potential is raised


class Utility(Statement, frozen=True, eq=False):
    name: str
    value: Term


class Pin(Statement, frozen=True, eq=False):
    """`observe` on a PRV, or `fix` on an action. From a file, `where` passes only the cells that are filled."""

    target: Atom
    value: Term


class Resource(Statement, frozen=True, eq=False):
    name: str
    amount: Term
    spent: Term | None = None  # where a `require` on this total stands for its uses


class Use(Struct, frozen=True):
    amount: Term
    resource: Resource
    args: tuple[Term, ...]
    span: Span


class Restrict(Statement, frozen=True, eq=False):
    action: Atom
    values: tuple[int, ...]  # positions in the action's range
    uses: tuple[Use, ...]
    at_most: Term | None
    at_least: Term | None
    per: tuple[Logvar, ...]


class Require(Statement, frozen=True, eq=False):
    condition: Term
    probability: Term | None


class Target(Struct, frozen=True):
    text: str
    term: Term
    range: Constants | None  # None for a number that is no constant of a set


class Query(Statement, frozen=True, eq=False):
    targets: tuple[Target, ...]  # empty for `query utility`


class Selection(Statement, frozen=True, eq=False):
    """Some groundings of a PRV."""

    target: Atom


class Solve(Struct, frozen=True, eq=False):
    span: Span
    task: Literal["meu", "relia", "map", "logz"]
    targets: tuple[Selection, ...]


class Sites(Selection, frozen=True, eq=False):
    cost: Term | None  # a line with a quota may leave it to another line that lists the site
    at: tuple[Term, Term] | None
    is_on_globe: bool = False
    at_least: int | None = None
    at_most: int | None = None

    @property
    def has_quota(self) -> bool:
        return self.at_least is not None or self.at_most is not None


class Finds(Statement, frozen=True, eq=False):
    """What `criterion find` adds up. Each grounding is an individual."""

    value: Term
    text: str


class Sampling(Struct, frozen=True, eq=False):
    span: Span
    name: str
    sites: tuple[Sites, ...]
    reconstruct: tuple[Selection, ...]
    criterion: Literal["map", "mpm", "meu", "find"]
    steps: int
    batch: int
    budget: float | None
    alpha: float
    travel: float | None
    start: tuple[float, float] | None
    returns: bool = False
    trip_budget: float | None = None
    spacing: float = 0.0
    crews: int = 1
    finds: Finds | None = None  # with it, the sites are what is reconstructed

    @property
    def statements(self) -> tuple[Statement, ...]:
        return *self.sites, *self.reconstruct, *([self.finds] if self.finds else [])

    @property
    def most_visits(self) -> int:
        return self.steps * self.crews * self.batch


class Scenario(Struct, frozen=True):
    span: Span
    name: str
    params: dict[str, ParamValue]

    def __post_init__(self) -> None:
        force_setattr(self, "params", FrozenDict(self.params))


Task = Query | Solve | Sampling


class Labels(Struct, frozen=True, eq=False):
    """What the author's comments call things. No two names that are shown side by side have the same label."""

    names: dict[str, str] = {}  # of a utility, parfactor, sampling or scenario, the key is such as `utility sales`
    statements: dict[Span, str] = {}  # of a `restrict`, `require` or `query`
    asked: dict[str, str] = {}  # of a `query` again, by the text of its one target
    written: dict[Span, tree.Require | tree.UncertainParam] = {}  # for a reader to be told what they say
    logvars: dict[str, tuple[str, ...]] = {}  # with which each name is declared
    namesakes: dict[str, int] = {}  # for each logvar, how many its statement declares

    def __post_init__(self) -> None:
        for field in self.__struct_fields__:
            force_setattr(self, field, FrozenDict(getattr(self, field)))


class Model(Struct, frozen=True, eq=False, dict=True):
    params: dict[str, ParamValue]
    logvars: tuple[Logvar, ...]
    variables: tuple[Variable, ...]
    probs: tuple[Prob, ...]
    parfactors: tuple[Parfactor, ...]
    utilities: tuple[Utility, ...]
    pins: tuple[Pin, ...]
    resources: tuple[Resource, ...]
    restricts: tuple[Restrict, ...]
    requires: tuple[Require, ...]
    tasks: tuple[Task, ...]
    scenarios: tuple[Scenario, ...]
    warnings: tuple[Diagnostic, ...]
    readings: tuple[Reading, ...] = ()  # of its data files
    data_bytes: int = 0  # of memory, that those take
    parameters: tuple[Parameter, ...] = ()
    draw: Variable | None = None  # the PRV that picks the parameters' values, if there are any
    priors: tuple[Prior, ...] = ()
    is_normalised: bool = False  # its weights sum to 1 before the evidence, since a param is declared with `~`
    propagated: tuple[Prob, ...] = ()  # certain values that a plan's model reads in place of their PRVs
    factoring: Literal["never", "sparingly", "freely"] = "never"  # of noisy gates, which adds nodes that no PRV names
    readers: tuple[Term, ...] = ()  # a task's terms, for which its totals keep more values than the statements need
    labels: Labels = Labels()
    data: tuple[Lookup, ...] = ()  # each that is held as values, over its own logvars, for results to show

    def __post_init__(self) -> None:
        force_setattr(self, "params", FrozenDict(self.params))

    @cached_property
    def queued(self) -> tuple[Variable, ...]:
        """The actions `by priority`. Each of a thousand queries may ask."""
        return tuple(variable for variable in self.variables if variable.queue)
