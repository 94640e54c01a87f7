import pytest

import jmlib as jm

LEVEL, LINE = "log(bili) ~ year + (1 | id)", "log(bili) ~ year + (year | id)"


@pytest.mark.parametrize(
    ("marker", "terms", "reason"),
    [
        (LEVEL, "slope(bili)", r"slope\(y\) needs a random slope"),
        (LEVEL, "value(bili) + value(bili, lag=1)", r"collinear with value\(bili\)"),
        (LEVEL, "value(bili) + average(bili)", "collinear"),
        (LINE, "slope(bili) + effects(bili)", r"collinear with slope\(bili\)"),
        (LINE, "value(bili) + average(bili) + effects(bili)", "collinear"),
        (LINE, "log_variance(bili)", "no variance model"),
        (jm.Marker(LINE, variance="sex"), "sex + log_variance(bili)", "collinear with sex"),
        (jm.Marker(LINE, variance="year"), "log_variance(bili)", "function of time"),
        (LINE, "year + value(bili)", "function of time"),
        (LINE, "age + I(2 * age)", "collinear with age"),
        (LINE, "log(value(bili))", "transform the marker"),
        (LINE, "I(value(bili) ** 0.5)", "whole power"),
        (LINE, "I(1 / value(bili))", "not smooth and defined"),
        (LINE, "I(value(bili) > 1)", "not smooth and defined"),
        (LINE, "bs(value(bili), 4)", "not smooth and defined"),
        (LINE, "exp(effects(bili))", "stands alone"),
        (LINE, "ns(slope(bili), 3)", "cannot place the knots"),
        (LINE, "value(bili) + ns(value(bili), 2)", "collinear"),
        (LINE, "acceleration(bili)", "constant"),
        (LINE, "I(value(bili) - bili)", "is a marker"),
        (LINE, "value(bili, lag=-1)", "positive length of time"),
        (LINE, "area(bili, window=0)", "positive length of time"),
        (LINE, "slope(bili, lag=1)", "its options are: none"),
        (LINE, "value(albumin)", "no such marker"),
        (LINE, "bili", "is a marker"),
        ("log(bili) ~ year + I(year / 2) + (1 | id)", "age", "collinear with year"),
    ],
)
def test_what_cannot_be_estimated_is_refused_with_the_reason(small_model, marker, terms, reason):
    with pytest.raises(jm.DataError, match=reason):
        small_model(marker=marker, event=f"Surv(followup, died) ~ {terms}")


def test_the_strata_cannot_also_be_a_covariate(small_model):
    with pytest.raises(jm.DataError, match="the strata alone"):
        small_model(event="Surv(followup, died) ~ drug + value(bili)", strata="drug")


@pytest.mark.parametrize(
    "terms",
    ["value(bili) + slope(bili) + area(bili)", "drug:year + value(bili)", "value(bili):year"],
)
def test_terms_that_the_data_can_tell_apart_are_accepted(small_model, terms):
    model = small_model(event=f"Surv(followup, died) ~ {terms}")
    assert sum(part == "event" for part, _ in model.parameters) == terms.count("+") + 1
