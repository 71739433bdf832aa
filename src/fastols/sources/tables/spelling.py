"""Telling labels from numbers that are spelt as text, which must not become a factor unasked."""

import re
from collections import Counter

import pyarrow as pa

from fastols.batch import Place
from fastols.errors import DataError

# In any letter case. The second kind can be labels too: Namibia, or a house with no garage.
ABSENT = ("", "N/A", "#N/A", "<NA>", "NULL", "NaN", "NaT", "\\N")
ABSENT_NUMBER = (*ABSENT, "NA", "N.A.", "None", ".", "?")

_SIGN = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?)"
_DIGITS = r"[.,]?\d(?:\d|[.,'\u2019_\s]\d)*[.,]?(?:[eEdD][-+]?\d+)?"
_UNIT = r"(?!(?:st|nd|rd|th)$)(?:\s[^\W\d]+|[a-zµ]+|[KMB]|\s?°[CF]?)[23²³.]?(?:/\w+)?"
_BEFORE = rf"(?:[-+\u2212\u2013(<>≤≥~='\"\s]|{_SIGN})*"
_AFTER = rf"(?:[-%‰)*\"\s]|{_SIGN})*"
NUMBER = re.compile(rf"{_BEFORE}(?:{_DIGITS}(?:{_UNIT})?|\d+/\d+|(?i:inf(?:inity)?)){_AFTER}")
DATE = re.compile(
    r"\d{1,4}([-/. ])(?:\d\d?|[A-Za-z]{3,9})\1\d{1,4}(?:,?[T ]\d.*)?"
    r"|[A-Za-z]{3,9}\.? \d\d?, \d{4}.*|\d+:\d\d(?::[\d.]+)?(?: ?[AaPp][Mm])?"
)
# Such as - and #DIV/0!, which stand in for either kind of value.
_FILLER = re.compile(r"(?i)\W*|#[A-Z/0]+[!?]|" + "|".join(map(re.escape, ABSENT_NUMBER)))

_MOST = 2000  # values to judge by


def refuse_numbers(name: str, column: pa.Array, place: Place, remedy: str, least: int = 1) -> int:
    """Raise if half the values, or half the distinct ones, and `least` of them, spell numbers.

    Returns how many distinct values there were to judge by.
    """
    if isinstance(column, pa.ExtensionArray):  # Parquet's JSON
        column = column.storage
    if column.type == pa.string_view():
        column = column.cast(pa.large_string())  # views have few kernels
    present = (column.drop_null() if column.null_count else column)[:_MOST]
    if isinstance(present, pa.DictionaryArray):
        present = present.dictionary_decode()
    seen: Counter[str] = Counter()
    for item, count in zip(
        *(part.to_pylist() for part in present.value_counts().flatten()), strict=True
    ):
        seen[_text(item)] += count
    counts = {value: n for value, n in seen.items() if value and not _FILLER.fullmatch(value)}
    numbers = [value for value in counts if spells_number(value)]
    rows = sum(counts[value] for value in numbers)
    if len(numbers) >= least and 2 * max(len(numbers) / len(counts), rows / len(present)) >= 1:
        # Show what kept the column from being numbers, if something did.
        value = next((v for v in seen if v and not _is_plain(v)), numbers[0])
        row = [*map(_text, column.to_pylist())].index(value)
        raise DataError(
            f"{place.describe(row)}: {name!r} looks like "
            f"{'dates' if DATE.fullmatch(numbers[0].strip()) else 'numbers'}, but holds the text "
            f"{value!r}. {remedy}, or write {as_factor(name)} if it is a factor."
        )
    return len(counts)


def spells_number(value: str) -> bool:
    value = value.strip()
    return len(value) < 64 and bool(NUMBER.fullmatch(value) or DATE.fullmatch(value))


def as_factor(name: str) -> str:
    return f"C({name})" if name.isidentifier() else f"C(`{name}`)"


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def _is_plain(value: str) -> bool:
    try:
        float(value)
    except ValueError:
        return value.strip().upper() in map(str.upper, ABSENT_NUMBER)
    return True
