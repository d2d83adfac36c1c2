"""GeNIe's noisy-MAX nodes with more parents than a table could hold."""

import numpy as np
import pytest

import pdecm
from pdecm.grammar.diagnostics import ModelError
from pdecm.importers import noisy_max


def element(tag, name, states, **parts):
    inner = "".join(f'<state id="{state}"/>' for state in states)
    inner += "".join(f"<{key}>{' '.join(map(str, np.ravel(value)))}</{key}>" for key, value in parts.items())
    return f'<{tag} id="{name}">{inner}</{tag}>'


def network(path, parents, states):
    """Writes it, and returns P(a state or a later one): of the node, and given the first state of the first parent."""
    rng = np.random.default_rng(parents)
    leak = rng.dirichlet([1] * (len(states) - 1) + [30])
    nodes, strengths, columns, tails = [], [], [], []
    for number in range(parents):
        own = [["true", "false"], ["a", "b", "c"], ["7", "2"]][number % 3]
        prior = rng.dirichlet(np.ones(len(own)))
        order = rng.permutation(len(own))
        draws = rng.dirichlet([1] * (len(states) - 1) + [40], len(own))
        draws[-1] = np.eye(len(states))[-1]
        if number and len(states) > 2:  # only the first parent can bring about the first state
            draws[:, 1] += draws[:, 0]
            draws[:, 0] = 0
        nodes.append(element("cpt", f"P{number}", own, probabilities=prior))
        strengths += order.tolist()
        columns += draws.tolist()
        tails.append((prior, np.cumsum(draws[np.argsort(order), ::-1], 1)[:, ::-1]))
    names = [f"P{number}" for number in range(parents)]
    nodes.append(element("noisymax", "Y", states, parents=names, strengths=strengths, parameters=[*columns, leak]))
    path.write_text(f'<smile version="1.0" id="N"><nodes>{"".join(nodes)}</nodes></smile>')
    others = np.cumsum(leak[::-1])[::-1] * np.prod([prior @ tail for prior, tail in tails[1:]], axis=0)
    prior, tail = tails[0]
    return -np.diff(others * (prior @ tail), append=0), -np.diff(others * prior[0] * tail[0], append=0)


@pytest.mark.parametrize("states", [["true", "false"], ["high", "low", "slight", "none"]])
@pytest.mark.parametrize("parents", [4, 35])
def test_a_node_has_the_distribution_that_its_parameters_give(tmp_path, parents, states):
    chances, joint = network(path := tmp_path / "n.xdsl", parents, states)
    results = [result.json() for result in pdecm.load(path).run(exact=True).results]
    assert len(results) == parents + 1
    assert results[-1]["answers"][0]["distribution"] == pytest.approx(dict(zip(states, chances, strict=True)))
    (result,) = pdecm.load(path, statements=[f"observe Y = {states[1]}", "query P0"]).run(exact=True).results
    assert result.json()["answers"][0]["distribution"]["true"] == pytest.approx(joint[1] / chances[1])


def test_the_products_name_no_further_prv_in_a_most_probable_world(tmp_path, monkeypatch):
    network(path := tmp_path / "n.xdsl", 5, ["high", "low", "none"])

    def world():
        found = pdecm.load(path, statements=["observe Y = low", "solve map"]).run(exact=True).results[0].json()
        return found["values"], round(found["log_probability"], 10)

    by_table = world()
    monkeypatch.setattr(noisy_max, "_FEW_CELLS", 1)
    assert world() == by_table


def test_parameters_that_are_no_distribution_are_an_error(tmp_path):
    cause = element("cpt", "A", "ab", probabilities=[0.5, 0.5])
    node = element("noisymax", "Y", "ab", parents="A", strengths=[0, 1], parameters=[0.5, 0.4, 0, 1, 0, 1])
    (path := tmp_path / "n.xdsl").write_text(f'<smile version="1.0" id="N"><nodes>{cause}{node}</nodes></smile>')
    with pytest.raises(ModelError, match="`Y` has noisy-MAX parameters that are not probabilities"):
        pdecm.load(path)
