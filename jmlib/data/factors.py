"""Whether a column names groups, and which they are."""

import numpy as np
import pandas as pd

from jmlib.data import spelling
from jmlib.data.tables import Column
from jmlib.errors import DataError, first_few

MOST_LEVELS = 100


def levels(column: Column, most: int = MOST_LEVELS) -> list[str]:
    """List the groups that a column names, the reference first."""
    used = column.used
    if len(used) > most:
        raise DataError(
            f"Column {column.name!r} has {len(used):,} different values, and may have "
            f"at most {most:,}. Merge its groups, or correct it if it should be numeric."
        )
    folded = pd.Series([spelling.fold(column.labels[code]) for code in used])
    for wrong, problem, remedy in [
        (
            folded.duplicated(keep=False),
            "has levels that differ only by case or spaces, accents or a full stop",
            "Spell each level one way, as with .str.strip().str.lower().",
        ),
        (
            folded.isin(spelling.LIKE_MISSING),
            "has a level that looks like a missing value",
            "Fill in the values, or rename the level if it is a real group.",
        ),
    ]:
        if wrong.any():
            rows = np.isin(column.codes, used[wrong.to_numpy()])
            column.refuse(f"{problem} ({column.shown(rows)})", rows, remedy)
    if not column.categorical:
        _refuse_strays(column, dict(zip(used, folded, strict=True)))
        keys = np.array(column.labels)[used] if column.is_text else column.parsed[used]
        used = used[np.argsort(keys)]
    return [column.labels[code] for code in used]


def _refuse_strays(column: Column, folded: dict[int, str]) -> None:
    sizes = np.bincount(column.codes + 1)[1:]
    for stray in (code for code in folded if sizes[code] == 1):
        for usual in (code for code in folded if sizes[code] >= 5):
            if spelling.resembles(folded[stray], folded[usual]):
                row = column.codes == stray
                column.refuse(
                    f"has {column.shown(row)}, which may be a slip for {column.labels[usual]!r},",
                    row,
                    'Correct it or, if it is a real group, use .astype("category").',
                )


def level_codes(column: Column, known: list[str]) -> np.ndarray:
    """Return each row's position among the levels that a model knows."""
    column.require_complete()
    codes = pd.Index(known).get_indexer(pd.Index(column.labels))[column.codes]
    if (codes < 0).any():
        problem = f"has a level that the model has not seen ({column.shown(codes < 0)})"
        column.refuse(problem, codes < 0, f"The levels are {first_few(known, 20)}.")
    return codes


def names_groups(column: Column) -> bool:
    """Whether a formula that just names a column means a factor."""
    values = column.parsed[column.used]
    if column.is_text:
        column.refuse_dates()
        labels = [column.labels[code] for code in column.used]
        measured = spelling.are_measurements(
            labels, column.categorical and len(labels) <= spelling.FEW_GROUPS
        )
        return bool(np.isnan(values).all()) and not measured
    if not column.categorical or np.any(values % 1):
        return False
    if len(values) > spelling.FEW_GROUPS:
        raise DataError(
            f"Column {column.name!r} is categorical but holds {len(values)} different numbers. "
            f"Write C({column.name}) if they name groups, or I({column.name}) if they measure."
        )
    return True
