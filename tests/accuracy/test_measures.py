import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import jmlib as jm
from jmlib.accuracy import auc, brier, calibration, roc

# The window is (1, 5]. Subject a has left by the landmark. Of the other seven, b has the event at
# 2, tied with c's censoring; one in six is then censored, so every later outcome weighs 6/5.
# d has a competing event, e has the event at the very end, f is censored there, and g and h last.
TINY = pd.DataFrame(
    {
        "risk": [0.1, 0.8, np.nan, 0.5, 0.4, 0.6, 0.2, 0.4],
        "time": [9, 2, 1, 2, 5, 3, 6, 5],
        "event": [0, 1, 1, 0, 1, 0, 1, 0],
        "competing": [0, 0, 0, 0, 0, 1, 0, 0],
    },
    index=list("hbacedgf"),
)
WINDOW = {"landmark": 1, "horizon": 4}


def test_a_case_worked_by_hand():
    # b beats all four controls. e beats g and h, ties with f and loses to d.
    assert auc(**TINY, **WINDOW) == pytest.approx((1 * 4 + 1.2 * 2.5) / (2.2 * 4))
    errors = 0.2**2 + 1.2 * (0.6**2 + 0.6**2 + 0.4**2 + 0.2**2 + 0.1**2)
    assert brier(**TINY, **WINDOW) == pytest.approx(errors / 7)
    curve = roc(**TINY, **WINDOW).set_index("threshold")
    assert curve.loc[0.6].to_list() == pytest.approx([1 / 2.2, 3 / 4])
    assert curve.loc[0.4].to_list() == pytest.approx([1, 2 / 4])
    overall = calibration(**TINY, **WINDOW, groups=1).iloc[0]
    assert overall.iloc[:4].to_list() == pytest.approx([7, 2, 3 / 7, 2.2 / 7])


@pytest.fixture(scope="module")
def pbc():
    """Censoring is put off a little, since programs differ when it ties with an event."""
    visits, subjects = jm.datasets.load_pbc()
    bili = subjects["id"].map(visits.groupby("id")["bili"].first())
    time = subjects["followup"] + 1e-6 * (1 - subjects["died"])
    return subjects.assign(risk=bili / (bili + 4), followup=time)


# scikit-survival 0.28.0, among those followed beyond the landmark, with u = landmark + horizon:
# cumulative_dynamic_auc(y, y, risk, [u]) and brier_score(y, y, 1 - risk, [u]).
@pytest.mark.parametrize(
    ("landmark", "horizon", "expected"),
    [
        (0, 5, [0.8709460450096143, 0.13194633219758364]),
        (2, 3, [0.8751068311467283, 0.11719923877978833]),
        (5, 3, [0.6094069211944846, 0.14767631344363683]),
        (5, 6, [0.6714988677149448, 0.24686708028366663]),
    ],
)
def test_against_scikit_survival(pbc, landmark, horizon, expected):
    vectors = pbc["risk"], pbc["followup"], pbc["died"]
    options = {"landmark": landmark, "horizon": horizon, "weight_by": None}
    found = [measure(*vectors, **options) for measure in (auc, brier)]
    assert found == pytest.approx(expected, abs=1e-12)


# survival 3.8-9, among those followed beyond year 2: summary(survfit(y ~ 1), times = 8), with
# y = Surv(followup, died) and y = Surv(followup, factor(status)).
@pytest.mark.parametrize(
    ("other", "risk", "se"),
    [("nothing", 0.34170902648, 0.03151075864), ("transplant", 0.3224291597, 0.02973495676)],
)
def test_observed_risk_against_r(pbc, other, risk, se):
    vectors, competing = (pbc["risk"], pbc["followup"], pbc["died"]), pbc["status"] == other
    options = {"landmark": 2, "horizon": 6, "competing": competing, "weight_by": None}
    row = calibration(*vectors, **options, groups=1).iloc[0]
    assert row["observed"] == pytest.approx(risk)
    for limit in row[["lower", "upper"]]:  # Wilson's limits are where the score test just rejects
        spread = se * np.sqrt(limit * (1 - limit) / (risk * (1 - risk)))
        assert abs(limit - risk) / spread == pytest.approx(norm.ppf(0.975))


