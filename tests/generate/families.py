"""The families of models. Each is a function from a source of random choices to a model's text."""

from dataclasses import replace
from functools import partial

from generate import chance, choices, expressions, idioms, measures
from generate.draft import Draft, Style

PEOPLE = {"n": (4, 3, 4, 2, 5, 1)}
TWO_DOMAINS = {"n": (3, 2, 4, 2), "m": (2, 2, 3, 1)}

GROUPS = Style(PEOPLE, ("n", "", "n", "", "n"), ("X",))
PLATES = Style(TWO_DOMAINS, ("nm", "n", "m", ""), ("XM", "XM", "X", "M"), bits=14)
COUNTING = Style({"n": (4, 3, 4, 5), "m": (2, 3, 4)}, ("n", "m", "", "n"), ("XY", "XM", "XY", "MN", "X"), directed=30)
PAIRS = Style({"n": (3, 3, 2, 3, 4)}, ("nn", "n", "", "n"), ("XY",), bits=16, directed=30, constants=5)
TRIPLES = Style({"n": (3, 4, 2), "m": (2,)}, ("n", "nn", "m", "nm", ""), ("XYZ", "XYM", "XY"), bits=13, directed=20)
CHAINS = Style({"n": (4, 3, 5, 2), "m": (2, 3)}, ("n", "nm", "n", ""), ("X", "X", "XM"), offsets=45, aggregates=10)
NETWORKS = Style(TWO_DOMAINS, ("n", "m", "n", "nm", ""), ("XY", "XM", "X"), relations=70, aggregates=20)
AGGREGATES = Style(PEOPLE, ("n", "", "n", ""), ("", "", "X"), bits=10, directed=75, aggregates=55)
NESTED = Style(TWO_DOMAINS, ("nm", "n", "m", ""), ("X", "M", ""), bits=11, directed=70, aggregates=55)
DEGREES = Style({"n": (3, 2, 3)}, ("nn", "n", ""), ("X", "X", "XY", ""), aggregates=50)
CROWDS = Style({"n": (4, 3, 5, 4)}, ("n", "", "n", ""), ("X",), bits=9, constants=4, idioms=100)
GRAPHS = Style({"n": (3, 3, 4, 2)}, ("nn", "n", ""), ("X",), bits=13, constants=3, idioms=100)
ZEROS = replace(COUNTING, shapes=("n", "", "m", "nm"), directed=50, aggregates=15, zeros=22, empty=20)

SEPARABLE = Style({"n": (4, 3, 2, 4)}, ("n", "", "n"), ("X",), bits=9, directed=90, constants=0)
SHARED_OUT = replace(SEPARABLE, sizes=TWO_DOMAINS, shapes=("n", "m", ""), scopes=("X", "M"), bits=6, relations=70)
COUPLED = Style({"n": (3, 4, 2, 4)}, ("n", "", ""), ("X", "", "XY"), bits=7, directed=70, aggregates=35)
ENTANGLED = replace(COUPLED, sizes=TWO_DOMAINS, shapes=("n", "m", ""), scopes=("XM", "X", "XY", ""), relations=30)
SCHEDULES = replace(COUPLED, scopes=("X",), offsets=40, aggregates=10)
OBSERVING = Style({"n": (2, 3, 2, 1)}, ("n", "", ""), ("X", "X", ""), bits=5, directed=85, aggregates=12)

ALIKE_SITES = Style({"n": (4, 3, 2, 4)}, ("n", "", "n"), ("X",), bits=9, directed=80, constants=3)
FIELDS = Style({"n": (2, 3), "m": (2,)}, ("nm", "n", ""), ("XM",), bits=8, directed=30, offsets=40, empty=0)


def inference(random, style):
    draft = Draft(random, style)
    chance.add_prvs(draft)
    if draft.chance(style.idioms):
        idioms.add_idioms(draft, "parfactor", 1, 1, 2)
    else:
        chance.add_factors(draft, "parfactor", draft.prvs, *((0, 1, 1) if style.directed > 60 else (1, 2, 1, 3)))
    chance.add_both_directions(draft)
    chance.add_evidence(draft, 0, 1, 1, 2)
    draft.write("solve logz")
    chance.add_queries(draft, 1, 2, 3)
    if draft.chance(60):
        chance.add_map(draft)
    if draft.chance(25):
        chance.add_factors(draft, "utility", draft.prvs, 1, 2)
        if draft.chance(style.idioms):
            idioms.add_idioms(draft, "utility", 1)
        draft.write(draft.pick("solve meu", "query utility"))
    if "param n = 3" in draft.lines and draft.chance(5):
        draft.write("scenario more { n = 4 }")
    return draft.text()


