"""What a piece of text in a table looks like: a number, a date, or another level mistyped."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

FEW_GROUPS = 12
LIKE_A_NUMBER = re.compile(r"[<>=~+\-$€£\s]*[.,]?\d[\d.,:/'\s\-T]*%?")
_MONTH = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    "|nov(ember)?|dec(ember)?"
)
LIKE_A_DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d+:\d\d|-?\d+ days? \d"
    rf"|[\d\s./-]*({_MONTH})[\s.,/-]*\d[\d\s,:-]+$)",
    re.IGNORECASE,
)
LIKE_MISSING = frozenset({"na", "n/a", "nan", "null", "#n/a", "<na>", ".", "?", "-", "--"})
_RANGE = re.compile(r"[<>=\s]*\d+(\s*-\s*\d+|\+)?")
_WITH_UNIT = re.compile(
    r"(?!\d+(?:th|0s)$)"  # ranks and decades are groups
    r"(?:([^\w#]*)|([^\d]*[\s=:])(?=\d+[.,]\d))\d+(?:[.,]\d+)*(.*)"
)
_FEW_DOSES = 4
_UNSEEN = re.compile("[\u0300-\u036f\u200b-\u200d\ufeff]|(?<=\\w)\\.$")


def fold(label: str) -> str:
    """Remove what does not make another group: case, spacing, accents and a final full stop."""
    return _UNSEEN.sub("", " ".join(unicodedata.normalize("NFKD", label).casefold().split()))


def are_measurements(labels: Sequence[str], declared: bool) -> bool:
    """Whether some labels are numbers written badly, as "4,5" or "70 kg", and not groups.

    A few numbers with a unit may be groups, as may more that were `declared` to be categories.
    """
    if len(labels) > FEW_GROUPS and all(text[0].isdigit() for text in labels):
        return True
    # The same wording around many numbers, unless it is a name, as in "site 3".
    wordings = Counter(found.groups() for found in map(_WITH_UNIT.fullmatch, labels) if found)
    if not declared and any(n > _FEW_DOSES and any(words) for words, n in wordings.items()):
        return True
    return any(map(LIKE_A_NUMBER.fullmatch, labels)) and not all(map(_RANGE.fullmatch, labels))


def resembles(stray: str, usual: str) -> bool:
    """Whether one folded label may be a slip for another. "site 11" is not one for "site 1"."""
    if len(usual) < 3 or (re.search(r"\d", usual) and re.search(r"\d", stray)):
        return False
    return usual in stray or difflib.SequenceMatcher(None, stray, usual).ratio() >= 0.75
