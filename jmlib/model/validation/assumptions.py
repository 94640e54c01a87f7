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
_FAR, _DOMINANT = 12, 0.5
_DENSE, _CORRELATED = 20, 0.45
_ANYWAY = 'To fit normal errors all the same, write jm.Marker(formula, family="gaussian").'


def refuse_contradictions(marker: MarkerModel, cohort: Cohort) -> None:
    """Check normal errors unless a family was given, and independent ones unless that was."""
    points, y = marker.readings(cohort)
    setting = marker.reading.setting(points)
    exact, source = setting.side(y) == 0, marker.source
    if source.family is None:
        _refuse_few_values(marker, y)
        _refuse_pile(marker, y, exact)
        _refuse_outliers(marker, cohort.at_visits(marker.reading.measured(cohort)[exact]), y[exact])
    if source.serial is None and source.family in (None, "gaussian") and exact.all():
        _refuse_wandering(marker, points, y - setting.offset)


def _refuse_few_values(marker: MarkerModel, y: np.ndarray) -> None:
    if len(values := np.unique(y)) <= min(_FEW_VALUES, max(len(y) // ENOUGH, 2)):
        family = '"bernoulli", on 0 and 1' if len(values) == 2 else '"cumulative", for grades'
        raise DataError(
            f"{marker.response.text} has only {len(values)} different values in {len(y):,} "
            f"readings, so it is far from normal. Use jm.Marker(formula, family={family}). {_ANYWAY}"
        )


def _refuse_pile(marker: MarkerModel, y: np.ndarray, exact: np.ndarray) -> None:
    values, counts = np.unique(y[exact], return_counts=True)
    name, whole = marker.response.text, np.all(y % 1 == 0) and y.min() >= 0
    for end, side, next_ones in ((0, "left", counts[1:4]), (-1, "right", counts[-4:-1])):
        # Rounding alone gives an end no more readings than the values beside it.
        if counts[end] >= max(_PILE * len(y), 2 * ENOUGH, 2.5 * next_ones.max(initial=0)):
            counted = ' If they are counts, use family="negativebinomial".' if whole else ""
            raise DataError(
                f"{counts[end] / len(y):.0%} of the readings of {name} are piled at their "
                f"{'least' if end == 0 else 'greatest'} value, {values[end]:.6g}. If that is a limit "
                f"of detection, write censored({name}, {side}={values[end]:.10g}) ~ ...{counted} If "
                f"it is a code for missing, remove it. {_ANYWAY}"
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
    far &= strange > distance / 2  # of two that disagree, it is the stranger one
    if usual > 0 and np.sum(distance[far] ** 2) > _DOMINANT * np.sum(
        distance**2 / (1 + (size == 2))
    ):
        worst = np.argsort(-distance * far)[: far.sum()]
        raise DataError(
            f"Most of the scatter of {marker.response.text} within subjects comes from {far.sum():,} "
            f"of its {len(y):,} readings ({first_few(f'{value:.6g}' for value in y[worst])}; id "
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
    if correlation > _CORRELATED:
        raise DataError(
            f"The readings of {marker.response.text} are dense, and neighbouring residuals have a "
            f"correlation of {correlation:.2f}. Taken as independent, they would make trajectories "
            'look far better known than they are. Write jm.Marker(formula, serial="exponential"), '
            'or let the trajectory bend. To fit it all the same, write serial="independent".'
        )