def decide(draft):
    """The plan, and now and then what follows from it."""
    draft.write("solve meu")
    chance.add_queries(draft, 0, 0, 1)
    for task in ("solve logz", "query utility"):
        if draft.chance(15):
            draft.write(task)
    if draft.chance(10):
        chance.add_map(draft)
    return draft.text()


def problem(random, style, shapes, is_coupled, bits=7):
    draft = Draft(random, style)
    choices.add_actions(draft, shapes, bits)
    chance.add_prvs(draft)
    choices.add_gains(draft)
    everything = draft.prvs + draft.actions
    chance.add_factors(draft, "utility", everything if is_coupled else draft.prvs, 1, 1, 2)
    chance.add_factors(draft, "parfactor", everything, *((0, 1) if is_coupled else (0, 0, 0, 1)))
    if draft.chance(style.idioms):
        idioms.add_idioms(draft, draft.pick("utility", "utility", "parfactor"), 1)
    chance.add_evidence(draft, 0, 1, 1)
    choices.add_restrictions(draft, 1, 2, 2, 3, 0)
    if is_coupled and draft.actions and draft.chance(30):
        choices.add_requirement(draft, everything)
    return draft


def decisions(random, style, shapes, is_coupled=False):
    return decide(problem(random, style, shapes, is_coupled))


def knapsack(random):
    """No two individuals are alike, and amounts differ."""
    draft = Draft(random, Style({}, (), ()))
    size, spelling = draft.pick((9, "bool"), (6, "0..2"), (10, "bool"), (5, "0..3"))
    draft.write(f"logvar X in 1..{size}")
    draft.write(f"action Take(X): {spelling}")

    def column(name, numbers):
        cells = "; ".join(f"{x}: {draft.pick(*numbers)}" for x in range(1, size + 1))
        draft.write(f"data {name}(X): number {{ {cells} }}")

    chosen = "= true" if spelling == "bool" else "!= 0"
    for row in draft.repeat(1, 2, 3, 5):
        unit = draft.pick(1, 0.1, 1000003, 0.0137)
        column(f"Need{row}", [f"{unit * steps:.10g}" for steps in range(13)])
        draft.write(f"resource Stock{row} = {unit * draft.pick(*range(8, 45)):.10g}")
        draft.write(f"restrict Take(X) {chosen} uses Need{row}(X) of Stock{row}")
        if spelling != "bool":
            draft.write(f"restrict Take(X) = 2 uses {unit * draft.pick(1, 3, 4):.10g} of Stock{row}")
    column("Gain", [f"{steps / 7:.3f}" for steps in range(-9, 60)])
    draft.write(f"utility gain = sqrt(Take(X)) * {draft.pick('Gain(X)', '(Need0(X) + 1)', '(Need0(X) + Gain(X) / 9)')}")
    for _ in draft.repeat(0, 1, 2):
        limit = draft.pick("at most 1", "at least 2", "at most 3", "at least 1 at most 2")
        draft.write(f"restrict Take(X) {chosen} {limit}", draft.pick("X <= 4", "X % 2 == 0", "X > 2", None))
    draft.write("solve meu")
    return draft.text()


def tilting(random, style):
    """Actions reach the PRVs only backwards: through a potential on an aggregate or on a child of theirs."""
    draft = Draft(random, style)
    chance.add_prvs(draft)
    if draft.chance(40):
        idioms.add_idioms(draft, "parfactor", 1)
    choices.add_actions(draft, ("n", "", "") if draft.chance(70) else ("", ""), 6)
    for action in draft.some(draft.actions[::-1], draft.pick(1, 2)):
        scope = draft.pick("", "X")
        tilted = expressions.aggregate(draft, draft.prvs, scope) if draft.chance(70) else None
        lever = expressions.atom(draft, action, scope) or expressions.aggregate(draft, [action], scope)
        parts = [lever, *([tilted] if tilted else expressions.terms(draft, draft.prvs, scope, 1))]
        chance.add_factor(draft, "parfactor", expressions.distinct(draft, parts))
    choices.add_gains(draft)
    chance.add_factors(draft, "utility", draft.prvs, 0, 1)
    chance.add_evidence(draft, 0, 0, 1)
    choices.add_restrictions(draft, 0, 0, 1)
    return decide(draft)


def relia(random):
    draft = Draft(random, replace(SEPARABLE, bits=0, empty=0))
    choices.add_actions(draft, ("n", "n", ""), 16)
    for action in draft.actions:
        choices.add_kinds(draft, action)
    choices.add_gains(draft)
    choices.add_restrictions(draft, 1, 2, 3, capacities_only=True)
    draft.write("solve relia")
    return draft.text()


