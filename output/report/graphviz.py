"""Have Graphviz's dot place boxes and arrows (Gansner, Koutsofios, North and Vo 1993). Lengths are in px.

It is given only sizes, so it reads no font and none of a user's words.
"""

import math
import threading
from collections import Counter
from collections.abc import Sequence

import networkx as nx
from msgspec import Struct

Point = tuple[float, float]
Size = tuple[float, float]

_INCH = 72
_LOCK = threading.Lock()  # Graphviz has global state


class Link(Struct, frozen=True):
    tail: int
    head: int
    caption: Size | None
    is_pointed: bool


class Course(Struct, frozen=True):
    curve: list[Point]  # its start, and three points for each cubic Bézier curve
    tip: Point | None
    caption: Point | None


class Placed(Struct, frozen=True):
    width: float
    height: float
    centres: list[Point]
    courses: list[Course]


def placed(sizes: Sequence[Size], links: Sequence[Link], abreast: int | None) -> Placed:
    """From left to right, or else downwards with at most so many boxes `abreast`."""
    import pygraphviz

    ranks = _ranks(len(sizes), links, abreast) if abreast and abreast < len(sizes) else []
    lines = [f"rankdir={'TB' if abreast else 'LR'} nodesep={11 / _INCH:.3f} ranksep={(26 if abreast else 34) / _INCH:.3f}"]
    lines.append('node [shape=box fixedsize=true label=""] edge [arrowsize=.7]')
    lines += [f"{box} [width={w / _INCH:.4f} height={h / _INCH:.4f}]" for box, (w, h) in enumerate(sizes)]
    for at, link in enumerate(links):
        span = f" minlen={max(abs(ranks[link.head] - ranks[link.tail]), 1)}" if ranks else ""
        is_back = bool(ranks) and ranks[link.head] < ranks[link.tail]
        more = " constraint=false" * is_back + " dir=none" * (not link.is_pointed)
        lines.append(f"{link.tail} -> {link.head} [key={at}{span}{more}{_room(link.caption)}]")
    followers = {link.head for link in links if ranks and ranks[link.tail] < ranks[link.head]}
    for box, rank in enumerate(ranks):
        if rank and box not in followers:  # or dot would lift it to the top
            lines.append(f"{ranks.index(rank - 1)} -> {box} [style=invis weight=0]")
    with _LOCK:
        graph = pygraphviz.AGraph(string="digraph {\n" + "\n".join(lines) + "\n}")
        try:
            graph.layout("dot")
            left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
            centres = [graph.get_node(box).attr["pos"] for box in range(len(sizes))]
            edges = [graph.get_edge(link.tail, link.head, str(at)).attr for at, link in enumerate(links)]
            routes = [(edge["pos"] or "", edge["lp"]) for edge in edges]
        finally:
            graph.close()

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) - left, top - float(y)

    def course(route: str, caption: str | None) -> Course:
        tip = next((point(each) for each in route.split() if each[0] == "e"), None)
        return Course(
            [point(each) for each in route.split() if each[0] != "e"], tip, point(caption) if caption else None
        )

    return Placed(right - left, top - bottom, list(map(point, centres)), [course(*each) for each in routes])


def _room(size: Size | None) -> str:
    if size is None:
        return ""
    cell = f'<td fixedsize="true" width="{math.ceil(size[0])}" height="{math.ceil(size[1])}"></td>'
    return f' label=<<table border="0" cellspacing="0" cellpadding="0"><tr>{cell}</tr></table>>'


def _ranks(count: int, links: Sequence[Link], abreast: int) -> list[int]:
    """Each box goes in the first row with room below its parents, which are placed just before it."""
    parents = nx.DiGraph((link.head, link.tail) for link in links)
    parents.add_nodes_from(range(count))
    order = [box for box in range(count) if not parents.in_degree(box)] + list(range(count))
    parents.add_edges_from((-1, box) for box in order)
    ranks: dict[int, int] = {}
    filled = Counter[int]()
    for box in list(nx.dfs_postorder_nodes(parents, -1))[:-1]:
        lowest = max(filled, default=0)
        rank = max((ranks[parent] + 1 for parent in parents[box] if parent in ranks), default=max(lowest - 1, 0))
        while filled.get(rank, 0) >= abreast:
            rank += 1
        ranks[box] = rank
        filled[rank] += 1
    return [ranks[box] for box in range(count)]
