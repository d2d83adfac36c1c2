"""Tasks that are averaged over the posterior, against the naive interpreter and closed forms."""

import pytest
from generate.families import FAMILIES, measured_plans
from generate.priors import with_priors, without_parfactors
from properties.agreement import assert_agrees
from properties.search import try_out


def agrees(text, random):
    assert_agrees(text)


@pytest.mark.parametrize("name", ["groups", "chains", "aggregates", "plates"])
def test_inference(name):
    try_out(lambda random: with_priors(FAMILIES[name](random), random), f"uncertain {name}", 6, agrees)


@pytest.mark.parametrize("name", ["separable", "coupled", "schedules", "policies", "information", "alike_sites"])
def test_decisions(name):
    def family(random):
        return with_priors(without_parfactors(FAMILIES[name], random), random)

    try_out(family, f"uncertain {name}", 6, agrees)


def test_measures():
    def family(random):
        return with_priors(without_parfactors(measured_plans, random), random)

    try_out(family, "uncertain measures", 6, agrees)
