"""The queue of a greedy order, in which taking one node changes the scores of others."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from typing import Any


class LeastFirst:
    """Yields the node of least score, and of equals the lowest. It comes again only if it is scored again."""

    def __init__(self, nodes: Iterable[int], score: Callable[[int], Any]) -> None:
        self._score = score
        self._scores = {node: score(node) for node in nodes}
        self._queue = sorted((value, node) for node, value in self._scores.items())

    def __iter__(self) -> Iterator[int]:
        while self._queue:
            value, node = heapq.heappop(self._queue)
            if self._scores.get(node) == value:
                del self._scores[node]
                yield node

    def rescore(self, nodes: Iterable[int]) -> None:
        for node in nodes:
            self._scores[node] = value = self._score(node)
            heapq.heappush(self._queue, (value, node))
