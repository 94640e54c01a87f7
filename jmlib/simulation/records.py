"""A study's file: a CSV table under a heading that gives its design and counts its rows."""

import csv
import gzip
import io
import json
import zlib
from pathlib import Path
from typing import Any

import pandas as pd

from jmlib.errors import DataError
from jmlib.storage import files

NUMBERS = ["estimate", "sd", "lower", "upper"]
COLUMNS = {"analysis": "str", "replicate": "int64", "part": "str", "term": "str"}
COLUMNS |= dict.fromkeys(NUMBERS, "float64") | {"status": "str", "message": "str"}
_TEXT = [name for name, dtype in COLUMNS.items() if dtype == "str"]
_HEADING = b"# jmlib study of simulated data "
# What a spreadsheet might run as a formula gets an apostrophe before it, and so does an apostrophe.
_NOT_PLAIN = r"^([-=+@'\s])"


def write(path: str | Path, results: pd.DataFrame, design: dict[str, Any]) -> None:
    """Write a study's results and design."""
    text = {name: results[name].str.replace(_NOT_PLAIN, r"'\1", regex=True) for name in _TEXT}
    returns = any(column.str.contains("\r").any() for column in text.values())
    table = results.assign(**text).to_csv(
        index=False,
        float_format="%.7g",
        lineterminator="\n",
        quoting=csv.QUOTE_ALL if returns else csv.QUOTE_MINIMAL,  # which leaves a return bare
    )
    content = _HEADING + f"{json.dumps(design | {'rows': len(results)})}\n{table}".encode()
    files.replace(path, gzip.compress(content, mtime=0) if Path(path).suffix == ".gz" else content)


def read(path: str | Path, *, resuming: bool = False) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return a study's results and design. `resuming` leaves out a run that may be incomplete."""
    content = Path(path).expanduser().read_bytes()
    damaged = DataError(
        f"{path} is incomplete or damaged. Copy it again, or delete it and run the study again."
    )
    try:
        content = gzip.decompress(content) if Path(path).suffix == ".gz" else content
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise damaged from error
    if not _HEADING.startswith(content[: len(_HEADING)]):
        raise DataError(f"{path} was not written by run_study.")
    heading, _, table = content.removeprefix(_HEADING).partition(b"\n")
    try:
        design, blank = json.loads(heading), {name: [""] for name in NUMBERS}
        results = pd.read_csv(
            io.BytesIO(table), dtype=COLUMNS, keep_default_na=False, na_values=blank
        )
    except ValueError as error:
        raise damaged from error
    rows = design.pop("rows", None)
    if not table.endswith(b"\n") or b"\0" in table or rows not in (None, len(results)):
        raise damaged
    if rows is not None:
        return results.assign(**{k: results[k].str.removeprefix("'") for k in _TEXT}), design
    # jmlib 0.1.0 did not count its rows, so its last run is judged by the others of that analysis.
    *others, last = _runs_of_the_last_analysis(results) or [[]]
    if resuming and last not in others:
        return results.iloc[: len(results) - len(last)], design
    if others and all(len(last) < len(run) and last == run[: len(last)] for run in others):
        raise DataError(f"{path} is incomplete. Call run_study again, to finish it.")
    return results, design


def _runs_of_the_last_analysis(results: pd.DataFrame) -> list[list[tuple[str, str]]]:
    """List the names of the estimates in each replicate. A final failure, of one row, is whole."""
    if results.empty or results["status"].iloc[-1] == "failed":
        return []
    own = (results["analysis"] == results["analysis"].iloc[-1]) & (results["status"] != "failed")
    runs = results[own].groupby("replicate", sort=False)
    return [list(zip(run["part"], run["term"], strict=True)) for _, run in runs]
