"""Predictions for subjects of fitted centres and of new ones, against brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jmlib as jm
from tests.fits import made_up
from tests.model.cases import BY_CENTRE, CASES, VALUE, Case
from tests.posterior.brute_force import Patient

ESTIMATES, TIMES = ["mean", "lower", "upper"], [4, 9]
WHEN = {"landmark": 2, "times": TIMES}
BOTH = Case(BY_CENTRE, VALUE, level=-3, centres={"y": 0.8, "event": 1.0})
COMPETING = Case(BY_CENTRE, VALUE, {"age": 0.2}, centres={"y": 0.8, "event": 1.0, "other": 0.7})


def tables(case, centres):
    """Put some subjects, by id, in these centres."""
    visits, subjects = (case.data[name] for name in ("visits", "subjects"))
    subjects = subjects[subjects["id"].isin(centres)]
    return visits[visits["id"].isin(centres)], subjects.assign(centre=subjects["id"].map(centres))


def patient(case, id, new):
    return Patient(case.oracle_at(case.parameters, new_centres=new), id, 2, points=2**12)


@pytest.mark.parametrize("id", [0, 4], ids=["with readings", "without"])
@pytest.mark.parametrize("new", [False, True], ids=["known", "new"])
@pytest.mark.parametrize(
    "case",
    [CASES["centre in the marker"], CASES["centre in the hazard"], BOTH],
    ids=["marker", "hazard", "both"],
)
def test_survival_and_the_marker(fit_at, case, new, id):
    given = tables(case, {id: "elsewhere" if new else case.oracle[id].row["centre"]})
    fit, expected = fit_at(case), patient(case, id, new)
    found, survival = fit.predict_survival(*given, **WHEN), expected.risks(TIMES)[0]
    assert_allclose(found["mean"], survival[:, 0], atol=0.005)
    assert_allclose(found[ESTIMATES], survival, atol=0.02)
    found = fit.predict_marker(*given, **WHEN)
    assert_allclose(found[ESTIMATES], expected.marker("y", TIMES), atol=0.08)


def test_each_cause_has_its_own_effect_of_a_new_centre(fit_at):
    found = fit_at(COMPETING).predict_incidence(*tables(COMPETING, {0: "elsewhere"}), **WHEN)
    expected = np.vstack(patient(COMPETING, 0, True).risks(TIMES)[1])
    assert_allclose(found["mean"], expected[:, 0], atol=0.005)
    assert_allclose(found[ESTIMATES], expected, atol=0.02)


@pytest.mark.parametrize("method", ["predict_survival", "predict_marker"])
def test_a_prediction_is_the_same_alone_as_among_others(fit_at, method):
    centres = {0: "far", 1: "north", 2: "far", 3: "abroad", 4: "east", 6: "west"}
    predict = getattr(fit_at(BOTH), method)
    alone = [predict(*tables(BOTH, {id: centre}), **WHEN) for id, centre in centres.items()]
    together = predict(*tables(BOTH, centres), **WHEN)
    pd.testing.assert_frame_equal(together, pd.concat(alone, ignore_index=True), rtol=1e-9)


@pytest.mark.parametrize("spelling", [float, str, np.int8])
def test_a_numbered_centre_is_known_whatever_its_type(spelling):
    numbers = {"east": 1, "north": 2, "south": 3, "west": 10}
    subjects = BOTH.data["subjects"]
    model = BOTH.build(subjects=subjects.assign(centre=subjects["centre"].map(numbers)))
    names = {str(number): name for name, number in numbers.items()}
    values = [BOTH.parameters[part, names.get(term, term)] for part, term in model.parameters]
    fit = made_up(model, np.tile(values, (1, 200, 1)))
    found = fit.predict_survival(*tables(BOTH, {2: spelling(10)}), **WHEN)
    assert_allclose(found["mean"], patient(BOTH, 2, False).risks(TIMES)[0][:, 0], atol=0.005)


@pytest.mark.parametrize(
    ("centre", "reason"), [("North ", "respells the group north"), (None, "missing")]
)
def test_a_centre_that_is_respelt_or_missing_is_not_taken_for_a_new_one(fit_at, centre, reason):
    with pytest.raises(jm.DataError, match=reason):
        fit_at(BOTH).predict_survival(*tables(BOTH, {0: "east", 1: centre}), **WHEN)
