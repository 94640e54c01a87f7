"""Recognise a column that was computed from running time, such as time × arm or current age."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline

from jmlib.data.tables import Column
from jmlib.errors import ENOUGH, DataError

_MOST_STEPS = 20_000


def refuse_clock(
    column: Column, subject: np.ndarray, time: np.ndarray, name: str, others: Iterable[Column]
) -> None:
    """Refuse a column that follows the time called `name`. `others` have a row for each subject."""
    if column.is_text or column.categorical:
        return
    rows = pd.DataFrame({"who": subject, "t": time, "x": column.numbers}).dropna()
    rows = rows.drop_duplicates(["who", "t"]).sort_values(["who", "t"])
    counts = rows.groupby("who")["x"].agg(["size", "nunique"]).query("size > 2")["nunique"]
    if (counts > 2).sum() <= (counts > 1).sum() / 2:  # a switch, however regular, is a true step
        return
    changes = rows.groupby("who")[["t", "x"]].diff()
    steps = rows.assign(dt=changes["t"], dx=changes["x"]).dropna()
    rates = (steps["dx"] / steps["dt"]).groupby(steps["who"]).first()
    # It may stand still before it starts and after it stops, and either may fall within a step.
    moved = (steps["dx"] != 0).groupby(steps["who"])
    done, left = moved.cumsum(), moved.transform("sum") - moved.cumsum() + (steps["dx"] != 0)
    if any(_share_one_curve(steps[(done > a) & (left > b)]) for a, b in [(0, 0), (1, 0), (0, 1)]):
        partner = next((other.name for other in others if _sets(other, rates)), "arm")
        raise DataError(
            f"Column {column.name!r} follows {name!r}. As a column it would move in steps, and its "
            f"slope would be lost. Write it in the formula, as with {name}:{partner}, "
            f"I({name} ** 2) or since(start), or take its value at entry with jm.split. If it "
            f"truly moves in steps, make it categorical and write I({column.name})."
        )


def _share_one_curve(steps: pd.DataFrame) -> bool:
    """Whether each subject's steps are a multiple of those of one smooth function of time."""
    steps = steps[steps.duplicated("who", keep=False)][:_MOST_STEPS]
    if len(steps) < ENOUGH:
        return False
    who, end, dx = pd.factorize(steps["who"])[0], steps["t"].to_numpy(), steps["dx"].to_numpy()
    start = end - steps["dt"].to_numpy()
    knots = np.unique(np.quantile(np.r_[start, end], np.linspace(0, 1, 8)))
    spline = BSpline(np.pad(knots, 3, "edge"), np.eye(len(knots) + 2), 3)
    rises = spline(end) - spline(start)
    dx = dx / np.sqrt(np.bincount(who, dx**2) + 1e-300)[who]
    multiple = np.sign(dx[np.unique(who, return_index=True)[1]])[who]
    for _ in range(8):  # alternating least squares
        weights, _, rank, _ = np.linalg.lstsq(multiple[:, None] * rises, dx, rcond=1e-8)
        curve = rises @ weights
        multiple = (np.bincount(who, curve * dx) / (np.bincount(who, curve**2) + 1e-300))[who]
    spare = len(dx) - (who.max() + 1) - rank
    misfit = np.sum((dx - multiple * curve) ** 2)
    return bool(spare >= ENOUGH and misfit / spare < 0.02 * np.mean(dx**2))


def _sets(column: Column, rates: pd.Series) -> bool:
    """Whether a covariate accounts for the differences between subjects' rates."""
    codes = column.codes[rates.index]
    if column.is_text:
        return bool(rates.groupby(codes).transform("mean").var() > 0.9 * rates.var() > 0)
    values = pd.Series(column.parsed[codes], rates.index)
    return bool(values.cov(rates) ** 2 > 0.9 * values.var() * rates.var() > 0)
