"""Individuals with chains of their own over a few periods, whose actions are fixed in advance."""

from random import Random


def own_chains(random: Random) -> str:
    """Small enough to enumerate: its PRVs and actions have a few hundred joint values each."""
    individuals, periods = random.choice([(1, 4), (2, 2), (2, 3), (2, 3), (1, 3), (3, 2)])
    is_small = individuals * periods <= 4
    scale = random.choice(["1", "X"])  # individuals are alike, or differ

    def chance():
        return random.choice(["0", "1", "0.2", "0.5", "0.7", "0.9", f"0.1 * {scale}", "0.15 * T"])

    def amount():
        return f"({random.randint(1, 9)} + {random.choice(['0', scale, 'T'])})"

    lines = [f"logvar X in 1..{individuals}", f"logvar T in 1..{periods}", "prv Worn(X, T): bool"]
    acting = "Work(X, T) == mend"
    if is_small and random.random() < 0.5:
        lines += ["action Work(X, T): {none, mend}", "action Rest(X, T): bool"]
        lines += [f"utility rest = {amount()} * Rest(X, T) * (Worn(X, T) - 0.4)"]
        lines += random.choice(RULES_OF_TWO)
    else:
        lines += [f"action Work(X, T): {{none, mend{', swap' if is_small else ''}}}"]
    causes = [acting, "Worn(X, T)"]
    lines += [f"prob Worn(X, 1) = {random.choice(['0.3', '0.5', f'0.2 * {scale}'])}"]
    match random.choice(["none", "none", "static", "chain", "lag", "second", "report"]):
        case "static":
            lines += ["prv Harsh: bool", "prob Harsh = 0.3"]
            causes.append("Harsh")
        case "chain" if individuals * periods < 6:
            lines += ["prv Wet(T): bool", "prob Wet(1) = 0.4", "prob Wet(T + 1) = if Wet(T) then 0.8 else 0.3"]
            lines += [f"utility sales = {amount()} * Wet(T) * ({acting})"]
            lines += random.choice([[], ["observe Wet(1) = true"], ["observe Wet(2) = false"]])
            causes.append(random.choice(["Wet(T)", "Worn(X, T)"]))
        case "lag":
            lines += ["prob Worn(X, 2) = if Worn(X, 1) then 0.9 else 0.2"]
            causes.append(random.choice(["Worn(X, T - 1)", "Work(X, T - 1) == mend"]))
        case "second" if is_small:
            lines += ["prv Noisy(X, T): bool", f"prob Noisy(X, T) = if Worn(X, T) then {chance()} else {chance()}"]
            lines += [f"utility noise = -{amount()} * Noisy(X, T)"]
            causes.append("Noisy(X, T)")
        case "report":
            lines += ["prv Bad(X): bool", "prob Bad(X) = if Worn(X, 1) then 0.8 else 0.3", "observe Bad(1) = true"]

    def table(rest):
        return f"(if {rest[0]} then {table(rest[1:])} else {table(rest[1:])})" if rest else chance()

    lines += [f"prob Worn(X, T + 1) = {table(causes)}", f"utility wear = -3 * {amount()} * Worn(X, T)"]
    lines += [f"utility works = {random.choice(['-', '-', ''])}0.3 * {amount()} * (Work(X, T) != none)"]
    extras = [
        f"utility change = -{amount()} * (Worn(X, T) != Worn(X, T - 1))",
        f"utility switch = {amount()} * (Work(X, T) != Work(X, T - 1))",
        f"restrict Work(X, T) = mend at {random.choice(['most', 'least'])} {random.randint(1, 2)} per X",
        "restrict Work(X, T) = mend at most 1 per T",
        f"restrict Work(X, T) = mend at least {random.randint(1, 2)}",
        f"resource Money = {random.randint(3, 20)}\nrestrict Work(X, T) = mend uses {amount()} of Money",
        f"resource Own(X) = {random.randint(3, 12)}\nrestrict Work(X, T) = mend uses {amount()} of Own(X)",
        f"require count({acting} for X) == 1 where T == {random.randint(1, periods)}",
        f"require count({acting} for T) == 1",
        f"require not ({acting} and Work(X, T + 1) == mend)",
        f"require {acting} => Work(X, T + 1) == mend",
        f"require count({acting} and Work(X, T - 1) == none for X, T) {random.choice(['<=', '>='])} 1",
        f"require count({acting} and Work(X, T - 1) == none for T) <= 0",
        f"fix Work(1, {random.randint(1, periods)}) = {random.choice(['none', 'mend'])}",
        f"observe Worn({individuals}, 1) = true",
    ]
    return "\n".join([*lines, *random.sample(extras, random.randint(1, 4)), "solve meu\n"])


def chains_with_limits_on_means(random: Random) -> str:
    """In the smaller ones, an action may see the state."""
    text = own_chains(random).removesuffix("solve meu\n")
    if "T in 1..2" in text and "X in 1..2" in text and "Rest" not in text:
        text = text.replace("{none, mend, swap}", "{none, mend} given Worn(X, T)")
    limits = [
        "expected(count(Worn(X, T) for X, T)) <= {0} + 1.2",
        "expected(count(Worn(X, T) for X)) <= {0} + 0.4 where T > 1",
        "sum(T * expected(Work(X, T) == mend and Worn(X, T)) for X, T) < {0}",
        "expected(count(Work(X, T) == mend for X, T)) >= {0} + 0.5 * expected(count(Worn(X, T) for X, T))",
        "expected(sum(Worn(X, T) for T)) <= {0} + 0.3 * X",
        "expected(count(Worn(X, T) and Work(X, T) == mend for X, T)) / expected(count(Worn(X, T) for X, T)) >= {0} / 2",
    ]
    chosen = random.sample(limits, random.randint(1, 2))
    lines = [f"require {limit.format(random.choice([0.2137, 0.6319, 1.1213]))}" for limit in chosen]
    return "\n".join([text, *lines, "utility mean = -0.7 * expected(Worn(X, T))", "solve meu\n"])


RULES_OF_TWO = [
    [],
    ["require not (Rest(X, T) and Work(X, T) == mend)"],
    ["require Work(X, T) == mend => Rest(X, T + 1)"],
    ["require sum(Rest(X, T) + 2 * (Work(X, T) == mend) for X) <= 2"],
]
