"""Models whose `where` ties points that are near. Coordinates are few and whole, so many pairs lie on a boundary."""

DX = "(X(P) - X(Q))"
DY = "(Y(P) - Y(Q))"
DISTANCES = [
    "distance(X(P), Y(P), X(Q), Y(Q))",
    f"sqrt({DX}^2 + {DY}^2)",
    f"({DX} * {DX} + {DY} * {DY})^0.5",
    f"sqrt({DX}^2 + {DY}^2 + (Size(P) - Size(Q))^2)",
    f"sqrt(({DX} / 2)^2 + 4 * {DY}^2)",
    "distance(0.1 * X(P), 0.1 * Y(P), 0.1 * X(Q), 0.1 * Y(Q)) * 10",
    "distance(X(P) + 5e6 + 0.1, Y(P), X(Q) + 5e6 + 0.1, Y(Q))",
    f"abs{DX} + abs{DY}",
    f"max(abs{DX}, abs{DY})",
    f"abs{DX}",
    "distance(P, Y(P), Q, Y(Q))",
    f"sqrt(({DX} * cos((Y(P) + Y(Q)) / 8))^2 + {DY}^2)",
    "metres(X(P) / 1000, 50 + Y(P) / 1000, X(Q) / 1000, 50 + Y(Q) / 1000) / 100",
    "metres(Lon(P), Y(P), Lon(Q), Y(Q)) / 111195",
    "metres(60 * X(P), 90 - abs(Y(P)), 60 * X(Q), 90 - abs(Y(Q))) / 111000",
]
RADII = [
    "0",
    "1",
    "2",
    "reach",
    "sqrt(2)",
    "sqrt(5)",
    "-1",
    "Size(P)",
    "Size(Q)",
    "(Size(P) + Size(Q))",
    "max(Size(P), Size(Q))",
    "(if Size(P) > Size(Q) then 1 else 3)",
]
BOUNDS = [
    "{d} < {r}",
    "{d} <= {r}",
    "{r} > {d}",
    "{r} >= {d}",
    "{d} == {r}",
    "not ({d} > {r})",
    "({d})^2 <= ({r})^2",
    "({d})^3 <= ({r})^3",
    "{d} - {r} <= 0",
    "-2 * ({d}) >= -2 * {r}",
    "({d}) / (2 + {r}) <= 0.5",
    "1 / (1 + {d}) >= 0.25",
    "exp(-({d})) >= exp(-({r}))",
    "log(1 + {d}) <= log(2 + {r})",
    "floor({d}) <= {r}",
    "ceil({d}) in 1..2",
    "min({d}, 3) <= {r}",
    "{d} > 1 and {d} <= {r}",
    f"abs{DX} <= {{r}} and abs{DY} <= 1",
    f"{DX} in {{{{-1, 2}}}} and Y(Q) >= Y(P) - {{r}} and Y(Q) < Y(P) + 2",
    "{d} >= {r}",
]
GUARDS = ["P < Q", "P != Q", "Size(P) == Size(Q)", "Size(Q) > 1", "Size(P) < 3"]
USES = [
    "parfactor tie = exp((P + 2 * Q) / 20 * (Sick(P) == Sick(Q))) where {near}\nsolve logz",
    "query count(Sick(Q) for Q where {near}) where Size(P) > 0",
    "query any(Sick(Q) and Near(P, Q) for Q)",
    "query sum(if Near(P, Q) then Q * Sick(Q) else 0 for Q)",
    "query share(Near(P, Q) and Sick(Q) for Q)\nquery count(Near(P, Q) for Q where Q > 1)",
    "let Around(P) = count(Near(P, Q) for Q)\nquery sum(P * Around(P) + Around(Q)^2 for P, Q where P < Q)",
    "query sum(P * 100 + Q * Q for P, Q where {near})",
    "let Around(P) = sum(Q for Q where {near})\nparfactor crowd = exp(Around(P) / 9 * Sick(P))\nsolve logz",
    "data Weight(P, Q): number = P * 100 + Q * Q\nquery sum(Weight(P, Q) * Sick(P) for P, Q where Near(P, Q))",
    "action Link(P, Q): bool where P == 1 and {near}\nutility gain = (Q - 2.5) * Link(P, Q)\nsolve meu",
]


def nearness(random):
    def bound():
        return random.choice(BOUNDS).format(d=random.choice(DISTANCES), r=random.choice(RADII))

    near = bound() if random.random() < 0.8 else f"({bound()} or {random.choice([bound(), 'P == Q'])})"
    return " and ".join([*random.sample(GUARDS, random.randrange(3)), near])


def points(random, count, width=3, lacking=None):
    def column(name, values, lacking=None):
        cells = "; ".join(f"{point}: {random.choice(values)}" for point in range(1, count + 1) if point != lacking)
        return f"data {name}(P): number {{ {cells} }}"

    return "\n".join(
        [
            f"param reach = 2\nlogvar P, Q in 1..{count}",
            column("X", range(-width, width + 1), lacking),
            column("Y", range(-width, width + 1)),
            column("Size", [0, 1, 1, 2, 3]),
            column("Lon", [178, 179, 180, -180, -179, 181, 0]),
        ]
    )


def near_points(random):
    near = nearness(random)
    return "\n".join(
        [
            points(random, random.randint(3, 6), width=2),
            f"let Near(P, Q) = {near}",
            "prv Sick(P): bool\nparfactor base = exp(-Sick(P))",
            random.choice(USES).format(near=near),
        ]
    )
