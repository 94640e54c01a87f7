"""The coordinates of a grouping's effects, which are N(0, τ²) with τ estimated.

Any rotation leaves that prior as it is. So what is sampled is the effects' mean, which the data
cannot tell from an intercept, and contrasts between halves, quarters and so on of the groups.
Those are nearly independent, and each is scaled by how much the data say about it.
"""

from collections.abc import Iterator

import numpy as np

from jmlib.model.bars import Grouping
from jmlib.model.parameters import Key
from jmlib.model.priors.distributions import Coordinate, half_normal, normal, positive

_MOST_TURNED = 24


def _contrasts(members: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the members and weights of orthonormal contrasts, the widest first."""
    pending = [members]
    for group in pending:
        if (size := len(group)) > 1:
            half = size // 2
            weights = np.where(np.arange(size) < half, size - half, -half)
            yield group, weights / np.linalg.norm(weights)
            pending += group[:half], group[half:]


def group_coordinates(
    grouping: Grouping, precision: np.ndarray, width: float, intercepts: dict[Key, float]
) -> list[Coordinate]:
    """Return τ and the effects, given about how precisely the data fix each group's effect.

    `intercepts` gives the parameters that shift the same predictor, each with its sign.
    """
    keys, tau, share = list(grouping.parameters), grouping.sd_key, len(precision) ** -0.5
    feeds = dict.fromkeys(keys, share) | {key: -share * sign for key, sign in intercepts.items()}
    information = 0 if intercepts else precision.mean()
    sampled = [
        positive(tau, half_normal(width), width / 5),
        Coordinate(keys[0], normal(0, 1), 0, information, feeds, smoothing=tau),
    ]
    for k, (members, weights) in enumerate(_contrasts(np.argsort(precision, kind="stable")), 1):
        feeds = {keys[j]: weight for j, weight in zip(members, weights, strict=True)}
        scale, local = weights**2 @ precision[members], k > _MOST_TURNED
        sampled.append(
            Coordinate(keys[k], normal(0, 1), 0, scale, feeds, smoothing=tau, local=local)
        )
    return sampled
