"""Time at risk, as a row for each stretch that a subject spends at risk of one hazard."""

from typing import NamedTuple

import numpy as np


class Episodes(NamedTuple):
    """`event` says whether one ended with its hazard's event. Results are summed by `period`."""

    subject: np.ndarray
    hazard: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    event: np.ndarray
    period: np.ndarray

    @staticmethod
    def between(edges: np.ndarray, hazards: int) -> "Episodes":
        """Put everyone at risk of every hazard, in the periods between their row of `edges`."""
        hazard, subject, period = np.indices((hazards, *np.diff(edges).shape)).reshape(3, -1)
        start, stop = edges[subject, period], edges[subject, period + 1]
        return Episodes(subject, hazard, start, stop, np.zeros(len(subject), bool), period)

    def of(self, hazard: int) -> "Episodes":
        """Keep those of one hazard."""
        return Episodes(*(column[self.hazard == hazard] for column in self))
