"""GeNIe's noisy-MAX node: each parent, and the leak, draws a state on its own, and the node takes the earliest of them.

The chance of a state or a later one is thus a product over the parents. A node with many is written as those products,
which the compiler keeps factored.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from pdecm.common.arrays import Floats
from pdecm.common.limits import TABLE_ARGUMENTS
from pdecm.compiler.ir.entries import LIST_TOLERANCE
from pdecm.importers.names import Spelling
from pdecm.importers.network import ImportedNetwork, Node, numbers

_FEW_CELLS = 1 << 11  # up to which a table is quicker to read than the products
_MANY_CELLS = 1 << 21  # the same in an influence diagram, whose solvers want tables


def fill_noisy_max(network: ImportedNetwork, node: Node, strengths: list[str], parameters: list[str]) -> None:
    """A parent's columns come in the order that `strengths` gives, and in its last state the parent has no effect."""
    *sizes, own = shape = network.shape(node)
    columns = numbers(node, parameters, (sum(sizes) + 1) * own).reshape(-1, own)
    if columns.min() < 0 or np.abs(columns.sum(1) - 1).max() > LIST_TOLERANCE:
        raise node.error("has noisy-MAX parameters that are not probabilities with a sum of 1")
    *blocks, (leak,) = np.split(columns / columns.sum(1, keepdims=True), np.cumsum(sizes, dtype=np.int64))
    orders = np.split(numbers(node, strengths, sum(sizes)), np.cumsum(sizes, dtype=np.int64))
    draws = []
    for parent, block, order in zip(node.parents, blocks, orders, strict=False):
        if sorted(order) != list(range(len(block))) or block[-1, -1] != 1:
            raise node.error(f"has noisy-MAX parameters for `{parent}` that are not as GeNIe writes them")
        draws.append(block[np.argsort(order)])

    is_diagram = any(each.kind in ("decision", "utility") for each in network.nodes.values())
    if math.prod(shape) > (_MANY_CELLS if is_diagram else _FEW_CELLS) or len(sizes) > TABLE_ARGUMENTS:
        node.statements = partial(_statements, node, leak, draws)
        return
    network.spend(math.prod(shape), node.span)
    table = leak
    for draw in draws:  # with no subtraction, so that rare states keep their digits
        table = table[..., None, :]
        table = table * _from_here(draw) + _later(table) * draw
    node.table = table


def _from_here(chances: Floats) -> Floats:
    """The chance of each state or a later one."""
    return np.cumsum(chances[..., ::-1], -1)[..., ::-1]


def _later(chances: Floats) -> Floats:
    return np.concatenate([_from_here(chances[..., 1:]), np.zeros_like(chances[..., :1])], -1)


def _statements(node: Node, leak: Floats, draws: Sequence[Floats], spelling: Spelling) -> list[str]:
    name = spelling.names[node.name]
    products = [spelling.fresh(f"{name} from {state}") for state in node.states[1:]]
    lets = []
    for place, product in enumerate(products, 1):
        factors = (
            f"({''.join(_branches(spelling, parent, _from_here(draw)[:, place]))}1)"
            for parent, draw in zip(node.parents, draws, strict=True)
        )
        lets.append(f"let {product} = {' * '.join([f'{_from_here(leak)[place]:.15g}', *factors])}")
    chances = [" - ".join(["1", *products][place : place + 2]) for place in range(len(node.states))]
    states = spelling.states[node.name]
    value = chances[states.index("true")] if set(states) == {"true", "false"} else f"[{', '.join(chances)}]"
    return [*lets, f"prob {name} = {value}"]


def _branches(spelling: Spelling, parent: str, chances: Floats) -> Iterator[str]:
    """One at least, so that all of a node's products have the same form."""
    texts = [f"{chance:.15g}" for chance in chances.tolist()]
    for place in [place for place, text in enumerate(texts) if text != "1"] or [0]:
        yield f"if {spelling.names[parent]} == {spelling.states[parent][place]} then {texts[place]} else "
