import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from tests.oracle import natural_splines

VALUE, FEMALE = "value(bili)", "sex[female]"


@pytest.fixture(scope="module")
def fit(small_model, short_fit):
    terms = "drug + value(bili) * sex + value(bili) * age + slope(bili) + area(bili)"
    return short_fit(small_model(event=f"Surv(followup, died) ~ {terms}"))


def check(row, log_ratio, level=0.95):
    expected = np.exp(np.quantile(log_ratio, [0.5, (1 - level) / 2, (1 + level) / 2]))
    np.testing.assert_allclose(row[["hazard_ratio", "lower", "upper"]].astype(float), expected)


def test_each_row_is_its_coefficient_exponentiated(fit):
    table, draws = fit.hazard_ratios(level=0.8), fit.draws()[["event"]]
    assert list(table.index) == list(draws)
    for key, row in table.iterrows():
        check(row, draws[key], level=0.8)


def test_units(fit):
    unit = fit.hazard_ratios().loc["event", "unit"]
    assert unit["slope(bili)"] == "per 1 of log(bili) per year"
    assert unit["area(bili)"] == "per 1 of log(bili) × year"
    assert unit[VALUE] == "per 1 of log(bili), at age = 0 and sex = male"
    assert "against placebo, holding the marker fixed" in unit["drug[D-penicillamine]"]
    assert f"at {VALUE} = 0" in unit[FEMALE]
    assert unit[f"{VALUE}:age"].startswith("ratio of hazard ratios")


def test_per_scales_the_log_ratio(fit):
    table = fit.hazard_ratios(per={"age": 10, ("event", "slope(bili)"): -0.1}).loc["event"]
    draws = fit.draws()["event"]
    check(table.loc["age"], 10 * draws["age"])
    check(table.loc["slope(bili)"], -0.1 * draws["slope(bili)"])
    check(table.loc[VALUE], draws[VALUE])
    assert table.loc["age", "unit"].startswith("per 10 of age")


@pytest.mark.parametrize("sex", ["male", "female"])
def test_at_folds_interactions_into_the_term_that_they_modify(fit, sex):
    table = fit.hazard_ratios(per={VALUE: np.log(2)}, at={"sex": sex, "age": 60}).loc["event"]
    draws = fit.draws()["event"]
    slope = (
        draws[VALUE] + 60 * draws[f"{VALUE}:age"] + (sex == "female") * draws[f"{VALUE}:{FEMALE}"]
    )
    check(table.loc[VALUE], np.log(2) * slope)
    check(table.loc["age"], draws["age"])
    assert table.loc[VALUE, "unit"] == f"per doubling of bili, at age = 60 and sex = {sex}"
    assert not table.index.str.contains(":").any()


def test_at_a_time(small_model, short_fit):
    fit = short_fit(small_model(event=f"Surv(followup, died) ~ {VALUE} + {VALUE}:ns(year, 2)"))
    knots = tuple(small_model.subjects["followup"].quantile([0, 0.5, 1]))
    weights = np.r_[1, natural_splines(knots)(np.array(4.0))]
    check(fit.hazard_ratios(at={"year": 4}).loc["event", VALUE], fit.draws()["event"] @ weights)


def test_each_cause_has_its_rows_and_an_estimated_scale_has_none(short_fit):
    visits, subjects = jm.datasets.load_pbc()
    event = {
        "dead": 'Surv(followup, status == "dead") ~ age + weighted_area(bili)',
        "transplant": 'Surv(followup, status == "transplant") ~ age',
    }
    data = {"visits": visits, "subjects": subjects, "id": "id", "time": "year"}
    fit = short_fit(jm.JointModel("log(bili) ~ year + (1 | id)", event, **data), draws=20, tune=20)
    table = fit.hazard_ratios(per={"age": 10, ("transplant", "age"): 5})
    assert len(table) == 3
    check(table.loc["dead", "age"], 10 * fit.draws()["dead", "age"])
    check(table.loc["transplant", "age"], 5 * fit.draws()["transplant", "age"])
    assert table.loc[("transplant", "age"), "unit"] == "per 5 of age"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"per": {"aeg": 10}}, "names no row.*Did you mean 'age'"),
        ({"at": {"drug": "placebo"}}, "in an interaction"),
        ({"at": {"sex": "unknown"}}, "unknown"),
        ({"level": 95}, "a probability"),
    ],
)
def test_what_would_be_ignored_is_refused(fit, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit.hazard_ratios(**arguments)


@pytest.fixture(scope="module")
def by_group(small_model, short_fit):
    subjects = small_model.subjects.assign(start=lambda table: table["id"] % 5)
    terms = "drug + sex:value(bili) + slope(bili) * after(start)"
    model = small_model(event=f"Surv(followup, died) ~ {terms}", subjects=subjects)
    return short_fit(model, draws=20, tune=20)


def test_a_ratio_for_each_group_is_not_called_a_contrast_of_groups(by_group):
    term = f"{FEMALE}:{VALUE}"
    table = by_group.hazard_ratios(per={term: 2}).loc["event"]
    check(table.loc[term], 2 * by_group.draws()["event", term])
    assert table.loc[term, "unit"] == "per 2 of log(bili), at sex = female"
    assert table.loc[f"sex[male]:{VALUE}", "unit"] == "per 1 of log(bili), at sex = male"


def test_a_contrast_of_groups_has_no_increment(by_group):
    with pytest.raises(ValueError, match="compares groups"):
        by_group.hazard_ratios(per={"drug[D-penicillamine]": 2})


def test_at_a_treatment_time_needs_the_running_time(by_group):
    with pytest.raises(ValueError, match="With start, at= needs year too"):
        by_group.hazard_ratios(at={"start": 1})
    draws = by_group.draws()["event"]
    for year, treated in [(0.5, 0), (3, 1)]:
        row = by_group.hazard_ratios(at={"start": 1, "year": year}).loc["event", "slope(bili)"]
        check(row, draws["slope(bili)"] + treated * draws["slope(bili):after(start)"])
        assert row["unit"].endswith(f"at start = 1 and year = {year}")


def test_units_are_printed_in_full(fit):
    table = fit.hazard_ratios().round(2).loc["event"]
    longest = max(table["unit"], key=len)
    assert len(longest) > pd.get_option("display.max_colwidth")
    assert longest in repr(table)
    assert longest in table._repr_html_()


def test_at_refuses_a_covariate_nested_in_groups(small_model, short_fit):
    fit = short_fit(small_model(event="Surv(followup, died) ~ drug / age"), draws=20, tune=20)
    with pytest.raises(ValueError, match="a coefficient for each drug"):
        fit.hazard_ratios(at={"age": 60})
    row = fit.hazard_ratios(at={"drug": "placebo"}).loc["event", "age"]
    check(row, fit.draws()["event", "drug[placebo]:age"])
