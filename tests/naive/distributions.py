"""The named distributions, from their textbook formulas."""

import math
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from naive.values import Invalid, same


class Named(NamedTuple):
    """A distribution on all the integers."""

    exactly: Callable
    at_most: Callable

    def within(self, value, values):
        """The ends of the range take what lies beyond them."""
        if value not in (values[0], values[-1]):
            return self.exactly(value)
        upper = 1 if value == values[-1] else self.at_most(value)
        return max(0, upper - (0 if value == values[0] else self.at_most(value - 1)))

    def outside(self, values):
        return self.at_most(values[0] - 1) + 1 - self.at_most(values[-1])


def require(is_proper):
    if not is_proper:
        raise Invalid("the arguments of a distribution are not proper")


def counted(chance):
    return Named(lambda k: chance(k) if k >= 0 else 0, lambda k: sum(map(chance, range(k + 1))))


def rounded(below):
    return Named(lambda k: below(k + 0.5) - below(k - 0.5), lambda k: below(k + 0.5))


def binomial(n, p):
    require(same(n, round(n)) and n >= 0 and 0 <= p <= 1)
    return counted(lambda k: math.comb(round(n), k) * p**k * (1 - p) ** (round(n) - k) if k <= round(n) else 0)


def poisson(mean):
    require(mean >= 0)
    return counted(lambda k: math.exp(-mean) * mean**k / math.factorial(k))


def negative_binomial(mean, size):
    require(mean >= 0 and size > 0)
    p = size / (size + mean)
    return counted(lambda k: math.gamma(k + size) / math.gamma(size) / math.factorial(k) * p**size * (1 - p) ** k)


def normal(mean, sd):
    require(sd > 0)
    return rounded(lambda x: math.erfc((mean - x) / sd / math.sqrt(2)) / 2)


def lognormal(mu, sigma):
    require(sigma > 0)
    return rounded(lambda x: math.erfc((mu - math.log(x)) / sigma / math.sqrt(2)) / 2 if x > 0 else 0)


def gamma(shape, rate):
    require(shape > 0 and rate > 0)

    def below(x):
        if x <= 0:
            return 0
        total, term = 0, math.exp(shape * math.log(x * rate) - x * rate - math.lgamma(shape + 1))
        divisors = count(shape + 1)
        while term > 1e-18 * total:
            total += term
            term *= x * rate / next(divisors)
        return total

    return rounded(below)


class Scores(NamedTuple):
    """A softmax of a list, which is a dict if it is matched by value."""

    scores: tuple | dict


DISTRIBUTIONS = {each.__name__: each for each in (binomial, poisson, negative_binomial, normal, lognormal, gamma)}
DISTRIBUTIONS["softmax"] = Scores


def listed(entry, values):
    """A list, in the order of the range."""
    if isinstance(entry, Scores):
        weights = [math.exp(score) for score in listed(entry.scores, values)]
        return tuple(weight / sum(weights) for weight in weights)
    if not isinstance(entry, dict):
        return entry
    if any(value not in entry for value in values):
        raise Invalid(f"{entry} lacks some of {values}")
    return tuple(entry[value] for value in values)
