"""Each fast step against plain log-space arithmetic, on weights that span thousands of orders of magnitude."""

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from support import quick_or_long

from pdecm.common.arrays import components, find_rows, reachable, row_ids, sorted_rows
from pdecm.runtime.exact import crossovers
from pdecm.runtime.exact.contraction import Contraction, Operand
from pdecm.runtime.exact.convolution.factorials import log_factorials
from pdecm.runtime.exact.convolution.log_convolution import Convolution
from pdecm.runtime.exact.matrix_contraction import MatrixContraction
from pdecm.runtime.exact.tape import Given
from pdecm.runtime.exact.transforms import Scatter

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SEEDS = range(8)


def weights(rng, shape):
    """By turns concave, with a valley, jagged or with gaps, and mild or steep."""
    steps = np.arange(shape[-1])
    curve = -rng.choice([0.001, 0.05, 2]) * (steps - rng.uniform(0, shape[-1], (*shape[:-1], 1))) ** 2
    curve = np.maximum(curve, np.roll(curve, rng.choice([0, shape[-1] // 2]), -1))
    result = curve + rng.choice([0, 0, 1, 400]) * rng.normal(size=shape)
    return np.where(rng.random(shape) < rng.choice([0, 0, 0.3, 0.9]), -np.inf, result)


def table(rng, shape):
    return Given(shape[0], weights(rng, shape), rng.normal(size=shape), is_probe=True)


def check(step, rng, joint, utility, axis, shares_of):
    """`joint` is the product in full, and `shares_of` turns counts over it into counts for each input."""
    with np.errstate(all="ignore"):
        step.forward()
        wanted = logsumexp(joint, axis)
        possible = wanted > -np.inf
        shares = np.nan_to_num(softmax(joint, axis))
        np.testing.assert_allclose(step.weight, wanted, rtol=1e-11, atol=1e-9)
        np.testing.assert_allclose(step.utility[possible], (shares * utility).sum(axis)[possible], atol=1e-7)
        expected = rng.random(wanted.shape) * possible
        step.backward(expected)
    for source, counts in zip(step.inputs, shares_of(shares * np.expand_dims(expected, axis)), strict=True):
        np.testing.assert_allclose(source.expected, counts, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("seed", quick_or_long([0, 2, 4, 5, 6], SEEDS))
@pytest.mark.parametrize(("lengths", "fft_from"), [((40, 70), 10**9), ((620, 700), 10**9), ((620, 700), 0)])
def test_a_convolution_is_exact_in_every_tail(seed, lengths, fft_from, monkeypatch):
    monkeypatch.setattr(crossovers, "FFT_SUMS", fft_from)
    rng, (n, m) = np.random.default_rng(seed), lengths
    left, right = table(rng, (1, 2, n)), table(rng, (1, 1, m))
    other = np.arange(n + m - 1)[:, None] - np.arange(n)
    inside, other = (other >= 0) & (other < m), other.clip(0, m - 1)
    joint = np.where(inside, left.weight[:, :, None] + right.weight[:, :, other], -np.inf)
    utility = left.utility[:, :, None] + right.utility[:, :, other]

    def shares_of(counts):
        return counts.sum(2), np.bincount(other.ravel(), counts.sum((0, 1)).ravel(), m)[None, None]

    check(Convolution(left, right, n + m - 1, "sum"), rng, joint, utility, 3, shares_of)
    best = Convolution(left, right, n + m - 1, "max")
    best.forward()
    np.testing.assert_allclose(best.weight, joint.max(3), rtol=1e-12)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("by_matmul", [True, False])
def test_a_contraction_survives_underflow(seed, by_matmul):
    rng, sizes, rows = np.random.default_rng(seed), (50, 3, 61, 59), np.arange(2)
    assert len(rows) * np.prod(sizes) > crossovers.CHUNK_CELLS
    left, right = table(rng, (2, 61, 3, 50)), table(rng, (2, 3, 59, 50))
    operands = Operand(left, rows, (2, 1, 0)), Operand(right, rows, (1, 3, 0))
    step = MatrixContraction(*operands, 2, sizes) if by_matmul else Contraction(operands, 2, sizes, "sum")

    def product(one, two):
        return one.transpose(0, 3, 2, 1)[..., None] + two.transpose(0, 3, 1, 2)[:, :, :, None]

    def shares_of(counts):
        return counts.sum(4).transpose(0, 3, 2, 1), counts.sum(3).transpose(0, 2, 3, 1)

    check(step, rng, product(left.weight, right.weight), product(left.utility, right.utility), 1, shares_of)


@pytest.mark.parametrize("rows", [3, 300])
def test_a_scatter_adds_up_the_cells_of_each_outcome(rows):
    rng = np.random.default_rng(rows)
    source, index = table(rng, (rows, 12)), rng.integers(5, size=12)
    joint = np.where(np.arange(6)[:, None] == index, source.weight[:, None], -np.inf)
    check(Scatter(source, index, 6, "sum"), rng, joint, source.utility[:, None], 2, lambda counts: [counts.sum(1)])


def test_log_factorials_are_right_to_the_last_digits():
    from scipy.special import gammaln

    np.testing.assert_allclose(log_factorials(100_000), gammaln(np.arange(100_001) + 1), rtol=2e-15, atol=1e-15)


@pytest.mark.parametrize("scale", [1, 10**6, 10**17, 0.5])
def test_rows_are_numbered_by_first_appearance(scale):
    rows = np.random.default_rng(0).integers(4, size=(200, 5)) * scale
    numbers = {}
    wanted = [numbers.setdefault(tuple(row), len(numbers)) for row in rows.tolist()]
    ids, first = row_ids(list(rows.T), len(rows))
    assert ids.tolist() == wanted
    assert first.tolist() == [wanted.index(number) for number in range(len(numbers))]
    assert find_rows(list(rows[first[:9]].T), list(rows.T)).tolist() == [n if n < 9 else -1 for n in wanted]


@pytest.mark.parametrize("span", [3, 60, 10**6, 10**17])
@pytest.mark.parametrize("count", [0, 1, 1500])
@pytest.mark.parametrize("arranged", [list, sorted])
def test_rows_are_found_and_sorted_as_tuples_are(span, count, arranged):
    rng = np.random.default_rng(count)
    drawn, others = (arranged(map(tuple, rng.integers(-1, span, (count, 2)).tolist())) for _ in range(2))
    listed = list(dict.fromkeys(drawn))
    places = {row: place for place, row in enumerate(listed)}

    def columns(rows):
        return list(np.array(rows, np.int64).reshape(-1, 2).T)

    for wanted in listed, listed[::-1], drawn[::2] + others, []:
        assert find_rows(columns(listed), columns(wanted)).tolist() == [places.get(row, -1) for row in wanted]
    assert [drawn[index] for index in sorted_rows(columns(drawn))] == sorted(listed)
    assert row_ids(columns(drawn), count)[0].tolist() == [places[row] for row in drawn]


def test_graph_searches_agree_with_networkx():
    import networkx as nx

    rng = np.random.default_rng(1)
    edges = np.concatenate([rng.integers(300, 600, size=(200, 2)), [(n, n + 1) for n in range(299)]])
    graph = nx.DiGraph(edges.tolist())
    graph.add_nodes_from(range(600))
    roots = {node: min(part) for part in nx.weakly_connected_components(graph) for node in part}
    assert components(600, *edges.T).tolist() == [roots[node] for node in range(600)]
    assert set(np.flatnonzero(reachable(np.arange(600) == 5, *edges.T))) == {5} | nx.descendants(graph, 5)
