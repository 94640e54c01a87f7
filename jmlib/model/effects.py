"""The subjects' random effects: their order, their names and their covariance."""

from itertools import combinations

import numpy as np

from jmlib.errors import DataError
from jmlib.kernel.jobs import Draws
from jmlib.model.markers import MarkerModel
from jmlib.model.parameters import POSITIVE, Key, Parameter, Parameters

MOST_EFFECTS = 24
PART = "random effects"


class RandomEffects:
    """Places each marker's effects among those of a subject, the variances' first.

    Attributes
    ----------
    labels
        Each effect's position, in the order of ``summary()``.
    places
        Where each SD and each correlation is in the lower triangle of the covariance matrix.
    shear
        The map from the effects that are sampled to those that are reported.
    """

    def __init__(self, markers: list[MarkerModel]) -> None:
        varying = [marker for marker in markers if marker.has_own_variance]
        for position, marker in enumerate(varying):
            marker.own = position
        self.size = len(varying)
        for marker in markers:
            marker.first = self.size
            self.size += len(marker.shear)
        if self.size > MOST_EFFECTS:
            raise DataError(f"The model has {self.size} random effects, over {MOST_EFFECTS}.")
        self.shear = np.eye(self.size)
        for marker in markers:
            own = slice(marker.first, marker.first + len(marker.shear))
            self.shear[own, own] = marker.shear
        self.labels = {
            f"{marker.name}: {label}" if len(markers) > 1 else label: position
            for marker in markers
            for label, position in marker.effects.items()
        }
        self.places: dict[Key, tuple[int, int]] = {
            (PART, f"sd({label})"): (i, i) for label, i in self.labels.items()
        }
        for (a, i), (b, j) in combinations(self.labels.items(), 2):
            self.places[PART, f"cor({a}, {b})"] = max(i, j), min(i, j)

    @property
    def parameters(self) -> Parameters:
        """The SDs and correlations."""
        return {k: POSITIVE if i == j else Parameter() for k, (i, j) in self.places.items()}

    def report(self, draws: Draws, position: dict[Key, int]) -> np.ndarray:
        """Return the parameters, with their SDs and correlations filled in from the roots."""
        root = self.shear @ draws.root
        covariance, theta = root @ root.mT, draws.theta.copy()
        sd = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
        for key, (i, j) in self.places.items():
            value = sd[:, i] if i == j else covariance[:, i, j] / (sd[:, i] * sd[:, j])
            theta[:, position[key]] = value
        return theta

    def roots(self, theta: np.ndarray, position: dict[Key, int]) -> np.ndarray:
        """Reverse `report`."""
        table = np.zeros((len(theta), self.size, self.size))
        for key, (i, j) in self.places.items():
            table[:, i, j] = table[:, j, i] = theta[:, position[key]]
        sd = np.diagonal(table, axis1=1, axis2=2)
        values, vectors = np.linalg.eigh(np.where(np.eye(self.size), 1, table))
        if values.min() < -1e-9:
            raise ValueError("The correlations of the random effects are not positive definite.")
        square = sd[..., None] * vectors * values.clip(1e-13)[:, None] ** 0.5
        root = np.linalg.qr((np.linalg.inv(self.shear) @ square).mT, mode="r").mT
        return root * np.sign(np.diagonal(root, 0, 1, 2))[:, None]
