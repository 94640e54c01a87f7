"""How a marker's readings scatter about its trajectory."""

import numpy as np


class Family:
    """A distribution of readings, given their linear predictor η and their log variance v.

    This one is normal. A reading and its standard normal score each give the other, which is all
    that simulation, prediction and residuals need.
    """

    def mean(self, eta: np.ndarray) -> np.ndarray:
        """Return the expected reading."""
        return eta

    def sd(self, eta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return a reading's SD."""
        return np.exp(v / 2)

    def quantile(self, score: np.ndarray, eta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Return the reading that has this score."""
        return eta + self.sd(eta, v) * score

    def score(self, y: np.ndarray, eta: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Reverse `quantile`."""
        return (y - eta) / self.sd(eta, v)
