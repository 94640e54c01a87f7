"""Cox's partial likelihood with Efron's correction, for start-stop rows in strata."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False, repr=False)
class CoxModel:
    """The rows that a Cox model was fitted to, in the order given.

    Attributes
    ----------
    exog, exog_names
        The design matrix, and the names of its columns.
    entry, endog, status
        Each row's start and stop, and 1 if it ends with the event.
    strata, strata_names
        The position of each row's stratum among the names. Without strata, 0 and no names.
    """

    exog: np.ndarray
    exog_names: list[str]
    entry: np.ndarray
    endog: np.ndarray
    status: np.ndarray
    strata: np.ndarray
    strata_names: list[str]

    def loglike(self, params: ArrayLike) -> float:
        """Return the log partial likelihood at any coefficients."""
        return Terms(RiskSets(self), self.exog, np.asarray(params, float)).loglike


class RiskSets:
    """Who is at risk at each event, with the events in order of stratum and time.

    Efron's correction takes d tied events in turn. At turn k, counted from 0, the share k / d of
    each of their rows has already left the risk set.
    """

    def __init__(self, model: CoxModel) -> None:
        # Complex numbers sort by their real and then their imaginary part.
        start, stop = (model.strata + 1j * time for time in (model.entry, model.endog))
        rows = np.flatnonzero(model.status)
        self.rows = rows[np.argsort(stop[rows], kind="stable")]
        keys, turn = stop[self.rows], np.arange(len(rows))
        _, first, self.tie, size = np.unique_all(keys)
        self.size, self.gone = size[self.tie], (turn - first[self.tie]) / size[self.tie]
        self._tied = csr_array((np.ones(len(rows)), (self.tie, turn)))
        low, high = (np.searchsorted(keys, time, "right") for time in (start, stop))
        self._covers, self._holds = _blocks(low, high, len(rows))

    def over_ties(self, values: np.ndarray) -> np.ndarray:
        """Sum columns by event over the events that are tied with each."""
        return (self._tied @ values)[self.tie]

    def over_rows(self, values: np.ndarray) -> np.ndarray:
        """Sum columns by row over each event's risk set."""
        left = self.gone[:, None] * self.over_ties(values[self.rows])
        return self._holds @ (self._covers.T @ values) - left

    def over_events(self, values: np.ndarray) -> np.ndarray:
        """Sum columns by event over the events for which each row is at risk."""
        sums = self._covers @ (self._holds.T @ values)
        sums[self.rows] -= self.over_ties(self.gone[:, None] * values)
        return sums


def _blocks(low: np.ndarray, high: np.ndarray, count: int) -> tuple[csr_array, csr_array]:
    """Cut each range of events into a few blocks of a binary tree, whose leaves are the events.

    Returns which blocks cover each range, and which hold each event. A running total would be
    simpler, but subtracting a row of very high risk from it wipes out the others.
    """
    low, high, leaf, covers, holds = low + count, high + count, np.arange(count, 2 * count), [], []
    while leaf.any():
        left, right = (np.flatnonzero((low < high) & (end % 2 == 1)) for end in (low, high))
        covers += [(left, low[left]), (right, high[right] - 1)]
        holds += [(np.arange(count), leaf)]
        low, high, leaf = (low + 1) // 2, high // 2, leaf // 2

    def matrix(pairs: list[tuple[np.ndarray, np.ndarray]], length: int) -> csr_array:
        places = np.hstack(pairs)
        return csr_array((np.ones(places.shape[1]), tuple(places)), (length, 2 * count))

    return matrix(covers, len(low)), matrix(holds, count)


class Terms:
    """The parts of the likelihood at some coefficients, of which all the results are made."""

    def __init__(self, sets: RiskSets, matrix: np.ndarray, params: np.ndarray) -> None:
        self.sets, self.x = sets, matrix - matrix.mean(axis=0)
        linear = self.x @ params
        self.offset = linear.max() + matrix.mean(axis=0) @ params
        linear -= linear.max()
        self.risk = np.exp(linear)[:, None]
        self.jumps = 1 / np.maximum(sets.over_rows(self.risk), 1e-300)  # of the cumulative hazard
        self.loglike = float(np.sum(linear[sets.rows] + np.log(self.jumps[:, 0])))

    def expected(self) -> np.ndarray:
        """Return each row's cumulative hazard, as a column."""
        return self.risk * self.sets.over_events(self.jumps)

    def means(self) -> np.ndarray:
        """Return the covariates' mean in each risk set, weighted by risk."""
        return self.jumps * self.sets.over_rows(self.risk * self.x)

    def schoenfeld(self) -> np.ndarray:
        """Return each event's covariates less their mean in its risk sets."""
        return self.x[self.sets.rows] - self.sets.over_ties(self.means()) / self.sets.size[:, None]

    def score(self) -> np.ndarray:
        """Return the gradient of the log likelihood."""
        return self.schoenfeld().sum(axis=0)

    def information(self) -> np.ndarray:
        """Return minus its second derivatives."""
        means = self.means()
        return self.x.T @ (self.expected() * self.x) - means.T @ means
