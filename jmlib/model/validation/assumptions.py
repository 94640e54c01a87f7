"""Refuse readings that plainly contradict an assumption which the user did not state.

Each test is for a pattern that would make the answer wrong, so an ordinary imperfect model passes.
"""

import numpy as np
import pandas as pd

from jmlib.data.cohort import Cohort, Points
from jmlib.errors import ENOUGH, DataError, first_few
from jmlib.model.markers import MarkerModel
from jmlib.model.priors.rough import mixed_model

_FEW_VALUES, _PILE = 6, 0.08
_FAR, _GAP, _DOMINANT = 10, 2.2, 0.3
_DENSE, _CORRELATED = 20, 0.45
_ANYWAY = 'To fit normal errors all the same, write jm.Marker(formula, family="gaussian").'


def refuse_contradictions(marker: MarkerModel, cohort: Cohort) -> None:
    """Check normal errors unless a family was given, and independent ones unless that was."""
    points, y = marker.readings(cohort)
    setting = marker.reading.setting(points)
    exact, source = setting.side(y) == 0, marker.source
    if not exact.any():
        raise DataError(f"Every reading of {marker.response.text} is censored. Check the limits.")
    if source.family is None:
        _refuse_few_values(marker, y)
        _refuse_pile(marker, y, exact)
        _refuse_outliers(marker, cohort.at_visits(marker.reading.measured(cohort)[exact]), y[exact])
    if source.serial is None and source.family in (None, "gaussian") and exact.all():
        _refuse_wandering(marker, points, y - setting.offset)


def _refuse_few_values(marker: MarkerModel, y: np.ndarray) -> None:
    if len(values := np.unique(y)) <= min(_FEW_VALUES, max(len(y) // ENOUGH, 2)):
        family, how = ("bernoulli", "0 and 1") if len(values) == 2 else ("cumulative", "grades")
        raise DataError(
            f"{marker.response.text} has only {len(values)} different values in {len(y):,} "
            f"readings, so it is far from normal. "
            f'Code them as {how}, and use jm.Marker(formula, family="{family}"). {_ANYWAY}'
        )


def _refuse_pile(marker: MarkerModel, y: np.ndarray, exact: np.ndarray) -> None:
    values, counts = np.unique(y[exact], return_counts=True)
    name, whole = marker.response.text, np.all(y % 1 == 0) and y.min() >= 0
    for end, side, next_ones in ((0, "left", counts[1:4]), (-1, "right", counts[-4:-1])):
        # Rounding alone gives an end no more readings than the values beside it.
        if counts[end] >= max(_PILE * len(y), 2 * ENOUGH, 2.5 * next_ones.max(initial=0)):
            counted = ' If they are counts, use family="negativebinomial".' if whole else ""
            raise DataError(
                f"{counts[end] / len(y):.0%} of the readings of {name} are piled at one end, at "
                f"{values[end]:.6g}. If that is a limit of detection, write censored({name}, "
                f"{side}={values[end]:.10g}) ~ ...{counted} If it is a code for missing, remove "
                f"it. {_ANYWAY}"
            )


def _refuse_outliers(marker: MarkerModel, points: Points, y: np.ndarray) -> None:
    """Measure each reading against the subject's median, which outliers do not move."""
    own = pd.Series(y).groupby(points.subject)
    size = own.transform("size").to_numpy()
    if np.sum(size > 1) < ENOUGH:
        return
    distance = np.abs(y - own.transform("median").to_numpy()) * (size > 1)
    usual, strange = np.quantile(distance[size > 1], 0.8) / 1.28, np.abs(y - np.median(y))
    distance += strange * (size == 1) * (strange > _FAR * np.quantile(strange, 0.8) / 1.28)
    # Some subjects vary more than others, or change faster, in many of their readings.
    personal = pd.Series(distance).groupby(points.subject).transform("quantile", 0.6, "lower")
    far = distance > _FAR * np.fmax(usual, np.where(size > 2, personal / 0.84, 0))
    # The long tail of a skewed marker thins out gradually. Codes repeat, and slips stand apart.
    ordered = np.sort(strange)[-len(y) // 4 :]
    apart = strange >= ordered[1:][ordered[1:] > _GAP * ordered[:-1]].min(initial=np.inf)
    far &= apart | (pd.Series(far).groupby(y).transform("sum").to_numpy() >= 3) & (
        strange > distance / 2
    )
    if usual > 0 and np.sum(distance[far] ** 2) > _DOMINANT * np.sum(distance**2):
        worst = np.argsort(-distance * far)[: far.sum()]
        values = first_few(f"{value:.6g}" for value in y[worst])
        raise DataError(
            f"Much of the scatter of {marker.response.text} within subjects comes from "
            f"{far.sum():,} of its {len(y):,} readings ({values}; id "
            f"{first_few(points.cohort.ids[points.subject[worst]])}), which would shrink its "
            "association. Correct mistakes and codes for missing; take logs of a skewed marker; or "
            f'allow for outliers with jm.Marker(formula, family="t"). {_ANYWAY}'
        )


def _refuse_wandering(marker: MarkerModel, points: Points, y: np.ndarray) -> None:
    counts = np.bincount(points.subject)[points.subject]
    if np.median(counts) < _DENSE:
        return
    designs = marker.fixed(points), marker.random(points).matrix
    residuals = pd.Series(mixed_model(points.subject, *designs, y).residuals)
    # Each subject is put on one scale, so that a few noisy ones do not decide.
    scaled = residuals / np.sqrt((residuals**2).groupby(points.subject).transform("mean"))
    pairs = (np.diff(points.subject) == 0) & (counts[1:] >= _DENSE)
    correlation = np.nanmean((scaled.to_numpy()[1:] * scaled.to_numpy()[:-1])[pairs])
    # A slow trajectory that is coarsely rounded makes the same rounding error time after time.
    rounding = np.median(np.diff(np.unique(y))) ** 2 / 12 / np.mean(residuals**2)
    if correlation - rounding > _CORRELATED:
        raise DataError(
            f"The readings of {marker.response.text} are dense, and neighbouring residuals have a "
            f"correlation of {correlation:.2f}. Taken as independent, they would make trajectories "
            'look far better known than they are. Write jm.Marker(formula, serial="exponential"), '
            'or let the trajectory bend. To fit it all the same, write serial="independent".'
        )
