"""What the text in a cell means, when two texts are the same, and how messages quote them."""

import difflib
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Sequence

from conefold.wording import quoted

# Cells that hold no value at all. No file can spell these, because NULs are removed.
UNSAVED_FORMULA = "\0formula"
NESTED = "\0nested"

_TRUTH = {
    **dict.fromkeys(["true", "wahr", "vrai", "verdadero", "verdadeiro"], True),
    **dict.fromkeys(["false", "falsch", "faux", "falso"], False),
}
_MISSING = re.compile(
    r"[-?.*/]*|n[/.]?[ad]\.?|[-+]?(nan|inf|infinity)|<na>|null|none|missing|unknown"
)
_SPREADSHEET_ERROR = re.compile(r"#(N/A|NV|(DIV/0|VALUE|REF|NUM|NULL|SPILL|WERT|BEZUG)!|NAME\?)")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = r"\d{1,4}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m|z|utc|[-+]\d\d:?(\d\d)?)?"
_MOMENT = re.compile(rf"({_DAY})([t ,]+{_TIME})?|{_TIME}")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
_INVISIBLE = re.compile("[\u200b\ufeff\0]")


def tidy(text: str) -> str:
    """`text` with composed accents, single spaces between its words, and none around them."""
    if text in (UNSAVED_FORMULA, NESTED):
        return text
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def folded(text: str) -> str:
    """What is left of `text` without case and typography."""
    return unicodedata.normalize("NFKC", tidy(text)).casefold().translate(_TYPOGRAPHY)


def category_key(text: str) -> str:
    """Equal for spellings of one category. Punctuation counts, as in A+ and A-."""
    return re.sub(r"(?<!\d) | (?!\d)", "", folded(text))


def name_key(text: str) -> str:
    """Equal for spellings of one column name.

    >>> name_key("Sepal.Length") == name_key("sepal_length") == name_key("Sepal Length")
    True
    """
    return re.sub(r"(?<=[^\W\d])[-.]+(?=\w)|(?<!\d)[ _]+|[ _]+(?!\d)", "", folded(text))


def truth(text: str) -> bool | None:
    return _TRUTH.get(folded(text))


def means_missing(text: str) -> bool:
    """Whether `text` would stand for a missing value among numbers. Among words it is a word."""
    return bool(_MISSING.fullmatch(folded(text))) or is_spreadsheet_error(text)


def is_spreadsheet_error(text: str) -> bool:
    return bool(_SPREADSHEET_ERROR.fullmatch(text))


def is_moment(text: str) -> bool:
    """Whether `text` is a date, a time of day, or both."""
    return bool(_MOMENT.fullmatch(folded(text)))


def spelled(number: float) -> str:
    """The one spelling of a number, so that 1 and 1.0 are the same label."""
    return repr(float(number) + 0.0).removesuffix(".0")


def listed(texts: Sequence[str], most: int = 8) -> str:
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(map(quoted, texts[:most])) + more


def closest(text: str, choices: Iterable[str], key: Callable[[str], str]) -> str | None:
    """The choice of which `text` may be a misspelling."""
    by_key = {key(choice)[:100]: choice for choice in choices}
    found = difflib.get_close_matches(key(text)[:100], by_key, n=1, cutoff=0.7)
    return by_key[found[0]] if found else None


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)
