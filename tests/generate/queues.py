"""A few machines that queue for repairs. They may infect each other, share a hidden cause, or meet in a utility."""

from random import Random


def small_queue(random: Random) -> str:
    """Small enough to carry out in every world."""
    machines, periods = random.choice([(2, 2), (2, 3), (3, 2), (3, 1), (2, 2)])
    is_small = machines * periods <= 4
    scale = random.choice(["1", "X"])  # machines are alike, or differ

    def chance():
        return random.choice(["0", "1", "0.2", "0.5", "0.7", "0.9", f"0.1 * {scale}", "0.15 * T"])

    def amount():
        return f"({random.randint(1, 9)} + {random.choice(['0', scale, 'T'])})"

    def table(rest):
        return f"(if {rest[0]} then {table(rest[1:])} else {table(rest[1:])})" if rest else chance()

    lines = [f"logvar X, Y in 1..{machines}", f"logvar T in 1..{periods}", "prv Worn(X, T): bool"]
    sight = random.choice(["Worn(X, T)"] * 3 + ["Worn(X, T), Work(X, T - 1)", "Worn(X, T - 1)", ""])
    causes = ["Worn(X, T)"]
    acting = "Work(X, T) != none"
    later = []
    match random.choice(["none", "none", "light", "weather", "hidden", "neighbour", "count"]):
        case "light" if is_small:
            lines += ["prv Light(X, T): bool", "prob Light(X, T) = if Worn(X, T) then 0.8 else 0.2"]
            later += random.choice([[], ["observe Light(X, 1) = true"]])
            sight = "Light(X, T)"
        case "weather" if is_small:
            lines += ["prv Wet(T): bool", "prob Wet(1) = 0.4", "prob Wet(T + 1) = if Wet(T) then 0.8 else 0.3"]
            later += random.choice([[], [f"observe Wet({periods}) = false"]])
            sight = random.choice(["Worn(X, T), Wet(T)", sight])
            causes.append("Wet(T)")
        case "hidden":
            lines += ["prv Harsh: bool", "prob Harsh = 0.3"]
            causes.append("Harsh")
        case "neighbour":
            causes.append("any(Worn(Y, T) for Y where Y == X + 1)")
        case "count":
            causes.append("count(Worn(Y, T) for Y) >= 2")
    values = "none, mend, swap" if is_small and random.random() < 0.5 else "none, mend"
    over = "" if periods == 1 and "T - 1" not in sight and random.random() < 0.5 else " over T"
    lines += [f"action Work(X, T): {{{values}}}{f' given {sight}' if sight else ''} by priority{over}"]
    match random.choice(["none"] * 4 + ["plain", "rule", "queued"]):
        case "plain":
            lines += ["action Coat(X): bool", f"utility coats = -0.2 * {random.randint(1, 9)} * Coat(X)"]
            later += random.choice([[], ["restrict Coat(X) = true at least 1"], ["require Coat(1) => Coat(2)"]])
            later += random.choice([[], ["restrict Coat(X) = true uses 1 of Crew(1)"]])
            causes.append("Coat(X)")
        case "rule" if is_small:
            lines += ["action Rest(X, T): bool given Worn(X, T)"]
            lines += [f"utility rest = {amount()} * Rest(X, T) * (Worn(X, T) - 0.4)"]
            later += random.choice([[], ["restrict Rest(X, T) = true uses 1 of Crew(T)"]])
        case "queued" if is_small and over and "swap" not in values:
            lines += ["action Rest(X, T): bool given Worn(X, T) by priority over T"]
            lines += [f"utility rest = {amount()} * Rest(X, T) * (Worn(X, T) - 0.4)"]
            later += ["restrict Rest(X, T) = true uses 1 of Crew(T)"]
    start = "if Harsh then 0.8 else 0.3" if "Harsh" in causes else random.choice(["0.3", "0.5", f"0.2 * {scale}"])
    lines += [f"prob Worn(X, 1) = {start}", f"prob Worn(X, T + 1) = if {acting} then 0.1 else {table(causes)}"]
    lines += [f"utility wear = -3 * {amount()} * Worn(X, T)"]
    lines += [f"utility works = {random.choice(['-', '-', ''])}0.2 * {amount()} * ({acting})"]
    lines += [f"resource Crew(T) = {random.randint(1, 3)}", "restrict Work(X, T) = mend uses 1 of Crew(T)"]
    if "swap" in values:
        lines += ["restrict Work(X, T) = swap uses 2 of Crew(T)", "utility new = 2 * (Work(X, T) == swap)"]
    extras = [
        f"utility relief = {amount()} * Worn(X, T) * ({acting})",
        "utility crowd = -2 * count(Worn(X, T) for X)^2",
        "restrict Work(X, T) = mend at most 1 per T",
        "restrict Work(X, T) = mend at most 1 per X",
        f"resource Money = {random.randint(8, 25)}\nrestrict Work(X, T) = mend uses {amount()} of Money",
        f"fix Work(1, 1) = {random.choice(['none', 'mend'])}",
        f"observe Worn({machines}, 1) = true",
        random.choice(RISKS),
    ]
    return "\n".join([*lines, *later, *random.sample(extras, random.randint(1, 3)), "solve meu\n"])


RISKS = [
    "require expected(count(Work(X, T) != none for X, T)) <= 1.2",
    "require count(Work(X, T) != none for X, T) <= 1 with probability 0.6",
    "require cvar(count(Work(X, T) != none for X), 0.5) <= 1.5",
    "utility caution = -0.5 * cvar(count(Worn(X, T) for X, T), 0.7)",
]