def observing(random, style):
    draft, bits = Draft(random, style), 8
    for _ in draft.repeat(1, 1, 2):
        chance.add_prvs(draft, 4)
        bits = choices.add_observing_action(draft, draft.pick("n", "n", ""), bits)
    chance.add_prvs(draft, 3)
    choices.add_gains(draft)
    chance.add_factors(draft, "utility", draft.prvs + draft.actions, 1, 2)
    chance.add_factors(draft, "parfactor", draft.prvs + draft.actions, 0, 0, 0, 1)
    chance.add_evidence(draft, 0, 0, 1)
    choices.add_restrictions(draft, 0, 1, 1, 2)
    if draft.actions and draft.chance(15):
        choices.add_requirement(draft, draft.prvs)
    return draft


def policies(random, style):
    return decide(observing(random, style))


def measured_queries(random):
    draft = Draft(random, random.choice([GROUPS, PLATES, CHAINS, AGGREGATES, NESTED, NETWORKS]))
    chance.add_prvs(draft)
    chance.add_factors(draft, "parfactor", draft.prvs, 0, 1)
    chance.add_factors(draft, "utility", draft.prvs, 0, 1)
    chance.add_evidence(draft, 0, 1)
    measures.add_queries(draft, 2)
    return draft.text()


def measured_plans(random, functions=("expected",)):
    if style := random.choice([SEPARABLE, COUPLED, SCHEDULES, None, None]):
        draft = problem(random, style, ("n", ""), is_coupled=style is not SEPARABLE, bits=5)
    else:
        draft = observing(random, OBSERVING)
    measures.add_to_plans(draft, functions)
    draft.write("solve meu")
    measures.add_queries(draft, 0, 1)
    return draft.text()


def reconstruction(random, style):
    draft = Draft(random, style)
    chance.add_prvs(draft)
    chance.add_factors(draft, "parfactor", draft.prvs, 1, 0, 2)
    chance.add_evidence(draft, 0, 0, 1)
    choices.add_survey(draft, draft.pick("mpm", "map"))
    return draft.text()


def information(random, style):
    draft = Draft(random, style)
    bits = chance.add_prvs(draft, 7)
    chance.add_factors(draft, "parfactor", draft.prvs, 0, 1)
    choices.add_actions(draft, draft.pick(("n", ""), ("", "")), 4)
    if draft.chance(25):
        chance.add_prvs(draft, bits + 2)
    choices.add_gains(draft)
    chance.add_factors(draft, "utility", draft.prvs + draft.actions, 1, 2)
    chance.add_evidence(draft, 0, 0, 1)
    choices.add_restrictions(draft, 0, 1, 1, 2)
    choices.add_survey(draft, "meu")
    return draft.text()


INFERENCE = {
    name: partial(inference, style=style)
    for name, style in {
        "groups": GROUPS,
        "plates": PLATES,
        "counting": COUNTING,
        "pairs": PAIRS,
        "triples": TRIPLES,
        "chains": CHAINS,
        "networks": NETWORKS,
        "aggregates": AGGREGATES,
        "nested": NESTED,
        "degrees": DEGREES,
        "crowds": CROWDS,
        "graphs": GRAPHS,
        "zeros": ZEROS,
    }.items()
}
DECISIONS = {
    "separable": partial(decisions, style=SEPARABLE, shapes=("n", "n")),
    "knapsack": knapsack,
    "shared_out": partial(decisions, style=SHARED_OUT, shapes=("n", "m", "")),
    "matching": partial(decisions, style=replace(SHARED_OUT, sizes={"n": (2, 3), "m": (2,)}), shapes=("nm", "")),
    "pairing": partial(decisions, style=replace(COUPLED, sizes={"n": (2, 3)}), shapes=("nn", ""), is_coupled=True),
    "coupled": partial(decisions, style=COUPLED, shapes=("n", "", "n"), is_coupled=True),
    "herding": partial(decisions, style=replace(SEPARABLE, bits=6, idioms=100), shapes=("n", "")),
    "tilting": partial(tilting, style=replace(SEPARABLE, bits=7, directed=50, constants=4)),
    "entangled": partial(decisions, style=ENTANGLED, shapes=("n", "m", ""), is_coupled=True),
    "schedules": partial(decisions, style=SCHEDULES, shapes=("n", ""), is_coupled=True),
    "policies": partial(policies, style=OBSERVING),
    "stages": partial(policies, style=replace(OBSERVING, offsets=35)),
}
SAMPLING = {
    "alike_sites": partial(reconstruction, style=ALIKE_SITES),
    "fields": partial(reconstruction, style=FIELDS),
    "information": partial(information, style=ALIKE_SITES),
    "coupled_information": partial(information, style=replace(ALIKE_SITES, scopes=("X", "", "XY"), aggregates=25)),
}
FAMILIES = INFERENCE | DECISIONS | {"relia": relia} | SAMPLING
