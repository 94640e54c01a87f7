"""A subject who has yet to enter at the landmark gets no prediction."""

import pytest
from pandas.testing import assert_frame_equal

import jmlib as jm
from tests.model.cases import CASES


def without_entry(case):
    return case.data | {"subjects": case.data["subjects"].drop(columns="entry")}


@pytest.mark.parametrize("method", ["predict_survival", "predict_incidence", "predict_marker"])
@pytest.mark.parametrize("name", ["everything", "age scale, spline"])
def test_those_yet_to_enter_get_no_rows_and_the_rest_are_unchanged(fit_at, name, method):
    case = CASES[name]
    predict, subjects = getattr(fit_at(case), method), case.data["subjects"]
    when = {"landmark": subjects["entry"][1], "horizon": 1}
    entered = subjects["id"][subjects["entry"] <= when["landmark"]]
    assert 1 < len(entered) < len(subjects)
    everyone = predict(**without_entry(case), **when)
    expected = everyone[everyone["id"].isin(entered)].reset_index(drop=True)
    assert_frame_equal(predict(**case.data, **when), expected, rtol=0, atol=1e-8)


def test_a_landmark_before_every_entry_is_refused(fit_at):
    case = CASES["entry, 2 effects"]
    patient = {name: table.query("id == 0") for name, table in case.data.items()}
    with pytest.raises(jm.DataError, match="precedes the subject's entry"):
        fit_at(case).predict_survival(**patient, landmark=2, horizon=1)


def test_without_a_visit_since_entry_the_last_visit_is_the_entry(fit_at):
    case = CASES["entry, 2 effects"]
    patient = {name: table.query("id == 4") for name, table in case.data.items()}
    predicted = fit_at(case).predict_survival(**patient, landmark="last_visit", horizon=1)
    assert predicted["time"].item() == pytest.approx(patient["subjects"]["entry"].item() + 1)


def test_cross_validation_leaves_them_missing(fit_at):
    case = CASES["entry, 2 effects"]
    fit, subjects = fit_at(case), case.data["subjects"].set_index("id")

    def method(train, test, seed):
        return 1 - fit.predict_survival(*test, landmark=3, horizon=2).set_index("id")["mean"]

    risk = jm.accuracy.cross_validate(method, **case.data, id="id", folds=2)
    assert risk.isna().equals(subjects["entry"] > 3)
    outcome = risk, subjects["followup"], subjects["status"] == "event"
    with pytest.raises(jm.DataError, match="give entry"):
        jm.accuracy.brier(*outcome, landmark=3, horizon=2)
    assert 0 < jm.accuracy.brier(*outcome, landmark=3, horizon=2, entry=subjects["entry"]) < 1
