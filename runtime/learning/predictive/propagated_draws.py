"""Single PRVs, and totals of them, by belief propagation under each draw of the params.

A total's variance is how far its mean moves when the worlds are tilted a little by the total itself: linear response,
Welling and Teh (2004), "Linear response algorithms for approximate inference in graphical models". That is measured
under a few draws, as a multiple of the variance that independent terms would have. Under each draw the total is then
taken to have the beta distribution with those two moments, between its least and its greatest value.
"""

from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, Ints, distinct, joined
from pdecm.common.sample_statistics import deviations, effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Factor, Graph
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import grounded, model_graph
from pdecm.runtime.approximate.ground.bethe import LANES, Lanes
from pdecm.runtime.approximate.ground.bethe_graph import Wiring
from pdecm.runtime.approximate.simulation import Simulated
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.exact.marginals import Asked, query_terms
from pdecm.runtime.learning.posteriors.posterior import Draws
from pdecm.runtime.learning.predictive.draw_graphs import DrawnFactors, draw_node, resampled, under_draws, weights_of
from pdecm.runtime.queries.estimated_expressions import drawn_answer

_TILT = 0.03  # ln of the weight on a term's greatest value, against its least
_TOLERANCE = 4e-4  # of messages: far less than the tilt moves them
_MOST_INFLATION = 40  # of a variance over that of independent terms; more is a field that tips over as a whole
_MOST_UNSETTLED = 0.3  # of the runs, each of which has many draws. One draw near a tipping point settles slowly.
_FEWEST_TERMS = 30  # that are unknown, for a total to have a smooth distribution
_VALUES = 40_000  # that are drawn from those distributions
_ROUNDING = 1e-9


def marginals_by_propagation(lowering: Lowering, query: Query, draws: Draws) -> Answer:
    lowering, query = under_draws(lowering, query, draws)
    asked = Asked.of(lowering, query)
    ground = grounded(lowering)
    nodes = distinct(asked.nodes[lowering.known[asked.nodes] < 0])
    wanted = np.zeros(len(nodes), np.int64)
    for variable, own, positions in lowering.variables.among(nodes):
        wanted[own] = ground.variables.find(variable, positions, len(own))
    graph = model_graph(ground)
    count = len(draws.weights)
    runs = _propagated(graph, weights_of(graph, draw_node(ground)), np.arange(count), {}, wanted)
    chances = np.concatenate([run.marginals(wanted, asked.atom.variable.range.size) for _, run in runs])
    flat = chances.reshape(count, -1)
    error = deviations(flat, draws.weights).max(initial=0) / effective_count(draws.weights) ** 0.5
    answer = asked.answer(nodes, np.tensordot(draws.weights, chances, 1))
    return replace(answer, estimate=Estimate("", True, "its messages settled", float(error)))


def total_by_propagation(lowering: Lowering, query: Query, draws: Draws, rng: np.random.Generator) -> Answer:
    """The query has one grounding, whose term is a plain sum."""
    lowering, query = under_draws(lowering, query, draws)
    lowering = lowering.split_for([query])
    [term] = query_terms(lowering, query)
    rows = lowering.rows(query, term)
    ground = grounded(lowering)
    node = draw_node(ground)
    count = len(draws.weights)
    summands = DrawnFactors(ground.summands(term, rows, query.span), node)
    graph = model_graph(ground)
    fixed, nodes, terms = _terms(summands, graph, count)
    sizes = graph.nodes.sizes[nodes]
    spans = np.ptp(terms, axis=2)
    tilts = np.broadcast_to(_TILT / spans.max(axis=1).clip(min=1e-300), count)

    # After the draws as they are come a few of them again, tilted.
    tried, shares = resampled(draws.weights, LANES, rng)
    lanes = np.append(np.arange(count), tried)
    pulls = np.append(np.zeros(count), tilts[tried])
    extra = {}
    for size in distinct(sizes).tolist():
        own = np.flatnonzero(sizes == size)
        tables = terms[:, own, :size]
        tables = (
            pulls[:, None, None] * (tables[:, :1] if (tables == tables[:, :1]).all() else tables)[lanes % len(terms)]
        )
        extra[Factor("potential", tables[0], nodes[own, None], np.zeros((len(own), 1, 0), np.int64), query.span)] = (
            tables
        )
    moments = []
    for own, run in _propagated(graph, weights_of(graph, node), lanes, extra, nodes):
        values = terms[lanes[own] % len(terms)]
        parts = run.marginals(nodes, terms.shape[2]) * values
        each = np.einsum("dnv->dn", parts)
        moments.append([each.sum(axis=1), np.einsum("dnv,dnv->d", parts, values) - np.sum(each**2, axis=1)])
    (means, moved), (independent, _) = (np.split(each, [count]) for each in np.hstack(moments))
    responses = (moved - means[tried]) / tilts[tried]
    if (responses > _MOST_INFLATION * independent[tried] + _ROUNDING).any():
        raise LimitError.at(None, "the field is so tightly coupled that it may tip over as a whole")
    variances = independent * (shares @ responses) / max(shares @ independent[tried], 1e-300)

    least = terms.min(axis=2).sum(axis=1)
    values = _beta_draws(means - least, variances, spans.sum(axis=1), _step(terms), rng) + (fixed + least)[:, None]
    with np.errstate(divide="ignore"):
        log_weights = np.repeat(np.log(draws.weights), values.shape[1])
    effective = effective_count(draws.weights)
    estimate = Estimate("", True, "a mean, and a variance by linear response", 0.5 / effective**0.5)
    run = Simulated([values.reshape(1, -1)], log_weights, estimate, is_drawn=False)
    answer = drawn_answer(query, lowering.grounder, rows, [run])
    error = deviations(means[:, None], draws.weights) / effective**0.5
    return replace(answer, draws=effective, errors=error)


