"""No answer depends on a crossover: small models agree with the naive interpreter on the paths for large ones too."""

import pytest
from generate import DECISIONS, FAMILIES, INFERENCE
from properties.agreement import assert_agrees
from properties.search import try_out
from support import quick_or_long

from pdecm.runtime.exact import crossovers

LEAST = {"CHUNK_CELLS": 32, "CHUNK_HISTOGRAMS": 2, "STRIDED_INDIVIDUALS": 2}
NAMES = [name for name in vars(crossovers) if name.isupper()]


@pytest.mark.parametrize("family", [*INFERENCE, *DECISIONS, "fields"])
def test_no_answer_depends_on_a_crossover(family):
    def check(text, random):
        with pytest.MonkeyPatch.context() as patch:
            for name in NAMES:
                if random.randrange(3):
                    patch.setattr(crossovers, name, LEAST.get(name, 0))
            assert_agrees(text)

    try_out(FAMILIES[family], f"crossovers {family}", quick_or_long(4, 12), check)
