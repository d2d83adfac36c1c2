"""The examples' fields are centred: whatever the layout, the expected share is about the `prevalence`."""

import re

import pytest
from pytest import approx
from support import EXAMPLES

import pdecm

# A rare state keeps its share only while it is not too patchy. Past that the field tips, which the visits rule out.
PARAMS = pytest.mark.parametrize(("prevalence", "patchiness"), [(0.02, 0.15), (0.08, 0.4), (0.3, 1), (0.75, 1)])


def totals(example, **params):
    text = (EXAMPLES / f"{example}.pdecm").read_text(encoding="utf-8").partition("sampling survey")[0]
    text = re.sub(r"^query ([^#\n]*)", r"query expected(\1)", text, flags=re.MULTILINE)
    run = pdecm.load(text, params).run(jobs=1, exact=True)
    return [result.json()["answers"][0]["mean"] for result in run.results]


@pytest.mark.parametrize("direction", [0, 0.5, 0.8])
@PARAMS
def test_a_grid_does_not_tip(prevalence, patchiness, direction):
    (sick,) = totals("survey", rows=8, cols=8, prevalence=prevalence, patchiness=patchiness, direction=direction)
    assert sick / 64 == approx(prevalence, rel=0.06)


@pytest.mark.parametrize("huddle", [1, 2, 3, 12])
@PARAMS
def test_plots_do_not_tip_however_many_neighbours_they_have(tmp_path, prevalence, patchiness, huddle):
    rows = [f"{plot},{5.7 + plot // huddle / 100},{50.9 + plot % huddle / 1e6}" for plot in range(12)]
    (tmp_path / "plots.csv").write_text("\n".join(["plot,lon,lat", *rows]))
    (weedy,) = totals("weeds_field", plots=str(tmp_path / "plots.csv"), prevalence=prevalence, patchiness=patchiness)
    assert weedy / 12 == approx(prevalence, rel=0.25 if huddle > 2 else 1e-9)


@pytest.mark.parametrize("severity", [0.5, 0.95])
@PARAMS
def test_each_class_keeps_its_share(prevalence, patchiness, severity):
    params = {"prevalence": prevalence, "severity": severity, "patchiness": patchiness, "detection": 0.8}
    found = totals("abundance", rows=5, cols=5, **params)
    assert found == approx([25 * prevalence, 25 * prevalence * severity], rel=0.05)
