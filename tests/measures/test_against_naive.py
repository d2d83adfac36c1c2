"""`expected` and `cvar`, on generated models, against the naive interpreter."""

from functools import partial

from generate.families import measured_plans, measured_queries
from properties.agreement import assert_agrees
from properties.search import try_out
from support import quick_or_long


def test_queries():
    try_out(measured_queries, "measured queries", 25, lambda text, random: assert_agrees(text))


def test_plans():
    try_out(measured_plans, "measured plans", quick_or_long(6, 12), lambda text, random: assert_agrees(text))


def test_plans_with_tails():
    family = partial(measured_plans, functions=("expected", "cvar"))
    try_out(family, "measured tails", quick_or_long(3, 6), lambda text, random: assert_agrees(text))
