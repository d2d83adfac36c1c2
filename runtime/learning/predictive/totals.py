"""The distribution of a total of single PRVs' terms, from each PRV's chances under each draw of the params.

A total's variance is how far its mean moves when the worlds are tilted a little by the total itself: linear response,
Welling and Teh (2004), "Linear response algorithms for approximate inference in graphical models". That is measured
under a few draws, as a multiple of the variance that independent terms would have. Under each draw the total is then
taken to have the beta distribution with those two moments, between its least and its greatest value.
"""

from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import NO_INTS, Floats, Ints, distinct, joined
from pdecm.common.sample_statistics import deviations, effective_count
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.graph import Graph
from pdecm.compiler.ir.model import Query
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.graphs import grounded
from pdecm.runtime.approximate.ground.belief_propagation import propagate
from pdecm.runtime.approximate.ground.propagation_graph import build_network
from pdecm.runtime.approximate.simulation import Simulated
from pdecm.runtime.exact.answers import Answer, Estimate
from pdecm.runtime.exact.marginals import query_terms
from pdecm.runtime.learning.predictive.draw_graphs import DrawnFactors, draw_node
from pdecm.runtime.queries.estimated_expressions import drawn_answer

_TILT = 0.05  # ln of the weight on a term's greatest value, against its least
_TOLERANCE = 2e-4  # of messages: far less than the tilt moves them
_SWEEPS = 60
_MOST_INFLATION = 40  # of a variance over that of independent terms; more is a field that tips over as a whole
_FEWEST_TERMS = 30  # that are unknown, for a total to have a smooth distribution
_VALUES = 20_000  # that are drawn from those distributions
_ROUNDING = 1e-9


class Total:
    """Of a query with one grounding, whose term is a plain sum. Some more nodes of `ground` may have been `seen`.

    Raises LimitError unless it has many terms, each of one node.
    """

    def __init__(self, lowering: Lowering, query: Query, seen: Ints = NO_INTS, values: Ints = NO_INTS) -> None:
        self._query = query
        self._lowering = lowering = lowering.split_for([query])
        [term] = query_terms(lowering, query)
        self._rows = lowering.rows(query, term)
        self.ground = ground = grounded(lowering)
        summands = DrawnFactors(ground.summands(term, self._rows, query.span), draw_node(ground))
        if any(factor.nodes.shape[1] > 1 for factor in summands.factors):
            raise LimitError.at(None, "a term of the total reads several PRVs")
        nodes = distinct(joined([factor.nodes for factor in summands.factors]))
        self._clamps = np.full(len(ground.variables.nodes.sizes), -1)
        self._clamps[seen] = values
        is_open = self._clamps[nodes] < 0
        if is_open.sum() < _FEWEST_TERMS:
            raise LimitError.at(None, "the total has few terms that are not known")
        self.nodes = nodes[is_open]
        self.width = int(ground.variables.nodes.sizes[nodes].max())
        fixed, terms = _terms(summands, nodes, self.width)
        self._fixed = fixed + terms[:, ~is_open, self._clamps[nodes[~is_open]]].sum(axis=1)
        self._terms = terms[:, is_open]  # [draw or 1, node, value]

    def inflation(self, graphs: Iterable[tuple[int, Graph]], weights: Floats) -> float:
        """Its variance over that of independent terms, on average over some draws, each with its graph."""
        responses, independent = np.transpose([self._response(draw, graph) for draw, graph in graphs])
        if (responses > _MOST_INFLATION * independent + _ROUNDING).any():
            raise LimitError.at(None, "the field is so tightly coupled that it may tip over as a whole")
        return float(weights @ responses / max(weights @ independent, 1e-300))

    def answer(self, chances: Iterable[Floats], weights: Floats, inflation: float, rng: np.random.Generator) -> Answer:
        """`chances` are [draw, node, value], for a few draws at a time."""
        moments = []
        done = 0
        for own in chances:
            moments.append(_moments(own, self._terms[np.arange(done, done := done + len(own)) % len(self._terms)]))
        counted = np.flatnonzero(weights > 0)
        means, independent = np.hstack(moments)[:, counted]
        terms = self._terms[counted] if len(self._terms) > 1 else self._terms
        least = terms.min(axis=2).sum(axis=1)
        spans = terms.max(axis=2).sum(axis=1) - least
        values = _beta_draws(means - least, inflation * independent, spans, _step(terms), rng)
        values += (self._fixed[counted % len(self._fixed)] + least)[:, None]
        weights = weights[counted]
        effective = effective_count(weights)
        estimate = Estimate("", True, "a mean, and a variance by linear response", 0.5 / effective**0.5)
        run = Simulated([values.reshape(1, -1)], np.log(weights).repeat(values.shape[1]), estimate, is_drawn=False)
        answer = drawn_answer(self._query, self._lowering.grounder, self._rows, [run])
        return replace(answer, draws=effective, errors=deviations(means[:, None], weights) / effective**0.5)

    def _response(self, draw: int, graph: Graph) -> tuple[float, float]:
        terms = self._terms[draw % len(self._terms), None]
        tilt = _TILT / max(np.ptp(terms, axis=2).max(), 1e-300)
        clamps = np.full(len(graph.nodes.sizes), -1)
        seen = np.flatnonzero(self._clamps >= 0)
        clamps[seen] = self._clamps[seen]
        net = build_network(graph, np.append(self.nodes, seen))
        cells = net.rows[self.nodes, None] + np.arange(self.width)
        is_value = cells < net.rows[self.nodes + 1, None]

        def moments(pull: float) -> Floats:
            prior = net.prior.copy()
            prior[cells[is_value]] *= np.exp(pull * (terms[0] - terms[0].min(axis=1, keepdims=True)))[is_value]
            run = propagate(net._replace(prior=prior), clamps, _TOLERANCE, sweeps=_SWEEPS)
            return _moments(run.marginals(self.nodes[None], self.width), terms)[:, 0]

        low, high = moments(-tilt / 2), moments(tilt / 2)
        return float(high[0] - low[0]) / tilt, float(low[1] + high[1]) / 2


def _terms(summands: DrawnFactors, nodes: Ints, width: int) -> tuple[Floats, Floats]:
    """What is known of the total [draw or 1], and what each node adds [draw or 1, node, value].

    A node with fewer values than the widest repeats its first.
    """
    count = max(map(len, summands.tables.values()), default=1)
    fixed = np.zeros(count)
    terms = np.zeros((len(nodes), count, width))
    for factor in summands.factors:
        tables = summands.tables.get(factor, factor.table[None])
        tables = np.broadcast_to(tables, (len(tables), len(factor.nodes), *tables.shape[2:]))
        if factor.nodes.size:
            values = np.where(np.arange(width) < tables.shape[2], np.arange(width), 0)
            np.add.at(terms, np.searchsorted(nodes, factor.nodes[:, 0]), tables[..., values].swapaxes(0, 1))
        else:
            fixed += tables.sum(axis=1)
    return fixed, terms.swapaxes(0, 1)


def _moments(chances: Floats, terms: Floats) -> Floats:
    """[2, draw]: the mean, and the variance if the terms were independent."""
    parts = chances * terms
    each = np.einsum("dnv->dn", parts)
    return np.stack([each.sum(axis=1), np.einsum("dnv,dnv->d", parts, terms) - np.einsum("dn,dn->d", each, each)])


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
