"""What became of those at risk at a landmark."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jmlib.accuracy.censoring import Weights
from jmlib.data.cohort import ROUNDING, rounded_up
from jmlib.errors import DataError, first_few

type WeightBy = ArrayLike | Literal["risk"] | None


@dataclass(frozen=True)
class Window:
    """Each subject at risk, followed to the end of the window at most.

    A subject censored at t is known to be event-free at t. So events precede censoring at a tie,
    and censoring at the window's very end loses nothing.
    """

    risk: np.ndarray
    weight_by: np.ndarray  # what censoring may depend on
    time: np.ndarray
    case: np.ndarray  # had the event of interest
    lost: np.ndarray  # censored before the end

    def take(self, rows: np.ndarray) -> "Window":
        """Keep these subjects."""
        return Window(*(column[rows] for column in vars(self).values()))

    @property
    def estimable(self) -> bool:
        """Whether somebody with a known outcome outlasts all who are censored."""
        return not self.lost[self.time == self.time.max()].any()

    def weights(self) -> Weights:
        """Return the weights for censoring."""
        return Weights(self.time, self.lost, self.weight_by)


def read_window(
    risk: ArrayLike,
    time: ArrayLike,
    event: ArrayLike,
    competing: ArrayLike | None,
    entry: ArrayLike | None,
    weight_by: WeightBy,
    landmark: float,
    horizon: float,
    *,
    probabilities: bool,
) -> Window:
    """Check the vectors, and keep the subjects who have entered by the landmark and not left."""
    if not (np.isfinite(landmark) and 0 < horizon < np.inf):
        raise ValueError(f"Give a finite landmark and horizon above 0, not {landmark}, {horizon}.")
    if isinstance(weight_by, str) and weight_by != "risk":
        raise ValueError(f'weight_by is "risk", None or a vector, not {weight_by!r}.')
    given = {"risk": risk, "time": time, "event": event, "competing": competing, "entry": entry}
    given["weight_by"] = risk if isinstance(weight_by, str) else weight_by
    columns, labels = _as_numbers({name: v for name, v in given.items() if v is not None})
    score, exit, first = columns["risk"], columns["time"], columns["event"]
    start, by = columns.get("entry", -np.inf), columns.get("weight_by", np.zeros(len(exit)))
    other, end = columns.get("competing", np.zeros(len(exit))), landmark + horizon
    for edge in (landmark, end):
        exit = np.where(np.isclose(exit, edge, rtol=ROUNDING, atol=0), edge, exit)
    present = (start <= rounded_up(landmark)) & (exit > landmark)
    for wrong, problem in [
        (~np.isfinite(exit), "time is missing or infinite"),
        (np.isnan(start), "entry is missing"),
        (start > rounded_up(exit), "entry is after time, the exit"),
        (~np.isin(first, [0, 1]), "event is not 0 or 1 (give other causes as competing)"),
        (~np.isin(other, [0, 1]), "competing is not 0 or 1"),
        (first + other > 1, "event and competing are both true"),
        (
            present & ~np.isfinite(score),
            "risk is missing or infinite for a subject at risk (if they enter later, give entry)",
        ),
        (present & ~np.isfinite(by), "weight_by is missing or infinite for a subject at risk"),
        (present & probabilities & ((score < 0) | (score > 1)), "risk is not between 0 and 1"),
    ]:
        if wrong.any():
            raise DataError(f"{problem}, in {wrong.sum():,} rows ({first_few(labels[wrong])}).")
    if not present.any():
        late = "" if entry is None else " Those who enter after it do not count."
        raise DataError(f"Nobody is followed beyond the landmark, {landmark:g}.{late}")
    ended = (first + other == 1) & (exit <= end)
    case, lost = ended & (first == 1), ~ended & (exit < end)
    window = Window(score, by, exit.clip(max=end), case, lost).take(present)
    if not window.estimable:
        raise DataError(
            f"Of {present.sum():,} subjects at risk, the last is censored at "
            f"{window.time.max():g}, before the window ends, so their risk cannot be estimated. "
            "Shorten the horizon."
        )
    return window


def _as_numbers(given: dict[str, ArrayLike]) -> tuple[dict[str, np.ndarray], pd.Index]:
    """Return vectors of one length, and the labels of their rows."""
    columns = {}
    for name, values in given.items():
        if np.ndim(values) != 1:
            raise DataError(f"{name} must be a vector, with one value for each subject.")
        series = pd.Series(values)
        if series.dtype.kind in "mM":
            raise DataError(f"{name} holds dates or durations. Give numbers.")
        try:
            columns[name] = series.astype(float).to_numpy()
        except (TypeError, ValueError) as error:
            raise DataError(f"{name} must hold numbers, or true and false: {error}.") from None
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name} {len(column):,}" for name, column in columns.items())
        raise DataError(f"The vectors differ in length ({lengths}). Give one value a subject.")
    indexes = [values.index for values in given.values() if isinstance(values, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError(
            "The Series have different indexes, so their rows may be different subjects. "
            'Take them from one table, such as subjects.join(risk.rename("risk"), on="id").'
        )
    return columns, indexes[0] if indexes else pd.RangeIndex(len(columns["risk"]))