def test_weights_recover_what_censoring_hid():
    rng = np.random.default_rng(1)
    rate = np.exp(rng.normal(-1.5, 1, 100_000))
    first, other = rng.exponential(1 / rate), rng.exponential(5, len(rate))
    true_time, censoring = np.ceil(np.minimum(first, other)), np.ceil(rng.exponential(4, len(rate)))
    risk = rate / (rate + 0.2) * -np.expm1(-3 * (rate + 0.2))
    seen = true_time <= censoring
    given = {
        "time": np.minimum(true_time, censoring),
        "event": seen & (first < other),
        "competing": seen & (first > other),
    }
    case, present = (first < other) & (true_time <= 4), true_time > 1
    ranks = pd.Series(risk[present]).rank().to_numpy()[case[present]]
    pairs = len(ranks) * (present.sum() - len(ranks))
    window = {"landmark": 1, "horizon": 3}
    concordant = ranks.sum() - len(ranks) * (len(ranks) + 1) / 2
    assert auc(risk, **given, **window) == pytest.approx(concordant / pairs, abs=0.01)
    error = np.mean((case - risk)[present] ** 2)
    assert brier(risk, **given, **window) == pytest.approx(error, abs=0.004)
    table = calibration(risk, **given, **window)
    assert table["observed"].to_numpy() == pytest.approx(table["predicted"], abs=0.025)


@pytest.mark.parametrize("measure", [auc, roc, brier, calibration])
def test_only_those_who_have_entered_by_the_landmark_are_scored(pbc, measure):
    entry = np.minimum(pbc["id"] % 4 * 0.1, pbc["followup"]).where(
        pbc["id"] % 5 > 0, pbc["followup"]
    )
    table = pd.DataFrame({"risk": pbc["risk"], "time": pbc["followup"], "event": pbc["died"]})
    entered, window = entry.round(9) <= 0.3, {"landmark": 0.3, "horizon": 4}
    assert (entry[entered] > 0.3).any()  # by rounding alone
    expected = measure(**table[entered], **window)
    for risk in (table["risk"], table["risk"].where(entered)):
        assert np.array_equal(measure(**table.assign(risk=risk), entry=entry, **window), expected)


def test_a_group_that_is_not_followed_to_the_end_has_no_observed_risk():
    with pytest.warns(jm.DataWarning, match="Group 2 has no observed risk"):
        table = calibration([0.1, 0.2, 0.7, 0.8], [1, 5, 1, 2], [1, 0, 1, 0], horizon=3, groups=2)
    assert table.loc[1, "observed"] == 0.5
    assert table.loc[2, ["observed", "lower", "upper"]].isna().all()


def test_equal_risks_are_useless_and_stay_in_one_group():
    same = TINY.assign(risk=0.3)
    assert auc(**same, **WINDOW) == pytest.approx(0.5)
    assert calibration(**same, **WINDOW, groups=3)["subjects"].to_list() == [7]


def test_rounding_does_not_move_a_subject_out_of_the_window():
    scaled = TINY.assign(time=TINY["time"].map({1: 0.7, 2: 0.72, 3: 0.75, 5: 0.8, 6: 1, 9: 2}))
    assert 0.7 + 0.1 < 0.8
    assert brier(**scaled, landmark=0.7, horizon=0.1) == brier(**TINY, **WINDOW)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"risk": TINY["risk"].sort_index()}, "different indexes"),
        ({"risk": [0.1, 0.2]}, "differ in length"),
        ({"risk": TINY[["risk"]]}, "must be a vector"),
        ({"risk": TINY["risk"] * 2}, r"not between 0 and 1, in 2 rows \(b, d\)"),
        ({"landmark": 0}, r"risk is missing .*\(a\)"),
        ({"time": TINY["time"].astype("Float64").replace(9, pd.NA)}, "time is missing"),
        ({"time": pd.to_timedelta(TINY["time"], unit="D")}, "dates or durations"),
        ({"event": TINY["event"] * 2}, "event is not 0 or 1"),
        ({"event": ["dead"] * 8}, "must hold numbers"),
        ({"competing": TINY["event"]}, "both true"),
        ({"entry": TINY["time"] + 1}, "entry is after time"),
        ({"entry": TINY["risk"]}, r"entry is missing, in 1 rows \(a\)"),
        ({"entry": TINY["time"]}, "Those who enter after it do not count"),
        ({"weight_by": "km"}, '"risk", None or a vector'),
        ({"weight_by": [np.nan] * 8}, "weight_by is missing"),
        ({"landmark": 9}, "Nobody is followed"),
        ({"horizon": 10}, "last is censored at 9"),
        ({"horizon": 0}, "horizon above 0"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        brier(**(dict(TINY) | WINDOW | change))


def test_discrimination_needs_both_groups():
    with pytest.raises(jm.DataError, match="Nobody has the event"):
        auc(**TINY, landmark=1, horizon=0.5)
    with pytest.raises(jm.DataError, match="Everybody has the event"):
        auc([0.1, 0.2, 0.3], [1, 2, 3], [1, 0, 1], horizon=4)
