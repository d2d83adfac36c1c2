"""The optimal policy as an outline that a person can follow."""

from collections.abc import Iterator

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.output.blocks import number
from pdecm.output.surveying.guide import Guide
from pdecm.runtime.surveys.backward_induction import Optimum, PolicyNode
from pdecm.runtime.surveys.standing import Standing

_LEAVES = 20_000  # of a tree that is written; deeper rounds are left to `pdecm next`


def outline(guide: Guide, optimum: Optimum, sites: Ints | None = None, leaves: int = _LEAVES) -> list[str]:
    """`sites` numbers the optimum's sites in the survey, where it covers only some."""
    survey = guide.survey
    sites = np.arange(survey.rules.count) if sites is None else sites
    names = guide.labels(sites)
    values = [guide.variable(site).range.labels() for site in sites]
    rounds = 1 + int(np.log(leaves) / np.log(max(survey.field.width, 2)) / max(survey.rules.room(), 1))

    def action(decision: PolicyNode) -> str:
        if not decision.batch:
            return "end the round" if decision.then else "stop"
        trips = [", ".join(names[site] for site in trip) for trip in decision.trips(Standing.start(survey.rules))]
        by_crew = "; ".join(f"crew {crew} visits {trip}" for crew, trip in enumerate(trips, 1) if trip)
        plain = "visit " + ", ".join(names[site] for site in decision.batch)
        return (by_crew if decision.crews else plain) + ("" if decision.then else ", and so on")

    def lines(decision: PolicyNode, indent: str) -> Iterator[str]:
        for outcomes, then in decision.then.items():
            seen = ", ".join(f"{names[s]} = {values[s][k]}" for s, k in zip(decision.batch, outcomes, strict=True))
            yield f"{indent}if {seen or 'so'} (chance {number(then.chance / decision.chance)}): {action(then)}"
            yield from lines(then, indent + "  ")

    root = optimum.tree(rounds)
    return [action(root), *lines(root, "  ")]
