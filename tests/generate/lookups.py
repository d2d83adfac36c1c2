"""Small models with tables that are looked up by an uncertain or chosen value, and with named distributions."""

WORDS = ("good", "worn", "bad")
ROWS = ((0.5, 0.25, 0.25), (0, 0.7, 0.3), (0.1, 0, 0.9), (0.2, 0.3, 0.5), (1, 0, 0), (0, 0, 1))


def _states(random):
    """A domain S, with a matrix and some data over it; and its values."""
    values = random.choice((WORDS, WORDS, ("1", "2", "3"), ("7", "2", "5")))
    domain = "1..3" if values[0] == "1" else braced(values)
    rows = (zip(values, random.choice(ROWS), strict=True) for _ in values)
    moves = [f"  {now}, {after}: {p}" for now, row in zip(values, rows, strict=True) for after, p in row]
    costs = [f"  {value}: {random.choice((0, 1, 2.5, 4, -1))}" for value in values]
    successors = [f"  {value}: {random.choice(values)}" for value in values]
    lines = [f"logvar S, S2 in {domain}"]
    lines += ["data Move(S, S2): number {", *moves, "}", "data Cost(S): number {", *costs, "}"]
    lines += ["data Next(S): S {", *successors, "}", "data Twice(S): number = 2 * Cost(S) + 1"]
    lines.append(f"relation Near(S, S2) = {{({values[0]}, {values[1]}), ({values[2]}, {values[2]})}}")
    return lines, values


def braced(values):
    return "{" + ", ".join(values) + "}"


def _range(random, values):
    return random.choice(("S", "S", braced(random.sample(values, 3))))


def _step(random, now):
    return random.choice(
        (
            f"[Move({now}, S2) for S2]",
            f"[Move({now}, S2) for S2]",
            f"[Move(Next({now}), S) for S]",
            f"[0.7 * Move({now}, S2) + 0.3 * ({now} == S2) for S2]",
            f"[sum(Move({now}, S) * Move(S, S2) for S) for S2]",
            f"softmax([Near({now}, S2) - 0.3 * Cost(S2) for S2])",
            f"Next({now})",
            f"(if Cost({now}) > 1 then uniform else [Move({now}, S2) for S2])",
        )
    )


def _worth(random, state, other):
    return random.choice(
        (
            f"Cost({state})",
            f"Cost({state})",
            f"Twice(Next({state}))",
            f"Near({state}, {other})",
            f"Move({state}, {other})",
            f"sum(({state} == S) * Cost(S) for S)",
            f"mean(Move({state}, S) * Cost(S) for S)",
            f"prod(1 - Move({state}, S) * Cost(S) for S)",
            f"distance(Cost({state}), 1, 0, Cost({other}))",
            f"metres(Cost({state}), 50, 3, 50 + Cost({other})) / 100000",
            f"sin(Cost({state})) * cos(Cost({other}))",
        )
    )


def _chain(random, lines, values, reset=None):
    """State(X, T), which `reset` may send back to its first value."""
    step = _step(random, "State(X, T)")
    first = random.choice((values[0], "uniform", f"[Move({values[1]}, S) for S]", "Start(X)"))
    lines += [f"data Start(X): S = if X == 1 then {values[1]} else {values[2]}"]
    lines += [f"prv State(X, T): {_range(random, values)}"]
    probs = [f"prob State(X, 1) = {first}", f"prob State(X, T + 1) = {step}"]
    if reset:
        probs[1] = f"prob State(X, T + 1) = if {reset} then {values[0]} else {step}"
    return probs


def lookups(random):
    """Queries of a few Markov chains, some of whose states are vaguely seen."""
    lines, values = _states(random)
    people, last = random.choice(((1, 4), (2, 3), (3, 2)))
    lines += [f"logvar X in 1..{people}", f"logvar T in 1..{last}"]
    lines += _chain(random, lines, values)
    end = f"State(X, {last})"
    events = (
        f"observe {end} != {values[1]} where X == 1",
        f"observe State(1, 2) in {braced(values[::2])}",
        f"observe count({end} == {values[2]} for X) >= 1",
        f"observe {end} = {values[2]}",
    )
    lines += random.sample(events, random.choice((0, 1, 1, 2)))
    worth = _worth(random, end, "State(X, 1)")
    total = random.choice(("sum", "sum", "mean", "prod", "max"))
    tasks = ("query State(X, T)", f"query {worth}", f"query {total}({worth} for X)", "solve logz", "solve map")
    return "\n".join([*lines, *random.sample(tasks, 2), ""])


def chosen_lookups(random):
    """An action picks a row, under a budget whose amounts are looked up too."""
    lines, values = _states(random)
    own = random.choice((_range(random, values), braced(values[:0:-1])))
    lines += [f"logvar X in 1..{random.choice((1, 2, 3))}", f"action Pick(X): {own}"]
    lines += [f"prv State(X): {_range(random, values)}", f"prob State(X) = {_step(random, 'Pick(X)')}"]
    worth = _worth(random, *random.sample(("State(X)", "Pick(X)"), 2))
    lines.append(f"utility own = {random.choice(('1', '-1', 'X'))} * {worth}")
    amount = random.choice(("abs(Cost(Pick(X)))", "X * Twice(Pick(X)) ^ 2 / 9", f"Move(Pick(X), {values[1]})"))
    covered = random.choice(("", "", f" != {values[1]}"))
    extras = (
        f"resource Cash = {random.choice((1.1, 3.1, 6.1))}\nrestrict Pick(X){covered} uses {amount} of Cash",
        f"utility joint = -abs(sum(Cost({random.choice(('Pick', 'State'))}(X)) for X) - 3)",
        f"utility series = {random.choice(('prod', 'mean'))}(Twice({random.choice(('Pick', 'State'))}(X)) for X) / 9",
        "require count(Pick(X) == S for X) <= 2",
        "require sum(Cost(State(X)) for X) <= 4.2 with probability 0.6137",
    )
    return "\n".join([*lines, *random.sample(extras, random.choice((1, 2))), "solve meu", ""])


