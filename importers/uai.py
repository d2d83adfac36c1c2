"""The format of the UAI inference competitions. Variable 3 is named X3, and its states are numbered from 0."""

import re
from bisect import bisect_right
from itertools import accumulate, chain

import numpy as np

from pdecm.common.limits import RANGE_VALUES
from pdecm.grammar.diagnostics import LimitError, ModelError, Span
from pdecm.grammar.source import Source
from pdecm.importers.network import WRITTEN_BY_AGRUM, ImportedNetwork, Node

_WHOLE = re.compile(r"[0-9]{1,18}")
_NEGLIGIBLE = 1e-7  # by which all the tables together may miss 1


class _Words:
    """The file's words, taken in turn."""

    def __init__(self, text: str) -> None:
        lines = list(map(str.split, _without_comments(text).split("\n")))
        self._ends = list(accumulate(map(len, lines)))
        self._words = list(chain.from_iterable(lines))
        self._at = 0

    @property
    def span(self) -> Span:
        """The start of the next word's line."""
        line = bisect_right(self._ends, min(self._at, len(self._words) - 1)) + 1
        return Span(line, 1, line, 2)

    def take(self, count: int) -> list[str]:
        self._at += count
        return self._words[self._at - count : self._at]

    def count(self, what: str) -> int:
        if self._at >= len(self._words):
            raise ModelError.at(self.span, f"the file ends before {what}")
        if not _WHOLE.fullmatch(word := self._words[self._at]):
            raise ModelError.at(self.span, f"{what} should be a whole number, and not `{word[:40]}`")
        self._at += 1
        return int(word)


def read_uai(text: str) -> ImportedNetwork:
    words = _Words(text)
    directed = words.take(1)[0].upper() == "BAYES"
    network = ImportedNetwork()
    if directed and "#" in text:  # aGrUM names each variable in a comment after its scope
        for name in re.findall(r"^\d+(?: \d+){3,}   # (.+)", text, re.MULTILINE):
            network.refuse(name, *WRITTEN_BY_AGRUM)
        network.raise_refusals()
    for index in range(words.count("the number of variables")):
        span = words.span
        network.spend(size := words.count(f"the size of variable {index}"), span)
        if size > RANGE_VALUES:
            raise LimitError.at(span, f"variable {index} has {size:,} values; the limit is {RANGE_VALUES:,}")
        network.add(Node(f"X{index}", "chance", list(map(str, range(size))), span=span))
    factors = []
    for index in range(words.count("the number of functions")):
        what = f"the scope of function {index}"
        factor = network.add(Node(f"f{index}", "factor", span=words.span))
        factors.append(network.define(factor.name, [f"X{words.count(what)}" for _ in range(words.count(what))]))
    for factor in factors:
        factor.span = words.span
        network.fill(factor, words.take(words.count(f"the size of the table of `{factor.name}`")))
    span = words.span
    if extra := words.take(1):
        raise ModelError.at(span, f"the file goes on after its last table, with `{extra[0]}`")
    if directed and not _make_directed(network, factors):
        network.notes.append("Its tables are not exactly one distribution for each variable, so they stay factors.")
    return network


def read_evidence(file: Source, network: ImportedNetwork) -> dict[str, int]:
    """A count, then pairs of a variable and its value. Until 2014 the number of such samples came first."""

    def error(message: str, hint: str | None = None) -> ModelError:
        return ModelError.at(None, f"{file.name} {message}", hint)

    words = _without_comments(file.text).split()
    if wrong := next((word for word in words if not _WHOLE.fullmatch(word)), None):
        raise error(f"has `{wrong[:40]}`, where a whole number is needed")
    numbers = list(map(int, words)) or [0]
    if len(numbers) != 1 + 2 * numbers[0]:
        samples = _samples(numbers)
        if samples is None:
            raise error("is not a count followed by that many pairs of a variable and its value")
        if len(samples) > 1:
            raise error(f"has {len(samples):,} samples of evidence, and a model takes one", "keep one of them")
        numbers = samples[0]
    evidence: dict[str, int] = {}
    for index, value in zip(numbers[1::2], numbers[2::2], strict=True):
        if (node := network.nodes.get(f"X{index}")) is None:
            raise error(f"observes variable {index}, which the network does not have", "variables count from 0")
        if value >= len(node.states):
            raise error(f"gives variable {index} the value {value}, but its values are 0..{len(node.states) - 1}")
        if evidence.setdefault(node.name, value) != value:
            raise error(f"gives variable {index} two values")
    return evidence


def _samples(numbers: list[int]) -> list[list[int]] | None:
    samples = []
    start = 1
    while start < len(numbers):
        end = start + 1 + 2 * numbers[start]
        samples.append(numbers[start:end])
        start = end
    return samples if start == len(numbers) and len(samples) == numbers[0] else None


def _make_directed(network: ImportedNetwork, factors: list[Node]) -> bool:
    """Give each table to the last variable of its scope. Files with evidence folded in do not allow it.

    Nor do rounded ones: a `prob` is scaled to sum to 1, and the format means the plain product of its tables.
    """
    children = sorted(factor.parents[-1] if factor.parents else "" for factor in factors)
    if children != sorted(node.name for node in network.nodes.values() if node.is_variable):
        return False
    if sum(np.abs(each.table.sum(-1) - 1).max() for each in factors if each.table is not None) > _NEGLIGIBLE:
        return False
    for factor in factors:
        child = network.nodes[factor.parents[-1]]
        child.parents = factor.parents[:-1]
        child.table = factor.table
        child.span = factor.span
        del network.nodes[factor.name]
    return True


def _without_comments(text: str) -> str:
    return re.sub(r"#.*", "", text) if "#" in text else text
