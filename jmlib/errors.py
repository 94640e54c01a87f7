"""The errors and warnings that jmlib raises, and the wording that they share."""

import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path

ENOUGH = 8
"""Fewer events, subjects or pairs of readings than this show any pattern by chance."""


class DataError(ValueError):
    """The tables, or what a formula asks of them, cannot be analysed as given."""


class DataWarning(UserWarning):
    """The tables can be analysed, but something in them may mislead."""


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


def warn(message: str) -> None:
    """Give a `DataWarning` that points at the user's own line."""
    warnings.warn(message, DataWarning, skip_file_prefixes=(str(Path(__file__).parent),))


def first_few(items: Iterable[object], most: int = 5) -> str:
    """List the first distinct items, so that a message stays short."""
    distinct = list(dict.fromkeys(str(item)[:80] for item in items))
    return ", ".join(distinct[:most]) + (" and more" if len(distinct) > most else "")


def suggest(name: object, known: Iterable[object]) -> str:
    """Offer the nearest of the known names, or else list them."""
    by_folded = {str(other).strip().casefold(): other for other in known}
    nearest = difflib.get_close_matches(str(name).strip().casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {first_few(map(repr, by_folded.values()), 20)}."
