"""The weights, against a loop written from their definition and against uncensored data."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import jmlib as jm
from jmlib.accuracy import auc, brier, calibration
from jmlib.accuracy.censoring import Weights

CENSORING = {
    "none": lambda rng, x: np.full(len(x), np.inf),
    "unrelated": lambda rng, x: rng.exponential(5, len(x)),
    "rising": lambda rng, x: rng.exponential(6 / np.exp(x)),
    "falling": lambda rng, x: rng.exponential(6 * np.exp(x)),
    "U shape": lambda rng, x: rng.exponential(1 / (0.05 + 0.2 * x**2)),
    "threshold": lambda rng, x: rng.exponential(np.where(x > 0.5, 1.5, 30)),
    "crossing": lambda rng, x: 4 * rng.weibull(np.exp(x.clip(-1, 1))),
    "administrative": lambda rng, x: rng.uniform(0, np.where(x > 0, 4, 10)),
}


def study(rng, n, form, *, coarse=False):
    """Return what is seen of two causes, and who is truly a case by time 3."""
    x = rng.normal(size=n).round(0 if coarse else 15)
    rate = 0.1 * np.exp(x)
    first, other, lost = rng.exponential(1 / rate), rng.exponential(20, n), CENSORING[form](rng, x)
    end = np.minimum(first, other)
    if coarse:
        end, lost = np.ceil(end), np.ceil(lost)
    seen = {
        "risk": rate / (rate + 0.05) * -np.expm1(-3 * (rate + 0.05)),
        "time": np.minimum(end, lost),
        "event": (end <= lost) & (first < other),
        "competing": (end <= lost) & (first > other),
        "horizon": 3,
    }
    return seen, (first < other) & (end <= 3)


def uncensored(risk, case):
    pairs = case.sum() * (~case).sum()
    return mannwhitneyu(risk[case], risk[~case])[0] / pairs, np.mean((case - risk) ** 2)


@pytest.mark.parametrize("coarse", [False, True])
@pytest.mark.parametrize("form", CENSORING)
def test_scores_are_those_of_the_uncensored_study(form, coarse):
    seen, case = study(np.random.default_rng(1), 100_000, form, coarse=coarse)
    area, error = uncensored(seen["risk"], case)
    assert auc(**seen) == pytest.approx(area, abs=1e-12 if form == "none" else 0.007)
    assert brier(**seen) == pytest.approx(error, abs=1e-12 if form == "none" else 0.003)
    assert calibration(**seen, groups=1)["observed"].item() == pytest.approx(case.mean(), abs=0.006)


def test_another_score_can_explain_the_censoring():
    seen, case = study(np.random.default_rng(1), 100_000, "threshold")
    null, truth = seen | {"risk": np.full(len(case), 0.1)}, np.mean((case - 0.1) ** 2)
    assert brier(**null) == brier(**null, weight_by=None) < truth - 0.02
    assert brier(**null, weight_by=seen["risk"]) == pytest.approx(truth, abs=0.005)


def test_small_studies_lose_no_precision_to_the_bands():
    rng, errors = np.random.default_rng(1), []
    for _ in range(200):
        seen, case = study(rng, 100, "unrelated")
        found = [[score(**seen, weight_by=by) for score in (auc, brier)] for by in ("risk", None)]
        errors.append(np.subtract(found, uncensored(seen["risk"], case)))
    banded, pooled = np.sqrt(np.mean(np.square(errors), axis=0))
    assert (banded < 1.1 * pooled).all()


@pytest.mark.parametrize("form", ["unrelated", "falling", "threshold"])
def test_intervals_of_the_observed_risk_cover(form):
    rng = np.random.default_rng(1)
    truth = study(rng, 400_000, "none")[0]["risk"].mean()
    rows = [calibration(**study(rng, 500, form)[0], groups=1).iloc[0] for _ in range(400)]
    assert 0.91 <= np.mean([row["lower"] < truth < row["upper"] for row in rows]) <= 0.98


def test_weights_are_handed_on_as_described():
    rng = np.random.default_rng(1)
    score, time = rng.permutation(120), rng.integers(1, 12, 120)
    band = score // 30
    time = np.minimum(time, np.array([6, 8, 11, 9])[band])
    lost = np.where(
        time == np.array([6, 8, 0, 0])[band], True, (rng.random(120) < 0.15) & (time < 9)
    )
    assert 64 <= np.sum(~lost) < 100  # four bands, of which the first two end in censoring
    weights = np.ones(120)
    for i in sorted(np.flatnonzero(lost), key=lambda i: time[i]):
        later = np.flatnonzero((time > time[i]) | (time == time[i]) & lost & (weights > 0))
        later = later[(later != i) & ((time[later] > time[i]) | (band[later] == band[i]))]
        distance = np.abs(band[later] - band[i])
        heirs = later[distance == distance.min()]
        weights[heirs] += weights[i] * weights[heirs] / weights[heirs].sum()
        weights[i] = 0
    assert Weights(time, lost, score).values == pytest.approx(weights)


def test_the_order_of_rows_and_the_scale_of_a_score_do_not_matter():
    rng = np.random.default_rng(1)
    seen, order = study(rng, 300, "rising", coarse=True)[0], rng.permutation(300)
    shuffled = {name: value[order] if np.ndim(value) else value for name, value in seen.items()}
    assert auc(**shuffled | {"risk": np.log(shuffled["risk"])}) == pytest.approx(auc(**seen))


def test_risks_at_which_nobody_is_followed_to_the_end_are_refused():
    seen, _ = study(np.random.default_rng(1), 2000, "none")
    cut = (seen["risk"] > np.median(seen["risk"])) & (seen["time"] > 1)
    seen |= {"time": np.where(cut, 1, seen["time"]), "event": seen["event"] & ~cut}
    with pytest.raises(jm.DataError, match="nobody with a similar risk"):
        auc(**seen | {"competing": None})
