"""The examples of CONTRIBUTING.md, run from the file, against models that they must equal."""

import re
from pathlib import Path

import numpy as np
import pytest

import jmlib as jm
from jmlib.model.associations import ASSOCIATIONS
from jmlib.model.baselines import BASELINES
from tests.model.cases import CASES, HANDFUL, LINE, VALUE, Case

ROOT = Path(__file__).parents[2]
TEXT = (ROOT / "CONTRIBUTING.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def _extended():
    before = dict(ASSOCIATIONS), dict(BASELINES)
    for example in re.findall(r"```python\n(.*?)```", TEXT, re.DOTALL):
        exec(example, {"__name__": __name__})
    yield
    for table, entries in zip((ASSOCIATIONS, BASELINES), before, strict=True):
        table.clear()
        table.update(entries)


def test_the_change_is_the_value_less_the_value_at_the_origin():
    case, same = Case(LINE, {"change(y)": 0.7}), {"value(y)": 0.7, "value(y, lag=99)": -0.7}
    expected = [Case(LINE, same).oracle[id].log_likelihood() for id in HANDFUL]
    found = case.model.log_likelihood(case.parameters)
    np.testing.assert_allclose(found[HANDFUL], expected, atol=1e-3)


def test_the_gompertz_is_a_spline_without_wiggles():
    case = CASES["spline"]
    straight = {k: 0 if k[1].startswith("spline") else v for k, v in case.parameters.items()}
    model = case.build(baseline="gompertz")
    found = model.log_likelihood({key: straight[key] for key in model.parameters})
    expected = [case.oracle_at(straight)[id].log_likelihood() for id in HANDFUL]
    np.testing.assert_allclose(found[HANDFUL], expected, atol=1e-3)


def test_they_need_no_change_to_fitting_prediction_simulation_or_saving(short_fit, tmp_path):
    case = Case(LINE, VALUE | {"change(y)": 0.7})
    fit = short_fit(case.build(baseline="gompertz"), draws=30, tune=30)
    fit.save(tmp_path / "fit.nc")
    fits = fit, jm.load(tmp_path / "fit.nc")
    first, second = (each.predict_survival(**case.data, landmark=2, times=[5]) for each in fits)
    assert first.equals(second)
    assert first["mean"].between(0, 1).all()
    assert fit.simulate(1)[1]["status"].eq("event").any()
    assert "against its first value" in fit.hazard_ratios().loc[("event", "change(y)"), "unit"]


def test_every_file_that_it_names_exists():
    names = re.findall(r"`([\w./]+/\w+\.py)`", TEXT)
    assert len(names) > 5
    assert [n for n in names if not ((ROOT / n).exists() or (ROOT / "jmlib" / n).exists())] == []
