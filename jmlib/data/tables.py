"""A user's table, and its columns whatever their dtypes."""

import datetime as dt
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NoReturn

import numpy as np
import pandas as pd

from jmlib.data import spelling
from jmlib.errors import DataError, first_few, suggest, warn

MOST_ROWS = 50_000_000
MOST_SUBJECTS = 2_000_000


def spell(value: object) -> str:
    """Spell a value so that 1, 1.0 and "1" agree, while "01" stays itself."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_list(given: str | Iterable[str]) -> list[str]:
    """Take one name or several."""
    return [given] if isinstance(given, str) else list(given)


def _count(rows: np.ndarray) -> str:
    return "1 row" if len(rows) == 1 else f"{len(rows):,} rows"


def refuse(problem: str, ids: np.ndarray, remedy: str) -> NoReturn:
    """Raise the error for some bad rows, given each one's id."""
    raise DataError(f"{problem} in {_count(ids)} (id {first_few(ids)}). {remedy}")


@dataclass(frozen=True)
class Column:
    """One column, as an index into its distinct values, with -1 where it is missing."""

    name: str
    codes: np.ndarray
    distinct: pd.Index
    ids: np.ndarray
    categorical: bool = False
    ordered: bool = False

    def take(self, rows: np.ndarray) -> "Column":
        """Keep these rows."""
        return Column(
            self.name,
            self.codes[rows],
            self.distinct,
            self.ids[rows],
            self.categorical,
            self.ordered,
        )

    def as_series(self) -> pd.Series:
        """Return it as pandas holds it."""
        if self.categorical:
            return pd.Series(pd.Categorical.from_codes(self.codes, self.distinct, self.ordered))
        return pd.Series(self.distinct).reindex(self.codes).reset_index(drop=True)

    @cached_property
    def used(self) -> np.ndarray:
        """The positions of the distinct values that some row has."""
        return np.flatnonzero(np.bincount(self.codes + 1, minlength=1)[1:])

    @cached_property
    def parsed(self) -> np.ndarray:
        """Each distinct value as a number, or NaN."""
        if self.distinct.dtype.kind in "biuf":
            return self.distinct.to_numpy(float)
        text = self.distinct.astype(str).str.strip().str.lower().to_series()
        parsed = pd.to_numeric(text.replace({"true": "1", "false": "0"}), errors="coerce")
        # pandas's own parser may round the last digit differently from Python's.
        exact = text.where(parsed.notna() & ~text.isin(["true", "false"]), parsed)
        return exact.astype(object).astype(float).to_numpy()

    @property
    def is_text(self) -> bool:
        """Whether any value is not a number."""
        return self.distinct.dtype.kind in "mM" or bool(np.isnan(self.parsed[self.used]).any())

    def refuse(self, problem: str, rows: np.ndarray, remedy: str) -> NoReturn:
        """Raise the error for the rows where a mask is true."""
        refuse(f"Column {self.name!r} {problem}", self.ids[rows], remedy)

    def shown(self, rows: np.ndarray) -> str:
        """Quote the first few values where a mask is true."""
        return first_few(repr(spell(v)) for v in self.distinct[np.unique(self.codes[rows])[:6]])

    def require_complete(self) -> None:
        """Refuse missing values."""
        if (self.codes < 0).any():
            remedy = "Fill in the values, or remove those subjects from every table."
            self.refuse("is missing", self.codes < 0, remedy)

    @cached_property
    def numbers(self) -> np.ndarray:
        """The values as floats, with NaN where they are missing."""
        self.refuse_dates()
        values = np.append(self.parsed, np.nan)[self.codes]
        if (text := np.isnan(values) & (self.codes >= 0)).any():
            self.refuse(
                f"holds text ({self.shown(text)}) where numbers are needed",
                text,
                "Strip any units, or read the file with the right decimal=, thousands= or "
                f"na_values=. If a covariate's values name groups, write C({self.name}).",
            )
        if (huge := np.abs(values) > 1e100).any():
            self.refuse("is infinite, or too large to square,", huge, "Correct the values.")
        return values

    def refuse_dates(self) -> None:
        """Refuse dates and durations, even as text."""
        dates = (dt.date, dt.timedelta, dt.time, pd.Period)
        for value in self.distinct[self.used[:20]]:
            if isinstance(value, dates) or spelling.LIKE_A_DATE.match(str(value)[:40]):
                self.refuse(
                    "holds dates or durations",
                    self.codes >= 0,
                    "Give time since entry as a number, such as "
                    "(pd.to_datetime(date) - entry_date).dt.days / 365.25.",
                )

    @cached_property
    def labels(self) -> list[str]:
        """Each distinct value as the name of a level."""
        return [spell(value).strip() for value in self.distinct]

    def require_distinct_ids(self, table: str) -> None:
        """Refuse ids that may have merged two subjects or split one."""
        values = self.distinct[self.used]
        if values.dtype.kind == "f" and (np.abs(values.to_numpy(float)) >= 2**53).any():
            raise DataError(
                f"Column {self.name!r} of {table} holds floats too large to keep every digit, so "
                f"ids may have merged. Read them as text, with dtype={{{self.name!r}: str}}."
            )
        if values.dtype.kind in "biuf":
            return
        bare = values.astype(str).str.strip()
        if (padded := bare.duplicated(keep=False)).any():
            raise DataError(
                f"Column {self.name!r} of {table} has ids that differ only by spaces "
                f"({first_few(map(repr, values[padded].astype(str)))}). Use .str.strip()."
            )
        if (cased := bare.str.lower().duplicated(keep=False)).any():
            warn(
                f"Column {self.name!r} of {table} has ids that differ only by case "
                f"({first_few(sorted(bare[cased], key=str.lower))}). They count as different "
                "subjects; if they are not, use .str.upper()."
            )


