"""The examples' fields are centred: whatever the params and the layout, the expected share is the `prevalence`."""

import re

import pytest
from pytest import approx
from support import EXAMPLES

import pdecm

SHARES = [0.01, 0.08, 0.3, 0.95]


def totals(example, **params):
    text = (EXAMPLES / f"{example}.pdecm").read_text(encoding="utf-8").partition("sampling survey")[0]
    text = re.sub(r"^query (.*)", r"query expected(\1)", text, flags=re.MULTILINE)
    run = pdecm.load(text, params).run(jobs=1, exact=True)
    return [result.json()["answers"][0]["mean"] for result in run.results]


@pytest.mark.parametrize("direction", [0, 0.5, 0.8])
@pytest.mark.parametrize("prevalence", SHARES)
def test_the_patchiest_grid_does_not_tip(prevalence, direction):
    (sick,) = totals("survey", rows=8, cols=8, prevalence=prevalence, patchiness=1, direction=direction)
    assert sick / 64 == approx(prevalence, rel=0.06)


@pytest.mark.parametrize("huddle", [1, 2, 3, 12])
@pytest.mark.parametrize("prevalence", SHARES)
def test_plots_do_not_tip_however_many_neighbours_they_have(tmp_path, prevalence, huddle):
    rows = [f"{plot},{5.7 + plot // huddle / 100},{50.9 + plot % huddle / 1e6}" for plot in range(12)]
    (tmp_path / "plots.csv").write_text("\n".join(["plot,lon,lat", *rows]))
    (weedy,) = totals("weeds_field", plots=str(tmp_path / "plots.csv"), prevalence=prevalence, patchiness=1)
    assert weedy / 12 == approx(prevalence, rel=0.12 if huddle > 2 else 1e-9)


@pytest.mark.parametrize("severity", [0.05, 0.95])
@pytest.mark.parametrize("prevalence", SHARES)
def test_each_class_keeps_its_share(prevalence, severity):
    params = {"prevalence": prevalence, "severity": severity, "patchiness": 1, "detection": 0.8}
    found = totals("abundance", rows=5, cols=5, **params)
    assert found == approx([25 * prevalence, 25 * prevalence * severity], rel=0.05)
