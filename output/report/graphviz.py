"""Have Graphviz's dot place boxes and arrows (Gansner, Koutsofios, North and Vo 1993). Lengths are in px.

It is given only sizes, so it reads no font and none of a user's words.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence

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
    curves: list[list[Point]]  # each has its start, and three points for each cubic Bézier curve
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

    with _LOCK:
        graph = pygraphviz.AGraph(string="\n".join(_dot(sizes, links, abreast)))
        try:
            graph.layout("dot")
            left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))
            centres = {str(node): node.attr["pos"] for node in graph.nodes()}
            routes = {edge.attr["id"]: (edge.attr["pos"] or "").split() for edge in graph.edges()}
        finally:
            graph.close()

    def point(text: str) -> Point:
        x, y = text.split(",")[-2:]
        return float(x) - left, top - float(y)

    def course(at: int) -> Course:
        legs = [routes[leg] for leg in (f"to{at}", f"on{at}") if routes.get(leg)]
        tip = next((point(each) for leg in legs for each in leg if each[0] == "e"), None)
        curves = [[point(each) for each in leg if each[0] != "e"] for leg in legs]
        return Course(curves, tip, point(centres[f"c{at}"]) if links[at].caption else None)

    boxes = [point(centres[str(box)]) for box in range(len(sizes))]
    return Placed(right - left, top - bottom, boxes, list(map(course, range(len(links)))))


def _dot(sizes: Sequence[Size], links: Sequence[Link], abreast: int | None) -> Iterator[str]:
    """A caption is a box on its arrow, in a row between two others. Beside its arrow, it could be a neighbour's."""

    def box(name: object, size: Size) -> str:
        return f"{name} [width={size[0] / _INCH:.4f} height={size[1] / _INCH:.4f}]"

    ranks = _ranks(len(sizes), links, abreast) if abreast and abreast < len(sizes) else []
    step = 2 if any(link.caption for link in links) else 1
    gap = (26 if abreast else 34) - 6 * (step - 1)
    yield f"digraph {{ rankdir={'TB' if abreast else 'LR'} nodesep={11 / _INCH:.3f} ranksep={gap / _INCH:.3f}"
    yield 'node [shape=box fixedsize=true label=""] edge [arrowsize=.7]'
    yield from map(box, range(len(sizes)), sizes)
    for at, link in enumerate(links):
        tail: object = link.tail
        rows = step * (ranks[link.head] - ranks[link.tail] if ranks else 1)
        more = " constraint=false" * (rows < 0) + " dir=none" * (not link.is_pointed)
        if link.caption:
            tail, rows = f"c{at}", rows - 1
            yield box(tail, link.caption)
            yield f"{link.tail} -> {tail} [id=to{at} dir=none weight=2]"
        yield f"{tail} -> {link.head} [id=on{at} minlen={max(rows, 1)}{more}]"
    followers = {link.head for link in links if ranks and ranks[link.tail] < ranks[link.head]}
    for first, rank in enumerate(ranks):
        if rank and first not in followers:  # or dot would lift it to the top
            yield f"{ranks.index(rank - 1)} -> {first} [style=invis weight=0 minlen={step}]"
    yield "}"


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
