"""Belief propagation and Markov chains, against exact inference."""

import numpy as np
import pytest
from support import quick_or_long
from surveys import FIELD, generated, ground, unknown

from pdecm.runtime.approximate.ground.belief_propagation import propagate
from pdecm.runtime.approximate.ground.factor_kinds import conditionals, contradiction
from pdecm.runtime.approximate.ground.mcmc import Chains
from pdecm.runtime.approximate.ground.propagation_graph import build_network
from pdecm.runtime.surveys import exact

TREES = {
    "chain with both directions": """
        logvar T in 1..30
        prv S(T): {a, b, c}
        parfactor on(S(T), S(T + 1)) { a, a: 4; b, c: 0; c, _: 2; _, _: 1 }
        parfactor back = exp(0.4 * (S(T) == b) * (S(T - 1) == a))
        observe S(7) = c""",
    "hub with many observed leaves": """
        logvar X in 1..900
        prv Hub: bool
        prv Leaf(X): bool
        prv Seen(X): bool
        prob Hub = 0.3
        prob Leaf(X) = if Hub then 0.9 else 0.1
        prob Seen(X) = if Leaf(X) then 0.99 else 0.01
        observe Seen(X) = true where X <= 450
        observe Seen(X) = false where X > 451""",
    "count and three parents": """
        logvar X in 1..9
        prv Sick(X): bool
        prv Fire: bool
        prv Fault: bool
        prv Alarm: bool
        prob Sick(X) = X / 12
        prob Fire = 0.1
        prob Fault = 0.2
        prob Alarm = if Fault then 0.5 else if Fire then 0.99 else count(Sick(X) for X) / 10
        observe Alarm = true""",
}


def beliefs(lowering):
    nodes = unknown(lowering)
    wanted = exact.marginals(lowering, nodes)[0]
    run = propagate(build_network(lowering.graph(), nodes), tolerance=1e-11)
    assert run.converged
    return run.marginals(nodes[None], wanted.shape[1])[0], wanted


@pytest.mark.parametrize("name", TREES)
def test_propagation_is_exact_on_a_tree(name):
    found, wanted = beliefs(ground(TREES[name]))
    assert found == pytest.approx(wanted, abs=1e-8)


def test_propagation_is_close_on_a_grid():
    found, wanted = beliefs(ground(FIELD + "observe Weed(2, 2) = true", rows=6, cols=6))
    assert 1e-6 < np.abs(found - wanted).max() < 0.01


def test_local_updates_reach_what_a_fresh_start_does():
    lowering = ground(FIELD, rows=12, cols=12)
    net, clamps = build_network(lowering.graph(), unknown(lowering)), np.full(144, -1)
    run = propagate(net)
    for node, value in (5, 1), (77, 0), (78, 1), (140, 1):
        run.observe(np.array([[node]]), np.array([[value]]), 1e-10)
        clamps[node] = value
    nodes = np.arange(144)[None]
    assert run.marginals(nodes, 2) == pytest.approx(propagate(net, clamps, 1e-10).marginals(nodes, 2), abs=1e-7)


def frequencies_agree(lowering, count=1500):
    nodes, rng = unknown(lowering), np.random.default_rng(0)
    wanted, chains = exact.marginals(lowering, nodes)[0], Chains(lowering.graph(), rng)
    found = np.mean(chains.draw(rng, count)[:, nodes, None] == np.arange(wanted.shape[1]), axis=0)
    errors = np.sqrt(wanted * (1 - wanted).clip(0) / count)
    return chains.mixed, np.all(np.abs(found - wanted) <= 5.5 * errors + 2 / count * (wanted > 0))


@pytest.mark.parametrize("family", ["chains", "networks", "aggregates", "counting", "zeros"])
def test_chains_that_say_they_mixed_draw_from_the_model(family):
    verdicts = {text: frequencies_agree(ground(text), 600) for text in generated(family, quick_or_long(5, 8))}
    assert not [text for text, (mixed, agree) in verdicts.items() if mixed and not agree]
    assert sum(mixed for mixed, _ in verdicts.values()) >= 0.7 * len(verdicts) > 0


@pytest.mark.parametrize(
    "text",
    [
        FIELD.replace("pull = 0.5", "pull = 3").replace("lean = 0", "lean = 0.01"),
        FIELD.replace("pull = 0.5", "pull = -3"),
        FIELD.replace("pull = 0.5", "pull = 2.5").replace("bool", "0..2").replace("lean = 0", "lean = 0.01"),
        FIELD + "parfactor exactly = count(Weed(R, C) for R, C) == 7",
    ],
    ids=["attracting", "repelling", "three classes", "fixed count"],
)
def test_chains_mix_where_changing_one_site_at_a_time_would_not(text):
    assert frequencies_agree(ground(text, rows=6 - 3 * ("exactly" in text), cols=6)) == (True, True)


def test_chains_say_when_they_are_stuck():
    text = """
        logvar X in 1..40
        prv A(X): bool
        parfactor agree = exp(30 * ((A(X) != A(X + 1)) == A(X + 2)))"""
    assert not Chains(ground(text).graph(), np.random.default_rng(0)).mixed


def test_conditionals_are_those_of_the_joint():
    lowering = ground(FIELD.replace("bool", "0..2"), rows=2, cols=2, lean=0.3)
    nodes = unknown(lowering)
    joint = exact.joint(lowering, nodes, 1)
    worlds = np.argwhere(joint > 0)
    wanted = [(joint / joint.sum(axis=node, keepdims=True)).ravel() for node in nodes]
    assert conditionals(lowering.graph(), worlds, nodes, worlds) == pytest.approx(np.transpose(wanted))


def test_zeros_are_followed_along_a_chain():
    text = "logvar T in 1..9\nprv A(T): bool\nparfactor stays = A(T) => A(T + 1)\nobserve A(1) = true\n"
    assert contradiction(ground(text + "observe A(9) = true").graph()) is None
    assert contradiction(ground(text + "observe A(9) = false").graph()).line == 3