def _terms(summands: DrawnFactors, graph: Graph, count: int) -> tuple[Floats, Ints, Floats]:
    """What is known of the total [draw], the nodes that add to it, and what each adds [draw, node, value].

    One draw may serve all. A node with fewer values than the widest repeats its first.
    """
    if any(factor.nodes.shape[1] > 1 for factor in summands.factors):
        raise LimitError.at(None, "a term of the total reads several PRVs")
    if len(nodes := distinct(joined([factor.nodes for factor in summands.factors]))) < _FEWEST_TERMS:
        raise LimitError.at(None, "the total has few terms that are not known")
    width = int(graph.nodes.sizes[nodes].max())
    fixed = np.zeros(count)
    terms = np.zeros((len(nodes), count if summands.tables else 1, width))
    for factor in summands.factors:
        tables = summands.tables.get(factor, factor.table[None])
        tables = np.broadcast_to(tables, (len(tables), len(factor.nodes), *tables.shape[2:]))
        if factor.nodes.size:
            values = np.where(np.arange(width) < tables.shape[2], np.arange(width), 0)
            np.add.at(terms, np.searchsorted(nodes, factor.nodes[:, 0]), tables[..., values].swapaxes(0, 1))
        else:
            fixed += tables.sum(axis=1)
    return fixed, nodes, np.ascontiguousarray(terms.swapaxes(0, 1))


def _propagated(
    graph: Graph, weights: DrawnFactors, lanes: Ints, extra: dict[Factor, Floats], wanted: Ints
) -> Iterator[tuple[slice, Lanes]]:
    """`lanes` has the draw of each weighting. The `extra` factors have their tables [weighting, row, value]."""
    cells = {}
    end = 0
    for factor in (*weights.tables, *extra):
        cells[factor] = np.arange(end, end := end + factor.table.size).reshape(factor.table.shape)
    wiring = Wiring(replace(graph, factors=(*weights.factors, *extra)), cells, wanted)
    unsettled = 0
    for first in range(0, len(lanes), LANES):
        own = slice(first, first + LANES)
        tables = [*(each[lanes[own]] for each in weights.tables.values()), *(each[own] for each in extra.values())]
        logs = np.hstack([np.zeros((len(lanes[own]), 0)), *(each.reshape(len(each), -1) for each in tables)])
        run = Lanes(wiring, logs, tolerance=_TOLERANCE)
        unsettled += not run.settled
        if unsettled > _MOST_UNSETTLED * len(lanes) / LANES:
            raise LimitError.at(None, "its messages did not settle")
        yield own, run


def _step(terms: Floats) -> float:
    """What all the total's values differ by multiples of, or 0."""
    rises = distinct((terms[[0, -1]] - terms[[0, -1]].min(axis=2, keepdims=True)).ravel())
    step = float(rises[rises > 0].min(initial=np.inf))
    return step if step < np.inf and np.abs(rises / step - np.round(rises / step)).max() < _ROUNDING else 0.0


def _beta_draws(means: Floats, variances: Floats, spans: Floats, step: float, rng: np.random.Generator) -> Floats:
    """[draw, value] between 0 and each span. With a `step` they are beta-binomial, so that small counts are right."""
    spans = np.broadcast_to(spans.clip(min=1e-300), len(means))
    shares = (means / spans).clip(_ROUNDING, 1 - _ROUNDING)
    trials = np.round(spans / step) if step else np.full(len(spans), np.inf)
    relative = variances / (spans**2 * shares * (1 - shares))
    correlation = ((relative - 1 / trials) / (1 - 1 / trials).clip(min=_ROUNDING)).clip(_ROUNDING, 1 - _ROUNDING)
    counts = 1 / correlation - 1
    rates = rng.beta(shares * counts, (1 - shares) * counts, (_VALUES // len(means), len(means)))
    if not step:
        return np.asarray((rates * spans).T)
    drawn = rng.binomial(trials.astype(np.int64), rates) * step
    # Terms that differ in size or in chance may vary less than a binomial does.
    narrowed = means + (drawn - means) * np.sqrt((relative * trials).clip(0, 1))
    return np.asarray((np.floor(narrowed / step + rng.random(drawn.shape) * (1 - 2 * _ROUNDING) + _ROUNDING) * step).T)
