"""Curved associations: their hazard curves and ratios, and two of them beside JMbayes2."""

import json
from pathlib import Path

import numpy as np
import pytest
from bambi import Prior

import jmlib as jm
from tests.fits import made_up
from tests.model.cases import CASES
from tests.oracle import natural_splines

PEER = json.loads((Path(__file__).parents[1] / "fixtures" / "jmbayes2_curves.json").read_text())


def at_truth(name):
    case = CASES[name]
    row = [case.parameters[key] for key in case.model.parameters]
    return made_up(case.model, np.tile(row, (1, 20, 1)))


def test_a_curve_holds_every_power_of_its_term():
    x = np.array([-1, 0.5, 3])
    curve = at_truth("square").hazard_curve("value(y)", x, reference=1)
    assert list(curve) == ["value", "hazard_ratio", "lower", "upper"]
    expected = np.exp(0.8 * (x - 1) - 0.15 * (x**2 - 1))
    np.testing.assert_allclose(curve[["hazard_ratio", "lower", "upper"]].T, [expected] * 3)


def test_a_spline_curve_follows_the_covariate_that_modifies_it_and_is_linear_beyond_its_knots():
    fit, x = at_truth("spline of the value"), np.array([-6, 0, 1, 2.5, 9.0])
    basis = natural_splines(tuple(fit._fitted.spec.causes[0].frozen["ns(value(y), 3)"]))(x)
    logs = (np.array([-1, 1.5, 2]) + 0.5 * np.array([0.3, 0.1, -0.1])) @ basis
    for name in ("value(y)", "ns(value(y), 3)"):
        curve = fit.hazard_curve(name, x, reference=0, at={"age": 0.5})
        np.testing.assert_allclose(np.log(curve["hazard_ratio"]), logs - logs[1], atol=1e-9)


def test_a_product_holds_the_other_term_and_each_cause_has_its_own_curve():
    fit, at = at_truth("products"), {"value(x)": 3, "slope(y)": 0.5, "age": 1}
    event, other = (
        fit.hazard_curve((cause, "value(y)"), [2], reference=1, at=at)["hazard_ratio"].item()
        for cause in ("event", "other")
    )
    assert np.log(event) == pytest.approx(0.15 * 3 + 0.8 * 0.5)
    assert np.log(other) == pytest.approx(1.5 * (1 / (1 + np.exp(-1)) - 0.5))
    with pytest.raises(ValueError, match="Several causes"):
        fit.hazard_curve("value(y)")


def test_by_default_a_curve_passes_through_one_at_a_typical_value():
    fit = at_truth("square")
    for term, slope in [("value(y)", None), ("age", 0.3)]:
        curve = fit.hazard_curve(term)
        assert curve.iloc[20].tolist() == pytest.approx([curve.attrs["reference"], 1, 1, 1])
        if slope:
            rises = np.diff(np.log(curve["hazard_ratio"])) / np.diff(curve["value"])
            np.testing.assert_allclose(rises, slope)


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("value(z)", {}, "Did you mean 'value"),
        ("arm", {}, "no marker term or numeric covariate"),
        ("value(y)", {"at": {"value(y)": 1}}, "reference="),
        ("value(y)", {"values": [np.nan]}, "must be numbers"),
        ("value(y)", {"at": {"agee": 1}}, "Did you mean 'age'"),
    ],
)
def test_mistakes_are_named(term, options, message):
    with pytest.raises(ValueError, match=message):
        at_truth("square").hazard_curve(term, **options)


def test_no_coefficient_of_a_curve_is_called_a_hazard_ratio():
    table = at_truth("square").hazard_ratios()
    assert list(table.index.get_level_values("term")) == ["arm[b]", "age"]
    assert "hazard_curve('value(y)')" in repr(table)
    with pytest.raises(ValueError, match="hazard_curve"):
        at_truth("square").hazard_ratios(per={"value(y)": 2})
    with pytest.raises(ValueError, match="hazard_curve"):
        at_truth("spline of the value").hazard_ratios()


def test_one_function_of_a_term_and_a_linear_combination_have_their_ratios():
    ratios = at_truth("size of the slope, and the SD").hazard_ratios()
    np.testing.assert_allclose(ratios["hazard_ratio"], np.exp([1.0, 0.6]))
    assert ratios["unit"].iloc[1] == "per 1 of exp(log_variance(y) / 2)"
    change = at_truth("change")
    np.testing.assert_allclose(change.hazard_ratios()["hazard_ratio"], np.exp([1.5, 0.4]))
    assert change._fitted.evaluator.data.hazard.curves is None


@pytest.mark.parametrize(
    ("name", "marker", "terms"),
    [
        (
            "poly2",
            jm.Marker("log(bili) ~ year + (year | id)", name="y"),
            "value(y) + I(value(y) ** 2)",
        ),
        (
            "vexpit",
            jm.Marker("hepatomegaly == 'yes' ~ year + (year | id)", name="y", family="bernoulli"),
            "expit(value(y))",
        ),
    ],
)
def test_posterior_means_are_near_those_of_jmbayes2(name, marker, terms, short_fit):
    def key(text):
        part, term = text.replace("marker/", "y/").replace("vexpit", "expit").split("/")
        return part, term.replace("poly2(value(y))", "I(value(y) ** 2)")

    priors = {
        key(text): Prior(given["dist"], **{k: v for k, v in given.items() if k != "dist"})
        for text, given in PEER[name]["priors"].items()
    }
    visits, subjects = jm.datasets.load_pbc()
    data = {"visits": visits, "subjects": subjects, "id": "id", "time": "year", "priors": priors}
    model = jm.JointModel(marker, f"Surv(followup, died) ~ age + {terms}", **data)
    ours = short_fit(model, draws=450).summary()["mean"]
    gaps = {k: (ours[key(k)] - mean) / sd for k, (mean, sd) in PEER[name]["estimates"].items()}
    assert max(map(abs, gaps.values())) < 0.3, gaps
