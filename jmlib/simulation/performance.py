"""The results of a simulation study, and what they say about each analysis."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jmlib.errors import first_few, suggest
from jmlib.model.parameters import Key
from jmlib.posterior.summaries import as_index
from jmlib.simulation import records
from jmlib.simulation.records import COLUMNS, NUMBERS

Rule = Callable[[pd.DataFrame], Any]


def as_key(name: Any) -> Key:
    """Return a (part, term), giving a plain name the part "result"."""
    part, term = name if isinstance(name, tuple) else ("result", name)
    return str(part), str(term)


def stored_path(name: str, suffix: str = ".csv") -> Path:
    """Return the path of a stored study: one of the book's, which are installed with jmlib.

    The scripts in the repository's ``studies`` folder write these files. The large ones
    have the suffix ``.csv.gz``.

    Examples
    --------
    >>> stored_path("cox_bias").name
    'cox_bias.csv'
    """
    return Path(__file__).with_name("stored") / f"{name}{suffix}"


class Study:
    """The results of `run_study`.

    Attributes
    ----------
    results : pandas.DataFrame
        A row for each ``analysis``, ``replicate``, ``part`` and ``term``, with its ``estimate``,
        ``sd``, ``lower`` and ``upper``. The ``status`` is ``"ok"``, ``"warned"`` or ``"failed"``,
        and an analysis's first row has the ``message``. A failure has one row, with no numbers.
    design : dict
        The study's ``seed``, and a ``checksum`` of its first simulated tables.
    """

    def __init__(self, results: pd.DataFrame, design: dict[str, Any]) -> None:
        self.results, self.design = results.astype(COLUMNS).reset_index(drop=True), design

    @classmethod
    def read(cls, path: str | Path) -> "Study":
        """Read the file that `run_study` wrote. One that was cut short raises `DataError`."""
        return cls(*records.read(path))

    def write(self, path: str | Path) -> None:
        """Write a CSV file under a one-line heading. An interruption leaves the old file whole."""
        records.write(path, self.results, self.design)

    def counts(self) -> pd.DataFrame:
        """Count each analysis's ``replicates``, and those that ``failed`` or ``warned``."""
        runs = self.results.drop_duplicates(["analysis", "replicate"]).set_index("analysis")
        flags = {status: runs["status"] == status for status in ("failed", "warned")}
        return pd.DataFrame({"replicates": 1} | flags).groupby(level=0, sort=False).sum()

    def summary(self, truth: Mapping[Any, float] | pd.Series) -> pd.DataFrame:
        """Measure each estimate's performance, over the replicates that gave it.

        Parameters
        ----------
        truth : dict or pandas.Series
            True values by (part, term), such as a simulator's ``parameters``. An estimate with no
            true value has no bias, MSE or coverage.

        Returns
        -------
        pandas.DataFrame
            By analysis, part and term: the ``truth``; the estimates' ``mean``, ``bias``, ``sd``
            and ``mse``; ``mean_sd``, the mean of the reported SDs or standard errors; and the
            intervals' ``coverage``. Columns that end in ``_mcse`` are Monte Carlo standard errors.
            Of the ``replicates``, those that ``warned`` are used, and those that ``failed`` to give
            this estimate cannot be. An analysis that always failed has one empty row.
        """
        known = {as_key(name): float(value) for name, value in truth.items()}
        counts, results = self.counts(), self.results
        always = counts.index[counts["failed"] == counts["replicates"]]
        results = results[(results["status"] != "failed") | results["analysis"].isin(always)]
        rows = {}
        for (analysis, *key), group in results.groupby(["analysis", "part", "term"], sort=False):
            given, total = group[group["status"] != "failed"], counts["replicates"][str(analysis)]
            rows[analysis, *key] = _performance(given, known.get(as_key(tuple(key)), np.nan)) | {
                "replicates": total,
                "failed": total - len(given),
                "warned": (given["status"] == "warned").sum(),
            }
        table = pd.DataFrame.from_dict(rows, orient="index")
        if known and table["truth"].isna().all() and len(always) < len(counts):
            estimated = first_few(key[1:] for key in rows)
            raise ValueError(f"truth names none of the estimates, which are {estimated}.")
        # With levels in order of appearance the index counts as sorted, and lookups do not warn.
        codes, levels = zip(
            *(pd.Index(at).factorize() for at in zip(*rows, strict=True)), strict=True
        )
        return table.set_axis(pd.MultiIndex(levels, codes, names=["analysis", "part", "term"]))

    def rejection_rates(self, rule: Rule | Mapping[str, Rule]) -> pd.DataFrame:
        """Return how often a decision rule rejects: its power, or under the null its type I error.

        Parameters
        ----------
        rule : callable, or a dict of them by analysis
            Takes one replicate's rows of an analysis, indexed by (part, term), and returns True to
            reject. For example, ``lambda rows: rows.loc[("event", "value(y)"), "upper"] < 0``.

        Returns
        -------
        pandas.DataFrame
            By analysis: the ``rate``, its Monte Carlo standard error ``mcse``, and the `counts`.
            A failed replicate counts as one that did not reject.
        """
        counts = self.counts()
        rules = rule if isinstance(rule, Mapping) else dict.fromkeys(counts.index, rule)
        for name in (name for name in rules if name not in counts.index):
            raise ValueError(f"There is no analysis {name!r}. {suggest(name, counts.index)}")
        counts, rejected = counts.loc[list(rules)], dict.fromkeys(rules, 0)
        given = self.results[self.results["status"] != "failed"]
        for name, decide in rules.items():
            for _, rows in given[given["analysis"] == name].groupby("replicate"):
                keys = list(zip(rows["part"], rows["term"], strict=True))
                decision = decide(rows[NUMBERS].set_axis(as_index(keys)))
                if not isinstance(decision, bool | np.bool_):
                    raise TypeError(f"A rule returns True or False, not {type(decision).__name__}.")
                rejected[name] += bool(decision)
        rate = pd.Series(rejected) / counts["replicates"]
        mcse = (rate * (1 - rate) / counts["replicates"]) ** 0.5
        return counts.assign(rate=rate, mcse=mcse)[["rate", "mcse", *counts.columns]]

    def __repr__(self) -> str:
        return f"A study of simulated data, with seed {self.design['seed']}\n{self.counts()}"


def _performance(rows: pd.DataFrame, truth: float) -> dict[str, float]:
    estimate, error = rows["estimate"], rows["estimate"] - truth
    sd, count = estimate.std(), len(rows) or np.nan
    # A missing limit or truth makes the coverage missing, not lower.
    margin = np.minimum(truth - rows["lower"], rows["upper"] - truth)
    coverage = pd.Series(np.heaviside(margin, 1)).mean(skipna=False)
    return {
        "truth": truth,
        "mean": estimate.mean(),
        "bias": error.mean(),
        "bias_mcse": sd / np.sqrt(count),
        "sd": sd,
        "sd_mcse": sd / np.sqrt(2 * (count - 1) or np.nan),
        "mean_sd": rows["sd"].mean(skipna=False),
        "mse": (error**2).mean(),
        "mse_mcse": (error**2).std() / np.sqrt(count),
        "coverage": coverage,
        "coverage_mcse": np.sqrt(coverage * (1 - coverage) / count),
    }