def repairs(random):
    """Chains that an action resets: by a schedule, or by a rule."""
    lines, values = _states(random)
    given = random.choice(("", " given State(X, T)"))
    people, last = random.choice(((1, 3), (2, 2)) if given else ((1, 5), (2, 3)))
    lines += [f"logvar X in 1..{people}", f"logvar T in 1..{last}"]
    probs = _chain(random, lines, values, "Reset(X, T)")
    lines += [f"action Reset(X, T): bool{given} where T < {last}", *probs]
    lines += [f"utility care = -{_worth(random, 'State(X, T)', values[1])}", "utility work = -0.3 * Reset(X, T)"]
    lines += random.choice(([], ["restrict Reset(X, T) = true at most 1 per T"]))
    return "\n".join([*lines, "solve meu", ""])


def _distribution(random, level):
    """For a level from 0 to 2, nearly all of it lies within 0..7."""
    return random.choice(
        (
            f"poisson(0.6 * {level})",
            f"poisson(0.2 + 1.1 * {level})",
            f"binomial(3 + {level}, 0.4)",
            f"binomial(7, {level} / 2)",
            f"negative_binomial(0.3 + 0.2 * {level}, 2.5)",
            f"normal(3 + 0.4 * {level}, 0.9)",
            f"lognormal(0.3 * {level}, 0.4)",
            f"gamma(2 + {level}, 2)",
            "uniform",
            f"softmax([0, {level}, 1, -1, 0.5, -{level}, 0, 2])",
            f"(if {level} > 0 then poisson(0.5 * {level}) else 2)",
            f"(if {level} == 1 then [0.5, 0, 0, 0.25, 0, 0, 0, 0.25] else binomial(4, 0.3))",
        )
    )


def distributions(random):
    """Counts with a shared cause, of which some are observed. Now and then the range is too short."""
    lines = [f"logvar X in 1..{random.choice((1, 2, 3))}", "prv Level: 0..2", "prob Level = [0.5, 0.45, 0.05]"]
    lines.append("prv Count(X): 0..7")
    if random.random() < 0.25:
        rows = [f"  {pattern}: {_distribution(random, '1')}" for pattern in ("0", "_")]
        lines += ["prob Count(X) | Level {", *rows, "}"]
    else:
        lines.append(f"prob Count(X) = {_distribution(random, random.choice(('Level', 'Level', '(X - 1)')))}")
    events = (f"observe Count(1) = {random.choice((0, 2, 7))}", "observe Count(X) >= 2", "observe Count(X) = 3")
    lines += random.sample(events, random.choice((0, 1, 1)))
    tasks = ("query Count(X)", "query Level", "query sum(Count(X) for X)", "solve logz", "solve map")
    return "\n".join([*lines, *random.sample(tasks, 2), ""])


def orders(random):
    """Stock against uncertain demand, with what is left or sold as a PRV of its own, or as a `let`."""
    lines = [f"logvar X in 1..{random.choice((1, 2, 2))}", "action Order(X): 0..2", "prv Demand(X): 0..7"]
    lines.append(f"prob Demand(X) = {_distribution(random, random.choice(('Order(X)', '(X - 1)', '1')))}")
    left = random.choice(("max(0, Order(X) - Demand(X))", "min(Order(X), Demand(X))"))
    certain = f"prv Left(X): 0..2\nprob Left(X) = {left}"
    lines += [random.choice((certain, certain, f"let Left(X) = {left}"))]
    lines += [f"utility left = {random.choice(('-2', '3', 'X'))} * Left(X)", "utility own = 0.2 * Order(X)"]
    amount = random.choice(("X * Order(X)", "Order(X) ^ 2", "1 + 2 * (Order(X) > 0)"))
    covered = random.choice(("", "", " != 1", " in 1..2"))
    more = random.choice(("", "", " where X > 1", ", 1 of Shelf(X)", ", X * Order(X) of Shelf(X) at most 1"))
    resources = f"resource Cash = {random.choice((2, 3, 5))}" + (
        "\nresource Shelf(X) = 3 - X" if "Shelf" in more else ""
    )
    extras = (
        f"{resources}\nrestrict Order(X){covered or ' != 0' * ('most' in more)} uses {amount} of Cash{more}",
        "utility joint = -sum(Left(X) for X) ^ 2",
        "require sum(Left(X) for X) <= 1 with probability 0.7137",
    )
    tasks = random.choice(([], ["query Left(X)"], ["query utility"], ["solve map"]))
    return "\n".join([*lines, *random.sample(extras, random.choice((1, 2))), "solve meu", *tasks, ""])


LOOKUPS = {each.__name__: each for each in (lookups, chosen_lookups, repairs, distributions, orders)}
