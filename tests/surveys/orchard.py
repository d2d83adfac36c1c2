"""A small survey on the globe, whose coordinates use every digit that a float has."""

import csv

TREES = {
    "ash": (5.712345678901234, 50.91234567890123),
    "oak": (5.7131, 50.9127),
    "elm": (5.7139, 50.9119),
    "yew": (5.7146, 50.9131),
    "fir": (5.7152, 50.9122),
}
GATE = (5.712, 50.912)
ON_GLOBE = "lonlat(Lon(T), Lat(T))"
WALK = f"travel 0.01 from lonlat{GATE}"


def orchard(folder, at=ON_GLOBE, rules="steps 2; batch 2", trees=TREES, extra="", names=("Lon", "Lat"), aim="mpm"):
    """Writes the model and its data, and gives the model's path."""
    with (folder / "trees.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("tree", "gps_e", "gps_n"), *((name, *place) for name, place in trees.items())])
    (folder / "orchard.pdecm").write_text(f"""
        logvar T from "trees.csv"[tree]
        data {names[0]}(T): number from "trees.csv"[gps_e]
        data {names[1]}(T): number from "trees.csv"[gps_n]
        prv Wet: bool
        prv Sick(T): bool
        prob Wet = 0.4
        prob Sick(T) = if Wet then 0.75 else 0.25
        {extra}
        sampling survey {{
          sites Sick(T) at {at}
          {"reconstruct Sick(T)" if aim == "mpm" else ""}
          criterion {aim}
          {rules}
        }}""")
    return folder / "orchard.pdecm"


def records(path, delimiter=","):
    with path.open(newline="", encoding="utf-8-sig") as stream:
        return list(csv.DictReader(stream, delimiter=delimiter))
