"""What the editor says of the language's own words, and how it shows each kind of name."""

from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Item
from lsprotocol.types import SymbolKind as Outline


class Style(NamedTuple):
    item: Item
    outline: Outline
    token: str  # a semantic token type that the protocol predefines, so that every theme colours it


STYLES = {
    "param": Style(Item.Constant, Outline.Constant, "parameter"),
    "logvar": Style(Item.TypeParameter, Outline.TypeParameter, "typeParameter"),
    "prv": Style(Item.Variable, Outline.Variable, "variable"),
    "action": Style(Item.Method, Outline.Method, "method"),
    "data": Style(Item.Property, Outline.Property, "property"),
    "relation": Style(Item.Property, Outline.Property, "property"),
    "let": Style(Item.Function, Outline.Function, "function"),
    "resource": Style(Item.Struct, Outline.Struct, "struct"),
    "parfactor": Style(Item.Operator, Outline.Operator, "function"),
    "utility": Style(Item.Operator, Outline.Operator, "function"),
    "sampling": Style(Item.Event, Outline.Event, "namespace"),
    "scenario": Style(Item.Module, Outline.Namespace, "namespace"),
}

SAMPLING_ITEMS = {
    "sites": "The PRVs that may be observed, with their cost, place and quota.",
    "reconstruct": "The PRVs to get right.",
    "criterion": "What a policy is judged by: `map`, `mpm`, `meu`, or `find` and what to add up over the visits.",
    "steps": "The rounds of sampling.",
    "batch": "The most sites in a round, for each crew.",
    "budget": "The most total cost on any history; with `per round`, the most that one trip costs.",
    "alpha": "The utility lost for each unit of cost.",
    "travel": "The cost of a unit of distance, and where the route starts.",
    "spacing": "The least distance between two visited places.",
    "crews": "The trips in a round, each with its own `batch` and `budget ... per round`.",
}

KEYWORDS = {
    "param": "A named number, truth value or string; with `~`, a number to learn. `-D name=value` overrides it.",
    "logvar": "Ranges over a population. Logvars declared together share their domain.",
    "prv": "A random variable, one for each grounding of its logvars.",
    "action": "A decision, one for each grounding of its logvars.",
    "data": "Known facts, from a file, a table or an expression.",
    "relation": "True for the listed tuples, and false for all others.",
    "let": "A name for an expression.",
    "resource": "What is available for actions to use.",
    "prob": "A conditional distribution.",
    "parfactor": "Non-negative weights on worlds.",
    "utility": "Gains and losses, added up over all groundings.",
    "restrict": "What an action's value consumes, and how many may take it.",
    "require": "A condition that a plan must meet, always or with a probability.",
    "fix": "Pins actions.",
    "observe": "Evidence: the value of a PRV or a total, or an event such as `Count >= 3`.",
    "query": "The distribution of PRVs or of any expression.",
    "solve": "A task: `meu`, `relia`, `map` or `logz`.",
    "sampling": "A task: which sites to observe, round by round.",
    "scenario": "All tasks again, with other params.",
    "where": "Keeps only the groundings that pass. It may use logvars, params, data and relations.",
    "given": "What is seen before this action is decided.",
    "by": "`by priority`: the groundings queue for what they share.",
    "priority": "The plan scores each candidate. They are served from the highest score down, while the limits hold.",
    "over": "The queue has one stage for each value of this logvar, in order.",
    "lonlat": "A place on the globe: longitude, then latitude, in degrees. Distances are then in metres.",
    "back": "`and back`: each trip ends where it starts.",
    "round": "`per round`: the budget is that of each trip.",
    "meu": "The feasible plan of highest expected utility.",
    "relia": "ReLiA's assignments, each with its expected utility.",
    "map": "The most probable joint value.",
    "mpm": "The expected number of PRVs guessed right.",
    "logz": "The logarithm of the normalising constant.",
    **SAMPLING_ITEMS,
}

UNIFORM = "In a `prob`: every value of the range is as likely as any other."

_OVER_TRUTHS = ("condition for X where ...",)
_OVER_NUMBERS = ("number for X where ...",)
FUNCTIONS: dict[str, tuple[tuple[str, ...], str]] = {
    "count": (_OVER_TRUTHS, "How many meet the condition."),
    "share": (_OVER_TRUTHS, "The fraction that meets the condition; 0 of none."),
    "any": (_OVER_TRUTHS, "Whether at least one meets the condition."),
    "all": (_OVER_TRUTHS, "Whether every one meets the condition."),
    "sum": (_OVER_NUMBERS, "The total."),
    "prod": (_OVER_NUMBERS, "The product; 1 of none."),
    "mean": (_OVER_NUMBERS, "The total over the number of terms; an error of none."),
    "min": (("first", "second", "..."), "The least of its arguments, or of `number for X`."),
    "max": (("first", "second", "..."), "The greatest of its arguments, or of `number for X`."),
    "expected": (("number",), "The mean over all worlds, under the plan; for a truth value, its probability."),
    "cvar": (("loss", "level"), "The mean of the highest losses: at a level of 0.99, of the highest 1%."),
    "exp": (("number",), "e to this power."),
    "log": (("number",), "The natural logarithm."),
    "sqrt": (("number",), "The square root."),
    "abs": (("number",), "The absolute value."),
    "floor": (("number",), "Rounded down."),
    "ceil": (("number",), "Rounded up."),
    "sigmoid": (("number",), "1 / (1 + exp(-number))."),
    "sin": (("radians",), "The sine."),
    "cos": (("radians",), "The cosine."),
    "distance": (("x1", "y1", "x2", "y2"), "The straight line between two places."),
    "metres": (("lon1", "lat1", "lon2", "lat2"), "The great circle between two places, which are in degrees."),
    "softmax": (("[scores]",), "A distribution over the range, in proportion to exp of each score."),
    "binomial": (("n", "p"), "The distribution of the successes in n trials."),
    "poisson": (("mean",), "The distribution of a count of independent events."),
    "negative_binomial": (("mean", "size"), "The distribution of a count, with variance mean + mean^2 / size."),
    "normal": (("mean", "sd"), "The normal distribution; in a `prob`, rounded to the nearest integer."),
    "lognormal": (("mu", "sigma"), "The distribution of exp of a normal; in a `prob`, rounded."),
    "beta": (("a", "b"), "A prior for a share, with mean a / (a + b)."),
    "uniform": (("lo", "hi"), "A prior that is flat from lo to hi. Alone in a `prob`, it is flat over the range."),
    "triangular": (("lo", "mode", "hi"), "A prior from the least, the likeliest and the most."),
    "dirichlet": (("weight for X",), "A prior for shares that sum to 1 over X."),
    "gamma": (("shape", "rate"), "The gamma distribution, with mean shape / rate; in a `prob`, rounded."),
}
