"""The weights with which subjects of known outcome stand in for the censored."""

import numpy as np
from scipy.stats import rankdata

from jmlib.errors import DataError

_NEAR, _MOST_UNMATCHED = 2, 0.1


class Weights:
    """One over the chance of not yet being censored, from a Kaplan-Meier curve for each band.

    The bands are cut at quantiles of a score. With m known outcomes there are about sqrt(m) / 2,
    so they grow both narrower and fuller, and censoring may depend on the score in any way.

    A censored subject's weight is shared among those of their band who are followed for longer,
    which comes to the same. If there are none, it goes to the nearest band that has some.

    Parameters
    ----------
    time, lost
        When each subject left, and whether that was censoring. Some subject who is not censored
        must outlast all who are.
    score
        What censoring may depend on. Only its order counts.

    Attributes
    ----------
    values : numpy.ndarray
        Each subject's weight, which is 0 if they were censored. They average 1.
    """

    def __init__(self, time: np.ndarray, lost: np.ndarray, score: np.ndarray) -> None:
        count = max(1, int(np.sqrt(np.sum(~lost)) / 2))
        band = ((rankdata(score) - 0.5) * count // len(score)).astype(int)
        self._bands = len(np.unique(band))
        self._order = order = np.lexsort((lost, time, band))
        band, time, lost = band[order], time[order], lost[order]
        first, self._last = np.searchsorted(band, band), np.searchsorted(band, band, "right") - 1
        later = self._last - np.arange(len(band))
        self._shares = np.where(lost & (later > 0), 1 / np.maximum(later, 1), 0)
        growth = np.r_[0, np.log1p(self._shares).cumsum()]
        held = np.where(self._shares > 0, 0, np.exp(growth[:-1] - growth[first]))

        stranded = np.flatnonzero(lost & (later == 0))
        gaps = np.abs(band[stranded, None] - band[~lost & (later == 0)]).min(axis=1)
        if (unmatched := held[stranded[gaps > _NEAR]].sum() / len(held)) > _MOST_UNMATCHED:
            raise DataError(
                f"The outcome of {unmatched:.0%} of the subjects cannot be estimated: they are "
                "censored, and nobody with a similar risk is followed to the end of the window. "
                "Shorten the horizon or, if censoring is unrelated to risk, give weight_by=None."
            )
        for row in stranded[np.argsort(time[stranded], kind="stable")]:
            distance = np.where(time > time[row], np.abs(band - band[row]), count)
            heirs = distance == distance.min()
            held[heirs] *= 1 + held[row] / held[heirs].sum()
            held[row] = 0
        self.values = held[np.argsort(order)]

    def mean(self, outcome: np.ndarray) -> tuple[float, float]:
        """Estimate the mean of a number that the censored lack, and the estimate's variance.

        The variance allows for the weights being estimated. With one band it is Greenwood's. That
        is too small for a band with few survivors, so its bias is removed for each further band.
        """
        mean = np.average(outcome, weights=self.values)
        errors = (self.values * (outcome - mean) / len(outcome))[self._order]
        later, squares = (s[self._last] - s for s in (errors.cumsum(), np.cumsum(errors**2)))
        regained = later**2 - (1 - 1 / self._bands) * squares
        regained *= self._shares**2 / (1 + self._shares)
        return float(mean), float(np.sum(errors**2 - regained))
