"""The format of the UAI inference competitions. Variable 3 is named X3, and its states are numbered from 0."""

import re
from collections.abc import Iterator
from itertools import islice

import numpy as np

from pdecm.grammar.diagnostics import ModelError
from pdecm.grammar.source import Source
from pdecm.importers.network import WRITTEN_BY_AGRUM, ImportedNetwork, Node

_WHOLE = re.compile(r"[0-9]{1,18}")


def read_uai(text: str) -> ImportedNetwork:
    words = iter(re.sub(r"#.*", "", text).split())
    directed = next(words).upper() == "BAYES"
    network = ImportedNetwork()
    if directed:  # aGrUM names each variable in a comment after its scope
        for name in re.findall(r"^\d+(?: \d+){3,}   # (.+)", text, re.MULTILINE):
            network.refuse(name, *WRITTEN_BY_AGRUM)
        network.raise_refusals()
    for index in range(_count(words, "the number of variables")):
        network.spend(size := _count(words, f"the size of variable {index}"))
        network.add(Node(f"X{index}", "chance", list(map(str, range(size)))))
    factors = []
    for index in range(_count(words, "the number of functions")):
        what = f"the scope of function {index}"
        scope = [f"X{_count(words, what)}" for _ in range(_count(words, what))]
        factors.append(network.define(network.add(Node(f"f{index}", "factor")).name, scope))
    for factor in factors:
        network.fill(factor, list(islice(words, _count(words, f"the size of the table of `{factor.name}`"))))
    if (extra := next(words, None)) is not None:
        raise ModelError.at(None, f"the file goes on after its last table, with `{extra}`")
    if directed and not _make_directed(network, factors):
        network.notes.append("Its tables are not one distribution for each variable, so they are kept as factors.")
    return network


def read_evidence(file: Source, network: ImportedNetwork) -> dict[str, int]:
    """A count, then pairs of a variable and its value. Until 2014 the number of such samples came first."""

    def error(message: str, hint: str | None = None) -> ModelError:
        return ModelError.at(None, f"{file.name} {message}", hint)

    words = re.sub(r"#.*", "", file.text).split()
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
    """Give each table to the last variable of its scope. Files with evidence folded in do not allow it."""
    children = sorted(factor.parents[-1] if factor.parents else "" for factor in factors)
    if children != sorted(node.name for node in network.nodes.values() if node.is_variable):
        return False
    if not all(factor.table is not None and np.allclose(factor.table.sum(-1), 1, 0, 1e-4) for factor in factors):
        return False
    for factor in factors:
        child = network.nodes[factor.parents[-1]]
        child.parents = factor.parents[:-1]
        child.table = factor.table
        del network.nodes[factor.name]
    return True


def _count(words: Iterator[str], what: str) -> int:
    word = next(words, None)
    if word is None:
        raise ModelError.at(None, f"the file ends before {what}")
    if not _WHOLE.fullmatch(word):
        raise ModelError.at(None, f"{what} should be a whole number, and not `{word[:40]}`")
    return int(word)