def one_each(column: Column, owner: np.ndarray, ids: np.ndarray, table: str) -> Column:
    """Reduce a column to one value for each subject, given each row's position among `ids`."""
    codes = np.full(len(ids), -1)
    np.maximum.at(codes, owner, column.codes)
    if (differs := (column.codes >= 0) & (column.codes != codes[owner])).any():
        values = column.shown((owner == owner[differs.argmax()]) & (column.codes >= 0))
        column.refuse(
            f"of {table} changes within a subject ({values})",
            differs,
            "A subject has one exit time, one event and one value of each covariate at entry. "
            "Take baseline values with jm.split, and pass start-stop rows or values that change "
            "in steps as covariates=. A function of time belongs in the formula, as in time:arm.",
        )
    return replace(column, codes=codes, ids=ids)


class Table:
    """A DataFrame without its empty rows, and each row's id. The frame is never changed."""

    def __init__(self, name: str, frame: pd.DataFrame, id: str) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise TypeError(f"{name} must be a pandas DataFrame, not {type(frame).__name__}.")
        if len(frame) > MOST_ROWS:
            raise DataError(f"{name} has {len(frame):,} rows; the limit is {MOST_ROWS:,}.")
        self.name, self.frame = name, frame
        self.ids = np.empty(len(frame), object)
        if len(frame) > MOST_SUBJECTS and (count := self._series(id).nunique()) > MOST_SUBJECTS:
            raise DataError(f"{name} has {count:,} subjects; the limit is {MOST_SUBJECTS:,}.")
        column = self[id]
        if (blank := column.codes < 0).any():
            rest = frame[blank].astype("string").fillna("").to_numpy(str)
            filled = np.flatnonzero(blank)[(np.char.strip(rest) != "").any(axis=1)]
            if len(filled):
                raise DataError(
                    f"Column {id!r} of {name} is missing in {_count(filled)} (at position "
                    f"{first_few(filled)}). Give every row its subject's id."
                )
            self.frame = frame[~blank]
        spelled = np.array([spell(value) for value in column.distinct], object)
        self.ids = spelled[column.codes[~blank]]
        column.require_distinct_ids(name)

    def __contains__(self, name: str) -> bool:
        return name in self.frame.columns

    def _series(self, name: str) -> pd.Series:
        if name not in self:
            raise DataError(f"{self.name} has no column {name!r}. {self.hint(name)}")
        series = self.frame[name]
        if isinstance(series, pd.DataFrame):
            raise DataError(f"{self.name} has more than one column {name!r}. Keep one.")
        return series

    def __getitem__(self, name: str) -> Column:
        series = self._series(name)
        categorical = isinstance(series.dtype, pd.CategoricalDtype)
        if categorical:
            codes, distinct = series.cat.codes.to_numpy(np.int64), series.cat.categories
        else:
            try:
                codes, distinct = pd.factorize(series)
            except (TypeError, NotImplementedError):
                raise DataError(
                    f"Column {name!r} of {self.name} holds lists or other collections. Give each "
                    "value its own row, as with explode()."
                ) from None
        if str(distinct.dtype).lower() in ("float32", "float[pyarrow]"):
            distinct = pd.Index(distinct.to_numpy(np.float32).astype(str).astype(float))
        if distinct.dtype.kind == "f":  # Arrow can hold a NaN that is not null
            codes = np.where(np.append(np.isnan(distinct.to_numpy(float)), True)[codes], -1, codes)
        if distinct.dtype.kind not in "biufmM":
            blank = np.flatnonzero(distinct.astype(str).str.strip() == "")
            merged, _ = pd.factorize(np.array([spell(value) for value in distinct], object))
            first = np.append(np.unique(merged, return_index=True)[1][merged], -1)
            codes = np.where(np.isin(codes, blank), -1, first[codes])
        return Column(
            name, codes, distinct, self.ids, categorical, categorical and bool(series.cat.ordered)
        )

    def timed(self, time: str, values: Iterable[str]) -> tuple[Column, np.ndarray]:
        """Return the times, and which rows have one. Only a row with no values may lack it."""
        column = self[time]
        timed = column.codes >= 0
        filled = np.any([timed, *(self[name].codes >= 0 for name in values)], axis=0)
        if (untimed := filled & ~timed).any():
            remedy = "Fill in the times, or remove those rows."
            column.refuse(f"of {self.name} is missing", untimed, remedy)
        return column, timed

    def hint(self, name: str) -> str:
        """Say what may have been meant by a column that is not there."""
        columns = [str(column) for column in self.frame.columns]
        unnamed = sum(column.startswith("Unnamed: ") for column in columns)
        # Without a header the names are somebody's data, which a message must not repeat.
        odd = unnamed + sum(bool(spelling.LIKE_A_NUMBER.fullmatch(column)) for column in columns)
        if name in self.frame.index.names:
            return "It is the index: call reset_index()."
        if len(columns) == 1 or odd >= len(columns) / 3 or re.search("[;\t]", "".join(columns)):
            return (
                "Its header does not look like a row of names: read the file with the right "
                "separator (sep=) and skip any title rows (skiprows=)."
            )
        return suggest(name, columns)
