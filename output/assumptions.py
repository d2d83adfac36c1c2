"""What a model takes for granted, for a page: its params' values, and its priors in words."""

import math
from collections.abc import Iterator

from pdecm.compiler.ir.model import Model, ParamValue, Prior
from pdecm.compiler.ir.terms import Const
from pdecm.grammar import tree
from pdecm.output.blocks import Block, Gloss, Table, number
from pdecm.output.digits import as_typed
from pdecm.output.labels import Wording, in_series
from pdecm.output.phrases import spoken
from pdecm.output.readings import without_folder
from pdecm.output.tables import Columns

_GIVE_OR_TAKE = Gloss("“Give or take” is one standard deviation: a typical distance from the mean.")


def assumption_blocks(model: Model) -> Iterator[Block]:
    words = Wording(model, on_page=True)
    if model.params:
        values = [_value(without_folder(value, model.readings)) for value in model.params.values()]
        columns: Columns = {"assumption": list(map(words.name, model.params)), "value": values}
        # A comment may lean on its name, as `seats = 150  # in the classroom` does.
        if any(name in words.labels.names for name in model.params):
            columns["name in the model"] = list(model.params)
        yield Table("Assumptions", columns)
    if model.priors:
        written = [_written(prior, words) for prior in model.priors]
        beliefs = [_belief(prior, arguments) for prior, arguments in zip(model.priors, written, strict=True)]
        unknowns = [_unknown(prior, words) for prior in model.priors]
        shapes = [f"{prior.family}({', '.join(each)})" for prior, each in zip(model.priors, written, strict=True)]
        yield Table("Beliefs before the evidence", {"unknown": unknowns, "belief": beliefs, "distribution": shapes})
        if any("give or take" in belief for belief in beliefs):
            yield _GIVE_OR_TAKE


def _value(value: ParamValue) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return value if isinstance(value, str) else as_typed([value])[0].text if isinstance(value, float) else f"{value:,}"


def _unknown(prior: Prior, words: Wording) -> str:
    each = [words.name(logvar.name) for logvar in prior.logvars]
    return words.name(prior.name) + (f", for each {in_series(each)}" if each else "")


def _written(prior: Prior, words: Wording) -> list[str]:
    """Its arguments: as numbers where they are known, and else as the model has them."""
    statement = words.labels.written[prior.span]
    assert isinstance(statement, tree.UncertainParam)
    stated = statement.prior
    nodes = (
        (stated.body,) if isinstance(stated, tree.Aggregate) else stated.args if isinstance(stated, tree.Call) else ()
    )
    return [
        _value(term.value) if isinstance(term, Const) else spoken(node, words)
        for term, node in zip(prior.arguments, nodes, strict=True)
    ]


def _belief(prior: Prior, written: list[str]) -> str:
    known = [term.value for term in prior.arguments if isinstance(term, Const)]
    match prior.family, known, written:
        case "normal", _, [mean, deviation]:
            return f"about {mean}, give or take {deviation}"
        case "uniform", _, [low, high]:
            return f"anywhere from {low} to {high}"
        case "triangular", _, [low, mode, high]:
            return f"from {low} to {high}, most likely {mode}"
        case "beta", [a, b], _:
            share = a / (a + b)
            return _about(share, math.sqrt(share * (1 - share) / (a + b + 1)))
        case "gamma", [shape, rate], _:
            return _about(shape / rate, math.sqrt(shape) / rate)
        case "lognormal", [mu, sigma], _ if abs(mu) + sigma < 700:
            return (
                f"about {number(math.exp(mu), 3)}, within a factor of {number(math.exp(sigma), 3)} two times in three"
            )
    return {"dirichlet": "shares that add up to 1", "beta": "between 0 and 1"}.get(prior.family, "more than 0")


def _about(mean: float, deviation: float) -> str:
    return f"about {number(mean, 3)}, give or take {number(deviation, 2)}"
