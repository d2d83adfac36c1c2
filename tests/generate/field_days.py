"""Small surveys with trips, crews, quotas and spacing."""


def field_day(rng, count=5, steps=(1, 2, 2, 3), batch=(1, 2, 3), money=1):
    """`money` scales the budgets. Some sites share a place, and on a plane many distances are whole."""
    on_globe = rng.random() < 0.3
    unit = 111 if on_globe else 1  # metres in a thousandth of a degree, roughly

    def point(x, y):
        return f"lonlat(5 + {x} / 1000, 20 + {y} / 1000)" if on_globe else f"({x}, {y})"

    def table(name, values):
        return f"data {name}(P): number {{ {'; '.join(f'{p}: {v}' for p, v in enumerate(values, 1))} }}"

    side = round(count**0.5) + 1
    costs = [rng.choice((0, 1, 1, 1, 2)) for _ in range(count)]
    task = [f"sites Sick(P) cost Cost(P) at {point('X(P)', 'Y(P)')}", "reconstruct Sick(P)"]
    task += [f"criterion {rng.choice(('mpm', 'mpm', 'map'))}", f"steps {rng.choice(steps)}"]
    task += [f"batch {rng.choice(batch)}", f"crews {rng.choice((1, 1, 2))}", f"alpha {rng.choice((0, 0, 0.02, 0.2))}"]
    if rng.random() < 0.8:
        start = rng.choice(("", f" from {point(0, 0)}", *[f" from {point(1, 0)} and back"] * 3))
        task.append(f"travel {rng.choice((0.5, 1))} / {unit}{start}")
    if rng.random() < 0.6:
        task.append(f"budget {money * rng.choice((2, 3, 4, 6, 8))} per round")
    if rng.random() < 0.4:
        task.append(f"budget {money * rng.choice((4, 7, 10, 14))}")
    if rng.random() < 0.35:
        task.append(f"spacing {unit * rng.choice((1, 1.2, 2))}")
    for _ in range(rng.choice((0, 1, 1, 2))):
        least = rng.choice((0, 1, 1, money + 1))
        limits = rng.choice((f"at least {least}", f"at most {least + 1}", f"at least {least} at most {least + 1}"))
        where = rng.choice(("P % 2 == 0", f"P > {count // 2}", f"P <= {count // 2}", "P > 0"))
        task.append(f"sites Sick(P) {limits} where {where}")
    lines = [f"logvar P in 1..{count}", table("Cost", costs)]
    lines += [table(axis, [rng.randrange(side) for _ in range(count)]) for axis in "XY"]
    lines += [table("Lean", [round(rng.uniform(-1, 1), 2) for _ in range(count)]), "prv Sick(P): bool"]
    lines += [f"parfactor link = exp({rng.choice((0.5, 1.5))} * (Sick(P) == Sick(P + 1)))"]
    lines += ["parfactor base = exp(Lean(P) * Sick(P))", "sampling day {", *task, "}"]
    return "\n".join(lines)
