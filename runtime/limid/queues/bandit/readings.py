"""A query's terms in episodes that count alike individuals. Each sum that they read is simulated as a utility."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from pdecm.common.arrays import Floats, joined, row_ids
from pdecm.compiler.interface import Lowering
from pdecm.compiler.ir.groups import Groups
from pdecm.compiler.ir.model import Query, Utility
from pdecm.compiler.ir.pieces import is_plain_sum
from pdecm.compiler.ir.rows import Rows
from pdecm.compiler.ir.terms import Aggregate, Apply, Atom, Const, Exists, Term
from pdecm.compiler.ir.walk import free_logvars
from pdecm.grammar.diagnostics import LimitError
from pdecm.runtime.approximate.world_evaluation import Read, Reader, Sample
from pdecm.runtime.limid.queues.bandit.indices import rankings_of
from pdecm.runtime.limid.queues.bandit.individuals import Entangled, populations_of, refusing, with_single_periods
from pdecm.runtime.limid.queues.bandit.places import Places
from pdecm.runtime.limid.queues.bandit.simulation import Simulation
from pdecm.runtime.limid.queues.bandit.tabulation import Tabulation
from pdecm.runtime.limid.queues.episodes import only_at
from pdecm.runtime.limid.queues.lines import Queues
from pdecm.runtime.limid.queues.scores import Queued
from pdecm.runtime.planner.budget import Budget

_MOST_SUMS = 1_000
_MOST_NAMED = 100  # members of a domain that are all told apart, such as depots
_UNCOUNTED = "this cannot be read off counts of alike individuals, since "
_HINT = "try a smaller population, with limits in proportion"
_SUMS = "sums"  # their key among a sample's totals


def for_counting(planned: Lowering, query: Query) -> Lowering:
    """Alike members are served in the order of their domain. So the parts of a group must be runs of neighbours."""
    with refusing(query.span, _UNCOUNTED, _HINT):
        lowering = with_single_periods(planned.split_for([query]), populations_of(planned.model))
    partitions = dict(lowering.groups.partitions)
    for domain, own in lowering.groups.partitions.items():
        if own.size <= _MOST_NAMED:
            partitions[domain] = own.shatter(np.ones(len(own.sizes), bool), query.span)
        elif len(own.sizes) > len(planned.groups[domain].sizes):
            partitions[domain] = own.refine(own.starts, [np.arange(len(own.starts))])
    return lowering.regrouped(Groups(partitions))


def counted_values(
    queued: Queued, lowering: Lowering, query: Query, terms: list[Term], rows: Rows, most: int, budget: Budget
) -> list[Floats]:
    """[row, episode] for each term. The lowering is `for_counting`. Raises LimitError if counts cannot tell."""
    reader = _SumReader(lowering)
    with refusing(query.span, _UNCOUNTED, _HINT):
        reads = [reader.term(term, rows) for term in terms]
        summed = lowering.with_model(replace(lowering.model, utilities=tuple(reader.sums), requires=()))
        bandit = Tabulation(Places(summed, populations_of(lowering.model)), is_realised=True).bandit(budget)
    ranked = rankings_of(bandit, partial(Queues(summed).scores_of, queued))
    sums = Simulation(bandit, np.zeros(len(bandit.market.rows)), budget).utilities(ranked, most)
    sample = Sample(np.zeros((len(sums), 0), np.int64), np.zeros(0, np.int64), {_SUMS: sums})
    return [np.broadcast_to(read(sample), (len(sums), len(rows))).T for read in reads]


class _SumReader(Reader):
    def __init__(self, lowering: Lowering) -> None:
        super().__init__(lowering)
        self.sums: list[Utility] = []

    def _atom(self, atom: Atom, rows: Rows) -> Read:
        return self._sum(atom, rows, is_whole=True)

    def _aggregate(self, aggregate: Aggregate, rows: Rows) -> Read:
        body, span = aggregate.body, aggregate.span
        if not is_plain_sum(body):
            return super()._aggregate(aggregate, rows)
        match aggregate.function:
            case "count" | "sum":
                return self._sum(aggregate, rows, is_whole=aggregate.function == "count")
            case "share":
                size = Apply("max", (replace(aggregate, function="count", body=Exists(body)), Const(1)), span)
                return self.term(Apply("/", (replace(aggregate, function="sum"), size), span), rows)
            case "any":
                return self.term(Apply(">", (replace(aggregate, function="count"), Const(0)), span), rows)
            case "all":
                failing = replace(aggregate, function="count", body=Apply("not", (body,), span))
                return self.term(Apply("==", (failing, Const(0)), span), rows)
        return super()._aggregate(aggregate, rows)

    def _sum(self, term: Atom | Aggregate, rows: Rows, is_whole: bool) -> Read:
        logvars = free_logvars(term)
        numbers, firsts = row_ids([rows.positions[x] for x in logvars], len(rows))
        partitions = ((self.lowering.groups[x.domain], rows.positions[x]) for x in logvars)
        if np.any(joined(own.sizes[own.group_of(positions)] for own, positions in partitions) > 1):
            message = "alike individuals are served in turn, so each has its own answer, and they are too many for that"
            raise LimitError.at(term.span, message, "ask for a `count`, `share` or `sum` over them, or name one")
        if len(self.sums) + len(firsts) > _MOST_SUMS:
            raise Entangled(f"it reads over {_MOST_SUMS:,} sums")
        numbers = numbers + len(self.sums)
        for first in firsts[:, None]:
            where = only_at(logvars, rows.take(first), term.span) if logvars else None
            self.sums.append(Utility(term.span, logvars, where, "", term))
        return lambda sample: (np.rint if is_whole else np.asarray)(sample.totals[_SUMS][:, numbers])
