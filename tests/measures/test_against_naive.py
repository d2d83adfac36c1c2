"""`expected` and `cvar`, on generated models, against the naive interpreter."""

from generate.families import measured_queries
from properties.agreement import assert_agrees
from properties.search import try_out


def test_queries():
    try_out(measured_queries, "measured queries", 25, lambda text, random: assert_agrees(text))
