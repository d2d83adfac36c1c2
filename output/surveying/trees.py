"""The optimal policy as an outline, or as numbered steps, that a person can follow."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from pdecm.common.arrays import Ints
from pdecm.output.blocks import Block, Line, Table, number
from pdecm.output.labels import Wording, in_series
from pdecm.output.surveying.guide import Guide
from pdecm.output.surveying.itineraries import site_names
from pdecm.output.tables import Columns, cells
from pdecm.output.vocabulary import with_details
from pdecm.runtime.surveys.backward_induction import Optimum, PolicyNode
from pdecm.runtime.surveys.standing import Standing

_LEAVES = 20_000  # of a tree that is written; deeper rounds are left to `pdecm next`
FEW_LEAVES = 32  # of one that only looks ahead, since a rule or the next advice says the rest
_ASK_AGAIN = ", and report back"

Ending = Callable[[Ints, Ints], str]  # what to do once these sites have shown these outcomes


def outline(guide: Guide, optimum: Optimum, sites: Ints | None = None, leaves: int = _LEAVES) -> list[str]:
    """`sites` numbers the optimum's sites in the survey, where it covers only some."""
    survey = guide.survey
    sites = np.arange(survey.rules.count) if sites is None else sites
    names = guide.labels(sites)
    values = [guide.variable(site).range.labels() for site in sites]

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

    root = optimum.tree(_rounds(guide, leaves))
    return [action(root), *lines(root, "  ")]


def page_blocks(
    guide: Guide, optimum: Optimum, sites: Ints | None = None, leaves: int = _LEAVES, ending: Ending | None = None
) -> Iterator[Block]:
    """As `outline`, but each choice is a step that names the next. No depth then needs more width.

    Only a tree with few leaves is given their `ending`.
    """
    survey = guide.survey
    words = Wording(guide.stated.model, on_page=True)
    sites = np.arange(survey.rules.count) if sites is None else sites
    ending = ending if _rounds(guide, FEW_LEAVES) > survey.rules.rounds else None

    @cache
    def name(site: int) -> str:
        return site_names(guide, sites[[site]], words)[0]

    @cache
    def outcome(site: int, value: int, is_alone: bool) -> str:
        variable = guide.variable(sites[site])
        label = variable.range.labels()[value]
        if len(guide.sampled) > 1 or not variable.logvars:
            return f"{name(site)}: {words.value(variable.name, label)}"
        return with_details(words.setting(variable.name, label), ["" if is_alone else name(site)])

    def visit(decision: PolicyNode) -> str:
        if not decision.batch:
            return "end the round" if decision.then else "stop"
        trips = decision.trips(Standing.start(survey.rules)) if decision.crews else [decision.batch]
        listed = [(crew, in_series(list(map(name, trip)))) for crew, trip in enumerate(trips, 1) if trip]
        return "; ".join(f"crew {crew} visits {trip}" if decision.crews else f"visit {trip}" for crew, trip in listed)

    def lines(decision: PolicyNode) -> Iterator[tuple[int, str, float, str]]:
        """Breadth first. Where every outcome ends the survey, there is nothing to look up."""
        steps: list[tuple[PolicyNode, tuple[int, ...], tuple[int, ...]]] = [(decision, (), ())]
        for step, (node, visited, found) in enumerate(steps, 1):
            for outcomes, then in node.then.items():
                history = visited + node.batch, found + outcomes
                seen = (outcome(*each, len(outcomes) == 1) for each in zip(node.batch, outcomes, strict=True))
                order = visit(then)
                if goes_on(then):
                    steps.append((then, *history))
                    order += f", and go to step {len(steps):,}"
                elif then.batch:
                    order += ", and stop" if then.then else _ASK_AGAIN
                elif ending and (plan := ending(sites[list(history[0])], np.array(history[1], np.int64))):
                    order += f", and choose {plan}"
                yield step, "; ".join(seen) or "in any case", then.chance / node.chance, order

    def goes_on(decision: PolicyNode) -> bool:
        return any(ending or then.batch or then.then for then in decision.then.values())

    root = optimum.tree(_rounds(guide, leaves))
    if not goes_on(root):
        return
    titles = "step", "if you find", "chance", "then"
    columns: Columns = dict(zip(titles, zip(*lines(root), strict=True), strict=True))
    yield Table(f"The decision tree: {visit(root)}, and go to step 1", columns)
    if any(order.endswith(_ASK_AGAIN) for order in cells(columns["then"])):
        yield Line("The tree is too large to list to its end. The later visits are chosen from your report.", "note")


def _rounds(guide: Guide, leaves: int) -> int:
    survey = guide.survey
    return 1 + int(np.log(leaves) / np.log(max(survey.field.width, 2)) / max(survey.rules.room(), 1))
